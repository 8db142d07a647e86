"""Traces the built-in metrics of counts for a threshold search, and puts off every division until the end.

With a single division of whole numbers, equal values have equal bits, so rounding does not decide between
thresholds.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from gpueval.formulas.expressions import Expression

_Factor: TypeAlias = Expression | float
_Undivided: TypeAlias = tuple[_Factor, _Factor]  # a numerator and a denominator


def _is_one(value: _Factor) -> bool:
    return type(value) is float and value == 1


def _product(left: _Factor, right: _Factor) -> _Factor:
    if _is_one(left):
        return right
    return left if _is_one(right) else left * right


def _divided(pair: _Undivided) -> Expression:
    top, bottom = Expression.of(pair[0]), pair[1]
    return top if _is_one(bottom) else Expression.of(top / bottom)


def _over_common_denominator(combine: np.ufunc) -> Callable[[_Undivided, _Undivided], _Undivided]:
    return lambda a, b: (combine(_product(a[0], b[1]), _product(b[0], a[1])), _product(a[1], b[1]))


class Quotients:
    """Stands for a number, or for an array with a number for each of two classes.

    It has just the operators and the array methods that the formulas of `Confusion` use.
    """

    __array_ufunc__ = None  # so that numpy's scalars defer to the reflected operators

    def __init__(self, *pairs: _Undivided) -> None:
        self._pairs = pairs

    @classmethod
    def of(cls, *values: "_Factor | Quotients") -> "Quotients":
        """Return one value, or a value for each class, over a denominator of 1."""
        pairs: list[_Undivided] = []
        for value in values:
            if isinstance(value, Quotients):
                return value
            pairs.append((value if isinstance(value, Expression) else float(value), 1.0))
        return cls(*pairs)

    @property
    def value(self) -> Expression:
        """The number that this stands for, with its division done."""
        return _divided(self._pairs[0])

    def _with(
        self, other: "Quotients | float", combine: Callable[[_Undivided, _Undivided], _Undivided]
    ) -> "Quotients":
        ours, theirs = self._pairs, Quotients.of(other)._pairs
        count = max(len(ours), len(theirs))  # a single number is broadcast to both classes
        return Quotients(*map(combine, ours * (count // len(ours)), theirs * (count // len(theirs))))

    def __add__(self, other: "Quotients | float") -> "Quotients":
        return self._with(other, _over_common_denominator(np.add))

    def __sub__(self, other: "Quotients | float") -> "Quotients":
        return self._with(other, _over_common_denominator(np.subtract))

    def __rsub__(self, other: float) -> "Quotients":
        return Quotients.of(other) - self

    def __mul__(self, other: "Quotients | float") -> "Quotients":
        return self._with(other, lambda a, b: (_product(a[0], b[0]), _product(a[1], b[1])))

    def __truediv__(self, other: "Quotients | float") -> "Quotients":
        return self._with(other, lambda a, b: (_product(a[0], b[1]), _product(a[1], b[0])))

    __radd__, __rmul__ = __add__, __mul__

    def __eq__(self, other: "Quotients | float") -> "Quotients":  # type: ignore[override]
        return self._with(other, lambda a, b: (_divided(a) == _divided(b), 1.0))

    def __getitem__(self, index: int) -> "Quotients":
        return Quotients(self._pairs[index])

    @property
    def T(self) -> "Quotients":
        return self

    def sum(self, axis: int) -> "Quotients":
        return self[0] + self[1]

    def max(self, axis: int, initial: int) -> "Quotients":
        return Quotients.of(Expression("maximum", self[0].value, self[1].value))

    def root(self) -> "Quotients":
        return Quotients.of(Expression("sqrt", self.value))

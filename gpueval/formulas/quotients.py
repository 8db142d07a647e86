"""Traces our metrics of counts for a threshold search, keeping each quotient as a fraction until the end.

One division of whole numbers makes equal values equal bits, so rounding does not decide between thresholds.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpueval.formulas.expressions import Expression

Fraction = tuple[Any, Any]  # each part is an `Expression` or a float


def _is_one(value: Any) -> bool:
    return type(value) is float and value == 1


def _product(left: Any, right: Any) -> Any:
    return right if _is_one(left) else left if _is_one(right) else left * right


def _divided(fraction: Fraction) -> Expression:
    top, bottom = Expression.of(fraction[0]), fraction[1]
    return top if _is_one(bottom) else Expression.of(top / bottom)


def _over_common_denominator(combine: np.ufunc) -> Callable[[Fraction, Fraction], Fraction]:
    return lambda a, b: (combine(_product(a[0], b[1]), _product(b[0], a[1])), _product(a[1], b[1]))


class Quotients:
    """Stands for a number, or for an array with one for each of two classes."""

    __array_ufunc__ = None  # so that numpy's scalars defer to the reflected operators

    def __init__(self, *fractions: Fraction) -> None:
        self._fractions = fractions

    @classmethod
    def of(cls, *values: Any) -> "Quotients":
        if isinstance(values[0], Quotients):
            return values[0]
        return cls(*((value if isinstance(value, Expression) else float(value), 1.0) for value in values))

    @property
    def value(self) -> Expression:
        """With its division done."""
        return _divided(self._fractions[0])

    def _with(self, other: Any, combine: Callable[[Fraction, Fraction], Fraction]) -> "Quotients":
        ours, theirs = self._fractions, Quotients.of(other)._fractions
        count = max(len(ours), len(theirs))
        return Quotients(*map(combine, ours * (count // len(ours)), theirs * (count // len(theirs))))

    def __add__(self, other: Any) -> "Quotients":
        return self._with(other, _over_common_denominator(np.add))

    def __sub__(self, other: Any) -> "Quotients":
        return self._with(other, _over_common_denominator(np.subtract))

    def __rsub__(self, other: Any) -> "Quotients":
        return Quotients.of(other) - self

    def __mul__(self, other: Any) -> "Quotients":
        return self._with(other, lambda a, b: (_product(a[0], b[0]), _product(a[1], b[1])))

    def __truediv__(self, other: Any) -> "Quotients":
        return self._with(other, lambda a, b: (_product(a[0], b[1]), _product(a[1], b[0])))

    __radd__, __rmul__ = __add__, __mul__

    def __eq__(self, other: Any) -> "Quotients":  # type: ignore[override]
        return self._with(other, lambda a, b: (_divided(a) == _divided(b), 1.0))

    def __getitem__(self, index: int) -> "Quotients":
        return Quotients(self._fractions[index])

    @property
    def T(self) -> "Quotients":
        return self

    def sum(self, axis: int) -> "Quotients":
        return self[0] + self[1]

    def max(self, axis: int, initial: int) -> "Quotients":
        return Quotients.of(np.maximum(self[0].value, self[1].value))

    def root(self) -> "Quotients":
        return Quotients.of(np.sqrt(self.value))

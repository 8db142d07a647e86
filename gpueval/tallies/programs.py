"""Turns a metric's formula into instructions that a kernel runs at every threshold.

The formula is called on `Term`s, which record the arithmetic in place of doing it, so it exists only once.
Quotients are kept as fractions until the end: one division of whole numbers makes equal values equal bits.
"""

from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple, Union

import numpy as np


class Op(IntEnum):
    """Each combines the accumulator with an operand. search.cu and cpu/search.py follow this order."""

    LOAD = 0
    STORE = 1
    ADD = 2
    SUBTRACT = 3
    MULTIPLY = 4
    DIVIDE = 5
    AT_LEAST = 6  # the greater; NaN in the accumulator stays
    EQUALS = 7  # 1 or 0
    ROOT = 8  # ignores its operand


class Slot(IntEnum):
    CONSTANT = -1  # the operand is the instruction's own number
    TP = 0
    FP = 1
    FN = 2
    TN = 3
    COST_CHANGE = 4  # the sum, over the flagged rows, of a value that each row carries
    SHORTFALL = 5  # the two results
    MERIT = 6


_FIRST_SPARE_SLOT = 7

Node = Union[Slot, float, tuple[Op, "Node", "Node"]]  # noqa: UP007  (a recursive alias)
Quotient = tuple[Node, Node]


def _product(left: Node, right: Node) -> Node:
    is_one = [type(node) is float and node == 1 for node in (left, right)]
    return right if is_one[0] else left if is_one[1] else (Op.MULTIPLY, left, right)


def _divided(quotient: Quotient) -> Node:
    top, bottom = quotient
    return top if type(bottom) is float and bottom == 1 else (Op.DIVIDE, top, bottom)


def _over_common_denominator(op: Op) -> Callable[[Quotient, Quotient], Quotient]:
    return lambda a, b: ((op, _product(a[0], b[1]), _product(b[0], a[1])), _product(a[1], b[1]))


class Term:
    """Stands for a number, or for an array with one per class."""

    __array_ufunc__ = None  # so that numpy's scalars defer to the reflected operators

    def __init__(self, *quotients: Quotient) -> None:
        self._quotients = quotients

    @classmethod
    def of(cls, value: Any) -> "Term":
        return (
            value
            if isinstance(value, Term)
            else cls((value if isinstance(value, Slot) else float(value), 1.0))
        )

    @classmethod
    def per_class(cls, *terms: Any) -> "Term":
        return cls(*(cls.of(term)._quotients[0] for term in terms))

    def _with(self, other: Any, combine: Callable[[Quotient, Quotient], Quotient]) -> "Term":
        ours, theirs = self._quotients, Term.of(other)._quotients
        count = max(len(ours), len(theirs))
        return Term(*map(combine, ours * (count // len(ours)), theirs * (count // len(theirs))))

    def _of_values(self, op: Op, other: Any) -> "Term":
        return self._with(other, lambda a, b: ((op, _divided(a), _divided(b)), 1.0))

    def __add__(self, other: Any) -> "Term":
        return self._with(other, _over_common_denominator(Op.ADD))

    def __sub__(self, other: Any) -> "Term":
        return self._with(other, _over_common_denominator(Op.SUBTRACT))

    def __rsub__(self, other: Any) -> "Term":
        return Term.of(other) - self

    def __mul__(self, other: Any) -> "Term":
        return self._with(other, lambda a, b: (_product(a[0], b[0]), _product(a[1], b[1])))

    def __truediv__(self, other: Any) -> "Term":
        return self._with(other, lambda a, b: (_product(a[0], b[1]), _product(a[1], b[0])))

    __radd__, __rmul__ = __add__, __mul__

    def __eq__(self, other: Any) -> "Term":  # type: ignore[override]
        return self._of_values(Op.EQUALS, other)

    def __getitem__(self, index: int) -> "Term":
        return Term(self._quotients[index])

    @property
    def T(self) -> "Term":
        return self

    def sum(self, axis: int) -> "Term":
        return self[0] + self[1]

    def max(self, axis: int, initial: int) -> "Term":
        return self[0].at_least(self[1])

    def at_least(self, other: Any) -> "Term":
        return self._of_values(Op.AT_LEAST, other)

    def root(self) -> "Term":
        return self._of_values(Op.ROOT, 0)

    def rounded(self) -> "Term":
        """The value as a float, with its division done."""
        return Term((_divided(self._quotients[0]), 1.0))


_ON_ARRAYS: dict[int, Callable[[Any, Any], Any]] = {
    Op.LOAD: lambda _, operand: operand,
    Op.ADD: np.add,
    Op.SUBTRACT: np.subtract,
    Op.MULTIPLY: np.multiply,
    Op.DIVIDE: np.divide,
    Op.AT_LEAST: np.maximum,
    Op.EQUALS: lambda value, operand: np.equal(value, operand).astype(float),
    Op.ROOT: lambda value, _: np.sqrt(value),
}


class Program(NamedTuple):
    """Rates a threshold. The least shortfall wins, then the most merit; NaN in either rules it out."""

    codes: np.ndarray  # int32: an `Op` and a slot per instruction
    constants: np.ndarray
    slots: int
    merit_scale: float  # the size of the terms that merit is made of, for comparing back ends

    @classmethod
    def compiled(cls, shortfall: Term, merit: Term, merit_scale: float) -> "Program":
        instructions: list[tuple[int, int, float]] = []

        def apply(op: Op, leaf: Any) -> None:
            instructions.append((op, leaf, 0.0) if isinstance(leaf, int) else (op, Slot.CONSTANT, leaf))

        def compute(node: Node, spare: int) -> None:
            if not isinstance(node, tuple):
                return apply(Op.LOAD, node)
            op, left, right = node
            if not isinstance(right, tuple):
                compute(left, spare)
                return apply(op, right)
            compute(right, spare)
            apply(Op.STORE, spare)
            compute(left, spare + 1)
            return apply(op, spare)

        for term, slot in ((shortfall, Slot.SHORTFALL), (merit, Slot.MERIT)):
            compute(_divided(term._quotients[0]), _FIRST_SPARE_SLOT)
            apply(Op.STORE, slot)
        table = np.array(instructions)
        return cls(table[:, :2].astype(np.int32), table[:, 2].copy(), int(table[:, 1].max()) + 1, merit_scale)

    def rate(self, tp: Any, fp: Any, fn: Any, tn: Any) -> tuple[Any, Any]:
        """The shortfall and the merit, with numpy, where no flagged row carries a cost."""
        slots: dict[int, Any] = dict(enumerate([tp, fp, fn, tn, 0.0]))
        value = None
        with np.errstate(all="ignore"):
            for (op, slot), constant in zip(self.codes.tolist(), self.constants):
                if op == Op.STORE:
                    slots[slot] = value
                else:
                    value = _ON_ARRAYS[op](value, slots.get(slot, constant))
        return slots[Slot.SHORTFALL], slots[Slot.MERIT]


class Candidate(NamedTuple):
    shortfall: float
    merit: float
    threshold: float
    tp: float
    fp: float


def best_index(shortfalls: np.ndarray, merits: np.ndarray) -> int | None:
    """The first of the best; None if all are ruled out."""
    usable = np.flatnonzero(~(np.isnan(shortfalls) | np.isnan(merits)))
    if not len(usable):
        return None
    nearest = usable[shortfalls[usable] == shortfalls[usable].min()]
    return int(nearest[merits[nearest].argmax()])

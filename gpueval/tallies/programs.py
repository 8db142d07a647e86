"""Turns traced formulas on the four counts into instructions that a kernel runs at every threshold."""

from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from gpueval.exceptions import InputError
from gpueval.tallies.expressions import CONSTANT, INEXACT, INPUT, Expression, steps_of


class Op(IntEnum):
    """Each combines the accumulator with an operand. search.cu and cpu/search.py follow this order."""

    LOAD = 0
    STORE = 1
    ADD = 2
    SUBTRACT = 3
    MULTIPLY = 4
    DIVIDE = 5
    MAXIMUM = 6  # NaN if either is
    EQUAL = 7  # 1 or 0
    LESS = 8
    KEEP_IF = 9  # 0 where the operand is
    POWER = 10
    SQRT = 11  # the rest ignore their operand
    EXP = 12
    LOG = 13
    LOG1P = 14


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

_MOST_INSTRUCTIONS = 20_000  # which also keeps the slots within a card's shared memory


class _Node(NamedTuple):
    """A slot, a constant, or an instruction on two other nodes."""

    what: Any
    operands: tuple["_Node", ...] = ()
    spare_slots: int = 0  # that computing it takes
    size: int = 1


def _node(op: Op, left: _Node, right: _Node) -> _Node:
    fewer, more = sorted([left.spare_slots, right.spare_slots])
    spare_slots = max(more, fewer + 1, 2) if right.operands else left.spare_slots
    return _Node(op, (left, right), spare_slots, left.size + right.size + 1)


_ZERO, _MINUS_ONE = _Node(0.0), _Node(-1.0)


def _lowered(operation: str, *operands: _Node) -> _Node:
    """Return an operation of the tracer as instructions."""

    def negative(node: _Node) -> _Node:
        return _node(Op.MULTIPLY, node, _MINUS_ONE)

    first, second, third = (*operands, _ZERO, _ZERO)[:3]
    match operation:
        case "negative":
            return negative(first)
        case "absolute":
            return _node(Op.MAXIMUM, first, negative(first))
        case "minimum":
            return negative(_node(Op.MAXIMUM, negative(first), negative(second)))
        case "less_equal":
            return _node(Op.ADD, _node(Op.LESS, first, second), _node(Op.EQUAL, first, second))
        case "where":
            otherwise = _node(Op.KEEP_IF, third, _node(Op.EQUAL, first, _ZERO))
            return _node(Op.ADD, _node(Op.KEEP_IF, second, first), otherwise)
    return _node(Op[operation.upper()], first, second)


_ON_ARRAYS: dict[int, Callable[[Any, Any], Any]] = {
    Op.LOAD: lambda _, operand: operand,
    Op.ADD: np.add,
    Op.SUBTRACT: np.subtract,
    Op.MULTIPLY: np.multiply,
    Op.DIVIDE: np.divide,
    Op.MAXIMUM: np.maximum,
    Op.EQUAL: lambda value, operand: np.equal(value, operand).astype(float),
    Op.LESS: lambda value, operand: np.less(value, operand).astype(float),
    Op.KEEP_IF: lambda value, operand: np.where(operand, value, 0.0),
    Op.POWER: np.power,
    Op.SQRT: lambda value, _: np.sqrt(value),
    Op.EXP: lambda value, _: np.exp(value),
    Op.LOG: lambda value, _: np.log(value),
    Op.LOG1P: lambda value, _: np.log1p(value),
}


class Program(NamedTuple):
    """Rates a threshold. The least shortfall wins, then the most merit; NaN in either rules it out."""

    codes: np.ndarray  # int32: an `Op` and a slot per instruction
    constants: np.ndarray
    slots: int
    merit_scale: float  # the size of the terms that merit is made of, for comparing back ends
    is_exact: bool  # whether both back ends get the same bits from the same counts

    @classmethod
    def compiled(cls, shortfall: Any, merit: Any, merit_scale: float) -> "Program":
        """Each formula is a number, or an `Expression` whose inputs are named as the slots are."""
        steps, results = steps_of([Expression.of(shortfall), Expression.of(merit)])
        nodes: list[_Node] = []
        for operation, operands, value in steps:
            if operation in (INPUT, CONSTANT):
                nodes.append(_Node(Slot[value.upper()] if operation == INPUT else value))
            else:
                nodes.append(_lowered(operation, *(nodes[at] for at in operands)))
        if sum(nodes[at].size for at in results) > _MOST_INSTRUCTIONS:
            raise InputError(
                f"the search's formulas take more than the limit of {_MOST_INSTRUCTIONS:,} operations"
            )
        instructions: list[tuple[int, int, float]] = []

        def apply(op: Op, leaf: Any) -> None:
            instructions.append((op, leaf, 0.0) if isinstance(leaf, int) else (op, Slot.CONSTANT, leaf))

        def compute(node: _Node, spare: int) -> None:
            """The operand that takes more slots goes first, while the other holds none."""
            if not node.operands:
                return apply(Op.LOAD, node.what)
            left, right = node.operands
            if not right.operands:
                compute(left, spare)
                return apply(node.what, right.what)
            first, second = (left, right) if left.spare_slots > right.spare_slots else (right, left)
            compute(first, spare)
            apply(Op.STORE, spare)
            compute(second, spare + 1)
            if first is right:
                return apply(node.what, spare)
            apply(Op.STORE, spare + 1)
            apply(Op.LOAD, spare)
            return apply(node.what, spare + 1)

        for at, slot in zip(results, (Slot.SHORTFALL, Slot.MERIT)):
            compute(nodes[at], _FIRST_SPARE_SLOT)
            apply(Op.STORE, slot)
        table, is_exact = np.array(instructions), INEXACT.isdisjoint(step.operation for step in steps)
        codes, slots = table[:, :2].astype(np.int32), int(table[:, 1].max()) + 1
        return cls(codes, table[:, 2].copy(), slots, merit_scale, is_exact)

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

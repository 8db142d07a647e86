"""Turns traced formulas on the four counts into instructions that a kernel runs at every threshold."""

from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from gpueval.exceptions import InputError
from gpueval.formulas.expressions import INPUT, Expression, rebuilt, steps_of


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

MOST_SLOTS = 192  # what one warp can have in a card's shared memory
_INEXACT = frozenset(["exp", "log", "log1p", "power"])  # their last bit depends on the back end

# The tracer's operations that are no instruction.
_LOWERED: dict[str, Callable[..., Any]] = {
    "negative": lambda value: value * -1,
    "absolute": lambda value: np.maximum(value, value * -1),
    "minimum": lambda left, right: np.maximum(left * -1, right * -1) * -1,
    "less_equal": lambda left, right: (left < right) + (left == right),
    "where": lambda condition, if_true, if_false: (
        Expression("keep_if", if_true, condition) + Expression("keep_if", if_false, condition == 0)
    ),
}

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
        steps, results = steps_of([rebuilt(Expression.of(own).steps, _LOWERED) for own in (shortfall, merit)])
        order = [at for at, step in enumerate(steps) if step.operands]
        last_use = {operand: at for at in order for operand in steps[at].operands} | dict.fromkeys(
            results, -1
        )
        # Each value's slot or constant. One that only the next step reads stays in the accumulator.
        place = {
            at: Slot[value.upper()] if operation == INPUT else value
            for at, (operation, operands, value) in enumerate(steps)
            if not operands
        }
        instructions: list[tuple[int, int, float]] = []
        free, held = list(range(MOST_SLOTS - 1, _FIRST_SPARE_SLOT - 1, -1)), None

        def apply(op: Op, leaf: Any) -> None:
            instructions.append((op, leaf, 0.0) if isinstance(leaf, int) else (op, Slot.CONSTANT, leaf))

        for at, following in zip(order, [*order[1:], len(steps)]):
            operation, (first, *second), _ = steps[at]
            if first != held:
                apply(Op.LOAD, place[first])
            apply(Op[operation.upper()], place[second[0]] if second else 0.0)
            free += [
                place[own]
                for own in {first, *second}
                if last_use[own] == at and own in place and steps[own].operands
            ]
            held = at
            if last_use[at] != following or at in steps[following].operands[1:]:
                if not free:
                    raise InputError(
                        f"the search's formulas hold more than the limit of {MOST_SLOTS} values at once"
                    )
                place[at] = free.pop()
                apply(Op.STORE, place[at])
        for at, slot in zip(results, (Slot.SHORTFALL, Slot.MERIT)):
            apply(Op.LOAD, place[at])
            apply(Op.STORE, slot)
        table, is_exact = np.array(instructions), _INEXACT.isdisjoint(step.operation for step in steps)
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

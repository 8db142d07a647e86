"""Turns traced formulas on the four counts into instructions that a kernel runs at every threshold."""

from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from gpueval.exceptions import InputError
from gpueval.formulas.expressions import INPUT, Expression, Operand, Step, rebuilt, steps_of
from gpueval.type_names import Values


class Op(IntEnum):
    """An instruction combines the accumulator with an operand. programs.cuh has the same order."""

    LOAD = 0
    STORE = 1
    ADD = 2
    SUBTRACT = 3
    MULTIPLY = 4
    DIVIDE = 5
    MAXIMUM = 6  # NaN if either is NaN
    EQUAL = 7  # 1 or 0
    LESS = 8
    KEEP_IF = 9  # 0 where the operand is 0, and otherwise the accumulator
    POWER = 10
    SQRT = 11  # this and the rest ignore their operand
    EXP = 12
    LOG = 13
    LOG1P = 14


class Slot(IntEnum):
    """Where an instruction finds its operand. Higher slots hold intermediate values."""

    CONSTANT = -1  # the operand is the instruction's own number
    TP = 0
    FP = 1
    FN = 2
    TN = 3
    COST_CHANGE = 4  # the sum, over the flagged rows, of a value that each row carries
    SHORTFALL = 5  # the two results
    MERIT = 6


_FIRST_SPARE_SLOT = 7

MOST_SLOTS = 192  # what one warp can have in a GPU's shared memory
_INEXACT = frozenset(["exp", "log", "log1p", "power"])  # their last bit depends on the back end

# The tracer's operations that have no instruction, written in terms of those that have.
_LOWERED: dict[str, Callable[..., Expression]] = {
    "negative": lambda value: value * -1,
    "absolute": lambda value: np.maximum(value, value * -1),
    "minimum": lambda left, right: np.maximum(left * -1, right * -1) * -1,
    "less_equal": lambda left, right: (left < right) + (left == right),
    "where": lambda condition, if_true, if_false: (
        Expression("keep_if", if_true, condition) + Expression("keep_if", if_false, condition == 0)
    ),
}

_ON_ARRAYS: dict[int, Callable[[Values, Values], Values]] = {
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
    """Instructions that rate a threshold by two numbers.

    The shortfall is how far the threshold misses the constraints, and the merit is its objective, with higher
    being better. The least shortfall wins, and then the most merit. NaN in either rules the threshold out.
    """

    codes: np.ndarray  # int32: an `Op` and a slot per instruction
    constants: np.ndarray
    slots: int
    merit_scale: float  # the size of the terms that merit is made of, for comparing back ends
    is_exact: bool  # whether both back ends get the same bits from the same counts

    @classmethod
    def compiled(cls, shortfall: Operand, merit: Operand, merit_scale: float) -> "Program":
        """Compile two formulas. Each is a number, or an `Expression` whose inputs are named for slots."""
        lowered = [rebuilt(Expression.of(formula).steps, _LOWERED) for formula in (shortfall, merit)]
        steps, results = steps_of(lowered)
        table = np.array(_instructions(steps, results))
        return cls(
            codes=table[:, :2].astype(np.int32),
            constants=table[:, 2].copy(),
            slots=int(table[:, 1].max()) + 1,
            merit_scale=merit_scale,
            is_exact=_INEXACT.isdisjoint(step.operation for step in steps),
        )

    @property
    def reads_costs(self) -> bool:
        """Whether the program reads the changes in cost that the rows carry."""
        return Slot.COST_CHANGE in self.codes[:, 1]

    def rate(self, tp: Values, fp: Values, fn: Values, tn: Values) -> tuple[Any, Any]:
        """Return the shortfall and the merit, computed with numpy. No flagged row may carry a cost."""
        slots: dict[int, Values] = dict(enumerate([tp, fp, fn, tn, 0.0]))
        value: Values = 0.0
        with np.errstate(all="ignore"):
            for (op, slot), constant in zip(self.codes.tolist(), self.constants):
                if op == Op.STORE:
                    slots[slot] = value
                else:
                    value = _ON_ARRAYS[op](value, slots.get(slot, constant))
        return slots[Slot.SHORTFALL], slots[Slot.MERIT]


def _instructions(steps: list[Step], results: list[int]) -> list[tuple[int, int, float]]:
    """Return the operation, the slot and the constant of each instruction. Spare slots are reused."""
    order = [at for at, step in enumerate(steps) if step.operands]
    last_use = {operand: at for at in order for operand in steps[at].operands} | dict.fromkeys(results, -1)
    # Each value's slot (an int) or constant (a float). A value that only the next step reads has neither,
    # and stays in the accumulator.
    source_of: dict[int, float] = {
        at: Slot[value.upper()] if operation == INPUT else value
        for at, (operation, operands, value) in enumerate(steps)
        if not operands
    }
    instructions: list[tuple[int, int, float]] = []
    free_slots: list[float] = list(range(MOST_SLOTS - 1, _FIRST_SPARE_SLOT - 1, -1))
    in_accumulator = None

    def emit(op: Op, source: float) -> None:
        instructions.append((op, source, 0.0) if isinstance(source, int) else (op, Slot.CONSTANT, source))

    for at, following in zip(order, [*order[1:], len(steps)]):
        operation, (first, *second), _ = steps[at]
        if first != in_accumulator:
            emit(Op.LOAD, source_of[first])
        emit(Op[operation.upper()], source_of[second[0]] if second else 0.0)
        free_slots += [
            source_of[operand]
            for operand in {first, *second}
            if last_use[operand] == at and operand in source_of and steps[operand].operands
        ]
        in_accumulator = at
        if last_use[at] != following or at in steps[following].operands[1:]:
            if not free_slots:
                raise InputError(
                    f"the search's formulas hold more than the limit of {MOST_SLOTS} values at once"
                )
            source_of[at] = free_slots.pop()
            emit(Op.STORE, source_of[at])
    for at, slot in zip(results, (Slot.SHORTFALL, Slot.MERIT)):
        emit(Op.LOAD, source_of[at])
        emit(Op.STORE, slot)
    return instructions


class Candidate(NamedTuple):
    """A threshold with its rating by a `Program`."""

    shortfall: float
    merit: float
    threshold: float
    tp: float
    fp: float


def best_index(shortfalls: np.ndarray, merits: np.ndarray) -> int | None:
    """Return the position of the first of the best thresholds, or None if all are ruled out."""
    usable = np.flatnonzero(~(np.isnan(shortfalls) | np.isnan(merits)))
    if not len(usable):
        return None
    nearest = usable[shortfalls[usable] == shortfalls[usable].min()]
    return int(nearest[merits[nearest].argmax()])


class Candidates(NamedTuple):
    """A `Candidate` for each segment or resample. The shortfall is NaN where every step is ruled out."""

    shortfall: np.ndarray
    merit: np.ndarray
    threshold: np.ndarray
    tp: np.ndarray
    fp: np.ndarray

    def or_better(self, lower: "Candidates") -> "Candidates":
        """Return the better candidate at each position. Those of `lower` lose among equals."""
        is_nearer = (lower.shortfall < self.shortfall) | np.isnan(self.shortfall)
        wins = is_nearer | ((lower.shortfall == self.shortfall) & (lower.merit > self.merit))
        return Candidates(*(np.where(wins, theirs, ours) for ours, theirs in zip(self, lower)))

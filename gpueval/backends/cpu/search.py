"""Finds the best threshold by running a `Program` at every step of a ranking.

Each instruction is applied to a block of steps at a time, so that it vectorises.
"""

import math

import numpy as np

from gpueval.backends.cpu.compiling import each_lane, interpretable, kernel, select
from gpueval.formulas.programs import Op, Program, Slot

BLOCK_STEPS = 512  # the slots in use stay in L1
_RULED_OUT = 2**63 - 1


def search_steps(
    program: Program,
    tp: np.ndarray,
    fp: np.ndarray,
    changes: np.ndarray | None,
    positives: float,
    negatives: float,
) -> tuple[float, float, int]:
    """Return the shortfall, merit and position of the best step. The shortfall is NaN if there is none."""
    slots, totals = slots_for(program), (float(positives), float(negatives))
    return _best_step(program.codes, program.constants, slots, tp, fp, changes, *totals)


def slots_for(program: Program) -> np.ndarray:
    """Return a row for each of the program's slots, then one for the accumulator and one for a constant."""
    return np.zeros((program.slots + 2, BLOCK_STEPS))


def microseconds_per_step(codes: np.ndarray, *_: object) -> float:
    """Return about how long a search takes for a step when it is interpreted.

    numpy rounds powers and logarithms in its own way, so a program that has any is always compiled.
    """
    is_inexact = np.isin(codes[:, 0], (Op.POWER, Op.EXP, Op.LOG, Op.LOG1P)).any()
    return math.inf if is_inexact else 4 + 0.03 * len(codes)


@interpretable(
    microseconds_per_step, size=lambda _codes, _constants, _slots, tp, *_: max(len(tp), BLOCK_STEPS)
)
def _best_step(
    codes: np.ndarray,
    constants: np.ndarray,
    slots: np.ndarray,
    tp: np.ndarray,
    fp: np.ndarray,
    changes: np.ndarray | None,
    positives: float,
    negatives: float,
) -> tuple[float, float, int]:
    shortfall, merit, best, ranks = np.nan, 0.0, -1, np.empty((2, BLOCK_STEPS), np.int64)
    shortfalls, merits = slots[Slot.SHORTFALL.value], slots[Slot.MERIT.value]
    for start in range(0, len(tp), BLOCK_STEPS):
        count = min(len(tp) - start, BLOCK_STEPS)
        fill(tp[start:], count, positives, slots[Slot.TP.value], slots[Slot.FN.value])
        fill(fp[start:], count, negatives, slots[Slot.FP.value], slots[Slot.TN.value])
        if changes is not None:
            fill(changes[start:], count, 0.0, slots[Slot.COST_CHANGE.value], slots[-1])
        run_program(codes, constants, slots, count)
        at = first_to_beat(shortfall, merit, shortfalls[:count], merits[:count], ranks)
        if at >= 0:
            shortfall, merit, best = shortfalls[at], merits[at], start + at
    return shortfall, merit, best


@kernel
def first_to_beat(
    shortfall: float, merit: float, shortfalls: np.ndarray, merits: np.ndarray, ranks: np.ndarray
) -> int:
    """Return the position of the first best of these ratings, or -1 unless it beats the one that is given.

    Any usable rating beats a shortfall of NaN. `ranks` is scratch.
    """
    first, second = _least_rank(shortfalls, merits, len(merits), ranks[0], ranks[1])
    if first == _RULED_OUT:
        return -1
    least, size = np.int64(first).view(np.float64), np.int64(abs(second)).view(np.float64)
    if least > shortfall or (least == shortfall and (-size if second > 0 else size) <= merit):
        return -1
    at = 0
    while ranks[0, at] != first or ranks[1, at] != second:
        at += 1
    return at


@kernel
def run_program(codes: np.ndarray, constants: np.ndarray, slots: np.ndarray, count: int) -> None:
    """Rate the steps whose counts are in the first `count` columns of `slots`."""
    for at in range(len(codes)):
        if codes[at, 1] == Slot.CONSTANT.value:
            constant, operands = constants[at], slots[-1]
            for i in each_lane(count):
                operands[i] = constant
        _apply(codes[at, 0], slots[-2], slots[codes[at, 1]], count)


@kernel
def fill(values: np.ndarray, count: int, total: float, counts: np.ndarray, rest: np.ndarray) -> None:
    """Copy the counts of one class that are flagged into `counts`, and write the others into `rest`."""
    for i in each_lane(count):
        counts[i], rest[i] = values[i], total - values[i]


@kernel
def _least_rank(
    shortfalls: np.ndarray, merits: np.ndarray, count: int, first: np.ndarray, second: np.ndarray
) -> tuple[int, int]:
    """Rank each step by two integers and return the least pair, which is the best.

    The ranks are integers because an integer minimum vectorises.
    """
    least_first = least_second = _RULED_OUT
    for i in range(count):
        usable = (shortfalls[i] == shortfalls[i]) & (merits[i] == merits[i])
        first[i] = np.float64(abs(shortfalls[i])).view(np.int64) if usable else _RULED_OUT
        size = np.float64(abs(merits[i])).view(np.int64)
        second[i] = size if merits[i] < 0 else -size
        least_first = min(least_first, first[i])
    for i in range(count):
        least_second = min(least_second, second[i] if first[i] == least_first else _RULED_OUT)
    return least_first, least_second


@kernel
def _apply(op: int, values: np.ndarray, operands: np.ndarray, count: int) -> None:
    if op == Op.LOAD.value:
        for i in each_lane(count):
            values[i] = operands[i]
    elif op == Op.STORE.value:
        for i in each_lane(count):
            operands[i] = values[i]
    elif op == Op.ADD.value:
        for i in each_lane(count):
            values[i] += operands[i]
    elif op == Op.SUBTRACT.value:
        for i in each_lane(count):
            values[i] -= operands[i]
    elif op == Op.MULTIPLY.value:
        for i in each_lane(count):
            values[i] *= operands[i]
    elif op == Op.DIVIDE.value:
        for i in each_lane(count):
            values[i] /= operands[i]
    elif op == Op.MAXIMUM.value:
        for i in each_lane(count):
            is_kept = (values[i] >= operands[i]) | (values[i] != values[i])
            values[i] = select(is_kept, values[i], operands[i])
    elif op == Op.EQUAL.value:
        for i in each_lane(count):
            values[i] = values[i] == operands[i]
    elif op == Op.LESS.value:
        for i in each_lane(count):
            values[i] = values[i] < operands[i]
    elif op == Op.KEEP_IF.value:
        for i in each_lane(count):
            values[i] = select(operands[i] != 0, values[i], 0.0)
    elif op == Op.SQRT.value:
        for i in each_lane(count):
            values[i] = np.sqrt(values[i])
    else:
        for i in range(count):
            values[i] = _inexact(op, values[i], operands[i])


@kernel
def _inexact(op: int, value: float, operand: float) -> float:
    if op == Op.POWER.value:
        return value**operand
    return math.exp(value) if op == Op.EXP.value else np.log(value) if op == Op.LOG.value else np.log1p(value)

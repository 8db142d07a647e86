"""Runs a `Program` at every step, an instruction at a time over a block of steps, so that each vectorises."""

import numpy as np

from gpueval.backends.cpu.compiling import kernel
from gpueval.tallies.programs import Op, Program, Slot

_BLOCK_STEPS = 256  # all slots stay in L1


def search_steps(
    program: Program,
    tp: np.ndarray,
    fp: np.ndarray,
    changes: np.ndarray | None,
    positives: float,
    negatives: float,
) -> tuple[float, float, int]:
    """The shortfall (NaN if there is no winner), merit and position of the best of these steps."""
    slots = np.zeros((program.slots + 2, _BLOCK_STEPS))
    return _search(
        program.codes, program.constants, slots, tp, fp, changes, float(positives), float(negatives)
    )


@kernel
def _search(
    codes: np.ndarray,
    constants: np.ndarray,
    slots: np.ndarray,
    tp: np.ndarray,
    fp: np.ndarray,
    changes: np.ndarray | None,
    positives: float,
    negatives: float,
) -> tuple[float, float, int]:
    shortfall, merit, best = np.inf, -np.inf, -1
    shortfalls, merits = slots[Slot.SHORTFALL.value], slots[Slot.MERIT.value]
    for start in range(0, len(tp), _BLOCK_STEPS):
        count = min(len(tp) - start, _BLOCK_STEPS)
        own_tp, own_fp = tp[start:], fp[start:]
        for i in range(count):
            slots[Slot.TP.value, i], slots[Slot.FN.value, i] = own_tp[i], positives - own_tp[i]
            slots[Slot.FP.value, i], slots[Slot.TN.value, i] = own_fp[i], negatives - own_fp[i]
            if changes is not None:
                slots[Slot.COST_CHANGE.value, i] = changes[start + i]
        for at in range(len(codes)):
            if codes[at, 1] == Slot.CONSTANT.value:
                slots[-1] = constants[at]
            _apply(codes[at, 0], slots[-2], slots[codes[at, 1]])
        for i in range(count):
            ties = shortfalls[i] == shortfall and (merits[i] > merit or best < 0)
            if (ties or shortfalls[i] < shortfall) and merits[i] == merits[i]:
                shortfall, merit, best = shortfalls[i], merits[i], start + i
    return shortfall if best >= 0 else np.nan, merit, best


@kernel
def _apply(op: int, values: np.ndarray, operands: np.ndarray) -> None:
    if op == Op.LOAD.value:
        for i in range(_BLOCK_STEPS):
            values[i] = operands[i]
    elif op == Op.STORE.value:
        for i in range(_BLOCK_STEPS):
            operands[i] = values[i]
    elif op == Op.ADD.value:
        for i in range(_BLOCK_STEPS):
            values[i] += operands[i]
    elif op == Op.SUBTRACT.value:
        for i in range(_BLOCK_STEPS):
            values[i] -= operands[i]
    elif op == Op.MULTIPLY.value:
        for i in range(_BLOCK_STEPS):
            values[i] *= operands[i]
    elif op == Op.DIVIDE.value:
        for i in range(_BLOCK_STEPS):
            values[i] /= operands[i]
    elif op == Op.AT_LEAST.value:
        for i in range(_BLOCK_STEPS):
            values[i] = operands[i] if values[i] < operands[i] else values[i]
    elif op == Op.EQUALS.value:
        for i in range(_BLOCK_STEPS):
            values[i] = values[i] == operands[i]
    else:
        for i in range(_BLOCK_STEPS):
            values[i] = np.sqrt(values[i])

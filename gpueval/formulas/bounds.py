"""Rules out spans of steps that cannot hold the best threshold, by running a program on intervals.

Rounding is monotone, so an interval's rounded ends hold every rounded value between them. The search thus
finds exactly the step that it would find by rating every step. An interval that holds NaN rules nothing out.
"""

import numpy as np

from gpueval.formulas.programs import Op, Program, Slot, best_index


def contenders(program: Program, tp: np.ndarray, fp: np.ndarray, rivals: np.ndarray) -> np.ndarray:
    """Return whether each span may hold a step that is at least as good as all the `rivals`.

    `tp` and `fp` are the counts at the spans' edges, and end on the totals. `rivals` has two rows: the tp
    and the fp of some known steps.
    """
    rival_tp, rival_fp = rivals
    rated = program.rate(rival_tp, rival_fp, tp[-1] - rival_tp, fp[-1] - rival_fp)
    shortfalls, merits, _ = np.broadcast_arrays(*rated, rival_tp)
    if (best := best_index(shortfalls, merits)) is None:
        return np.ones(len(tp) - 1, bool)
    flagged = [np.array([counts[:-1], counts[1:]]) for counts in (tp, fp)]
    passed = [counts[-1] - ends[::-1] for counts, ends in zip((tp, fp), flagged)]
    (least_shortfall, _), (_, most_merit) = _bounds(program, [*flagged, *passed])
    beaten = (least_shortfall > shortfalls[best]) | (
        (least_shortfall == shortfalls[best]) & (most_merit < merits[best])
    )
    return np.broadcast_to(~beaten, len(tp) - 1)


def _bounds(program: Program, counts: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return intervals for the shortfall and the merit. An interval is two rows, the lower end first."""
    slots: dict[int, np.ndarray] = dict(enumerate(counts))
    value = np.empty(0)
    with np.errstate(all="ignore"):
        for (op, slot), constant in zip(program.codes.tolist(), program.constants):
            if op == Op.STORE:
                slots[slot] = value
                continue
            value = _apply(op, value, np.full((2, 1), constant) if slot == Slot.CONSTANT else slots[slot])
            if not (finite := np.isfinite(value)).all():
                value = np.where(finite.all(axis=0), value, np.nan)
    return slots[Slot.SHORTFALL], slots[Slot.MERIT]


def _apply(op: int, value: np.ndarray, operand: np.ndarray) -> np.ndarray:
    match op:
        case Op.LOAD:
            return operand
        case Op.ADD:
            return np.add(value, operand)
        case Op.SUBTRACT:
            return np.subtract(value, operand[::-1])
        case Op.MULTIPLY:
            return _extremes(value[:, None] * operand)
        case Op.DIVIDE:
            may_be_zero = (operand[0] <= 0) & (operand[1] >= 0)
            return _extremes(value[:, None] / np.where(may_be_zero, np.nan, operand))
        case Op.MAXIMUM:
            return np.maximum(value, operand)
        case Op.EQUAL:
            may_differ = (value[0] != operand[1]) | (value[1] != operand[0])
            must_differ = (value[0] > operand[1]) | (value[1] < operand[0])
            return np.array([~may_differ, ~must_differ], float)
        case Op.LESS:
            return np.array([value[1] < operand[0], ~(value[0] >= operand[1])], float)
        case Op.KEEP_IF:
            is_kept, is_dropped = (operand[0] > 0) | (operand[1] < 0), (operand == 0).all(axis=0)
            either = np.array([np.minimum(value[0], 0), np.maximum(value[1], 0)])
            return np.where(is_dropped, 0.0, np.where(is_kept, value, either))
        case Op.SQRT:
            return np.sqrt(value)
        case _:  # numpy and the kernels may round these differently
            return np.full_like(value, np.nan)


def _extremes(corners: np.ndarray) -> np.ndarray:
    return np.array([corners.min(axis=(0, 1)), corners.max(axis=(0, 1))])

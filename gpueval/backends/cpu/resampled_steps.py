"""Sums the ranking metrics of many bootstrap resamples in one walk over the sorted rows."""

import numpy as np

from gpueval.backends.cpu.compiling import Index, each_lane, interpretable, kernel, select
from gpueval.backends.cpu.draws import (
    DRAWN_ROWS,
    LANES,
    Stream,
    Work,
    by_resample,
    draw,
    microseconds_to_draw,
    resample_runs,
)
from gpueval.backends.draws import Draws
from gpueval.backends.pieces import Pieces

# These are the offsets of the fields in a segment's state: those of `SegmentRanking._resample`, the counts at
# the last step, and the totals that a first walk found.
_TP, _FP, _AREA, _PRECISION, _GAP, _AREA_UNTIL, _LAST_TP, _LAST_FP, _POSITIVES, _NEGATIVES = range(
    0, 10 * LANES, LANES
)
_FIELDS = 10
# The sums of the current piece follow them.
_PIECE_TP, _PIECE_FP, _PIECE_AREA, _PIECE_PRECISION, _PIECE_AREA_UNTIL = range(
    _FIELDS * LANES, 15 * LANES, LANES
)


def resample_steps(
    columns: tuple[np.ndarray, np.ndarray, np.ndarray | None],
    pieces: Pieces,
    scales: np.ndarray,
    draws: Draws,
    max_fpr: float | None,
) -> np.ndarray:
    """Do `SegmentRanking._resample`. The columns are the sorted rows, their numbers and their weights."""

    def walk(limit: float | None, state: np.ndarray | None = None) -> np.ndarray:
        def prepare(table: np.ndarray) -> Work:
            return lambda stream, task_state: _walk(
                stream, *columns, table, scales, limit, task_state.reshape(len(task_state), -1)
            )

        return resample_runs(pieces, draws, _FIELDS, prepare, state)

    state = walk(None)
    if max_fpr is not None:  # the other fields need each resample's totals, so they take a second walk
        state[:, :, -2:], state[:, :, :-2] = state[:, :, :2], 0
        walk(float(max_fpr), state)
    return by_resample(state[:, :, :6])


@interpretable(lambda stream, *_: microseconds_to_draw(stream) + 35, size=lambda _, rows, *_others: len(rows))
def _walk(
    stream: Stream,
    rows: np.ndarray,
    numbers: np.ndarray,
    weights: np.ndarray | None,
    table: np.ndarray,
    scales: np.ndarray,
    max_fpr: float | None,
    state: np.ndarray,
) -> None:
    """Add the pieces to `state`. Each piece is summed from zero, so that rounding does not build up."""
    words, drawn = np.empty(DRAWN_ROWS * LANES, np.uint32), np.empty(DRAWN_ROWS * LANES)
    # Fixed offsets in one array show the compiler that no two fields overlap.
    sums = np.empty(_PIECE_AREA_UNTIL + LANES)
    for piece in range(table.shape[1]):
        stop, bin_stop, segment = table[1, piece], table[3, piece], table[4, piece]
        tp_scale, fp_scale = scales[0, segment], scales[1, segment]
        for at in each_lane(_PIECE_TP):
            sums[at] = state[segment, at]
        sums[_PIECE_TP:] = 0.0
        for start in range(table[0, piece], stop, DRAWN_ROWS):
            draw(stream, numbers, weights, start, min(start + DRAWN_ROWS, stop), words, drawn)
            for i in range(start, min(start + DRAWN_ROWS, stop)):
                side, first = Index(_PIECE_TP if rows[i] & 1 else _PIECE_FP), Index((i - start) * LANES)
                for lane in each_lane(Index(LANES)):
                    sums[side + lane] += drawn[first + lane]
                if i + 1 == bin_stop or rows[i] ^ rows[i + 1] > 1:  # only the last row of a tie is a step
                    _add_step(sums, tp_scale, fp_scale, max_fpr)
        for total, piece_total in (
            (_TP, _PIECE_TP),
            (_FP, _PIECE_FP),
            (_AREA, _PIECE_AREA),
            (_PRECISION, _PIECE_PRECISION),
            (_AREA_UNTIL, _PIECE_AREA_UNTIL),
        ):
            for lane in each_lane(LANES):
                sums[total + lane] += sums[piece_total + lane]
        for at in each_lane(_PIECE_TP):
            state[segment, at] = sums[at]


@kernel
def _add_step(sums: np.ndarray, tp_scale: float, fp_scale: float, max_fpr: float | None) -> None:
    for lane in each_lane(LANES):
        tp, fp = sums[_TP + lane] + sums[_PIECE_TP + lane], sums[_FP + lane] + sums[_PIECE_FP + lane]
        last_tp, last_fp = sums[_LAST_TP + lane], sums[_LAST_FP + lane]
        sums[_LAST_TP + lane], sums[_LAST_FP + lane] = tp, fp
        sums[_PIECE_AREA + lane] += (fp - last_fp) * fp_scale * (tp * tp_scale + last_tp * tp_scale)
        if max_fpr is not None:
            rise = (tp - last_tp) * tp_scale
            positives, negatives = sums[_POSITIVES + lane], sums[_NEGATIVES + lane]
            sums[_PIECE_PRECISION + lane] += select(rise > 0, rise * (tp / (tp + fp)), 0.0)
            gap = abs(tp * tp_scale * (negatives * fp_scale) - fp * fp_scale * (positives * tp_scale))
            sums[_GAP + lane] = select(gap > sums[_GAP + lane], gap, sums[_GAP + lane])
            width = select(fp < max_fpr * negatives, fp, max_fpr * negatives) - last_fp
            area = width * fp_scale * (2 * (last_tp * tp_scale) + rise * (width / (fp - last_fp)))
            sums[_PIECE_AREA_UNTIL + lane] += select(width > 0, area, 0.0)

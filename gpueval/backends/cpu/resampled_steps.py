"""Walks sorted rows once for many resamples, each with its own running counts."""

import numpy as np

from gpueval.backends.cpu.compiling import Index, kernel
from gpueval.backends.cpu.draws import DRAWN_ROWS, LANES, Stream, Work, by_resample, draw, resample_runs
from gpueval.backends.draws import Draws
from gpueval.backends.pieces import Pieces

# Where the fields of a segment's state start: those of `SegmentRanking._resample`, the counts at the last
# step, and the totals that a first walk found.
_TP, _FP, _AREA, _PRECISION, _GAP, _AREA_UNTIL, _LAST_TP, _LAST_FP, _POSITIVES, _NEGATIVES = range(
    0, 10 * LANES, LANES
)
_FIELDS = 10
_OWN_TP, _OWN_FP, _OWN_AREA, _OWN_PRECISION, _OWN_AREA_UNTIL = range(_FIELDS * LANES, 15 * LANES, LANES)


def resample_steps(
    columns: tuple[np.ndarray, np.ndarray, np.ndarray | None],
    pieces: Pieces,
    scales: np.ndarray,
    draws: Draws,
    max_fpr: float | None,
) -> np.ndarray:
    """The columns are the sorted rows, their numbers and their weights."""

    def walk(limit: float | None, state: np.ndarray | None = None) -> np.ndarray:
        def prepare(table: np.ndarray) -> Work:
            return lambda stream, own: _walk(
                stream, *columns, table, scales, limit, own.reshape(len(own), -1)
            )

        return resample_runs(pieces, draws, _FIELDS, prepare, state)

    state = walk(None)
    if max_fpr is not None:
        state[:, :, -2:], state[:, :, :-2] = state[:, :, :2], 0
        walk(float(max_fpr), state)
    return by_resample(state[:, :, :6])


@kernel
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
    """A piece's own sums start from zero, so that rounding does not build up along a segment."""
    words, drawn = np.empty(DRAWN_ROWS * LANES, np.uint32), np.empty(DRAWN_ROWS * LANES)
    held = np.empty(_OWN_AREA_UNTIL + LANES)  # fixed offsets in one array show the compiler that none overlap
    for piece in range(table.shape[1]):
        stop, bin_stop, segment = table[1, piece], table[3, piece], table[4, piece]
        tp_scale, fp_scale = scales[0, segment], scales[1, segment]
        for at in range(len(held)):
            held[at] = state[segment, at] if at < _OWN_TP else 0.0
        for start in range(table[0, piece], stop, DRAWN_ROWS):
            draw(stream, numbers, weights, start, min(start + DRAWN_ROWS, stop), words, drawn)
            for i in range(start, min(start + DRAWN_ROWS, stop)):
                side, first = Index(_OWN_TP if rows[i] & 1 else _OWN_FP), Index((i - start) * LANES)
                for lane in range(Index(LANES)):
                    held[side + lane] += drawn[first + lane]
                if i + 1 == bin_stop or rows[i] ^ rows[i + 1] > 1:
                    _add_step(held, tp_scale, fp_scale, max_fpr)
        for total, own in (
            (_TP, _OWN_TP),
            (_FP, _OWN_FP),
            (_AREA, _OWN_AREA),
            (_PRECISION, _OWN_PRECISION),
            (_AREA_UNTIL, _OWN_AREA_UNTIL),
        ):
            for lane in range(LANES):
                held[total + lane] += held[own + lane]
        for at in range(_OWN_TP):
            state[segment, at] = held[at]


@kernel
def _add_step(held: np.ndarray, tp_scale: float, fp_scale: float, max_fpr: float | None) -> None:
    for lane in range(LANES):
        tp, fp = held[_TP + lane] + held[_OWN_TP + lane], held[_FP + lane] + held[_OWN_FP + lane]
        last_tp, last_fp = held[_LAST_TP + lane], held[_LAST_FP + lane]
        held[_LAST_TP + lane], held[_LAST_FP + lane] = tp, fp
        held[_OWN_AREA + lane] += (fp - last_fp) * fp_scale * (tp * tp_scale + last_tp * tp_scale)
        if max_fpr is not None:
            rise, positives, negatives = (
                (tp - last_tp) * tp_scale,
                held[_POSITIVES + lane],
                held[_NEGATIVES + lane],
            )
            held[_OWN_PRECISION + lane] += rise * (tp / (tp + fp)) if rise > 0 else 0.0
            gap = abs(tp * tp_scale * (negatives * fp_scale) - fp * fp_scale * (positives * tp_scale))
            held[_GAP + lane] = gap if gap > held[_GAP + lane] else held[_GAP + lane]
            width = (fp if fp < max_fpr * negatives else max_fpr * negatives) - last_fp
            area = width * fp_scale * (2 * (last_tp * tp_scale) + rise * (width / (fp - last_fp)))
            held[_OWN_AREA_UNTIL + lane] += area if width > 0 else 0.0

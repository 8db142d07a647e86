"""Scans each segment's rows, which keep their sorted order when they are grouped."""

import numpy as np

from gpueval.backends.cpu.compiling import kernel
from gpueval.backends.cpu.ranking import count_span, count_steps, weigh_steps
from gpueval.backends.cpu.segments import PIECE_ROWS, map_pieces, partition
from gpueval.backends.cpu.sorting import SortedRows
from gpueval.backends.cpu.steps import area_until, sum_steps
from gpueval.backends.pieces import Pieces, SegmentRanking
from gpueval.backends.spans import SPAN_FIELDS


class HostSegmentRanking(SegmentRanking):
    def __init__(self, source: SortedRows, segments: int) -> None:
        def read(rows: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
            assert source.carried is not None
            return (
                source.carried[rows],
                source.rows[rows],
                None if source.weights is None else source.weights[rows],
            )

        def total(table: np.ndarray, _: slice, results: np.ndarray) -> None:
            _total_pieces(self._rows, self._weights, table, np.empty((2, PIECE_ROWS + 1)), results)

        halves = [slice(0, source.first_half), slice(source.first_half, len(source.rows))]
        sizes, self._rows, self._weights = partition(read, halves, segments)
        pieces = Pieces.of(sizes, PIECE_ROWS)
        super().__init__(pieces, map_pieces(total, pieces, SPAN_FIELDS))

    def _scan(self, of_segment: np.ndarray) -> np.ndarray:
        def scan(table: np.ndarray, chosen: slice, results: np.ndarray) -> None:
            starts, steps = self._starts[:, chosen].copy(), np.empty((2, PIECE_ROWS + 1))
            _sum_pieces(self._rows, self._weights, table, starts, of_segment, steps, results)

        return map_pieces(scan, self._pieces, 4)


@kernel
def _ends_with_step(rows: np.ndarray, stop: int, bin_stop: int) -> bool:
    return stop == bin_stop or rows[stop - 1] ^ rows[stop] > 1


@kernel
def _total_pieces(
    rows: np.ndarray, weights: np.ndarray | None, table: np.ndarray, steps: np.ndarray, results: np.ndarray
) -> None:
    for piece in range(table.shape[1]):
        start, stop = table[0, piece], table[1, piece]
        if start == stop:
            continue
        ends = _ends_with_step(rows, stop, table[3, piece])
        if weights is None:
            for field, total in enumerate(count_span(rows[start:stop], ends)):
                results[field, piece] = total
        else:
            count, tp, fp = weigh_steps(
                rows[start:stop], weights[start:stop], ends, 0.0, 0.0, steps[0], steps[1], None
            )
            results[0, piece], results[1, piece], results[2, piece] = tp, fp, count
            if count:
                results[3, piece], results[4, piece] = steps[0, count], steps[1, count]


@kernel
def _sum_pieces(
    rows: np.ndarray,
    weights: np.ndarray | None,
    table: np.ndarray,
    starts: np.ndarray,
    of_segment: np.ndarray,
    steps: np.ndarray,
    results: np.ndarray,
) -> None:
    tp, fp = steps[0], steps[1]
    for piece in range(table.shape[1]):
        start, stop = table[0, piece], table[1, piece]
        if start == stop:
            continue
        ends = _ends_with_step(rows, stop, table[3, piece])
        tp_before, fp_before, _, tp[0], fp[0] = starts[:, piece]
        if weights is None:
            count = count_steps(rows[start:stop], ends, tp_before, fp_before, tp, fp, None)[0] + 1
        else:
            count = (
                weigh_steps(rows[start:stop], weights[start:stop], ends, tp_before, fp_before, tp, fp, None)[
                    0
                ]
                + 1
            )
        positives, negatives, tp_scale, fp_scale, fp_limit = of_segment[:, table[4, piece]]
        sums = sum_steps(tp[:count], fp[:count], positives, negatives, tp_scale, fp_scale)
        results[0, piece], results[1, piece], results[2, piece] = sums
        if fp[0] < fp_limit:
            results[3, piece] = area_until(tp[:count], fp[:count], fp_limit, tp_scale, fp_scale)

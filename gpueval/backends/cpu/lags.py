"""Sums the squares of moving windows of a difference, for rows in time order.

This gives the long-run variance of the difference, which allows for correlation between nearby rows.
"""

from dataclasses import replace

import numpy as np

from gpueval.backends.cpu import tiles
from gpueval.backends.cpu.compiling import add_unordered, interpretable
from gpueval.backends.cpu.pieces import PIECE_ROWS, map_pieces
from gpueval.backends.pieces import Pieces
from gpueval.backends.protocol import Grouping
from gpueval.columns.column import Rows


def squared_windows(source: Rows, grouping: Grouping, centres: np.ndarray, lags: int) -> np.ndarray:
    source, order = replace(tiles.on_host(source), keep=None), grouping.order.on_host().values
    pieces = Pieces.of(grouping.sizes, PIECE_ROWS)

    def sum_run(table: np.ndarray, _: slice, results: np.ndarray) -> None:
        first = max(table[0, 0] - lags, 0)
        rows = order[first : table[1, -1] + lags]
        columns = (tiles.reals(column, None, rows) for column in (source.truth, source.prediction))
        table[:4] -= first
        _sum_windows(*columns, tiles.weights(source, rows), table, centres, lags, results[0])

    return pieces.totals(map_pieces(sum_run, pieces, 1))[0]


@interpretable(4)
def _sum_windows(
    truth: np.ndarray,
    prediction: np.ndarray,
    weights: np.ndarray | None,
    table: np.ndarray,
    centres: np.ndarray,
    lags: int,
    results: np.ndarray,
) -> None:
    running = np.zeros(len(truth) + 1)
    for piece in range(table.shape[1]):
        start, stop, bin_start, bin_stop, segment = table[:, piece]
        low, mean, scale = max(start - lags, bin_start), centres[0, segment], centres[1, segment]
        for i in range(low, min(stop + lags, bin_stop)):
            w = scale if weights is None else weights[i] * scale
            running[i - low + 1] = running[i - low] + w * (np.float64(prediction[i]) - truth[i] - mean)
        total = 0.0
        for i in range(start, stop):
            window = running[i + 1 - low] - running[max(i - lags - low, 0)]
            total = add_unordered(total, window * window)
        for i in range(max(start, bin_stop - lags), stop):
            window = running[bin_stop - low] - running[i - low]
            total += window * window
        results[piece] = total

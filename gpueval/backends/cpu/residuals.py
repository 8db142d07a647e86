"""Sums over the residuals, in one vectorised pass."""

import numpy as np

from gpueval.backends.cpu import tiles
from gpueval.backends.cpu.compiling import add_unordered, kernel
from gpueval.backends.cpu.threads import map_rows
from gpueval.backends.protocol import residual_sums_of
from gpueval.inputs.column import Rows
from gpueval.tallies.residuals import ResidualSums


def residual_sums(source: Rows, pivots: tuple[float, float] | None) -> ResidualSums:
    source = tiles.on_host(source)
    truth, prediction, _, keep = source.columns()
    if pivots is None:
        first_truth, first_prediction = (
            sum(tiles.reals(c, keep, slice(1)).tolist()) for c in (truth, prediction)
        )
        pivots = float(first_truth), float(first_prediction - first_truth)

    def sum_tile(rows: slice) -> tuple[float, ...]:
        y, p = tiles.reals(truth, keep, rows), tiles.reals(prediction, keep, rows)
        return _sum_residuals(y, p, tiles.weights(source, rows), *pivots)

    partials = np.array(map_rows(sum_tile, len(source), 2 * tiles.TILE_ROWS), order="F")
    return residual_sums_of(partials.T, pivots)


@kernel
def _sum_residuals(
    truth: np.ndarray,
    prediction: np.ndarray,
    weights: np.ndarray | None,
    truth_pivot: float,
    error_pivot: float,
) -> tuple[float, ...]:
    weight = absolute = squared = absolute_relative = squared_relative = absolute_truth = 0.0
    truth_first = truth_second = error_first = error_second = 0.0
    zero_truths = largest_bits = 0
    for i in range(len(truth)):
        w = 1.0 if weights is None else weights[i]
        y = np.float64(truth[i])
        error = np.float64(prediction[i]) - y
        size = abs(error)
        relative = size / abs(y) if y != 0 else 0.0
        weight = add_unordered(weight, w)
        absolute = add_unordered(absolute, w * size)
        squared = add_unordered(squared, w * size * size)
        absolute_relative = add_unordered(absolute_relative, w * relative)
        squared_relative = add_unordered(squared_relative, w * relative * relative)
        absolute_truth = add_unordered(absolute_truth, w * abs(y))
        zero_truths += y == 0
        largest_bits = max(largest_bits, np.float64(size).view(np.int64))  # an integer maximum vectorises
        y, error = y - truth_pivot, error - error_pivot
        truth_first = add_unordered(truth_first, w * y)
        truth_second = add_unordered(truth_second, w * y * y)
        error_first = add_unordered(error_first, w * error)
        error_second = add_unordered(error_second, w * error * error)
    sums = weight, absolute, squared, absolute_relative, squared_relative, absolute_truth
    extremes = np.float64(zero_truths), np.int64(largest_bits).view(np.float64)
    return sums + extremes + (truth_first, truth_second, error_first, error_second)

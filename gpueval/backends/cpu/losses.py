"""Losses that the fused pass over the residuals does not carry, and the area under given points."""

import numpy as np

from gpueval.backends.cpu import tiles
from gpueval.backends.cpu.compiling import add_unordered, kernel
from gpueval.backends.cpu.threads import map_rows, sum_rows
from gpueval.backends.protocol import BadRows, Deviations, Loss, LossTotal, Trapezoids
from gpueval.inputs.column import Column, Rows


def loss_total(source: Rows, loss: Loss, parameter: float) -> LossTotal:
    source = tiles.on_host(source)

    width = source.truth.width

    def sum_tile(rows: slice) -> tuple[float, ...]:
        y, p = (
            tiles.reals(column, source.keep, rows).reshape(-1) for column in (source.truth, source.prediction)
        )
        losses, weights = np.empty(len(y)), tiles.weights(source, rows)
        if not _write_losses(y, p, loss, parameter, losses):
            raise BadRows
        if loss is Loss.SQUARED_LOG:
            np.square(np.log1p(losses, out=losses), out=losses)  # numpy's logarithm is vectorised
        if width == 1:
            return weigh(losses, weights)
        totals = np.empty(width)
        return _weigh_columns(losses.reshape(-1, width), weights, totals), *totals.tolist()

    sums = sum_rows(sum_tile, len(source), max(tiles.TILE_ROWS // width, 64))
    return LossTotal(float(sums[0]), sums[1:])


@kernel
def _write_losses(
    truth: np.ndarray, prediction: np.ndarray, loss: Loss, parameter: float, losses: np.ndarray
) -> bool:
    lowest, unusable = -1.0 if loss == Loss.SQUARED_LOG else -np.inf, 0
    for i in range(len(truth)):
        y, p = np.float64(truth[i]), np.float64(prediction[i])
        unusable += not ((y > lowest) & (p > lowest) & (y < np.inf) & (p < np.inf))
        # The difference of two logarithms would cancel, so this is the argument of one log1p.
        scale = 1 + (y if y < p else p) if loss == Loss.SQUARED_LOG else max(abs(y), parameter)
        slope = parameter if y > p else 1 - parameter
        losses[i] = abs(p - y) * slope if loss == Loss.PINBALL else abs(p - y) / scale
    return unusable == 0


@kernel
def weigh(losses: np.ndarray, weights: np.ndarray | None) -> tuple[float, float]:
    weight = total = 0.0
    for i in range(len(losses)):
        w = 1.0 if weights is None else weights[i]
        weight, total = add_unordered(weight, w), add_unordered(total, w * losses[i])
    return weight, total


@kernel
def _weigh_columns(losses: np.ndarray, weights: np.ndarray | None, totals: np.ndarray) -> float:
    for j in range(len(totals)):
        weight, totals[j] = weigh(losses[:, j], weights)
    return weight


def deviations(source: Rows) -> Deviations:
    source = tiles.on_host(source)
    too_high, sizes = np.empty(len(source), bool), np.empty(len(source))

    def write_tile(rows: slice) -> None:
        y, p = tiles.reals(source.truth, None, rows), tiles.reals(source.prediction, None, rows)
        _write_deviations(y, p, too_high[rows], sizes[rows])

    map_rows(write_tile, len(source), 4 * tiles.TILE_ROWS)
    return Deviations(Column.of("too_high", too_high), Column.of("sizes", sizes))


@kernel
def _write_deviations(
    truth: np.ndarray, prediction: np.ndarray, too_high: np.ndarray, sizes: np.ndarray
) -> None:
    for i in range(len(truth)):
        error = np.float64(prediction[i]) - np.float64(truth[i])
        too_high[i], sizes[i] = error > 0, abs(error)


def trapezoids(source: Rows) -> Trapezoids:
    source = tiles.on_host(source)

    def sum_tile(rows: slice) -> tuple[float, ...]:
        with_next = slice(rows.start, rows.stop + 1)
        return _sum_trapezoids(
            *(tiles.reals(column, None, with_next) for column in (source.truth, source.prediction))
        )

    return Trapezoids(*sum_rows(sum_tile, len(source), tiles.TILE_ROWS).tolist())


@kernel
def _sum_trapezoids(x: np.ndarray, y: np.ndarray) -> tuple[float, ...]:
    above = below = 0.0
    rises = falls = 0
    for i in range(len(x) - 1):
        width = np.float64(x[i + 1]) - np.float64(x[i])
        area = abs(width) * (np.float64(y[i]) + np.float64(y[i + 1]))
        above = add_unordered(above, 0.0 if area < 0 else area)  # NaN lands here
        below = add_unordered(below, -area if area < 0 else 0.0)
        rises, falls = rises + (width > 0), falls + (width < 0)
    return above, below, float(rises), float(falls)

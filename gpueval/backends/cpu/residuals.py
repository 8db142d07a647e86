"""Sums over the residuals, in one vectorised pass."""

from dataclasses import replace
from typing import Any

import numpy as np

from gpueval.backends.cpu import tiles
from gpueval.backends.cpu.compiling import add_unordered, kernel, sliced
from gpueval.backends.cpu.segments import PIECE_ROWS, map_pieces
from gpueval.backends.cpu.threads import map_rows
from gpueval.backends.pieces import Pieces
from gpueval.backends.protocol import RESIDUAL_FIELDS, Grouping, residual_sums_of, segment_residual_sums_of
from gpueval.inputs.column import Rows
from gpueval.tallies.residuals import ResidualSums

_FEWEST_TILE_ROWS = 256  # for a wide matrix; fewer would spend more on the sums of tiles than on their rows


def residual_sums(source: Rows, pivots: tuple[float, float] | None) -> ResidualSums:
    source = tiles.on_host(source)
    truth, prediction, _, keep = source.columns()
    if pivots is None:
        [pivots] = _first_pivots(source)

    def sum_tile(rows: slice) -> tuple[float, ...]:
        y, p = tiles.reals(truth, keep, rows), tiles.reals(prediction, keep, rows)
        return _sum_residuals(y, p, tiles.rests(source, rows), tiles.weights(source, rows), *pivots)

    partials = np.array(map_rows(sum_tile, len(source), 2 * tiles.TILE_ROWS), order="F")
    return residual_sums_of(partials.T, pivots)


def residual_sums_by_column(source: Rows) -> list[ResidualSums]:
    """A pass per column would fetch a whole cache line for each value of a row-major matrix."""
    source = tiles.on_host(source)
    truth, prediction, _, keep = source.columns()
    pivots = _first_pivots(source)
    pivot_table = np.array(pivots)

    def sum_tile(rows: slice) -> np.ndarray:
        y, p = tiles.reals(truth, keep, rows), tiles.reals(prediction, keep, rows)
        sums = np.empty((RESIDUAL_FIELDS, truth.width))
        _sum_columns(
            y,
            p,
            tiles.rests(source, rows),
            tiles.weights(source, rows),
            pivot_table,
            np.empty((2, len(y))),
            sums,
        )
        return sums

    rows_per_tile = max(tiles.TILE_ROWS // truth.width, _FEWEST_TILE_ROWS)
    return list(
        map(residual_sums_of, np.array(map_rows(sum_tile, len(source), rows_per_tile), order="F").T, pivots)
    )


def residual_sums_by_segment(source: Rows, grouping: Grouping, pivots: Any) -> ResidualSums:
    source, order = replace(tiles.on_host(source), keep=None), grouping.order.on_host().values
    pieces = Pieces.of(grouping.sizes, PIECE_ROWS)

    def gather(rows: np.ndarray) -> list[np.ndarray]:
        return [tiles.reals(column, None, rows) for column in (source.truth, source.prediction)]

    if pivots is None:
        pivots, has_rows = np.zeros((2, len(pieces.firsts))), grouping.sizes[:, 0] > 0
        pivots[:, has_rows] = gather(order[pieces.table[0, pieces.firsts[has_rows]]])
        pivots[1] -= pivots[0]
    pivot_table = np.array(pivots)

    def sum_run(table: np.ndarray, _: slice, results: np.ndarray) -> None:
        rows = order[table[0, 0] : table[1, -1]]
        results[-2:] = pivot_table[:, table[-1]]
        _sum_pieces(
            *gather(rows),
            tiles.rests(source, rows),
            tiles.weights(source, rows),
            table[:2] - table[0, 0],
            results,
        )

    return segment_residual_sums_of(map_pieces(sum_run, pieces, RESIDUAL_FIELDS + 2), pieces)


@kernel
def _sum_pieces(
    truth: np.ndarray,
    prediction: np.ndarray,
    rests: np.ndarray | None,
    weights: np.ndarray | None,
    bounds: np.ndarray,
    results: np.ndarray,
) -> None:
    for piece in range(bounds.shape[1]):
        rows, pivots = slice(bounds[0, piece], bounds[1, piece]), (results[-2, piece], results[-1, piece])
        own_rests, own_weights = sliced(rests, (slice(None), rows)), sliced(weights, rows)
        sums = _sum_residuals(truth[rows], prediction[rows], own_rests, own_weights, *pivots)
        for field, total in enumerate(sums):
            results[field, piece] = total


def _first_pivots(source: Rows) -> list[tuple[float, float]]:
    """Per column; zeros if the first row is not kept."""
    truth, prediction = (
        tiles.reals(column, source.keep, slice(1)).reshape(-1).tolist() or [0.0] * column.width
        for column in (source.truth, source.prediction)
    )
    return [(y, p - y) for y, p in zip(truth, prediction)]


@kernel
def _sum_columns(
    truth: np.ndarray,
    prediction: np.ndarray,
    rests: np.ndarray | None,
    weights: np.ndarray | None,
    pivots: np.ndarray,
    gathered: np.ndarray,
    sums: np.ndarray,
) -> None:
    for j in range(truth.shape[1]):
        for i in range(len(truth)):
            gathered[0, i], gathered[1, i] = truth[i, j], prediction[i, j]
        own_rests = sliced(rests, (slice(None), slice(None), j))
        for field, total in enumerate(
            _sum_residuals(gathered[0], gathered[1], own_rests, weights, pivots[j, 0], pivots[j, 1])
        ):
            sums[field, j] = total


@kernel
def _sum_residuals(
    truth: np.ndarray,
    prediction: np.ndarray,
    rests: np.ndarray | None,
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
        truth_offset = y - truth_pivot
        if rests is not None:
            truth_offset, error = truth_offset + rests[0, i], error + rests[1, i]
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
        y, error = truth_offset, error - error_pivot
        truth_first = add_unordered(truth_first, w * y)
        truth_second = add_unordered(truth_second, w * y * y)
        error_first = add_unordered(error_first, w * error)
        error_second = add_unordered(error_second, w * error * error)
    sums = weight, absolute, squared, absolute_relative, squared_relative, absolute_truth
    extremes = np.float64(zero_truths), np.int64(largest_bits).view(np.float64)
    return sums + extremes + (truth_first, truth_second, error_first, error_second)

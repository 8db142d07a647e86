"""Adds up terms over all rows, by column, by segment or in resamples; or writes a term of each row."""

from dataclasses import replace
from typing import Any

import numpy as np

from gpueval.backends.cpu import tiles
from gpueval.backends.cpu.compiling import Index, kernel
from gpueval.backends.cpu.draws import DRAWN_ROWS, LANES, Stream, Work, by_resample, draw, resample_runs
from gpueval.backends.cpu.segments import PIECE_ROWS, map_pieces
from gpueval.backends.cpu.term_loops import summing_loop, writing_loop
from gpueval.backends.cpu.threads import map_rows
from gpueval.backends.draws import Draws
from gpueval.backends.pieces import Pieces
from gpueval.backends.protocol import BadRows, Grouping
from gpueval.backends.term_code import Recipe, recipe_of
from gpueval.columns.column import Column, Rows
from gpueval.formulas.expressions import evaluated
from gpueval.formulas.sums import Sums, Term

_FEWEST_TILE_ROWS = 256  # for a wide matrix; fewer would spend more on the sums of tiles than on their rows


def reduce(
    rows: Rows, terms: tuple[Term, ...], grouping: Grouping | None, pivots: Any, draws: Draws | None
) -> Sums:
    source, recipe = tiles.on_host(rows), recipe_of(terms)
    if grouping is None:
        return _sum_columns(source, recipe, pivots)
    source, order = replace(source, keep=None), grouping.order.on_host().values
    pieces, has_rows = Pieces.of(grouping.sizes, PIECE_ROWS), grouping.sizes[:, 0] > 0
    if pivots is None:
        pivots = np.zeros((len(recipe.centred), len(has_rows)))
        pivots[:, has_rows] = _pivots_at(source, recipe, order[pieces.table[0, pieces.firsts[has_rows]]])
    pivots = np.reshape(pivots, (len(recipe.centred), len(has_rows)))

    def arguments(table: np.ndarray) -> tuple[Any, ...]:
        own_pivots = pivots.take(table[-1], axis=1)
        return (
            *_tile(source, order[table[0, 0] : table[1, -1]]),
            table[:2] - table[0, 0],
            recipe.constants,
            own_pivots,
        )

    if draws is None:
        loop = summing_loop(recipe.code)
        partials = map_pieces(
            lambda table, _, out: loop(*arguments(table), out), pieces, len(recipe.code.fields)
        )
        return recipe.sums(partials, pivots, pieces.totals)

    def prepare(table: np.ndarray) -> Work:
        truth, prediction, rests, weights, *others = arguments(table)
        values = np.empty((len(recipe.code.fields), len(truth)))
        numbers = order[table[0, 0] : table[1, -1]].astype(float)
        # Drawing takes far longer than converting, so one compiled variant serves every type.
        writing_loop(recipe.code)(*map(_as_float64, (truth, prediction)), rests, None, *others, values)
        return lambda stream, sums: _sum_drawn(stream, numbers, weights, values, table, sums)

    totals = by_resample(resample_runs(pieces, draws, len(recipe.code.fields), prepare))
    return recipe.sums(totals[..., None], pivots[..., None])


def _sum_columns(source: Rows, recipe: Recipe, pivots: Any) -> Sums:
    """Each column of a tile is a piece. A pass per column would fetch a whole cache line for each value."""
    loop, width, is_matrix = summing_loop(recipe.code), source.truth.width, source.truth.is_matrix
    pivots = _pivots_at(source, recipe, slice(1)) if pivots is None else np.array(pivots)
    pivots = (
        pivots.reshape(len(recipe.centred), width) if pivots.size else np.zeros((len(recipe.centred), width))
    )
    edges = np.array([range(width), range(1, width + 1)])

    def sum_tile(rows: slice) -> np.ndarray:
        truth, prediction, rests, weights = _tile(source, rows)
        bounds, results = edges * len(truth), np.empty((len(recipe.code.fields), width))
        if is_matrix:
            truth, prediction = (_read_only(values.T.ravel()) for values in (truth, prediction))
            rests = None if rests is None else rests.swapaxes(1, 2).reshape(2, -1)
            weights = None if weights is None else _read_only(np.tile(weights, width))
        if not loop(truth, prediction, rests, weights, bounds, recipe.constants, pivots, results):
            raise BadRows
        return results

    tile_rows = max(tiles.TILE_ROWS // width, _FEWEST_TILE_ROWS) if is_matrix else 2 * tiles.TILE_ROWS
    # numpy adds pairwise only along a contiguous axis.
    partials = np.array(map_rows(sum_tile, len(source), tile_rows)).transpose(1, 2, 0).copy()
    return recipe.sums(partials, pivots) if is_matrix else recipe.sums(partials[:, 0], pivots[:, 0].tolist())


def write_term(rows: Rows, term: Term) -> Column:
    source, recipe, values = tiles.on_host(rows), recipe_of((term,)), np.zeros(len(rows))
    loop, keep = writing_loop(recipe.code), source.keep

    def write_tile(rows: slice) -> None:
        truth, prediction, rests, _ = _tile(replace(source, weights=None), rows)
        own = values[rows] if keep is None else np.empty(len(truth))
        bounds, no_pivots = np.array([[0], [len(own)]]), np.empty((0, 1))
        loop(truth, prediction, rests, None, bounds, recipe.constants, no_pivots, own.reshape(1, -1))
        if keep is not None:
            values[rows][keep.values[rows]] = own

    map_rows(write_tile, len(source), max(2 * tiles.TILE_ROWS // source.prediction.width, 1))
    return Column.of(source.prediction.name, values)


def _tile(source: Rows, rows: tiles.Selection) -> tuple[Any, ...]:
    """Return y, p, their rests and the weights."""
    prediction, weights = tiles.reals(source.prediction, source.keep, rows), tiles.weights(source, rows)
    if source.prediction.is_matrix and not source.truth.is_matrix:
        both = np.empty((2, len(prediction)))
        _split_classes(tiles.labels(source.truth, source.keep, rows), prediction, both)
        return *_read_only(both), None, weights
    return tiles.reals(source.truth, source.keep, rows), prediction, tiles.rests(source, rows), weights


def _pivots_at(source: Rows, recipe: Recipe, rows: tiles.Selection) -> np.ndarray:
    if not recipe.centred:
        return np.empty((0, 1))
    y, p = (tiles.reals(column, source.keep, rows) for column in (source.truth, source.prediction))
    return np.array([evaluated(value, {"y": y, "p": p}) for value in recipe.centred])


def _read_only(values: np.ndarray) -> np.ndarray:
    values.setflags(write=False)  # as tiles are; numba would compile again for a writable array
    return values


def _as_float64(values: np.ndarray) -> np.ndarray:
    return _read_only(values.astype(float, copy=False))


@kernel
def _split_classes(truth: np.ndarray, scores: np.ndarray, results: np.ndarray) -> None:
    """For each row, the sum of the squares of the other classes' scores, and the true class's score."""
    for i in range(len(truth)):
        others = 0.0
        for j in range(scores.shape[1]):
            others += np.float64(scores[i, j]) ** 2 if j != truth[i] else 0.0
        results[0, i], results[1, i] = others, scores[i, truth[i]]


@kernel
def _sum_drawn(
    stream: Stream,
    numbers: np.ndarray,
    weights: np.ndarray | None,
    values: np.ndarray,
    table: np.ndarray,
    sums: np.ndarray,
) -> None:
    words, drawn = np.empty(DRAWN_ROWS * LANES, np.uint32), np.empty(DRAWN_ROWS * LANES)
    own = np.empty((len(values), LANES))
    for piece in range(table.shape[1]):
        own[:] = 0
        stop = table[1, piece] - table[0, 0]
        for start in range(table[0, piece] - table[0, 0], stop, DRAWN_ROWS):
            count = min(stop - start, DRAWN_ROWS)
            draw(stream, numbers, weights, start, start + count, words, drawn)
            for term in range(len(values)):
                for i in range(count):
                    value = values[term, start + i]
                    for lane in range(LANES):
                        own[term, lane] += value * drawn[Index(i * LANES + lane)]
        for term in range(len(values)):
            for lane in range(LANES):
                sums[table[4, piece], term, lane] += own[term, lane]

"""Adds up terms over all rows, by column, by segment or in resamples, or writes a term for each row."""

from dataclasses import replace

import numpy as np

from gpueval.backends.cpu import tiles
from gpueval.backends.cpu.compiling import Index, each_lane, interpretable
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
from gpueval.backends.cpu.pieces import PIECE_ROWS, map_pieces
from gpueval.backends.cpu.term_loops import Tile, sum_pieces, write_pieces, write_tile
from gpueval.backends.cpu.threads import cut, map_rows, map_tasks
from gpueval.backends.draws import Draws
from gpueval.backends.pieces import Pieces
from gpueval.backends.protocol import BadRows, Grouping
from gpueval.backends.term_code import Pivots, TermCode, code_for
from gpueval.columns.column import Column, Rows
from gpueval.formulas.expressions import evaluated
from gpueval.formulas.sums import Sums, Term

_FEWEST_TILE_ROWS = 256  # for a wide matrix; fewer would spend more on the sums of tiles than on their rows
# A wide tile is transposed a block of columns at a time, so that the copy is summed while in cache.
_BLOCK_CELLS = tiles.TILE_ROWS
_STRIP_ROWS = 8  # it is read in strips, so that each cache line of float64 is written at once
_START_AND_STOP = np.array([[0], [1]])


def reduce(
    rows: Rows, terms: tuple[Term, ...], grouping: Grouping | None, pivots: Pivots | None, draws: Draws | None
) -> Sums:
    source, code = tiles.on_host(rows), code_for(terms)
    if grouping is None:
        return _sum_columns(source, code, pivots)
    return _sum_segments(replace(source, keep=None), code, grouping, pivots, draws)


def _sum_segments(
    source: Rows, code: TermCode, grouping: Grouping, given_pivots: Pivots | None, draws: Draws | None
) -> Sums:
    order = grouping.order.on_host().values
    pieces = Pieces.of(grouping.sizes, PIECE_ROWS)
    has_rows = grouping.sizes[:, 0] > 0
    fields = len(code.spec.fields)
    if given_pivots is None:
        pivots = np.zeros((len(code.centred), len(has_rows)))
        pivots[:, has_rows] = _pivots_at(source, code, order[pieces.table[0, pieces.firsts[has_rows]]])
    else:
        pivots = np.asarray(given_pivots).reshape(len(code.centred), len(has_rows))

    def rows_of(table: np.ndarray) -> np.ndarray:
        return order[table[0, 0] : table[1, -1]]

    def bounds_and_pivots(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the bounds of a run's pieces within its tile, and each piece's pivots."""
        return table[:2] - table[0, 0], pivots.take(table[-1], axis=1)

    if draws is None:

        def sum_run(table: np.ndarray, _: slice, results: np.ndarray) -> None:
            sum_pieces(code, _tile(source, rows_of(table)), *bounds_and_pivots(table), results)

        return code.sums(map_pieces(sum_run, pieces, fields), pivots, pieces.totals)

    def prepare(table: np.ndarray) -> Work:
        truth, prediction, rests, weights = _tile(source, rows_of(table))
        values = np.empty((fields, len(truth)))
        numbers = rows_of(table).astype(float)
        # Drawing takes far longer than converting, so one compiled variant serves every type.
        y, p = _as_float64(truth), _as_float64(prediction)
        write_pieces(code, (y, p, rests, None), *bounds_and_pivots(table), values)
        return lambda stream, sums: _sum_drawn(stream, numbers, weights, values, table, sums)

    totals = by_resample(resample_runs(pieces, draws, fields, prepare))
    return code.sums(totals[..., None], pivots[..., None])


def _sum_columns(source: Rows, code: TermCode, given_pivots: Pivots | None) -> Sums:
    """Sum the terms of each column, by treating each column of a tile as a piece.

    Reading a matrix one whole column at a time would fetch a cache line for each value.
    """
    width, is_matrix = source.truth.width, source.truth.is_matrix
    pivots = _pivots_at(source, code, slice(1)) if given_pivots is None else np.array(given_pivots)
    pivots = pivots.reshape(len(code.centred), width) if pivots.size else np.zeros((len(code.centred), width))

    def checked_sums(tile: Tile, bounds: np.ndarray, of_pieces: np.ndarray) -> np.ndarray:
        results = np.empty((len(code.spec.fields), bounds.shape[1]))
        if not sum_pieces(code, tile, bounds, of_pieces, results):
            raise BadRows
        return results

    def sum_block(tile: Tile, columns: slice) -> np.ndarray:
        bounds = (np.arange(columns.stop - columns.start) + _START_AND_STOP) * len(tile[0])
        return checked_sums(_by_column(tile, columns), bounds, pivots[:, columns].copy())

    def sum_tile(rows: slice) -> np.ndarray:
        tile = _tile(source, rows)
        if not is_matrix:
            return checked_sums(tile, _START_AND_STOP * len(tile[0]), pivots)
        blocks = cut(0, width, _BLOCK_CELLS // max(len(tile[0]), 1))
        if len(source) <= tile_rows:  # one tile would leave the other threads idle
            return np.hstack(map_tasks(lambda columns: sum_block(tile, columns), blocks))
        return np.hstack([sum_block(tile, columns) for columns in blocks])

    tile_rows = max(tiles.TILE_ROWS // width, _FEWEST_TILE_ROWS) if is_matrix else 2 * tiles.TILE_ROWS
    # numpy adds pairwise only along a contiguous axis.
    partials = np.array(map_rows(sum_tile, len(source), tile_rows)).transpose(1, 2, 0).copy()
    return code.sums(partials, pivots) if is_matrix else code.sums(partials[:, 0], pivots[:, 0].tolist())


def _by_column(tile: Tile, columns: slice) -> Tile:
    """Return some columns of a tile of two matrices, one after the other."""
    truth, prediction, rests, weights = tile
    return (
        tiles.read_only(_transposed(truth, columns.start, columns.stop)),
        tiles.read_only(_transposed(prediction, columns.start, columns.stop)),
        None if rests is None else rests[..., columns].swapaxes(1, 2).reshape(2, -1).copy(),
        None if weights is None else tiles.read_only(np.tile(weights, columns.stop - columns.start)),
    )


def write_term(rows: Rows, term: Term) -> Column:
    source, code = tiles.on_host(rows), code_for((term,))
    values = np.zeros(len(rows))

    def write(rows: slice) -> None:
        tile = _tile(replace(source, weights=None), rows)
        if source.keep is None:  # written in place, which spares a copy
            write_pieces(code, tile, _START_AND_STOP * len(tile[0]), np.empty((0, 1)), values[None, rows])
        else:
            values[rows][source.keep.values[rows]] = write_tile(code, tile)[0]

    # Each task fills a huge page of 2 MB, so that threads seldom wait for the same one to be cleared.
    map_rows(write, len(source), 4 * tiles.TILE_ROWS)
    return Column.of(source.prediction.name, values)


def _tile(source: Rows, rows: tiles.Selection) -> Tile:
    prediction, weights = tiles.reals(source.prediction, source.keep, rows), tiles.weights(source, rows)
    return tiles.reals(source.truth, source.keep, rows), prediction, tiles.rests(source, rows), weights


def _pivots_at(source: Rows, code: TermCode, rows: tiles.Selection) -> np.ndarray:
    if not code.centred:
        return np.empty((0, 1))
    y, p = (tiles.reals(column, source.keep, rows) for column in (source.truth, source.prediction))
    return np.array([evaluated(value, {"y": y, "p": p}) for value in code.centred])


def _as_float64(values: np.ndarray) -> np.ndarray:
    return tiles.read_only(values.astype(float, copy=False))


@interpretable(2, size=lambda matrix, start, stop: len(matrix) * (stop - start))
def _transposed(matrix: np.ndarray, start: int, stop: int) -> np.ndarray:
    """Return `matrix[:, start:stop].T.ravel()`, which numpy takes twice as long over."""
    rows = len(matrix)
    cells = np.empty((stop - start) * rows, matrix.dtype)
    for strip in range(0, rows, _STRIP_ROWS):
        for j in range(stop - start):
            for i in range(strip, min(strip + _STRIP_ROWS, rows)):
                cells[Index(j * rows + i)] = matrix[Index(i), Index(start + j)]
    return cells


def _microseconds_per_row(
    stream: Stream, _numbers: object, _weights: object, values: np.ndarray, *_: object
) -> float:
    return microseconds_to_draw(stream) + 8 * len(values)


@interpretable(_microseconds_per_row, size=lambda _, numbers, *_others: len(numbers))
def _sum_drawn(
    stream: Stream,
    numbers: np.ndarray,
    weights: np.ndarray | None,
    values: np.ndarray,
    table: np.ndarray,
    sums: np.ndarray,
) -> None:
    words, drawn = np.empty(DRAWN_ROWS * LANES, np.uint32), np.empty(DRAWN_ROWS * LANES)
    piece_sums = np.empty((len(values), LANES))
    for piece in range(table.shape[1]):
        piece_sums[:] = 0
        stop = table[1, piece] - table[0, 0]
        for start in range(table[0, piece] - table[0, 0], stop, DRAWN_ROWS):
            count = min(stop - start, DRAWN_ROWS)
            draw(stream, numbers, weights, start, start + count, words, drawn)
            for term in range(len(values)):
                for i in range(count):
                    value = values[term, start + i]
                    for lane in each_lane(LANES):
                        piece_sums[term, lane] += value * drawn[Index(i * LANES + lane)]
        for term in range(len(values)):
            for lane in each_lane(LANES):
                sums[table[4, piece], term, lane] += piece_sums[term, lane]

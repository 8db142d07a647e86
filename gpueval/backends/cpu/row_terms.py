"""The terms that each row adds to a tally: as a column, or summed in every resample."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gpueval.backends.cpu import tiles
from gpueval.backends.cpu.compiling import Index, kernel
from gpueval.backends.cpu.draws import DRAWN_ROWS, LANES, Stream, Work, by_resample, draw, resample_runs
from gpueval.backends.cpu.probabilities import bin_of
from gpueval.backends.cpu.segments import PIECE_ROWS
from gpueval.backends.cpu.threads import map_rows
from gpueval.backends.draws import Draws
from gpueval.backends.pieces import Pieces
from gpueval.backends.protocol import Grouping, RowTerm
from gpueval.inputs.column import Column, Rows
from gpueval.tallies.probabilities import DEFAULT_BINS

_LEAST_NORMAL = 2.0**-1022


def row_terms(source: Rows, term: RowTerm, parameter: float) -> Column:
    source = tiles.on_host(source)
    keep, values = source.keep, np.zeros(len(source))

    def write_tile(rows: slice) -> None:
        [own] = _terms_of(source, rows, [term], parameter, None)
        values[rows][slice(None) if keep is None else keep.values[rows]] = own

    map_rows(write_tile, len(source), max(tiles.TILE_ROWS // source.prediction.width, 1))
    return Column.of(source.prediction.name, values)


def _terms_of(
    source: Rows, rows: tiles.Selection, terms: Sequence[RowTerm], parameter: float, pivots: np.ndarray | None
) -> np.ndarray:
    y, p = (tiles.reals(column, source.keep, rows) for column in (source.truth, source.prediction))
    y, p = y.astype(float), p.astype(float).reshape(len(y), source.prediction.width)  # one compiled variant
    values = np.empty((len(terms), len(y)))
    pivots, rests = np.zeros((2, len(y))) if pivots is None else pivots, np.zeros((2, len(y)))
    if not source.prediction.is_matrix and (found := tiles.rests(source, rows)) is not None:
        rests = found
    for term, own in zip(terms, values):
        _write_terms(term, y, p, rests, float(parameter), source.prediction.type.spare_bits, pivots, own)
    return values


@kernel
def _write_terms(
    term: RowTerm,
    truth: np.ndarray,
    prediction: np.ndarray,
    rests: np.ndarray,
    parameter: float,
    spare_bits: int,
    pivots: np.ndarray,
    values: np.ndarray,
) -> None:
    is_matrix = prediction.shape[1] > 1
    for i in range(len(truth)):
        y, p = truth[i], prediction[i, 0]
        if term == RowTerm.LOG_LOSS:
            chance = prediction[i, np.int64(y)] if is_matrix else p if y else 1 - p
            values[i] = -math.log(min(max(chance, parameter), 1 - parameter))
        elif term == RowTerm.BRIER:
            values[i] = 0
            for j in range(prediction.shape[1]):
                values[i] += (prediction[i, j] - (y == (j if is_matrix else 1))) ** 2
        elif term == RowTerm.BIN:
            values[i] = bin_of(p, spare_bits, DEFAULT_BINS, 1 / DEFAULT_BINS)
        else:
            error, truth_offset = p - y + rests[1, i], y - pivots[0, i] + rests[0, i]
            values[i] = _term_of(term, y, p, abs(error), parameter, truth_offset, error - pivots[1, i])


@kernel
def _term_of(
    term: RowTerm, y: float, p: float, size: float, parameter: float, truth_offset: float, error_offset: float
) -> float:
    if term in (RowTerm.RELATIVE, RowTerm.SQUARED_RELATIVE):
        size = size / abs(y) if y != 0 else 0.0
    if term in (RowTerm.ABSOLUTE, RowTerm.RELATIVE):
        return size
    if term in (RowTerm.SQUARED, RowTerm.SQUARED_RELATIVE):
        return size * size
    if term in (RowTerm.TRUTH_OFFSET, RowTerm.SQUARED_TRUTH_OFFSET):
        return truth_offset * (1.0 if term == RowTerm.TRUTH_OFFSET else truth_offset)
    if term in (RowTerm.ERROR_OFFSET, RowTerm.SQUARED_ERROR_OFFSET):
        return error_offset * (1.0 if term == RowTerm.ERROR_OFFSET else error_offset)
    if term in (RowTerm.HIT, RowTerm.MISS):
        return np.float64((y == p) == (term == RowTerm.HIT))
    if term == RowTerm.SCALED_SQUARE:
        return max((y * parameter) * (y * parameter), _LEAST_NORMAL)
    return abs(y) if term == RowTerm.ABSOLUTE_TRUTH else p if term == RowTerm.PREDICTION else 1.0


def resample_terms(
    source: Rows,
    grouping: Grouping,
    terms: Sequence[RowTerm],
    parameter: float,
    pivots: np.ndarray,
    draws: Draws,
) -> np.ndarray:
    source, order = replace(tiles.on_host(source), keep=None), grouping.order.on_host().values

    def prepare(table: np.ndarray) -> Work:
        rows = order[table[0, 0] : table[1, -1]]
        values = _terms_of(
            source, rows, terms, parameter, pivots[:, table[-1]].repeat(table[1] - table[0], 1)
        )
        weights, numbers = tiles.weights(source, rows), rows.astype(float)
        return lambda stream, sums: _sum_drawn(stream, numbers, weights, values, table, sums)

    pieces = Pieces.of(grouping.sizes, PIECE_ROWS)
    return by_resample(resample_runs(pieces, draws, len(terms), prepare))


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

"""Counts, flattens and ranks the cells of matrices that have a column for each label or output."""

import numpy as np

from gpueval.backends.cpu import tiles
from gpueval.backends.cpu.compiling import Index, interpretable
from gpueval.backends.cpu.score_keys import keys_of
from gpueval.backends.cpu.threads import map_rows, sum_rows
from gpueval.backends.keys import key_dtype
from gpueval.backends.protocol import BadRows, Flattened, RowRankSums
from gpueval.columns.column import Column, Rows
from gpueval.formulas.count_ratios import Counts


def _rows_per_tile(width: int) -> int:
    """Choose few enough rows for accurate serial sums, and enough that the cells outnumber the counts."""
    return min(max(4 * tiles.TILE_ROWS // width, 64), 1 << 13)


def count_indicators(source: Rows) -> Counts:
    source = tiles.on_host(source)
    truth, prediction, weights, keep = source.columns()

    def count_tile(rows: slice) -> np.ndarray:
        counts = np.zeros((4, truth.width), np.int64 if weights is None else np.float64)
        y, p = tiles.labels(truth, keep, rows), tiles.labels(prediction, keep, rows)
        if not _count_indicators(y, p, tiles.weights(source, rows), counts):
            raise BadRows
        return counts

    return Counts(*sum_rows(count_tile, len(source), _rows_per_tile(truth.width)))


@interpretable(2, size=lambda truth, *_: truth.size)
def _count_indicators(
    truth: np.ndarray, prediction: np.ndarray, weights: np.ndarray | None, counts: np.ndarray
) -> bool:
    bits = 0
    for i in range(len(truth)):
        for j in range(truth.shape[1]):
            y, p = np.int64(truth[i, j]), np.int64(prediction[i, j])
            bits |= y | p
            counts[Index(~(2 * p + y) & 3), j] += 1 if weights is None else weights[i]
    return 0 <= bits <= 1


def row_patterns(source: Rows, columns: np.ndarray) -> Column:
    source = tiles.on_host(source)
    patterns = np.empty(len(source), np.int64)

    def write_tile(rows: slice) -> None:
        y, p = tiles.labels(source.truth, None, rows), tiles.labels(source.prediction, None, rows)
        if not _find_patterns(y, p, columns, patterns[rows]):
            raise BadRows

    map_rows(write_tile, len(source), _rows_per_tile(source.truth.width))
    return Column.of("patterns", patterns)


@interpretable(2, size=lambda truth, *_: truth.size)
def _find_patterns(
    truth: np.ndarray, prediction: np.ndarray, columns: np.ndarray, patterns: np.ndarray
) -> bool:
    bits, base = 0, len(columns) + 1
    for i in range(len(truth)):
        tp = true = flagged = 0
        for j in columns:
            y, p = np.int64(truth[i, Index(j)]), np.int64(prediction[i, Index(j)])
            bits |= y | p
            tp, true, flagged = tp + (y & p), true + y, flagged + p
        patterns[i] = (tp * base + flagged - tp) * base + true - tp
    return 0 <= bits <= 1


def flatten(source: Rows) -> Flattened:
    source = tiles.on_host(source)
    truth, scores, weights, keep = source.columns()
    shape = len(source), scores.width
    unmasked = Rows(truth, scores)
    flags, ranks = np.empty(shape, bool), np.empty(shape, key_dtype(scores.type))
    repeated = None if weights is None else np.empty(shape)

    def write_tile(rows: slice) -> None:
        y = tiles.scores(truth, None, rows)  # `reals` would copy int64 labels to float64
        flags[rows] = y == 1 if truth.is_matrix else y[:, None] == np.arange(scores.width)
        np.invert(keys_of(unmasked, rows), out=ranks[rows].reshape(-1))
        if weights is not None and repeated is not None:
            repeated[rows] = tiles.reals(weights, None, rows)[:, None]

    map_rows(write_tile, len(source), _rows_per_tile(scores.width))
    outputs = flags, ranks, repeated, None if keep is None else keep.values.repeat(scores.width)
    return Flattened._make(
        None if values is None else Column.of(name, values.reshape(-1))
        for name, values in zip(Flattened._fields, outputs)
    )


def rank_within_rows(source: Rows, width: int, max_fpr: float) -> RowRankSums:
    source = tiles.on_host(source)

    def sum_tile(cells: slice) -> tuple[float, ...]:
        flags = tiles.labels(source.truth, source.keep, cells).reshape(-1, width)
        ranks = tiles.scores(source.prediction, source.keep, cells).reshape(-1, width)
        return _rank_within_rows(flags, ranks, tiles.weights(source, cells), max_fpr)

    return RowRankSums(*sum_rows(sum_tile, len(source), width * _rows_per_tile(width)).tolist())


@interpretable(4, size=lambda flags, *_: flags.size * flags.shape[1], up_to=1 << 14)
def _rank_within_rows(
    flags: np.ndarray, ranks: np.ndarray, weights: np.ndarray | None, max_fpr: float
) -> tuple[float, ...]:
    weight = areas = precisions = without_positive = without_negative = 0.0
    width = flags.shape[1]
    for i in range(len(flags)):
        positives = 0
        for j in range(width):
            positives += np.int64(flags[i, j])
        limit, area, precision = max_fpr * (width - positives), 0.0, 0.0
        for j in range(width):
            if not flags[i, j]:
                continue
            flagged = fp = fp_above = 0
            for other in range(width):
                flagged += ranks[i, other] >= ranks[i, j]
                fp += (flags[i, other] == 0) & (ranks[i, other] >= ranks[i, j])
                fp_above += (flags[i, other] == 0) & (ranks[i, other] > ranks[i, j])
            # This positive lifts the curve along a ramp over the negatives that it ties with.
            ramp = min(limit, fp) - fp_above
            area += max(limit - fp, 0.0) + (ramp * ramp / (2 * (fp - fp_above)) if ramp > 0 else 0.0)
            precision += (flagged - fp) / flagged
        w = 1.0 if weights is None else weights[i * width]
        weight += w
        without_positive += positives == 0
        without_negative += positives == width
        areas += w * area / (positives * (width - positives)) if 0 < positives < width else 0.0
        precisions += w * precision / positives if positives else 0.0
    return weight, areas, precisions, without_positive, without_negative

"""Counts the rows for each pair of true and predicted class, or on either side of a threshold."""

import numpy as np

from gpueval.backends.cpu import tiles
from gpueval.backends.cpu.compiling import Index, add_unordered, interpretable
from gpueval.backends.cpu.labels import all_others, positives
from gpueval.backends.cpu.score_keys import keys_of
from gpueval.backends.cpu.threads import cut, map_rows
from gpueval.backends.protocol import BadRows, OtherLabels, Split
from gpueval.columns.column import Rows
from gpueval.formulas.count_ratios import Counts
from gpueval.tallies.class_counts import ClassCounts

# Neighbouring rows add to different copies of a cell, so that a crowded cell does not wait on itself.
_COPIES = 4
_MOST_COPIED_CELLS = 1024  # the copies must fit in L1
# With this many rows for each cell, a task's private cells take at most a byte per row.
_ROWS_PER_CELL = 8
_BLOCK_ROWS = 128  # short, so that the next block is fetched while this one is counted


def histogram(source: Rows, low: int, classes: int, dense: bool) -> np.ndarray | None:
    source = tiles.on_host(source)
    is_long = len(source) > tiles.TILE_ROWS
    if not dense and is_long and classes**2 <= _MOST_COPIED_CELLS:
        # A row adds to one cell of a matrix but to two margins, so a small matrix is the quicker way.
        matrix = histogram(source, low, classes, dense=True)
        with np.errstate(over="ignore"):
            return None if matrix is None else ClassCounts.of_matrix(matrix).margins
    truth, prediction, weights, keep = source.columns()
    size = classes * (classes if dense else 3)
    copies = _COPIES if size <= _MOST_COPIED_CELLS and is_long else 1

    def count_part(part: slice) -> np.ndarray:
        cells = np.zeros(size * copies, np.int64 if weights is None else np.float64)
        for rows in cut(part.start, part.stop, 2 * tiles.TILE_ROWS):
            y, p = tiles.labels(truth, keep, rows), tiles.labels(prediction, keep, rows)
            count = _count_matrix if dense else _count_margins
            if not count(y, p, tiles.weights(source, rows), low, classes, copies, cells):
                raise BadRows
        return cells

    # Weighted parts are short and do not depend on the threads, so their sums are accurate and repeatable.
    rows_per_task = max(_ROWS_PER_CELL * size * copies, (8 if weights is None else 2) * tiles.TILE_ROWS)
    try:
        parts = map_rows(count_part, len(source), rows_per_task)
    except BadRows:
        return None
    with np.errstate(over="ignore"):
        cells = _add_pairwise(parts)
        return (cells if copies == 1 else cells.reshape(size, copies).sum(axis=1)).reshape(-1, classes)


def _add_pairwise(parts: list[np.ndarray]) -> np.ndarray:
    if len(parts) == 1:
        return parts[0]
    total = _add_pairwise(parts[: len(parts) // 2])
    total += _add_pairwise(parts[len(parts) // 2 :])
    return total


@interpretable(5)
def _count_matrix(
    truth: np.ndarray,
    prediction: np.ndarray,
    weights: np.ndarray | None,
    low: int,
    classes: int,
    copies: int,
    cells: np.ndarray,
) -> bool:
    """Add the rows to the confusion matrix. Return whether every label was in range.

    Checking the labels and finding their cells vectorises, so it is a loop of its own.
    """
    found = np.empty(_BLOCK_ROWS, np.uint32)
    for start in range(0, len(truth), _BLOCK_ROWS):
        ys, ps, highest = truth[start : start + _BLOCK_ROWS], prediction[start:], Index(0)
        for i in range(len(ys)):
            y, p = Index(ys[i] - low), Index(ps[i] - low)
            highest = max(highest, max(y, p))
            found[i] = (y * Index(classes) + p) * Index(copies) + Index(i & (copies - 1))
        if highest >= Index(classes):
            return False
        for i in range(len(ys)):
            cells[found[i]] += 1 if weights is None else weights[Index(start + i)]
    return True


@interpretable(6)
def _count_margins(
    truth: np.ndarray,
    prediction: np.ndarray,
    weights: np.ndarray | None,
    low: int,
    classes: int,
    copies: int,
    cells: np.ndarray,
) -> bool:
    """Add the rows to each class's tp, fp and fn. Return whether every label was in range."""
    for i in range(len(truth)):
        y, p = Index(truth[i] - low), Index(prediction[i] - low)
        if max(y, p) >= Index(classes):
            return False
        w, missed, copy = 1 if weights is None else weights[i], y != p, Index(i & (copies - 1))
        cells[(Index(missed * classes) + p) * Index(copies) + copy] += w
        cells[(Index(2 * classes) + y) * Index(copies) + copy] += w * missed
    return True


def split(source: Rows, positive: int, last_flagged_key: int) -> Split:
    source = tiles.on_host(source)

    def split_tile(rows: slice) -> tuple[tuple[float, ...], OtherLabels]:
        flags, others = positives(source, rows, positive)
        keys = keys_of(source, rows)
        counts = _count_sides(flags, keys, tiles.weights(source, rows), keys.dtype.type(last_flagged_key))
        return counts, others

    partials, others = zip(*map_rows(split_tile, len(source), tiles.TILE_ROWS))
    with np.errstate(over="ignore"):
        totals = np.array(partials, order="F").sum(axis=0)
    counts = totals.astype(np.int64) if source.weights is None else totals
    return Split(Counts(*counts.tolist()), all_others(others))


@interpretable(2)
def _count_sides(
    flags: np.ndarray, keys: np.ndarray, weights: np.ndarray | None, last: int
) -> tuple[float, ...]:
    tp = fp = fn = tn = 0.0
    for i in range(len(keys)):
        w = 1.0 if weights is None else weights[i]
        flagged = w if keys[i] <= last else 0.0
        passed = w - flagged
        tp = add_unordered(tp, flagged if flags[i] else 0.0)
        fp = add_unordered(fp, 0.0 if flags[i] else flagged)
        fn = add_unordered(fn, passed if flags[i] else 0.0)
        tn = add_unordered(tn, 0.0 if flags[i] else passed)
    return tp, fp, fn, tn

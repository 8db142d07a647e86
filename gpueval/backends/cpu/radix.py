"""Sorts packed rows within each bucket by a stable radix sort, moving weights and carried values along."""

import numpy as np

from gpueval.backends.cpu.compiling import Index, interpretable, kernel

_WIDEST_DIGIT = 11  # two tables of counters fit in L1
_LONGEST_INSERTION = 32


def sort_buckets(bounds: np.ndarray, *columns: np.ndarray | None) -> None:
    """Sort each bucket in place. The columns are the rows, their weights and their carried values."""
    longest = int((bounds[1:] - bounds[:-1]).max())
    pending = np.empty((len(bounds) + longest // _LONGEST_INSERTION, 2), np.int64)
    spares = [None if column is None else np.empty(longest, column.dtype) for column in columns]
    _sort_buckets(*columns, *spares, bounds, pending, np.empty((2, 1 << _WIDEST_DIGIT), np.uint64))


@interpretable(20)
def _sort_buckets(
    packed: np.ndarray,
    weights: np.ndarray | None,
    carried: np.ndarray | None,
    spare: np.ndarray,
    spare_weights: np.ndarray | None,
    spare_carried: np.ndarray | None,
    bounds: np.ndarray,
    pending: np.ndarray,
    counters: np.ndarray,
) -> None:
    """Sort each bucket by two radix passes on the highest bits that vary, and then by insertion.

    The two passes leave few rows out of order, at any key width. A long run of rows that they could not tell
    apart is queued in `pending` for two more passes.
    """
    for bucket in range(len(bounds) - 1):
        pending[0, 0], pending[0, 1], waiting = bounds[bucket], bounds[bucket + 1], 1
        while waiting:
            waiting -= 1
            start, count = Index(pending[waiting, 0]), pending[waiting, 1] - pending[waiting, 0]
            rows = packed[start:]
            low, high = _extremes(rows, count)
            varying_bits = 0
            while count > 1 and (high - low) >> Index(1) >> Index(varying_bits):
                varying_bits += 1
            if varying_bits == 0:
                continue
            width = 1
            while width < _WIDEST_DIGIT and 2 * width < varying_bits and 1 << (2 * width) < 64 * count:
                width += 1
            shift = Index(max(varying_bits - 2 * width, 0) + 1)  # bit 0 is the label, which needs no order
            first, second = counters[0], counters[1]
            _count_digits(rows, count, low, shift, Index(width), first, second)
            # Only the rows are offset by slicing: numba cannot slice an argument that may be None.
            originals = rows, weights, carried, start
            spares = spare, spare_weights, spare_carried, Index(0)
            _move(*originals, *spares, count, low, shift, Index(width), first)
            _move(*spares, *originals, count, low, shift + Index(width), Index(width), second)
            if shift > 1:
                waiting = _insert_strays(rows, weights, carried, start, count, low, shift, pending, waiting)


@kernel
def _extremes(rows: np.ndarray, count: int) -> tuple[int, int]:
    low, high = rows.dtype.type(Index(-1)), rows.dtype.type(0)
    for i in range(count):
        low, high = min(low, rows[Index(i)]), max(high, rows[Index(i)])
    return Index(low) & ~Index(1), Index(high)


@kernel
def _count_digits(
    rows: np.ndarray, count: int, low: int, shift: int, width: int, first: np.ndarray, second: np.ndarray
) -> None:
    mask = (Index(1) << width) - Index(1)
    for digit in range(mask + Index(1)):
        first[digit] = second[digit] = 0
    for i in range(count):
        digits = (rows[Index(i)] - low) >> shift
        first[digits & mask] += Index(1)
        second[digits >> width] += Index(1)


@kernel
def _move(
    rows: np.ndarray,
    weights: np.ndarray | None,
    carried: np.ndarray | None,
    start: int,
    target: np.ndarray,
    target_weights: np.ndarray,  # unused without `weights`
    target_carried: np.ndarray,  # unused without `carried`
    target_start: int,
    count: int,
    low: int,
    shift: int,
    width: int,
    cursors: np.ndarray,
) -> None:
    """Make one radix pass from `rows` to `target`. On entry, `cursors` holds the count of each digit."""
    mask, total = (Index(1) << width) - Index(1), Index(0)
    for digit in range(mask + Index(1)):
        cursors[digit], total = total, total + cursors[digit]
    for i in range(count):
        row = rows[Index(i)]
        digit = ((row - low) >> shift) & mask
        at = cursors[digit]
        cursors[digit] = at + Index(1)
        target[at] = row
        if weights is not None:
            target_weights[target_start + at] = weights[start + Index(i)]
        if carried is not None:
            target_carried[target_start + at] = carried[start + Index(i)]


@kernel
def _insert_strays(
    rows: np.ndarray,
    weights: np.ndarray | None,
    carried: np.ndarray | None,
    start: int,
    count: int,
    low: int,
    shift: int,
    pending: np.ndarray,
    waiting: int,
) -> int:
    """Finish the sort by insertion, but queue long unsorted runs. Return the new length of the queue."""
    label, offset, i = Index(1), np.int64(start), 1
    while i < count:
        row = rows[Index(i)]
        if row | label < rows[Index(i - 1)]:
            at = i
            while at and i - at < _LONGEST_INSERTION and row | label < rows[at - 1]:
                rows[at], rows[at - 1] = rows[at - 1], row
                _swap_with_previous(weights, offset + at)
                _swap_with_previous(carried, offset + at)
                at -= 1
            if i - at == _LONGEST_INSERTION:
                digits = (row - low) >> shift
                while at and (rows[at - 1] - low) >> shift == digits:
                    at -= 1
                while i + 1 < count and (rows[i + 1] - low) >> shift == digits:
                    i += 1
                pending[waiting, 0], pending[waiting, 1] = offset + at, offset + i + 1
                waiting += 1
        i += 1
    return waiting


@kernel
def _swap_with_previous(values: np.ndarray | None, at: int) -> None:
    if values is not None:
        values[at], values[at - 1] = values[at - 1], values[at]

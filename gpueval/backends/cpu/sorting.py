"""Sorts rows by score: one pass into buckets that fit in cache, then radix passes within each.

Every step is stable, so the result does not depend on the number of threads.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from gpueval.backends.cpu import tiles
from gpueval.backends.cpu.compiling import Index, kernel
from gpueval.backends.cpu.labels import all_others, positives
from gpueval.backends.cpu.threads import cut, map_rows, map_tasks, rows_per_part
from gpueval.backends.keys import key_dtype, top_key
from gpueval.backends.protocol import BadRows, Others
from gpueval.inputs.column import Column, Rows

_BUCKET_ROWS = 1 << 15  # a bucket and its spare copy fit in L2
_MOST_BUCKETS = 1024  # past this, the scatter's open cache lines and pages cost more than they save
_CELL_BITS = 15
_SAMPLES_PER_BUCKET = 32
_WIDEST_DIGIT = 11  # two tables of counters fit in L1
_LONGEST_INSERTION = 32

_NON_FINITE_BITS = {4: 0x7F80_0000, 8: 0x7FF0_0000_0000_0000}


class SortedRows(NamedTuple):
    rows: np.ndarray  # as `keys` describes them
    weights: np.ndarray | None
    first_half: int
    others: Others
    carried: np.ndarray | None


class _Buckets(NamedTuple):
    """A monotone map from keys to buckets, by way of equally wide cells."""

    low: np.uint64
    cell_shift: np.uint64
    of_cell: np.ndarray


_ONE_BUCKET = _Buckets(np.uint64(0), np.uint64(0), np.zeros(1, np.uint16))


def keys_of(source: Rows, rows: Any) -> np.ndarray:
    scores = tiles.scores(source.prediction, source.keep, rows).reshape(-1)
    keys = np.empty(len(scores), key_dtype(source.prediction.type))
    top = keys.dtype.type(top_key(scores.dtype))
    if scores.dtype.kind != "f":
        return np.subtract(top, scores.view(keys.dtype), out=keys)
    if _float_keys(scores.view(keys.dtype), top, keys) >= _NON_FINITE_BITS[keys.itemsize]:
        raise BadRows
    return keys


def sort_rows(source: Rows, positive: int, carrying: Column | None) -> SortedRows:
    buckets = _plan_buckets(source)
    bucket_count = int(buckets.of_cell[-1]) + 2  # the second half's buckets are numbered one higher
    part_rows = rows_per_part(len(source), 2 * tiles.TILE_ROWS)

    def count_part(part: slice) -> np.ndarray:
        counts = np.zeros(bucket_count + 1, np.uint64)
        for rows in cut(part.start, part.stop, tiles.TILE_ROWS):
            counts[-1] += _count_buckets(keys_of(source, rows), *buckets, counts)
        return counts

    counts = np.array(map_rows(count_part, len(source), part_rows))
    cursors, edges = np.empty_like(counts), np.empty(bucket_count + 1, np.int64)
    second_half = lay_out(counts, cursors, edges)
    packed = np.empty(edges[-1], key_dtype(source.prediction.type))
    weights = None if source.weights is None else np.empty(len(packed))
    carried = (
        None if carrying is None else np.empty(len(packed), tiles.carried(carrying, None, slice(0)).dtype)
    )

    def scatter_part(part: slice) -> list[Others]:
        cursor, others = cursors[part.start // part_rows], []
        for rows in cut(part.start, part.stop, tiles.TILE_ROWS):
            flags, others_here = positives(source, rows, positive)
            values = None if carrying is None else tiles.carried(carrying, source.keep, rows)
            inputs = keys_of(source, rows), flags, tiles.weights(source, rows), values
            _scatter(*inputs, *buckets, cursor, packed, weights, carried)
            others.append(others_here)
        return others

    others = all_others(one for part in map_rows(scatter_part, len(source), part_rows) for one in part)

    def sort_group(group: slice) -> None:
        bounds = edges[group.start : group.stop + 1]
        longest = int((bounds[1:] - bounds[:-1]).max())
        pending = np.empty((len(bounds) + longest // _LONGEST_INSERTION, 2), np.int64)
        spares = [
            None if column is None else np.empty(longest, column.dtype)
            for column in (packed, weights, carried)
        ]
        counters = np.empty((2, 1 << _WIDEST_DIGIT), np.uint64)
        _sort_buckets(packed, weights, carried, *spares, bounds, pending, counters)

    map_tasks(sort_group, cut(0, bucket_count, max(rows_per_part(bucket_count, 1) // 2, 2)))
    return SortedRows(packed, weights, len(packed) - second_half, others, carried)


def _plan_buckets(source: Rows) -> _Buckets:
    """Equally full buckets, judging by a sample. A bad sample costs time, never accuracy."""
    wanted = min(len(source) // _BUCKET_ROWS, _MOST_BUCKETS)
    if wanted < 2:
        return _ONE_BUCKET
    sampled = (_sample_positions()[: wanted * _SAMPLES_PER_BUCKET] * len(source)).astype(np.int64)
    keys = keys_of(source, sampled).astype(np.uint64)
    if not len(keys):
        return _ONE_BUCKET
    trimmed = len(keys) // (2 * wanted)  # a few outliers must not widen every cell
    low, high = np.partition(keys, [trimmed, -1 - trimmed])[[trimmed, -1 - trimmed]]
    shift = np.uint64(max(int(high - low).bit_length() - _CELL_BITS, 0))
    filled = np.bincount(((np.clip(keys, low, high) - low) >> shift).astype(np.intp))
    # Going by a cell's midpoint gives a crowded cell a bucket of its own.
    of_cell = (2 * filled.cumsum() - filled) * wanted // (2 * len(keys))
    return _Buckets(low, shift, of_cell.astype(np.uint16))


@lru_cache(maxsize=1)
def _sample_positions() -> np.ndarray:
    return np.random.default_rng(0).random(_MOST_BUCKETS * _SAMPLES_PER_BUCKET)


@kernel
def _float_keys(bits: np.ndarray, top: int, keys: np.ndarray) -> int:
    """Returns the bits of the largest magnitude."""
    key_type = keys.dtype.type
    largest = key_type(0)
    for i in range(len(bits)):
        magnitude = key_type(bits[i] & top)
        keys[i] = top + magnitude if bits[i] > top else top - magnitude
        largest = max(largest, magnitude)
    return largest


@kernel
def _count_buckets(keys: np.ndarray, low: int, shift: int, of_cell: np.ndarray, counts: np.ndarray) -> int:
    """Returns how many keys are in the second half."""
    last_cell, top_bit, second_half = Index(len(of_cell) - 1), Index(8 * keys.itemsize - 1), Index(0)
    for i in range(len(keys)):
        key = Index(keys[i])
        half = key >> top_bit
        counts[of_cell[min((max(key, low) - low) >> shift, last_cell)] + half] += Index(1)
        second_half += half
    return second_half


@kernel
def lay_out(counts: np.ndarray, cursors: np.ndarray, edges: np.ndarray) -> int:
    """Where each part writes in each bucket. Returns the sum of the last column of `counts`."""
    at = last_column = 0
    for bucket in range(len(edges) - 1):
        edges[bucket] = at
        for part in range(len(counts)):
            cursors[part, bucket] = at
            at += np.int64(counts[part, bucket])
    edges[-1] = at
    for part in range(len(counts)):
        last_column += np.int64(counts[part, -1])
    return last_column


@kernel
def _scatter(
    keys: np.ndarray,
    flags: np.ndarray,
    weights: np.ndarray | None,
    carried: np.ndarray | None,
    low: int,
    shift: int,
    of_cell: np.ndarray,
    cursors: np.ndarray,
    packed: np.ndarray,
    packed_weights: Any,
    packed_carried: Any,
) -> None:
    last_cell, top_bit = Index(len(of_cell) - 1), Index(8 * keys.itemsize - 1)
    for i in range(len(keys)):
        key = Index(keys[i])
        bucket = of_cell[min((max(key, low) - low) >> shift, last_cell)] + (key >> top_bit)
        at = cursors[bucket]
        cursors[bucket] = at + Index(1)
        packed[at] = key << Index(1) | flags[i]
        if weights is not None:
            packed_weights[at] = weights[i]
        if carried is not None:
            packed_carried[at] = carried[i]


@kernel
def _sort_buckets(
    packed: np.ndarray,
    weights: np.ndarray | None,
    carried: np.ndarray | None,
    spare: np.ndarray,
    spare_weights: Any,
    spare_carried: Any,
    bounds: np.ndarray,
    pending: np.ndarray,
    counters: np.ndarray,
) -> None:
    """Two radix passes on the highest bits that vary leave few rows out of place, at any key width.

    Insertion moves those; a long run that the passes could not tell apart is queued for its own passes.
    """
    for bucket in range(len(bounds) - 1):
        pending[0, 0], pending[0, 1], waiting = bounds[bucket], bounds[bucket + 1], 1
        while waiting:
            waiting -= 1
            start, count = Index(pending[waiting, 0]), pending[waiting, 1] - pending[waiting, 0]
            rows = packed[start:]
            low, high = _extremes(rows, count)
            span = 0
            while count > 1 and (high - low) >> Index(1) >> Index(span):
                span += 1
            if span == 0:
                continue
            width = 1
            while width < _WIDEST_DIGIT and 2 * width < span and 1 << (2 * width) < 64 * count:
                width += 1
            shift = Index(max(span - 2 * width, 0) + 1)  # bit 0 is the label, which needs no order
            first, second = counters[0], counters[1]
            _count_digits(rows, count, low, shift, Index(width), first, second)
            # Only the rows are offset by slicing: numba cannot slice an argument that may be None.
            own, spares = (rows, weights, carried, start), (spare, spare_weights, spare_carried, Index(0))
            _move(*own, *spares, count, low, shift, Index(width), first)
            _move(*spares, *own, count, low, shift + Index(width), Index(width), second)
            if shift > 1:
                waiting = _insert_strays(rows, weights, carried, start, count, low, shift, pending, waiting)


@kernel
def _extremes(rows: np.ndarray, count: int) -> tuple[int, int]:
    low, high = rows.dtype.type(-1), rows.dtype.type(0)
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
    target_weights: Any,
    target_carried: Any,
    target_start: int,
    count: int,
    low: int,
    shift: int,
    width: int,
    cursors: np.ndarray,
) -> None:
    """One radix pass. `cursors` arrives holding the count of each digit."""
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

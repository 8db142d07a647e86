"""Sorts rows by score. It scatters them into buckets that fit in cache, then radix-sorts each bucket.

Every stage is stable, so the result does not depend on the number of threads.
"""

from itertools import chain
from typing import NamedTuple

import numpy as np

from gpueval.backends.cpu import tiles
from gpueval.backends.cpu.buckets import find_cells, plan_buckets
from gpueval.backends.cpu.compiling import Index, interpretable, prefetch_for_writing
from gpueval.backends.cpu.labels import all_others, positives
from gpueval.backends.cpu.radix import sort_buckets
from gpueval.backends.cpu.score_keys import score_bits, write_keys
from gpueval.backends.cpu.threads import cut, map_rows, map_tasks, rows_per_part
from gpueval.backends.keys import key_dtype
from gpueval.backends.protocol import BadRows, OtherLabels
from gpueval.columns.column import Column, Rows

_TILE_ROWS = 1 << 18  # long tiles mean few calls, and threads queue for the GIL between calls
_COUNTED_BLOCK = 1 << 11  # a block's keys and cells stay in L1
_SCATTERED_BLOCK = 1 << 14  # longer, since making a block's keys evicts the buckets' open cache lines
PREFETCHED_ROWS = 8


class SortedRows(NamedTuple):
    """The kept rows, by descending score. Old pickles name this class and hold its fields in this order."""

    rows: np.ndarray  # each is `key << 1 | is_positive`, as `backends.keys` describes
    weights: np.ndarray | None
    first_half: int  # the number of rows in the first half
    others: OtherLabels
    carried: np.ndarray | None


def sort_rows(source: Rows, positive: int, carried_column: Column | None) -> SortedRows:
    windows, of_cell, first_of_second_half = plan_buckets(source)
    bucket_count, dtype = int(of_cell[-1]) + 1, key_dtype(source.prediction.type)
    part_rows = rows_per_part(len(source), 2 * tiles.TILE_ROWS)

    def scratch(block: int) -> tuple[np.ndarray, np.ndarray]:
        return np.empty(block, dtype), np.empty(block, np.uint32)

    def count_part(part: slice) -> np.ndarray:
        counts, block = np.zeros(bucket_count, np.uint64), scratch(_COUNTED_BLOCK)
        for rows in cut(part.start, part.stop, _TILE_ROWS):
            if not _count_buckets(*score_bits(source, rows), windows, of_cell, *block, counts):
                raise BadRows
        return counts

    counts = np.array(map_rows(count_part, len(source), part_rows))
    cursors, edges = lay_out(counts)
    # If another thread changes the scores, a bucket can overrun. With room for one more block of rows,
    # `_scatter` needs to look for that only between blocks, and not at each row.
    kept = int(edges[-1])
    packed = np.empty(kept + min(len(source), _SCATTERED_BLOCK), dtype)
    weights = None if source.weights is None else np.empty(len(packed))
    carried = (
        None
        if carried_column is None
        else np.empty(len(packed), tiles.carried(carried_column, None, slice(0)).dtype)
    )

    def scatter_part(part: slice) -> list[OtherLabels]:
        index = part.start // part_rows
        cursor = cursors[index].copy()  # a copy, so that threads share no cache line of cursors
        block = scratch(_SCATTERED_BLOCK)
        others = []
        for rows in cut(part.start, part.stop, _TILE_ROWS):
            flags, others_here = positives(source, rows, positive)
            values = None if carried_column is None else tiles.carried(carried_column, source.keep, rows)
            inputs = *score_bits(source, rows), flags, tiles.weights(source, rows), values
            _scatter(*inputs, windows, of_cell, *block, cursor, packed, weights, carried)
            others.append(others_here)
        if (cursor != cursors[index] + counts[index]).any():  # the scores changed since they were counted
            raise BadRows
        return others

    others = all_others(chain.from_iterable(map_rows(scatter_part, len(source), part_rows)))
    map_tasks(
        lambda buckets: sort_buckets(edges[buckets.start : buckets.stop + 1], packed, weights, carried),
        cut(0, bucket_count, max(rows_per_part(bucket_count, 1) // 4, 2)),
    )
    weights, carried = (None if values is None else values[:kept] for values in (weights, carried))
    return SortedRows(packed[:kept], weights, int(edges[first_of_second_half]), others, carried)


def lay_out(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Given counts[part][bucket], return where each part starts in each bucket, and the buckets' edges."""
    cursors, edges = np.empty_like(counts), np.empty(counts.shape[1] + 1, np.int64)
    _lay_out(counts, cursors, edges)
    return cursors, edges


@interpretable(2, size=lambda counts, *_: counts.size)
def _lay_out(counts: np.ndarray, cursors: np.ndarray, edges: np.ndarray) -> None:
    at = 0
    for bucket in range(len(edges) - 1):
        edges[bucket] = at
        for part in range(len(counts)):
            cursors[part, bucket] = at
            at += np.int64(counts[part, bucket])
    edges[-1] = at


@interpretable(6)
def _count_buckets(
    bits: np.ndarray,
    top: int,
    infinity: int,
    windows: np.ndarray,
    of_cell: np.ndarray,
    keys: np.ndarray,
    cells: np.ndarray,
    counts: np.ndarray,
) -> bool:
    """Add the rows to their buckets' counts, and return whether all the scores are finite."""
    for start in range(0, len(bits), len(keys)):
        block = bits[start : start + len(keys)]
        if not write_keys(block, top, infinity, keys):
            return False
        find_cells(keys[: len(block)], windows, cells)
        for i in range(len(block)):
            counts[of_cell[cells[i]]] += Index(1)
    return True


@interpretable(12)
def _scatter(
    bits: np.ndarray,
    top: int,
    infinity: int,
    flags: np.ndarray,
    weights: np.ndarray | None,
    carried: np.ndarray | None,
    windows: np.ndarray,
    of_cell: np.ndarray,
    keys: np.ndarray,
    cells: np.ndarray,
    cursors: np.ndarray,
    packed: np.ndarray,
    packed_weights: np.ndarray,  # unused without `weights`
    packed_carried: np.ndarray,  # unused without `carried`
) -> None:
    for start in range(0, len(bits), len(keys)):
        block = bits[start : start + len(keys)]
        if cursors.max() + Index(len(block)) > Index(len(packed)):
            return  # the scores have changed, which the caller sees from the cursors
        write_keys(block, top, infinity, keys)
        find_cells(keys[: len(block)], windows, cells)
        for i in range(len(block)):
            keys[i] = keys[i] << Index(1) | flags[Index(start + i)]
        for i in range(len(block)):
            bucket = of_cell[cells[i]]
            at = cursors[bucket]
            cursors[bucket] = at + Index(1)
            packed[at] = keys[i]
            prefetch_for_writing(packed, at + Index(PREFETCHED_ROWS))
            if weights is not None:
                packed_weights[at] = weights[Index(start + i)]
                prefetch_for_writing(packed_weights, at + Index(PREFETCHED_ROWS))
            if carried is not None:
                packed_carried[at] = carried[Index(start + i)]
                prefetch_for_writing(packed_carried, at + Index(PREFETCHED_ROWS))

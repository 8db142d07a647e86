"""Groups rows by segment with a stable counting sort, and combines two columns of codes into one."""

from collections.abc import Callable

import numpy as np

from gpueval.backends.cpu import tiles
from gpueval.backends.cpu.compiling import Index, interpretable, prefetch_for_writing
from gpueval.backends.cpu.score_keys import keys_of
from gpueval.backends.cpu.sorting import PREFETCHED_ROWS, lay_out
from gpueval.backends.cpu.threads import cut, map_rows, map_tasks, rows_per_part
from gpueval.backends.protocol import Grouping
from gpueval.columns.column import Column, Rows

# Takes a slice of the rows, and returns their segments and the one or two columns of values to move.
Read = Callable[[slice], tuple[np.ndarray, np.ndarray, np.ndarray | None]]
# The number of rows as [segment][half], and then the one or two columns of values, ordered by segment.
Partitioned = tuple[np.ndarray, np.ndarray, np.ndarray | None]


def partition(read: Read, halves: list[slice], segments: int) -> Partitioned:
    """Order the values that `read` gives by segment, keeping their order within each segment."""
    # Parts are long enough that their counts and cursors take at most four bytes a row.
    part_rows = rows_per_part(halves[-1].stop, max(2 * tiles.TILE_ROWS, 4 * segments))
    by_half = [cut(half.start, half.stop, part_rows) for half in halves]
    parts = [part for half in by_half for part in half]
    counts = np.zeros((len(parts), segments), np.uint64)

    def count_part(index: int) -> None:
        for rows in cut(parts[index].start, parts[index].stop, tiles.TILE_ROWS):
            _count(read(rows)[0], counts[index])

    map_tasks(count_part, range(len(parts)))
    cursors, edges = lay_out(counts)
    _, *samples = read(slice(0, 0))
    first, second = (None if sample is None else np.empty(edges[-1], sample.dtype) for sample in samples)

    def move_part(index: int) -> None:
        for rows in cut(parts[index].start, parts[index].stop, tiles.TILE_ROWS):
            _move(*read(rows), cursors[index], first, second)

    map_tasks(move_part, range(len(parts)))
    counts_by_half = np.split(counts, np.cumsum([len(half) for half in by_half])[:-1])
    sizes = np.column_stack([half.sum(axis=0, dtype=np.int64) for half in counts_by_half])
    return sizes, first, second


@interpretable(2)
def _count(segments: np.ndarray, counts: np.ndarray) -> None:
    for i in range(len(segments)):
        counts[Index(segments[i])] += Index(1)


@interpretable(3)
def _move(
    segments: np.ndarray,
    first: np.ndarray,
    second: np.ndarray | None,
    cursors: np.ndarray,
    firsts: np.ndarray,
    seconds: np.ndarray,  # unused without `second`
) -> None:
    for i in range(len(segments)):
        at = cursors[Index(segments[i])]
        cursors[Index(segments[i])] = at + Index(1)
        firsts[at] = first[i]
        prefetch_for_writing(firsts, at + Index(PREFETCHED_ROWS))
        if second is not None:
            seconds[at] = second[i]
            prefetch_for_writing(seconds, at + Index(PREFETCHED_ROWS))


def group(column: Column, keep: Column | None, segments: int) -> Grouping:
    column, keep = column.on_host(), tiles.optional_on_host(keep)

    def read(rows: slice) -> tuple[np.ndarray, np.ndarray, None]:
        if keep is None:
            numbers = np.arange(rows.start, rows.stop)
        else:
            numbers = rows.start + np.flatnonzero(keep.values[rows])
        return tiles.labels(column, keep, rows), numbers, None

    sizes, order, _ = partition(read, [slice(0, len(column))], segments)
    return Grouping(Column.of("order", order), sizes)


def cross(source: Rows, classes: int, last_flagged_key: int | None) -> Column:
    source = tiles.on_host(source)
    keep, crossed = source.keep, np.zeros(len(source), np.int64)

    def cross_tile(rows: slice) -> None:
        if last_flagged_key is None:
            inner = tiles.labels(source.prediction, keep, rows)
        else:
            inner = keys_of(source, rows) <= last_flagged_key
        codes = np.multiply(tiles.labels(source.truth, keep, rows), classes, dtype=np.int64)
        crossed[rows][slice(None) if keep is None else keep.values[rows]] = np.add(codes, inner, out=codes)

    map_rows(cross_tile, len(source), tiles.TILE_ROWS)
    return Column.of("crossed", crossed)

"""Groups rows by segment with a stable counting sort."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpueval.backends.cpu import tiles
from gpueval.backends.cpu.compiling import Index, kernel, prefetch_for_writing
from gpueval.backends.cpu.score_keys import keys_of
from gpueval.backends.cpu.sorting import PREFETCHED_ROWS, lay_out
from gpueval.backends.cpu.threads import cut, map_rows, map_tasks, rows_per_part
from gpueval.backends.pieces import Pieces
from gpueval.backends.protocol import Grouping
from gpueval.columns.column import Column, Rows

# Of some rows: their segments, and one or two values each to move.
Read = Callable[[slice], tuple[np.ndarray, np.ndarray, np.ndarray | None]]

PIECE_ROWS = 1 << 14


def partition(
    read: Read, halves: list[slice], segments: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """The rows per segment and half, then the values by segment."""
    # A part's counts and cursors then take at most four bytes a row.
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
    of_half = np.split(counts, np.cumsum([len(half) for half in by_half])[:-1])
    return np.column_stack([own.sum(axis=0, dtype=np.int64) for own in of_half]), first, second


@kernel
def _count(segments: np.ndarray, counts: np.ndarray) -> None:
    for i in range(len(segments)):
        counts[Index(segments[i])] += Index(1)


@kernel
def _move(
    segments: np.ndarray,
    first: np.ndarray,
    second: np.ndarray | None,
    cursors: np.ndarray,
    firsts: np.ndarray,
    seconds: Any,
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
        numbers = (
            np.arange(rows.start, rows.stop)
            if keep is None
            else rows.start + np.flatnonzero(keep.values[rows])
        )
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


def runs_of(pieces: Pieces) -> list[slice]:
    """Neighbouring pieces that have about a tile of rows together."""
    cuts = np.flatnonzero(np.diff(pieces.table[0] // tiles.TILE_ROWS, prepend=-1, append=-1)).tolist()
    return list(map(slice, cuts, cuts[1:]))


def map_pieces(
    work: Callable[[np.ndarray, slice, np.ndarray], None], pieces: Pieces, fields: int
) -> np.ndarray:
    """Calls `work(table, chosen, results)` for runs of pieces, which fills `results[field, piece]`."""

    def run(chosen: slice) -> np.ndarray:
        results = np.zeros((fields, chosen.stop - chosen.start))
        work(pieces.table[:, chosen].copy(), chosen, results)
        return results

    return np.concatenate(map_tasks(run, runs_of(pieces)), axis=1)


@kernel
def link_pieces(
    totals: np.ndarray, segment_of: np.ndarray, starts: np.ndarray, of_segment: np.ndarray
) -> None:
    """The counts of `span_starts` within each segment. It adds their totals to `of_segment`."""
    last_tp = last_fp = 0.0
    for piece in range(len(segment_of)):
        segment = segment_of[piece]
        tp, fp = of_segment[0, segment], of_segment[1, segment]
        if piece == 0 or segment != segment_of[piece - 1]:
            last_tp, last_fp = tp, fp
        starts[0, piece], starts[1, piece] = tp, fp
        starts[3, piece], starts[4, piece] = last_tp, last_fp
        if totals[2, piece]:
            last_tp, last_fp = tp + totals[3, piece], fp + totals[4, piece]
        of_segment[0, segment], of_segment[1, segment] = tp + totals[0, piece], fp + totals[1, piece]

"""Groups rows by segment with a stable counting sort, and combines two columns of codes into one."""

import struct

import numpy as np

from gpueval.backends.cuda.card import WARP, Card
from gpueval.backends.cuda.device import Buffer, Struct
from gpueval.backends.cuda.sorting import WARPS_PER_BLOCK, SpanGrid
from gpueval.backends.cuda.sources import declare
from gpueval.backends.pieces import bin_edges
from gpueval.backends.protocol import Grouping
from gpueval.columns.column import Column, Rows

_COUNT_BINS, _TOTAL_BINS, _ORDER_ROWS, _CROSS = (
    declare("segments.cu", name) for name in ("count_bins", "total_bins", "order_rows", "cross_codes")
)
_NUMBER_ROWS, _LOOK_UP = (declare("segments.cu", name) for name in ("number_rows", "look_up_segments"))


def partition(
    card: Card,
    column: Column,
    keep: Column | None,
    segments: int,
    first_half: int | None = None,
    alignment: int = 1,
) -> tuple[np.ndarray, Buffer]:
    """Return the number of rows as [segment][half], and the rows' numbers in the order of their segments.

    Without `first_half` there is one half. The order holds 0 in the gaps that `alignment` leaves.
    """
    count, halves = len(column), 1 if first_half is None else 2
    bins = segments * halves
    # There are fewer spans than the card could run if their cursors would take more than four bytes a row.
    spans = min(SpanGrid.covering(card, count).spans, max(count // (2 * bins), 1))
    span_rows = max(-(-count // (spans * WARP)), 1) * WARP
    layout = Struct(
        struct.pack("5q", bins, halves, count if first_half is None else first_half, span_rows, spans), []
    )
    rows, blocks = card.columns_argument(column, None, None, keep), -(-spans // WARPS_PER_BLOCK)
    cursors, totals = card.device.zeros(spans * bins, np.uint64), card.device.empty(bins, np.int64)
    card.launch(_COUNT_BINS, blocks, rows, layout, cursors)
    card.launch(_TOTAL_BINS, -(-bins // _TOTAL_BINS.threads), layout, cursors, totals)
    sizes = card.device.download(totals).reshape(segments, halves)
    edges = bin_edges(sizes, alignment)
    order = card.device.zeros(int(edges[-1]), np.int64)
    card.launch(_ORDER_ROWS, blocks, rows, layout, cursors, card.upload(edges), order)
    return sizes, order


def group(card: Card, column: Column, keep: Column | None, segments: int) -> Grouping:
    sizes, order = partition(card, column, keep, segments)
    return Grouping(card.column_of("order", order), sizes)


def cross(card: Card, rows: Rows, classes: int, last_flagged_key: int | None) -> Column:
    crossed = card.device.empty(len(rows), np.int64)
    inner = np.int64(classes), np.bool_(last_flagged_key is not None), np.uint64(last_flagged_key or 0)
    card.launch(_CROSS, card.blocks_for(_CROSS, len(rows)), card.rows_argument(rows), *inner, crossed)
    return card.column_of("crossed", crossed)


def row_numbers(card: Card, rows: int) -> Column:
    numbers = card.device.empty(rows, np.float64)
    card.launch(_NUMBER_ROWS, card.blocks_for(_NUMBER_ROWS, rows), np.int64(rows), numbers)
    return card.column_of("numbers", numbers)


def segments_at(card: Card, codes: Column, numbers: Buffer) -> Buffer:
    """Return the segment, from `codes`, of each row whose number is in `numbers`."""
    segments, rows = card.device.empty(numbers.size, np.int32), card.columns_argument(codes, None, None, None)
    card.launch(
        _LOOK_UP, card.blocks_for(_LOOK_UP, numbers.size), rows, numbers, np.int64(numbers.size), segments
    )
    return segments

"""Sorts rows by score. The kernels pack each row into a key, and CuPy's radix sort orders the keys."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpueval.backends.cuda.card import (
    MOST_ROWS_PER_THREAD,
    TRUTH_CHECK_FIELDS,
    WARP,
    Card,
    checked_others,
)
from gpueval.backends.cuda.device import Buffer
from gpueval.backends.cuda.sources import declare_variants
from gpueval.backends.keys import key_dtype
from gpueval.backends.protocol import OtherLabels
from gpueval.columns.column import Column, Rows

_KEYS_AND_SCORES = [("u32", "Float32"), ("u32", "AnyType"), ("u64", "AnyType")]
_COUNT = declare_variants("sorting.cu", "count_halves", _KEYS_AND_SCORES)
_PACK = declare_variants(
    "sorting.cu",
    "pack_rows",
    [(*types, weighted) for types in _KEYS_AND_SCORES for weighted in (False, True)],
)
_GATHER = declare_variants("sorting.cu", "gather_rows", [("u32",), ("u64",), ("double",)])

WARPS_PER_BLOCK = 8
_BLOCKS_PER_MULTIPROCESSOR = 4  # enough to keep loads in flight, and few enough spans to link quickly
_SPAN_MULTIPLE = 8 * WARP  # the rows that a warp takes in one turn of `walk_span` in steps.cuh


class SortedRows(NamedTuple):
    """The kept rows on the card, by descending score."""

    rows: Buffer  # each is `key << 1 | is_positive`, as `backends.keys` describes
    weights: Buffer | None
    first_half: int  # the number of rows in the first half
    others: OtherLabels
    carried: Buffer | None = None  # float64


class SpanGrid(NamedTuple):
    """A grid that gives each warp one span of consecutive rows."""

    blocks: int
    span_rows: int

    @classmethod
    def covering(cls, card: Card, rows: int) -> "SpanGrid":
        warps = (
            min(card.device.multiprocessors * _BLOCKS_PER_MULTIPROCESSOR, card.most_blocks) * WARPS_PER_BLOCK
        )
        span_rows = min(
            max(-(-rows // (warps * _SPAN_MULTIPLE)), 1) * _SPAN_MULTIPLE, MOST_ROWS_PER_THREAD * WARP
        )
        return cls(max(-(-rows // (span_rows * WARPS_PER_BLOCK)), 1), span_rows)

    @property
    def spans(self) -> int:
        return self.blocks * WARPS_PER_BLOCK


def key_name(dtype: np.dtype) -> str:
    """Return the name that the CUDA sources give to this type of key."""
    return f"u{8 * dtype.itemsize}"


def sort_rows(card: Card, source: Rows, positive: int, carried: Column | None = None) -> SortedRows:
    # Packing is a function of its own so that the inputs which it uploads are freed before the sort.
    rows = _pack_rows(card, source, positive, carried)
    device, size = card.device, rows.rows.size
    halves = [
        (start, stop) for start, stop in ((0, rows.first_half), (rows.first_half, size)) if stop > start
    ]
    if rows.weights is None and carried is None:
        for half in halves:
            device.sort(device.view(rows.rows, *half))
        return rows
    orders = [(half[0], device.argsort(device.view(rows.rows, *half))) for half in halves]
    # The columns are replaced one at a time, so that each old one is freed before the next new one is made.
    rows = rows._replace(rows=gathered(card, rows.rows, orders))
    if rows.weights is not None:
        rows = rows._replace(weights=gathered(card, rows.weights, orders))
    if rows.carried is not None:
        rows = rows._replace(carried=gathered(card, rows.carried, orders))
    return rows


def gathered(card: Card, values: Buffer, orders: list[tuple[int, Buffer]]) -> Buffer:
    """Return the values, rearranged by each (offset, order) in turn.

    An order's indices count from its offset, and its results are written from that offset on.
    """
    device, kernel = card.device, _GATHER["double" if values.dtype.kind == "f" else key_name(values.dtype),]
    result = device.empty(sum(order.size for _, order in orders), values.dtype)
    for offset, order in orders:
        views = device.view(values, offset, values.size), device.view(result, offset, result.size)
        card.launch(kernel, card.blocks_for(kernel, order.size), order, np.int64(order.size), *views)
    return result


def _pack_rows(card: Card, source: Rows, positive: int, carried: Column | None) -> SortedRows:
    dtype, weighted = key_dtype(source.prediction.type), source.weights is not None
    types = key_name(dtype), "Float32" if source.prediction.type.name == "float32" else "AnyType"
    grid = SpanGrid.covering(card, len(source))
    rows, span_rows = card.rows_argument(source), np.int64(grid.span_rows)

    counted = card.device.empty(2 * grid.spans, np.int64)
    card.launch(_COUNT[types], grid.blocks, rows, span_rows, counted)
    counts = card.device.download(counted)
    ends = counts.cumsum()
    first_half, kept = ends.item(grid.spans - 1), ends.item(-1)

    packed = card.device.empty(kept, dtype)
    weights = card.device.empty(kept, np.float64) if weighted else None
    shared = span_rows, np.int64(positive), card.upload(np.concatenate([[0], ends])), packed
    partials = card.reduce(_PACK[*types, weighted], grid.blocks, TRUTH_CHECK_FIELDS, rows, *shared, weights)
    result = SortedRows(packed, weights, first_half, checked_others(partials))
    if carried is None:
        return result
    # The carried values are packed as if they were weights, so they land in the same positions. The kernel's
    # flag for bad rows is ignored, since they need not be usable weights. That also hides scores that changed
    # meanwhile, so the buffer starts as zeros: a position that is left empty must hold a usable number.
    rows, values = card.rows_argument(replace(source, weights=carried)), card.device.zeros(kept, np.float64)
    card.reduce(_PACK[*types, True], grid.blocks, TRUTH_CHECK_FIELDS, rows, *shared, values)
    return result._replace(carried=values)

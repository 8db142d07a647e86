"""Launches sorting.cu around the card's radix sort."""

from dataclasses import replace
from typing import Any, NamedTuple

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
_BLOCKS_PER_MULTIPROCESSOR = 4  # enough loads in flight, and few enough spans for the host to link quickly
_SPAN_MULTIPLE = 8 * WARP  # a warp's rows per step of ranking.cu


class SortedRows(NamedTuple):
    rows: Buffer  # as `keys` describes them
    weights: Buffer | None
    first_half: int
    others: OtherLabels
    carried: Buffer | None = None  # float64


class SpanGrid(NamedTuple):
    """A span of consecutive rows for each warp."""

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
    return f"u{8 * dtype.itemsize}"


def sort_rows(card: Card, source: Rows, positive: int, carried: Column | None = None) -> SortedRows:
    rows = _pack_rows(
        card, source, positive, carried
    )  # inputs that were uploaded for this are freed on return
    device, size = card.device, rows.rows.size
    halves = [
        (start, stop) for start, stop in ((0, rows.first_half), (rows.first_half, size)) if stop > start
    ]
    if rows.weights is None and carried is None:
        for half in halves:
            device.sort(device.view(rows.rows, *half))
        return rows
    orders = [(half[0], device.argsort(device.view(rows.rows, *half))) for half in halves]
    for field in (
        "rows",
        "weights",
        "carried",
    ):  # one at a time, so that each is freed before the next is made
        rows = rows._replace(**{field: gathered(card, getattr(rows, field), orders)})
    return rows


def gathered(card: Card, values: Buffer | None, orders: list[tuple[int, Buffer]]) -> Any:
    """The values in each order in turn. An order counts from its offset, and is written from there."""
    if values is None:
        return None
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
    # Packed as if they were weights, they land in the same places; that they are no weights goes unread.
    # So do scores that changed meanwhile, and the places that they leave empty must hold a usable number.
    rows, values = card.rows_argument(replace(source, weights=carried)), card.device.zeros(kept, np.float64)
    card.reduce(_PACK[*types, True], grid.blocks, TRUTH_CHECK_FIELDS, rows, *shared, values)
    return result._replace(carried=values)

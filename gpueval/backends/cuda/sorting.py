"""Launches sorting.cu around the card's radix sort."""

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
from gpueval.backends.protocol import Others
from gpueval.inputs.column import Rows

_KEYS_AND_SCORES = [("u32", "Float32"), ("u32", "AnyType"), ("u64", "AnyType")]
_COUNT = declare_variants("sorting.cu", "count_halves", _KEYS_AND_SCORES)
_PACK = declare_variants(
    "sorting.cu",
    "pack_rows",
    [(*types, weighted) for types in _KEYS_AND_SCORES for weighted in (False, True)],
)
_GATHER = declare_variants("sorting.cu", "gather_rows", [("u32",), ("u64",)])

WARPS_PER_BLOCK = 8
_BLOCKS_PER_MULTIPROCESSOR = 4  # enough loads in flight, and few enough spans for the host to link quickly
_SPAN_MULTIPLE = 8 * WARP  # a warp's rows per step of ranking.cu


class SortedRows(NamedTuple):
    rows: Buffer  # as `keys` describes them
    weights: Buffer | None
    first_half: int
    others: Others


class SpanGrid(NamedTuple):
    """A span of consecutive rows for each warp."""

    blocks: int
    span_rows: int

    @classmethod
    def covering(cls, card: Card, rows: int) -> "SpanGrid":
        warps = card.device.multiprocessors * _BLOCKS_PER_MULTIPROCESSOR * WARPS_PER_BLOCK
        span_rows = min(
            max(-(-rows // (warps * _SPAN_MULTIPLE)), 1) * _SPAN_MULTIPLE, MOST_ROWS_PER_THREAD * WARP
        )
        return cls(max(-(-rows // (span_rows * WARPS_PER_BLOCK)), 1), span_rows)

    @property
    def spans(self) -> int:
        return self.blocks * WARPS_PER_BLOCK


def key_name(dtype: np.dtype) -> str:
    return f"u{8 * dtype.itemsize}"


def sort_rows(card: Card, source: Rows, positive: int) -> SortedRows:
    unsorted = _pack_rows(card, source, positive)  # inputs that were uploaded for this are freed on return
    packed, weights, first_half, _ = unsorted
    device = card.device
    halves = [(start, stop) for start, stop in ((0, first_half), (first_half, packed.size)) if stop > start]
    if weights is None:
        for half in halves:
            device.sort(device.view(packed, *half))
        return unsorted
    orders = [device.argsort(device.view(packed, *half)) for half in halves]
    buffers = packed, weights, device.empty(packed.size, packed.dtype), device.empty(packed.size, np.float64)
    gather = _GATHER[key_name(packed.dtype),]
    for half, order in zip(halves, orders):
        views = (device.view(buffer, *half) for buffer in buffers)
        card.launch(gather, card.blocks_for(gather, order.size), order, np.int64(order.size), *views)
    return unsorted._replace(rows=buffers[2], weights=buffers[3])


def _pack_rows(card: Card, source: Rows, positive: int) -> SortedRows:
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
    arguments = rows, span_rows, np.int64(positive), card.upload(ends - counts), packed, weights
    others = checked_others(card.reduce(_PACK[*types, weighted], grid.blocks, TRUTH_CHECK_FIELDS, *arguments))
    return SortedRows(packed, weights, first_half, others)

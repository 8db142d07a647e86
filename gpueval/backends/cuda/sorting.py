"""Sorts rows by score. The kernels pack each row into a key, and CuPy's radix sort orders the keys."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpueval.backends.cuda.card import (
    MOST_ROWS_PER_THREAD,
    TRUTH_CHECK_FIELDS,
    TYPE_CODES,
    WARP,
    Card,
    checked_others,
)
from gpueval.backends.cuda.device import Buffer, Struct
from gpueval.backends.cuda.sources import declare, declare_variants
from gpueval.backends.keys import key_dtype
from gpueval.backends.protocol import OtherLabels
from gpueval.columns.column import Column, Rows

_KEYS_AND_SCORES = [("u32", "Float32"), ("u32", "AnyType"), ("u64", "AnyType")]
_COUNT = declare_variants("sorting.cu", "count_halves", _KEYS_AND_SCORES)
# The template arguments are the key's type, the scores' type, whether there are weights, and the word's type.
_PACK = declare_variants(
    "sorting.cu",
    "pack_rows",
    [(key, scores, weighted, key) for key, scores in _KEYS_AND_SCORES for weighted in (False, True)]
    + [("u32", scores, True, "u64") for scores in ("Float32", "AnyType")],
)
_PACK_FIELDS = TRUTH_CHECK_FIELDS + 1
_SPLIT = declare("sorting.cu", "split_words")
_GATHER = declare_variants("sorting.cu", "gather_rows", [("u32",), ("u64",), ("double",)])

WARPS_PER_BLOCK = 8
_BLOCKS_PER_MULTIPROCESSOR = 4  # enough to keep loads in flight, and few enough spans to link quickly
_SPAN_MULTIPLE = 8 * WARP  # the rows that a warp takes in one turn of `for_each_turn` in steps.cuh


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
    """Sort the packed rows themselves if one word holds all of a row. Otherwise sort indices, and gather.

    Packing is a function of its own, so that the inputs which it uploads are freed before the sort.
    """
    weights = source.weights
    if carried is not None:
        return _sort_by_index(card, source, positive, carried)
    if weights is None:
        return _sort_words(card, source, positive, key_dtype(source.prediction.type))
    if max(source.prediction.type.storage.itemsize, weights.type.storage.itemsize) > 4:
        return _sort_by_index(card, source, positive, None)
    rows = _sort_words(card, source, positive, np.dtype(np.uint64))
    words, size = rows.rows, rows.rows.size
    packed, reals = card.device.empty(size, np.uint32), card.device.empty(size, np.float64)
    weight_type = np.int32(TYPE_CODES[weights.type.name])
    card.launch(_SPLIT, card.blocks_for(_SPLIT, size), words, np.int64(size), weight_type, packed, reals)
    return rows._replace(rows=packed, weights=reals)


def _halves(rows: SortedRows) -> list[tuple[int, int]]:
    edges = (0, rows.first_half), (rows.first_half, rows.rows.size)
    return [(start, stop) for start, stop in edges if stop > start]


def _sort_words(card: Card, source: Rows, positive: int, word: np.dtype) -> SortedRows:
    rows = _pack_words(card, source, positive, word)
    for half in _halves(rows):
        card.device.sort(card.device.view(rows.rows, *half))
    return rows


def _sort_by_index(card: Card, source: Rows, positive: int, carried: Column | None) -> SortedRows:
    rows, device = _pack_columns(card, source, positive, carried), card.device
    orders = [(half[0], device.argsort(device.view(rows.rows, *half))) for half in _halves(rows)]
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


def _types_of(source: Rows) -> tuple[str, str]:
    scores = source.prediction.type
    return key_name(key_dtype(scores)), "Float32" if scores.name == "float32" else "AnyType"


def _counted_starts(card: Card, source: Rows, rows: Struct) -> tuple[Buffer, int]:
    """Return the `starts` with which packed rows keep their order, and the number of kept rows."""
    grid = SpanGrid.covering(card, len(source))
    counts = card.device.empty(2 * grid.spans, np.int64)
    card.launch(_COUNT[_types_of(source)], grid.blocks, rows, np.int64(grid.span_rows), counts)
    starts = np.concatenate([[0], card.device.download(counts).cumsum()])
    return card.upload(starts), starts.item(-1)


def _pack(
    card: Card,
    source: Rows,
    rows: Struct,
    positive: int,
    starts: Buffer | None,
    packed: Buffer,
    weights: Buffer | None,
) -> np.ndarray:
    """Run `pack_rows`, and return its fields. Without `starts`, each half is filled in an arbitrary order."""
    grid = SpanGrid.covering(card, len(source))
    kernel = _PACK[*_types_of(source), source.weights is not None, key_name(packed.dtype)]
    claimed = card.device.zeros(2, np.uint64) if starts is None else None
    arguments = np.int64(grid.span_rows), np.int64(positive), starts, claimed, packed, weights
    return card.reduce(kernel, grid.blocks, _PACK_FIELDS, rows, *arguments)


def _pack_words(card: Card, source: Rows, positive: int, word: np.dtype) -> SortedRows:
    """Pack each row into one word. Any order will do, since the sorted words are the same in every case."""
    rows = card.rows_argument(source)
    starts, kept = (None, len(source)) if source.keep is None else _counted_starts(card, source, rows)
    words = card.device.empty(kept, word)
    partials = _pack(card, source, rows, positive, starts, words, None)
    return SortedRows(words, None, int(partials[-1].sum()), checked_others(partials))


def _pack_columns(card: Card, source: Rows, positive: int, carried: Column | None) -> SortedRows:
    """Pack the rows, their weights and their carried values side by side.

    The rows keep their order, since it decides the order in which the weights of a tie are added.
    """
    rows = card.rows_argument(source)
    starts, kept = _counted_starts(card, source, rows)
    packed = card.device.empty(kept, key_dtype(source.prediction.type))
    weights = None if source.weights is None else card.device.empty(kept, np.float64)
    partials = _pack(card, source, rows, positive, starts, packed, weights)
    result = SortedRows(packed, weights, int(partials[-1].sum()), checked_others(partials))
    if carried is None:
        return result
    # The carried values are packed as if they were weights, so they land in the same positions. The kernel's
    # flag for bad rows is ignored, since they need not be usable weights. That also hides scores that changed
    # meanwhile, so the buffer starts as zeros: a position that is left empty must hold a usable number.
    source = replace(source, weights=carried)
    rows, values = card.rows_argument(source), card.device.zeros(kept, np.float64)
    _pack(card, source, rows, positive, starts, packed, values)
    return result._replace(carried=values)

"""Counts the rows for each pair of true and predicted class, or on either side of a threshold."""

from itertools import product

import numpy as np

from gpueval.backends.cuda.card import (
    MOST_SHARED_BYTES,
    REDUCTION_BYTES,
    TRUTH_CHECK_FIELDS,
    WARP,
    Card,
    checked_others,
    summed,
)
from gpueval.backends.cuda.sources import declare_variants
from gpueval.backends.protocol import Split
from gpueval.columns.column import Rows
from gpueval.formulas.count_ratios import Counts

_COMPILED_TYPES = {"int32": "Int32", "int64": "Int64"}
_COUNT_CLASSES = declare_variants(
    "histogram.cu", "count_classes", product(["Int32", "Int64", "AnyType"], [False, True])
)
_COUNT_SIDES = declare_variants("histogram.cu", "count_sides", [(False,), (True,)])

# Copies of the cells spare conflicts between lanes, until they take the room of other blocks.
_MOST_BYTES_OF_COPIES = 16 * 1024


def shared_copies(cells: int, weighted: bool) -> tuple[int, int]:
    """Return how many copies of the cells a block keeps in shared memory, and the bytes that it needs."""
    copy_bytes = cells * (8 if weighted else 4)
    copies = WARP if copy_bytes <= MOST_SHARED_BYTES - REDUCTION_BYTES else 0
    while copies > 1 and copies * copy_bytes > _MOST_BYTES_OF_COPIES:
        copies //= 2
    return copies, REDUCTION_BYTES + copies * copy_bytes


def histogram(card: Card, rows: Rows, low: int, classes: int, dense: bool) -> np.ndarray | None:
    weighted, same_type = rows.weights is not None, rows.truth.type is rows.prediction.type
    label_type = _COMPILED_TYPES.get(rows.truth.type.name, "AnyType") if same_type else "AnyType"
    kernel = _COUNT_CLASSES[label_type, weighted]
    size = classes * (classes if dense else 3)
    copies, shared_bytes = shared_copies(size, weighted)
    cells = card.device.zeros(size + 1, np.float64 if weighted else np.uint64)
    arguments = (
        card.rows_argument(rows),
        np.int64(low),
        np.uint32(classes),
        np.bool_(dense),
        np.uint32(copies),
    )
    card.launch(
        kernel, card.blocks_for(kernel, len(rows), shared_bytes), *arguments, cells, shared_bytes=shared_bytes
    )
    counts = card.device.download(cells)
    if counts[size]:  # some row has a label out of range or an unusable weight
        return None
    return counts[:size].view(np.float64 if weighted else np.int64).reshape(-1, classes)


def split(card: Card, rows: Rows, positive: int, last_flagged_key: int) -> Split:
    kernel = _COUNT_SIDES[rows.weights is not None,]
    arguments = card.rows_argument(rows), np.int64(positive), np.uint64(last_flagged_key)
    partials = card.reduce(kernel, card.blocks_for(kernel, len(rows)), TRUTH_CHECK_FIELDS + 4, *arguments)
    others, totals = checked_others(partials), summed(partials[TRUTH_CHECK_FIELDS:])
    return Split(Counts(*(totals.astype(np.int64) if rows.weights is None else totals).tolist()), others)

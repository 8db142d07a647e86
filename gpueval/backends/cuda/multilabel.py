"""Counts, flattens and ranks the cells of matrices that have a column for each label or output."""

import numpy as np
from numpy.typing import DTypeLike

from gpueval.backends.cuda.card import MOST_ROWS_PER_THREAD, Card, summed, unflagged
from gpueval.backends.cuda.sorting import key_name
from gpueval.backends.cuda.sources import declare, declare_variants
from gpueval.backends.keys import key_dtype
from gpueval.backends.protocol import Flattened, RowRankSums
from gpueval.columns.column import Column, Rows
from gpueval.formulas.count_ratios import Counts

_COUNT = declare("multilabel.cu", "count_indicators")
_PATTERNS = declare("multilabel.cu", "find_patterns")
_FLATTEN = declare_variants("multilabel.cu", "flatten", [("u32",), ("u64",)])
_RANK_WITHIN = declare("multilabel.cu", "rank_within_rows")

_FEWEST_ROWS_PER_THREAD = 64  # each thread's counts are downloaded


def count_indicators(card: Card, rows: Rows) -> Counts:
    width = rows.truth.width
    threads = card.blocks_for(_COUNT, len(rows) * width, per_thread=_FEWEST_ROWS_PER_THREAD) * _COUNT.threads
    groups = max(threads // width, len(rows) // MOST_ROWS_PER_THREAD, 1)
    counts = card.device.empty(4 * width * groups, np.float64)
    arguments = card.rows_argument(rows), np.int64(width), np.int64(groups), counts
    unflagged(card.reduce(_COUNT, -(-width * groups // _COUNT.threads), 1, *arguments))
    totals = summed(card.device.download(counts).reshape(4, width, groups))
    return Counts(*(totals.astype(np.int64) if rows.weights is None else totals))


def row_patterns(card: Card, rows: Rows, columns: np.ndarray) -> Column:
    patterns = card.device.empty(len(rows), np.int64)
    arguments = card.rows_argument(rows), card.upload(columns), np.int64(len(columns)), patterns
    unflagged(card.reduce(_PATTERNS, card.blocks_for(_PATTERNS, len(rows), per_thread=1), 1, *arguments))
    return card.column_of("patterns", patterns)


def flatten(card: Card, rows: Rows) -> Flattened:
    width, keys = rows.prediction.width, key_dtype(rows.prediction.type)
    kernel, cells = _FLATTEN[key_name(keys),], len(rows) * width
    dtypes: tuple[DTypeLike, ...] = np.bool_, keys, np.float64, np.bool_
    outputs = [
        None if column is None else card.device.empty(cells, dtype)
        for column, dtype in zip(rows.columns(), dtypes)
    ]
    arguments = card.rows_argument(rows), np.int64(width), np.bool_(rows.truth.is_matrix), *outputs
    unflagged(card.reduce(kernel, card.blocks_for(kernel, cells), 1, *arguments))
    return Flattened._make(
        None if output is None else card.column_of(name, output)
        for name, output in zip(Flattened._fields, outputs)
    )


def rank_within_rows(card: Card, rows: Rows, width: int, max_fpr: float) -> RowRankSums:
    blocks = card.blocks_for(_RANK_WITHIN, len(rows) // width, per_thread=1)
    partials = card.reduce(
        _RANK_WITHIN, blocks, 6, card.rows_argument(rows), np.int64(width), np.float64(max_fpr)
    )
    return RowRankSums(*summed(unflagged(partials)).tolist())

"""The passes over matrices with a column for each label or output."""

import numpy as np

from gpueval.backends.protocol import Backend, Flattened, RowRankSums
from gpueval.columns.column import Column, Rows
from gpueval.formulas.count_ratios import Counts
from gpueval.passes.declaration import declare
from gpueval.passes.probe_data import ProbeData, with_bad_rows

_BY_CELL = "micro and per-sample averages over a matrix"


def _probe_indicators(both: Backend, data: ProbeData) -> None:
    count_indicators(both, rows := data.indicators())
    with_bad_rows(data.spoilt(rows, 2, 0.5), lambda bad: count_indicators(both, bad))


@declare(_probe_indicators)
def count_indicators(rows: Rows) -> Counts:
    """Return the four counts for each column of two matrices. A value other than 0 and 1 is a bad row."""


def _probe_patterns(both: Backend, data: ProbeData) -> None:
    row_patterns(both, data.indicators(), np.array([2, 0]))


@declare(_probe_patterns, in_parts=_BY_CELL)
def row_patterns(rows: Rows, columns: np.ndarray) -> Column:
    """Return every row's tp, fp and fn over these columns, as digits in base `len(columns) + 1`."""


def _probe_flatten(both: Backend, data: ProbeData) -> None:
    rows = data.indicators()
    for truth in (rows.truth, data.labels(data.truth)):
        flatten(both, rows.with_columns(truth, rows.prediction))


@declare(_probe_flatten, in_parts=_BY_CELL)
def flatten(rows: Rows) -> Flattened:
    """Make a row of each cell of a matrix of scores.

    The truth holds indicators or column numbers. Only the scores are checked.
    """


def _probe_rank_within_rows(both: Backend, data: ProbeData) -> None:
    rank_within_rows(both, Rows(*flatten(both, data.indicators())), 3, 0.7)


@declare(_probe_rank_within_rows, in_parts=_BY_CELL)
def rank_within_rows(rows: Rows, width: int, max_fpr: float) -> RowRankSums:
    """Rank each `width` flattened rows among themselves, and sum their areas and average precisions."""

"""The passes over matrices with a column for each label."""

import numpy as np

from gpueval.backends.protocol import (
    Backend,
    Flattened,
    RowRankSums,
)
from gpueval.columns.column import Column, Rows
from gpueval.formulas.count_ratios import Counts
from gpueval.passes.declaration import declare
from gpueval.passes.probe_data import ProbeData, with_bad_rows

_BY_CELL = "micro and per-sample averages over a matrix"


def _probe_indicators(both: Backend, sample: ProbeData) -> None:
    count_indicators(both, rows := sample.indicators())
    with_bad_rows(count_indicators, both, sample.spoilt(rows, 2, 0.5))


@declare("multilabel", _probe_indicators)
def count_indicators(rows: Rows) -> Counts:
    """Per column of two matrices. A value other than 0 and 1 is a bad row."""


def _probe_patterns(both: Backend, sample: ProbeData) -> None:
    row_patterns(both, sample.indicators(), np.array([2, 0]))


@declare("multilabel", _probe_patterns, in_parts=_BY_CELL)
def row_patterns(rows: Rows, columns: np.ndarray) -> Column:
    """Every row's tp, fp and fn over these columns, as digits in base `len(columns) + 1`."""


def _probe_flatten(both: Backend, sample: ProbeData) -> None:
    rows = sample.indicators()
    for truth in (rows.truth, sample.labels(sample.truth)):
        flatten(both, rows.with_columns(truth, rows.prediction))


@declare("multilabel", _probe_flatten, in_parts=_BY_CELL)
def flatten(rows: Rows) -> Flattened:
    """For a matrix of scores, and a truth of indicators or column numbers. Only scores are checked."""


def _probe_rank_within_rows(both: Backend, sample: ProbeData) -> None:
    rank_within_rows(both, Rows(*flatten(both, sample.indicators())), 3, 0.7)


@declare("multilabel", _probe_rank_within_rows, in_parts=_BY_CELL)
def rank_within_rows(rows: Rows, width: int, max_fpr: float) -> RowRankSums:
    """For flattened rows, each `width` of which are ranked among themselves."""

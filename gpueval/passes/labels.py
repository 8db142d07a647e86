"""The passes that find bad rows, and that find and renumber labels."""

from typing import Any

import numpy as np

from gpueval.backends.protocol import (
    NO_ROW,
    Backend,
    Encoded,
    FirstBadRows,
    RowMask,
)
from gpueval.columns.column import Column
from gpueval.passes.declaration import PartResults, declare
from gpueval.passes.probe_data import ProbeData, typed, with_bad_rows


def _screened_columns(sample: ProbeData, extra: tuple[float, ...]) -> list[Column]:
    cells = [0, 1, 2, *extra * (sample.truth.kind == "f")]
    return [sample.scores(sample.truth, extra=extra), typed(sample.draw(cells, 0, 3), sample.truth)]


def _probe_find_bad_rows(both: Backend, sample: ProbeData) -> None:
    ones = typed(np.ones(sample.size), sample.truth)
    for column in [*_screened_columns(sample, (np.nan, np.inf)), sample.with_cell(ones, 0)]:
        find_bad_rows(both, column, sample.keep(), 0.0, 1.0)


def _first_rows(results: PartResults, *_arguments: Any) -> FirstBadRows:
    firsts = [[min(start + row, NO_ROW) for row in found] for start, found in results]
    return FirstBadRows(*map(min, zip(*firsts)))


@declare("screening", _probe_find_bad_rows, in_parts=_first_rows)
def find_bad_rows(column: Column, keep: Column | None, low: float, high: float) -> FirstBadRows:
    """Find the first row of each kind that a verb may have to refuse."""


def _probe_drop_rows(both: Backend, sample: ProbeData) -> None:
    column, matrix = _screened_columns(sample, (np.nan,))
    for values, drop_zeros in ((column, False), (column, True), (matrix, False)):
        drop_rows(both, values, sample.keep(), drop_zeros)


@declare("screening", _probe_drop_rows)
def drop_rows(column: Column, keep: Column | None, drop_zeros: bool) -> RowMask:
    """`keep` without the rows where the column is NaN, or else without those where it is zero."""


def _probe_distinct(both: Backend, sample: ProbeData) -> None:
    few, many = (typed(sample.draw(np.arange(-100, high), 0), sample.truth) for high in (100, 1400))
    # The many outgrow the first hash table, and the limit of 50 makes every thread give up.
    for column, limit in ((few, 1000), (many, 2000), (many, 50)):
        distinct(both, column, sample.keep(), limit)
    for value in (np.nan, 0.5) if sample.truth.kind == "f" else ():
        distinct(both, sample.with_cell(few, value), sample.keep(), 1000)


def _united_labels(
    results: PartResults, _column: Column, _keep: Column | None, limit: int
) -> np.ndarray | None:
    labels = np.empty(0, np.int64)
    for _, own in results:
        if own is None or len(labels := np.union1d(labels, own)) > limit:
            return None
    return labels


@declare("labels", _probe_distinct, in_parts=_united_labels)
def distinct(column: Column, keep: Column | None, limit: int) -> np.ndarray | None:
    """The sorted labels; None if there are more than `limit`, or a value is no label."""


def _probe_encode(both: Backend, sample: ProbeData) -> None:
    column, labels = sample.labels(sample.truth), np.array([-5, 0, 1])
    for dtype in (np.uint8, np.int32, np.float64):
        encode(both, column, sample.keep(), labels, np.array([2, 1, 3], dtype))
    spoilt = [sample.with_cell(column, 0.5)] if sample.truth.kind == "f" else []
    with_bad_rows(encode, both, spoilt, sample.keep(), labels, np.array([2, 1, 3], np.uint8))


def _first_stranger(results: PartResults, *_arguments: Any) -> Encoded:
    found = (own._replace(first_stranger=min(start + own.first_stranger, NO_ROW)) for start, own in results)
    return min(found, key=lambda own: own.first_stranger)


@declare("labels", _probe_encode, in_parts=_first_stranger)
def encode(column: Column, keep: Column | None, labels: np.ndarray, codes: np.ndarray) -> Encoded:
    """Replace `labels[i]` (sorted) with `codes[i]` (uint8, int32 or float64), and others with 0."""

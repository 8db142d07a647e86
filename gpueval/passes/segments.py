"""The passes by segment. They follow one over all rows, and so check nothing."""

import numpy as np

from gpueval.backends.protocol import (
    Backend,
    Grouping,
)
from gpueval.columns.column import Column, Rows
from gpueval.passes.declaration import InParts, declare
from gpueval.passes.probe_data import SEGMENTS, ProbeData


def _probe_cross(both: Backend, sample: ProbeData) -> None:
    cross(both, sample.classes(), 3, None)
    cross(both, sample.scored(), 2, sample.key_of_one)


@declare("segments", _probe_cross, in_parts=InParts.PER_ROW)
def cross(rows: Rows, classes: int, last_flagged_key: int | None) -> Column:
    """truth * classes + prediction; with a key, the prediction is 1 for a flagged score and else 0."""


def sample_grouping(both: Backend, sample: ProbeData) -> Grouping:
    return group(both, sample.segments(), sample.keep(), SEGMENTS)


@declare("segments", sample_grouping, in_parts=InParts.PER_ROW)
def group(column: Column, keep: Column | None, segments: int) -> Grouping:
    """Order the rows by a column of segment numbers."""


def _probe_windows(both: Backend, sample: ProbeData) -> None:
    squared_windows(both, sample.amounts(), sample_grouping(both, sample), sample.centres(2), 3)


@declare("lags", _probe_windows, in_parts="intervals and tests")
def squared_windows(rows: Rows, grouping: Grouping, centres: np.ndarray, lags: int) -> np.ndarray:
    """Per segment, Σ (the sum of u over a window of `lags` + 1 rows)². Windows overhang both ends.

    u = weight * scale * (prediction - truth - mean), and `centres` has a row of means and one of scales.
    """

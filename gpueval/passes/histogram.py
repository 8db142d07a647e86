"""The passes that count classes, and that bin or rank the probabilities of each row."""

from typing import Any

import numpy as np

from gpueval.backends.protocol import (
    Backend,
    Binned,
    ClassLosses,
    Split,
)
from gpueval.columns.column import Rows
from gpueval.passes.agreement import TOLERANCE, Results, compare
from gpueval.passes.declaration import PartResults, declare
from gpueval.passes.probe_data import ProbeData, with_bad_rows
from gpueval.tallies.calibration import FLOAT32_EPSILON


def _probe_histogram(both: Backend, sample: ProbeData) -> None:
    few, many = sample.classes(), sample.classes(40)
    # Shared memory holds 32 copies of the first two, fewer of the third, and none of the fourth.
    for rows, low, classes, dense in ((few, -1, 4, True), (few, 0, 3, False), (many, 0, 40, True)):
        histogram(both, rows, low, classes, dense)
    histogram(both, many, 0, 120, True)
    for rows in (many, *sample.spoilt(few, 0.5)):
        histogram(both, rows, 0, 3, True)


def _compare_cells(results: Results) -> Any:
    """Atomics add weighted cells one row at a time, so their rounding can grow with the rows."""
    compare(results.name, results.cpu, results.cuda, max(TOLERANCE, len(results.arguments[0]) * 2.0**-53))
    return results.cpu


def _add_cells(results: PartResults, *_arguments: Any) -> np.ndarray | None:
    total: Any = 0
    for _, counts in results:
        if counts is None:
            return None
        with np.errstate(over="ignore"):
            total += counts
    return total


@declare("histogram", _probe_histogram, compare=_compare_cells, in_parts=_add_cells)
def histogram(rows: Rows, low: int, classes: int, dense: bool) -> np.ndarray | None:
    """The matrix (if `dense`) or `ClassCounts.margins` of the labels from `low` on.

    None if a row has another label or is unusable.
    """


def _probe_split(both: Backend, sample: ProbeData) -> None:
    split(both, rows := sample.scored(), 1, sample.key_of_one)
    with_bad_rows(split, both, sample.spoilt(rows, 0.5), 1, sample.key_of_one)


@declare("histogram", _probe_split)
def split(rows: Rows, positive: int, last_flagged_key: int) -> Split:
    """The two-class counts when scores up to a key (see `keys`) are flagged."""


def _probe_bins(both: Backend, sample: ProbeData) -> None:
    bin_probabilities(both, rows := sample.probabilities(), 1, 20, FLOAT32_EPSILON)  # a launch takes 15 bins
    with_bad_rows(bin_probabilities, both, sample.spoilt(rows, 0.5, 1.5), 1, 2, FLOAT32_EPSILON)


@declare("probabilities", _probe_bins)
def bin_probabilities(rows: Rows, positive: int, bins: int, clip: float) -> Binned:
    """A probability outside [0, 1] is a bad row."""


def _probe_class_losses(both: Backend, sample: ProbeData) -> None:
    for width, own in ((300, sample.shrunk(100)), (11, sample), (3, sample)):  # 32, 2 and 1 lanes to a row
        class_losses(both, rows := own.probabilities(width), FLOAT32_EPSILON, 0.125, 2)
    with_bad_rows(class_losses, both, sample.spoilt(rows, None), FLOAT32_EPSILON, 0.125, 2)


@declare("probabilities", _probe_class_losses)
def class_losses(rows: Rows, clip: float, tolerance: float, top_k: int) -> ClassLosses:
    """For a matrix of scores and a truth that holds column numbers."""

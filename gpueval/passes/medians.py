"""The pass that finds the median error of many outputs at once."""

import numpy as np

from gpueval.backends.protocol import Backend
from gpueval.columns.column import Rows
from gpueval.passes.declaration import declare
from gpueval.passes.probe_data import ProbeData, typed, with_bad_rows


def _probe_median_errors(both: Backend, data: ProbeData) -> None:
    data = data._replace(size=70)  # the kernel reads each column once for each bit
    truth, prediction = (data.draw(np.linspace(-9, 9, 61), seed, 3) for seed in (0, 1))
    median_errors(both, rows := data.rows(typed(truth, data.truth), typed(prediction, data.prediction)))
    with_bad_rows(data.spoilt(rows), lambda bad: median_errors(both, bad))


@declare(_probe_median_errors, in_parts="a median error")
def median_errors(rows: Rows) -> np.ndarray:
    """Return the median of |prediction - truth| in each column of two matrices. It suits short columns.

    That is the mean of the highest errors that have half the weight at or above them, less and plus
    `ROUNDING_SLACK` of it. At least one row must be kept.
    """

"""The pass behind the variance of a mean whose rows are correlated in time."""

import numpy as np

from gpueval.backends.protocol import Backend, Grouping
from gpueval.columns.column import Rows
from gpueval.passes.declaration import declare
from gpueval.passes.probe_data import ProbeData
from gpueval.passes.segments import probe_grouping


def _probe_windows(both: Backend, data: ProbeData) -> None:
    squared_windows(both, data.amounts(), probe_grouping(both, data), data.centres(2), 3)


@declare(_probe_windows, in_parts="intervals and tests")
def squared_windows(rows: Rows, grouping: Grouping, centres: np.ndarray, lags: int) -> np.ndarray:
    """Return, for each segment, Σ (the sum of u over a window of `lags` + 1 rows)².

    Windows overhang both ends. u is weight * scale * (prediction - truth - mean), and `centres` has a row of
    means and a row of scales.
    """

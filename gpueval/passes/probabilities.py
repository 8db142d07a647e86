"""The pass over one column of probabilities. It sums its losses on the way, which spares a second pass."""

import numpy as np

from gpueval.backends.protocol import Backend, Binned
from gpueval.columns.column import Rows
from gpueval.passes.declaration import declare
from gpueval.passes.probe_data import ProbeData, with_bad_rows
from gpueval.tallies.calibration import FLOAT32_EPSILON


def _probe_bins(both: Backend, data: ProbeData) -> None:
    bin_probabilities(both, rows := data.probabilities(), 1, 20, FLOAT32_EPSILON)  # a launch takes 15 bins
    bin_probabilities(both, rows, 1, np.linspace(0, 0.99, 20) ** 2, FLOAT32_EPSILON)
    with_bad_rows(
        data.spoilt(rows, 0.5, 1.5), lambda bad: bin_probabilities(both, bad, 1, 2, FLOAT32_EPSILON)
    )


@declare(_probe_bins)
def bin_probabilities(rows: Rows, positive: int, bins: int | np.ndarray, clip: float) -> Binned:
    """Count the rows in a number of equally wide bins, or in bins with these edges between them.

    A probability outside [0, 1] is a bad row.
    """

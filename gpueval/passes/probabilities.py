"""The passes over predicted probabilities. Each sums its losses on the way, which spares a second pass."""

from gpueval.backends.protocol import Backend, Binned, ClassLosses
from gpueval.columns.column import Rows
from gpueval.passes.declaration import declare
from gpueval.passes.probe_data import ProbeData, with_bad_rows
from gpueval.tallies.calibration import FLOAT32_EPSILON


def _probe_bins(both: Backend, data: ProbeData) -> None:
    bin_probabilities(both, rows := data.probabilities(), 1, 20, FLOAT32_EPSILON)  # a launch takes 15 bins
    with_bad_rows(
        data.spoilt(rows, 0.5, 1.5), lambda bad: bin_probabilities(both, bad, 1, 2, FLOAT32_EPSILON)
    )


@declare(_probe_bins)
def bin_probabilities(rows: Rows, positive: int, bins: int, clip: float) -> Binned:
    """Count the rows in equally wide bins of probability. A probability outside [0, 1] is a bad row."""


def _probe_class_losses(both: Backend, data: ProbeData) -> None:
    for width, source in ((300, data.shrunk(100)), (11, data), (3, data)):  # 32, 2 and 1 lanes to a row
        class_losses(both, rows := source.probabilities(width), FLOAT32_EPSILON, 0.125, 2)
    with_bad_rows(data.spoilt(rows, None), lambda bad: class_losses(both, bad, FLOAT32_EPSILON, 0.125, 2))


@declare(_probe_class_losses)
def class_losses(rows: Rows, clip: float, tolerance: float, top_k: int) -> ClassLosses:
    """Find each row's best class in a matrix of scores. The truth holds column numbers."""

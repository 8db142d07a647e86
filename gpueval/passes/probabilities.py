"""The pass that bins one column of probabilities. It sums terms on the way, which spares a second pass."""

import numpy as np

from gpueval.backends.protocol import Backend, Binned
from gpueval.columns.column import Rows
from gpueval.formulas.sums import Term
from gpueval.passes.declaration import declare
from gpueval.passes.probe_data import ProbeData, with_bad_rows
from gpueval.tallies.calibration_terms import terms_beside_bins


def _probe_bins(both: Backend, data: ProbeData, terms: tuple[Term, ...] | None = None) -> None:
    rows, summed = data.probabilities(), terms or terms_beside_bins(data.prediction)
    for bins in (0, 20, np.linspace(0, 0.99, 20) ** 2):  # a launch takes 15 bins
        bin_probabilities(both, rows, 1, bins, summed)
    with_bad_rows(data.spoilt(rows, 0.5, 1.5), lambda bad: bin_probabilities(both, bad, 1, 2, summed))


@declare(_probe_bins, variant=lambda rows, positive, bins, terms: (terms,))
def bin_probabilities(rows: Rows, positive: int, bins: int | np.ndarray, terms: tuple[Term, ...]) -> Binned:
    """Count the rows in a number of equally wide bins, which may be 0, or in bins with these inner edges.

    The terms are sums or counts that do not cancel, and their y is 1 for the positive class and else 0.
    A probability outside [0, 1] is a bad row.
    """

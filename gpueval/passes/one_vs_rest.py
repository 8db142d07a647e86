"""The pass that gives the AUC of every class against the rest, without sorting the matrix."""

from gpueval.backends.protocol import Backend, PairsWon
from gpueval.columns.column import Rows
from gpueval.passes.declaration import declare
from gpueval.passes.probe_data import ProbeData, typed

MOST_PAIRED_ROWS = 2**31 - 1  # so that a count of pairs fits 63 bits


def _probe(both: Backend, data: ProbeData) -> None:
    # Half the rows are of class 0, so a card samples its scores, and the last class has no row.
    awkward = [0.0, -0.0, 1e-40, -1e-40, *range(-60, 60)]
    scores = typed(data.draw(awkward, 1, 11), data.prediction)
    count_pairs(both, Rows(data.labels(data.truth, classes=10), scores, None, data.keep()))


@declare(_probe, in_parts="the pairs of every class")
def count_pairs(rows: Rows) -> PairsWon:
    """Sort only each row's score of its true class, and look every cell of the matrix up among those.

    The truth holds column numbers. Weights are not read, and nothing is checked.
    """

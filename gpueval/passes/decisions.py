"""The passes that decide each row by its segment's threshold, and that say what each decision costs.

Neither raises for a bad row. Each writes a value that the next pass will find unusable.
"""

import numpy as np

from gpueval.backends.keys import key_of
from gpueval.backends.protocol import Backend
from gpueval.columns.column import Column, Rows
from gpueval.formulas.count_ratios import Counts
from gpueval.passes.declaration import InParts, declare
from gpueval.passes.probe_data import SEGMENTS, ProbeData


def _probe_flag(both: Backend, data: ProbeData) -> None:
    scores = data.prediction
    keys = [key_of(scores.readable.type(segment % 2), scores) for segment in range(SEGMENTS)]
    rows = data.rows(data.segments(), data.scores(scores))
    for probed in (rows, *data.spoilt(rows)):
        flag(both, probed, np.array(keys, np.uint64), np.arange(SEGMENTS) % 3 > 0)


@declare(_probe_flag, in_parts=InParts.PER_ROW)
def flag(rows: Rows, last_flagged_keys: np.ndarray, flags_any: np.ndarray) -> Column:
    """Return 1 for a flagged score, 0 for another, and 2 for one that is not finite.

    The truth holds each row's segment, and the arrays have an element for each segment.
    """


def _probe_charge(both: Backend, data: ProbeData) -> None:
    charge(both, data.classes(), Counts(-2.0, data.segments(), data.scores(data.prediction), 0.5), 1)


@declare(_probe_charge, in_parts=InParts.PER_ROW)
def charge(rows: Rows, costs: Counts, positive: int) -> Column:
    """Return each row's cost, from its true and predicted class. It is NaN unless all four are finite."""

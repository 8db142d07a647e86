"""The pass that decides each row by its segment's threshold."""

import numpy as np

from gpueval.backends.keys import key_of
from gpueval.backends.protocol import Backend
from gpueval.columns.column import Column, Rows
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

    It never raises for a bad row, since the next pass refuses a 2. The truth holds each row's segment, and
    the arrays have an element for each segment.
    """

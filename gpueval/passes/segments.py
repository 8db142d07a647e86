"""The passes that sort rows into segments. They follow a pass over all rows, and so check nothing."""

from gpueval.backends.protocol import Backend, Grouping
from gpueval.columns.column import Column, Rows
from gpueval.passes.declaration import InParts, declare
from gpueval.passes.probe_data import SEGMENTS, ProbeData


def _probe_cross(both: Backend, data: ProbeData) -> None:
    cross(both, data.classes(), 3, None)
    cross(both, data.scored(), 2, data.key_of_one)


@declare(_probe_cross, in_parts=InParts.PER_ROW)
def cross(rows: Rows, classes: int, last_flagged_key: int | None) -> Column:
    """Return truth * classes + prediction. With a key, the prediction is 1 for a flagged score, else 0."""


def probe_grouping(both: Backend, data: ProbeData) -> Grouping:
    return group(both, data.segments(), data.keep(), SEGMENTS)


@declare(probe_grouping, in_parts=InParts.PER_ROW)
def group(column: Column, keep: Column | None, segments: int) -> Grouping:
    """Order the rows by a column of segment numbers."""

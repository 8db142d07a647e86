"""The pass that finds the area under given points."""

from gpueval.backends.protocol import Backend, Trapezoids
from gpueval.columns.column import Rows
from gpueval.passes.declaration import declare
from gpueval.passes.probe_data import ProbeData


def _probe_trapezoids(both: Backend, data: ProbeData) -> None:
    trapezoids(both, Rows(data.scores(data.truth, 0), data.scores(data.prediction)))


@declare(_probe_trapezoids, in_parts="the area under given points")
def trapezoids(rows: Rows) -> Trapezoids:
    """Sum the areas between consecutive points, whose x is the truth and whose y is the prediction.

    Nothing is checked: NaN and infinity show in `above` or `below`.
    """

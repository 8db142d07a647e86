"""The pass that turns logits into scores by which each class can be ranked against the rest."""

from gpueval.backends.protocol import Backend
from gpueval.columns.column import Column, Rows
from gpueval.passes.agreement import Results, compare
from gpueval.passes.declaration import declare
from gpueval.passes.probe_data import ProbeData


def _probe(both: Backend, data: ProbeData) -> None:
    log_softmax(both, data.shrunk(4).logits(5))


def _compare(results: Results[Column]) -> Column:
    compare(results.name, results.cpu, results.cuda, 0)
    return results.cpu


@declare(_probe, compare=_compare, in_parts="a ranking metric or a row_metric of a matrix of logits")
def log_softmax(rows: Rows) -> Column:
    """Return the logarithm of the softmax of the prediction, as float64. It is 0 in a row that is not kept.

    Rounding must not break a tie. So the result has the same bits on both back ends, and for rows whose
    logits differ only in their order or by a constant. A masked class gets the lowest float. Nothing is
    checked.
    """

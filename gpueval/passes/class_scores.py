"""The pass that scores a matrix with a column for each class."""

import numpy as np

from gpueval.backends.protocol import Backend, ClassScores, ScoreRequest
from gpueval.columns.column import Column, Rows
from gpueval.columns.number_types import BY_NAME
from gpueval.passes.agreement import Results, compare
from gpueval.passes.declaration import declare
from gpueval.passes.probe_data import ProbeData, with_bad_rows
from gpueval.tallies.calibration import FLOAT32_EPSILON, bin_edges

_NEARLY_DENORMAL = 1e-290  # a loss this small has too few digits left to compare


def _probe(both: Backend, data: ProbeData, logits: bool | None = None) -> None:
    if logits is None:
        _probe(both, data, False)
        _probe(both, data, True)
        if data.prediction.name == "float32":  # no other sample has the narrow floats
            for name in ("float16", "bfloat16"):
                _probe(both, data.shrunk(3)._replace(prediction=BY_NAME[name]), True)
        return
    request = ScoreRequest(logits, True, True, FLOAT32_EPSILON, 0.125, (2, 5), bin_edges(None), True)
    for width, source in (
        (300, data.shrunk(100)),
        (11, data.shrunk(4)),
        (3, data),
    ):  # 32, 2 and 1 lanes to a row
        score_classes(both, rows := source.logits(width) if logits else source.probabilities(width), request)
    score_classes(both, rows, ScoreRequest(logits, losses=False))
    with_bad_rows(data.spoilt(rows, None), lambda bad: score_classes(both, bad, request))


def _compare(results: Results[ClassScores]) -> ClassScores:
    name, cpu, cuda = results[:3]
    for field, ours, theirs in zip(ClassScores._fields, cpu, cuda):
        magnitude = None
        if field == "gaps" and cpu.outside:  # they mean nothing then, and the weight does not bound them
            continue
        if field == "gaps":  # their terms cancel
            magnitude = cpu.sums.weight
        elif field in ("losses", "briers") and isinstance(ours, Column):
            magnitude = np.fmax(np.nan_to_num(ours.on_host().values, posinf=0), _NEARLY_DENORMAL)
        compare(f"{name}.{field}", ours, theirs, magnitude=magnitude)
    return cpu


@declare(_probe, variant=lambda rows, request: (request.logits,), compare=_compare)
def score_classes(rows: Rows, request: ScoreRequest) -> ClassScores:
    """Find each row's best class, and sum what the request asks for. The truth holds column numbers.

    The matrix is read as it is stored, in `Planes` too. Only a row whose logits are all minus infinity
    is bad for holding that value.
    """

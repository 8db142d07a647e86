"""The pass that scores a matrix with a column for each class."""

import numpy as np

from gpueval.backends.protocol import Backend, ClassScores
from gpueval.backends.term_code import every_matrix_term
from gpueval.columns.column import Column, Rows
from gpueval.columns.number_types import BY_NAME
from gpueval.formulas.sums import Term
from gpueval.passes.agreement import Results, compare
from gpueval.passes.declaration import declare
from gpueval.passes.probe_data import ProbeData, with_bad_rows
from gpueval.tallies.calibration_terms import GAPS

_NEARLY_DENORMAL = 1e-290  # a loss this small has too few digits left to compare


def _probe(both: Backend, data: ProbeData, logits: bool | None = None, *terms: tuple[Term, ...]) -> None:
    if logits is None:
        _probe(both, data, False, *every_matrix_term(False))
        _probe(both, data, True, *every_matrix_term(True))
        if data.prediction.name == "float32":  # no other sample has the narrow floats
            for name in ("float16", "bfloat16"):
                _probe(
                    both, data.shrunk(3)._replace(prediction=BY_NAME[name]), True, *every_matrix_term(True)
                )
        return
    # These have 32, 2 and 1 lanes to a row.
    for width, source in ((300, data.shrunk(100)), (11, data.shrunk(4)), (3, data)):
        score_classes(
            both, rows := source.logits(width) if logits else source.probabilities(width), logits, *terms
        )
    with_bad_rows(data.spoilt(rows, None), lambda bad: score_classes(both, bad, logits, *terms))


def _compare(results: Results[ClassScores]) -> ClassScores:
    name, cpu, cuda = results[:3]
    for term, total in cpu.sums.items():  # the terms of a gap cancel
        compare(f"{name}.{term}", total, cuda.sums[term], magnitude=cpu.sums.weight if term in GAPS else None)
    for field, ours, theirs in zip(ClassScores._fields[1:], cpu[1:], cuda[1:]):
        magnitude = None
        if field in ("losses", "briers") and isinstance(ours, Column):
            magnitude = np.fmax(np.nan_to_num(ours.on_host().values, posinf=0), _NEARLY_DENORMAL)
        compare(f"{name}.{field}", ours, theirs, magnitude=magnitude)
    return cpu


@declare(_probe, variant=lambda rows, *options: options, compare=_compare)
def score_classes(
    rows: Rows, logits: bool, terms: tuple[Term, ...], written: tuple[Term, ...]
) -> ClassScores:
    """Find each row's best class, sum some terms, and write others. The truth holds column numbers.

    The terms are sums or counts of the `FINDINGS` in `tallies.calibration_terms`. The matrix is read as it is
    stored, in `Planes` too. Only a row whose logits are all minus infinity is bad for holding that value.
    """

"""`sweep`: scores in, `Sweep` out."""

from typing import Any, Final, Literal

from gpueval import passes
from gpueval.backends.protocol import BadRows, Ranked
from gpueval.columns.arrays import as_column
from gpueval.columns.column import Column, Rows
from gpueval.compute.attempts import Attempts
from gpueval.compute.bad_rows import require_finite_total
from gpueval.compute.labels import against_positive, find_labels, raw_labels, require_whole
from gpueval.compute.scope import Scope
from gpueval.execution.parts.ranged_ranking import RangedRanking
from gpueval.tallies.labels import TwoClasses
from gpueval.tallies.sweep import Sweep

ROW_NUMBERS: Final = "row numbers"
Carried = Column | Literal["row numbers"] | None


def sweep(
    y_true: Any,
    y_score: Any,
    *,
    pos_label: Any = None,
    sample_weight: Any = None,
    missing: str = "raise",
    backend: str | None = None,
) -> Sweep:
    """Sort the rows by score and count positives and negatives at every distinct score.

    Scores may be probabilities, logits or integers: only their order counts, higher meaning positive.

    >>> s = sweep([0, 1, 0, 1], [0.1, 0.4, 0.4, 0.9])
    >>> s.roc_auc, s.thresholds.tolist(), s.tp.tolist(), s.fp.tolist()
    (0.875, [0.9, 0.4, 0.1], [1, 2, 2], [0, 1, 2])
    """
    truth, scores = as_column(y_true, "y_true"), as_column(y_score, "y_score", ranked=True)

    attempts = Attempts("sweep", truth, [scores], sample_weight, missing, backend)
    while True:
        with attempts as scope:
            return _gathered(tally_sweep(scope, scores, pos_label))


def _gathered(tally: Sweep) -> Sweep:
    """A sweep that is handed out must outlive the cluster that made it."""
    if isinstance(tally._ranking, RangedRanking):
        return Sweep(tally._ranking.gathered(), tally._classes, tally._origin)
    return tally


def tally_sweep(scope: Scope, scores: Column, pos_label: Any, carried: Carried = None) -> Sweep:
    rows = scope.rows(scores.require_numbers())
    (ranking, _), classes = against_positive(
        scope,
        pos_label,
        lambda positive: _rank(scope, rows, positive, carried),
        lambda it: it.ranking.positives,
    )
    require_finite_total(ranking.positives + ranking.negatives)
    return Sweep(ranking, classes, scope.origin)


def sweep_one_class(scope: Scope, codes: Column, scores: Column, code: int, carried: Carried = None) -> Sweep:
    """One class against the rest, for a truth of class numbers."""
    ranking = _rank(scope, scope.rows(scores, codes), code, carried).ranking
    require_finite_total(ranking.positives + ranking.negatives)
    return Sweep(ranking, TwoClasses(code, None), scope.origin)


def sweep_one_label(scope: Scope, scores: Column, label: Any) -> Sweep:
    """One label against all others, however many there are."""
    truth = scope.truth
    [code] = raw_labels(truth, [label])
    if code is None:  # no row can be positive, so any value that no row has will do
        taken = set(raw_labels(truth, find_labels(scope, truth, len(truth)) or []))
        code = next(free for free in range(len(taken) + 1) if free not in taken)
    try:
        return sweep_one_class(scope, truth, scores.require_numbers(), code)
    except BadRows:
        require_whole(scope, truth)
        raise


def _rank(scope: Scope, rows: Rows, positive: int, carried: Carried) -> Ranked:
    backend = scope.backend
    if isinstance(carried, Column):
        return passes.rank_carrying(backend, rows, positive, carried)
    return (
        passes.rank(backend, rows, positive)
        if carried is None
        else passes.rank_numbered(backend, rows, positive)
    )

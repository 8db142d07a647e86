"""`sweep`, which ranks the rows by their scores and returns a `Sweep`."""

from gpueval import passes
from gpueval.backends.protocol import BadRows, Carried
from gpueval.columns.arrays import as_column
from gpueval.columns.column import Column
from gpueval.compute.attempts import Attempts
from gpueval.compute.bad_rows import require_finite_total
from gpueval.compute.labels import PositiveClass, find_labels, raw_labels, require_whole
from gpueval.compute.scope import Scope
from gpueval.execution.parts.ranged_ranking import RangedRanking
from gpueval.tallies.labels import TwoClasses
from gpueval.tallies.sweep import Sweep
from gpueval.type_names import ArrayLike, Label, LabelLike


def sweep(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    pos_label: LabelLike | None = None,
    sample_weight: ArrayLike | None = None,
    missing: str = "raise",
    backend: str | None = None,
) -> Sweep:
    """Sort the rows by score, and count the positives and the negatives at every distinct score.

    Args:
        y_true: The true labels, of at most two classes.
        y_score: A score for each row: a probability, a logit or an integer. Only the order counts, and higher
            means more likely positive. Rows with equal scores form one step.
        pos_label: The positive class. It is 1 by default for the labels {0, 1} and {-1, 1}, and True for
            booleans. Other labels need it.
        sample_weight: A weight of at least 0 for each row. A row of weight zero adds nothing.
        missing: "raise" refuses a row that has a NaN, null or masked value, and "drop" leaves it out.
        backend: "auto", "cpu", "cuda", or "both" to run on each and compare. None takes the setting of
            `config`, then the variable GPUEVAL_BACKEND, then "auto".

    Returns:
        A `Sweep`. It has the metrics that need no threshold, such as `roc_auc` and `average_precision`, the
        curves, and the `Confusion` at any threshold.

    >>> ranked = sweep([0, 1, 0, 1], [0.1, 0.4, 0.4, 0.9])
    >>> ranked.roc_auc
    0.875
    >>> ranked.thresholds.tolist(), ranked.tp.tolist(), ranked.fp.tolist()
    ([0.9, 0.4, 0.1], [1, 2, 2], [0, 1, 2])
    """
    truth, scores = as_column(y_true, "y_true"), as_column(y_score, "y_score", ranked=True)

    attempts = Attempts("sweep", truth, [scores], sample_weight, missing, backend)
    while True:
        with attempts as scope:
            return _gathered(tally_sweep(scope, scores, pos_label))


def _gathered(tally: Sweep) -> Sweep:
    """Bring a ranking that was made in parts into memory, since the sweep must outlive its cluster."""
    if isinstance(tally._ranking, RangedRanking):
        return Sweep(tally._ranking.gathered(), tally._classes, tally._origin)
    return tally


def tally_sweep(scope: Scope, scores: Column, pos_label: LabelLike | None, carried: Carried = None) -> Sweep:
    """Return the sweep of a truth of two classes. Each row takes its value of `carried` through the sort."""
    rows = scope.rows(scores.require_numbers())
    with PositiveClass(scope, pos_label) as positive:
        ranking, others = passes.rank(scope.backend, rows, positive.raw, carried)
    classes = positive.both_classes(others, has_positive=bool(ranking.positives))
    require_finite_total(ranking.positives + ranking.negatives)
    return Sweep(ranking, classes, scope.origin)


def sweep_one_class(scope: Scope, codes: Column, scores: Column, code: int, carried: Carried = None) -> Sweep:
    """Return the sweep of one class against the rest, for a truth of class numbers."""
    ranking = passes.rank(scope.backend, scope.rows(scores, codes), code, carried).ranking
    require_finite_total(ranking.positives + ranking.negatives)
    return Sweep(ranking, TwoClasses(code, None), scope.origin)


def sweep_one_label(scope: Scope, scores: Column, label: Label | None) -> Sweep:
    """Return the sweep of one label of the truth against all the others, however many there are."""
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

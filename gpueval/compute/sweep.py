"""`sweep`, which ranks the rows by their scores and returns a `Sweep`."""

import math
from typing import NamedTuple, cast

import numpy as np

from gpueval import passes
from gpueval.backends.protocol import BadRows, Carried
from gpueval.columns.arrays import as_column
from gpueval.columns.column import Column
from gpueval.compute.attempts import Attempts
from gpueval.compute.bad_rows import require_finite_total
from gpueval.compute.labels import PositiveClass, find_labels, raw_labels, require_whole
from gpueval.compute.scope import Scope
from gpueval.execution.parts.backend import PartwiseBackend
from gpueval.execution.parts.ranged_ranking import RangedRanking
from gpueval.passes.one_vs_rest import MOST_PAIRED_ROWS
from gpueval.tallies.labels import TwoClasses
from gpueval.tallies.ranking import Ranking
from gpueval.tallies.sweep import Sweep
from gpueval.type_names import ArrayLike, Label, LabelLike

_FEWEST_RARE_CLASSES = 16
_MOST_ROWS_PER_RARE_CLASS = 1 << 14  # past this, looking a score up takes longer than sorting it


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


def tally_sweep(
    scope: Scope,
    scores: Column,
    pos_label: LabelLike | None,
    carried: Carried = None,
    every_step: bool = True,
) -> Sweep:
    """Return the sweep of a truth of two classes. `carried` and `every_step` are as in the pass `rank`."""
    rows = scope.rows(scores.require_numbers())
    with PositiveClass(scope, pos_label) as positive:
        ranking, others = passes.rank(scope.backend, rows, positive.raw, carried, every_step)
    classes = positive.both_classes(others, has_positive=bool(ranking.positives))
    require_finite_total(ranking.positives + ranking.negatives)
    return Sweep(ranking, classes, scope.origin)


def sweep_one_class(
    scope: Scope, codes: Column, scores: Column, code: int, carried: Carried = None, every_step: bool = True
) -> Sweep:
    """Return the sweep of one class against the rest, for a truth of class numbers."""
    ranking = passes.rank(scope.backend, scope.rows(scores, codes), code, carried, every_step).ranking
    require_finite_total(ranking.positives + ranking.negatives)
    return Sweep(ranking, TwoClasses(code, None), scope.origin)


def sweep_one_label(scope: Scope, scores: Column, label: Label | None, every_step: bool = True) -> Sweep:
    """Return the sweep of one label of the truth against all the others, however many there are."""
    truth = scope.truth
    [code] = raw_labels(truth, [label])
    if code is None:  # no row can be positive, so any value that no row has will do
        taken = set(raw_labels(truth, find_labels(scope, truth, len(truth)) or []))
        code = next(free for free in range(len(taken) + 1) if free not in taken)
    try:
        return sweep_one_class(scope, truth, scores.require_numbers(), code, None, every_step)
    except BadRows:
        require_whole(scope, truth)
        raise


def sweep_if_usual_labels(scope: Scope, scores: Column) -> Sweep | None:
    """Return the sweep of class 1, for its metrics alone, if the truth has that class and one lower class.

    Most truths do, and the sort notes the labels anyway, so this spares them a pass that only finds the
    labels.
    """
    truth = scope.truth
    if truth.texts is not None or truth.type.name == "uint64" or scope.keep is not None or scores.is_matrix:
        return None
    if (
        isinstance(truth.values, np.ndarray)
        and truth.type.kind in "iu"
        and truth.values[:256].max(initial=0) > 1
    ):
        return None
    try:
        ranking, others = passes.rank(scope.backend, scope.rows(scores), 1, None, False)
    except BadRows:
        return None  # the usual route names the cause
    if not (
        others.low == others.high < 1
        and 0 < ranking.positives + ranking.negatives < math.inf
        and ranking.positives
    ):
        return None
    return Sweep(ranking, TwoClasses(1, others.low), scope.origin)


class _CountedPairs(NamedTuple):
    """A ranking of which only the area is known."""

    positives: int
    negatives: int
    twice_won: int

    def twice_pairs_won(self) -> int:
        return self.twice_won


def areas_of_classes(scope: Scope, codes: Column, scores: Column) -> list[Sweep] | None:
    """Return a sweep for each class against the rest that has only roc_auc and gini, if that is quicker.

    Among many classes each is rare, so one pass over the matrix beats a sort of each column. The scores must
    have been checked.
    """
    is_possible = scope.weights is None and not isinstance(scope.backend, PartwiseBackend)
    most_rows = min(scores.width * _MOST_ROWS_PER_RARE_CLASS, MOST_PAIRED_ROWS)
    if not is_possible or scores.width < _FEWEST_RARE_CLASSES or not 0 < len(codes) <= most_rows:
        return None
    positives, twice_won = (
        counts.tolist() for counts in passes.count_pairs(scope.backend, scope.rows(scores, codes))
    )
    rows, origin = sum(positives), scope.origin
    return [
        Sweep(cast(Ranking, _CountedPairs(count, rows - count, won)), TwoClasses(code, None), origin)
        for code, (count, won) in enumerate(zip(positives, twice_won))
    ]

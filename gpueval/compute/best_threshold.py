"""`best_threshold`, which ranks the rows and searches their scores for the best `Cutoff`."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any, SupportsFloat, TypeAlias

import numpy as np

from gpueval import passes
from gpueval.backends.keys import key_of
from gpueval.columns.arrays import as_column
from gpueval.columns.column import Column
from gpueval.columns.number_types import lowest_flagged
from gpueval.compute.attempts import Attempts
from gpueval.compute.bad_rows import require_finite_total
from gpueval.compute.labels import PositiveClass
from gpueval.compute.scope import Scope
from gpueval.compute.segments import Segments
from gpueval.compute.single_segments import each_alone
from gpueval.compute.sweep import tally_sweep
from gpueval.formulas.count_ratios import Counts
from gpueval.formulas.registry import Objective
from gpueval.progress import tracked
from gpueval.tallies.cutoff import Cutoff, CutoffSeries
from gpueval.tallies.labels import TwoClasses, plain_label
from gpueval.tallies.sweep import Sweep
from gpueval.tallies.threshold_search import COST_NAMES, Bounds, RowCosts, ThresholdSearch
from gpueval.type_names import ArrayLike, LabelLike

_Costs: TypeAlias = Counts[float | Column]
# All segments are rated by one program, which scales the counts to the weight of all rows. In a segment with
# less than this share of that weight, products of counts could underflow.
_LIGHTEST_SHARE = 2.0**-100


def best_threshold(
    y_true: ArrayLike,
    y_score: ArrayLike,
    objective: Objective = "f1",
    *,
    pos_label: LabelLike | None = None,
    at_least: Bounds | None = None,
    at_most: Bounds | None = None,
    fp_cost: SupportsFloat | ArrayLike = 0,
    fn_cost: SupportsFloat | ArrayLike = 0,
    tp_cost: SupportsFloat | ArrayLike = 0,
    tn_cost: SupportsFloat | ArrayLike = 0,
    sample_weight: ArrayLike | None = None,
    missing: str = "raise",
    backend: str | None = None,
) -> Cutoff:
    """Find the threshold that is best by an objective, among those that meet some bounds.

    A row is flagged when `score >= threshold`. Every distinct score is tried, and so is `inf`, which flags
    nobody. Among equally good thresholds the highest wins. An undefined value neither wins nor meets a bound.

    Args:
        y_true: The true labels, of at most two classes.
        y_score: A score for each row. Higher means more likely positive.
        objective: What to make best. It is a metric of `Confusion`, such as "mcc" or "fbeta(2)"; or a
            `count_metric`; or "cost", which minimises the total of the four costs, each times its row's
            weight; or a plain function of the arrays `(tp, fp, fn, tn)`, which is maximised on the host and
            cannot be combined with costs per row.
        pos_label: The positive class. It is 1 by default for the labels {0, 1} and {-1, 1}, and True for
            booleans. Other labels need it.
        at_least: Lower bounds by metric or for "cost", such as `{"precision": 0.9}`.
        at_most: Upper bounds, in the same form.
        fp_cost: The cost of flagging a negative row. Each cost is a number or has a value per row, and a
            negative cost is a gain.
        fn_cost: The cost of missing a positive row.
        tp_cost: The cost of flagging a positive row.
        tn_cost: The cost of leaving a negative row unflagged.
        sample_weight: A weight of at least 0 for each row. A row of weight zero adds nothing.
        missing: "raise" refuses a row that has a NaN, null or masked value, and "drop" leaves it out.
        backend: "auto", "cpu", "cuda", or "both" to run on each and compare. None takes the setting of
            `config`, then the variable GPUEVAL_BACKEND, then "auto".

    Returns:
        A `Cutoff`: the `threshold`, the objective's `value` there, and the `confusion` there.

    Raises:
        InputError: No threshold meets the bounds. The message gives the closest one and its values.

    >>> cut = best_threshold([0, 1, 0, 1], [0.1, 0.4, 0.6, 0.9], "recall", at_least={"precision": 0.6})
    >>> cut.threshold, cut.value, cut.confusion.fp
    (0.4, 1.0, 1)
    >>> cut = best_threshold([0, 1, 0, 1], [0.1, 0.4, 0.6, 0.9], "cost", fp_cost=5, fn_cost=2)
    >>> cut.threshold, cut.value
    (0.9, 2.0)
    """
    truth, scores = as_column(y_true, "y_true"), as_column(y_score, "y_score", ranked=True)
    search = BestThresholds(
        objective, at_least, at_most, Counts(tp_cost, fp_cost, fn_cost, tn_cost), pos_label
    )
    attempts = Attempts("sweep", truth, [scores, *search.cost_columns], sample_weight, missing, backend)
    while True:
        with attempts as scope:
            return search.best(scope, scores)


class BestThresholds:
    """A search for the best threshold of each of several models. Its options are checked before any row."""

    def __init__(
        self,
        objective: Objective,
        at_least: Bounds | None,
        at_most: Bounds | None,
        costs: Counts,
        pos_label: LabelLike | None,
    ) -> None:
        self._costs = Counts(*map(number_or_column, COST_NAMES, costs))
        self.cost_columns = [cost for cost in self._costs if isinstance(cost, Column)]
        self._pos_label = pos_label
        fixed_costs = Counts(*(None if isinstance(cost, Column) else cost for cost in self._costs))
        self.search = ThresholdSearch(objective, at_least, at_most, fixed_costs)

    def best(self, scope: Scope, scores: Column) -> Cutoff:
        return self.search.best(*self._ranked(scope, scores, self._costs_on(scope), self._pos_label))

    def of_each(
        self, scope: Scope, models: Sequence[Column], segments: Segments | None
    ) -> tuple[list[CutoffSeries], TwoClasses]:
        """Return each model's cutoffs on all rows and then in each segment, and the truth's two classes."""
        costs = self._costs_on(scope)
        found = [self._of_model(scope, scores, costs, segments) for scores in tracked(models)]
        return [series for series, _ in found], found[0][1]

    def _costs_on(self, scope: Scope) -> _Costs:
        to_device = scope.backend.to_device
        return Counts(*(to_device(cost) if isinstance(cost, Column) else float(cost) for cost in self._costs))

    def _ranked(
        self,
        scope: Scope,
        scores: Column,
        costs: _Costs,
        pos_label: LabelLike | None,
        codes: Column | None = None,
    ) -> tuple[Sweep, RowCosts | None]:
        if self.cost_columns:
            return _priced_sweep(scope, scores, costs, pos_label)
        return tally_sweep(scope, scores, pos_label, codes, self.search.needs_every_step), None

    def _of_model(
        self, scope: Scope, scores: Column, costs: _Costs, segments: Segments | None
    ) -> tuple[CutoffSeries, TwoClasses]:
        # A row carries one value through the sort, so it cannot carry its segment beside its cost.
        shares_sort = not self.cost_columns and not callable(self.search.objective)
        codes = segments.codes if segments and shares_sort else None
        sweep, row_costs = self._ranked(scope, scores, costs, self._pos_label, codes)
        ranking, classes = sweep._whole_ranking, sweep._classes
        weight = ranking.positives + ranking.negatives
        is_weighted = not isinstance(weight, int)
        # A ranking past memory must know its segments before it is first read.
        grouped = ranking.by_segment(segments.count, None) if segments and shares_sort else None
        series = CutoffSeries.empty(1, is_weighted)
        series.put(0, self.search.find(sweep, row_costs))
        if segments is None:
            return series, classes

        if grouped is not None:
            by_segment = self.search.find_by_segment(grouped, weight)
            weights = grouped.positives + grouped.negatives
            alone = np.flatnonzero((weights > 0) & (weights < _LIGHTEST_SHARE * weight)).tolist()
        else:
            by_segment, alone = CutoffSeries.empty(segments.count, is_weighted), list(range(segments.count))
        del sweep, ranking, grouped, row_costs  # each segment's sort needs room too
        for segment, (own_scope, take) in zip(tracked(alone), each_alone(segments, alone)):
            own_costs = Counts(*(take(cost) if isinstance(cost, Column) else cost for cost in costs))
            of_segment = self._ranked(own_scope, take(scores), own_costs, classes.positive)
            by_segment.put(segment, self.search.find(*of_segment))
        return series.followed_by(by_segment), classes


def number_or_column(name: str, cost: Any) -> float | Column:
    """Return a cost as a Python number, or as a column if it has a value per row."""
    if isinstance(cost, Real):
        return plain_label(cost)
    if getattr(cost, "shape", None) == ():  # an array of any library that holds one number
        return float(cost)
    return as_column(cost, name).require_numbers()


def _priced_sweep(
    scope: Scope, scores: Column, costs: _Costs, pos_label: LabelLike | None
) -> tuple[Sweep, RowCosts]:
    """Return a sweep in which each row carries the change in cost that flagging it makes."""
    rows, backend = scope.rows(scores.require_numbers()), scope.backend
    with PositiveClass(scope, pos_label) as positive:
        changes, charges, gains, magnitude = passes.price(backend, rows, costs, positive.raw, None)
        require_finite_total(charges + gains + magnitude)
        ranking, others = passes.rank(backend, rows, positive.raw, changes)
    classes = positive.both_classes(others, has_positive=bool(ranking.positives))
    require_finite_total(ranking.positives + ranking.negatives)
    of_flagging_nobody = charges - gains

    def total_at(threshold: float) -> float:
        if (lowest := lowest_flagged(threshold, scores.type)) is None or threshold == math.inf:
            return of_flagging_nobody
        priced = passes.price(backend, rows, costs, positive.raw, key_of(lowest, scores.type))
        return priced.charges - priced.gains

    return Sweep(ranking, classes, scope.origin), RowCosts(of_flagging_nobody, magnitude, total_at)

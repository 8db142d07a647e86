"""`best_threshold`, which ranks the rows and searches their scores for the best `Cutoff`."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any, SupportsFloat

from gpueval import passes
from gpueval.backends.keys import key_of
from gpueval.columns.arrays import as_column
from gpueval.columns.column import Column
from gpueval.columns.number_types import lowest_flagged
from gpueval.compute.attempts import Attempts
from gpueval.compute.bad_rows import require_finite_total
from gpueval.compute.labels import PositiveClass
from gpueval.compute.scope import Scope
from gpueval.compute.sweep import tally_sweep
from gpueval.exceptions import InputError, with_prefix
from gpueval.formulas.count_ratios import Counts
from gpueval.formulas.registry import Objective
from gpueval.tallies.cutoff import Cutoff
from gpueval.tallies.labels import plain_label
from gpueval.tallies.sweep import Sweep
from gpueval.tallies.threshold_search import COST_NAMES, Bounds, RowCosts, ThresholdSearch
from gpueval.type_names import ArrayLike, LabelLike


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
    [cutoff] = search.run(truth, [scores], sample_weight, missing, backend)
    return cutoff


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
        self._costs = Counts(*map(_cost, COST_NAMES, costs))
        self._cost_columns = [cost for cost in self._costs if isinstance(cost, Column)]
        self._pos_label = pos_label
        fixed_costs = Counts(*(None if isinstance(cost, Column) else cost for cost in self._costs))
        self._search = ThresholdSearch(objective, at_least, at_most, fixed_costs)

    def run(
        self,
        truth: Column,
        models: Sequence[Column],
        sample_weight: ArrayLike | None,
        missing: str,
        backend: str | None,
    ) -> list[Cutoff]:
        """Return each model's best threshold. A row that is dropped for one model is dropped for all."""
        attempts = Attempts("sweep", truth, [*models, *self._cost_columns], sample_weight, missing, backend)
        while True:
            with attempts as scope:
                return self._best_of_each(scope, models)

    def _best_of_each(self, scope: Scope, models: Sequence[Column]) -> list[Cutoff]:
        to_device = scope.backend.to_device
        costs = Counts(
            *(to_device(cost) if isinstance(cost, Column) else float(cost) for cost in self._costs)
        )
        return [self._best(scope, scores, costs, name_in_errors=len(models) > 1) for scores in models]

    def _best(
        self, scope: Scope, scores: Column, costs: Counts[float | Column], name_in_errors: bool
    ) -> Cutoff:
        if self._cost_columns:
            sweep, row_costs = _priced_sweep(scope, scores, costs, self._pos_label)
        else:
            sweep, row_costs = (
                tally_sweep(scope, scores, self._pos_label, None, self._search.needs_every_step),
                None,
            )
        try:
            return self._search.best(sweep, row_costs)
        except InputError as error:
            raise (with_prefix(f"{scores.name}: ", error) if name_in_errors else error) from None


def _cost(name: str, cost: Any) -> float | Column:
    """Return a cost as a Python number, or as a column if it has a value per row."""
    if isinstance(cost, Real):
        return plain_label(cost)
    if getattr(cost, "shape", None) == ():  # an array of any library that holds one number
        return float(cost)
    return as_column(cost, name).require_numbers()


def _priced_sweep(
    scope: Scope, scores: Column, costs: Counts[float | Column], pos_label: LabelLike | None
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

"""`best_threshold`: scores and a goal in, `Cutoff` out."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

from gpueval import passes
from gpueval.backends.keys import key_of
from gpueval.backends.protocol import Ranked
from gpueval.columns.arrays import as_column
from gpueval.columns.column import Column
from gpueval.columns.number_types import lowest_flagged
from gpueval.compute.attempts import Attempts
from gpueval.compute.bad_rows import require_finite_total
from gpueval.compute.labels import against_positive
from gpueval.compute.scope import Scope
from gpueval.compute.sweep import tally_sweep
from gpueval.exceptions import InputError, with_prefix
from gpueval.formulas.count_ratios import Counts
from gpueval.tallies.cutoff import Cutoff
from gpueval.tallies.labels import plain_label
from gpueval.tallies.sweep import Sweep
from gpueval.tallies.threshold_search import COST_NAMES, RowCosts, ThresholdSearch


def best_threshold(
    y_true: Any,
    y_score: Any,
    objective: Any = "f1",
    *,
    pos_label: Any = None,
    at_least: Any = None,
    at_most: Any = None,
    fp_cost: Any = 0,
    fn_cost: Any = 0,
    tp_cost: Any = 0,
    tn_cost: Any = 0,
    sample_weight: Any = None,
    missing: str = "raise",
    backend: str | None = None,
) -> Cutoff:
    """Try every distinct score, and `inf` for flagging nobody. Among equals the highest threshold wins.

    `objective` is a metric of `Confusion` or a `count_metric`; or "cost", the total of the four costs
    (numbers, or a value per row) times each row's weight; or a plain function of the arrays
    `(tp, fp, fn, tn)`, which is maximised on the host.
    `at_least` and `at_most` map metrics, or "cost", to bounds. An undefined value neither wins nor meets one.

    >>> cut = best_threshold([0, 1, 0, 1], [0.1, 0.4, 0.6, 0.9], "recall", at_least={"precision": 0.6})
    >>> cut.threshold, cut.value, cut.confusion.fp
    (0.4, 1.0, 1)
    """
    truth, scores = as_column(y_true, "y_true"), as_column(y_score, "y_score", ranked=True)
    search = BestThresholds(
        objective, at_least, at_most, Counts(tp_cost, fp_cost, fn_cost, tn_cost), pos_label
    )
    [cutoff] = search.run(truth, [scores], sample_weight, missing, backend)
    return cutoff


class BestThresholds:
    def __init__(self, objective: Any, at_least: Any, at_most: Any, costs: Counts, pos_label: Any) -> None:
        self._costs, self._pos_label = Counts(*map(_cost, COST_NAMES, costs)), pos_label
        self._goal = ThresholdSearch(
            objective,
            at_least,
            at_most,
            Counts(*(None if isinstance(one, Column) else one for one in self._costs)),
        )
        self._columns = [cost for cost in self._costs if isinstance(cost, Column)]

    def run(
        self, truth: Column, models: Sequence[Column], sample_weight: Any, missing: str, backend: str | None
    ) -> list[Cutoff]:
        attempts = Attempts("sweep", truth, [*models, *self._columns], sample_weight, missing, backend)
        while True:
            with attempts as scope:
                return self._best_of_each(scope, models)

    def _best_of_each(self, scope: Scope, models: Sequence[Column]) -> list[Cutoff]:
        costs = Counts(
            *(
                scope.backend.to_device(cost) if isinstance(cost, Column) else float(cost)
                for cost in self._costs
            )
        )
        return [self._best(scope, scores, costs, named=len(models) > 1) for scores in models]

    def _best(self, scope: Scope, scores: Column, costs: Counts, named: bool) -> Cutoff:
        if self._columns:
            sweep, row_costs = _priced_sweep(scope, scores, costs, self._pos_label)
        else:
            sweep, row_costs = tally_sweep(scope, scores, self._pos_label), None
        try:
            return self._goal.best(sweep, row_costs)
        except InputError as error:
            raise (with_prefix(f"{scores.name}: ", error) if named else error) from None


def _cost(name: str, cost: Any) -> Any:
    if isinstance(cost, Real) or getattr(cost, "shape", None) == ():
        return plain_label(cost) if isinstance(cost, Real) else float(cost)
    return as_column(cost, name).require_numbers()


def _priced_sweep(scope: Scope, scores: Column, costs: Counts, pos_label: Any) -> tuple[Sweep, RowCosts]:
    rows, backend, found = scope.rows(scores.require_numbers()), scope.backend, []

    def rank(positive: int) -> Ranked:
        changes, charges, gains, magnitude = passes.price(backend, rows, costs, positive, None)
        require_finite_total(charges + gains + magnitude)
        assert changes is not None

        def total_at(threshold: float) -> float:
            if (lowest := lowest_flagged(threshold, scores.type)) is None or threshold == math.inf:
                return charges - gains
            priced = passes.price(backend, rows, costs, positive, key_of(lowest, scores.type))
            return priced.charges - priced.gains

        found.append(RowCosts(charges - gains, magnitude, total_at))
        return passes.rank_carrying(backend, rows, positive, changes)

    (ranking, _), classes = against_positive(scope, pos_label, rank, lambda it: it.ranking.positives)
    require_finite_total(ranking.positives + ranking.negatives)
    return Sweep(ranking, classes, scope.origin), found[0]

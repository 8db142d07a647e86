"""`errors`: regression predictions in, `Errors` out."""

import math
from typing import Any

import numpy as np

from gpueval import passes
from gpueval.backends.protocol import BadRows
from gpueval.columns.arrays import as_column
from gpueval.columns.column import Column, Rows
from gpueval.compute.attempts import Attempts
from gpueval.compute.bad_rows import require_finite_total
from gpueval.compute.scope import Scope
from gpueval.exceptions import InputError
from gpueval.formulas.registry import METRICS, NamedMetric, builtin_name, find_metrics, terms_of
from gpueval.formulas.sums import WEIGHT, Median, Sums, Term
from gpueval.tallies.errors import ABSOLUTE, ABSOLUTE_TRUTH, MEDIAN, USUAL_TERMS, Errors
from gpueval.tallies.tally import ROUNDING_SLACK


def errors(
    y_true: Any,
    y_pred: Any,
    *,
    metrics: Any = None,
    sample_weight: Any = None,
    missing: str = "raise",
    backend: str | None = None,
) -> Errors:
    """Return the regression metrics from one pass over the rows, in float64 whatever the input type.

    With `metrics`, only the sums that those need are taken. Without it, they are the ones for `mse`, `rmse`,
    `mae`, `mape`, `mspe`, `rmspe`, `wape`, `r2`, `explained_variance`, `bias` and `max_error`.

    >>> e = errors([1, 2, 4, 5], [1, 3, 2, 5])
    >>> e.mse, e.mae, e.bias, e.r2
    (1.25, 0.75, -0.25, 0.5)
    >>> errors([1, 2, 4, 5], [1, 3, 2, 5], metrics=["smape", "pinball(0.75)"]).pinball(0.75)
    0.4375
    """
    truth, prediction, asked = as_column(y_true, "y_true"), as_column(y_pred, "y_pred"), find_metrics(metrics)
    for named in asked or []:
        if named.metric.tally is not Errors:
            raise InputError(f"{named.name} is not a metric for a regression task")
        if named.is_own and named.name not in METRICS and hasattr(Errors, named.name):
            raise InputError(f"Errors already has an attribute {named.name!r}; give the metric another name")

    attempts = Attempts(
        "sweep" if has_median(asked) else "errors", truth, [prediction], sample_weight, missing, backend
    )
    while True:
        with attempts as scope:
            return tally_errors(scope, scope.rows(prediction.require_numbers()), asked)


def has_median(metrics: list[NamedMetric] | None) -> bool:
    return any(builtin_name(named.name) == MEDIAN for named in metrics or [])


def tally_errors(scope: Scope, rows: Rows, metrics: list[NamedMetric] | None) -> Errors:
    sums = error_sums(scope, rows, terms_of(metrics) if metrics else USUAL_TERMS)
    if has_median(metrics):
        sums[MEDIAN] = Median(median_error(scope, rows) if sums.weight else math.nan)
    return Errors(sums, scope.origin, [named.metric for named in metrics or [] if named.is_own])


def error_sums(scope: Scope, rows: Rows, terms: tuple[Term, ...]) -> Sums:
    """For two matrices, each total is an array with a value per column."""
    rows.truth.require_numbers()
    sums = passes.summed(scope.backend, rows, terms)
    if not np.isfinite(
        [sums[term.name] for term in (WEIGHT, ABSOLUTE, ABSOLUTE_TRUTH) if term.name in sums]
    ).all():
        raise BadRows
    return sums


def median_error(scope: Scope, rows: Rows) -> float:
    """The sizes of the errors are ranked as the scores of one class."""
    sizes = passes.write_term(scope.backend, rows, ABSOLUTE)
    ranking = passes.rank(scope.backend, rows.with_columns(Column.of_zeros(len(rows)), sizes), 1).ranking
    half = (ranking.positives + ranking.negatives) / 2
    require_finite_total(half)
    # Without the slack, rounding would decide between two medians.
    return sum(ranking.score_reaching(half * (1 + slack)) / 2 for slack in (-ROUNDING_SLACK, ROUNDING_SLACK))

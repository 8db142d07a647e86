"""`errors`, which sums the errors of a regression and returns an `Errors`."""

import math
from collections.abc import Iterable

import numpy as np

from gpueval import passes
from gpueval.backends.protocol import BadRows
from gpueval.columns.arrays import as_column
from gpueval.columns.column import Column, Rows
from gpueval.compute.attempts import Attempts
from gpueval.compute.bad_rows import require_finite_total
from gpueval.compute.scope import Scope
from gpueval.exceptions import InputError
from gpueval.execution.parts.backend import NeedsAllRows, PartwiseBackend
from gpueval.formulas.registry import METRICS, MetricLike, NamedMetric, builtin_name, find_metrics, terms_of
from gpueval.formulas.sums import WEIGHT, Median, Sums, Term
from gpueval.tallies.errors import ABSOLUTE, ABSOLUTE_TRUTH, MEDIAN, USUAL_TERMS, Errors
from gpueval.tallies.tally import ROUNDING_SLACK
from gpueval.type_names import ArrayLike


def errors(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    metrics: MetricLike | Iterable[MetricLike] | None = None,
    sample_weight: ArrayLike | None = None,
    missing: str = "raise",
    backend: str | None = None,
) -> Errors:
    """Compute regression metrics in one pass over the rows, with float64's accuracy for any type of input.

    Args:
        y_true: The true values.
        y_pred: The predicted values.
        metrics: One metric or several, each a name such as "smape" or "pinball(0.9)", or a `row_metric`. Only
            the sums that they need are taken. The default is `mse`, `rmse`, `mae`, `mape`, `mspe`, `rmspe`,
            `wape`, `r2`, `explained_variance`, `bias` and `max_error`.
        sample_weight: A weight of at least 0 for each row. A row of weight zero adds nothing.
        missing: "raise" refuses a row that has a NaN, null or masked value, and "drop" leaves it out.
        backend: "auto", "cpu", "cuda", or "both" to run on each and compare. None takes the setting of
            `config`, then the variable GPUEVAL_BACKEND, then "auto".

    Returns:
        An `Errors`, which has each metric as an attribute. A metric whose sums were not taken is NaN, with a
        warning.

    >>> usual = errors([1, 2, 4, 5], [1, 3, 2, 5])
    >>> usual.mse, usual.mae, usual.bias, usual.r2
    (1.25, 0.75, -0.25, 0.5)
    >>> errors([1, 2, 4, 5], [1, 3, 2, 5], metrics=["smape", "pinball(0.75)"]).pinball(0.75)
    0.4375
    """
    truth, prediction = as_column(y_true, "y_true"), as_column(y_pred, "y_pred")
    asked = find_metrics(metrics)
    for named in asked or []:
        if named.metric.tally is not Errors:
            raise InputError(f"{named.name} is not a metric for a regression task", option="metrics")
        if named.is_own and named.name not in METRICS and hasattr(Errors, named.name):
            raise InputError(
                f"Errors already has an attribute {named.name!r}; give the metric another name",
                option="metrics",
            )

    # A median needs a sort, so the back end is chosen as for a sweep.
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
    """Return the total of each term. For two matrices, each total is an array with a value per column."""
    rows.truth.require_numbers()
    sums = passes.summed(scope.backend, rows, terms)
    totals = [sums[term.name] for term in (WEIGHT, ABSOLUTE, ABSOLUTE_TRUTH) if term.name in sums]
    if not np.isfinite(totals).all():
        raise BadRows
    return sums


def median_error(scope: Scope, rows: Rows) -> float:
    """Return the median absolute error, which is found by ranking the errors as the scores of one class."""
    if isinstance(scope.backend, PartwiseBackend):
        raise NeedsAllRows("a median error")
    sizes = passes.write_term(scope.backend, rows, ABSOLUTE)
    one_class = rows.with_columns(Column.of_zeros(len(rows)), sizes)
    ranking = passes.rank(scope.backend, one_class, 1, None).ranking
    half = (ranking.positives + ranking.negatives) / 2
    require_finite_total(half)
    # Without the slack, rounding would decide between two medians.
    return sum(ranking.score_reaching(half * (1 + slack)) / 2 for slack in (-ROUNDING_SLACK, ROUNDING_SLACK))

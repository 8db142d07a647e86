"""Regression metrics. A matrix has a column per output, and `multioutput` says how their values combine."""

import math
import sys
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any, TypeVar

import numpy as np

from gpueval import passes
from gpueval.backends.protocol import NO_ROW
from gpueval.columns.arrays import as_column
from gpueval.columns.column import Column
from gpueval.compute.errors import error_sums, median_error
from gpueval.compute.scope import Scope
from gpueval.exceptions import InputError
from gpueval.execution.workload import Operation
from gpueval.formulas.registry import find_metric, terms_of
from gpueval.formulas.sums import WEIGHT, Term
from gpueval.metrics.checks import mean_of, measure, require_choice, require_same_width, warn_undefined
from gpueval.tallies.errors import (
    ABOVE_MINUS_ONE,
    ERROR_MOMENTS,
    SQUARED,
    TRUTH_MOMENTS,
    Errors,
    deviance_domain,
)

Result = TypeVar("Result")

_FLOORED_RELATIVE = Term(
    "floored_relative", lambda y, p: abs(p - y) / np.maximum(abs(y), sys.float_info.epsilon)
)
_LOG_DOMAIN = ABOVE_MINUS_ONE, ABOVE_MINUS_ONE


def mean_squared_error(
    y_true: Any,
    y_pred: Any,
    *,
    sample_weight: Any = None,
    multioutput: Any = "uniform_average",
    backend: str | None = None,
) -> Any:
    """The mean of (p - y)²."""
    return _combined(_values("mse", y_true, y_pred, sample_weight, backend), multioutput)


def root_mean_squared_error(
    y_true: Any,
    y_pred: Any,
    *,
    sample_weight: Any = None,
    multioutput: Any = "uniform_average",
    backend: str | None = None,
) -> Any:
    """The root of each output's mean squared error."""
    return _combined(_values("rmse", y_true, y_pred, sample_weight, backend), multioutput)


def mean_absolute_error(
    y_true: Any,
    y_pred: Any,
    *,
    sample_weight: Any = None,
    multioutput: Any = "uniform_average",
    backend: str | None = None,
) -> Any:
    """The mean of |p - y|."""
    return _combined(_values("mae", y_true, y_pred, sample_weight, backend), multioutput)


def mean_absolute_percentage_error(
    y_true: Any,
    y_pred: Any,
    *,
    sample_weight: Any = None,
    multioutput: Any = "uniform_average",
    backend: str | None = None,
) -> Any:
    """The mean of |p - y| / max(|y|, ε), as a fraction. A truth of zero makes it huge."""
    tally = _tally((WEIGHT, _FLOORED_RELATIVE), y_true, y_pred, sample_weight, backend)
    return _combined(tally._mean(_FLOORED_RELATIVE).value, multioutput)


def mean_squared_log_error(
    y_true: Any,
    y_pred: Any,
    *,
    sample_weight: Any = None,
    multioutput: Any = "uniform_average",
    backend: str | None = None,
) -> Any:
    """The mean of (log(1 + p) - log(1 + y))², for values above -1."""
    return _combined(_values("msle", y_true, y_pred, sample_weight, backend, _LOG_DOMAIN), multioutput)


def root_mean_squared_log_error(
    y_true: Any,
    y_pred: Any,
    *,
    sample_weight: Any = None,
    multioutput: Any = "uniform_average",
    backend: str | None = None,
) -> Any:
    """The root of each output's mean squared log error."""
    return _combined(_values("rmsle", y_true, y_pred, sample_weight, backend, _LOG_DOMAIN), multioutput)


def mean_pinball_loss(
    y_true: Any,
    y_pred: Any,
    *,
    sample_weight: Any = None,
    alpha: float = 0.5,
    multioutput: Any = "uniform_average",
    backend: str | None = None,
) -> Any:
    """The mean of |p - y|, times `alpha` where p is too low and 1 - `alpha` where it is too high."""
    if not isinstance(alpha, Real) or not 0 <= alpha <= 1:
        raise InputError(f"alpha must be from 0 to 1, not {alpha!r}")
    return _combined(_values(f"pinball({float(alpha)})", y_true, y_pred, sample_weight, backend), multioutput)


def mean_tweedie_deviance(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, power: float = 0, backend: str | None = None
) -> float:
    """The mean deviance of a single output, for the Tweedie distribution of that `power`."""
    if not isinstance(power, Real):
        raise InputError(f"power must be a number, not {power!r}")
    name, lowest = f"tweedie_deviance({float(power)})", deviance_domain(power)
    return _single("a deviance", _values(name, y_true, y_pred, sample_weight, backend, lowest))


def mean_poisson_deviance(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, backend: str | None = None
) -> float:
    """The mean of 2 (y log(y / p) - y + p), for truths of at least 0 and predictions above 0."""
    return mean_tweedie_deviance(y_true, y_pred, sample_weight=sample_weight, power=1, backend=backend)


def mean_gamma_deviance(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, backend: str | None = None
) -> float:
    """The mean of 2 (log(p / y) + y / p - 1), for values above 0."""
    return mean_tweedie_deviance(y_true, y_pred, sample_weight=sample_weight, power=2, backend=backend)


def median_absolute_error(
    y_true: Any,
    y_pred: Any,
    *,
    multioutput: Any = "uniform_average",
    sample_weight: Any = None,
    backend: str | None = None,
) -> Any:
    """The median of |p - y|: the mean of two values where exactly half the weight lies on either side."""
    return _combined(
        _per_output(_median_errors, y_true, y_pred, sample_weight, backend, "sweep"), multioutput
    )


def max_error(y_true: Any, y_pred: Any, *, backend: str | None = None) -> float:
    """The largest |p - y| of a single output."""
    return _single("max_error", _values("max_error", y_true, y_pred, None, backend))


def r2_score(
    y_true: Any,
    y_pred: Any,
    *,
    sample_weight: Any = None,
    multioutput: Any = "uniform_average",
    force_finite: bool = True,
    backend: str | None = None,
) -> Any:
    """1 - Σ(p - y)² / Σ(y - mean y)².

    For a constant truth: 1 if the predictions are right and else 0; without `force_finite`, NaN and -inf.
    """
    tally = _tally(terms_of([find_metric("r2")]), y_true, y_pred, sample_weight, backend)
    if tally.rows < 2:
        warn_undefined("R² is undefined (NaN) for one row")
        return math.nan
    return _explained(tally, tally._sums[SQUARED.name], multioutput, force_finite)


def explained_variance_score(
    y_true: Any,
    y_pred: Any,
    *,
    sample_weight: Any = None,
    multioutput: Any = "uniform_average",
    force_finite: bool = True,
    backend: str | None = None,
) -> Any:
    """1 - variance(p - y) / variance(y). A constant truth is treated as in `r2_score`."""
    tally = _tally(terms_of([find_metric("explained_variance")]), y_true, y_pred, sample_weight, backend)
    return _explained(tally, tally._spread(ERROR_MOMENTS), multioutput, force_finite)


def _explained(tally: Errors, unexplained: Any, multioutput: Any, force_finite: bool) -> Any:
    perfect, imperfect = (1.0, 0.0) if force_finite else (math.nan, -math.inf)
    with np.errstate(over="ignore", invalid="ignore"):
        spreads = np.array(tally._spread(TRUTH_MOMENTS), ndmin=1)
        scores = np.where(
            spreads, tally._explained(unexplained).value, np.where(unexplained, imperfect, perfect)
        )
    if isinstance(multioutput, str) and multioutput == "variance_weighted":
        return mean_of(scores, spreads)
    return _combined(scores, multioutput)


def _values(
    name: str, y_true: Any, y_pred: Any, sample_weight: Any, backend: str | None, lowest: Sequence[float] = ()
) -> Any:
    """Return one of our metrics: a number, or for two matrices an array with a value per output."""
    named = find_metric(name)
    tally = _tally(terms_of([named]), y_true, y_pred, sample_weight, backend, lowest)
    with np.errstate(over="ignore", invalid="ignore"):
        return named.metric.measure(tally, *named.arguments).value


def _tally(
    terms: tuple[Term, ...],
    y_true: Any,
    y_pred: Any,
    sample_weight: Any,
    backend: str | None,
    lowest: Sequence[float] = (),
) -> Errors:
    """`lowest` has the lowest truth and prediction that the terms are defined for, if they have limits."""

    def read(scope: Scope, prediction: Column) -> Errors:
        sums = error_sums(scope, scope.rows(prediction), terms)
        if lowest and np.isnan(list(sums.values())).any():
            for column, limit in zip((scope.truth, prediction), lowest):
                if (
                    row := passes.find_bad_rows(scope.backend, column, scope.keep, limit, math.inf).outside
                ) != NO_ROW:
                    needs = "of at least 0" if limit == 0 else f"above {round(limit)}"
                    raise InputError(
                        f"this loss needs values {needs}, but {column.name} has another at row {row}"
                    )
        return Errors(sums, scope.origin)

    return _per_output(read, y_true, y_pred, sample_weight, backend)


def _single(metric: str, values: Any) -> float:
    if np.size(values) > 1:
        raise InputError(f"{metric} takes one output, but there are {np.size(values)}")
    return float(np.ravel(values)[0])


def _per_output(
    read: Callable[[Scope, Column], Result],
    y_true: Any,
    y_pred: Any,
    sample_weight: Any,
    backend: str | None,
    operation: Operation = "errors",
) -> Result:
    truth = as_column(y_true, "y_true", matrix=True).require_numbers()
    prediction = as_column(y_pred, "y_pred", matrix=True).require_numbers()
    require_same_width(truth, prediction)
    return measure(
        operation, truth, prediction, lambda scope: read(scope, prediction), sample_weight, backend
    )


def _combined(per_output: Any, multioutput: Any) -> Any:
    values = np.array(per_output, ndmin=1)
    if multioutput is None or isinstance(multioutput, str):
        require_choice("multioutput", multioutput or "uniform_average", ("raw_values", "uniform_average"))
        return values if multioutput == "raw_values" else mean_of(values)
    shares = as_column(multioutput, "multioutput").host_numbers().astype(float)
    if len(values) == 1 or len(shares) != len(values):
        raise InputError(
            f"multioutput needs a weight for each of several outputs, but has {len(shares)} for {len(values)}"
        )
    if not (shares.min() >= 0 and 0 < shares.sum() < math.inf):
        raise InputError("multioutput's weights must be finite, not negative, and not all zero")
    return mean_of(values, shares)


def _median_errors(scope: Scope, prediction: Column) -> list[float]:
    rows = scope.rows(prediction)
    return [median_error(scope, rows.column_at(index)) for index in range(prediction.width)]

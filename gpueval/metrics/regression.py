"""Regression metrics. A matrix has a column per output, and `multioutput` says how their values combine."""

import math
import sys
from collections.abc import Sequence
from numbers import Real
from typing import TypedDict, Unpack, overload

import numpy as np

from gpueval import passes
from gpueval.backends.protocol import NO_ROW
from gpueval.columns.arrays import as_column
from gpueval.columns.column import Column
from gpueval.compute.errors import error_sums, median_error
from gpueval.compute.scope import Scope
from gpueval.exceptions import InputError
from gpueval.formulas.registry import find_metric, terms_of
from gpueval.formulas.sums import WEIGHT, Term
from gpueval.metrics.checks import StrictAttempts, mean_of, require_choice, require_same_width, warn_undefined
from gpueval.passes.medians import median_errors
from gpueval.tallies.errors import (
    ABOVE_MINUS_ONE,
    ERROR_MOMENTS,
    SQUARED,
    TRUTH_MOMENTS,
    Errors,
    deviance_domain,
)
from gpueval.type_names import ArrayLike, Values
from gpueval.wording import Row

_FLOORED_RELATIVE = Term(
    "floored_relative", lambda y, p: abs(p - y) / np.maximum(abs(y), sys.float_info.epsilon)
)
_LOG_DOMAIN = ABOVE_MINUS_ONE, ABOVE_MINUS_ONE
# Many short outputs have their medians found in one pass, since a sort for each would be mostly overhead.
_MANY_OUTPUTS = 16
_MOST_ROWS_OF_SHORT_OUTPUTS = 1 << 15


class _Options(TypedDict, total=False):
    """The keywords other than `multioutput`, which alone decides whether an array may come back."""

    sample_weight: ArrayLike | None
    backend: str | None


class _PinballOptions(_Options, total=False):
    alpha: float


class _VarianceOptions(_Options, total=False):
    force_finite: bool


@overload
def mean_squared_error(y_true: ArrayLike, y_pred: ArrayLike, **options: Unpack[_Options]) -> float: ...
@overload
def mean_squared_error(
    y_true: ArrayLike, y_pred: ArrayLike, *, multioutput: ArrayLike | None, **options: Unpack[_Options]
) -> Values: ...
def mean_squared_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: ArrayLike | None = "uniform_average",
    backend: str | None = None,
) -> Values:
    """Return the mean of (p - y)², where y is a row's truth and p is its prediction.

    Args:
        y_true: The true values, or a matrix with a column per output.
        y_pred: The predicted values, in the same shape.
        multioutput: How the values of several outputs combine. "uniform_average" takes their mean, an array
            of weights takes their weighted mean, and "raw_values" keeps them apart.

    Returns:
        A float, or with `multioutput="raw_values"` an array with a value per output.

    >>> from gpueval import metrics
    >>> metrics.mean_squared_error([1, 2, 4, 5], [1, 3, 2, 5])
    1.25
    >>> metrics.mean_squared_error([[1, 1], [2, 2]], [[1, 3], [3, 2]], multioutput="raw_values").tolist()
    [0.5, 2.0]
    """
    return _combined(_values("mse", y_true, y_pred, sample_weight, backend), multioutput)


@overload
def root_mean_squared_error(y_true: ArrayLike, y_pred: ArrayLike, **options: Unpack[_Options]) -> float: ...
@overload
def root_mean_squared_error(
    y_true: ArrayLike, y_pred: ArrayLike, *, multioutput: ArrayLike | None, **options: Unpack[_Options]
) -> Values: ...
def root_mean_squared_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: ArrayLike | None = "uniform_average",
    backend: str | None = None,
) -> Values:
    """Return the square root of the mean squared error. Each output's root is taken before they combine.

    `multioutput` and the shape of the result are those of `mean_squared_error`.
    """
    return _combined(_values("rmse", y_true, y_pred, sample_weight, backend), multioutput)


@overload
def mean_absolute_error(y_true: ArrayLike, y_pred: ArrayLike, **options: Unpack[_Options]) -> float: ...
@overload
def mean_absolute_error(
    y_true: ArrayLike, y_pred: ArrayLike, *, multioutput: ArrayLike | None, **options: Unpack[_Options]
) -> Values: ...
def mean_absolute_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: ArrayLike | None = "uniform_average",
    backend: str | None = None,
) -> Values:
    """Return the mean of |p - y|, where y is a row's truth and p is its prediction.

    `multioutput` and the shape of the result are those of `mean_squared_error`.

    >>> from gpueval import metrics
    >>> metrics.mean_absolute_error([1, 2, 4, 5], [1, 3, 2, 5])
    0.75
    """
    return _combined(_values("mae", y_true, y_pred, sample_weight, backend), multioutput)


@overload
def mean_absolute_percentage_error(
    y_true: ArrayLike, y_pred: ArrayLike, **options: Unpack[_Options]
) -> float: ...
@overload
def mean_absolute_percentage_error(
    y_true: ArrayLike, y_pred: ArrayLike, *, multioutput: ArrayLike | None, **options: Unpack[_Options]
) -> Values: ...
def mean_absolute_percentage_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: ArrayLike | None = "uniform_average",
    backend: str | None = None,
) -> Values:
    """Return the mean of |p - y| / max(|y|, ε) as a fraction, where y is the truth and p is the prediction.

    ε is float64's machine epsilon, so a truth of zero makes the result huge.
    `multioutput` and the shape of the result are those of `mean_squared_error`.
    """
    tally = _tally((WEIGHT, _FLOORED_RELATIVE), y_true, y_pred, sample_weight, backend)
    return _combined(tally._mean(_FLOORED_RELATIVE).value, multioutput)


@overload
def mean_squared_log_error(y_true: ArrayLike, y_pred: ArrayLike, **options: Unpack[_Options]) -> float: ...
@overload
def mean_squared_log_error(
    y_true: ArrayLike, y_pred: ArrayLike, *, multioutput: ArrayLike | None, **options: Unpack[_Options]
) -> Values: ...
def mean_squared_log_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: ArrayLike | None = "uniform_average",
    backend: str | None = None,
) -> Values:
    """Return the mean of (log(1 + p) - log(1 + y))², where y is the truth and p is the prediction.

    All values must be above -1.
    `multioutput` and the shape of the result are those of `mean_squared_error`.
    """
    return _combined(_values("msle", y_true, y_pred, sample_weight, backend, _LOG_DOMAIN), multioutput)


@overload
def root_mean_squared_log_error(
    y_true: ArrayLike, y_pred: ArrayLike, **options: Unpack[_Options]
) -> float: ...
@overload
def root_mean_squared_log_error(
    y_true: ArrayLike, y_pred: ArrayLike, *, multioutput: ArrayLike | None, **options: Unpack[_Options]
) -> Values: ...
def root_mean_squared_log_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: ArrayLike | None = "uniform_average",
    backend: str | None = None,
) -> Values:
    """Return the square root of `mean_squared_log_error`. Each output's root is taken before they combine.

    `multioutput` and the shape of the result are those of `mean_squared_error`.
    """
    return _combined(_values("rmsle", y_true, y_pred, sample_weight, backend, _LOG_DOMAIN), multioutput)


@overload
def mean_pinball_loss(y_true: ArrayLike, y_pred: ArrayLike, **options: Unpack[_PinballOptions]) -> float: ...
@overload
def mean_pinball_loss(
    y_true: ArrayLike, y_pred: ArrayLike, *, multioutput: ArrayLike | None, **options: Unpack[_PinballOptions]
) -> Values: ...
def mean_pinball_loss(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    alpha: float = 0.5,
    multioutput: ArrayLike | None = "uniform_average",
    backend: str | None = None,
) -> Values:
    """Return the mean loss of predictions of the quantile `alpha`, which is from 0 to 1.

    A row's loss is its absolute error, times `alpha` if the prediction is too low and 1 - `alpha` if it is
    too high.
    `multioutput` and the shape of the result are those of `mean_squared_error`.
    """
    if not isinstance(alpha, Real) or not 0 <= alpha <= 1:
        raise InputError(f"alpha must be from 0 to 1, not {alpha!r}", option="alpha")
    return _combined(_values(f"pinball({float(alpha)})", y_true, y_pred, sample_weight, backend), multioutput)


def mean_tweedie_deviance(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    power: float = 0,
    backend: str | None = None,
) -> float:
    """Return the mean deviance of a single output, for the Tweedie distribution of that `power`.

    A power of 0 gives the mean squared error, 1 the Poisson deviance and 2 the gamma deviance. No power lies
    between 0 and 1. Unless the power is 0, predictions must be above 0. Truths must be at least 0 from a
    power of 1, and above 0 from a power of 2.
    """
    if not isinstance(power, Real):
        raise InputError(f"power must be a number, not {power!r}", option="power")
    name, lowest = f"tweedie_deviance({float(power)})", deviance_domain(power)
    return _single("a deviance", _values(name, y_true, y_pred, sample_weight, backend, lowest))


def mean_poisson_deviance(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    backend: str | None = None,
) -> float:
    """Return the mean of 2 (y log(y / p) - y + p), for truths y of at least 0 and predictions p above 0."""
    return mean_tweedie_deviance(y_true, y_pred, sample_weight=sample_weight, power=1, backend=backend)


def mean_gamma_deviance(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    backend: str | None = None,
) -> float:
    """Return the mean of 2 (log(p / y) + y / p - 1), for truths y and predictions p above 0."""
    return mean_tweedie_deviance(y_true, y_pred, sample_weight=sample_weight, power=2, backend=backend)


@overload
def median_absolute_error(y_true: ArrayLike, y_pred: ArrayLike, **options: Unpack[_Options]) -> float: ...
@overload
def median_absolute_error(
    y_true: ArrayLike, y_pred: ArrayLike, *, multioutput: ArrayLike | None, **options: Unpack[_Options]
) -> Values: ...
def median_absolute_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    multioutput: ArrayLike | None = "uniform_average",
    sample_weight: ArrayLike | None = None,
    backend: str | None = None,
) -> Values:
    """Return the median of the absolute errors.

    If exactly half the weight lies on either side of two neighbouring errors, it is their mean.
    `multioutput` and the shape of the result are those of `mean_squared_error`.
    """
    truth, prediction = _columns(y_true, y_pred)
    attempts = StrictAttempts("sweep", truth, prediction, sample_weight, backend)
    while True:
        with attempts as scope:
            medians = _median_errors(scope, prediction)
            break
    return _combined(medians, multioutput)


def max_error(y_true: ArrayLike, y_pred: ArrayLike, *, backend: str | None = None) -> float:
    """Return the largest absolute error of a single output."""
    return _single("max_error", _values("max_error", y_true, y_pred, None, backend))


@overload
def r2_score(y_true: ArrayLike, y_pred: ArrayLike, **options: Unpack[_VarianceOptions]) -> float: ...
@overload
def r2_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    multioutput: ArrayLike | None,
    **options: Unpack[_VarianceOptions],
) -> Values: ...
def r2_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: ArrayLike | None = "uniform_average",
    force_finite: bool = True,
    backend: str | None = None,
) -> Values:
    """Return R², which is 1 - Σ(p - y)² / Σ(y - mean y)², where y is the truth and p is the prediction.

    Perfect predictions score 1, and always predicting the mean scores 0.

    Args:
        multioutput: As in `mean_squared_error`, or "variance_weighted" to weigh each output by the variance
            of its truth.
        force_finite: A constant truth scores 1 if the predictions are right, and otherwise 0. If this is
            False, it scores NaN and -inf instead.

    Returns:
        A float, or with `multioutput="raw_values"` an array with a value per output. For a single row it is
        NaN, with a warning.

    >>> from gpueval import metrics
    >>> metrics.r2_score([1, 2, 4, 5], [1, 3, 2, 5])
    0.5
    """
    tally = _tally(terms_of([find_metric("r2")]), y_true, y_pred, sample_weight, backend)
    if tally.rows < 2:
        warn_undefined("R² is undefined (NaN) for one row")
        return math.nan
    return _explained(tally, tally._sums[SQUARED.name], multioutput, force_finite)


@overload
def explained_variance_score(
    y_true: ArrayLike, y_pred: ArrayLike, **options: Unpack[_VarianceOptions]
) -> float: ...
@overload
def explained_variance_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    multioutput: ArrayLike | None,
    **options: Unpack[_VarianceOptions],
) -> Values: ...
def explained_variance_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: ArrayLike | None = "uniform_average",
    force_finite: bool = True,
    backend: str | None = None,
) -> Values:
    """Return 1 - variance(p - y) / variance(y), where y is the truth and p is the prediction.

    Unlike R², it ignores a constant offset. The options and the shape of the result are those of `r2_score`.
    """
    tally = _tally(terms_of([find_metric("explained_variance")]), y_true, y_pred, sample_weight, backend)
    return _explained(tally, tally._spread(ERROR_MOMENTS), multioutput, force_finite)


def _explained(
    tally: Errors, unexplained: Values, multioutput: ArrayLike | None, force_finite: bool
) -> Values:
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
    name: str,
    y_true: ArrayLike,
    y_pred: ArrayLike,
    sample_weight: ArrayLike | None,
    backend: str | None,
    lowest: Sequence[float] = (),
) -> Values:
    """Return the metric of `Errors` that has this name. For two matrices, it has a value per output."""
    named = find_metric(name)
    tally = _tally(terms_of([named]), y_true, y_pred, sample_weight, backend, lowest)
    with np.errstate(over="ignore", invalid="ignore"):
        return named.metric.measure(tally, *named.arguments).value


def _tally(
    terms: tuple[Term, ...],
    y_true: ArrayLike,
    y_pred: ArrayLike,
    sample_weight: ArrayLike | None,
    backend: str | None,
    lowest: Sequence[float] = (),
) -> Errors:
    """Sum the terms. If they have a domain, `lowest` has the lowest truth and prediction within it."""
    truth, prediction = _columns(y_true, y_pred)
    attempts = StrictAttempts("errors", truth, prediction, sample_weight, backend)
    while True:
        with attempts as scope:
            sums = error_sums(scope, scope.rows(prediction), terms)
            if lowest and np.isnan(list(sums.values())).any():
                _require_at_least(scope, scope.truth, lowest[0])
                _require_at_least(scope, prediction, lowest[1])
            return Errors(sums, scope.origin)


def _require_at_least(scope: Scope, column: Column, limit: float) -> None:
    row = passes.find_bad_rows(scope.backend, column, scope.keep, limit, math.inf).outside
    if row != NO_ROW:
        needs = "of at least 0" if limit == 0 else f"above {round(limit)}"
        raise InputError(
            f"this loss needs values {needs}, but {column.name} has another at ", Row(row), column=column.name
        )


def _single(metric: str, values: Values) -> float:
    if np.size(values) > 1:
        raise InputError(f"{metric} takes one output, but there are {np.size(values)}")
    return float(np.ravel(values)[0])


def _columns(y_true: ArrayLike, y_pred: ArrayLike) -> tuple[Column, Column]:
    truth = as_column(y_true, "y_true", matrix=True).require_numbers()
    prediction = as_column(y_pred, "y_pred", matrix=True).require_numbers()
    require_same_width(truth, prediction)
    return truth, prediction


def _combined(per_output: Values | list[float], multioutput: ArrayLike | None) -> Values:
    values = np.array(per_output, ndmin=1)
    if multioutput is None or isinstance(multioutput, str):
        require_choice("multioutput", multioutput or "uniform_average", ("raw_values", "uniform_average"))
        return values if multioutput == "raw_values" else mean_of(values)
    shares = as_column(multioutput, "multioutput").host_numbers().astype(float)
    if len(values) == 1 or len(shares) != len(values):
        raise InputError(
            "multioutput needs a weight for each of several outputs, "
            f"but has {len(shares)} for {len(values)}",
            option="multioutput",
        )
    if not (shares.min() >= 0 and 0 < shares.sum() < math.inf):
        raise InputError(
            "multioutput's weights must be finite, not negative, and not all zero", option="multioutput"
        )
    return mean_of(values, shares)


def _median_errors(scope: Scope, prediction: Column) -> np.ndarray | list[float]:
    rows = scope.rows(prediction)
    if prediction.width >= _MANY_OUTPUTS and len(rows) <= _MOST_ROWS_OF_SHORT_OUTPUTS:
        return median_errors(scope.backend, rows)
    return [median_error(scope, rows.column_at(index)) for index in range(prediction.width)]

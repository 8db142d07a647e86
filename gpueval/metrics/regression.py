"""Regression metrics. A matrix has a column per output, and `multioutput` says how their values combine."""

import math
from collections.abc import Callable
from numbers import Real
from typing import Any, TypeVar

import numpy as np

from gpueval.backends.crossovers import Operation
from gpueval.backends.protocol import NO_ROW, BadRows, Loss
from gpueval.exceptions import InputError
from gpueval.inputs.arrays import as_column
from gpueval.inputs.column import Column, Rows
from gpueval.metrics.calls import mean_of, measure, require_choice, require_same_width, warn_undefined
from gpueval.tallies.residuals import Errors
from gpueval.tallies.tally import ROUNDING_SLACK
from gpueval.verbs.intake import Scope, require_finite_total
from gpueval.verbs.residuals import tally_outputs

Result = TypeVar("Result")

_EPSILON = float(np.finfo(np.float64).eps)


def mean_squared_error(
    y_true: Any,
    y_pred: Any,
    *,
    sample_weight: Any = None,
    multioutput: Any = "uniform_average",
    backend: str | None = None,
) -> Any:
    """The mean of (p - y)²."""
    return _combined(
        [tally.mse for tally in _per_output(tally_outputs, y_true, y_pred, sample_weight, backend)],
        multioutput,
    )


def root_mean_squared_error(
    y_true: Any,
    y_pred: Any,
    *,
    sample_weight: Any = None,
    multioutput: Any = "uniform_average",
    backend: str | None = None,
) -> Any:
    """The root of each output's mean squared error."""
    return _combined(
        [tally.rmse for tally in _per_output(tally_outputs, y_true, y_pred, sample_weight, backend)],
        multioutput,
    )


def mean_absolute_error(
    y_true: Any,
    y_pred: Any,
    *,
    sample_weight: Any = None,
    multioutput: Any = "uniform_average",
    backend: str | None = None,
) -> Any:
    """The mean of |p - y|."""
    return _combined(
        [tally.mae for tally in _per_output(tally_outputs, y_true, y_pred, sample_weight, backend)],
        multioutput,
    )


def mean_absolute_percentage_error(
    y_true: Any,
    y_pred: Any,
    *,
    sample_weight: Any = None,
    multioutput: Any = "uniform_average",
    backend: str | None = None,
) -> Any:
    """The mean of |p - y| / max(|y|, ε), as a fraction. A truth of zero makes it huge."""
    losses = _per_output(_mean_loss(Loss.FLOORED_RELATIVE, _EPSILON), y_true, y_pred, sample_weight, backend)
    return _combined(losses, multioutput)


def mean_squared_log_error(
    y_true: Any,
    y_pred: Any,
    *,
    sample_weight: Any = None,
    multioutput: Any = "uniform_average",
    backend: str | None = None,
) -> Any:
    """The mean of (log(1 + p) - log(1 + y))², for values above -1."""
    return _combined(_per_output(_mean_squared_log, y_true, y_pred, sample_weight, backend), multioutput)


def root_mean_squared_log_error(
    y_true: Any,
    y_pred: Any,
    *,
    sample_weight: Any = None,
    multioutput: Any = "uniform_average",
    backend: str | None = None,
) -> Any:
    """The root of each output's mean squared log error."""
    return _combined(
        np.sqrt(_per_output(_mean_squared_log, y_true, y_pred, sample_weight, backend)), multioutput
    )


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
    losses = _per_output(_mean_loss(Loss.PINBALL, float(alpha)), y_true, y_pred, sample_weight, backend)
    return _combined(losses, multioutput)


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
    tally, *others = _per_output(tally_outputs, y_true, y_pred, None, backend)
    if others:
        raise InputError(f"max_error takes one output, but there are {len(others) + 1}")
    return tally.max_error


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
    tallies = _per_output(tally_outputs, y_true, y_pred, sample_weight, backend)
    if tallies[0].rows < 2:
        warn_undefined("R² is undefined (NaN) for one row")
        return math.nan
    return _explained(tallies, [tally._sums.squared for tally in tallies], multioutput, force_finite)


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
    tallies = _per_output(tally_outputs, y_true, y_pred, sample_weight, backend)
    unexplained = [tally._sums.error.spread(tally._sums.weight) for tally in tallies]
    return _explained(tallies, unexplained, multioutput, force_finite)


def _explained(tallies: list[Errors], unexplained: list[float], multioutput: Any, force_finite: bool) -> Any:
    perfect, imperfect = (1.0, 0.0) if force_finite else (math.nan, -math.inf)
    spreads = [tally._sums.truth.spread(tally._sums.weight) for tally in tallies]
    scores = [
        tally._explained(rest).value if spread else imperfect if rest else perfect
        for tally, rest, spread in zip(tallies, unexplained, spreads)
    ]
    if isinstance(multioutput, str) and multioutput == "variance_weighted":
        return mean_of(np.array(scores), np.array(spreads))
    return _combined(scores, multioutput)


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
    values = np.array(per_output)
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


def _mean_loss(loss: Loss, parameter: float) -> Callable[[Scope, Column], np.ndarray]:
    def read(scope: Scope, prediction: Column) -> np.ndarray:
        weight, totals = scope.backend.loss_total(scope.rows(prediction), loss, parameter)
        require_finite_total(weight)
        return totals / weight

    return read


def _mean_squared_log(scope: Scope, prediction: Column) -> np.ndarray:
    try:
        return _mean_loss(Loss.SQUARED_LOG, 0.0)(scope, prediction)
    except BadRows:
        for column in (scope.truth, prediction):
            _require_above_minus_one(scope, column)
        raise


def _require_above_minus_one(scope: Scope, column: Column) -> None:
    row = scope.backend.survey(column, scope.keep, math.nextafter(-1, 0), math.inf).outside
    if row != NO_ROW:
        raise InputError(f"a log error needs values above -1, but {column.name} has another at row {row}")


def _median_errors(scope: Scope, prediction: Column) -> list[float]:
    rows = scope.rows(prediction)
    return [_median_error(scope, rows.part(index)) for index in range(prediction.width)]


def _median_error(scope: Scope, rows: Rows) -> float:
    ranking = scope.backend.rank(rows.with_columns(*scope.backend.deviations(rows)), 1).ranking
    half = (ranking.positives + ranking.negatives) / 2
    require_finite_total(half)
    # Without the slack, rounding would decide between two medians.
    return sum(ranking.score_reaching(half * (1 + slack)) / 2 for slack in (-ROUNDING_SLACK, ROUNDING_SLACK))

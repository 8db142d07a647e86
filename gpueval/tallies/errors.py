"""The `Errors` tally: the regression metrics, each with the terms that it needs."""

import math
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from gpueval.archive import State
from gpueval.exceptions import InputError
from gpueval.formulas.elementwise import Measurement, choose, quotient, ratio, root, undefined_where, worded
from gpueval.formulas.registry import (
    ANY,
    AT_MOST_ONE,
    METRICS,
    NO_ROWS,
    NON_NEGATIVE,
    SIGNED_UNIT,
    Metric,
    mean_metric,
    metric,
)
from gpueval.formulas.sums import Sums, Term, with_weight
from gpueval.tallies.tally import Origin, Tally


def _relative(y: Any, p: Any) -> Any:
    return np.where(y == 0, 0, abs(p - y) / abs(y))


ABSOLUTE = Term("absolute", lambda y, p: abs(p - y))
SQUARED = Term("squared", lambda y, p: (p - y) ** 2)
RELATIVE = Term("absolute_relative", _relative)
SQUARED_RELATIVE = Term("squared_relative", lambda y, p: _relative(y, p) ** 2)
ABSOLUTE_TRUTH = Term("absolute_truth", lambda y, p: abs(y))
ZERO_TRUTHS = Term("zero_truths", lambda y, p: y == 0, "count")
LARGEST = Term("largest", lambda y, p: p - y, "largest")
TRUTH_MOMENTS = Term("truth", lambda y, p: y, "moments")
ERROR_MOMENTS = Term("error", lambda y, p: p - y, "moments")
JOINT_MOMENTS = Term("truth_and_prediction", lambda y, p: (y, p), "moments")
MEDIAN = "median_absolute_error"

ABOVE_ZERO, ABOVE_MINUS_ONE = math.ulp(0), math.nextafter(-1, 0)


def _log_ratio(top: Any, bottom: Any) -> Any:
    """log(top / bottom), which keeps its digits when the two are close."""
    size = np.log1p(abs(top - bottom) / np.minimum(top, bottom))
    return np.where(top < bottom, -size, size)


def deviance_domain(power: float) -> tuple[float, float]:
    """Return the lowest truth and the lowest prediction that a Tweedie deviance is defined for."""
    if not math.isfinite(power) or 0 < power < 1:
        raise InputError(f"power must be at most 0 or at least 1, not {power!r}")
    lowest = -sys.float_info.max
    return lowest if power <= 0 else 0 if power < 2 else ABOVE_ZERO, lowest if power == 0 else ABOVE_ZERO


def _deviance(y: Any, p: Any, power: float) -> Any:
    lowest_truth, lowest_prediction = deviance_domain(power)
    if power == 0:
        return (p - y) ** 2
    if power == 1:
        half = np.where(y == 0, 0, y * _log_ratio(y, p)) - (y - p)
    elif power == 2:
        half = (y - p) / p - _log_ratio(y, p)
    else:
        of_truth = np.maximum(y, 0) ** (2 - power) / ((1 - power) * (2 - power))
        half = of_truth - y * p ** (1 - power) / (1 - power) + p ** (2 - power) / (2 - power)
    return np.where((y >= lowest_truth) & (p >= lowest_prediction), 2 * half, np.nan)


class Errors(Tally):
    """Regression errors, as `errors` returns them. Every mean is weighted if the rows are."""

    def __init__(self, sums: Sums, origin: Origin, own_metrics: Iterable[Metric] = ()) -> None:
        self._sums, self._origin, self._own_metrics = sums, origin, {own.name: own for own in own_metrics}

    def __getattr__(self, name: str) -> float:
        """A metric of the user's own, if `errors` was given one of that name."""
        if name not in vars(self).get("_own_metrics", ()):
            raise AttributeError(f"'Errors' object has no attribute {name!r}")
        return self._own_metrics[name].read(self)

    def _joined(self, other: "Errors", origin: Origin) -> "Errors":
        return Errors(
            self._sums.joined(other._sums), origin, (other._own_metrics | self._own_metrics).values()
        )

    def plot(self, *, ax: Any = None, label: str | None = None) -> Any:
        """The errors that are in the truth's units. Returns the matplotlib axes."""
        from gpueval.plots.charts import plot_errors

        return plot_errors(self, ax, label)

    def _state(self) -> State:
        return {"sums": self._sums.state(), "metrics": [own.state() for own in self._own_metrics.values()]}

    def _mean(self, term: Term) -> Measurement:
        return ratio(self._sums[term.name], self._sums.weight, NO_ROWS)

    def _relative_mean(self, term: Term) -> Measurement:
        zeros = self._sums[ZERO_TRUTHS.name]
        reason = worded(lambda rows: f"the truth is zero in {rows:,.0f} row{'s' * (rows > 1)}", zeros)
        return undefined_where(zeros > 0, reason, self._mean(term))

    def _if_any_row(self, reason: str) -> Any:
        return choose(self._sums.weight > 0, reason, NO_ROWS)

    def _spread(self, term: Term) -> Any:
        return self._sums[term.name].spread(self._sums.weight)

    def _explained(self, unexplained: Any) -> Measurement:
        share = ratio(unexplained, self._spread(TRUTH_MOMENTS), self._if_any_row("the truth is constant"))
        return Measurement(1 - share.value, share.reason)

    @metric("lower", NON_NEGATIVE, needs=[SQUARED], is_mean=True)
    def mse(self) -> Measurement:
        """Mean of (p - y)²."""
        return self._mean(SQUARED)

    @metric("lower", NON_NEGATIVE, needs=[SQUARED])
    def rmse(self) -> Measurement:
        """Square root of `mse`."""
        return _root(self._mean(SQUARED))

    @metric("lower", NON_NEGATIVE, needs=[ABSOLUTE], is_mean=True)
    def mae(self) -> Measurement:
        """Mean of |p - y|."""
        return self._mean(ABSOLUTE)

    @metric("lower", NON_NEGATIVE, needs=[RELATIVE, ZERO_TRUTHS], is_mean=True, percent=True)
    def mape(self) -> Measurement:
        """Mean of |(p - y) / y|, as a fraction."""
        return self._relative_mean(RELATIVE)

    @metric("lower", NON_NEGATIVE, needs=[SQUARED_RELATIVE, ZERO_TRUTHS], percent=True)
    def mspe(self) -> Measurement:
        """Mean of ((p - y) / y)²."""
        return self._relative_mean(SQUARED_RELATIVE)

    @metric("lower", NON_NEGATIVE, needs=[SQUARED_RELATIVE, ZERO_TRUTHS], percent=True)
    def rmspe(self) -> Measurement:
        """Square root of `mspe`."""
        return _root(self._relative_mean(SQUARED_RELATIVE))

    @metric("lower", NON_NEGATIVE, needs=[ABSOLUTE, ABSOLUTE_TRUTH], percent=True)
    def wape(self) -> Measurement:
        """Σ|p - y| / Σ|y|."""
        reason = self._if_any_row("the truth is zero in every row")
        return ratio(self._sums[ABSOLUTE.name], self._sums[ABSOLUTE_TRUTH.name], reason)

    @metric("higher", AT_MOST_ONE, needs=[SQUARED, TRUTH_MOMENTS])
    def r2(self) -> Measurement:
        """1 - Σ(p - y)² / Σ(y - mean y)²."""
        return self._explained(self._sums[SQUARED.name])

    @metric("higher", AT_MOST_ONE, needs=[ERROR_MOMENTS, TRUTH_MOMENTS])
    def explained_variance(self) -> Measurement:
        """1 - variance(p - y) / variance(y)."""
        return self._explained(self._spread(ERROR_MOMENTS))

    @metric("nearest zero", ANY, needs=[ERROR_MOMENTS])
    def bias(self) -> Measurement:
        """Mean of p - y: positive when the model predicts too high."""
        weight = self._sums.weight
        return ratio(self._sums[ERROR_MOMENTS.name].about(0.0, weight).first, weight, NO_ROWS)

    @metric(
        "lower", NON_NEGATIVE, needs=[LARGEST], why_no_interval="no resample can exceed the largest error"
    )
    def max_error(self) -> Measurement:
        """The largest |p - y| among rows of non-zero weight."""
        return undefined_where(self._sums.weight == 0, NO_ROWS, Measurement(self._sums[LARGEST.name].largest))

    @metric("higher", SIGNED_UNIT, needs=[JOINT_MOMENTS])
    def pearson(self) -> Measurement:
        """The correlation of y and p."""
        (truth, prediction, product), weight = self._sums[JOINT_MOMENTS.name], self._sums.weight
        scale = root(truth.spread(weight)) * root(prediction.spread(weight))
        covariance = product - truth.first * quotient(prediction.first, weight)
        reason = self._if_any_row("the truth or the prediction is constant")
        return ratio(covariance, choose(scale < math.inf, scale, math.nan), reason)

    @metric(
        "lower",
        NON_NEGATIVE,
        why_no_interval="a median is selected from the rows, and resamples are only summed",
        why_lacking="a median is only had for all rows together, and not by segment or from added tallies",
    )
    def median_absolute_error(self) -> Measurement:
        """The median of |p - y|: the mean of two values where exactly half the weight lies on either side."""
        return undefined_where(self._sums.weight == 0, NO_ROWS, Measurement(self._sums[MEDIAN].median))

    # Each of the rest is the mean of its formula on one row.

    @mean_metric("lower", (0, 2), percent=True)
    def smape(y: Any, p: Any) -> Any:
        """Mean of 2 |p - y| / (|y| + |p|), as a fraction. A row where both are zero adds 0."""
        scale = np.where(abs(y) > 1, 0.5, 1)  # so that the sum cannot overflow
        return np.where(p - y == 0, 0, abs(p - y) * scale / (abs(y) * scale + abs(p) * scale) * 2)

    @mean_metric("lower", NON_NEGATIVE, undefined_when="a value is -1 or less")
    def msle(y: Any, p: Any) -> Any:
        """Mean of (log(1 + p) - log(1 + y))²."""
        lower = np.minimum(y, p)  # the difference of two logarithms would cancel, so one is taken
        return np.where(lower > -1, np.log1p(abs(p - y) / (1 + lower)), np.nan) ** 2

    @metric("lower", NON_NEGATIVE, needs=msle.needs())
    def rmsle(self) -> Measurement:
        """Square root of `msle`."""
        return _root(METRICS["msle"].formula(self))

    @mean_metric("lower", NON_NEGATIVE, parameter="q")
    def pinball(y: Any, p: Any, q: float) -> Any:
        """Mean of |p - y|, times `q` where p is too low and 1 - `q` where it is too high."""
        if not 0 <= q <= 1:
            raise InputError(f"the quantile q must be from 0 to 1, not {q!r}")
        return abs(p - y) * np.where(p - y < 0, q, 1 - q)

    @mean_metric("lower", NON_NEGATIVE, parameter="delta")
    def huber(y: Any, p: Any, delta: float) -> Any:
        """Mean of (p - y)² / 2 up to an error of `delta`, and of delta (|p - y| - delta / 2) beyond."""
        if not delta > 0:
            raise InputError(f"delta must be above 0, not {delta!r}")
        within = np.minimum(abs(p - y), delta)
        return within * (abs(p - y) - 0.5 * within)

    @mean_metric("lower", NON_NEGATIVE, undefined_when="a truth is below 0, or a prediction is not above 0")
    def poisson_deviance(y: Any, p: Any) -> Any:
        """Mean of 2 (y log(y / p) - y + p)."""
        return _deviance(y, p, 1)

    @mean_metric("lower", NON_NEGATIVE, undefined_when="a truth or a prediction is not above 0")
    def gamma_deviance(y: Any, p: Any) -> Any:
        """Mean of 2 (log(p / y) + y / p - 1)."""
        return _deviance(y, p, 2)

    @mean_metric(
        "lower",
        NON_NEGATIVE,
        parameter="power",
        undefined_when="a value is too low for this power's distribution",
    )
    def tweedie_deviance(y: Any, p: Any, power: float) -> Any:
        """The mean deviance of the Tweedie distribution: normal at `power` 0, Poisson at 1 and gamma at 2."""
        return _deviance(y, p, power)


def _root(outcome: Measurement) -> Measurement:
    return Measurement(root(outcome.value), outcome.reason)


# What `errors` sums unless it is given metrics.
_USUAL = "mse", "mae", "mape", "mspe", "wape", "explained_variance", "max_error"
USUAL_TERMS = with_weight(term for name in _USUAL for term in METRICS[name].needs())

"""The `Errors` tally: the regression metrics, each with the terms that it needs."""

import math
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from gpueval.archive import State
from gpueval.exceptions import InputError
from gpueval.formulas.elementwise import (
    Measurement,
    Reason,
    choose,
    quotient,
    ratio,
    root,
    undefined_where,
    worded,
)
from gpueval.formulas.expressions import Expression, Operand
from gpueval.formulas.registry import (
    AT_MOST_ONE,
    METRICS,
    NO_ROWS,
    NON_NEGATIVE,
    SIGNED_UNIT,
    UNBOUNDED,
    Metric,
    mean_metric,
    metric,
)
from gpueval.formulas.sums import Sums, Term, with_weight
from gpueval.plots.charts import plot_errors
from gpueval.tallies.tally import Origin, Tally
from gpueval.type_names import Values
from gpueval.wording import plural

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _relative(y: Expression, p: Expression) -> np.ndarray:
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


def _log_ratio(top: Expression, bottom: Expression) -> np.ndarray:
    """Return log(top / bottom), in a form that keeps its digits when the two are close."""
    size = np.log1p(abs(top - bottom) / np.minimum(top, bottom))
    return np.where(top < bottom, -size, size)


def deviance_domain(power: float) -> tuple[float, float]:
    """Return the lowest truth and the lowest prediction that a Tweedie deviance is defined for."""
    if not math.isfinite(power) or 0 < power < 1:
        raise InputError(f"power must be at most 0 or at least 1, not {power!r}", option="power")
    lowest = -sys.float_info.max
    if power <= 0:
        return lowest, lowest if power == 0 else ABOVE_ZERO
    return 0 if power < 2 else ABOVE_ZERO, ABOVE_ZERO


def _deviance(y: Expression, p: Expression, power: float) -> Operand:
    lowest_truth, lowest_prediction = deviance_domain(power)
    if power == 0:
        return (p - y) ** 2
    if power == 1:
        # Where y is zero or so small that p / y could overflow, y log(y / p) is negligible next to p.
        half = np.where(y * 1e300 <= p, 0, y * _log_ratio(y, p)) - (y - p)
    elif power == 2:
        half = (y - p) / p - _log_ratio(y, p)
    else:
        of_truth = np.maximum(y, 0) ** (2 - power) / ((1 - power) * (2 - power))
        half = of_truth - y * p ** (1 - power) / (1 - power) + p ** (2 - power) / (2 - power)
    return np.where((y >= lowest_truth) & (p >= lowest_prediction), 2 * half, np.nan)


class Errors(Tally):
    """The sums behind the regression metrics, as `errors` returns them.

    Each metric is an attribute that gives a float, or a method if it takes a parameter. In the formulas, y is
    the truth and p is the prediction. Every mean is weighted if the rows are. A metric that is undefined, or
    whose sums were not taken, is NaN, and reading it gives an `UndefinedMetricWarning` with the reason.
    A `row_metric` that was named in `metrics` is an attribute too. `a + b` returns the tally of the rows of
    both.

    >>> tally = errors([1, 2, 4, 8], [2, 2, 4, 5])
    >>> tally.mae, tally.mse, tally.max_error
    (1.0, 2.5, 3.0)
    >>> errors([1, 2], [2, 2], metrics="pinball(0.75)").pinball(0.75)
    0.125
    """

    def __init__(self, sums: Sums, origin: Origin, own_metrics: Iterable[Metric] = ()) -> None:
        self._sums = sums
        self._origin = origin
        self._own_metrics = {defined.name: defined for defined in own_metrics}

    def __getattr__(self, name: str) -> float:
        """Return the value of a user's metric, if `errors` was given one of that name."""
        if name not in vars(self).get("_own_metrics", ()):
            raise AttributeError(f"'Errors' object has no attribute {name!r}")
        return self._own_metrics[name].read(self)

    def _joined(self, other: "Errors", origin: Origin) -> "Errors":
        return Errors(
            self._sums.joined(other._sums), origin, (other._own_metrics | self._own_metrics).values()
        )

    def plot(self, *, ax: "Axes | None" = None, label: str | None = None) -> "Axes":
        """Draw a bar each for `bias`, `mae`, `rmse` and `max_error`. This needs the `plot` extra.

        A metric whose sums were not taken is left out.

        Args:
            ax: The matplotlib axes to draw on. By default, a new figure is made.
            label: The model's name, for the title.

        Returns:
            The matplotlib axes.
        """
        values = {
            name: METRICS[name].measure(self).value
            for name in ("bias", "mae", "rmse", "max_error")
            if all(term.name in self._sums for term in METRICS[name].needs())
        }
        return plot_errors(values, ax, label)

    def _state(self) -> State:
        own_metrics = [defined.state() for defined in self._own_metrics.values()]
        return {"sums": self._sums.state(), "metrics": own_metrics}

    def _mean(self, term: Term) -> Measurement:
        return ratio(self._sums[term.name], self._sums.weight, NO_ROWS)

    def _relative_mean(self, term: Term) -> Measurement:
        zeros = self._sums[ZERO_TRUTHS.name]
        reason = worded(lambda rows: f"the truth is zero in {plural(rows, 'row')}", zeros)
        return undefined_where(zeros > 0, reason, self._mean(term))

    def _if_any_row(self, reason: str) -> Reason:
        return choose(self._sums.weight > 0, reason, NO_ROWS)

    def _spread(self, term: Term) -> Values:
        return self._sums[term.name].spread(self._sums.weight)

    def _explained(self, unexplained: Values) -> Measurement:
        share = ratio(unexplained, self._spread(TRUTH_MOMENTS), self._if_any_row("the truth is constant"))
        return Measurement(1 - share.value, share.reason)

    @metric("lower", NON_NEGATIVE, needs=[SQUARED], is_mean=True)
    def mse(self) -> Measurement:
        """The mean squared error: the mean of (p - y)²."""
        return self._mean(SQUARED)

    @metric("lower", NON_NEGATIVE, needs=[SQUARED])
    def rmse(self) -> Measurement:
        """The root mean squared error: the square root of `mse`, in the truth's units."""
        return _root(self._mean(SQUARED))

    @metric("lower", NON_NEGATIVE, needs=[ABSOLUTE], is_mean=True)
    def mae(self) -> Measurement:
        """The mean absolute error: the mean of |p - y|."""
        return self._mean(ABSOLUTE)

    @metric("lower", NON_NEGATIVE, needs=[RELATIVE, ZERO_TRUTHS], is_mean=True, percent=True)
    def mape(self) -> Measurement:
        """The mean absolute percentage error: the mean of |(p - y) / y|, as a fraction.

        It is NaN if any truth is zero.
        """
        return self._relative_mean(RELATIVE)

    @metric("lower", NON_NEGATIVE, needs=[SQUARED_RELATIVE, ZERO_TRUTHS], percent=True)
    def mspe(self) -> Measurement:
        """The mean squared percentage error: the mean of ((p - y) / y)², as a fraction.

        It is NaN if any truth is zero.
        """
        return self._relative_mean(SQUARED_RELATIVE)

    @metric("lower", NON_NEGATIVE, needs=[SQUARED_RELATIVE, ZERO_TRUTHS], percent=True)
    def rmspe(self) -> Measurement:
        """The root mean squared percentage error: the square root of `mspe`, as a fraction.

        It is NaN if any truth is zero.
        """
        return _root(self._relative_mean(SQUARED_RELATIVE))

    @metric("lower", NON_NEGATIVE, needs=[ABSOLUTE, ABSOLUTE_TRUTH], percent=True)
    def wape(self) -> Measurement:
        """The weighted absolute percentage error: Σ|p - y| / Σ|y|, as a fraction.

        It is NaN if every truth is zero.
        """
        reason = self._if_any_row("the truth is zero in every row")
        return ratio(self._sums[ABSOLUTE.name], self._sums[ABSOLUTE_TRUTH.name], reason)

    @metric("higher", AT_MOST_ONE, needs=[SQUARED, TRUTH_MOMENTS])
    def r2(self) -> Measurement:
        """The coefficient of determination: 1 - Σ(p - y)² / Σ(y - mean y)².

        It is at most 1, and always predicting the mean scores 0. It is NaN if the truth is constant.
        """
        return self._explained(self._sums[SQUARED.name])

    @metric("higher", AT_MOST_ONE, needs=[ERROR_MOMENTS, TRUTH_MOMENTS])
    def explained_variance(self) -> Measurement:
        """The share of the truth's variance that is explained: 1 - variance(p - y) / variance(y).

        Unlike `r2`, it ignores a constant offset. It is NaN if the truth is constant.
        """
        return self._explained(self._spread(ERROR_MOMENTS))

    @metric("nearest zero", UNBOUNDED, needs=[ERROR_MOMENTS])
    def bias(self) -> Measurement:
        """The mean of p - y. It is positive when the model predicts too high, and best near zero."""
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
        """Pearson's correlation: covariance(y, p) / √(variance(y) variance(p)), from -1 to 1.

        It is NaN if y or p is constant. `errors` computes it only if `metrics` names it.
        """
        truth, prediction, product = self._sums[JOINT_MOMENTS.name]
        weight = self._sums.weight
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
        """The median of |p - y|. If the weight splits evenly between two values, it is their mean.

        `errors` computes it only if `metrics` names it. It is selected from the rows in memory and not
        summed, so it is NaN by segment and in a sum of tallies, and it has no interval.
        """
        return undefined_where(self._sums.weight == 0, NO_ROWS, Measurement(self._sums[MEDIAN].median))

    # A `mean_metric` is written as its formula on one row. The mean is taken for it.

    @mean_metric("lower", (0, 2), percent=True)
    @staticmethod
    def smape(y: Expression, p: Expression) -> Operand:
        """The symmetric percentage error: the mean of 2 |p - y| / (|y| + |p|), as a fraction from 0 to 2.

        A row where both are zero adds 0. `errors` computes it only if `metrics` names it.
        """
        scale = np.where(abs(y) > 1, 0.5, 1)  # so that the sum cannot overflow
        return np.where(p - y == 0, 0, abs(p - y) * scale / (abs(y) * scale + abs(p) * scale) * 2)

    @mean_metric("lower", NON_NEGATIVE, undefined_when="a value is -1 or less")
    @staticmethod
    def msle(y: Expression, p: Expression) -> Operand:
        """The mean squared logarithmic error: the mean of (log(1 + p) - log(1 + y))².

        It is NaN if any value is -1 or less. `errors` computes it only if `metrics` names it.
        """
        lower = np.minimum(y, p)  # the difference of two logarithms would cancel, so one is taken
        return np.where(lower > -1, np.log1p(abs(p - y) / (1 + lower)), np.nan) ** 2

    @metric("lower", NON_NEGATIVE, needs=msle.needs())
    def rmsle(self) -> Measurement:
        """The root mean squared logarithmic error: the square root of `msle`.

        It is NaN if any value is -1 or less. `errors` computes it only if `metrics` names it.
        """
        return _root(METRICS["msle"].formula(self))

    @mean_metric("lower", NON_NEGATIVE, parameter="q")
    @staticmethod
    def pinball(y: Expression, p: Expression, q: float) -> Operand:
        """Return the quantile loss: the mean of q |p - y| where p < y, and of (1 - q) |p - y| elsewhere.

        `errors` computes it only if `metrics` names it with the same number, as in "pinball(0.9)".

        Args:
            q: The quantile that the model predicts, from 0 to 1.
        """
        if not 0 <= q <= 1:
            raise InputError(f"the quantile q must be from 0 to 1, not {q!r}", option="q")
        return abs(p - y) * np.where(p - y < 0, q, 1 - q)

    @mean_metric("lower", NON_NEGATIVE, parameter="delta")
    @staticmethod
    def huber(y: Expression, p: Expression, delta: float) -> Operand:
        """Return the Huber loss: the mean of (p - y)² / 2, or of delta (|p - y| - delta / 2) beyond delta.

        `errors` computes it only if `metrics` names it with the same number, as in "huber(1.5)".

        Args:
            delta: The size of error, above 0, at which the loss turns from quadratic to linear.
        """
        if not delta > 0:
            raise InputError(f"delta must be above 0, not {delta!r}", option="delta")
        within = np.minimum(abs(p - y), delta)
        return within * (abs(p - y) - 0.5 * within)

    @mean_metric("lower", NON_NEGATIVE, undefined_when="a truth is below 0, or a prediction is not above 0")
    @staticmethod
    def poisson_deviance(y: Expression, p: Expression) -> Operand:
        """The mean Poisson deviance: the mean of 2 (y log(y / p) - y + p).

        It is NaN unless y >= 0 and p > 0 in every row. `errors` computes it only if `metrics` names it.
        """
        return _deviance(y, p, 1)

    @mean_metric("lower", NON_NEGATIVE, undefined_when="a truth or a prediction is not above 0")
    @staticmethod
    def gamma_deviance(y: Expression, p: Expression) -> Operand:
        """The mean gamma deviance: the mean of 2 (log(p / y) + y / p - 1).

        It is NaN unless y > 0 and p > 0 in every row. `errors` computes it only if `metrics` names it.
        """
        return _deviance(y, p, 2)

    @mean_metric(
        "lower",
        NON_NEGATIVE,
        parameter="power",
        undefined_when="a value is too low for this power's distribution",
    )
    @staticmethod
    def tweedie_deviance(y: Expression, p: Expression, power: float) -> Operand:
        """Return the mean Tweedie deviance: `mse` at power 0, Poisson's at 1 and the gamma deviance at 2.

        At any other power k, it is the mean of
        2 (max(y, 0)^(2 - k) / ((1 - k)(2 - k)) - y p^(1 - k) / (1 - k) + p^(2 - k) / (2 - k)).
        It is NaN unless every row has p > 0 (at any power but 0), y >= 0 (from power 1) and y > 0 (from 2).
        `errors` computes it only if `metrics` names it with the same number, as in "tweedie_deviance(1.5)".

        Args:
            power: The power of the distribution: at most 0, or at least 1.
        """
        return _deviance(y, p, power)


def _root(measurement: Measurement) -> Measurement:
    return Measurement(root(measurement.value), measurement.reason)


# What `errors` sums unless it is given metrics.
_USUAL = "mse", "mae", "mape", "mspe", "wape", "explained_variance", "max_error"
USUAL_TERMS = with_weight(term for name in _USUAL for term in METRICS[name].needs())

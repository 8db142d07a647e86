"""The `Errors` tally: regression metrics from sums over the residuals."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpueval.archive import State
from gpueval.tallies.elementwise import (
    Outcome,
    choose,
    quotient,
    ratio,
    root,
    undefined_where,
    worded,
)
from gpueval.tallies.registry import ANY, AT_MOST_ONE, NO_ROWS, NON_NEGATIVE, metric
from gpueval.tallies.tally import Origin, Tally

# The most that subtracting the squared mean may shrink the squares: it then costs 6 of 53 bits.
_LARGEST_CANCELLATION = 64
# Each pass brings a pivot about 15 digits nearer the mean, and float64 spans 616.
_MOST_PASSES = 48


class Moments(NamedTuple):
    """Weighted sums of `x - pivot` and of its square. A pivot near the mean avoids cancellation."""

    pivot: float
    first: float
    second: float

    def mean(self, weight: float) -> float:
        return self.pivot + quotient(self.first, weight)

    def spread(self, weight: float) -> float:
        """The sum of squares about the mean."""
        spread = self.second - self.first * quotient(self.first, weight)
        return choose(spread < 0, 0.0, spread)

    def is_off_centre(self, weight: float) -> bool:
        can_move = (abs(self.first) < math.inf) & (self.mean(weight) != self.pivot)
        return choose(self.second <= _LARGEST_CANCELLATION * self.spread(weight), False, can_move)

    def about(self, pivot: float, weight: float) -> "Moments":
        shift = self.pivot - pivot
        first = self.first + shift * weight
        return Moments(pivot, first, self.second + shift * (self.first + first))


class ResidualSums(NamedTuple):
    """Weighted sums over the rows, with e = prediction - truth. By segment, each is an array."""

    weight: float
    absolute: float  # |e|
    squared: float  # e²
    absolute_relative: float  # |e / truth| where the truth is not zero
    squared_relative: float
    absolute_truth: float
    zero_truths: float  # a count of rows
    largest: float  # the maximum of |e|
    truth: Moments
    error: Moments

    def joined(self, other: "ResidualSums") -> "ResidualSums":
        share = quotient(other.weight, self.weight + other.weight)

        def pooled(ours: Moments, theirs: Moments) -> Moments:
            # A side without rows takes the other's pivot, so that nothing moves.
            ours = ours._replace(pivot=choose(self.weight == 0, theirs.pivot, ours.pivot))
            theirs = theirs._replace(pivot=choose(other.weight == 0, ours.pivot, theirs.pivot))
            mean = ours.mean(self.weight)
            pivot = mean + (theirs.mean(other.weight) - mean) * share
            ours, theirs = ours.about(pivot, self.weight), theirs.about(pivot, other.weight)
            return Moments(pivot, ours.first + theirs.first, ours.second + theirs.second)

        added = self._fields[: self._fields.index("largest")]
        return self._replace(
            **{field: getattr(self, field) + getattr(other, field) for field in added},
            largest=choose(other.largest > self.largest, other.largest, self.largest),
            truth=pooled(self.truth, other.truth),
            error=pooled(self.error, other.error),
        )


class Errors(Tally):
    """Regression errors, as `errors` returns them. Every mean is weighted if the rows are."""

    def __init__(self, sums: ResidualSums, origin: Origin) -> None:
        self._sums, self._origin = sums, origin

    def _joined(self, other: "Errors", origin: Origin) -> "Errors":
        return Errors(self._sums.joined(other._sums), origin)

    def plot(self, *, ax: Any = None, label: str | None = None) -> Any:
        """The errors that are in the truth's units. Returns the matplotlib axes."""
        from gpueval.render.charts import plot_errors

        return plot_errors(self, ax, label)

    def _state(self) -> State:
        sums = self._sums
        return sums._asdict() | {"truth": sums.truth._asdict(), "error": sums.error._asdict()}

    def _mean(self, total: float) -> Outcome:
        return ratio(total, self._sums.weight, NO_ROWS)

    def _relative_mean(self, total: float) -> Outcome:
        zeros = self._sums.zero_truths
        reason = worded(lambda rows: f"the truth is zero in {rows:,.0f} row{'s' * (rows > 1)}", zeros)
        return undefined_where(zeros > 0, reason, self._mean(total))

    def _if_any_row(self, reason: str) -> str:
        return choose(self._sums.weight > 0, reason, NO_ROWS)

    def _explained(self, unexplained: float) -> Outcome:
        share = ratio(
            unexplained, self._sums.truth.spread(self._sums.weight), self._if_any_row("the truth is constant")
        )
        return Outcome(1 - share.value, share.reason)

    @metric("lower", NON_NEGATIVE)
    def mse(self) -> Outcome:
        """Mean of (p - y)²."""
        return self._mean(self._sums.squared)

    @metric("lower", NON_NEGATIVE)
    def rmse(self) -> Outcome:
        """Square root of `mse`."""
        return _root(self._mean(self._sums.squared))

    @metric("lower", NON_NEGATIVE)
    def mae(self) -> Outcome:
        """Mean of |p - y|."""
        return self._mean(self._sums.absolute)

    @metric("lower", NON_NEGATIVE, percent=True)
    def mape(self) -> Outcome:
        """Mean of |(p - y) / y|, as a fraction."""
        return self._relative_mean(self._sums.absolute_relative)

    @metric("lower", NON_NEGATIVE, percent=True)
    def mspe(self) -> Outcome:
        """Mean of ((p - y) / y)²."""
        return self._relative_mean(self._sums.squared_relative)

    @metric("lower", NON_NEGATIVE, percent=True)
    def rmspe(self) -> Outcome:
        """Square root of `mspe`."""
        return _root(self._relative_mean(self._sums.squared_relative))

    @metric("lower", NON_NEGATIVE, percent=True)
    def wape(self) -> Outcome:
        """Σ|p - y| / Σ|y|."""
        reason = self._if_any_row("the truth is zero in every row")
        return ratio(self._sums.absolute, self._sums.absolute_truth, reason)

    @metric("higher", AT_MOST_ONE)
    def r2(self) -> Outcome:
        """1 - Σ(p - y)² / Σ(y - mean y)²."""
        return self._explained(self._sums.squared)

    @metric("higher", AT_MOST_ONE)
    def explained_variance(self) -> Outcome:
        """1 - variance(p - y) / variance(y)."""
        return self._explained(self._sums.error.spread(self._sums.weight))

    @metric("nearest zero", ANY)
    def bias(self) -> Outcome:
        """Mean of p - y: positive when the model predicts too high."""
        return self._mean(self._sums.error.about(0.0, self._sums.weight).first)

    @metric("lower", NON_NEGATIVE)
    def max_error(self) -> Outcome:
        """The largest |p - y| among rows of non-zero weight."""
        return undefined_where(self._sums.weight == 0, NO_ROWS, Outcome(self._sums.largest))


def _root(outcome: Outcome) -> Outcome:
    return Outcome(root(outcome.value), outcome.reason)


def centred(sums: ResidualSums, sum_about: Callable[[tuple[Any, Any]], ResidualSums]) -> ResidualSums:
    """The first row serves as the pivot, unless it turns out to be an outlier."""
    for _ in range(_MOST_PASSES):
        off_centre: Any = sums.truth.is_off_centre(sums.weight) | sums.error.is_off_centre(sums.weight)
        if off_centre is False or not np.any(off_centre):
            break
        sums = sum_about((sums.truth.mean(sums.weight), sums.error.mean(sums.weight)))
    return sums

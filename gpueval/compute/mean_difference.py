"""The mean of a difference between two columns, and the variance of that mean."""

from typing import NamedTuple

import numpy as np

from gpueval import passes
from gpueval.backends.protocol import Grouping
from gpueval.columns.column import Column
from gpueval.compute.scope import Scope
from gpueval.formulas.elementwise import quotient
from gpueval.formulas.sums import WEIGHT
from gpueval.tallies.errors import ABSOLUTE, ERROR_MOMENTS
from gpueval.tallies.tally import unit_scale

_LARGEST_SQUARED = 1e140


class Means(NamedTuple):
    """A mean and what its interval needs. Each field has a value per segment of a grouping."""

    mean: np.ndarray
    variance: np.ndarray  # NaN for too few rows, or if squares would leave float64
    size: np.ndarray  # rows, or the rows that frequencies stand for
    absolute: np.ndarray  # Σ weight · |difference|
    weight: np.ndarray


def mean_difference(
    scope: Scope,
    grouping: Grouping,
    first: Column,
    second: Column,
    sampling: bool,
    lags: int,
    series: Grouping | None,
) -> Means:
    """Return each segment's weighted mean of `first` - `second`, and the variance of that mean.

    `sampling` says that the weights are sampling weights and not frequencies. With `lags`, the variance
    allows for correlation between rows that are up to that many apart.

    `series` splits a grouping of one segment into sets of rows that may each be a time series. They may also
    be slices of one series, such as its weekdays, so the larger of the two variances counts.
    """
    rows = scope.rows(first, second)
    sums = passes.summed(scope.backend, rows, (WEIGHT, ABSOLUTE, ERROR_MOMENTS), grouping)
    weight, absolute, moments = sums.values()
    with np.errstate(all="ignore"):
        mean = moments.mean(weight)
        if sampling or lags:
            size, scale = grouping.sizes[:, 0], unit_scale(weight)
            centres = np.array([mean, scale])
            squares = passes.squared_windows(scope.backend, rows, grouping, centres, lags)
            if series is not None:
                within = passes.squared_windows(
                    scope.backend, rows, series, centres.repeat(len(series.sizes), 1), lags
                )
                squares = np.maximum(squares, within.sum())
            variance = quotient(squares / (lags + 1), (weight * scale) ** 2)
        else:
            size, variance = weight, moments.spread(weight) / weight / weight
        typical = absolute / weight
        can_square = (typical == 0) | ((typical > 1 / _LARGEST_SQUARED) & (typical < _LARGEST_SQUARED))
        variance = np.where((size > max(lags, 1)) & can_square, variance * (size / (size - 1)), np.nan)
    return Means(mean, variance, size, absolute, weight)

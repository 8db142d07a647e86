"""The mean of a difference between two columns, and the variance of that mean."""

from typing import NamedTuple

import numpy as np

from gpueval.backends.protocol import Grouping
from gpueval.inputs.column import Column
from gpueval.tallies.elementwise import quotient
from gpueval.tallies.tally import unit_scale
from gpueval.verbs.intake import Scope
from gpueval.verbs.segments import residuals_by_segment

_LARGEST_SQUARED = 1e140


class Means(NamedTuple):
    """Each has a value per segment of a grouping."""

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
    """`series` splits a grouping of one segment into what may be series of their own.

    They may also be parts of one series, such as weekdays, so the larger of the two variances counts.
    """
    rows = scope.rows(first, second)
    sums = residuals_by_segment(scope, rows, grouping)
    weight = np.asarray(sums.weight)
    with np.errstate(all="ignore"):
        mean = np.asarray(sums.error.mean(sums.weight))
        if sampling or lags:
            size, scale = grouping.sizes[:, 0], unit_scale(weight)
            centres = np.array([mean, scale])
            squares = scope.backend.squared_windows(rows, grouping, centres, lags)
            if series is not None:
                within = scope.backend.squared_windows(
                    rows, series, centres.repeat(len(series.sizes), 1), lags
                )
                squares = np.maximum(squares, within.sum())
            variance = quotient(squares / (lags + 1), (weight * scale) ** 2)
        else:
            size, variance = weight, sums.error.spread(sums.weight) / weight / weight
        typical = sums.absolute / weight
        can_square = (typical == 0) | ((typical > 1 / _LARGEST_SQUARED) & (typical < _LARGEST_SQUARED))
        variance = np.where((size > max(lags, 1)) & can_square, variance * (size / (size - 1)), np.nan)
    return Means(mean, variance, size, np.asarray(sums.absolute), weight)

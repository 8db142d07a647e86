"""Intervals and p-values from sums. Each takes and gives arrays, with NaN for undefined."""

from typing import Any

import numpy as np

from gpueval.tallies.tally import ROUNDING_SLACK

Bounds = tuple[np.ndarray, np.ndarray]


def _special() -> Any:
    from scipy import special  # a tenth of a second, which a call without intervals should not pay

    return special


def critical_value(tail: float, degrees: np.ndarray | None = None) -> Any:
    """Of the normal distribution, or of Student's."""
    return -(_special().ndtri(tail) if degrees is None else _special().stdtrit(degrees, tail))


def two_sided_p(statistic: np.ndarray, degrees: np.ndarray | None) -> np.ndarray:
    below = -abs(statistic)
    return 2 * (_special().ndtr(below) if degrees is None else _special().stdtr(degrees, below))


def wilson(share: np.ndarray, trials: np.ndarray, tail: float) -> Bounds:
    spread = critical_value(tail) ** 2 / trials
    reach = np.sqrt(spread * (share * (1 - share) + spread / 4))

    def lower(own: np.ndarray) -> np.ndarray:
        return own * own / (own + spread / 2 + reach)  # the usual form cancels for a small share

    return lower(share), np.where(share == 1, 1, (share + spread / 2 + reach) / (1 + spread))


def effective_trials(
    share: np.ndarray, weight: np.ndarray, hit_squares: np.ndarray, squares: np.ndarray
) -> np.ndarray:
    """The unweighted trials that have the share's linearised variance; Kish's number where that is zero."""
    spread = (1 - share) ** 2 * hit_squares + share**2 * (squares - hit_squares)
    is_mixed = (share > 0) & (share < 1) & (spread > 0)
    return weight * weight * np.where(is_mixed, share * (1 - share) / spread, 1 / squares)


def mcnemar_p(fewer: np.ndarray, disagreements: np.ndarray) -> np.ndarray:
    """Twice the binomial chance of a split at least this uneven."""
    tail = _special().betainc(np.maximum(disagreements - fewer, 1), fewer + 1, 0.5)
    return np.where(2 * fewer + 1 >= disagreements, 1, 2 * tail)


def bias_corrected_levels(resampled: np.ndarray, values: np.ndarray, tail: float) -> np.ndarray:
    """Efron's: they move down as far as the resamples lie above the value."""
    gaps = resampled - values[:, None]
    below = (gaps < -ROUNDING_SLACK).sum(axis=1) + (abs(gaps) <= ROUNDING_SLACK).sum(axis=1) / 2
    bias = _special().ndtri((below + 0.5) / ((~np.isnan(gaps)).sum(axis=1) + 1))
    return _special().ndtr(2 * bias + critical_value(tail) * np.array([[-1], [1]]))


def percentiles(resampled: np.ndarray, tail: float, levels: np.ndarray | None = None) -> Bounds:
    """Of each row's defined values, interpolated as numpy's quantile is. Its nanquantile loops in Python."""
    ordered, last = (
        np.sort(resampled, axis=1),
        np.maximum(np.count_nonzero(~np.isnan(resampled), axis=1) - 1, 0),
    )
    places, at = (
        np.arange(len(ordered)),
        last * (np.array([[tail], [1 - tail]]) if levels is None else levels),
    )
    below, above = ordered[places, np.floor(at).astype(int)], ordered[places, np.ceil(at).astype(int)]
    lower, upper = np.where(below == above, below, below + (above - below) * (at % 1))
    return lower, upper


def holm(p_values: np.ndarray) -> np.ndarray:
    """The family is all the defined values."""
    flat, adjusted = p_values.ravel(), np.full(p_values.size, np.nan)
    order = flat.argsort(kind="stable")[: np.count_nonzero(~np.isnan(flat))]
    adjusted[order] = np.minimum(np.maximum.accumulate(flat[order] * np.arange(len(order), 0, -1)), 1)
    return adjusted.reshape(p_values.shape)

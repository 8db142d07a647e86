"""Intervals and p-values from sums. Each takes and gives arrays, with NaN for undefined."""

from typing import Any

import numpy as np

from gpueval.tallies.tally import ROUNDING_SLACK

Bounds = tuple[np.ndarray, np.ndarray]

_BISECTIONS = 50
_HARMLESS_BIAS = 0.3  # in standard deviations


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


def ks_bounds(ks: np.ndarray, positives: np.ndarray, negatives: np.ndarray, tail: float) -> Bounds:
    """Bounds on the true KS that hold whatever the two distributions are, from the classes' sizes.

    The observed gap can fall short of the true one only by the noise at the best threshold. It can exceed it
    by the noise at any threshold, and a Brownian bridge passes c deviations with the chance exp(-c² / 2).
    As in Wilson's interval, the noise is that of the true value.
    """

    def deviation(gap: np.ndarray) -> np.ndarray:
        """Of TPR - FPR, at the noisiest pair of rates that differ by this gap."""
        fpr = (0.5 - gap * negatives / (positives + negatives)).clip(0, 1 - gap)
        tpr = np.minimum(gap + fpr, 1)
        return np.sqrt(tpr * (1 - tpr) / positives + fpr * (1 - fpr) / negatives)

    def farthest(end: float, deviations: float) -> np.ndarray:
        inside, outside = ks, np.full_like(ks, end)
        for _ in range(_BISECTIONS):
            middle = (inside + outside) / 2
            is_inside = abs(middle - ks) <= deviations * deviation(middle)
            inside, outside = np.where(is_inside, middle, inside), np.where(is_inside, outside, middle)
        return np.where(np.isnan(ks), np.nan, outside)

    return farthest(0, np.sqrt(-2 * np.log(tail))), farthest(1, critical_value(tail))


def _central_moment(resampled: np.ndarray, power: int) -> np.ndarray:
    counts = np.count_nonzero(~np.isnan(resampled), axis=1)
    centred = resampled - (np.nansum(resampled, axis=1) / counts)[:, None]
    return np.asarray(np.nansum(centred * centred * (centred if power == 3 else 1), axis=1) / counts)


def skewness(resampled: np.ndarray) -> np.ndarray:
    """Of each row's defined values; 0 where they differ only by rounding."""
    size = np.fmax.reduce(abs(resampled), axis=1)[:, None]
    variance, third = (_central_moment(resampled / size, power) for power in (2, 3))
    return np.where(variance > ROUNDING_SLACK**2, third / variance**1.5, 0)


def without_bias(resampled: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the resampled values, moved where they lie clearly to one side of the value, and where that is.

    The value then lies about as far from the truth as they lie from it, so they are moved by twice that.
    """
    counts = np.count_nonzero(~np.isnan(resampled), axis=1)
    bias = np.nansum(resampled - values[:, None], axis=1) / counts
    allowed = np.sqrt(_central_moment(resampled, 2)) * (_HARMLESS_BIAS + 3 / np.sqrt(counts))
    is_biased = (abs(bias) > allowed + ROUNDING_SLACK * np.maximum(abs(values), 1)) & (counts > 1)
    return resampled - np.where(is_biased, 2 * bias, 0)[:, None], is_biased


def percentiles(resampled: np.ndarray, tail: float) -> Bounds:
    """Of each row's defined values, interpolated as numpy's quantile is. Its nanquantile loops in Python."""
    ordered = np.sort(resampled, axis=1)
    last = np.maximum(np.count_nonzero(~np.isnan(resampled), axis=1) - 1, 0)
    places, at = np.arange(len(ordered)), last * np.array([[tail], [1 - tail]])
    below, above = ordered[places, np.floor(at).astype(int)], ordered[places, np.ceil(at).astype(int)]
    lower, upper = np.where(below == above, below, below + (above - below) * (at % 1))
    return lower, upper


def widened(bounds: Bounds, lower: np.ndarray, upper: np.ndarray) -> Bounds:
    return np.minimum(bounds[0], lower), np.maximum(bounds[1], upper)


def holm(p_values: np.ndarray) -> np.ndarray:
    """The family is all the defined values."""
    flat, adjusted = p_values.ravel(), np.full(p_values.size, np.nan)
    order = flat.argsort(kind="stable")[: np.count_nonzero(~np.isnan(flat))]
    adjusted[order] = np.minimum(np.maximum.accumulate(flat[order] * np.arange(len(order), 0, -1)), 1)
    return adjusted.reshape(p_values.shape)

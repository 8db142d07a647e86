"""The formulas of intervals and p-values.

Each takes and returns arrays with a value per place, and NaN where it is undefined. `resampled` is always
[place][resample], and `tail` is the chance on each side of an interval, such as 0.025.
"""

from types import ModuleType

import numpy as np

from gpueval.tallies.tally import ROUNDING_SLACK
from gpueval.type_names import Values

Bounds = tuple[np.ndarray, np.ndarray]  # the lower and the upper ends

_BISECTIONS = 50
_HARMLESS_BIAS = 0.3  # in standard deviations


def _special() -> ModuleType:
    from scipy import special  # it takes a tenth of a second, which a call without intervals should not pay

    return special


def critical_value(tail: Values, degrees: np.ndarray | None = None) -> Values:
    """Return the value that a normal variable exceeds with the chance `tail`; with `degrees`, Student's t."""
    return -(_special().ndtri(tail) if degrees is None else _special().stdtrit(degrees, tail))


def two_sided_p(statistic: np.ndarray, degrees: np.ndarray | None) -> np.ndarray:
    """Return the p-value of a normal statistic or, with degrees of freedom, of Student's t."""
    below = -abs(statistic)
    return 2 * (_special().ndtr(below) if degrees is None else _special().stdtr(degrees, below))


def expanded_tail(tail: float, degrees: np.ndarray, factor: np.ndarray) -> np.ndarray:
    """Return the tail of resampled values that makes their interval as wide as Student's.

    Plain percentiles act as a normal quantile would, on a variance that lacks its small-sample `factor`.
    """
    return two_sided_p(np.sqrt(factor) * critical_value(tail, degrees), None) / 2


def skewed_margins(critical: Values, skewness: np.ndarray) -> Bounds:
    """Return how many standard errors an interval reaches below its value, and how many above.

    A sample that lacks the far values of a skewed distribution has too small an error as well. So the end on
    that side moves out, by the first term of Cornish and Fisher's series for Student's statistic.
    """
    shift = np.nan_to_num(skewness) * (2 * critical**2 + 1) / 6
    return critical + np.maximum(-shift, 0), critical + np.maximum(shift, 0)


def skewed_tails(tail: Values, skewness: np.ndarray) -> Bounds:
    """Return the lower and the upper tail at which resampled values reach as far as `skewed_margins`."""
    critical = critical_value(tail)
    shift = skewness * (critical**2 + 2) / 6  # their own skewness supplies the rest
    return _special().ndtr(-critical - np.maximum(-shift, 0)), _special().ndtr(
        -critical - np.maximum(shift, 0)
    )


def expanded_p(p_value: np.ndarray, degrees: np.ndarray, factor: np.ndarray) -> np.ndarray:
    """Return the bootstrap's p-value that agrees with the intervals of `expanded_tail`."""
    return two_sided_p(critical_value(p_value / 2) / np.sqrt(factor), degrees)


def wilson(share: np.ndarray, trials: np.ndarray, tail: float, degrees: np.ndarray | None = None) -> Bounds:
    """Return Wilson's score interval for a proportion. With `degrees`, it takes Student's quantile."""
    spread = critical_value(tail, degrees) ** 2 / trials
    margin = np.sqrt(spread * (share * (1 - share) + spread / 4))
    centre_plus_margin = share + spread / 2 + margin
    lower = share * share / centre_plus_margin  # the usual form cancels for a small share
    return lower, np.where(share == 1, 1, centre_plus_margin / (1 + spread))


def effective_trials(
    share: np.ndarray, weight: np.ndarray, hit_squares: np.ndarray, squares: np.ndarray
) -> np.ndarray:
    """Return how many unweighted trials would give a weighted share its linearised variance.

    `weight` is the sum of the weights, `squares` that of their squares, and `hit_squares` the same for the
    hits alone. Where the variance is zero, the result is Kish's effective sample size.
    """
    spread = (1 - share) ** 2 * hit_squares + share**2 * (squares - hit_squares)
    is_mixed = (share > 0) & (share < 1) & (spread > 0)
    return weight * weight * np.where(is_mixed, share * (1 - share) / spread, 1 / squares)


def mcnemar_p(fewer: np.ndarray, disagreements: np.ndarray) -> np.ndarray:
    """Return McNemar's exact p-value: twice the binomial chance of a split at least this uneven.

    Only one of two models is right on `disagreements` rows, and the worse model has `fewer` of them.
    """
    tail = _special().betainc(np.maximum(disagreements - fewer, 1), fewer + 1, 0.5)
    return np.where(2 * fewer + 1 >= disagreements, 1, 2 * tail)


def ks_bounds(ks: np.ndarray, positives: np.ndarray, negatives: np.ndarray, tail: float) -> Bounds:
    """Return bounds on the true KS that hold whatever the two distributions are, from the classes' sizes.

    The observed gap can fall short of the true one only by the noise at the best threshold. It can exceed it
    by the noise at any threshold, and a Brownian bridge passes c deviations with the chance exp(-c² / 2).
    As in Wilson's interval, the noise is that of the true value.
    """

    def deviation(gap: np.ndarray) -> np.ndarray:
        """Return the standard deviation of TPR - FPR, at the noisiest pair of rates that differ by `gap`."""
        fpr = (0.5 - gap * negatives / (positives + negatives)).clip(0, 1 - gap)
        tpr = np.minimum(gap + fpr, 1)
        return np.sqrt(tpr * (1 - tpr) / positives + fpr * (1 - fpr) / negatives)

    def farthest(end: float, deviations: Values) -> np.ndarray:
        """Bisect towards `end` for the last true value that is within so many deviations of `ks`."""
        inside, outside = ks, np.full_like(ks, end)
        for _ in range(_BISECTIONS):
            middle = (inside + outside) / 2
            is_inside = abs(middle - ks) <= deviations * deviation(middle)
            inside = np.where(is_inside, middle, inside)
            outside = np.where(is_inside, outside, middle)
        return np.where(np.isnan(ks), np.nan, outside)

    return farthest(0, np.sqrt(-2 * np.log(tail))), farthest(1, critical_value(tail))


def _central_moment(resampled: np.ndarray, power: int) -> np.ndarray:
    """Return the second or the third central moment of each place's defined values."""
    counts = np.count_nonzero(~np.isnan(resampled), axis=1)
    centred = resampled - (np.nansum(resampled, axis=1) / counts)[:, None]
    powers = centred * centred * centred if power == 3 else centred * centred
    return np.asarray(np.nansum(powers, axis=1) / counts)


def skewness(resampled: np.ndarray) -> np.ndarray:
    """Return the skewness of each place's defined values, or 0 where they differ only by rounding."""
    scaled = resampled / np.fmax.reduce(abs(resampled), axis=1)[:, None]
    variance, third_moment = _central_moment(scaled, 2), _central_moment(scaled, 3)
    return np.where(variance > ROUNDING_SLACK**2, third_moment / variance**1.5, 0)


def without_bias(resampled: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the resampled values with any clear bias taken out, and a mask of the places that had one.

    Where they lie clearly to one side of the value, the value lies about as far from the truth. They are
    therefore moved back by twice the bias.
    """
    counts = np.count_nonzero(~np.isnan(resampled), axis=1)
    bias = np.nansum(resampled - values[:, None], axis=1) / counts
    allowed = np.sqrt(_central_moment(resampled, 2)) * (_HARMLESS_BIAS + 3 / np.sqrt(counts))
    is_biased = (abs(bias) > allowed + ROUNDING_SLACK * np.maximum(abs(values), 1)) & (counts > 1)
    return resampled - np.where(is_biased, 2 * bias, 0)[:, None], is_biased


def percentiles(resampled: np.ndarray, tail: Values, upper_tail: Values | None = None) -> Bounds:
    """Return the quantiles `tail` and `1 - tail` of each place's defined values, or NaN where `tail` is.

    The upper end may have a tail of its own. They are interpolated as in numpy's `quantile`. Its
    `nanquantile` is not used, since that loops in Python.
    """
    shares = [tail, 1 - (tail if upper_tail is None else upper_tail)]
    ordered = np.sort(resampled, axis=1)
    places = np.arange(len(ordered))
    last = np.maximum(np.count_nonzero(~np.isnan(resampled), axis=1) - 1, 0)
    positions = last * np.nan_to_num(shares).reshape(2, -1)
    below = ordered[places, np.floor(positions).astype(int)]
    above = ordered[places, np.ceil(positions).astype(int)]
    lower, upper = np.where(below == above, below, below + (above - below) * (positions % 1))
    return np.where(np.isnan(tail), np.nan, lower), np.where(np.isnan(tail), np.nan, upper)


def widened_to_hold(bounds: Bounds, values: np.ndarray) -> Bounds:
    return np.minimum(bounds[0], values), np.maximum(bounds[1], values)


def holm(p_values: np.ndarray) -> np.ndarray:
    """Return the p-values adjusted by Holm's method. All those that are defined form one family of tests."""
    flat, adjusted = p_values.ravel(), np.full(p_values.size, np.nan)
    order = flat.argsort(kind="stable")[: np.count_nonzero(~np.isnan(flat))]
    adjusted[order] = np.minimum(np.maximum.accumulate(flat[order] * np.arange(len(order), 0, -1)), 1)
    return adjusted.reshape(p_values.shape)

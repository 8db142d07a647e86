"""`Cutoff`: the result of a search for the best threshold, and the same as arrays for many segments."""

from typing import NamedTuple

import numpy as np

from gpueval.formulas.count_ratios import Counts
from gpueval.tallies.class_counts import ClassCounts
from gpueval.tallies.confusion import Confusion
from gpueval.tallies.tally import Origin


class Cutoff(NamedTuple):
    """The best threshold, as `best_threshold` and `Sweep.best` return it. It is a named tuple.

    Attributes:
        threshold: An observed score, or `inf` if it is best to flag no row. A row is flagged, which means
            predicted positive, when `score >= threshold`.
        value: The value of the objective at that threshold.
        confusion: The `Confusion` at that threshold.

    >>> cutoff = best_threshold([0, 1, 0, 1], [0.1, 0.4, 0.6, 0.9], "f1")
    >>> cutoff.threshold, cutoff.value, cutoff.confusion.fp
    (0.4, 0.8, 1)
    """

    threshold: float
    value: float
    confusion: Confusion


class CutoffSeries(NamedTuple):
    """One model's best thresholds in several sets of rows. A set that has none has NaN and a reason."""

    thresholds: np.ndarray  # Python's numbers, since an integer score may not fit in a float
    values: np.ndarray
    counts: np.ndarray  # [tp, fp, fn, tn][set]; integers, unless the rows are weighted
    reasons: np.ndarray

    @classmethod
    def empty(cls, size: int, is_weighted: bool) -> "CutoffSeries":
        counts = np.zeros((len(Counts._fields), size), float if is_weighted else np.int64)
        return cls(np.full(size, np.nan, object), np.full(size, np.nan), counts, np.full(size, None))

    def put(self, at: int, found: Cutoff | str) -> None:
        """Store a cutoff, or the reason why there is none."""
        if isinstance(found, str):
            self.thresholds[at], self.values[at], self.reasons[at] = np.nan, np.nan, found
            return
        self.thresholds[at], self.values[at], self.reasons[at] = found.threshold, found.value, None
        self.counts[:, at] = [getattr(found.confusion, cell) for cell in Counts._fields]

    def followed_by(self, other: "CutoffSeries") -> "CutoffSeries":
        return CutoffSeries(*(np.concatenate(pair, axis=-1) for pair in zip(self, other)))


def confusions_of(counts: np.ndarray) -> Confusion:
    """Return the tally of `CutoffSeries.counts`, whose metrics are arrays."""
    return Confusion(ClassCounts.of_positive(Counts(*counts.astype(float))), [0, 1], 1, Origin("cpu", 0))

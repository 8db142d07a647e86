"""`Cutoff`: the result of a search for the best threshold."""

from typing import NamedTuple

from gpueval.tallies.confusion import Confusion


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

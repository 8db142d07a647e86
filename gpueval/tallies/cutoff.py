"""`Cutoff`: the result of a search for the best threshold."""

from typing import NamedTuple

from gpueval.tallies.confusion import Confusion


class Cutoff(NamedTuple):
    """The best threshold, as `best_threshold` and `Sweep.best` return it."""

    threshold: float  # an observed score, or inf for flagging nobody
    value: float  # of the objective
    confusion: Confusion

"""The `Calibration` tally: how well predicted probabilities match what happened."""

from typing import Any, NamedTuple

import numpy as np

from gpueval.archive import State
from gpueval.exceptions import InputError
from gpueval.tallies.elementwise import Outcome, ratio
from gpueval.tallies.labels import TwoClasses
from gpueval.tallies.registry import NO_ROWS, NON_NEGATIVE, UNIT, metric
from gpueval.tallies.tally import Origin, Tally

DEFAULT_BINS = 10


class LossSums(NamedTuple):
    """Weighted sums over the rows."""

    weight: float
    log_loss: float
    brier: float


class Bins(NamedTuple):
    """Weighted sums per bin of the positive class's probability."""

    negatives: np.ndarray
    positives: np.ndarray
    probability: np.ndarray


class CalibrationCurve(NamedTuple):
    """One point per bin that holds a row."""

    observed: np.ndarray  # the share of positives
    predicted: np.ndarray  # the mean probability
    weight: np.ndarray  # the rows, or their total weight


class Calibration(Tally):
    """Losses and bins of predicted probabilities, as `calibration` returns them."""

    def __init__(self, sums: LossSums, bins: Bins | None, classes: TwoClasses | None, origin: Origin) -> None:
        # Probabilities of several classes, which only reports use, have losses but no bins.
        self._sums, self._bins, self._classes, self._origin = sums, bins, classes, origin

    def _joined(self, other: "Calibration", origin: Origin) -> "Calibration":
        assert self._bins and other._bins and self._classes and other._classes
        ours, theirs = len(self._bins.positives), len(other._bins.positives)
        if ours != theirs:
            raise InputError(f"cannot add a tally of {ours} bins to one of {theirs} bins")
        sums = LossSums(*(left + right for left, right in zip(self._sums, other._sums)))
        bins = Bins(*(left + right for left, right in zip(self._bins, other._bins)))
        return Calibration(sums, bins, self._classes.joined(other._classes), origin)

    def plot(self, *, ax: Any = None, label: str | None = None) -> Any:
        """The reliability diagram. Returns the matplotlib axes."""
        from gpueval.render.charts import plot_calibration

        return plot_calibration(self, ax, label)

    def _state(self) -> State:
        assert self._bins and self._classes
        return self._classes._asdict() | self._sums._asdict() | self._bins._asdict()

    @metric("lower", NON_NEGATIVE)
    def log_loss(self) -> Outcome:
        """Mean of -log(the probability given to the true class), clipped at the float type's epsilon."""
        return ratio(self._sums.log_loss, self._sums.weight, NO_ROWS)

    @metric("lower", (0, 2))
    def brier(self) -> Outcome:
        """Mean of (p - y)²; with more than two classes, summed over the classes."""
        return ratio(self._sums.brier, self._sums.weight, NO_ROWS)

    @metric("lower", UNIT)
    def ece(self) -> Outcome:
        """The mean, over rows, of the gap in their bin between mean probability and share of positives."""
        if self._bins is None:
            return ratio(self._sums.weight * 0, self._sums.weight * 0, "it needs two classes")
        return ratio(
            np.abs(self._bins.probability - self._bins.positives).sum(axis=-1), self._sums.weight, NO_ROWS
        )

    def curve(self) -> CalibrationCurve:
        """The reliability diagram. Bins are equally wide, and one holds its upper edge."""
        assert self._bins, "tallies without bins are not handed out"
        negatives, positives, probability = self._bins
        filled = negatives + positives > 0
        weight = (negatives + positives)[filled]
        return CalibrationCurve(
            positives[filled] / weight, np.minimum(probability[filled] / weight, 1), weight
        )

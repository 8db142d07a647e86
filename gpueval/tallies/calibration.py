"""The `Calibration` tally: how well predicted probabilities match what happened."""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gpueval.archive import State
from gpueval.exceptions import InputError
from gpueval.formulas.elementwise import Measurement, ratio
from gpueval.formulas.registry import NO_ROWS, NON_NEGATIVE, UNIT, metric
from gpueval.formulas.sums import Sums
from gpueval.plots.charts import plot_calibration
from gpueval.tallies.calibration_terms import GAPS
from gpueval.tallies.labels import TwoClasses
from gpueval.tallies.tally import Origin, Tally

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Bins(NamedTuple):
    """Weighted sums per bin of the positive class's probability."""

    negatives: np.ndarray
    positives: np.ndarray
    probability: np.ndarray


class CalibrationCurve(NamedTuple):
    """The reliability diagram, as `Calibration.curve` returns it. It has a point per bin that holds a row.

    Attributes:
        observed: The share of positives in each bin.
        predicted: The mean probability in each bin.
        weight: The number of rows in each bin, or their total weight.
    """

    observed: np.ndarray
    predicted: np.ndarray
    weight: np.ndarray


class Calibration(Tally):
    """The losses and the bins of predicted probabilities, as `calibration` returns them.

    Each metric is an attribute. In the formulas, p is the probability of the positive class, and y is 1 for a
    positive row and 0 for a negative one. Every mean is weighted if the rows are. `a + b` returns the tally
    of the rows of both, which must have the same bins and the same positive class.

    >>> tally = calibration([0, 0, 1, 1], [0.25, 0.75, 0.75, 0.75], bins=2)
    >>> tally.brier, tally.ece
    (0.1875, 0.125)
    """

    _edges: np.ndarray | None = None  # an earlier pickle has none

    def __init__(
        self,
        sums: Sums,
        origin: Origin,
        bins: Bins | None = None,
        classes: TwoClasses | None = None,
        edges: np.ndarray | None = None,
    ) -> None:
        # A tally that is made for a report has only the sums of `probability_terms`, and no bins or classes.
        self._sums = sums
        self._bins = bins
        self._classes = classes
        self._origin = origin
        self._edges = edges  # those between the bins, or None if the bins are equally wide

    @property
    def edges(self) -> np.ndarray:
        """An array of the edges of the bins, from 0 to 1. Pass it as `bins` to bin other rows alike."""
        assert self._bins, "tallies without bins are not handed out"
        return (
            np.linspace(0, 1, len(self._bins.positives) + 1)
            if self._edges is None
            else np.r_[0, self._edges, 1]
        )

    def _joined(self, other: "Calibration", origin: Origin) -> "Calibration":
        assert self._bins and other._bins and self._classes and other._classes
        ours, theirs = len(self._bins.positives), len(other._bins.positives)
        if ours != theirs:
            raise InputError(f"cannot add a tally of {ours} bins to one of {theirs} bins", option="bins")
        if not np.array_equal(self.edges, other.edges):
            raise InputError("cannot add tallies whose bins have different edges", option="bins")
        bins = Bins(*(left + right for left, right in zip(self._bins, other._bins)))
        return Calibration(
            self._sums.joined(other._sums), origin, bins, self._classes.joined(other._classes), self._edges
        )

    def plot(self, *, ax: "Axes | None" = None, label: str | None = None) -> "Axes":
        """Draw the reliability diagram, with the ECE in its legend. This needs the `plot` extra.

        Args:
            ax: The matplotlib axes to draw on. By default, a new figure is made.
            label: The model's name, for the legend.

        Returns:
            The matplotlib axes.
        """
        curve = self.curve()
        return plot_calibration(
            curve.predicted, curve.observed, Calibration.ece.measure(self).value, ax, label
        )

    def _state(self) -> State:
        assert self._bins and self._classes
        return (
            self._classes._asdict()
            | self._bins._asdict()
            | {"sums": self._sums.state(), "edges": self._edges}
        )

    @metric("lower", NON_NEGATIVE, is_mean=True)
    def log_loss(self) -> Measurement:
        """The mean of -log(the probability of the true class), as a float. Lower is better.

        Probabilities are first clipped to lie one epsilon inside 0 and 1. The epsilon is that of float64, or
        that of float32 for float32 and narrower types. Logits are not clipped.
        """
        return ratio(self._sums["log_loss"], self._sums.weight, NO_ROWS)

    @metric("lower", (1, math.inf))
    def perplexity(self) -> Measurement:
        """exp(log_loss), as a float of at least 1. Lower is better.

        A model that spreads its probability evenly over n classes has the perplexity n.
        """
        log_loss, reason = Calibration.log_loss.measure(self)
        with np.errstate(over="ignore"):
            return Measurement(np.exp(log_loss), reason)

    @metric("lower", (0, 2), is_mean=True)
    def brier(self) -> Measurement:
        """The Brier score: the mean of (p - y)², as a float from 0 to 1. Lower is better.

        For a matrix of probabilities in `evaluate`, it is summed over the classes, and is at most 2.
        """
        return ratio(self._sums["brier"], self._sums.weight, NO_ROWS)

    @metric("lower", UNIT)
    def ece(self) -> Measurement:
        """The expected calibration error, as a float from 0 to 1. Lower is better.

        It is the mean over the rows of |mean p - share of positives| in the row's bin. For a matrix in
        `evaluate`, p is the probability of the top class, and a row is positive if that class is right.
        """
        sums = self._sums
        gaps = self._bins.probability - self._bins.positives if self._bins else [sums[name] for name in GAPS]
        return ratio(np.abs(gaps).sum(axis=0), sums.weight, NO_ROWS)

    def curve(self) -> CalibrationCurve:
        """Return the points of the reliability diagram. Each bin holds its upper edge.

        Returns:
            A named tuple of three arrays, with a value per bin that holds a row: `observed` (the share of
            positives), `predicted` (the mean probability) and `weight` (the rows, or their total weight).

        >>> curve = calibration([0, 0, 1, 1], [0.25, 0.75, 0.75, 0.25], bins=2).curve()
        >>> curve.predicted.tolist(), curve.observed.tolist()
        ([0.25, 0.75], [0.5, 0.5])
        """
        assert self._bins, "tallies without bins are not handed out"
        negatives, positives, probability = self._bins
        filled = negatives + positives > 0
        weight = (negatives + positives)[filled]
        return CalibrationCurve(
            positives[filled] / weight, np.minimum(probability[filled] / weight, 1), weight
        )

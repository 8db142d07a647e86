"""The `Calibration` tally: how well predicted probabilities match what happened."""

from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from gpueval.archive import State
from gpueval.columns.number_types import NumberType, lowest_flagged
from gpueval.exceptions import InputError
from gpueval.formulas.elementwise import Measurement, ratio
from gpueval.formulas.registry import NO_ROWS, NON_NEGATIVE, UNIT, metric
from gpueval.formulas.sums import Sums, Term
from gpueval.tallies.labels import TwoClasses
from gpueval.tallies.tally import Origin, Tally

DEFAULT_BINS = 10
FLOAT32_EPSILON = 2.0**-23
GAPS = [f"gap {index}" for index in range(DEFAULT_BINS)]  # the names of the sums of p - y in each bin


def clip_of(scores: NumberType) -> float:
    """How near 0 and 1 log loss lets a probability be: its type's epsilon, but at most float32's.

    That of bfloat16 is 1/128, which would lift every probability of a model with a thousand classes.
    """
    return min(scores.epsilon, FLOAT32_EPSILON)


@cache
def probability_terms(scores: NumberType, is_matrix: bool) -> dict[str, list[Term]]:
    """Return the terms of each metric. They depend on the type of the probabilities.

    With two classes, y is 1 or 0, and p is the probability of 1. Of a matrix, a kernel gives the true class's
    probability as p, and in place of y the sum of the squares of the other classes' probabilities.
    """

    def log_loss(y: Any, p: Any) -> Any:
        chance = p if is_matrix else np.where(y, p, 1 - p)
        return -np.log(np.clip(chance, clip_of(scores), 1 - clip_of(scores)))

    def gap(name: str, low: float, high: float) -> Term:
        return Term(name, lambda y, p: np.where((low < p) & (p <= high), p - y, 0))

    inner = np.linspace(0, 1, DEFAULT_BINS + 1)[1:-1].tolist()
    edges = [
        -1,
        *(float(lowest_flagged(edge, scores) or 0) if scores.kind == "f" else edge for edge in inner),
        1,
    ]
    return {
        "log_loss": [Term("log_loss", log_loss)],
        "brier": [Term("brier", lambda y, p: y + (1 - p) ** 2 if is_matrix else (p - y) ** 2)],
        "ece": [] if is_matrix else [gap(name, *ends) for name, ends in zip(GAPS, pairwise(edges))],
    }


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

    def __init__(
        self, sums: Sums, origin: Origin, bins: Bins | None = None, classes: TwoClasses | None = None
    ) -> None:
        # Those that only reports use have no bins, and only the sums of `probability_terms`.
        self._sums, self._bins, self._classes, self._origin = sums, bins, classes, origin

    def _joined(self, other: "Calibration", origin: Origin) -> "Calibration":
        assert self._bins and other._bins and self._classes and other._classes
        ours, theirs = len(self._bins.positives), len(other._bins.positives)
        if ours != theirs:
            raise InputError(f"cannot add a tally of {ours} bins to one of {theirs} bins")
        bins = Bins(*(left + right for left, right in zip(self._bins, other._bins)))
        return Calibration(self._sums.joined(other._sums), origin, bins, self._classes.joined(other._classes))

    def plot(self, *, ax: Any = None, label: str | None = None) -> Any:
        """The reliability diagram. Returns the matplotlib axes."""
        from gpueval.plots.charts import plot_calibration

        return plot_calibration(self, ax, label)

    def _state(self) -> State:
        assert self._bins and self._classes
        return self._classes._asdict() | self._bins._asdict() | {"sums": self._sums.state()}

    @metric("lower", NON_NEGATIVE, is_mean=True)
    def log_loss(self) -> Measurement:
        """Mean of -log(the true class's probability), clipped at float64's or float32's epsilon."""
        return ratio(self._sums["log_loss"], self._sums.weight, NO_ROWS)

    @metric("lower", (0, 2), is_mean=True)
    def brier(self) -> Measurement:
        """Mean of (p - y)²; with more than two classes, summed over the classes."""
        return ratio(self._sums["brier"], self._sums.weight, NO_ROWS)

    @metric("lower", UNIT)
    def ece(self) -> Measurement:
        """The mean, over rows, of the gap in their bin between mean probability and share of positives."""
        sums = self._sums
        if self._bins is None and GAPS[0] not in sums:
            return ratio(sums.weight * 0, sums.weight * 0, "it needs two classes")
        gaps = self._bins.probability - self._bins.positives if self._bins else [sums[name] for name in GAPS]
        return ratio(np.abs(gaps).sum(axis=0), sums.weight, NO_ROWS)

    def curve(self) -> CalibrationCurve:
        """The reliability diagram. Bins are equally wide, and one holds its upper edge."""
        assert self._bins, "tallies without bins are not handed out"
        negatives, positives, probability = self._bins
        filled = negatives + positives > 0
        weight = (negatives + positives)[filled]
        return CalibrationCurve(
            positives[filled] / weight, np.minimum(probability[filled] / weight, 1), weight
        )

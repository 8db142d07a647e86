"""The `Sweep` tally: ranking metrics and curves from the counts at every distinct score."""

import math
from bisect import bisect_left
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from gpueval.archive import State
from gpueval.columns.number_types import lowest_flagged
from gpueval.exceptions import InputError, UndefinedMetricWarning, warn_caller
from gpueval.formulas import count_ratios
from gpueval.formulas.count_ratios import Counts, Fraction
from gpueval.formulas.elementwise import (
    Measurement,
    choose,
    ratio,
)
from gpueval.formulas.registry import NO_ROWS, SIGNED_UNIT, UNIT, metric
from gpueval.lazy import cached_property
from gpueval.tallies.confusion import Confusion
from gpueval.tallies.cutoff import Cutoff
from gpueval.tallies.labels import TwoClasses
from gpueval.tallies.ranking import Ranking, RankSums, StepTable
from gpueval.tallies.tally import Origin, Tally, read_only, unit_scale
from gpueval.tallies.threshold_search import ThresholdSearch


class RocCurve(NamedTuple):
    fpr: np.ndarray
    tpr: np.ndarray
    thresholds: np.ndarray


class PrecisionRecallCurve(NamedTuple):
    precision: np.ndarray
    recall: np.ndarray
    thresholds: np.ndarray


class GainCurve(NamedTuple):
    predicted_positive_rate: np.ndarray
    tpr: np.ndarray
    thresholds: np.ndarray


class GainsTable(NamedTuple):
    """A value per group. Rows are weighted."""

    share: np.ndarray  # of all rows, in this group and those above it
    threshold: np.ndarray  # the group's lowest score
    rows: np.ndarray
    positives: np.ndarray
    rate: np.ndarray  # positives / rows
    lift: np.ndarray  # rate / the rate of all rows
    gain: np.ndarray  # the share of all positives, in this group and those above it
    cumulative_lift: np.ndarray  # gain / share


_MOST_GROUPS = 1_000_000


class Sweep(Tally):
    """Positives and negatives at every distinct score, as `sweep` returns them.

    A row is flagged at a threshold when `score >= threshold`.
    """

    def __init__(self, ranking: Ranking, classes: TwoClasses, origin: Origin) -> None:
        self._ranking, self._classes, self._origin = ranking, classes, origin

    def _joined(self, other: "Sweep", origin: Origin) -> "Sweep":
        classes = self._classes.joined(other._classes)
        return Sweep(self._ranking.joined(other._ranking), classes, origin)

    def _state(self) -> State:
        return self._classes._asdict() | {"score_type": self._ranking.score_type.name} | self._table._asdict()

    @cached_property
    def _sums(self) -> RankSums:
        return self._ranking.sums()

    @cached_property
    def _twice_area(self) -> float:
        ranking = self._ranking
        if (pairs := ranking.twice_pairs_won()) is None:
            return self._sums.twice_area
        return pairs * unit_scale(ranking.positives) * unit_scale(ranking.negatives)

    @cached_property
    def _table(self) -> StepTable:
        return self._ranking.table()

    @property
    def thresholds(self) -> np.ndarray:
        """The distinct scores, descending, in the scores' own type."""
        return read_only(self._table.thresholds)

    @property
    def tp(self) -> np.ndarray:
        """The positives with `score >= threshold`, for each of `thresholds`."""
        return read_only(self._table.tp)

    @property
    def fp(self) -> np.ndarray:
        """The negatives with `score >= threshold`, for each of `thresholds`."""
        return read_only(self._table.fp)

    def _lacking_class(self) -> Any:
        """The reason for a value that needs both classes to be undefined, where it is."""
        positives, negatives = self._ranking.positives, self._ranking.negatives
        return choose(
            positives > 0, "no row is negative", choose(negatives > 0, "no row is positive", NO_ROWS)
        )

    @property
    def _pairs(self) -> float:
        """Positives times negatives, in the units of `RankSums`."""
        positives, negatives = self._ranking.positives, self._ranking.negatives
        return (positives * unit_scale(positives)) * (negatives * unit_scale(negatives))

    @metric("higher", UNIT)
    def roc_auc(self) -> Measurement:
        """The chance that a positive outscores a negative, a tie counting half."""
        return ratio(self._twice_area, 2 * self._pairs, self._lacking_class())

    @metric("higher", SIGNED_UNIT)
    def gini(self) -> Measurement:
        """2 · roc_auc - 1."""
        return ratio(self._twice_area - self._pairs, self._pairs, self._lacking_class())

    @metric("higher", UNIT)
    def ks(self) -> Measurement:
        """The largest |TPR - FPR| at any threshold."""
        return ratio(self._sums.widest_gap, self._pairs, self._lacking_class())

    @metric("higher", UNIT)
    def average_precision(self) -> Measurement:
        """The precision at each threshold, weighted by the recall gained there."""
        positives = self._ranking.positives
        return ratio(self._sums.precision, positives * unit_scale(positives), self._lacking_class())

    @metric("higher", UNIT, parameter="max_fpr")
    def partial_auc(self, max_fpr: float) -> Measurement:
        """The area up to `max_fpr`, standardised so that chance is 0.5 and perfection 1."""
        if not isinstance(max_fpr, Real) or not 0 < max_fpr <= 1:
            raise InputError(f"max_fpr must be above 0 and at most 1, not {max_fpr!r}")
        limit = float(max_fpr)
        twice_area = self._ranking.twice_area_until(limit * self._ranking.negatives)
        area, reason = ratio(twice_area, 2 * self._pairs, self._lacking_class())
        return Measurement(standardised_area(area, limit), reason)

    def roc_curve(self) -> RocCurve:
        """A point per threshold, after the point (0, 0) at threshold `inf`."""
        counts, thresholds = self._curve_points()
        return RocCurve(
            _rates(count_ratios.FPR, counts, "fpr"), _rates(count_ratios.RECALL, counts, "tpr"), thresholds
        )

    def precision_recall_curve(self) -> PrecisionRecallCurve:
        """A point per threshold. There is none for `inf`, where precision is undefined."""
        counts = self._counts(self._table.tp, self._table.fp)
        precision = _rates(count_ratios.PRECISION, counts, "precision")
        return PrecisionRecallCurve(precision, _rates(count_ratios.RECALL, counts, "recall"), self.thresholds)

    def gain_curve(self) -> GainCurve:
        """The share of positives found against the share of rows flagged, from (0, 0) at `inf`."""
        counts, thresholds = self._curve_points()
        flagged = _rates(count_ratios.PREDICTED_POSITIVE_RATE, counts, "predicted_positive_rate")
        return GainCurve(flagged, _rates(count_ratios.RECALL, counts, "tpr"), thresholds)

    def at(self, threshold: Any) -> Any:
        """The `Confusion` when `score >= threshold` is flagged; a list of them for a list of thresholds."""
        if np.ndim(threshold):
            return [self.at(one) for one in threshold]
        lowest: Any = lowest_flagged(threshold, self._ranking.score_type)
        if lowest is not None and hasattr(self._ranking, "counts_at"):  # its table may not fit in memory
            return self._confusion(*self._ranking.counts_at(lowest))
        thresholds, tp, fp = self._table
        steps = 0 if lowest is None else len(thresholds) - bisect_left(thresholds[::-1], lowest)
        return self._confusion(tp[steps - 1], fp[steps - 1]) if steps else self._confusion(0, 0)

    def best(
        self,
        objective: Any = "f1",
        *,
        at_least: Any = None,
        at_most: Any = None,
        fp_cost: float = 0,
        fn_cost: float = 0,
        tp_cost: float = 0,
        tn_cost: float = 0,
    ) -> Cutoff:
        """As `best_threshold`, on rows that are sorted already. Each cost is one number."""
        costs = Counts(tp_cost, fp_cost, fn_cost, tn_cost)
        return ThresholdSearch(
            objective, at_least, at_most, Counts(*(math.nan if one is None else one for one in costs))
        ).best(self)

    def gains_table(self, groups: int = 10) -> GainsTable:
        """Lift and gains in equal groups of rows, deciles by default, from the highest scores down.

        Rows that tie across the edge of a group are shared out in proportion.
        """
        if not isinstance(groups, Integral) or not 1 <= groups <= _MOST_GROUPS:
            raise InputError(f"groups must be a whole number from 1 to {_MOST_GROUPS:,}, not {groups!r}")
        thresholds, tp, fp = self._table
        if not len(tp):
            raise InputError("there are no groups, since no rows count")
        flagged, positives, numbers = tp + fp, self._ranking.positives, np.arange(1, groups + 1)
        edges = np.minimum(float(flagged[-1]) * numbers / groups, flagged[-1])
        found = np.interp(edges, np.r_[0, flagged], np.r_[0, tp])
        if not positives:
            warn_caller("lift and gain are undefined (NaN): no row is positive", UndefinedMetricWarning)
        share, gain = numbers / groups, found / (positives or math.nan)
        rows, own = np.full(groups, flagged[-1] / groups), np.diff(found, prepend=0)
        lowest, lift = thresholds[np.searchsorted(flagged, edges)], own / (positives or math.nan) * groups
        return GainsTable(share, lowest, rows, own, own / rows, lift, gain, gain / share)

    def plot(self, kind: str = "roc", *, ax: Any = None, label: str | None = None, **search: Any) -> Any:
        """Draws "roc", "precision_recall", "gains", "threshold" or "cost". Returns the matplotlib axes.

        The last two take the options of `best`, and mark its threshold.
        """
        from gpueval.plots.curves import plot_sweep

        return plot_sweep(self, kind, ax, label, search)

    def _confusion(self, tp: Any, fp: Any) -> Confusion:
        return Confusion._of_two_classes(self._counts(tp, fp), self._classes, self._origin)

    def _counts(self, tp: Any, fp: Any) -> Counts:
        return Counts(tp, fp, self._ranking.positives - tp, self._ranking.negatives - fp)

    def _curve_points(self) -> tuple[Counts, np.ndarray]:
        thresholds, tp, fp = self._table
        nobody = np.array([np.inf], thresholds.dtype if thresholds.dtype.kind == "f" else np.float64)
        counts = self._counts(np.concatenate([[0], tp]), np.concatenate([[0], fp]))
        return counts, np.concatenate([nobody, thresholds])


def standardised_area(area: float, max_fpr: float) -> float:
    chance = max_fpr * max_fpr / 2
    return (1 + (area - chance) / (max_fpr - chance)) / 2


def _rates(fraction: Fraction, counts: Counts, name: str) -> np.ndarray:
    if not len(counts.tp):
        return np.zeros(0)
    rates = count_ratios.along_curve(fraction, counts, Counts(*(values[-1] for values in counts)))
    if np.isnan(rates[-1]):
        warn_caller(f"{name} is undefined (NaN): {fraction.undefined_when}", UndefinedMetricWarning)
    return rates

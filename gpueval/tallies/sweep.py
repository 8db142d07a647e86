"""The `Sweep` tally: ranking metrics and curves from the counts at every distinct score."""

import math
from bisect import bisect_left
from collections.abc import Iterable
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple, SupportsFloat, TypedDict, TypeVar, Unpack, overload

import numpy as np

from gpueval.archive import State
from gpueval.columns.number_types import lowest_flagged
from gpueval.exceptions import InputError, UndefinedMetricWarning, warn_caller
from gpueval.formulas import count_ratios
from gpueval.formulas.count_ratios import Counts, Fraction
from gpueval.formulas.elementwise import Measurement, Reason, choose, explained_where, ratio, undefined_where
from gpueval.formulas.registry import (
    COST,
    NO_ROWS,
    NON_NEGATIVE,
    SIGNED_UNIT,
    UNIT,
    Objective,
    is_cost,
    metric,
)
from gpueval.lazy import cached_property
from gpueval.plots import curves
from gpueval.plots.canvas import axes_or_new
from gpueval.tallies.confusion import Confusion
from gpueval.tallies.cutoff import Cutoff
from gpueval.tallies.labels import TwoClasses
from gpueval.tallies.operating_points import (
    COUNTS,
    END_OF_AREA,
    MAX_FPR,
    MIN_PRECISION,
    MIN_RECALL,
    SHARE,
    K,
    best_point,
    is_above,
    is_below,
    positives_in_top,
)
from gpueval.tallies.ranking import (
    Ranking,
    RankingBySegment,
    RankScalars,
    RankSums,
    SegmentScalars,
    StepTable,
    has_segment_rows,
    has_steps,
)
from gpueval.tallies.tally import ROUNDING_SLACK, Origin, Tally, read_only, unit_scale
from gpueval.tallies.thinned_curves import THRESHOLD_METRICS, thinned_curves_of
from gpueval.tallies.threshold_search import Bounds, ThresholdSearch, listed_options, objective_of
from gpueval.type_names import Values
from gpueval.wording import Option

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_GROUPS = 1_000_000

_Count = TypeVar("_Count", float, np.ndarray)


class RocCurve(NamedTuple):
    """The false and the true positive rate at each threshold, as `Sweep.roc_curve` returns them."""

    fpr: np.ndarray
    tpr: np.ndarray
    thresholds: np.ndarray


class PrecisionRecallCurve(NamedTuple):
    """The precision and the recall at each threshold, as `Sweep.precision_recall_curve` returns them."""

    precision: np.ndarray
    recall: np.ndarray
    thresholds: np.ndarray


class GainCurve(NamedTuple):
    """The shares of rows flagged and of positives found at each threshold, from `Sweep.gain_curve`."""

    predicted_positive_rate: np.ndarray
    tpr: np.ndarray
    thresholds: np.ndarray


class GainsTable(NamedTuple):
    """The columns of a gains table, with a value per group. `Sweep.gains_table` describes them."""

    share: np.ndarray
    threshold: np.ndarray
    rows: np.ndarray
    positives: np.ndarray
    rate: np.ndarray
    lift: np.ndarray
    gain: np.ndarray
    cumulative_lift: np.ndarray


class SearchOptions(TypedDict, total=False):
    """The options of `Sweep.best`, which `Sweep.plot` takes too."""

    objective: Objective
    at_least: Bounds | None
    at_most: Bounds | None
    fp_cost: float
    fn_cost: float
    tp_cost: float
    tn_cost: float


class _ClassesInAMean(TwoClasses):
    """Marks a sweep as one term of a mean over classes, which leaves out a class that the truth lacks."""


class Sweep(Tally):
    """The true and false positives at every distinct score, as `sweep` returns them.

    A row is flagged, which means predicted positive, at a threshold when `score >= threshold`. Each metric is
    an attribute that gives a float, or a method if it takes a parameter. With weights, every count is a sum
    of weights. An undefined metric is NaN, and reading it gives an `UndefinedMetricWarning` with the
    reason. `a + b` returns the tally of the rows of both, which must have the same positive class.

    >>> tally = sweep([0, 0, 1, 1], [0.1, 0.6, 0.4, 0.9])
    >>> tally.roc_auc
    0.75
    >>> tally.thresholds.tolist(), tally.tp.tolist(), tally.fp.tolist()
    ([0.9, 0.6, 0.4, 0.1], [1, 1, 2, 2], [0, 1, 1, 2])
    """

    def __init__(self, ranking: Ranking | SegmentScalars, classes: TwoClasses, origin: Origin) -> None:
        # With totals by segment or by resample, a sweep has only its metrics, and each is an array.
        self._ranking = ranking
        self._classes = classes
        self._origin = origin

    @property
    def _whole_ranking(self) -> Ranking:
        """The ranking of a sweep of all rows."""
        assert has_steps(self._ranking), "sweeps by segment are not handed out"
        return self._ranking

    @property
    def _segment_ranking(self) -> RankingBySegment:
        """The ranking of a sweep by segment whose rows are in memory."""
        assert has_segment_rows(self._ranking), "this sweep does not hold rows by segment"
        return self._ranking

    def _in_a_mean(self) -> "Sweep":
        return Sweep(self._ranking, _ClassesInAMean(*self._classes), self._origin)

    def _joined(self, other: "Sweep", origin: Origin) -> "Sweep":
        classes = self._classes.joined(other._classes)
        return Sweep(self._whole_ranking.joined(other._whole_ranking), classes, origin)

    def _state(self) -> State:
        score_type = self._whole_ranking.score_type.name
        return self._classes._asdict() | {"score_type": score_type} | self._table._asdict()

    @cached_property
    def _sums(self) -> RankSums:
        return self._ranking.sums()

    @cached_property
    def _twice_area(self) -> Values:
        ranking = self._ranking
        if (pairs := ranking.twice_pairs_won()) is None:
            return self._sums.twice_area
        return pairs * unit_scale(ranking.positives) * unit_scale(ranking.negatives)

    @cached_property
    def _table(self) -> StepTable:
        return self._whole_ranking.table()

    @property
    def thresholds(self) -> np.ndarray:
        """A read-only array of the distinct scores, descending, in the scores' own type."""
        return read_only(self._table.thresholds)

    @property
    def tp(self) -> np.ndarray:
        """A read-only array of the count of positives with `score >= threshold`, for each of `thresholds`."""
        return read_only(self._table.tp)

    @property
    def fp(self) -> np.ndarray:
        """A read-only array of the count of negatives with `score >= threshold`, for each of `thresholds`."""
        return read_only(self._table.fp)

    def _lacking_class(self) -> Reason:
        """Return the reason to give wherever a metric is undefined for lack of one of the classes."""
        positives, negatives = self._ranking.positives, self._ranking.negatives
        return choose(
            positives > 0, "no row is negative", choose(negatives > 0, "no row is positive", NO_ROWS)
        )

    @property
    def _pairs(self) -> Values:
        """Positives times negatives, in the units of `RankSums`."""
        positives, negatives = self._ranking.positives, self._ranking.negatives
        return (positives * unit_scale(positives)) * (negatives * unit_scale(negatives))

    @metric("higher", UNIT)
    def roc_auc(self) -> Measurement:
        """The area under the ROC curve: the chance that a positive row outscores a negative one.

        A tie counts half. Chance gives 0.5, and perfect order 1. It is NaN unless both classes occur.
        """
        return ratio(self._twice_area, 2 * self._pairs, self._lacking_class())

    @metric("higher", SIGNED_UNIT)
    def gini(self) -> Measurement:
        """The Gini coefficient: 2 · roc_auc - 1, from -1 to 1. It is NaN unless both classes occur."""
        return ratio(self._twice_area - self._pairs, self._pairs, self._lacking_class())

    @metric("higher", UNIT)
    def ks(self) -> Measurement:
        """The Kolmogorov-Smirnov statistic: the largest |TPR - FPR| at any threshold.

        It is NaN unless both classes occur.
        """
        return ratio(self._sums.widest_gap, self._pairs, self._lacking_class())

    @metric("higher", UNIT)
    def average_precision(self) -> Measurement:
        """The area under the precision-recall curve: Σ precision · (the recall gained) over the thresholds.

        There is no interpolation. Chance gives the share of positives. It is NaN if no row is positive.
        """
        positives = self._ranking.positives
        return ratio(self._sums.precision, positives * unit_scale(positives), self._lacking_class())

    @metric("higher", UNIT, parameter="max_fpr", needs=END_OF_AREA.needs)
    def partial_auc(self, max_fpr: float) -> Measurement:
        """Return the area under the ROC curve up to `max_fpr`, rescaled so that chance is 0.5.

        The value is (1 + (area - c) / (max_fpr - c)) / 2, where c = max_fpr² / 2, as in scikit-learn's
        `roc_auc_score`. It is NaN unless both classes occur.

        Args:
            max_fpr: The highest false positive rate that counts, above 0 and at most 1.
        """
        limit = END_OF_AREA.checked(max_fpr)
        ranking: RankScalars = self._ranking
        twice_area = ranking.twice_area_until(limit * ranking.negatives)
        area, reason = ratio(twice_area, 2 * self._pairs, self._lacking_class())
        return Measurement(standardised_area(area, limit), reason)

    @metric("higher", UNIT, parameter="k", needs=K.needs)
    def precision_at_k(self, k: int) -> Measurement:
        """Return the share of positives among the k rows with the highest scores.

        Rows that tie across the edge are shared in proportion, which gives the mean over all ways to break
        the tie. If there are fewer than k rows, all of them count, and a warning or note says so.

        Args:
            k: The number of rows, a whole number of at least 1. With weights, it is their total weight.

        >>> sweep([1, 1, 0, 0], [0.9, 0.5, 0.5, 0.1]).precision_at_k(2)
        0.75
        """
        ranking, rows = self._ranking, K.checked(k)
        found = positives_in_top(ranking, rows, is_share=False)
        precision = ratio(found, np.minimum(rows, ranking.positives + ranking.negatives), NO_ROWS)
        if isinstance(self._classes, _ClassesInAMean):
            precision = undefined_where(ranking.positives == 0, self._lacking_class(), precision)
        return self._noting_fewer_than(rows, precision)

    @metric("higher", UNIT, parameter="k", needs=K.needs)
    def recall_at_k(self, k: int) -> Measurement:
        """Return the share of all positives that are among the k rows with the highest scores.

        Ties and short lists are treated as in `precision_at_k`. It is NaN if no row is positive.

        Args:
            k: The number of rows, a whole number of at least 1. With weights, it is their total weight.
        """
        ranking, rows = self._ranking, K.checked(k)
        found = positives_in_top(ranking, rows, is_share=False)
        return self._noting_fewer_than(rows, ratio(found, ranking.positives, self._lacking_class()))

    def _noting_fewer_than(self, rows: float, measurement: Measurement) -> Measurement:
        is_short = self._ranking.positives + self._ranking.negatives < rows * (1 - ROUNDING_SLACK)
        reason = f"there are fewer than {rows:,.0f} rows, so all of them count"
        return explained_where(is_short & ~np.isnan(measurement.value), reason, measurement)

    @metric("higher", NON_NEGATIVE, parameter="share", needs=SHARE.needs)
    def lift_at_share(self, share: float) -> Measurement:
        """Return the rate of positives in the share of rows with the highest scores, over that of all rows.

        Chance gives 1. A row or a tie that lies across the edge is shared in proportion. It is NaN if no row
        is positive.

        Args:
            share: The share of the rows, or of their weight, above 0 and at most 1. The top decile is 0.1.
        """
        ranking, share = self._ranking, SHARE.checked(share)
        found = positives_in_top(ranking, share, is_share=True)
        recall, reason = ratio(found, ranking.positives, self._lacking_class())
        return Measurement(recall / share, reason)

    @metric("higher", UNIT, parameter="max_fpr", needs=MAX_FPR.needs)
    def recall_at_fpr(self, max_fpr: float) -> Measurement:
        """Return the highest recall of any threshold whose false positive rate is at most `max_fpr`.

        There is no interpolation, and flagging nobody gives 0. It is NaN unless both classes occur.

        Args:
            max_fpr: The highest false positive rate that is allowed, from 0 to 1.

        >>> sweep([1, 0, 1, 0], [0.9, 0.6, 0.4, 0.1]).recall_at_fpr(0.25)
        0.5
        """
        ranking, reason = self._ranking, self._lacking_class()
        point = best_point(ranking, COUNTS.tp, is_above(count_ratios.FPR, MAX_FPR.checked(max_fpr)))
        return undefined_where(ranking.negatives == 0, reason, ratio(point.tp, ranking.positives, reason))

    @metric("higher", UNIT, parameter="min_precision", needs=MIN_PRECISION.needs)
    def recall_at_precision(self, min_precision: float) -> Measurement:
        """Return the highest recall of any threshold whose precision is at least `min_precision`.

        If no threshold is that precise, it is 0, and a warning or note says so. It is NaN if no row is
        positive.

        Args:
            min_precision: The lowest precision that is allowed, from 0 to 1.
        """
        ranking, bound = self._ranking, MIN_PRECISION.checked(min_precision)
        point = best_point(ranking, COUNTS.tp, is_below(count_ratios.PRECISION, bound))
        return explained_where(
            np.logical_not(point.exists) & (ranking.positives > 0),
            f"no threshold has precision at least {bound:g}, so nothing can be flagged",
            ratio(point.tp, ranking.positives, self._lacking_class()),
        )

    @metric("higher", UNIT, parameter="min_recall", needs=MIN_RECALL.needs)
    def precision_at_recall(self, min_recall: float) -> Measurement:
        """Return the highest precision of any threshold whose recall is at least `min_recall`.

        It is NaN if no row is positive.

        Args:
            min_recall: The lowest recall that is allowed, from 0 to 1.
        """
        ranking, reason, bound = self._ranking, self._lacking_class(), MIN_RECALL.checked(min_recall)
        hits, trials = count_ratios.PRECISION.terms(*COUNTS)
        _, tp, fp = best_point(ranking, hits / trials, is_below(count_ratios.RECALL, bound))
        return undefined_where(ranking.positives == 0, reason, ratio(tp, tp + fp, reason))

    def roc_curve(self) -> RocCurve:
        """Return the ROC curve, as a named tuple of the arrays `fpr`, `tpr` and `thresholds`.

        It starts with the point (0, 0) at the threshold `inf`, and then has a point per distinct score.

        >>> sweep([0, 1, 1], [0.1, 0.4, 0.9]).roc_curve().tpr.tolist()
        [0.0, 0.5, 1.0, 1.0]
        """
        counts, thresholds = self._curve_points()
        return RocCurve(
            _rates(count_ratios.FPR, counts, "fpr"), _rates(count_ratios.RECALL, counts, "tpr"), thresholds
        )

    def precision_recall_curve(self) -> PrecisionRecallCurve:
        """Return a named tuple of the arrays `precision`, `recall` and `thresholds`.

        It has a point per distinct score, from the highest down. There is none for `inf`, where precision is
        undefined.

        >>> sweep([0, 1], [0.1, 0.9]).precision_recall_curve().precision.tolist()
        [1.0, 0.5]
        """
        counts = self._counts(self._table.tp, self._table.fp)
        precision = _rates(count_ratios.PRECISION, counts, "precision")
        return PrecisionRecallCurve(precision, _rates(count_ratios.RECALL, counts, "recall"), self.thresholds)

    def gain_curve(self) -> GainCurve:
        """Return a named tuple of the arrays `predicted_positive_rate`, `tpr` and `thresholds`.

        They give the share of positives found against the share of rows flagged. The curve starts with the
        point (0, 0) at the threshold `inf`, and then has a point per distinct score.
        """
        counts, thresholds = self._curve_points()
        flagged = _rates(count_ratios.PREDICTED_POSITIVE_RATE, counts, "predicted_positive_rate")
        return GainCurve(flagged, _rates(count_ratios.RECALL, counts, "tpr"), thresholds)

    @overload
    def at(self, threshold: Iterable[SupportsFloat]) -> list[Confusion]: ...
    @overload
    def at(self, threshold: SupportsFloat) -> Confusion: ...
    def at(self, threshold: Any) -> Confusion | list[Confusion]:
        """Return the `Confusion` when the rows with `score >= threshold` are predicted positive.

        Args:
            threshold: A number, or a list or array of numbers. For float scores, it is first rounded to their
                type, so a float32 score of 0.7 passes the threshold 0.7.

        Returns:
            A `Confusion`, or a list with one for each threshold.

        >>> sweep([0, 0, 1, 1], [0.1, 0.6, 0.4, 0.9]).at(0.4).matrix.tolist()
        [[1, 1], [0, 2]]
        """
        if np.ndim(threshold):
            return [self.at(number) for number in threshold]
        ranking = self._whole_ranking
        lowest: Any = lowest_flagged(threshold, ranking.score_type)
        if lowest is not None and hasattr(ranking, "counts_at"):  # its table may not fit in memory
            return self._confusion(*ranking.counts_at(lowest))
        thresholds, tp, fp = self._table
        steps = 0 if lowest is None else len(thresholds) - bisect_left(thresholds[::-1], lowest)
        return self._confusion(tp[steps - 1], fp[steps - 1]) if steps else self._confusion(0, 0)

    def best(
        self,
        objective: Objective = "f1",
        *,
        at_least: Bounds | None = None,
        at_most: Bounds | None = None,
        fp_cost: float = 0,
        fn_cost: float = 0,
        tp_cost: float = 0,
        tn_cost: float = 0,
    ) -> Cutoff:
        """Return the best threshold, as `best_threshold` does, without sorting the rows again.

        Every distinct score is tried, and `inf` for flagging no row. Among equals, the highest wins.
        An undefined value never wins, and never meets a bound.

        Args:
            objective: What to optimise. It is a metric of `Confusion`, such as "mcc" or "fbeta(2)"; a
                `count_metric`; "cost", to minimise the total of the four costs; or a plain function of the
                float64 arrays `(tp, fp, fn, tn)`, which is maximised on the host.
            at_least: Lower bounds on metrics or on "cost", such as `{"precision": 0.9}`.
            at_most: Upper bounds, in the same form.
            fp_cost: The cost of a false positive. Each cost is one number, which is multiplied by the row's
                weight. A negative cost is a gain.
            fn_cost: The cost of a false negative.
            tp_cost: The cost of a true positive.
            tn_cost: The cost of a true negative.

        Returns:
            A `Cutoff`: the `threshold`, the objective's `value` there, and the `confusion` there.

        Raises:
            InputError: No threshold meets the bounds. The message gives the closest one.

        >>> tally = sweep([0, 0, 1, 1], [0.1, 0.6, 0.4, 0.9])
        >>> tally.best("recall", at_least={"precision": 0.9})[:2]
        (0.9, 0.5)
        """
        # The search would take None for a cost per row, whereas it refuses NaN.
        costs = Counts(*(math.nan if cost is None else cost for cost in (tp_cost, fp_cost, fn_cost, tn_cost)))
        return ThresholdSearch(objective, at_least, at_most, costs).best(self)

    def gains_table(self, groups: int = 10) -> GainsTable:
        """Return the lift and the gains in equal groups of rows, from the highest scores down.

        Rows that tie across the edge of a group are shared out in proportion. With weights, the groups have
        equal weight.

        Args:
            groups: The number of groups, from 1 to 1,000,000. The default gives deciles.

        Returns:
            A named tuple of arrays with a value per group, which `pandas.DataFrame(table._asdict())` prints.

            - `share`: the share of all rows that is in this group and those above it.
            - `threshold`: the group's lowest score.
            - `rows` and `positives`: the group's own counts.
            - `rate`: positives / rows.
            - `lift`: rate / the rate of all rows.
            - `gain`: the share of all positives that is in this group and those above it.
            - `cumulative_lift`: gain / share.

        >>> table = sweep([0, 0, 1, 1], [0.1, 0.4, 0.6, 0.9]).gains_table(2)
        >>> table.lift.tolist(), table.gain.tolist()
        ([2.0, 0.0], [1.0, 1.0])
        """
        if not isinstance(groups, Integral) or not 1 <= groups <= _MOST_GROUPS:
            raise InputError(
                f"groups must be a whole number from 1 to {_MOST_GROUPS:,}, not {groups!r}", option="groups"
            )
        thresholds, tp, fp = self._table
        if not len(tp):
            raise InputError("there are no groups, since no rows count")
        flagged = tp + fp
        numbers = np.arange(1, groups + 1)
        edges = np.minimum(float(flagged[-1]) * numbers / groups, flagged[-1])
        found = np.interp(edges, np.r_[0, flagged], np.r_[0, tp])
        all_positives = self._whole_ranking.positives
        if not all_positives:
            warn_caller("lift and gain are undefined (NaN): no row is positive", UndefinedMetricWarning)
            all_positives = math.nan
        share = numbers / groups
        rows = np.full(groups, flagged[-1] / groups)
        positives = np.diff(found, prepend=0)
        gain = found / all_positives
        return GainsTable(
            share=share,
            threshold=thresholds[np.searchsorted(flagged, edges)],
            rows=rows,
            positives=positives,
            rate=positives / rows,
            lift=positives / all_positives * groups,
            gain=gain,
            cumulative_lift=gain / share,
        )

    def plot(
        self,
        kind: str = "roc",
        *,
        ax: "Axes | None" = None,
        label: str | None = None,
        **search: Unpack[SearchOptions],
    ) -> "Axes":
        """Draw one of the sweep's curves. This needs the `plot` extra.

        A long curve is thinned to the points that can be told apart at the size of the axes.

        Args:
            kind: "roc", "precision_recall" or "gains" for that curve with its chance line; "threshold" for
                precision, recall, F1 and the objective against the threshold; or "cost" for the total cost
                against the threshold. The last two mark the best threshold.
            ax: The matplotlib axes to draw on. By default, a new figure is made.
            label: The model's name, for the legend or the title.
            **search: The options of `best`, for the kinds "threshold" and "cost". The default objective is
                "f1" for the first and "cost" for the second.

        Returns:
            The matplotlib axes.
        """
        if kind not in curves.KINDS:
            raise InputError(
                f"kind must be one of {', '.join(map(repr, curves.KINDS))}, not {kind!r}", option="kind"
            )
        marks_best = kind in ("threshold", COST)
        if search and not marks_best:
            raise InputError(listed_options(search), ' applies to the kinds "threshold" and "cost"')
        objective = search["objective"] = objective_of(
            search.get("objective", COST if kind == COST else "f1")
        )
        best = (objective, self.best(**search)) if marks_best else None
        costs = Counts(
            tp=float(search.get("tp_cost", 0)),
            fp=float(search.get("fp_cost", 0)),
            fn=float(search.get("fn_cost", 0)),
            tn=float(search.get("tn_cost", 0)),
        )
        if kind == COST and not any(costs):
            raise InputError("a plot of the cost needs a cost, such as ", Option("fp_cost"))
        names = [kind]
        if kind == "threshold":
            names = list(THRESHOLD_METRICS)
            if isinstance(objective, str) and not is_cost(objective) and objective not in names:
                names.append(objective)
        ax = axes_or_new(ax)
        return curves.draw(
            thinned_curves_of(self, names, curves.columns_for(ax), costs, best), kind, ax, label
        )

    def _confusion(self, tp: float, fp: float) -> Confusion:
        return Confusion._of_two_classes(self._counts(tp, fp), self._classes, self._origin)

    def _counts(self, tp: _Count, fp: _Count) -> Counts[_Count]:
        ranking = self._whole_ranking
        return Counts(tp, fp, ranking.positives - tp, ranking.negatives - fp)

    def _curve_points(self) -> tuple[Counts[np.ndarray], np.ndarray]:
        """Return the counts and the thresholds of every step, after the point where nobody is flagged."""
        thresholds, tp, fp = self._table
        nobody = np.array([np.inf], thresholds.dtype if thresholds.dtype.kind == "f" else np.float64)
        counts = self._counts(np.concatenate([[0], tp]), np.concatenate([[0], fp]))
        return counts, np.concatenate([nobody, thresholds])


def standardised_area(area: float, max_fpr: float) -> float:
    """Rescale a partial area under the ROC curve so that chance is 0.5 and the best is 1."""
    chance = max_fpr * max_fpr / 2
    return (1 + (area - chance) / (max_fpr - chance)) / 2


def _rates(fraction: Fraction, counts: Counts[np.ndarray], name: str) -> np.ndarray:
    if not len(counts.tp):
        return np.zeros(0)
    rates = count_ratios.along_curve(fraction, counts, Counts(*(values[-1] for values in counts)))
    if np.isnan(rates[-1]):
        warn_caller(f"{name} is undefined (NaN): {fraction.undefined_when}", UndefinedMetricWarning)
    return rates

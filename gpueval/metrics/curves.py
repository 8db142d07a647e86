"""Curves over all thresholds, in scikit-learn's order and with its end points."""

import math
from bisect import bisect_right

import numpy as np

from gpueval import passes
from gpueval.backends.protocol import BadRows
from gpueval.columns.arrays import as_column
from gpueval.columns.column import Column
from gpueval.compute.scope import Scope
from gpueval.compute.sweep import sweep_one_label, tally_sweep
from gpueval.exceptions import InputError
from gpueval.formulas import count_ratios
from gpueval.metrics.checks import StrictAttempts, labels_in, warn_undefined
from gpueval.metrics.points import Steps, bends, changes_recall, points
from gpueval.tallies.labels import plain_label, show_labels
from gpueval.tallies.ranking import StepTable
from gpueval.type_names import ArrayLike, LabelLike

Curve = tuple[np.ndarray, np.ndarray, np.ndarray]


def roc_curve(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    pos_label: LabelLike | None = None,
    sample_weight: ArrayLike | None = None,
    drop_intermediate: bool = True,
    backend: str | None = None,
) -> Curve:
    """Compute the false and the true positive rate of flagging `score >= threshold`, at each distinct score.

    Args:
        pos_label: The positive class; every other label is negative. Without it, the labels must be {0, 1},
            {-1, 1} or booleans, and 1 or True is positive.
        drop_intermediate: Leave out each point that lies midway between its neighbours.

    Returns:
        Three arrays: the false positive rates, the true positive rates, and the thresholds in descending
        order. The first point is (0, 0), at the threshold `inf`. If the truth lacks a class, that class's
        rates are NaN, with a warning.

    >>> from gpueval import metrics
    >>> fpr, tpr, thresholds = metrics.roc_curve([0, 1, 0, 1], [0.1, 0.4, 0.4, 0.9])
    >>> fpr.tolist(), tpr.tolist(), thresholds.tolist()
    ([0.0, 0.0, 0.5, 1.0], [0.0, 0.5, 1.0, 1.0], [inf, 0.9, 0.4, 0.1])
    """
    table = _table(y_true, y_score, pos_label, sample_weight, backend)
    for rate, total, lacking in (("FPR", table.fp[-1], "negative"), ("TPR", table.tp[-1], "positive")):
        if not total:
            warn_undefined(f"{rate} is undefined (NaN): no row is {lacking}")
    origin = [0.0 if total else math.nan for total in (table.fp[-1], table.tp[-1])]

    def coordinates(steps: Steps) -> tuple[np.ndarray, ...]:
        return steps.rate(count_ratios.FPR), steps.rate(count_ratios.RECALL), steps.thresholds

    fpr, tpr, thresholds = points(
        table, coordinates, bends if drop_intermediate else None, first=(*origin, math.inf)
    )
    return fpr, tpr, thresholds


def precision_recall_curve(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    pos_label: LabelLike | None = None,
    sample_weight: ArrayLike | None = None,
    drop_intermediate: bool = False,
    backend: str | None = None,
) -> Curve:
    """Compute the precision and the recall of flagging `score >= threshold`, at each distinct score.

    Args:
        pos_label: The positive class, as in `roc_curve`.
        drop_intermediate: Leave out each point that has the same recall as both its neighbours.

    Returns:
        Three arrays: the precisions, the recalls, and the thresholds in ascending order. The first two end
        with one more point, precision 1 at recall 0, which has no threshold.

    >>> from gpueval import metrics
    >>> precision, recall, thresholds = metrics.precision_recall_curve([0, 1, 0, 1], [0.1, 0.1, 0.1, 0.9])
    >>> precision.tolist(), recall.tolist(), thresholds.tolist()
    ([0.5, 1.0, 1.0], [1.0, 0.5, 0.0], [0.1, 0.9])
    """
    table = _table(y_true, y_score, pos_label, sample_weight, backend)

    def coordinates(steps: Steps) -> tuple[np.ndarray, ...]:
        return steps.rate(count_ratios.PRECISION), steps.rate(count_ratios.RECALL), steps.thresholds

    first = 1.0, 0.0, table.thresholds[0]
    precision, recall, thresholds = points(
        table, coordinates, changes_recall if drop_intermediate else None, first
    )
    if not table.tp[-1]:
        warn_undefined("recall is set to 1, since no row is positive")
        recall[1:] = 1
    return precision[::-1], recall[::-1], thresholds[:0:-1]


def det_curve(
    y_true: ArrayLike,
    y_score: ArrayLike,
    pos_label: LabelLike | None = None,
    sample_weight: ArrayLike | None = None,
    drop_intermediate: bool = False,
    *,
    backend: str | None = None,
) -> Curve:
    """Compute the detection error trade-off of a truth of two classes: false alarms against misses.

    Args:
        pos_label: The positive class, as in `roc_curve`.
        drop_intermediate: Leave out each point that has the same false negative rate as both its neighbours.

    Returns:
        Three arrays: the false positive rates, the false negative rates, and the thresholds in ascending
        order. They run from the last threshold with no miss to the first with no false alarm.
    """
    table = _table(y_true, y_score, pos_label, sample_weight, backend, needs_two_classes=True)

    def coordinates(steps: Steps) -> tuple[np.ndarray, ...]:
        return steps.rate(count_ratios.FPR), steps.rate(count_ratios.FNR), steps.thresholds

    origin = [value if total else math.nan for value, total in ((0.0, table.fp[-1]), (1.0, table.tp[-1]))]
    fpr, fnr, thresholds = points(
        table, coordinates, changes_recall if drop_intermediate else None, (*origin, math.inf)
    )
    # The point at inf is the first step's neighbour here, so that step may be dropped too.
    if drop_intermediate and len(table.tp) > 1 and not table.tp[1]:
        fpr, fnr, thresholds = (np.delete(column, 1) for column in (fpr, fnr, thresholds))
    start = max(int(np.searchsorted(fpr, fpr[0], "right")) - 1, 0)
    stop = len(fnr) + 1 - bisect_right(fnr[::-1], fnr[-1])
    return fpr[start:stop][::-1], fnr[start:stop][::-1], thresholds[start:stop][::-1]


def confusion_matrix_at_thresholds(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    pos_label: LabelLike | None = None,
    sample_weight: ArrayLike | None = None,
    backend: str | None = None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Count the outcomes of flagging `score >= threshold`, at each distinct score.

    Args:
        pos_label: The positive class, as in `roc_curve`.

    Returns:
        Five arrays: TN, FP, FN and TP as floats, and then the thresholds in descending order.
    """
    table = _table(y_true, y_score, pos_label, sample_weight, backend)

    def coordinates(steps: Steps) -> tuple[np.ndarray, ...]:
        tp, fp, fn, tn = steps.counts
        return tn, fp, fn, tp

    tn, fp, fn, tp = points(table, coordinates, None, first=(0.0, 0.0, 0.0, 0.0))
    return tn[1:], fp[1:], fn[1:], tp[1:], table.thresholds


def auc(x: ArrayLike, y: ArrayLike, *, backend: str | None = None) -> float:
    """Return the area under the points (x, y) by the trapezoid rule. `x` must only rise or only fall.

    >>> from gpueval import metrics
    >>> metrics.auc([0, 0.5, 1], [0, 1, 1])
    0.75
    """
    across, up = as_column(x, "x").require_numbers(), as_column(y, "y").require_numbers()
    attempts = StrictAttempts("errors", across, up, None, backend)
    while True:
        with attempts as scope:
            return _trapezoid_area(scope, up)


def _trapezoid_area(scope: Scope, heights: Column) -> float:
    if len(heights) < 2:
        raise InputError("an area needs at least 2 points")
    above, below, rises, falls = passes.trapezoids(scope.backend, scope.rows(heights))
    if not math.isfinite(above + below):
        raise BadRows
    if rises and falls:
        raise InputError("x both rises and falls", column="x")
    return (above - below) / 2


def _table(
    y_true: ArrayLike,
    y_score: ArrayLike,
    pos_label: LabelLike | None,
    sample_weight: ArrayLike | None,
    backend: str | None,
    needs_two_classes: bool = False,
) -> StepTable:
    """Return the counts at each distinct score. With `pos_label`, every other label is negative."""
    truth, scores = as_column(y_true, "y_true"), as_column(y_score, "y_score", ranked=True)
    attempts = StrictAttempts("sweep", truth, scores, sample_weight, backend)
    while True:
        with attempts as scope:
            if needs_two_classes and len(seen := labels_in(scope, scope.truth)) != 2:
                raise InputError(
                    f"a DET curve needs a truth of two classes, but y_true has {show_labels(seen)}",
                    column="y_true",
                )
            if pos_label is None:
                return tally_sweep(scope, scores, None)._table
            return sweep_one_label(scope, scores, plain_label(pos_label))._table

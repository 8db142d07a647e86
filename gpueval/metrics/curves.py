"""Curves over all thresholds, in scikit-learn's order and with its end points."""

import math
from bisect import bisect_right
from collections.abc import Callable
from typing import Any

import numpy as np

from gpueval import passes
from gpueval.backends.protocol import BadRows
from gpueval.columns.arrays import as_column
from gpueval.compute.scope import Scope
from gpueval.compute.sweep import sweep_one_label, tally_sweep
from gpueval.exceptions import InputError
from gpueval.formulas import count_ratios
from gpueval.metrics.checks import labels_in, measure, warn_undefined
from gpueval.metrics.points import Steps, bends, changes_recall, points
from gpueval.tallies.labels import plain_label, show_labels
from gpueval.tallies.ranking import StepTable

Curve = tuple[np.ndarray, np.ndarray, np.ndarray]


def roc_curve(
    y_true: Any,
    y_score: Any,
    *,
    pos_label: Any = None,
    sample_weight: Any = None,
    drop_intermediate: bool = True,
    backend: str | None = None,
) -> Curve:
    """FPR, TPR and descending thresholds, from (0, 0) at `inf`.

    `drop_intermediate` leaves out a point that lies midway between its neighbours.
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
    y_true: Any,
    y_score: Any,
    *,
    pos_label: Any = None,
    sample_weight: Any = None,
    drop_intermediate: bool = False,
    backend: str | None = None,
) -> Curve:
    """Precision, recall and ascending thresholds. The last point, (1, 0), has no threshold.

    `drop_intermediate` leaves out a point that has the recall of both its neighbours.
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
    y_true: Any,
    y_score: Any,
    pos_label: Any = None,
    sample_weight: Any = None,
    drop_intermediate: bool = False,
    *,
    backend: str | None = None,
) -> Curve:
    """FPR, FNR and ascending thresholds, from the last with no miss to the first with no false alarm."""
    table = _table(y_true, y_score, pos_label, sample_weight, backend, _require_two_classes)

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
    y_true: Any, y_score: Any, *, pos_label: Any = None, sample_weight: Any = None, backend: str | None = None
) -> tuple[np.ndarray, ...]:
    """TN, FP, FN and TP, as floats, when `score >= threshold` is flagged; then the descending thresholds."""
    table = _table(y_true, y_score, pos_label, sample_weight, backend)

    def coordinates(steps: Steps) -> tuple[np.ndarray, ...]:
        tp, fp, fn, tn = steps.counts
        return tn, fp, fn, tp

    return *(column[1:] for column in points(table, coordinates, None, (0.0,) * 4)), table.thresholds


def auc(x: Any, y: Any, *, backend: str | None = None) -> float:
    """The area under a curve by the trapezoid rule. `x` must only rise or only fall."""
    across, up = as_column(x, "x").require_numbers(), as_column(y, "y").require_numbers()

    def job(scope: Scope) -> float:
        if len(across) < 2:
            raise InputError("an area needs at least 2 points")
        above, below, rises, falls = passes.trapezoids(scope.backend, scope.rows(up))
        if not math.isfinite(above + below):
            raise BadRows
        if rises and falls:
            raise InputError("x both rises and falls")
        return (above - below) / 2

    return measure("errors", across, up, job, None, backend)


def _require_two_classes(scope: Scope) -> None:
    if len(seen := labels_in(scope, scope.truth)) != 2:
        raise InputError(f"a DET curve needs a truth of two classes, but y_true has {show_labels(seen)}")


def _table(
    y_true: Any,
    y_score: Any,
    pos_label: Any,
    sample_weight: Any,
    backend: str | None,
    check: Callable[[Scope], None] = lambda scope: None,
) -> StepTable:
    """With `pos_label`, every other label is negative."""
    truth, scores = as_column(y_true, "y_true"), as_column(y_score, "y_score", ranked=True)

    def job(scope: Scope) -> StepTable:
        check(scope)
        if pos_label is None:
            return tally_sweep(scope, scores, None)._table
        return sweep_one_label(scope, scores, plain_label(pos_label))._table

    return measure("sweep", truth, scores, job, sample_weight, backend)

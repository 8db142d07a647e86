"""Confusion matrices, and metrics of all classes together."""

import math
from typing import Any

import numpy as np

from gpueval.columns.arrays import as_column
from gpueval.exceptions import warn_caller
from gpueval.metrics.checks import optional_labels, require_choice, warn_undefined
from gpueval.metrics.counting import confusion_of, count, count_each_row
from gpueval.tallies.confusion import Confusion
from gpueval.tallies.tally import unit_scale

_NORMALISED_AXES = {"true": 1, "pred": 0, "all": None}


def confusion_matrix(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    sample_weight: Any = None,
    normalize: str | None = None,
    backend: str | None = None,
) -> np.ndarray:
    """Counts with a row per true and a column per predicted class. Rows outside `labels` are left out.

    `normalize` divides by the sums of the rows ("true"), of the columns ("pred") or of "all".
    """
    require_choice("normalize", normalize, (*_NORMALISED_AXES, None))
    weights = None if sample_weight is None else as_column(sample_weight, "sample_weight")
    columns = as_column(y_true, "y_true"), as_column(y_pred, "y_pred")
    matrix = confusion_of(*columns, optional_labels(labels), weights, backend, dense=True)._cells.matrix
    assert matrix is not None
    if len(matrix) == 1:
        warn_caller("there is only one label; name the others in labels for a larger matrix", UserWarning)
    if normalize is not None:
        totals = matrix.sum(axis=_NORMALISED_AXES[normalize], keepdims=True)
        return np.asarray(matrix / np.where(totals == 0, 1, totals))
    has_whole_weights = weights is not None and weights.type.kind != "f"
    return np.ascontiguousarray(matrix, np.int64 if has_whole_weights else None)


def multilabel_confusion_matrix(
    y_true: Any,
    y_pred: Any,
    *,
    sample_weight: Any = None,
    labels: Any = None,
    samplewise: bool = False,
    backend: str | None = None,
) -> np.ndarray:
    """[[TN, FP], [FN, TP]] for each class against the rest, or with `samplewise` for each row."""
    arguments = y_true, y_pred, optional_labels(labels), sample_weight, backend
    tp, fp, fn, tn = count_each_row(*arguments) if samplewise else count(*arguments).per_class
    return np.stack([tn, fp, fn, tp], axis=1).reshape(-1, 2, 2)


def accuracy_score(
    y_true: Any, y_pred: Any, *, normalize: bool = True, sample_weight: Any = None, backend: str | None = None
) -> float:
    """The share, or without `normalize` the weight, of rows that are right in every label."""
    right, wrong = _right_and_wrong(y_true, y_pred, sample_weight, backend)
    return right / (right + wrong) if normalize else right


def zero_one_loss(
    y_true: Any, y_pred: Any, *, normalize: bool = True, sample_weight: Any = None, backend: str | None = None
) -> float:
    """The share, or without `normalize` the weight, of rows that are wrong in any label."""
    right, wrong = _right_and_wrong(y_true, y_pred, sample_weight, backend)
    return wrong / (right + wrong) if normalize else wrong


def _right_and_wrong(
    y_true: Any, y_pred: Any, sample_weight: Any, backend: str | None
) -> tuple[float, float]:
    _, per_class, _, per_row, weights = count(y_true, y_pred, None, sample_weight, backend, by_row=True)
    if per_row is None or weights is None:
        return float(per_class.tp.sum()), float(per_class.fn.sum())
    is_right = per_row.fp + per_row.fn == 0
    return float(weights[is_right].sum()), float(weights[~is_right].sum())


def hamming_loss(y_true: Any, y_pred: Any, *, sample_weight: Any = None, backend: str | None = None) -> float:
    """The share of labels that are wrong."""
    counted = count(y_true, y_pred, None, sample_weight, backend)
    tp, fp, fn, tn = (float(values.sum()) for values in counted.per_class)
    return (fp + fn) / (tp + fp + fn + tn) if counted.multilabel else fn / (tp + fn)


def balanced_accuracy_score(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, adjusted: bool = False, backend: str | None = None
) -> float:
    """The mean recall of the classes in the truth. `adjusted` rescales it so that chance is 0."""
    tally = _margins(y_true, y_pred, sample_weight, backend)
    classes = int(np.count_nonzero(tally._per_class.tp + tally._per_class.fn))
    if classes < len(tally._labels):
        warn_caller("y_pred has classes that y_true lacks", UserWarning)
    if not adjusted:
        return tally.balanced_accuracy
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(np.float64(tally.balanced_accuracy - 1 / classes) / (1 - 1 / classes))


def matthews_corrcoef(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, backend: str | None = None
) -> float:
    """The correlation between true and predicted classes; 0 if either has only one."""
    value, reason = Confusion.mcc.measure(_margins(y_true, y_pred, sample_weight, backend))
    return 0.0 if reason else value


def _margins(y_true: Any, y_pred: Any, sample_weight: Any, backend: str | None) -> Confusion:
    return confusion_of(
        as_column(y_true, "y_true"), as_column(y_pred, "y_pred"), None, sample_weight, backend, False
    )


def cohen_kappa_score(
    y1: Any,
    y2: Any,
    *,
    labels: Any = None,
    weights: str | None = None,
    sample_weight: Any = None,
    replace_undefined_by: float = math.nan,
    backend: str | None = None,
) -> float:
    """Agreement beyond chance. "linear" or "quadratic" `weights` go by the distance within `labels`."""
    require_choice("weights", weights, ("linear", "quadratic", None))
    columns = as_column(y1, "y1"), as_column(y2, "y2")
    tally = confusion_of(*columns, optional_labels(labels), sample_weight, backend, dense=weights is not None)
    if weights is None:
        kappa = Confusion.kappa.measure(tally).value
    else:
        kappa = _kappa_by_distance(tally.matrix, 1 if weights == "linear" else 2)
    if math.isnan(kappa):
        warn_undefined(
            f"kappa is undefined, since y1 and y2 use at most one label; it is set to {replace_undefined_by}"
        )
        return replace_undefined_by
    return kappa


def _kappa_by_distance(matrix: np.ndarray, power: int) -> float:
    scale, positions = unit_scale(matrix.sum()), np.arange(len(matrix), dtype=float)
    by_second = matrix.sum(axis=0) * scale
    observed = by_chance = 0.0
    for position, row in enumerate(matrix):  # a row at a time, so that there is no second matrix
        penalties = abs(positions - position) ** power
        observed += penalties @ row * scale
        by_chance += penalties @ by_second * (row.sum() * scale)
    return float(1 - observed * by_second.sum() / by_chance) if by_chance else math.nan

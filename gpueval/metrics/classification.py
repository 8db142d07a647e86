"""Confusion matrices, and metrics of all classes together."""

import math
from collections.abc import Iterable

import numpy as np

from gpueval.columns.arrays import as_column
from gpueval.exceptions import warn_caller
from gpueval.metrics.checks import optional_labels, require_choice, warn_undefined
from gpueval.metrics.counting import confusion_of, count, count_each_row
from gpueval.tallies.confusion import Confusion
from gpueval.tallies.tally import unit_scale
from gpueval.type_names import ArrayLike, LabelLike
from gpueval.wording import Message, Option

_NORMALISED_AXES = {"true": 1, "pred": 0, "all": None}


def confusion_matrix(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: Iterable[LabelLike] | None = None,
    sample_weight: ArrayLike | None = None,
    normalize: str | None = None,
    backend: str | None = None,
) -> np.ndarray:
    """Count the rows of each true class that were predicted as each class.

    Args:
        labels: The classes and their order. Rows with any other label are left out. By default they are the
            labels that occur, sorted. There may be at most 30,000.
        normalize: "true" divides each row of the matrix by its sum, "pred" each column by its sum, and "all"
            the matrix by its total. None leaves the counts.

    Returns:
        A square array with a row per true class and a column per predicted class. It holds integers, unless
        it is normalised or the weights are floats.

    >>> from gpueval import metrics
    >>> metrics.confusion_matrix([0, 0, 1, 1], [0, 1, 1, 1]).tolist()
    [[1, 1], [0, 2]]
    """
    require_choice("normalize", normalize, (*_NORMALISED_AXES, None))
    weights = None if sample_weight is None else as_column(sample_weight, "sample_weight")
    columns = as_column(y_true, "y_true"), as_column(y_pred, "y_pred")
    matrix = confusion_of(*columns, optional_labels(labels), weights, backend, dense=True)._cells.matrix
    assert matrix is not None
    if len(matrix) == 1:
        warn_caller(
            Message("there is only one label; name the others in ", Option("labels"), " for a larger matrix"),
            UserWarning,
        )
    if normalize is not None:
        totals = matrix.sum(axis=_NORMALISED_AXES[normalize], keepdims=True)
        return np.asarray(matrix / np.where(totals == 0, 1, totals))
    has_whole_weights = weights is not None and weights.type.kind != "f"
    return np.ascontiguousarray(matrix, np.int64 if has_whole_weights else None)


def multilabel_confusion_matrix(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    labels: Iterable[LabelLike] | None = None,
    samplewise: bool = False,
    backend: str | None = None,
) -> np.ndarray:
    """Return an array of shape (classes, 2, 2), with [[TN, FP], [FN, TP]] for each class against the rest.

    Args:
        labels: The classes and their order, or for multilabel input the column numbers. The default is all.
        samplewise: Give a matrix for each row of multilabel input instead, counted over its labels.
    """
    arguments = y_true, y_pred, optional_labels(labels), sample_weight, backend
    tp, fp, fn, tn = count_each_row(*arguments) if samplewise else count(*arguments).per_class
    return np.stack([tn, fp, fn, tp], axis=1).reshape(-1, 2, 2)


def accuracy_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    normalize: bool = True,
    sample_weight: ArrayLike | None = None,
    backend: str | None = None,
) -> float:
    """Return the share of rows that are predicted correctly. A multilabel row must be right in every label.

    With `normalize=False`, the result is the number of those rows, or their total weight.

    >>> from gpueval import metrics
    >>> metrics.accuracy_score(["cat", "dog", "dog", "owl"], ["cat", "dog", "owl", "owl"])
    0.75
    """
    right, wrong = _right_and_wrong(y_true, y_pred, sample_weight, backend)
    return right / (right + wrong) if normalize else right


def zero_one_loss(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    normalize: bool = True,
    sample_weight: ArrayLike | None = None,
    backend: str | None = None,
) -> float:
    """Return the share of rows that are predicted wrongly. A multilabel row is wrong if any label is.

    With `normalize=False`, the result is the number of those rows, or their total weight.
    """
    right, wrong = _right_and_wrong(y_true, y_pred, sample_weight, backend)
    return wrong / (right + wrong) if normalize else wrong


def _right_and_wrong(
    y_true: ArrayLike, y_pred: ArrayLike, sample_weight: ArrayLike | None, backend: str | None
) -> tuple[float, float]:
    _, per_class, _, per_row, weights = count(y_true, y_pred, None, sample_weight, backend, by_row=True)
    if per_row is None or weights is None:
        return float(per_class.tp.sum()), float(per_class.fn.sum())
    is_right = per_row.fp + per_row.fn == 0
    return float(weights[is_right].sum()), float(weights[~is_right].sum())


def hamming_loss(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    backend: str | None = None,
) -> float:
    """Return the share of labels that are wrong. In multilabel input, each label of a row counts apart."""
    counted = count(y_true, y_pred, None, sample_weight, backend)
    tp, fp, fn, tn = (float(values.sum()) for values in counted.per_class)
    return (fp + fn) / (tp + fp + fn + tn) if counted.multilabel else fn / (tp + fn)


def balanced_accuracy_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    adjusted: bool = False,
    backend: str | None = None,
) -> float:
    """Return the mean recall of the classes that occur in `y_true`.

    `adjusted=True` rescales it so that guessing scores 0, while a perfect prediction still scores 1.
    """
    columns = as_column(y_true, "y_true"), as_column(y_pred, "y_pred")
    tally = confusion_of(*columns, None, sample_weight, backend, dense=False)
    classes = int(np.count_nonzero(tally._per_class.tp + tally._per_class.fn))
    if classes < len(tally._labels):
        warn_caller("y_pred has classes that y_true lacks", UserWarning)
    if not adjusted:
        return tally.balanced_accuracy
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(np.float64(tally.balanced_accuracy - 1 / classes) / (1 - 1 / classes))


def matthews_corrcoef(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    backend: str | None = None,
) -> float:
    """Return Matthews' correlation between the true and the predicted classes, from -1 to 1.

    It is 0 if the truth or the predictions have only one class.
    """
    columns = as_column(y_true, "y_true"), as_column(y_pred, "y_pred")
    value, reason = Confusion.mcc.measure(confusion_of(*columns, None, sample_weight, backend, dense=False))
    return 0.0 if reason else value


def cohen_kappa_score(
    y1: ArrayLike,
    y2: ArrayLike,
    *,
    labels: Iterable[LabelLike] | None = None,
    weights: str | None = None,
    sample_weight: ArrayLike | None = None,
    replace_undefined_by: float = math.nan,
    backend: str | None = None,
) -> float:
    """Return Cohen's kappa: the agreement of two sets of labels, with 0 for chance and 1 for full agreement.

    Args:
        y1: The labels that one rater or model gave.
        y2: The labels that the other gave to the same rows.
        labels: The classes and their order. Rows with any other label are left out. By default they are the
            labels that occur, sorted.
        weights: With None, all disagreements count alike. With "linear" or "quadratic", each counts by the
            distance between its two classes in `labels`, or by the square of that.
        replace_undefined_by: What comes back, with a warning, if `y1` and `y2` use at most one label.
    """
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

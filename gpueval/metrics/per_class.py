"""Metrics of each class against the rest, and their averages. `precision_score` describes the options."""

import math
from collections.abc import Container, Iterable
from numbers import Real
from typing import TypedDict, Unpack, overload

import numpy as np

from gpueval.exceptions import InputError, warn_caller
from gpueval.formulas import count_ratios
from gpueval.formulas.count_ratios import Counts, Fraction
from gpueval.metrics.checks import mean_of, optional_labels, require_choice, warn_undefined
from gpueval.metrics.counting import Counted, count
from gpueval.tallies.labels import plain_label, show_labels
from gpueval.type_names import ArrayLike, LabelLike, Values
from gpueval.wording import Message, Option

_AVERAGES = ("binary", "micro", "macro", "weighted", "samples", None)


class _Options(TypedDict, total=False):
    """The keywords that do not decide whether a number or an array comes back."""

    labels: Iterable[LabelLike] | None
    pos_label: LabelLike | None
    sample_weight: ArrayLike | None
    zero_division: str | float
    backend: str | None


class _SupportOptions(_Options, total=False):
    beta: float
    warn_for: Container[str]


@overload
def precision_score(
    y_true: ArrayLike, y_pred: ArrayLike, *, average: str = ..., **options: Unpack[_Options]
) -> float: ...
@overload
def precision_score(
    y_true: ArrayLike, y_pred: ArrayLike, *, average: None, **options: Unpack[_Options]
) -> np.ndarray: ...
def precision_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: Iterable[LabelLike] | None = None,
    pos_label: LabelLike | None = 1,
    average: str | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: str | float = "warn",
    backend: str | None = None,
) -> Values:
    """Return TP / (TP + FP): the share of the rows predicted as a class that belong to it.

    Args:
        labels: The classes to score and their order, or for multilabel input the column numbers. By default
            they are the labels that occur, sorted. It is ignored with `average="binary"`.
        pos_label: The class that `average="binary"` scores.
        average: "binary" scores `pos_label` alone, and needs at most two classes. "micro" applies the formula
            to the counts summed over the classes. "macro" takes the mean of the classes' values, and
            "weighted" weighs them by each class's true rows. "samples" scores each row of multilabel input
            and takes the mean. None gives each class's value.
        zero_division: The value of 0 / 0. It is 0, 1, NaN (which averages leave out), or "warn" for 0 with a
            warning.

    Returns:
        A float, or with `average=None` an array with a value per class.

    >>> from gpueval import metrics
    >>> metrics.precision_score([0, 0, 1, 1], [0, 1, 1, 0])
    0.5
    >>> metrics.precision_score(["cat", "dog", "dog"], ["cat", "cat", "dog"], average=None).tolist()
    [0.5, 1.0]
    """
    counted = _counted(y_true, y_pred, labels, pos_label, average, sample_weight, backend)
    return averaged(counted, "precision", count_ratios.PRECISION, average, zero_division)


@overload
def recall_score(
    y_true: ArrayLike, y_pred: ArrayLike, *, average: str = ..., **options: Unpack[_Options]
) -> float: ...
@overload
def recall_score(
    y_true: ArrayLike, y_pred: ArrayLike, *, average: None, **options: Unpack[_Options]
) -> np.ndarray: ...
def recall_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: Iterable[LabelLike] | None = None,
    pos_label: LabelLike | None = 1,
    average: str | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: str | float = "warn",
    backend: str | None = None,
) -> Values:
    """Return TP / (TP + FN): the share of a class's rows that are predicted as that class.

    The options and the shape of the result are those of `precision_score`.

    >>> from gpueval import metrics
    >>> metrics.recall_score([0, 1, 1, 1, 1], [0, 0, 1, 1, 1])
    0.75
    """
    counted = _counted(y_true, y_pred, labels, pos_label, average, sample_weight, backend)
    return averaged(counted, "recall", count_ratios.RECALL, average, zero_division)


@overload
def specificity_score(
    y_true: ArrayLike, y_pred: ArrayLike, *, average: str = ..., **options: Unpack[_Options]
) -> float: ...
@overload
def specificity_score(
    y_true: ArrayLike, y_pred: ArrayLike, *, average: None, **options: Unpack[_Options]
) -> np.ndarray: ...
def specificity_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: Iterable[LabelLike] | None = None,
    pos_label: LabelLike | None = 1,
    average: str | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: str | float = "warn",
    backend: str | None = None,
) -> Values:
    """Return TN / (TN + FP): the share of the rows outside a class that are not predicted as that class.

    The options and the shape of the result are those of `precision_score`.
    """
    counted = _counted(y_true, y_pred, labels, pos_label, average, sample_weight, backend)
    return averaged(counted, "specificity", count_ratios.SPECIFICITY, average, zero_division)


@overload
def f1_score(
    y_true: ArrayLike, y_pred: ArrayLike, *, average: str = ..., **options: Unpack[_Options]
) -> float: ...
@overload
def f1_score(
    y_true: ArrayLike, y_pred: ArrayLike, *, average: None, **options: Unpack[_Options]
) -> np.ndarray: ...
def f1_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: Iterable[LabelLike] | None = None,
    pos_label: LabelLike | None = 1,
    average: str | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: str | float = "warn",
    backend: str | None = None,
) -> Values:
    """Return 2 TP / (2 TP + FP + FN), which is the harmonic mean of precision and recall.

    The options and the shape of the result are those of `precision_score`.

    >>> from gpueval import metrics
    >>> metrics.f1_score([0, 0, 1, 1], [0, 1, 1, 1])
    0.8
    """
    counted = _counted(y_true, y_pred, labels, pos_label, average, sample_weight, backend)
    return averaged(counted, "f-score", count_ratios.F1, average, zero_division)


@overload
def fbeta_score(
    y_true: ArrayLike, y_pred: ArrayLike, *, beta: float, average: str = ..., **options: Unpack[_Options]
) -> float: ...
@overload
def fbeta_score(
    y_true: ArrayLike, y_pred: ArrayLike, *, beta: float, average: None, **options: Unpack[_Options]
) -> np.ndarray: ...
def fbeta_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    beta: float,
    labels: Iterable[LabelLike] | None = None,
    pos_label: LabelLike | None = 1,
    average: str | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: str | float = "warn",
    backend: str | None = None,
) -> Values:
    """Return the F score in which recall counts `beta` times as much as precision.

    It is (1 + β²) TP / ((1 + β²) TP + β² FN + FP). A `beta` of 0 gives precision, and infinity gives recall.
    The other options and the shape of the result are those of `precision_score`.
    """
    counted = _counted(y_true, y_pred, labels, pos_label, average, sample_weight, backend)
    return averaged(counted, "f-score", count_ratios.fbeta(beta), average, zero_division)


@overload
def jaccard_score(
    y_true: ArrayLike, y_pred: ArrayLike, *, average: str = ..., **options: Unpack[_Options]
) -> float: ...
@overload
def jaccard_score(
    y_true: ArrayLike, y_pred: ArrayLike, *, average: None, **options: Unpack[_Options]
) -> np.ndarray: ...
def jaccard_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: Iterable[LabelLike] | None = None,
    pos_label: LabelLike | None = 1,
    average: str | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: str | float = "warn",
    backend: str | None = None,
) -> Values:
    """Return TP / (TP + FP + FN): the intersection over the union of a class's true and predicted rows.

    The options and the shape of the result are those of `precision_score`.
    """
    counted = _counted(y_true, y_pred, labels, pos_label, average, sample_weight, backend)
    return averaged(counted, "jaccard", count_ratios.JACCARD, average, zero_division)


@overload
def precision_recall_fscore_support(
    y_true: ArrayLike, y_pred: ArrayLike, *, average: None = ..., **options: Unpack[_SupportOptions]
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]: ...
@overload
def precision_recall_fscore_support(
    y_true: ArrayLike, y_pred: ArrayLike, *, average: str, **options: Unpack[_SupportOptions]
) -> tuple[float, float, float, None]: ...
def precision_recall_fscore_support(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    beta: float = 1.0,
    labels: Iterable[LabelLike] | None = None,
    pos_label: LabelLike | None = 1,
    average: str | None = None,
    warn_for: Container[str] = ("precision", "recall", "f-score"),
    sample_weight: ArrayLike | None = None,
    zero_division: str | float = "warn",
    backend: str | None = None,
) -> tuple[Values, Values, Values, np.ndarray | None]:
    """Compute precision, recall and the F score from one count of the rows.

    `labels`, `pos_label`, `average` and `zero_division` are those of `precision_score`.

    Args:
        beta: How many times as much recall counts as precision in the F score.
        warn_for: Which of "precision", "recall" and "f-score" may warn of 0 / 0.

    Returns:
        The precision, the recall, the F score and the support, which is each class's number of true rows.
        Each is an array with a value per class. With an `average`, they are three floats and None.
    """
    fractions = {
        "precision": count_ratios.PRECISION,
        "recall": count_ratios.RECALL,
        "f-score": count_ratios.fbeta(beta),
    }
    counted = _counted(y_true, y_pred, labels, pos_label, average, sample_weight, backend)
    precision, recall, f_score = (
        averaged(counted, name, fraction, average, zero_division, name in warn_for)
        for name, fraction in fractions.items()
    )
    return precision, recall, f_score, None if average else counted.per_class.tp + counted.per_class.fn


def _counted(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    labels: Iterable[LabelLike] | None,
    pos_label: LabelLike | None,
    average: str | None,
    sample_weight: ArrayLike | None,
    backend: str | None,
) -> Counted:
    """Return the counts that `average` needs. For "binary", they are those of `pos_label` alone."""
    require_choice("average", average, _AVERAGES)
    pos_label = plain_label(pos_label)
    if average != "binary":
        if pos_label not in (None, 1):
            warn_caller(
                Message(
                    Option("pos_label"),
                    f" is ignored with average={average!r}; ",
                    Option("labels", ""),
                    f"[{pos_label!r}] selects it",
                ),
                UserWarning,
            )
        counted = count(y_true, y_pred, optional_labels(labels), sample_weight, backend, average == "samples")
        if average == "samples" and not counted.multilabel:
            raise InputError(
                'average="samples" needs multilabel input: a matrix with a column per label', option="average"
            )
        return counted
    counted = count(y_true, y_pred, None, sample_weight, backend)
    seen, counts = counted.seen, counted.per_class
    if counted.multilabel or len(seen) > 2:
        found = "the input is multilabel" if counted.multilabel else f"the labels are {show_labels(seen)}"
        raise InputError(
            f'average="binary" needs two classes, but {found}; choose another average', option="average"
        )
    if pos_label in seen:
        index = seen.index(pos_label)
        return counted._replace(per_class=Counts(*(values[index : index + 1] for values in counts)))
    if len(seen) == 2:
        raise InputError(Option("pos_label"), f" {pos_label!r} is not one of the labels: {show_labels(seen)}")
    # The only label is not the positive one, so every row is a true negative.
    zero = counts.fp
    return counted._replace(per_class=Counts(tp=zero, fp=zero, fn=zero, tn=counts.tp))


def averaged(
    counted: Counted,
    name: str,
    fraction: Fraction,
    average: str | None,
    zero_division: str | float,
    warn: bool = True,
) -> Values:
    """Return the fraction's average, or with `average=None` its value for each class."""
    counts, shares = counted.per_class, None
    if average == "micro":
        counts = Counts(*(values.sum(keepdims=True) for values in counts))
    elif average == "weighted":
        shares = counts.tp + counts.fn
    elif average == "samples" and counted.per_row is not None:
        counts, shares = counted.per_row, counted.row_weights
    numerators, denominators = fraction.terms(*counts)
    stand_in = _value_of_zero_by_zero(zero_division)
    if denominators.all():
        values = numerators / denominators
        return values if average is None else mean_of(values, shares)
    if warn and isinstance(zero_division, str):
        where = "for a row with 0 / 0" if average == "samples" else f"where {fraction.undefined_when}"
        warn_undefined(f"{name} is set to 0 {where}; zero_division chooses the value")
    values = np.divide(
        numerators, denominators, out=np.full(len(numerators), stand_in), where=denominators != 0
    )
    if average is None:
        return values
    defined = ~np.isnan(values)
    return (
        mean_of(values[defined], None if shares is None else shares[defined]) if defined.any() else math.nan
    )


def _value_of_zero_by_zero(zero_division: str | float) -> float:
    value = 0 if isinstance(zero_division, str) and zero_division == "warn" else zero_division
    if not isinstance(value, Real) or not (value in (0, 1) or math.isnan(value)):
        raise InputError(
            f'zero_division must be "warn", 0, 1 or NaN, not {zero_division!r}', option="zero_division"
        )
    return float(value)

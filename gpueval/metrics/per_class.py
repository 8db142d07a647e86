"""Metrics of each class against the rest, and their averages.

`average` is "binary" (`pos_label` alone), "micro" (of the pooled counts), "macro", "weighted" (by each
class's true rows), "samples" (over the rows of multilabel input) or None (an array, by `labels`).
`zero_division` is the value of 0 / 0: 0, 1, NaN (left out of averages) or "warn" (0, with a warning).
"""

import math
from numbers import Real
from typing import Any

import numpy as np

from gpueval.exceptions import InputError, warn_caller
from gpueval.formulas import count_ratios
from gpueval.formulas.count_ratios import Counts, Fraction
from gpueval.metrics.checks import mean_of, optional_labels, require_choice, warn_undefined
from gpueval.metrics.counting import Counted, count
from gpueval.tallies.labels import plain_label, show_labels

_AVERAGES = ("binary", "micro", "macro", "weighted", "samples", None)


def precision_score(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Any = None,
    zero_division: Any = "warn",
    backend: str | None = None,
) -> Any:
    """TP / (TP + FP)."""
    counted = _counted(y_true, y_pred, labels, pos_label, average, sample_weight, backend)
    return averaged(counted, "precision", count_ratios.PRECISION, average, zero_division)


def recall_score(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Any = None,
    zero_division: Any = "warn",
    backend: str | None = None,
) -> Any:
    """TP / (TP + FN)."""
    counted = _counted(y_true, y_pred, labels, pos_label, average, sample_weight, backend)
    return averaged(counted, "recall", count_ratios.RECALL, average, zero_division)


def specificity_score(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Any = None,
    zero_division: Any = "warn",
    backend: str | None = None,
) -> Any:
    """TN / (TN + FP)."""
    counted = _counted(y_true, y_pred, labels, pos_label, average, sample_weight, backend)
    return averaged(counted, "specificity", count_ratios.SPECIFICITY, average, zero_division)


def f1_score(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Any = None,
    zero_division: Any = "warn",
    backend: str | None = None,
) -> Any:
    """2 TP / (2 TP + FP + FN)."""
    counted = _counted(y_true, y_pred, labels, pos_label, average, sample_weight, backend)
    return averaged(counted, "f-score", count_ratios.F1, average, zero_division)


def fbeta_score(
    y_true: Any,
    y_pred: Any,
    *,
    beta: float,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Any = None,
    zero_division: Any = "warn",
    backend: str | None = None,
) -> Any:
    """The F score in which recall counts `beta` times as much as precision."""
    counted = _counted(y_true, y_pred, labels, pos_label, average, sample_weight, backend)
    return averaged(counted, "f-score", count_ratios.fbeta(beta), average, zero_division)


def jaccard_score(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Any = None,
    zero_division: Any = "warn",
    backend: str | None = None,
) -> Any:
    """TP / (TP + FP + FN)."""
    counted = _counted(y_true, y_pred, labels, pos_label, average, sample_weight, backend)
    return averaged(counted, "jaccard", count_ratios.JACCARD, average, zero_division)


def precision_recall_fscore_support(
    y_true: Any,
    y_pred: Any,
    *,
    beta: float = 1.0,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = None,
    warn_for: Any = ("precision", "recall", "f-score"),
    sample_weight: Any = None,
    zero_division: Any = "warn",
    backend: str | None = None,
) -> tuple[Any, Any, Any, np.ndarray | None]:
    """Precision, recall, the F score, and each class's true rows (None if there is an average)."""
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
    y_true: Any,
    y_pred: Any,
    labels: Any,
    pos_label: Any,
    average: str | None,
    sample_weight: Any,
    backend: str | None,
) -> Counted:
    require_choice("average", average, _AVERAGES)
    pos_label = plain_label(pos_label)
    if average != "binary":
        if pos_label not in (None, 1):
            warn_caller(
                f"pos_label is ignored with average={average!r}; labels=[{pos_label!r}] selects it",
                UserWarning,
            )
        counted = count(y_true, y_pred, optional_labels(labels), sample_weight, backend, average == "samples")
        if average == "samples" and not counted.multilabel:
            raise InputError('average="samples" needs multilabel input: a matrix with a column per label')
        return counted
    counted = count(y_true, y_pred, None, sample_weight, backend)
    seen, counts = counted.seen, counted.per_class
    if counted.multilabel or len(seen) > 2:
        found = "the input is multilabel" if counted.multilabel else f"the labels are {show_labels(seen)}"
        raise InputError(f'average="binary" needs two classes, but {found}; choose another average')
    if pos_label in seen:
        index = seen.index(pos_label)
        return counted._replace(per_class=Counts(*(values[index : index + 1] for values in counts)))
    if len(seen) == 2:
        raise InputError(f"pos_label {pos_label!r} is not one of the labels: {show_labels(seen)}")
    return counted._replace(per_class=Counts(counts.fp, counts.fp, counts.fp, counts.tp))  # every row is a TN


def averaged(
    counted: Counted,
    name: str,
    fraction: Fraction,
    average: str | None,
    zero_division: Any,
    warn: bool = True,
) -> Any:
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


def _value_of_zero_by_zero(zero_division: Any) -> float:
    value = 0 if isinstance(zero_division, str) and zero_division == "warn" else zero_division
    if not isinstance(value, Real) or not (value in (0, 1) or math.isnan(value)):
        raise InputError(f'zero_division must be "warn", 0, 1 or NaN, not {zero_division!r}')
    return float(value)

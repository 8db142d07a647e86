"""ROC AUC and average precision, of two classes, of several, and of multilabel input."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from numbers import Real
from typing import NamedTuple, TypedDict, Unpack, overload

import numpy as np

from gpueval import passes
from gpueval.backends.protocol import RowRankSums
from gpueval.columns.arrays import as_column
from gpueval.columns.column import Column, Rows
from gpueval.compute.bad_rows import require_finite_total
from gpueval.compute.confusion import count_codes
from gpueval.compute.labels import encode
from gpueval.compute.scope import Scope
from gpueval.compute.sweep import areas_of_classes, sweep_if_usual_labels, sweep_one_class, sweep_one_label
from gpueval.exceptions import InputError
from gpueval.formulas.elementwise import Measurement, undefined
from gpueval.metrics.checks import (
    StrictAttempts,
    labels_in,
    mean_of,
    require_choice,
    require_indicators,
    require_same_width,
    warn_undefined,
)
from gpueval.metrics.losses import classes_of_columns, count_unnormalised, labels_in_order
from gpueval.tallies.labels import plain_label, show_labels
from gpueval.tallies.sweep import Sweep, standardised_area
from gpueval.type_names import ArrayLike, Label, LabelLike, Values
from gpueval.wording import Option

_AVERAGES = ("micro", "macro", "weighted", "samples", None)
_AVERAGES_OF_CLASSES: dict[str, tuple[str | None, ...]] = {
    "ovr": ("macro", "weighted", "micro", None),
    "ovo": ("macro", "weighted"),
}
_SUM_TOLERANCE = 1.001e-5  # numpy.allclose's, as in scikit-learn


class _Area(NamedTuple):
    """How to read an area from a sweep, and from the sums over multilabel rows that are each ranked apart."""

    of_sweep: Callable[[Sweep], Measurement]
    of_rows: Callable[[RowRankSums], Measurement]
    max_fpr: float = 1.0


class _RocOptions(TypedDict, total=False):
    """The keywords of `roc_auc_score` other than `average`, which decides whether an array comes back."""

    sample_weight: ArrayLike | None
    max_fpr: float | None
    multi_class: str
    labels: Iterable[LabelLike] | None
    backend: str | None


class _PrecisionOptions(TypedDict, total=False):
    """The keywords of `average_precision_score` other than `average`."""

    pos_label: LabelLike | None
    sample_weight: ArrayLike | None
    backend: str | None


@overload
def roc_auc_score(
    y_true: ArrayLike, y_score: ArrayLike, *, average: str = ..., **options: Unpack[_RocOptions]
) -> float: ...
@overload
def roc_auc_score(
    y_true: ArrayLike, y_score: ArrayLike, *, average: None, **options: Unpack[_RocOptions]
) -> Values: ...
def roc_auc_score(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    average: str | None = "macro",
    sample_weight: ArrayLike | None = None,
    max_fpr: float | None = None,
    multi_class: str = "raise",
    labels: Iterable[LabelLike] | None = None,
    backend: str | None = None,
) -> Values:
    """Return the area under the ROC curve.

    It is the chance that a positive row outscores a negative one, with a tie counting half.

    Args:
        y_true: The true labels, or a multilabel matrix. Of two labels, the greater is positive.
        y_score: For two classes, the score of the positive one. For more, a column of probabilities per class
            in sorted order, with each row summing to 1. For multilabel input, a column of scores per label.
        average: How the areas of several columns combine. "macro" takes their mean, and "weighted" weighs
            them by each class's true rows. "micro" ranks all the cells of the matrix together. "samples"
            ranks within each row of multilabel input and takes the mean. None gives each column's area.
        max_fpr: Take the area only up to this false positive rate, rescaled so that chance is 0.5 and
            perfection is 1. It applies to two classes and to multilabel input.
        multi_class: For more than two classes, "ovr" scores each class against the rest, and "ovo" scores
            every pair. "ovo" takes no `sample_weight`, and only the averages "macro" and "weighted". The
            default, "raise", refuses more than two classes.
        labels: For more than two classes, the sorted classes of the columns, in case `y_true` lacks some.

    Returns:
        A float, or for several columns and `average=None` an array. An area is NaN, with a warning, where
        the truth has one class.

    >>> from gpueval import metrics
    >>> metrics.roc_auc_score([0, 1, 0, 1], [0.2, 0.3, 0.6, 0.9])
    0.75
    """
    require_choice("average", average, _AVERAGES)
    require_choice("multi_class", multi_class, ("raise", "ovr", "ovo"))
    if max_fpr is not None and not (isinstance(max_fpr, Real) and 0 < max_fpr <= 1):
        raise InputError(f"max_fpr must be above 0 and at most 1, not {max_fpr!r}", option="max_fpr")
    truth, scores = _columns(y_true, y_score)
    area = _roc_area(float(max_fpr or 1))
    attempts = StrictAttempts("sweep", truth, scores, sample_weight, backend)
    while True:
        with attempts as scope:
            measurement = _measure_roc_auc(scope, scores, area, average, multi_class, labels)
            break
    return _value_with_warning("ROC AUC", measurement)


def _measure_roc_auc(
    scope: Scope,
    scores: Column,
    area: _Area,
    average: str | None,
    multi_class: str,
    labels: Iterable[LabelLike] | None,
) -> Measurement:
    if scope.truth.is_matrix:
        return _over_columns(scope, scope.truth, scores, area, average)
    if sweep := sweep_if_usual_labels(scope, scores):
        return area.of_sweep(sweep)
    seen = labels_in(scope, scope.truth)
    if len(seen) <= 2 and scores.width <= 2:
        return area.of_sweep(sweep_one_label(scope, _one_per_row(scores), seen[-1], every_step=False))
    if multi_class == "raise":
        raise InputError(
            f'there are more than two classes ({show_labels(seen)}); give multi_class="ovr" or "ovo"',
            option="multi_class",
        )
    if area.max_fpr < 1:
        raise InputError("max_fpr does not apply to more than two classes", option="max_fpr")
    require_choice("average", average, _AVERAGES_OF_CLASSES[multi_class])
    scores = scope.backend.to_device(scores)
    codes = encode(scope, scope.truth, classes_of_columns(scope, scores, labels_in_order(labels)))
    tolerance = max(_SUM_TOLERANCE, 2 * scores.type.epsilon)
    if rows := count_unnormalised(scope, scores, codes, tolerance):
        raise InputError(
            f"scores of several classes must be probabilities, but {rows:,} rows do not sum to 1",
            column=scores.name,
        )
    if multi_class == "ovr":
        sweeps = None if average == "micro" else areas_of_classes(scope, codes, scores)
        return (
            _averaged(sweeps, area, average) if sweeps else _over_columns(scope, codes, scores, area, average)
        )
    return _over_pairs(scope, codes, scores, by_prevalence=average == "weighted")


@overload
def average_precision_score(
    y_true: ArrayLike, y_score: ArrayLike, *, average: str = ..., **options: Unpack[_PrecisionOptions]
) -> float: ...
@overload
def average_precision_score(
    y_true: ArrayLike, y_score: ArrayLike, *, average: None, **options: Unpack[_PrecisionOptions]
) -> Values: ...
def average_precision_score(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    average: str | None = "macro",
    pos_label: LabelLike | None = 1,
    sample_weight: ArrayLike | None = None,
    backend: str | None = None,
) -> Values:
    """Return the mean of the precision over all thresholds, each weighted by the recall that is gained there.

    Args:
        y_true: The true labels, or a multilabel matrix.
        y_score: For two classes, the score of `pos_label`. Otherwise, a column of scores per class in sorted
            order, or per label.
        average: How the values of several columns combine, as in `roc_auc_score`.
        pos_label: The positive one of two classes.

    Returns:
        A float, or for several columns and `average=None` an array. A value is 0, with a warning, where no
        row is positive.

    >>> from gpueval import metrics
    >>> metrics.average_precision_score([1, 0, 0, 1], [0.2, 0.3, 0.6, 0.9])
    0.75
    """
    require_choice("average", average, _AVERAGES)
    truth, scores = _columns(y_true, y_score)
    attempts = StrictAttempts("sweep", truth, scores, sample_weight, backend)
    while True:
        with attempts as scope:
            measurement = _measure_average_precision(scope, scores, plain_label(pos_label), average)
            break
    return _value_with_warning("average precision", measurement)


def _measure_average_precision(
    scope: Scope, scores: Column, positive: Label | None, average: str | None
) -> Measurement:
    area = _Area(_precision_of_sweep, _precision_of_rows)
    if positive == 1 and not scope.truth.is_matrix and (sweep := sweep_if_usual_labels(scope, scores)):
        return area.of_sweep(sweep)
    seen = [] if scope.truth.is_matrix else labels_in(scope, scope.truth)
    if 0 < len(seen) <= 2:
        if len(seen) == 2 and positive not in seen:
            raise InputError(
                Option("pos_label"), f" {positive!r} is not one of the labels: {show_labels(seen)}"
            )
        return area.of_sweep(sweep_one_label(scope, _one_per_row(scores), positive, every_step=False))
    if positive != 1:
        raise InputError(Option("pos_label"), " applies only to a truth of two classes")
    codes = encode(scope, scope.truth, classes_of_columns(scope, scores, None)) if seen else scope.truth
    return _over_columns(scope, codes, scores, area, average)


def _columns(y_true: ArrayLike, y_score: ArrayLike) -> tuple[Column, Column]:
    scores = as_column(y_score, "y_score", matrix=True, ranked=True).require_numbers()
    return as_column(y_true, "y_true", matrix=True), scores


def _one_per_row(scores: Column) -> Column:
    if scores.is_matrix:
        raise InputError(
            "with two classes, y_score is the positive one's score, such as y_score[:, 1], "
            f"but it has {scores.width} columns",
            column=scores.name,
        )
    return scores


def _value_with_warning(name: str, measurement: Measurement) -> Values:
    if measurement.reason:
        warn_undefined(f"{name} is undefined where {measurement.reason}")
    return measurement.value


def _roc_area(max_fpr: float) -> _Area:
    def of_sweep(sweep: Sweep) -> Measurement:
        return Sweep.roc_auc.measure(sweep) if max_fpr == 1 else Sweep.partial_auc.measure(sweep, max_fpr)

    def of_rows(sums: RowRankSums) -> Measurement:
        if sums.without_positive or sums.without_negative:
            return undefined("a row has all labels or none")
        return Measurement(min(standardised_area(sums.area / sums.weight, max_fpr), 1.0))

    return _Area(of_sweep, of_rows, max_fpr)


def _precision_of_sweep(sweep: Sweep) -> Measurement:
    value, reason = Sweep.average_precision.measure(sweep)
    return Measurement(0.0, f"{reason}, and is set to 0") if reason else Measurement(value)


def _precision_of_rows(sums: RowRankSums) -> Measurement:
    reason = "a row has no label, and is set to 0" if sums.without_positive else None
    return Measurement(min(sums.average_precision / sums.weight, 1.0), reason)


def _over_columns(
    scope: Scope, truth: Column, scores: Column, area: _Area, average: str | None
) -> Measurement:
    """Return the area averaged over the columns of `scores`, or with `average=None` an array of the areas.

    `truth` is a matrix of 0 and 1, or holds the column number of each row's class.
    """
    if truth.is_matrix:
        require_same_width(truth, scores)
        require_indicators(scope, truth)
    rows = scope.rows(scores, truth)
    if average in ("micro", "samples"):
        flat = Rows(*passes.flatten(scope.backend, rows))
        if average == "micro":
            flat_scope = replace(scope, weights=flat.weights, keep=flat.keep)
            return area.of_sweep(sweep_one_class(flat_scope, flat.truth, flat.prediction, 1))
        sums = passes.rank_within_rows(scope.backend, flat, scores.width, area.max_fpr)
        require_finite_total(sums.weight)
        return area.of_rows(sums)
    sweeps = (
        sweep_one_class(
            scope,
            truth.column_at(index),
            rows.prediction.column_at(index),
            1 if truth.is_matrix else index,
            every_step=False,
        )
        for index in range(scores.width)
    )
    return _averaged(sweeps, area, average)


def _averaged(sweeps: Iterable[Sweep], area: _Area, average: str | None) -> Measurement:
    def read(sweep: Sweep) -> tuple[float, str | None, float]:
        return *area.of_sweep(sweep), float(sweep._ranking.positives)

    # `map` lets go of each sweep, and so of its sorted rows, before the next is made.
    areas, reasons, positives = zip(*map(read, sweeps))
    values, support, reason = (
        np.array(areas, float),
        np.array(positives, float),
        next(filter(None, reasons), None),
    )
    if average == "weighted":
        return Measurement(mean_of(np.where(support > 0, values, 0), support), reason)
    return Measurement(values if average is None else mean_of(values), reason)


def _over_pairs(scope: Scope, codes: Column, scores: Column, by_prevalence: bool) -> Measurement:
    """Return the mean AUC over all pairs of classes.

    When each row weighs 1 / its class's size, a class's AUC against the rest is the mean of its AUCs against
    each other class. So a sort per class does the work of a sort per pair.
    """
    if scope.weights is not None:
        raise InputError('sample_weight does not apply to multi_class="ovo"', option="sample_weight")
    sizes = count_codes(scope, scope.rows(codes, codes), scores.width, dense=False).margins[0]
    present = np.flatnonzero(sizes)
    if len(present) < 2:
        return undefined("the truth has one class")
    balanced = replace(
        scope, weights=passes.encode(scope.backend, codes, None, present, 1 / sizes[present]).codes
    )

    def against_the_rest(weighing: Scope) -> np.ndarray:
        return np.array(
            [
                sweep_one_class(weighing, codes, scores.column_at(code), code).roc_auc
                for code in present.tolist()
            ]
        )

    if not by_prevalence:
        return Measurement(mean_of(against_the_rest(balanced)))
    # A pair weighs the sum of its two sizes, and the other class's share of that is the unweighted AUC.
    class_shares = sizes[present] * (len(present) - 1)
    other_shares = len(codes) - sizes[present]
    return Measurement(
        mean_of(np.r_[against_the_rest(balanced), against_the_rest(scope)], np.r_[class_shares, other_shares])
    )

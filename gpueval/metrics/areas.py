"""ROC AUC and average precision, of two classes, of several, and of multilabel input."""

from collections.abc import Callable
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from gpueval import passes
from gpueval.backends.protocol import RowRankSums
from gpueval.columns.arrays import as_column
from gpueval.columns.column import Column, Rows
from gpueval.compute.bad_rows import require_finite_total
from gpueval.compute.confusion import count_codes
from gpueval.compute.labels import encode
from gpueval.compute.scope import Scope
from gpueval.compute.sweep import sweep_one_class, sweep_one_label
from gpueval.exceptions import InputError
from gpueval.formulas.elementwise import Measurement, undefined
from gpueval.metrics.checks import (
    labels_in,
    mean_of,
    measure,
    require_choice,
    require_indicators,
    require_same_width,
    warn_undefined,
)
from gpueval.metrics.losses import class_losses, classes_of_columns, labels_in_order
from gpueval.tallies.labels import plain_label, show_labels
from gpueval.tallies.sweep import Sweep, standardised_area

_AVERAGES = ("micro", "macro", "weighted", "samples", None)
_SUM_TOLERANCE = 1.001e-5  # numpy.allclose's, as in scikit-learn


class _Area(NamedTuple):
    """A metric, as read from a sweep and from the sums over rows that are each ranked on their own."""

    of_sweep: Callable[[Sweep], Measurement]
    of_rows: Callable[[RowRankSums], Measurement]
    max_fpr: float = 1.0


def roc_auc_score(
    y_true: Any,
    y_score: Any,
    *,
    average: str | None = "macro",
    sample_weight: Any = None,
    max_fpr: float | None = None,
    multi_class: str = "raise",
    labels: Any = None,
    backend: str | None = None,
) -> Any:
    """The area under the ROC curve; with `max_fpr`, its standardised part.

    Of two labels the greater is positive. More classes need a probability for each, and `multi_class`:
    "ovr" for each class against the rest, or "ovo" for every pair.
    """
    require_choice("average", average, _AVERAGES)
    require_choice("multi_class", multi_class, ("raise", "ovr", "ovo"))
    if max_fpr is not None and not (isinstance(max_fpr, Real) and 0 < max_fpr <= 1):
        raise InputError(f"max_fpr must be above 0 and at most 1, not {max_fpr!r}")
    truth, scores = _columns(y_true, y_score)
    area = _roc_area(float(max_fpr or 1))

    def job(scope: Scope) -> Measurement:
        if truth.is_matrix:
            return _over_columns(scope, scope.truth, scores, area, average)
        seen = labels_in(scope, scope.truth)
        if len(seen) <= 2 and scores.width <= 2:
            return area.of_sweep(sweep_one_label(scope, _one_per_row(scores), seen[-1]))
        if multi_class == "raise":
            raise InputError(
                f'there are more than two classes ({show_labels(seen)}); give multi_class="ovr" or "ovo"'
            )
        if area.max_fpr < 1:
            raise InputError("max_fpr does not apply to more than two classes")
        require_choice("average", average, ("macro", "weighted", *(("micro", None) * (multi_class == "ovr"))))
        adopted = scope.backend.to_device(scores)
        codes = encode(scope, scope.truth, classes_of_columns(scope, scores, labels_in_order(labels)))
        tolerance = max(_SUM_TOLERANCE, 2 * scores.type.epsilon)
        if rows := class_losses(scope, adopted, codes, tolerance).unnormalised:
            raise InputError(
                f"scores of several classes must be probabilities, but {rows:,} rows do not sum to 1"
            )
        if multi_class == "ovr":
            return _over_columns(scope, codes, adopted, area, average)
        return _over_pairs(scope, codes, adopted, average == "weighted")

    return _reported("ROC AUC", measure("sweep", truth, scores, job, sample_weight, backend))


def average_precision_score(
    y_true: Any,
    y_score: Any,
    *,
    average: str | None = "macro",
    pos_label: Any = 1,
    sample_weight: Any = None,
    backend: str | None = None,
) -> Any:
    """The precision at each threshold, weighted by the recall gained there; 0 with no positive."""
    require_choice("average", average, _AVERAGES)
    truth, scores = _columns(y_true, y_score)
    positive, area = plain_label(pos_label), _Area(_precision_of_sweep, _precision_of_rows)

    def job(scope: Scope) -> Measurement:
        seen = [] if truth.is_matrix else labels_in(scope, scope.truth)
        if 0 < len(seen) <= 2:
            if len(seen) == 2 and positive not in seen:
                raise InputError(f"pos_label {positive!r} is not one of the labels: {show_labels(seen)}")
            return area.of_sweep(sweep_one_label(scope, _one_per_row(scores), positive))
        if positive != 1:
            raise InputError("pos_label applies only to a truth of two classes")
        codes = encode(scope, scope.truth, classes_of_columns(scope, scores, None)) if seen else scope.truth
        return _over_columns(scope, codes, scores, area, average)

    return _reported("average precision", measure("sweep", truth, scores, job, sample_weight, backend))


def _columns(y_true: Any, y_score: Any) -> tuple[Column, Column]:
    scores = as_column(y_score, "y_score", matrix=True, ranked=True).require_numbers()
    return as_column(y_true, "y_true", matrix=True), scores


def _one_per_row(scores: Column) -> Column:
    if scores.is_matrix:
        raise InputError(
            f"with two classes, y_score is the positive one's score, such as y_score[:, 1], "
            f"but it has {scores.width} columns"
        )
    return scores


def _reported(name: str, outcome: Measurement) -> Any:
    if outcome.reason:
        warn_undefined(f"{name} is undefined where {outcome.reason}")
    return outcome.value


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
    """`truth` is a matrix of indicators, or column numbers. Without an average, the value is an array."""
    if truth.is_matrix:
        require_same_width(truth, scores)
        require_indicators(scope, truth)
    rows = scope.rows(scores, truth)
    if average in ("micro", "samples"):
        flat = Rows(*passes.flatten(scope.backend, rows))
        if average == "micro":
            cells = replace(scope, weights=flat.weights, keep=flat.keep)
            return area.of_sweep(sweep_one_class(cells, flat.truth, flat.prediction, 1))
        sums = passes.rank_within_rows(scope.backend, flat, scores.width, area.max_fpr)
        require_finite_total(sums.weight)
        return area.of_rows(sums)
    values, support, reason = np.empty(scores.width), np.empty(scores.width), None
    for j in range(scores.width):
        sweep = sweep_one_class(
            scope, truth.column_at(j), rows.prediction.column_at(j), 1 if truth.is_matrix else j
        )
        (values[j], lack), support[j] = area.of_sweep(sweep), sweep._ranking.positives
        reason = reason or lack
        del sweep  # frees its sorted rows before the next are made
    if average == "weighted":
        return Measurement(mean_of(np.where(support > 0, values, 0), support), reason)
    return Measurement(values if average is None else mean_of(values), reason)


def _over_pairs(scope: Scope, codes: Column, scores: Column, by_prevalence: bool) -> Measurement:
    """With each row weighing 1 / its class's size, a class's AUC against the rest is its mean over the pairs.

    So a sort per class does the work of a sort per pair.
    """
    if scope.weights is not None:
        raise InputError('sample_weight does not apply to multi_class="ovo"')
    sizes = count_codes(scope, scope.rows(codes, codes), scores.width, dense=False).margins[0]
    present = np.flatnonzero(sizes)
    if len(present) < 2:
        return undefined("the truth has one class")
    balanced = replace(
        scope, weights=passes.encode(scope.backend, codes, None, present, 1 / sizes[present]).codes
    )

    def against_the_rest(weighing: Scope) -> np.ndarray:
        return np.array(
            [sweep_one_class(weighing, codes, scores.column_at(j), j).roc_auc for j in present.tolist()]
        )

    if not by_prevalence:
        return Measurement(mean_of(against_the_rest(balanced)))
    # A pair weighs the sum of its two sizes, and the other class's share of that is the unweighted AUC.
    own, others = sizes[present] * (len(present) - 1), len(codes) - sizes[present]
    return Measurement(
        mean_of(np.r_[against_the_rest(balanced), against_the_rest(scope)], np.r_[own, others])
    )

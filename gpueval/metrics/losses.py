"""Losses of predicted probabilities, and top-k accuracy."""

import math
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

from gpueval import passes
from gpueval.backends.protocol import ClassLosses
from gpueval.columns.arrays import as_column
from gpueval.columns.column import Column
from gpueval.columns.number_types import next_above
from gpueval.compute.bad_rows import require_finite_total
from gpueval.compute.calibration import (
    first_non_probability,
    require_probabilities,
    tally_calibration,
)
from gpueval.compute.confusion import tally_threshold
from gpueval.compute.labels import encode
from gpueval.compute.scope import Scope
from gpueval.exceptions import InputError, warn_caller
from gpueval.metrics.checks import (
    labels_in,
    measure,
    optional_labels,
    require_indicators,
    require_same_width,
    warn_undefined,
)
from gpueval.tallies.calibration import LossSums
from gpueval.tallies.labels import has_default_positive, plain_label, show_labels, sorted_labels


class _Losses(NamedTuple):
    sums: LossSums  # Brier's is over all classes
    unnormalised: int = 0


def log_loss(
    y_true: Any,
    y_proba: Any,
    *,
    normalize: bool = True,
    sample_weight: Any = None,
    labels: Any = None,
    backend: str | None = None,
) -> float:
    """The mean, or without `normalize` the sum, of -log(the true class's probability).

    `y_proba` has a column per class in sorted order, or is the probability of the greater of two.
    """
    truth, probabilities = (
        as_column(y_true, "y_true", matrix=True),
        as_column(y_proba, "y_proba", matrix=True),
    )
    given = _sorted_with_warning(labels)

    def job(scope: Scope) -> _Losses:
        if truth.is_matrix:
            return _one_hot_losses(scope, probabilities)
        classes = classes_of_columns(scope, probabilities, given)
        if probabilities.is_matrix:
            return _matrix_losses(scope, probabilities, encode(scope, scope.truth, classes))
        return _binary_losses(scope, probabilities, classes[1])

    sums = _checked(measure("calibration", truth, probabilities, job, sample_weight, backend))
    return sums.log_loss / sums.weight if normalize else sums.log_loss


def brier_score_loss(
    y_true: Any,
    y_proba: Any,
    *,
    sample_weight: Any = None,
    pos_label: Any = None,
    labels: Any = None,
    scale_by_half: Any = "auto",
    backend: str | None = None,
) -> float:
    """The mean of (p - y)² summed over the classes, by default halved if there are two.

    `y_proba` has a column per class in sorted order, or is the probability of `pos_label`.
    """
    if scale_by_half not in ("auto", True, False):
        raise InputError(f'scale_by_half must be "auto", True or False, not {scale_by_half!r}')
    truth, probabilities = (
        as_column(y_true, "y_true", matrix=True),
        as_column(y_proba, "y_proba", matrix=True),
    )
    given = _sorted_with_warning(labels) if probabilities.is_matrix else None

    def job(scope: Scope) -> _Losses:
        if truth.is_matrix:
            return _one_hot_losses(scope, probabilities)
        if probabilities.is_matrix:
            classes = classes_of_columns(scope, probabilities, given)
            return _matrix_losses(scope, probabilities, encode(scope, scope.truth, classes))
        positive = plain_label(pos_label)
        if (
            positive is None
            and truth.texts is None
            and not has_default_positive(seen := labels_in(scope, scope.truth))
        ):
            positive = seen[-1]
        return _binary_losses(scope, probabilities, positive)

    sums = _checked(measure("calibration", truth, probabilities, job, sample_weight, backend))
    halved = probabilities.width < 3 if scale_by_half == "auto" else scale_by_half
    return sums.brier / sums.weight / (2 if halved else 1)


def top_k_accuracy_score(
    y_true: Any,
    y_score: Any,
    *,
    k: int = 2,
    normalize: bool = True,
    sample_weight: Any = None,
    labels: Any = None,
    backend: str | None = None,
) -> float:
    """The share of rows whose class is among the `k` highest scores. A tie goes to the greater class.

    One score per row picks the greater of two classes above 0.5, or above 0 if any score is outside [0, 1].
    """
    if not isinstance(k, Integral) or k < 1:
        raise InputError(f"k must be a whole number of at least 1, not {k!r}")
    truth, scores = as_column(y_true, "y_true"), as_column(y_score, "y_score", matrix=True, ranked=True)
    given = labels_in_order(labels)

    def job(scope: Scope) -> tuple[float, float]:
        classes, adopted = classes_of_columns(scope, scores, given), scope.backend.to_device(scores)
        if scores.is_matrix:
            losses = class_losses(
                scope, adopted, encode(scope, scope.truth, classes), top_k=min(k, scores.width)
            )
            return losses.top_k_hits, losses.sums.weight
        middle = 0.5 if first_non_probability(scope, adopted.require_numbers()) is None else 0.0
        matrix = tally_threshold(scope, adopted, next_above(middle, scores.type), classes, classes[1]).matrix
        return float(matrix.trace() if k == 1 else matrix.sum()), float(matrix.sum())

    hits, weight = measure("calibration", truth, scores, job, sample_weight, backend)
    if k >= max(scores.width, 2):
        warn_undefined(f"k is {k}, which covers every class, so every row counts as right")
    return hits / weight if normalize else hits


def labels_in_order(labels: Any) -> list[Any] | None:
    given = optional_labels(labels)
    if given is not None and given != sorted_labels(given):
        raise InputError(f"labels must be sorted, as the columns of scores are, but is {show_labels(given)}")
    return given


def _sorted_with_warning(labels: Any) -> list[Any] | None:
    if (given := optional_labels(labels)) is None:
        return None
    if (in_order := sorted_labels(given)) != given:
        warn_caller(
            f"the columns are taken to be in sorted order ({show_labels(in_order)}), not that of labels",
            UserWarning,
        )
    return in_order


def classes_of_columns(scope: Scope, scores: Column, given: list[Any] | None) -> list[Any]:
    """The class of each column of scores. One column stands for two classes."""
    seen = labels_in(scope, scope.truth)
    if given is not None and not set(given) >= set(seen):
        encode(replace(scope, keep=None), scope.truth, given)  # names the row
    classes = given or seen
    if len(classes) != max(scores.width, 2):
        source, cure = ("labels", "") if given else (scope.truth.name, "; name all the classes in labels")
        raise InputError(
            f"{scores.name} has scores for {max(scores.width, 2)} classes, but {source} has {len(classes)} "
            f"({show_labels(classes)}){cure * (len(classes) < max(scores.width, 2))}"
        )
    return classes


def class_losses(
    scope: Scope, scores: Column, codes: Column, tolerance: float = 0.5, top_k: int = 1
) -> ClassLosses:
    """As in scikit-learn, probabilities are clipped at their own type's epsilon, however large."""
    rows = scope.rows(scores.require_numbers(), codes)
    losses = passes.class_losses(scope.backend, rows, scores.type.epsilon, tolerance, top_k)
    require_finite_total(losses.sums.weight)
    return losses


def _one_hot_losses(scope: Scope, probabilities: Column) -> _Losses:
    truth = scope.truth
    require_same_width(truth, probabilities)
    require_indicators(scope, truth)
    read = class_losses(scope, truth, truth.column_at(0))  # as scores, the winners are the true classes
    if read.unnormalised:
        raise InputError(f"{truth.name} must mark one class per row, but {read.unnormalised:,} rows do not")
    return _matrix_losses(scope, probabilities, read.winners)


def _matrix_losses(scope: Scope, probabilities: Column, codes: Column) -> _Losses:
    losses = class_losses(scope, probabilities, codes, math.sqrt(probabilities.type.epsilon))
    if losses.outside:
        require_probabilities(scope, probabilities)
    return _Losses(losses.sums, losses.unnormalised)


def _binary_losses(scope: Scope, probabilities: Column, positive: Any) -> _Losses:
    sums = tally_calibration(scope, probabilities, positive, 1, probabilities.type.epsilon)._sums
    return _Losses(LossSums(sums.weight, sums["log_loss"], 2 * sums["brier"]))


def _checked(losses: _Losses) -> LossSums:
    if losses.unnormalised:
        warn_caller(f"y_proba does not sum to 1 in {losses.unnormalised:,} rows", UserWarning)
    return losses.sums

"""Losses of predicted probabilities, and top-k accuracy."""

import math
from collections.abc import Iterable
from dataclasses import replace
from numbers import Integral

from gpueval import passes
from gpueval.backends.protocol import ClassScores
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
from gpueval.formulas.sums import Sums, Term, with_weight
from gpueval.metrics.checks import (
    StrictAttempts,
    labels_in,
    optional_labels,
    require_indicators,
    require_same_width,
    warn_undefined,
)
from gpueval.tallies.calibration_terms import UNNORMALISED, matrix_terms, probability_terms, unnormalised_term
from gpueval.tallies.class_ranks import top_k_term
from gpueval.tallies.labels import has_default_positive, plain_label, show_labels, sorted_labels
from gpueval.type_names import ArrayLike, Label, LabelLike
from gpueval.wording import Message, Option


def log_loss(
    y_true: ArrayLike,
    y_proba: ArrayLike,
    *,
    normalize: bool = True,
    sample_weight: ArrayLike | None = None,
    labels: Iterable[LabelLike] | None = None,
    backend: str | None = None,
) -> float:
    """Return the mean of -log(p), where p is the probability that was given to a row's true class.

    Each p is first clipped to between ε and 1 - ε, where ε is the machine epsilon of the type of `y_proba`.

    Args:
        y_true: The true labels, or a matrix of 0 and 1 that marks one class per row.
        y_proba: A column of probabilities per class in sorted order, or the probability of the greater of two
            classes. Rows that do not sum to 1 draw a warning.
        normalize: If False, return the sum instead of the mean.
        labels: All the classes, in case `y_true` lacks some.

    >>> from gpueval import metrics
    >>> round(metrics.log_loss([0, 1], [0.5, 0.5]), 4)  # log 2
    0.6931
    """
    truth = as_column(y_true, "y_true", matrix=True)
    probabilities = as_column(y_proba, "y_proba", matrix=True)
    given = _sorted_with_warning(labels)
    attempts = StrictAttempts("calibration", truth, probabilities, sample_weight, backend)
    while True:
        with attempts as scope:
            sums = _sum_loss("log_loss", scope, probabilities, given)
            break
    _warn_if_unnormalised(sums)
    return sums["log_loss"] / sums.weight if normalize else sums["log_loss"]


def _sum_loss(name: str, scope: Scope, probabilities: Column, given: list[Label] | None) -> Sums:
    """Return the sums for one loss. A single column is the probability of the greater of two classes."""
    if scope.truth.is_matrix:
        return _matrix_loss(name, scope, probabilities, _marked_classes(scope, probabilities))
    classes = classes_of_columns(scope, probabilities, given)
    if probabilities.is_matrix:
        return _matrix_loss(name, scope, probabilities, encode(scope, scope.truth, classes))
    return _binary_loss(name, scope, probabilities, classes[1])


def brier_score_loss(
    y_true: ArrayLike,
    y_proba: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    pos_label: LabelLike | None = None,
    labels: Iterable[LabelLike] | None = None,
    scale_by_half: str | bool = "auto",
    backend: str | None = None,
) -> float:
    """Return the mean over the rows of (p - y)² summed over the classes, where y is 1 for the true class.

    Args:
        y_true: The true labels, or a matrix of 0 and 1 that marks one class per row.
        y_proba: A column of probabilities per class in sorted order, or the probability of `pos_label`.
        pos_label: The class that a single column of probabilities is for. It is 1 by default for the labels
            {0, 1} and {-1, 1}, and the greater of other numbers. Text labels need it.
        labels: All the classes of a matrix of probabilities, in case `y_true` lacks some.
        scale_by_half: Whether to halve the result, so that it lies from 0 to 1 and not from 0 to 2. "auto"
            halves it for two classes.

    >>> from gpueval import metrics
    >>> metrics.brier_score_loss([0, 1], [0.5, 1.0])
    0.125
    """
    if scale_by_half not in ("auto", True, False):
        raise InputError(
            f'scale_by_half must be "auto", True or False, not {scale_by_half!r}', option="scale_by_half"
        )
    truth = as_column(y_true, "y_true", matrix=True)
    probabilities = as_column(y_proba, "y_proba", matrix=True)
    given = _sorted_with_warning(labels) if probabilities.is_matrix else None
    attempts = StrictAttempts("calibration", truth, probabilities, sample_weight, backend)
    while True:
        with attempts as scope:
            sums = _sum_brier(scope, probabilities, given, plain_label(pos_label))
            break
    _warn_if_unnormalised(sums)
    halved = probabilities.width < 3 if scale_by_half == "auto" else scale_by_half
    # Given a single column, the other class misses by as much.
    of_all_classes = sums["brier"] * (1 if probabilities.is_matrix else 2)
    return of_all_classes / sums.weight / (2 if halved else 1)


def _sum_brier(
    scope: Scope, probabilities: Column, given: list[Label] | None, positive: Label | None
) -> Sums:
    """Do as `_sum_loss`, except that a single column is the probability of `positive`."""
    if scope.truth.is_matrix or probabilities.is_matrix:
        return _sum_loss("brier", scope, probabilities, given)
    if positive is None and scope.truth.texts is None:
        seen = labels_in(scope, scope.truth)
        if not has_default_positive(seen):
            positive = seen[-1]
    return _binary_loss("brier", scope, probabilities, positive)


def top_k_accuracy_score(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    k: int = 2,
    normalize: bool = True,
    sample_weight: ArrayLike | None = None,
    labels: Iterable[LabelLike] | None = None,
    backend: str | None = None,
) -> float:
    """Return the share of rows whose true class is among the `k` with the highest scores.

    Args:
        y_score: A column of scores per class in sorted order. A tie goes to the greater class. A single
            column picks the greater of two classes above 0.5, or above 0 if any score is outside [0, 1].
        k: How many of a row's highest scores count.
        normalize: If False, return the number of those rows, or their total weight.
        labels: All the classes in sorted order, in case `y_true` lacks some.
    """
    if not isinstance(k, Integral) or k < 1:
        raise InputError(f"k must be a whole number of at least 1, not {k!r}", option="k")
    truth, scores = as_column(y_true, "y_true"), as_column(y_score, "y_score", matrix=True, ranked=True)
    given = labels_in_order(labels)
    attempts = StrictAttempts("calibration", truth, scores, sample_weight, backend)
    while True:
        with attempts as scope:
            hits, weight = _count_top_k_hits(scope, scores, given, k)
            break
    if k >= max(scores.width, 2):
        warn_undefined(f"k is {k}, which covers every class, so every row counts as right")
    return hits / weight if normalize else hits


def _count_top_k_hits(scope: Scope, scores: Column, given: list[Label] | None, k: int) -> tuple[float, float]:
    """Return the weight of the rows whose class is among the `k` highest scores, and that of all rows."""
    classes = classes_of_columns(scope, scores, given)
    scores = scope.backend.to_device(scores)
    if scores.is_matrix:
        hit = top_k_term(min(k, scores.width))
        sums = _scored(scope, scores, encode(scope, scope.truth, classes), hit).sums
        return sums[hit.name], sums.weight
    middle = 0.5 if first_non_probability(scope, scores.require_numbers()) is None else 0.0
    matrix = tally_threshold(scope, scores, next_above(middle, scores.type), classes, classes[1]).matrix
    return float(matrix.trace() if k == 1 else matrix.sum()), float(matrix.sum())


def labels_in_order(labels: Iterable[LabelLike] | None) -> list[Label] | None:
    given = optional_labels(labels)
    if given is not None and given != sorted_labels(given):
        raise InputError(
            Option("labels"), f" must be sorted, as the columns of scores are, but is {show_labels(given)}"
        )
    return given


def _sorted_with_warning(labels: Iterable[LabelLike] | None) -> list[Label] | None:
    if (given := optional_labels(labels)) is None:
        return None
    if (in_order := sorted_labels(given)) != given:
        warn_caller(
            Message(
                f"the columns are taken to be in sorted order ({show_labels(in_order)}), not that of ",
                Option("labels"),
            ),
            UserWarning,
        )
    return in_order


def classes_of_columns(scope: Scope, scores: Column, given: list[Label] | None) -> list[Label]:
    """Return the class of each column of scores. A single column stands for two classes."""
    seen = labels_in(scope, scope.truth)
    if given is not None and not set(given) >= set(seen):
        encode(replace(scope, keep=None), scope.truth, given)  # raises, and names the row
    classes, expected = given or seen, max(scores.width, 2)
    if len(classes) != expected:
        could_name_more = not given and len(classes) < expected
        raise InputError(
            f"{scores.name} has scores for {expected} classes, but ",
            Option("labels") if given else scope.truth.name,
            f" has {len(classes)} ({show_labels(classes)})",
            Message("; name all the classes in ", Option("labels")) if could_name_more else "",
            column=scores.name,
        )
    return classes


def _scored(scope: Scope, scores: Column, codes: Column, *terms: Term) -> ClassScores:
    rows = scope.rows(scores.require_numbers(), codes)
    scored = passes.score_classes(scope.backend, rows, False, with_weight(terms), ())
    require_finite_total(scored.sums.weight)
    return scored


def count_unnormalised(scope: Scope, scores: Column, codes: Column, tolerance: float) -> int:
    """Return the number of rows whose scores sum to further from 1 than `tolerance`."""
    return int(_scored(scope, scores, codes, unnormalised_term(tolerance)).sums[UNNORMALISED])


def _marked_classes(scope: Scope, probabilities: Column) -> Column:
    """Return the class that each row of a one-hot truth marks."""
    truth = scope.truth
    require_same_width(truth, probabilities)
    require_indicators(scope, truth)
    # If the truth is read as scores, each row's winner is its true class.
    as_scores = _scored(scope, truth, truth.column_at(0), unnormalised_term(0.5))
    if rows := int(as_scores.sums[UNNORMALISED]):
        raise InputError(
            f"{truth.name} must mark one class per row, but {rows:,} rows do not", column=truth.name
        )
    return as_scores.winners


# As in scikit-learn, these two clip a probability at its type's epsilon, however large that is.
def _matrix_loss(name: str, scope: Scope, probabilities: Column, codes: Column) -> Sums:
    epsilon = probabilities.type.epsilon
    [loss] = matrix_terms(probabilities.type, epsilon)[name]
    scored = _scored(scope, probabilities, codes, loss, unnormalised_term(math.sqrt(epsilon)))
    if scored.is_outside:
        require_probabilities(scope, probabilities)
    return scored.sums


def _binary_loss(name: str, scope: Scope, probabilities: Column, positive: Label | None) -> Sums:
    [loss] = probability_terms(probabilities.type, probabilities.type.epsilon)[name]
    return tally_calibration(scope, probabilities, positive, 0, (loss,))._sums


def _warn_if_unnormalised(sums: Sums) -> None:
    if rows := int(sums.get(UNNORMALISED, 0)):
        warn_caller(f"y_proba does not sum to 1 in {rows:,} rows", UserWarning)

"""Decides what a model's predictions are: numbers, labels, scores or class probabilities."""

import math
from typing import Any

from gpueval import passes
from gpueval.backends.protocol import NO_ROW
from gpueval.columns.column import Column
from gpueval.compute.labels import find_labels, labels_of, rarest_label
from gpueval.compute.scope import Scope
from gpueval.evaluation.class_columns import in_class_order
from gpueval.evaluation.ground_truth import GroundTruth
from gpueval.evaluation.models import FlagModel, LabelModel, MatrixModel, Model, ScoreModel
from gpueval.evaluation.tasks import Problem
from gpueval.exceptions import InputError
from gpueval.tallies.labels import has_default_positive, show_labels


def model_of(ground_truth: GroundTruth, prediction: Column, threshold: Any) -> Model:
    scope, problem = ground_truth.scope, ground_truth.problem
    if prediction.is_matrix and problem.task == "multiclass":
        prediction = in_class_order(prediction, ground_truth.labels, may_reorder=problem.labels is None)
    prediction = scope.backend.to_device(prediction)
    if prediction.is_matrix and problem.task != "multiclass":
        wanted = "the positive class's score" if problem.task == "binary" else "one value"
        raise InputError(
            f"{prediction.name} has {prediction.width} columns; a {problem.task} model is {wanted} per row"
        )
    if problem.task == "regression":
        return Model(ground_truth, prediction)
    if prediction.is_matrix:
        return MatrixModel(ground_truth, prediction.require_numbers())
    if problem.task == "multiclass" and prediction.type.kind == "f":
        _refuse_scores(scope, prediction)
    if problem.task == "multiclass" or _holds_labels(scope, problem, prediction):
        return LabelModel(ground_truth, prediction)
    return _model_of_numbers(ground_truth, prediction, threshold)


def _model_of_numbers(ground_truth: GroundTruth, numbers: Column, threshold: Any) -> Model:
    """They are scores, unless each is a label, as in the floats that Spark writes."""
    scope, labels, pos_label = ground_truth.scope, ground_truth.labels, ground_truth.problem.pos_label
    one_is_positive = pos_label == 1 or (pos_label is None and has_default_positive(labels))
    if scope.truth.texts is not None or (one_is_positive and set(labels) == {0, 1}):
        return ScoreModel(ground_truth, numbers, threshold)  # both readings give the same
    raw = passes.distinct(scope.backend, numbers, scope.keep, 2)
    found = set() if raw is None else set(labels_of(numbers, raw))
    if (
        not found
        or not _may_be_the_classes(set(labels), found, pos_label)
        or (one_is_positive and found <= {0, 1})
    ):
        return ScoreModel(ground_truth, numbers, threshold)
    # A full-grown tree's probabilities of class 0 are floats of 0 and 1 beside a truth of integers.
    may_be_probabilities = found | set(labels) <= {0, 1} and scope.truth.type.kind != "f"
    if threshold is None and not may_be_probabilities:
        is_positive_known = pos_label is not None or one_is_positive
        return FlagModel(ground_truth, numbers) if is_positive_known else LabelModel(ground_truth, numbers)
    model = ScoreModel(ground_truth, numbers, threshold)
    if not one_is_positive:
        model.remarks.append(
            "floats are read as the positive class's scores; pass integers if they are labels"
        )
    return model


def _may_be_the_classes(known: set[Any], found: set[Any], pos_label: Any) -> bool:
    """A truth of one class leaves the other open."""
    both = known | found
    if len(known) > 1 or both == known:
        return both == known
    return has_default_positive(list(both)) or (len(both) == 2 and pos_label in both)


def _refuse_scores(scope: Scope, prediction: Column) -> None:
    """Lists the truth's labels, since the usual cause is a misspelt one in a truth of two classes."""
    row = passes.find_bad_rows(scope.backend, prediction, scope.keep, -math.inf, math.inf).fractional
    if row != NO_ROW:
        labels = find_labels(scope, scope.truth, len(scope.truth)) or []
        raise InputError(
            f"{scope.truth.name} has the {len(labels):,} classes {show_labels(labels)}, so a model must be "
            f"labels or a probability per class, but {prediction.name} has a fraction at row {row}"
            + rarest_label(scope, labels)
        )


def _holds_labels(scope: Scope, problem: Problem, prediction: Column) -> bool:
    if prediction.texts is not None or prediction.type.kind == "b":
        return True
    if prediction.type.kind == "f":
        return False
    known = set(problem.labels or problem.seen)
    if len(known) < 2 and has_default_positive(list(known)):
        known |= {1, -1} if -1 in known else {0, 1}  # a truth of one class still implies the other
    found = find_labels(scope, prediction, 2)
    return found is not None and known >= set(found)

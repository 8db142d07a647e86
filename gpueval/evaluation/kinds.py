"""Decides what a model's predictions are: numbers, labels, scores or class probabilities."""

import math
from typing import Any

from gpueval.backends.protocol import NO_ROW
from gpueval.evaluation.models import LabelModel, MatrixModel, Model, ScoreModel
from gpueval.evaluation.setting import Setting
from gpueval.evaluation.tasks import Problem
from gpueval.exceptions import InputError
from gpueval.inputs.column import Column
from gpueval.tallies.labels import has_default_positive, show_labels
from gpueval.verbs.intake import Scope
from gpueval.verbs.labels import find_labels


def model_of(setting: Setting, prediction: Column, threshold: Any) -> Model:
    scope, problem = setting.scope, setting.problem
    prediction = scope.backend.adopt(prediction)
    if prediction.is_matrix and problem.task != "multiclass":
        wanted = "the positive class's score" if problem.task == "binary" else "one value"
        raise InputError(
            f"{prediction.name} has {prediction.width} columns; a {problem.task} model is {wanted} per row"
        )
    if problem.task == "regression":
        return Model(setting, prediction)
    if prediction.is_matrix:
        return MatrixModel(setting, prediction.require_numbers())
    if problem.task == "multiclass" and prediction.type.kind == "f":
        _refuse_scores(scope, prediction)
    if problem.task == "multiclass" or _holds_labels(scope, problem, prediction):
        model = LabelModel(setting, prediction)
        model.remarks += ["its predictions are labels, so the threshold does not apply"] * (
            threshold is not None
        )
        return model
    return ScoreModel(setting, prediction, threshold)


def _refuse_scores(scope: Scope, prediction: Column) -> None:
    """Lists the truth's labels, since the usual cause is a misspelt one in a truth of two classes."""
    row = scope.backend.survey(prediction, scope.keep, -math.inf, math.inf).fractional
    if row != NO_ROW:
        labels = find_labels(scope, scope.truth, len(scope.truth)) or []
        raise InputError(
            f"{scope.truth.name} has the {len(labels):,} classes {show_labels(labels)}, so a model must be "
            f"labels or a probability per class, but {prediction.name} has a fraction at row {row}"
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

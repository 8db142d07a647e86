"""Decides what a model's predictions are: amounts, labels, scores, or a score for each class."""

import math

from gpueval import passes
from gpueval.backends.protocol import NO_ROW
from gpueval.columns.column import Column
from gpueval.compute.calibration import sum_tolerance
from gpueval.compute.errors import error_sums
from gpueval.compute.labels import find_labels, labels_of, rarest_label
from gpueval.compute.scope import Scope
from gpueval.evaluation.class_columns import in_class_order
from gpueval.evaluation.evaluation_options import EvaluationOptions
from gpueval.evaluation.ground_truth import GroundTruth
from gpueval.evaluation.models.label_model import LabelModel
from gpueval.evaluation.models.matrix_model import MatrixModel
from gpueval.evaluation.models.model import Model
from gpueval.evaluation.models.multilabel_model import MultilabelModel
from gpueval.evaluation.models.score_model import FloatLabelModel, ScoreModel, score_model
from gpueval.evaluation.tasks import suits_any_task
from gpueval.evaluation.thresholds import SegmentThresholds
from gpueval.exceptions import InputError
from gpueval.formulas.sums import DIFFERENCE, WEIGHT, Term
from gpueval.tallies.labels import has_default_positive, show_labels, sorted_labels
from gpueval.type_names import Label, LabelLike
from gpueval.wording import Message, Option, Row, plural


def model_of(ground_truth: GroundTruth, prediction: Column, options: EvaluationOptions) -> Model:
    """Take one model's predictions to the back end, and return the kind of `Model` that measures them.

    `options` has this model's own threshold.
    """
    model = _model_of_its_kind(ground_truth, prediction, options)
    model.row_costs = options.row_costs
    return model


def _model_of_its_kind(ground_truth: GroundTruth, prediction: Column, options: EvaluationOptions) -> Model:
    scope, task = ground_truth.scope, ground_truth.task
    if prediction.is_matrix and task in ("binary", "multiclass"):
        may_reorder = ground_truth.given_labels is None
        prediction = in_class_order(prediction, ground_truth.labels, may_reorder)
    prediction = scope.backend.to_device(prediction)
    if task == "multilabel":
        return MultilabelModel(ground_truth, prediction, options)
    if task == "binary" and prediction.width == 2:
        return _model_of_two_columns(ground_truth, prediction.require_numbers(), options)
    if prediction.is_matrix and task != "multiclass":
        expected = (
            "the positive class's score per row, or a column for each class"
            if task == "binary"
            else "one value per row"
        )
        hint = Message("; to apply a row_metric to one class's column, give ", Option("pos_label"))
        raise InputError(
            f"{prediction.name} has {prediction.width} columns; a {task} model is {expected}",
            hint if task == "regression" and any(map(suits_any_task, options.metrics or [])) else "",
            column=prediction.name,
        )
    if task == "regression":
        return Model(ground_truth, prediction)
    if prediction.is_matrix:
        return MatrixModel(ground_truth, prediction.require_numbers(), options)
    if task == "multiclass" and prediction.type.kind == "f":
        _refuse_fractions(scope, prediction)
    if task == "multiclass" or _holds_labels(ground_truth, prediction):
        return LabelModel(ground_truth, prediction)
    if options.logits or isinstance(options.threshold, SegmentThresholds):
        return score_model(ground_truth, prediction, options)
    return _binary_model_of_numbers(ground_truth, prediction, options.one_threshold)


def _model_of_two_columns(ground_truth: GroundTruth, matrix: Column, options: EvaluationOptions) -> Model:
    """Read a column for each of two classes, as `predict_proba` or a network's last layer gives them."""
    scope, positive = ground_truth.scope, ground_truth.classes.positive
    labels = ground_truth.given_labels or sorted_labels(ground_truth.labels, [positive])
    if len(labels) < 2 and positive != 1:
        raise InputError(
            f"{matrix.name} has two columns, but the truth has only the class {positive!r}; give the class "
            "of each column in ",
            Option("labels"),
            column=matrix.name,
        )
    index = labels.index(positive) if len(labels) == 2 else 1
    both = scope.rows(matrix.column_at(index), matrix.column_at(1 - index))
    tolerance = sum_tolerance(matrix.type)
    unnormalised = Term("unnormalised", lambda y, p: abs(y + p - 1) > tolerance, "count")
    rows_off = error_sums(scope, both, (WEIGHT, unnormalised))[unnormalised.name]  # this checks both columns
    if options.logits:
        return score_model(ground_truth, passes.write_term(scope.backend, both, DIFFERENCE), options)
    model = score_model(ground_truth, both.prediction, options)
    if rows_off:
        model.remarks.append(
            f"its two columns do not sum to 1 in {plural(rows_off, 'row')}; column {index} is taken as the "
            "score"
        )
    return model


def _binary_model_of_numbers(ground_truth: GroundTruth, numbers: Column, threshold: float | None) -> Model:
    """Read the numbers as scores, unless each of them is a label, as in the floats that Spark writes."""
    scope, labels, pos_label = ground_truth.scope, ground_truth.labels, ground_truth.pos_label
    positive_is_1 = pos_label == 1 or (pos_label is None and has_default_positive(labels))
    # Numbers cannot be text labels. With the classes 0 and 1, labels and scores give the same results.
    if scope.truth.texts is not None or (positive_is_1 and set(labels) == {0, 1}):
        return ScoreModel(ground_truth, numbers, threshold)
    distinct = passes.distinct(scope.backend, numbers, scope.keep, 2)
    predicted = set() if distinct is None else set(labels_of(numbers, distinct))
    may_be_labels = bool(predicted) and _may_be_the_classes(set(labels), predicted, pos_label)
    if not may_be_labels or (positive_is_1 and predicted <= {0, 1}):
        return ScoreModel(ground_truth, numbers, threshold)
    # A full-grown tree's probabilities of class 0 are floats of 0 and 1 beside a truth of integers.
    may_be_probabilities = predicted | set(labels) <= {0, 1} and scope.truth.type.kind != "f"
    if threshold is None and not may_be_probabilities:
        if pos_label is not None or positive_is_1:
            return FloatLabelModel(ground_truth, numbers)
        return LabelModel(ground_truth, numbers)
    model = ScoreModel(ground_truth, numbers, threshold)
    if not positive_is_1:
        model.remarks.append(
            "floats are read as the positive class's scores; pass integers if they are labels"
        )
    return model


def _may_be_the_classes(true_labels: set[Label], predicted: set[Label], pos_label: LabelLike | None) -> bool:
    if predicted <= true_labels:
        return True
    if len(true_labels) > 1:
        return False
    # The truth has only one of the two classes, so the predictions may supply the other.
    classes = true_labels | predicted
    return has_default_positive(list(classes)) or (len(classes) == 2 and pos_label in classes)


def _refuse_fractions(scope: Scope, prediction: Column) -> None:
    """Refuse one score per row in a multiclass task.

    The message lists the truth's labels, since the usual cause is a misspelt label in a truth of two classes.
    """
    row = passes.find_bad_rows(scope.backend, prediction, scope.keep, -math.inf, math.inf).fractional
    if row != NO_ROW:
        labels = find_labels(scope, scope.truth, len(scope.truth)) or []
        raise InputError(
            f"{scope.truth.name} has the {len(labels):,} classes {show_labels(labels)}, so a model must be "
            f"labels or a probability per class, but {prediction.name} has a fraction at ",
            Row(row),
            rarest_label(scope, labels),
            column=prediction.name,
        )


def _holds_labels(ground_truth: GroundTruth, prediction: Column) -> bool:
    """Return whether a binary model is text, booleans, or integers that are all classes of the truth."""
    if prediction.texts is not None or prediction.type.kind == "b":
        return True
    if prediction.type.kind == "f":
        return False
    classes = set(ground_truth.known_labels)
    if len(classes) < 2 and has_default_positive(list(classes)):
        classes |= {1, -1} if -1 in classes else {0, 1}  # a truth of one class still implies the other
    predicted = find_labels(ground_truth.scope, prediction, 2)
    return predicted is not None and classes >= set(predicted)

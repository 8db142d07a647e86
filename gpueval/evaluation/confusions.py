"""Finds the confusion matrix of each of several models, whose predictions are read as in `evaluate`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from gpueval.columns.column import Column
from gpueval.compute.confusion import count_codes
from gpueval.evaluation.evaluation_options import EvaluationOptions
from gpueval.evaluation.ground_truth import GroundTruth
from gpueval.evaluation.inputs import Inputs
from gpueval.evaluation.models.model import Model
from gpueval.evaluation.option_notes import option_remarks
from gpueval.evaluation.prediction_kinds import model_of
from gpueval.exceptions import InputError
from gpueval.formulas.registry import find_metric
from gpueval.reports.notes import remark_notes
from gpueval.reports.tables import dropped_note
from gpueval.tallies.class_counts import refuse_large_matrix
from gpueval.tallies.confusion import Confusion
from gpueval.type_names import ArrayLike
from gpueval.wording import Option


class Confusions(NamedTuple):
    by_model: dict[str, Confusion]
    notes: list[str]


def confusion_of_each_model(
    y_true: Column,
    predictions: Mapping[str, Column],
    by: ArrayLike | None,
    sample_weight: Column | None,
    **keywords: Any,
) -> Confusions:
    """The arguments are those of `evaluate`. `by` serves only cut-offs that differ by segment."""
    # Where the truth leaves a doubt, asking for accuracy settles that it holds classes.
    options = EvaluationOptions.checked(metrics="accuracy", **keywords)
    inputs = Inputs(options, y_true, predictions, by, sample_weight)
    if by is not None and not options.has_thresholds_by_segment:
        raise InputError(
            "here ",
            Option("by"),
            " serves only thresholds that were chosen by segment; `gpueval evaluate` reports segments",
        )
    attempts = inputs.attempts()
    while True:
        with attempts as scope:
            return _confusions(inputs.ground_truth(scope), inputs)


def _confusions(ground_truth: GroundTruth, inputs: Inputs) -> Confusions:
    by_model, remarks, accuracy = {}, {}, [find_metric("accuracy")]
    for name, column in inputs.models.items():
        options = inputs.options.for_model(name)
        model = model_of(ground_truth, column, options)
        if reason := model.why_unavailable(Confusion):
            raise InputError(f"model {name!r} predicts no classes: ", reason, column=column.name)
        model.measure(accuracy)  # this checks the rows
        by_model[name] = whole_confusion(ground_truth, model)
        remarks[name] = [*model.remarks, *option_remarks(model.kind, accuracy, options)]
    origin = ground_truth.scope.origin
    dropped = [dropped_note(origin.dropped, origin.rows)] if origin.dropped else []
    return Confusions(by_model, [*inputs.notes, *dropped, *remark_notes(remarks)])


def whole_confusion(ground_truth: GroundTruth, model: Model) -> Confusion:
    """Return the model's tally with its matrix, which no metric needs."""
    scope, classified = ground_truth.scope, model.classified
    refuse_large_matrix(len(classified.labels))
    rows = scope.rows(classified.predicted, classified.truth)
    return classified.tally(count_codes(scope, rows, len(classified.labels), dense=True), scope.origin)

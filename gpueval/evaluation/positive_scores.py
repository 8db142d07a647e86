"""Reads each model as `evaluate` does, and hands on its one score per row for the positive class."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Generic, NamedTuple, TypeVar

from gpueval.columns.column import Column
from gpueval.compute.scope import Scope
from gpueval.evaluation.evaluation_options import EvaluationOptions
from gpueval.evaluation.ground_truth import GroundTruth
from gpueval.evaluation.inputs import Inputs
from gpueval.evaluation.models.score_model import LogitModel
from gpueval.evaluation.prediction_kinds import model_of
from gpueval.exceptions import InputError
from gpueval.reports.notes import remark_notes
from gpueval.reports.tables import dropped_note
from gpueval.tallies.labels import positive_label
from gpueval.tallies.sweep import Sweep

Result = TypeVar("Result")
Reader = Callable[[Scope, Column], Result]  # in that scope, the truth is 1 for the positive class, or else 0


class ByModel(NamedTuple, Generic[Result]):
    results: dict[str, Result]
    rows: int
    notes: list[str]


def read_scores(
    read: Reader[Result],
    only_ranks: bool,
    y_true: Column,
    predictions: Mapping[str, Column],
    by: None,
    sample_weight: Column | None,
    **keywords: Any,
) -> ByModel[Result]:
    """The other arguments are those of `evaluate`.

    Logits become probabilities, unless there is one per row and `read` only ranks them: sigmoids may tie.
    """
    inputs = Inputs(
        EvaluationOptions.checked(metrics="roc_auc", **keywords), y_true, predictions, by, sample_weight
    )
    attempts = inputs.attempts()
    while True:
        with attempts as scope:
            return _read_each(read, only_ranks, inputs.ground_truth(scope), inputs)


def _read_each(
    read: Reader[Result], only_ranks: bool, ground_truth: GroundTruth, inputs: Inputs
) -> ByModel[Result]:
    results, remarks = {}, {}
    for name, column in inputs.models.items():
        model = model_of(ground_truth, column, inputs.options)
        if reason := model.why_unavailable(Sweep):
            raise InputError(f"model {name!r} has no curve: ", reason, column=column.name)
        if only_ranks and isinstance(model, LogitModel):
            rows = model.rows
            model.remarks.append("the thresholds are logits")
        else:
            rows = model.against_the_rest(positive_label(ground_truth.labels, ground_truth.pos_label))
        scores = replace(rows.prediction, name=column.name)
        results[name] = read(replace(ground_truth.scope, truth=rows.truth), scores)
        remarks[name] = model.remarks
    origin = ground_truth.scope.origin
    dropped = [dropped_note(origin.dropped, origin.rows)] if origin.dropped else []
    return ByModel(results, origin.rows, [*dropped, *remark_notes(remarks)])

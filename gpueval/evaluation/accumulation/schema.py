"""What all updates so far have held. A new one is refused unless `evaluate` would take it with them."""

from dataclasses import replace
from itertools import cycle, islice
from typing import Any, NamedTuple

import numpy as np

from gpueval import passes
from gpueval.backends.protocol import NO_ROW
from gpueval.columns.arrays import as_column
from gpueval.columns.column import Column
from gpueval.compute.calibration import first_non_probability
from gpueval.compute.labels import encode, find_labels, labels_of
from gpueval.compute.scope import Scope
from gpueval.evaluation.accumulation.batches import Batch
from gpueval.evaluation.accumulation.column_schema import EXACT_IN_FLOATS, ColumnSchema
from gpueval.evaluation.class_columns import in_class_order
from gpueval.evaluation.evaluate import measure_model
from gpueval.evaluation.ground_truth import GroundTruth
from gpueval.evaluation.inputs import EvaluationOptions, Inputs
from gpueval.evaluation.tasks import task_for_classes
from gpueval.exceptions import InputError
from gpueval.tallies.calibration import Calibration
from gpueval.tallies.confusion import Confusion
from gpueval.tallies.labels import show_labels, sorted_labels

LARGEST_VALUE = 1e140  # sums of products of two cannot overflow, which only a later update would show
NOT_LABELS = frozenset([-7, 0, 7])  # stands for integer scores


class Schema(NamedTuple):
    task: str | None  # None while the rows leave it open
    truth: ColumnSchema
    models: dict[str, ColumnSchema]
    by: dict[str, ColumnSchema]

    @classmethod
    def of(
        cls, batch: Batch, question: EvaluationOptions, scope: Scope, earlier: "Schema | None"
    ) -> "Schema":
        truth = scope.truth
        task = (earlier and earlier.task) or question.task
        is_regression = task == "regression"
        if question.labels is not None and not is_regression:
            encode(scope, truth, question.labels)
        if task is None and question.labels is None:
            raw = passes.distinct(scope.backend, truth, scope.keep, len(truth))
            labels = None if raw is None else labels_of(truth, raw)
        else:
            labels = None if is_regression else find_labels(scope, truth, len(truth))
        for column in [truth, *batch.models.values()] if labels is None else []:
            _require_at_most(scope, column, LARGEST_VALUE)
        if (weights := scope.weights) is not None:
            _require_at_most(scope, weights, LARGEST_VALUE if weights.type.kind == "f" else EXACT_IN_FLOATS)
        models = {
            name: _seen_in(scope, column, question, task, labels is None)
            for name, column in batch.models.items()
        }
        by = {name: ColumnSchema.of(one, "whole") for name, one in batch.by.items()}
        return cls(None, ColumnSchema.of(truth, "number", labels), models, by)

    def after(self, earlier: "Schema | None", question: EvaluationOptions) -> "Schema":
        """Both together. Raises what `evaluate` would for their rows."""
        joined = self
        if earlier is not None:
            for what, ours, theirs in (
                ("models", self.models, earlier.models),
                ("by columns", self.by, earlier.by),
            ):
                if ours.keys() != theirs.keys():
                    before, now = (show_labels(list(names)) or "none" for names in (theirs, ours))
                    raise InputError(f"the {what} were {before} in earlier updates, but now are {now}")
            ours, theirs = self.models, earlier.models
            if self.truth.labels is None or earlier.truth.labels is None:  # some amounts are whole
                ours, theirs = (
                    {name: one.as_amounts() for name, one in own.items()} for own in (ours, theirs)
                )
            models = {name: one.joined(ours[name], f"model {name!r}") for name, one in theirs.items()}
            by = {name: one.joined(self.by[name], f"by {name!r}") for name, one in earlier.by.items()}
            joined = Schema(earlier.task, earlier.truth.joined(self.truth, "y_true"), models, by)
            if joined == earlier:
                return earlier
            for name, seen in models.items():
                seen.require_one_rounding(f"model {name!r}", question)
        try:
            task = joined._tried(question)
        except InputError:
            may_gain_a_class = joined.truth.is_text and question.task is None and question.labels is None
            if not may_gain_a_class or any(one.labels is None for one in joined.models.values()):
                raise
            joined._tried(question._replace(task="multiclass"))
            task = None
        if earlier and earlier.task and (task == "regression") != (earlier.task == "regression"):
            raise InputError(
                f"earlier updates were taken as a {earlier.task} task, but these rows are not; give task"
            )
        return joined._replace(task=task)

    def classes(self, question: EvaluationOptions) -> list[Any] | None:
        return None if self.truth.labels is None else question.labels or sorted_labels(self.truth.labels)

    def _tried(self, question: EvaluationOptions) -> str | None:
        """Evaluates a few rows that have every label seen, and returns their task."""
        classes = self.classes(question)
        if classes is not None and question.labels is None:
            # What a model of labels is depends on both classes.
            is_settled_by_one = question.task and all(one.labels is None for one in self.models.values())
            if len(classes) < max(
                1 if is_settled_by_one else 2, *(one.width for one in self.models.values())
            ):
                return None
            is_matrix = any(one.width > 1 for one in self.models.values())
            if question.task == "multiclass" and question.pos_label is not None and not is_matrix:
                classes = sorted_labels(classes, [question.pos_label])  # it may yet come
        question = question._replace(backend="cpu")
        plain = [name for name, seen in self.models.items() if seen.width == 1]
        matrices = [name for name in self.models if name not in plain]
        if matrices and len(classes or ()) > 2:  # a row for each class would make a matrix of their square
            implied = task_for_classes(question.metrics, has_matrix=True)
            task = self._task_of(question._replace(task=question.task or implied), plain, classes)
            assert classes is not None
            return self._task_of(
                question._replace(task=task, labels=classes), matrices, classes[:2], question
            )
        return self._task_of(question, list(self.models), classes)

    def _task_of(
        self,
        question: EvaluationOptions,
        names: list[str],
        classes: list[Any] | None,
        asked: EvaluationOptions | None = None,
    ) -> str:
        """`asked` is the caller's own question, if this one differs from it."""
        rows = max(len(classes or ()), 3, *(len(self.models[name].labels or ()) for name in names))

        def repeated(values: list[Any]) -> list[Any]:
            return list(islice(cycle(values), rows))

        def sample(name: str, seen: ColumnSchema) -> Any:
            if seen.labels is not None:
                return repeated(sorted_labels(seen.labels) or list(classes or [0]))
            values = np.full((rows, seen.width), 0.5 if seen.within_unit else 2.5)
            return self.in_class_order(name, Column.of(f"model {name!r}", values), asked or question)

        def measure(ground_truth: GroundTruth) -> str:
            for name in names:
                measure_model(ground_truth, name, call.models[name], question, None)
            return ground_truth.problem.task

        truth = as_column(repeated(classes or [0.5, 1.5]), "y_true")
        models = {name: sample(name, self.models[name]) for name in names}
        call = Inputs(question, truth, models or truth, None, None)
        attempts = call.attempts()
        while True:
            with attempts as scope:
                return measure(call.ground_truth(scope))

    def in_class_order(self, name: str, column: Column, question: EvaluationOptions) -> Column:
        """A model's rows, arranged by the names that its columns had in any update."""
        if not (headings := self.models[name].headings):
            return column
        named = replace(column, headings=list(headings))
        arranged = in_class_order(named, self.classes(question) or [], may_reorder=question.labels is None)
        return replace(arranged, headings=None)


def needs_unit(question: EvaluationOptions) -> bool:
    """Whether a metric that is asked for by name may need scores within [0, 1]."""
    return any(named.metric.tally in (Confusion, Calibration) for named in question.metrics or [])


def _require_at_most(scope: Scope, column: Column, largest: float) -> None:
    if (row := passes.find_bad_rows(scope.backend, column, scope.keep, -largest, largest).outside) != NO_ROW:
        raise InputError(f"{column.name} is past {largest:g}, the limit of an Accumulator, at row {row}")


def _seen_in(
    scope: Scope, column: Column, question: EvaluationOptions, task: str | None, is_regression: bool
) -> ColumnSchema:
    if is_regression:
        return ColumnSchema.of(column.require_numbers(), "number")
    has_many_classes = task == "multiclass" or len(question.labels or ()) > 2
    if column.is_matrix or (column.type.kind == "f" and not has_many_classes):
        within_unit = (
            not needs_unit(question) or first_non_probability(scope, column.require_numbers()) is None
        )
        # Floats that have been two whole numbers so far may be labels, which only all the rows can settle.
        may_be_labels = not column.is_matrix and scope.truth.texts is None
        raw = passes.distinct(scope.backend, column, scope.keep, 2) if may_be_labels else None
        return ColumnSchema.of(
            column.require_numbers(), "float", None if raw is None else labels_of(column, raw), within_unit
        )
    is_text = column.texts is not None
    labels = find_labels(scope, column, len(column) if is_text or has_many_classes else 2)
    if labels is not None and question.labels is not None and (is_text or has_many_classes):
        encode(scope, column, question.labels)
    return ColumnSchema.of(column, "whole", NOT_LABELS if labels is None else labels)

"""Describes the columns of all updates so far, and refuses an update that `evaluate` would refuse with them.

The earlier rows may be gone, so the check runs on a few dummy rows that have every label in the schema.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import cycle, islice
from typing import NamedTuple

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
from gpueval.evaluation.evaluation_options import EvaluationOptions
from gpueval.evaluation.ground_truth import GroundTruth
from gpueval.evaluation.inputs import Inputs
from gpueval.evaluation.model_results import measure_model
from gpueval.evaluation.tasks import require_indicators, task_implied_by
from gpueval.exceptions import InputError
from gpueval.tallies.calibration import Calibration
from gpueval.tallies.confusion import Confusion
from gpueval.tallies.labels import show_labels, sorted_labels
from gpueval.type_names import ArrayLike, Label
from gpueval.wording import Row

# Below this, no sum of products of two values can overflow. An overflow would show only in a later update.
LARGEST_VALUE = 1e140
# The `labels` of a column of integer scores: three arbitrary values, which cannot be the two classes.
INTEGER_SCORES: frozenset[Label] = frozenset([-7, 0, 7])


class Schema(NamedTuple):
    """The task, and a `ColumnSchema` for each column but the weights."""

    task: str | None  # None while the rows leave it open
    truth: ColumnSchema
    models: dict[str, ColumnSchema]
    by: dict[str, ColumnSchema]

    @classmethod
    def of(cls, batch: Batch, options: EvaluationOptions, scope: Scope, earlier: "Schema | None") -> "Schema":
        """Return the schema of one batch. Its task is left open, for `after` to settle."""
        truth, weights = scope.truth, scope.weights
        task = earlier.task if earlier and earlier.task else options.task
        labels = _labels_of_truth(scope, task, options)
        has_amounts = labels is None
        if has_amounts:
            for column in [truth, *batch.models.values()]:
                _require_at_most(scope, column, LARGEST_VALUE)
        if weights is not None:
            _require_at_most(scope, weights, LARGEST_VALUE if weights.type.kind == "f" else EXACT_IN_FLOATS)
        models = {
            name: _schema_of_model(scope, column, options, task, has_amounts)
            for name, column in batch.models.items()
        }
        by = {name: ColumnSchema.of(column, "whole") for name, column in batch.by.items()}
        return cls(None, ColumnSchema.of(truth, "number", labels), models, by)

    def after(self, earlier: "Schema | None", options: EvaluationOptions) -> "Schema":
        """Return the schema of the earlier rows and these together, or raise as `evaluate` would."""
        joined = self
        if earlier is not None:
            joined = earlier._joined(self)
            if joined == earlier:
                return earlier
            for name, model in joined.models.items():
                model.require_one_rounding(f"model {name!r}", options.for_model(name))
        try:
            task = joined._task_by_dry_run(options)
        except InputError:
            # Two text labels may yet become three, so rows that suit a multiclass task are not refused.
            may_gain_a_class = joined.truth.is_text and options.task is None and options.labels is None
            if not may_gain_a_class or any(model.labels is None for model in joined.models.values()):
                raise
            joined._task_by_dry_run(options._replace(task="multiclass"))
            task = None
        if earlier and earlier.task and (task == "regression") != (earlier.task == "regression"):
            raise InputError(
                f"earlier updates were taken as a {earlier.task} task, but these rows are not; give task",
                option="task",
            )
        if task == "regression" and options.intervals:
            raise no_intervals_for("a regression")
        return joined._replace(task=task)

    def classes(self, options: EvaluationOptions) -> Sequence[Label] | None:
        """Return the classes that were given, or else those of the truth so far. Amounts have None."""
        if self.truth.labels is None:
            return None
        return options.labels or sorted_labels(self.truth.labels)

    def in_class_order(self, name: str, column: Column, options: EvaluationOptions) -> Column:
        """Return a matrix in the order of the classes, by the names that its columns had in any update."""
        headings = self.models[name].headings
        if not headings or not column.is_matrix:
            return column
        with_headings = replace(column, headings=list(headings))
        arranged = in_class_order(
            with_headings, self.classes(options) or [], may_reorder=options.labels is None
        )
        return replace(arranged, headings=None)

    def _joined(self, later: "Schema") -> "Schema":
        _require_same_names("models", list(self.models), list(later.models))
        _require_same_names("by columns", list(self.by), list(later.by))
        ours, theirs = self.models, later.models
        # A batch of amounts looks like labels if they all happen to be whole numbers.
        if self.truth.labels is None or later.truth.labels is None:
            ours = {name: model.as_amounts() for name, model in ours.items()}
            theirs = {name: model.as_amounts() for name, model in theirs.items()}
        models = {name: model.joined(theirs[name], f"model {name!r}") for name, model in ours.items()}
        by = {name: column.joined(later.by[name], f"by {name!r}") for name, column in self.by.items()}
        return Schema(self.task, self.truth.joined(later.truth, "y_true"), models, by)

    def _task_by_dry_run(self, options: EvaluationOptions) -> str | None:
        """Evaluate dummy rows, and return their task. The result is None while too few classes have come."""
        classes = self.classes(options)
        options = options._replace(backend="cpu", per_class=options.per_class and classes is None)
        if options.task == "multilabel":  # every label is checked alike, so two will do
            scores = {
                name: np.full((2, 2), 0.5 if model.within_unit else 2.5)
                for name, model in self.models.items()
            }
            return _dry_run(options._replace(labels=None), Column.of("y_true", np.eye(2)), scores)
        if isinstance(classes, range) and options.pos_label is None:  # and three classes of a vocabulary
            narrow = {
                name: model._replace(width=3)
                for name, model in self.models.items()
                if model.width == len(classes)
            }
            if (
                len(classes) > 3
                and len(narrow) == len(self.models)
                and not any(model.headings for model in narrow.values())
            ):
                return self._replace(models=narrow)._task_by_dry_run(options._replace(labels=range(3)))
        vectors = [name for name, model in self.models.items() if model.width == 1]
        matrices = [name for name in self.models if name not in vectors]
        if classes is not None and options.labels is None:
            if len(classes) < self._fewest_classes(options):
                return None
            has_matrix = any(model.width > 1 for model in self.models.values())
            if options.task == "multiclass" and options.pos_label is not None and not has_matrix:
                classes = sorted_labels(classes, [options.pos_label])  # that class may yet come
        if not matrices or classes is None or len(classes) <= 2:
            return _dry_run(options, *self._dummy_rows(list(self.models), classes, options))
        # With a row for each class, a matrix would be as large as their square. It is tried on two of them.
        task = options.task or task_implied_by(options.metrics, has_matrix=True)
        task = _dry_run(options._replace(task=task), *self._dummy_rows(vectors, classes, options))
        truth, models = self._dummy_rows(matrices, classes[:2], options)
        return _dry_run(options._replace(task=task, labels=classes), truth, models)

    def _fewest_classes(self, options: EvaluationOptions) -> int:
        """Return how many classes the truth must have shown before the task can be settled."""
        # Whether a model that may be labels really is depends on both classes.
        one_is_enough = options.task and all(model.labels is None for model in self.models.values())
        return max(1 if one_is_enough else 2, *(model.width for model in self.models.values()))

    def _dummy_rows(
        self, names: list[str], classes: Sequence[Label] | None, options: EvaluationOptions
    ) -> tuple[Column, dict[str, ArrayLike]]:
        """Return a truth that has each of `classes`, and predictions that fit the schemas of these models."""
        rows = max(len(classes or ()), 3, *(len(self.models[name].labels or ()) for name in names))
        truth = as_column(_repeated(classes or [0.5, 1.5], rows), "y_true")
        models: dict[str, ArrayLike] = {}
        for name in names:
            model = self.models[name]
            if model.labels or (model.labels is not None and model.kind != "float"):
                models[name] = _repeated(sorted_labels(model.labels) or classes or [0], rows)
            else:
                values = np.full((rows, model.width), 0.5 if model.within_unit else 2.5)
                models[name] = self.in_class_order(name, Column.of(f"model {name!r}", values), options)
        return truth, models


def may_need_probabilities(options: EvaluationOptions) -> bool:
    """Return whether a metric that is asked for by name may need scores within [0, 1]."""
    tally_types = {named.metric.tally for named in options.metrics or []}
    return not options.logits and bool(tally_types & {Confusion, Calibration})


def no_intervals_for(what: str, advice: str = "use evaluate") -> InputError:
    return InputError(
        f"intervals (ci) for {what} need every row's loss, which this Accumulator does not keep; {advice}",
        option="ci",
    )


def _dry_run(options: EvaluationOptions, truth: Column, models: Mapping[str, ArrayLike]) -> str:
    """Evaluate the rows only for the errors that they may raise, and return their task."""
    inputs = Inputs(options, truth, models or truth, None, None)  # it needs a model, even if none is measured
    attempts = inputs.attempts()
    while True:
        with attempts as scope:
            return _measure_and_discard(inputs.ground_truth(scope), inputs, list(models))


def _measure_and_discard(ground_truth: GroundTruth, inputs: Inputs, names: list[str]) -> str:
    for name in names:
        measure_model(ground_truth, name, inputs.models[name], inputs.options)
    return ground_truth.task


def _repeated(values: Sequence[Label], rows: int) -> list[Label]:
    return list(islice(cycle(values), rows))


def _require_same_names(what: str, earlier: list[str], later: list[str]) -> None:
    if set(earlier) != set(later):
        before, now = show_labels(earlier) or "none", show_labels(later) or "none"
        raise InputError(f"the {what} were {before} in earlier updates, but now are {now}")


def _require_at_most(scope: Scope, column: Column, largest: float) -> None:
    row = passes.find_bad_rows(scope.backend, column, scope.keep, -largest, largest).outside
    if row != NO_ROW:
        raise InputError(
            f"{column.name} is past {largest:g}, the limit of an Accumulator, at ",
            Row(row),
            column=column.name,
        )


def _labels_of_truth(scope: Scope, task: str | None, options: EvaluationOptions) -> list[Label] | None:
    """Return the labels in a batch's truth, or None if it holds amounts."""
    truth = scope.truth
    if task == "regression":
        return None
    if task == "multilabel":
        require_indicators(scope)
        return [0, 1]
    if options.labels is not None:
        encode(scope, truth, options.labels)  # raises for a row that has another label
    elif task is None:
        distinct = passes.distinct(
            scope.backend, truth, scope.keep, len(truth)
        )  # None if there are fractions
        return None if distinct is None else labels_of(truth, distinct)
    return find_labels(scope, truth, len(truth))


def _schema_of_model(
    scope: Scope, column: Column, options: EvaluationOptions, task: str | None, has_amounts: bool
) -> ColumnSchema:
    if has_amounts:
        return ColumnSchema.of(column.require_numbers(), "number")
    is_multiclass = task == "multiclass" or len(options.labels or ()) > 2
    if column.is_matrix or (column.type.kind == "f" and not is_multiclass):
        return _schema_of_scores(scope, column.require_numbers(), options)
    must_be_labels = column.texts is not None or is_multiclass
    labels = find_labels(scope, column, len(column) if must_be_labels else 2)
    if labels is not None and options.labels is not None and must_be_labels:
        encode(scope, column, options.labels)  # raises for a row that has another label
    return ColumnSchema.of(column, "whole", INTEGER_SCORES if labels is None else labels)


def _schema_of_scores(scope: Scope, scores: Column, options: EvaluationOptions) -> ColumnSchema:
    within_unit = not may_need_probabilities(options) or first_non_probability(scope, scores) is None
    # Floats that have been two whole numbers so far may be labels, which only all the rows can settle.
    may_be_labels = not scores.is_matrix and scope.truth.texts is None and not options.logits
    distinct = passes.distinct(scope.backend, scores, scope.keep, 2) if may_be_labels else None
    labels = None if distinct is None else labels_of(scores, distinct)
    return ColumnSchema.of(scores, "float", labels, within_unit)

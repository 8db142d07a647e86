"""What all updates so far have held. A new one is refused unless `evaluate` would take it with them."""

from typing import Any, NamedTuple

import numpy as np

from gpueval.backends.protocol import NO_ROW
from gpueval.evaluation.accumulation.batches import Batch
from gpueval.evaluation.calls import Call, Question
from gpueval.evaluation.evaluating import measure_model
from gpueval.evaluation.setting import Setting
from gpueval.exceptions import InputError
from gpueval.inputs.arrays import as_column
from gpueval.inputs.column import Column
from gpueval.tallies.labels import show_labels, sorted_labels
from gpueval.tallies.ranking import Sweep
from gpueval.verbs.intake import Scope
from gpueval.verbs.labels import encode, find_labels, labels_of
from gpueval.verbs.probabilities import first_non_probability

LARGEST_VALUE = 1e140  # sums of products of two cannot overflow, which only a later update would show
NOT_LABELS = frozenset([-7, 0, 7])  # stands for integer scores


class Seen(NamedTuple):
    """Of one column."""

    kind: str  # "text", "whole" or "float"; "number" where the last two mean the same
    width: int
    labels: frozenset[Any] | None  # None for amounts and scores
    within_unit: bool = True

    def joined(self, other: "Seen", name: str) -> "Seen":
        if self == other:
            return self
        if self.kind != other.kind:
            words = {"text": "text", "whole": "integers", "float": "floats", "number": "numbers"}
            raise InputError(
                f"{name} held {words[self.kind]} in earlier updates, but now holds {words[other.kind]}"
            )
        if self.width != other.width:
            raise InputError(f"{name} had {self.width} columns in earlier updates, but now has {other.width}")
        labels = self.labels
        if labels is None or other.labels is None or not labels >= other.labels:
            labels = None if labels is None or other.labels is None else labels | other.labels
        return Seen(self.kind, self.width, labels, self.within_unit and other.within_unit)


class Schema(NamedTuple):
    task: str | None  # None while the rows leave it open
    truth: Seen
    models: dict[str, Seen]
    by: dict[str, Seen]

    @classmethod
    def of(cls, batch: Batch, question: Question, scope: Scope, earlier: "Schema | None") -> "Schema":
        truth = scope.truth
        task = (earlier and earlier.task) or question.task
        is_regression = task == "regression"
        if question.labels is not None and not is_regression:
            encode(scope, truth, question.labels)
        if task is None and question.labels is None:
            raw = scope.backend.distinct(truth, scope.keep, len(truth))
            labels = None if raw is None else labels_of(truth, raw)
        else:
            labels = None if is_regression else find_labels(scope, truth, len(truth))
        amounts = [truth, *batch.models.values()] if labels is None else []
        for column in [*amounts, *[scope.weights] * (scope.weights is not None)]:
            _require_moderate(scope, column)
        models = {
            name: _seen_in(scope, column, question, task, labels is None)
            for name, column in batch.models.items()
        }
        by = {name: Seen(_kind_of_segments(one), 1, None) for name, one in batch.by.items()}
        kind = "number" if truth.texts is None else "text"
        return cls(None, Seen(kind, 1, None if labels is None else frozenset(labels)), models, by)

    def after(self, earlier: "Schema | None", question: Question) -> "Schema":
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
                    {name: _as_amounts(one) for name, one in own.items()} for own in (ours, theirs)
                )
            models = {name: one.joined(ours[name], f"model {name!r}") for name, one in theirs.items()}
            by = {name: one.joined(self.by[name], f"by {name!r}") for name, one in earlier.by.items()}
            joined = Schema(earlier.task, earlier.truth.joined(self.truth, "y_true"), models, by)
            if joined == earlier:
                return earlier
        try:
            task = joined._tried(question)
        except InputError:
            may_gain_a_class = (
                joined.truth.kind == "text" and question.task is None and question.labels is None
            )
            if not may_gain_a_class or any(one.labels is None for one in joined.models.values()):
                raise
            joined._tried(question._replace(task="multiclass"))
            task = None
        if earlier and earlier.task and (task == "regression") != (earlier.task == "regression"):
            raise InputError(
                f"earlier updates were taken as a {earlier.task} task, but these rows are not; give task"
            )
        return joined._replace(task=task)

    def classes(self, question: Question) -> list[Any] | None:
        return None if self.truth.labels is None else question.labels or sorted_labels(self.truth.labels)

    def _tried(self, question: Question) -> str | None:
        """Evaluates a few rows that have every label seen, and returns their task."""
        classes = self.classes(question)
        fewest = max(1 if question.task else 2, *(one.width for one in self.models.values()))
        if classes is not None and len(classes) < fewest and question.labels is None:
            return None
        rows = max(len(classes or ()), 3, *(len(one.labels or ()) for one in self.models.values()))

        def repeated(values: list[Any]) -> list[Any]:
            return (values * rows)[:rows]

        def sample(seen: Seen) -> Any:
            if seen.labels is not None:
                return repeated(sorted_labels(seen.labels) or list(classes or [0]))
            return np.full((rows, seen.width), 0.5 if seen.within_unit else 2.5)

        def measure(setting: Setting) -> str:
            for name, column in call.models.items():
                measure_model(setting, name, column, question, None)
            return setting.problem.task

        truth = as_column(repeated(classes or [0.5, 1.5]), "y_true")
        models = {name: sample(seen) for name, seen in self.models.items()}
        call = Call(question._replace(backend="cpu"), truth, models, None, None)
        return call.run(measure)


def needs_unit(question: Question) -> bool:
    """Whether a metric that is asked for by name may need scores within [0, 1]."""
    return any(named.metric.tally is not Sweep for named in question.metrics or [])


def _as_amounts(seen: Seen) -> Seen:
    return seen if seen.kind == "text" else Seen("number", seen.width, None)


def _kind_of_segments(column: Column) -> str:
    return "whole" if not column.texts else "float" if type(column.texts[0]) is float else "text"


def _require_moderate(scope: Scope, column: Any) -> None:
    if column.type.name == "float64":
        row = scope.backend.survey(column, scope.keep, -LARGEST_VALUE, LARGEST_VALUE).outside
        if row != NO_ROW:
            raise InputError(
                f"{column.name} is past {LARGEST_VALUE:g}, the limit of an Accumulator, at row {row}"
            )


def _seen_in(scope: Scope, column: Column, question: Question, task: str | None, is_regression: bool) -> Seen:
    if is_regression:
        return Seen("number", column.require_numbers().width, None)
    has_many_classes = task == "multiclass" or len(question.labels or ()) > 2
    if column.is_matrix or (column.type.kind == "f" and not has_many_classes):
        within_unit = (
            not needs_unit(question) or first_non_probability(scope, column.require_numbers()) is None
        )
        return Seen("float", column.width, None, within_unit)
    is_text = column.texts is not None
    labels = find_labels(scope, column, len(column) if is_text or has_many_classes else 2)
    if labels is not None and question.labels is not None and (is_text or has_many_classes):
        encode(scope, column, question.labels)
    return Seen("text" if is_text else "whole", 1, NOT_LABELS if labels is None else frozenset(labels))

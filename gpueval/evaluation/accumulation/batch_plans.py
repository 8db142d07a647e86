"""Decides whether an accumulator's batches can go straight into running totals, and by which plan.

That takes classes that are known beforehand, and no segments. Other batches are copied to the host, where any
class or segment may first appear at any time.
"""

from collections.abc import Sequence
from typing import NamedTuple

from gpueval.backends.running import BatchKind, BatchPlan
from gpueval.columns.column import Column
from gpueval.columns.deferred import is_deferred
from gpueval.columns.number_types import BY_NAME
from gpueval.evaluation.accumulation.batches import Batch
from gpueval.evaluation.accumulation.column_schema import EXACT_IN_FLOATS, ColumnSchema
from gpueval.evaluation.accumulation.schema import LARGEST_VALUE, Schema
from gpueval.evaluation.evaluation_options import EvaluationOptions, class_numbers
from gpueval.evaluation.models.matrix_model import terms_to_sum
from gpueval.evaluation.models.score_model import terms_of_scores
from gpueval.formulas.registry import terms_of
from gpueval.tallies.calibration import Calibration
from gpueval.tallies.confusion import Confusion
from gpueval.tallies.errors import Errors
from gpueval.tallies.labels import TwoClasses, has_default_positive
from gpueval.tallies.sweep import Sweep
from gpueval.type_names import Label


class NoPlan(Exception):
    """Its message says why the batches must go through the host."""


class Plans(NamedTuple):
    task: str
    by_model: dict[str, BatchPlan]
    labels: Sequence[Label]  # the label of each class number; of two classes, the positive one is the second
    schema: Schema  # of such batches alone, with its task still open
    is_guess: bool  # whether the classes are only taken to be 0 and 1, until the first batch has both


def is_binary_by_its_scores(batch: Batch, options: EvaluationOptions) -> bool:
    """Return whether the options and the types leave no task but a binary one, whatever the values."""
    if options.task is not None:
        return options.task == "binary"
    names_classes = options.logits or any(named.metric.tally is not Errors for named in options.metrics or [])
    return names_classes and all(
        model.type.kind == "f" and model.width <= 2 for model in batch.models.values()
    )


def plans_for(batch: Batch, options: EvaluationOptions, earlier: Schema | None, defers: bool) -> Plans:
    """Return the plans for batches like this one, or raise `NoPlan`."""
    _require_plain(batch, options)
    classes, is_guess = (
        options.labels or (earlier.classes(options) if earlier and earlier.task else None),
        False,
    )
    task = options.task or (earlier.task if earlier else None)
    if task is None and options.labels:
        task = "binary" if len(options.labels) == 2 else "multiclass"
    if (
        not classes
        and not earlier
        and is_binary_by_its_scores(batch, options)
        and options.pos_label in (None, 0, 1)
    ):
        task, classes, is_guess = "binary", class_numbers(2), True
    if task is None:
        raise NoPlan("the task is not given")
    labels: Sequence[Label]
    if task == "regression":
        labels, truth = [], _schema_of(batch.truth, "number", None)
    else:
        labels = _class_labels(task, classes, batch, options)
        seen = _as_in(batch.truth, labels) if task == "binary" else labels or class_numbers(2)
        if task == "multiclass" and options.labels:  # then nothing depends on which have appeared
            seen = []
        truth = _schema_of(batch.truth, "number", seen)
    plans, models = {}, {}
    for name, model in batch.models.items():
        is_scores = defers or (
            earlier is not None and name in earlier.models and earlier.models[name].labels is None
        )
        plans[name] = plan = _plan_for(task, labels, model, options.for_model(name), is_scores)
        is_labels = plan.kind == BatchKind.LABELS
        kind = "number" if task == "regression" else "whole" if is_labels else "float"
        models[name] = _schema_of(model, kind, _as_in(model, labels) if is_labels else None)
    return Plans(task, plans, labels, Schema(None, truth, models, {}), is_guess)


def _require_plain(batch: Batch, options: EvaluationOptions) -> None:
    if batch.by:
        raise NoPlan("by is given")
    for column in batch.columns():
        if (
            column.texts is not None
            or column.nulls is not None
            or column.headings
            or is_deferred(column.values)
        ):
            raise NoPlan(f"{column.name} is not a plain array of numbers")
    if options.missing == "drop" and len(batch.models) > 1:
        raise NoPlan("rows are dropped for several models")
    if options.intervals and batch.weights is not None:
        raise NoPlan("there are both weights and intervals")
    if isinstance(options.ignore_label, str | bytes):
        raise NoPlan("the ignored label is text")


def _class_labels(
    task: str, classes: Sequence[Label] | None, batch: Batch, options: EvaluationOptions
) -> Sequence[Label]:
    if task == "multilabel":
        return []
    width = max(model.width for model in batch.models.values())
    are_complete = options.labels is not None or len(classes or ()) == (2 if task == "binary" else width)
    if not classes or len(classes) < 2 or not are_complete:
        raise NoPlan("the classes are not given in labels")
    if not isinstance(classes, range) and not all(map(_is_small_integer, classes)):
        raise NoPlan("the labels are not whole numbers")
    if task != "binary":
        return classes
    if len(classes) != 2 or not (
        options.pos_label in classes or (options.pos_label is None and has_default_positive(classes))
    ):
        raise NoPlan("the positive class is not known")
    positive = TwoClasses.among(classes, options.pos_label).positive
    return sorted(classes, key=lambda label: label == positive)


def _is_small_integer(label: Label) -> bool:
    return not isinstance(label, str | bytes) and abs(label) < EXACT_IN_FLOATS and label == int(label)


def _as_in(column: Column, labels: Sequence[Label]) -> Sequence[Label]:
    """Return two labels as a column of this type has them, such as False and True."""
    return (
        list(map({"b": bool, "f": float}.get(column.type.kind, int), labels)) if len(labels) == 2 else labels
    )


def _schema_of(column: Column, kind: str, labels: Sequence[Label] | None) -> ColumnSchema:
    """Describe a column without reading it."""
    seen = None if labels is None else frozenset(labels)
    return ColumnSchema(kind, column.width, seen, True, frozenset([column.type.name]), False, None)


def _plan_for(
    task: str, labels: Sequence[Label], model: Column, options: EvaluationOptions, is_scores: bool
) -> BatchPlan:
    """`is_scores` says that floats are known to be scores, and not labels that happen to be floats."""
    metrics, logits = options.metrics_for(task), options.logits
    tally_types = {named.metric.tally for named in metrics}
    is_numbered = isinstance(labels, range) or labels == list(range(len(labels)))
    plan = BatchPlan(
        BatchKind.AMOUNTS,
        classes=len(labels),
        labels=() if is_numbered else tuple(map(int, labels)),
        ignored=None if options.ignore_label is None else int(options.ignore_label),
        drops=options.missing == "drop",
        largest=LARGEST_VALUE,
        logits=logits,
        wants_counts=Confusion in tally_types,
        keeps="rows" if Sweep in tally_types or options.intervals else "sums",
    )
    if task == "regression":
        if model.is_matrix or tally_types != {Errors}:
            raise NoPlan("the models or the metrics do not suit a regression")
        return plan._replace(terms=terms_of(metrics))
    if Errors in tally_types and task != "multilabel":
        raise NoPlan("a row_metric is used for classes")
    if not model.is_matrix and (model.type.kind != "f" or task == "multiclass"):
        if (
            model.type.kind == "f"
            or (options.metrics and tally_types != {Confusion})
            or options.threshold is not None
        ):
            raise NoPlan(f"{model.name} may be labels or scores")
        return plan._replace(kind=BatchKind.LABELS, keeps="rows" if options.intervals else "sums")
    if task != "multilabel" and model.is_matrix and model.width != len(labels):
        raise NoPlan(f"{model.name} does not have a column for each class")

    needs_unit = Calibration in tally_types or (
        Confusion in tally_types and options.threshold is None and task != "multiclass"
    )
    plan = plan._replace(probabilities_only=needs_unit and not logits and options.metrics is not None)
    if task == "multiclass":
        keeps_classes = options.intervals and Sweep not in tally_types
        terms = terms_to_sum(None if logits else model.type, metrics)
        return plan._replace(
            kind=BatchKind.MATRIX, terms=terms, keeps="classes" if keeps_classes else plan.keeps
        )
    if task == "binary" and not (model.is_matrix or logits or is_numbered or is_scores):
        raise NoPlan(f"{model.name} may be labels or scores")
    # The difference of two logits is a float64.
    score_type = BY_NAME["float64"] if task == "binary" and model.is_matrix and logits else model.type
    plan = plan._replace(terms=terms_of_scores(score_type, metrics, options))
    if task == "multilabel":
        return plan._replace(kind=BatchKind.INDICATORS)
    columns = options.labels or sorted(labels)
    return plan._replace(kind=BatchKind.SCORES, positive_column=columns.index(labels[1]))

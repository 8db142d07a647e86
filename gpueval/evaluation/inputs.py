"""The inputs that `evaluate` and `compare` share, checked and taken to a back end."""

from collections.abc import Mapping
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from gpueval.columns.arrays import as_column, frame_columns
from gpueval.columns.column import Column
from gpueval.columns.deferred import is_dask
from gpueval.columns.segment_columns import GroupColumn, as_group_column
from gpueval.compute.attempts import Attempts
from gpueval.compute.errors import has_median
from gpueval.compute.scope import Scope
from gpueval.compute.segments import Segments
from gpueval.evaluation.ground_truth import GroundTruth
from gpueval.evaluation.tasks import (
    check_task,
    pose_problem,
    require_suited,
    suits_any_task,
    task_for_classes,
)
from gpueval.exceptions import InputError
from gpueval.execution.workload import Operation
from gpueval.formulas.registry import NamedMetric, find_metrics
from gpueval.tallies.errors import Errors
from gpueval.tallies.labels import given_labels
from gpueval.tallies.sweep import Sweep

_MOST_COPIED_VALUES = 100_000


class EvaluationOptions(NamedTuple):
    """What is asked of the rows."""

    task: str | None
    metrics: list[NamedMetric] | None
    threshold: Any
    pos_label: Any
    labels: list[Any] | None
    missing: str
    backend: str | None

    @classmethod
    def checked(
        cls,
        task: str | None,
        metrics: Any,
        threshold: Any,
        pos_label: Any,
        labels: Any,
        missing: str,
        backend: str | None,
    ) -> "EvaluationOptions":
        check_task(task)
        classes = None if labels is None else given_labels(labels)
        asked = find_metrics(metrics)
        if task is None and asked and all(named.metric.tally is Errors for named in asked):
            names_classes = any(option is not None for option in (threshold, pos_label, labels))
            task = None if names_classes and all(map(suits_any_task, asked)) else "regression"
        return cls(task, asked, threshold, pos_label, classes, missing, backend)


class Inputs:
    def __init__(
        self, question: EvaluationOptions, y_true: Any, predictions: Any, by: Any, sample_weight: Any
    ) -> None:
        self.question = question
        self.truth = as_column(y_true, "y_true")
        self.models = _model_columns(predictions, ranked=question.task != "regression")
        self.by = _by_columns(by)
        self.weights = None if sample_weight is None else as_column(sample_weight, "sample_weight")

    def copy_if_small(self) -> "Inputs | None":
        """With its own rows, so that changing the inputs afterwards changes nothing."""
        columns = [self.truth, *self.models.values(), *(one.column for one in self.by.values()), self.weights]
        given = [one for one in columns if one is not None]
        if (
            not all(type(one.values) is np.ndarray for one in given)
            or sum(one.values.size for one in given) > _MOST_COPIED_VALUES
        ):
            return None

        def copied(column: Column) -> Column:
            return column.with_values(column.values.copy(), None)

        other = copy(self)
        other.truth, other.weights = (
            copied(self.truth),
            None if self.weights is None else copied(self.weights),
        )
        other.models = {name: copied(one) for name, one in self.models.items()}
        other.by = {name: one._replace(column=copied(one.column)) for name, one in self.by.items()}
        return other

    def attempts(self, inferring: bool = False, resamples: int = 0) -> Attempts:
        """`inferring` says that intervals or tests are wanted, and `resamples` how many they will draw."""
        question = self.question
        # A resampled row costs more than a sorted one, whatever the metric.
        operation = (
            "sweep"
            if resamples
            else _heaviest_operation(self.truth, self.models, question.task, question.metrics)
        )
        return Attempts(
            operation,
            self.truth,
            [*self.models.values(), *(by.column for by in self.by.values())],
            self.weights,
            question.missing,
            question.backend,
            needing_all_rows="intervals and tests" if inferring else None,
            resamples=resamples,
        )

    def ground_truth(self, scope: Scope, inferring: bool = False) -> GroundTruth:
        """Read the truth and the segments, and settle the task."""
        task, asked, threshold, pos_label, labels, *_ = self.question
        if scope.dropped and not scope.origin.rows:
            raise InputError(
                f"all {scope.dropped:,} rows were dropped, since each has a missing value in some column"
            )
        implied = task_for_classes(asked, any(column.is_matrix for column in self.models.values()))
        problem = pose_problem(scope, task, labels, pos_label, implied)
        if threshold is not None and problem.task != "binary":
            raise InputError(f"threshold applies to a binary task, but the task is {problem.task}")
        require_suited(asked or [], problem.task)
        # With no rows there is no segment either.
        segments = Segments(scope, self.by) if self.by and scope.origin.rows else None
        return GroundTruth(scope, problem, segments, numbered=inferring)


def _named_columns(data: Any, argument: str) -> dict[str, Any] | None:
    """The columns of a mapping or frame, by their names as text; None for an array."""
    named = list(data.items()) if isinstance(data, Mapping) else frame_columns(data)
    if named is None:
        return None
    names = [str(name) for name, _ in named]
    if len(set(names)) < len(names):
        raise InputError(
            f"{argument} has two columns named {next(name for name in names if names.count(name) > 1)!r}"
        )
    return {str(name): values for name, values in named}


def _by_columns(by: Any) -> dict[str, GroupColumn]:
    if by is None:
        return {}
    if (named := _named_columns(by, "by")) is None:
        own_name = None if hasattr(by, "chunks") and is_dask(by) else getattr(by, "name", None)  # a graph key
        return {own_name if isinstance(own_name, str) and own_name else "group": as_group_column(by, "by")}
    if not named:
        raise InputError("by holds no column")
    return {name: as_group_column(values, f"by {name!r}") for name, values in named.items()}


def _model_columns(predictions: Any, ranked: bool) -> dict[str, Column]:
    if (named := _named_columns(predictions, "predictions")) is None:
        return {"model": as_column(predictions, "predictions", matrix=True, ranked=ranked)}
    if not named:
        raise InputError("predictions holds no model")
    return {
        name: as_column(values, f"model {name!r}", matrix=True, ranked=ranked)
        for name, values in named.items()
    }


def _heaviest_operation(
    truth: Column, columns: dict[str, Column], task: str | None, asked: list[NamedMetric] | None
) -> Operation:
    """What the dispatcher should go by, judged before any row is read."""
    if asked is not None:
        return (
            "sweep"
            if has_median(asked) or any(named.metric.tally is Sweep for named in asked)
            else "confusion"
        )
    if task == "regression" or (task is None and truth.type.kind == "f" and _starts_with_fractions(truth)):
        return "errors"
    return "sweep" if any(column.type.kind == "f" for column in columns.values()) else "confusion"


def _starts_with_fractions(truth: Column) -> bool:
    return isinstance(truth.values, np.ndarray) and any(
        not float(value).is_integer() for value in truth.values[:100].tolist()
    )

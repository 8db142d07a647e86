"""The options and columns that `evaluate`, `compare` and `Accumulator` share, and their way to a back end."""

from collections.abc import Iterable, Mapping
from copy import copy
from typing import NamedTuple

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
    DEFAULT_METRICS,
    check_task,
    require_suited,
    resolve_task,
    suits_any_task,
    task_implied_by,
)
from gpueval.exceptions import InputError
from gpueval.execution.workload import Operation
from gpueval.formulas.registry import MetricLike, NamedMetric, find_metric, find_metrics
from gpueval.tallies.errors import Errors
from gpueval.tallies.labels import given_labels
from gpueval.tallies.sweep import Sweep
from gpueval.type_names import ArrayLike, Label, LabelLike

_MOST_COPIED_VALUES = 100_000


class EvaluationOptions(NamedTuple):
    """The options that say what to measure. The field names are keys of a saved `Accumulator`."""

    task: str | None
    metrics: list[NamedMetric] | None  # None for the task's defaults
    threshold: float | None
    pos_label: LabelLike | None
    labels: list[Label] | None
    missing: str
    backend: str | None

    @classmethod
    def checked(
        cls,
        task: str | None,
        metrics: MetricLike | Iterable[MetricLike] | None,
        threshold: float | None,
        pos_label: LabelLike | None,
        labels: ArrayLike | Iterable[LabelLike] | None,
        missing: str,
        backend: str | None,
    ) -> "EvaluationOptions":
        """Return the user's options with the metrics looked up. Metrics of amounts imply a regression."""
        check_task(task)
        classes = None if labels is None else given_labels(labels)
        found = find_metrics(metrics)
        if task is None and found and all(named.metric.tally is Errors for named in found):
            has_class_option = any(option is not None for option in (threshold, pos_label, labels))
            may_be_classification = has_class_option and all(map(suits_any_task, found))
            if not may_be_classification:
                task = "regression"
        return cls(task, found, threshold, pos_label, classes, missing, backend)

    def metrics_for(self, task: str) -> list[NamedMetric]:
        """Return the metrics that were asked for, or else the task's defaults."""
        return self.metrics or [find_metric(name) for name in DEFAULT_METRICS[task]]


class Inputs:
    """The arguments of one call, as columns. No row has been checked or sent to a back end yet."""

    def __init__(
        self,
        options: EvaluationOptions,
        y_true: ArrayLike,
        predictions: ArrayLike,
        by: ArrayLike | None,
        sample_weight: ArrayLike | None,
    ) -> None:
        self.options = options
        self.truth = as_column(y_true, "y_true")
        self.models = _model_columns(predictions, ranked=options.task != "regression")
        self.by = _by_columns(by)
        self.weights = None if sample_weight is None else as_column(sample_weight, "sample_weight")

    def copy_if_small(self) -> "Inputs | None":
        """Return a copy that later changes to the user's arrays cannot reach.

        The result is None if there are too many values, or if some are not in a plain numpy array.
        """
        columns = [self.truth, *self.models.values(), *(by.column for by in self.by.values())]
        if self.weights is not None:
            columns.append(self.weights)
        if not all(type(column.values) is np.ndarray for column in columns):
            return None
        if sum(column.values.size for column in columns) > _MOST_COPIED_VALUES:
            return None
        inputs = copy(self)
        inputs.truth = _copied(self.truth)
        inputs.weights = None if self.weights is None else _copied(self.weights)
        inputs.models = {name: _copied(column) for name, column in self.models.items()}
        inputs.by = {name: by._replace(column=_copied(by.column)) for name, by in self.by.items()}
        return inputs

    def attempts(self, for_inference: bool = False, resamples: int = 0) -> Attempts:
        """Return the attempts that take these columns to a back end.

        `for_inference` says that intervals or tests are wanted, and `resamples` how many they will draw.
        """
        # A resampled row costs more than a sorted one, whatever the metric.
        operation: Operation = "sweep" if resamples else self._heaviest_operation()
        return Attempts(
            operation,
            self.truth,
            [*self.models.values(), *(by.column for by in self.by.values())],
            self.weights,
            self.options.missing,
            self.options.backend,
            needing_all_rows="intervals and tests" if for_inference else None,
            resamples=resamples,
        )

    def ground_truth(self, scope: Scope, for_inference: bool = False) -> GroundTruth:
        """Settle the task and find the segments, on the back end of `scope`."""
        options = self.options
        if scope.dropped and not scope.origin.rows:
            raise InputError(
                f"all {scope.dropped:,} rows were dropped, since each has a missing value in some column"
            )
        has_matrix = any(column.is_matrix for column in self.models.values())
        implied = task_implied_by(options.metrics, has_matrix)
        resolved = resolve_task(scope, options.task, options.labels, options.pos_label, implied)
        if options.threshold is not None and resolved.task != "binary":
            raise InputError(
                f"threshold applies to a binary task, but the task is {resolved.task}", option="threshold"
            )
        require_suited(options.metrics or [], resolved.task)
        # With no rows there is no segment either.
        segments = Segments(scope, self.by) if self.by and scope.origin.rows else None
        return GroundTruth(scope, resolved, segments, numbered=for_inference)

    def _heaviest_operation(self) -> Operation:
        """Guess, before any pass has run, the costliest work of the call. It decides where the call runs."""
        task, metrics = self.options.task, self.options.metrics
        if metrics is not None:
            needs_sort = has_median(metrics) or any(named.metric.tally is Sweep for named in metrics)
            return "sweep" if needs_sort else "confusion"
        if task == "regression" or (task is None and _starts_with_fractions(self.truth)):
            return "errors"
        has_scores = any(column.type.kind == "f" for column in self.models.values())
        return "sweep" if has_scores else "confusion"


def _copied(column: Column) -> Column:
    return column.with_values(column.values.copy(), None)


def _starts_with_fractions(truth: Column) -> bool:
    if truth.type.kind != "f" or not isinstance(truth.values, np.ndarray):
        return False
    return any(not float(value).is_integer() for value in truth.values[:100].tolist())


def _named_columns(data: ArrayLike, argument: str) -> dict[str, ArrayLike] | None:
    """Return the columns of a mapping or frame by their names as text, or None for a single array."""
    columns = list(data.items()) if isinstance(data, Mapping) else frame_columns(data)
    if columns is None:
        return None
    names = [str(name) for name, _ in columns]
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise InputError(f"{argument} has two columns named {repeated!r}", column=argument)
    return {str(name): values for name, values in columns}


def _by_columns(by: ArrayLike | None) -> dict[str, GroupColumn]:
    if by is None:
        return {}
    columns = _named_columns(by, "by")
    if columns is None:
        return {_name_of_by_array(by): as_group_column(by, "by")}
    if not columns:
        raise InputError("by holds no column", column="by")
    return {name: as_group_column(values, f"by {name!r}") for name, values in columns.items()}


def _name_of_by_array(by: ArrayLike) -> str:
    """Return the name of a series, or "group" for an array that has none."""
    if hasattr(by, "chunks") and is_dask(by):  # a Dask array's name is only its key in the task graph
        return "group"
    name = getattr(by, "name", None)
    return name if isinstance(name, str) and name else "group"


def _model_columns(predictions: ArrayLike, ranked: bool) -> dict[str, Column]:
    columns = _named_columns(predictions, "predictions")
    if columns is None:
        return {"model": as_column(predictions, "predictions", matrix=True, ranked=ranked)}
    if not columns:
        raise InputError("predictions holds no model", column="predictions")
    return {
        name: as_column(values, f"model {name!r}", matrix=True, ranked=ranked)
        for name, values in columns.items()
    }

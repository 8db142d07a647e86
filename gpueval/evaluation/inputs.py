"""The columns that `evaluate`, `compare` and `Accumulator` share, and their way to a back end."""

from collections.abc import Mapping
from copy import copy

import numpy as np

from gpueval.columns.arrays import frame_columns
from gpueval.columns.column import Column
from gpueval.columns.deferred import is_dask
from gpueval.columns.segment_columns import GroupColumn, as_group_column
from gpueval.columns.shapes import Shape, as_elements, as_label_matrix, as_model, as_truth
from gpueval.compute.attempts import Attempts
from gpueval.compute.clusters import Clusters
from gpueval.compute.errors import has_median
from gpueval.compute.scope import Scope
from gpueval.compute.segments import Segments
from gpueval.evaluation.class_columns import in_class_order
from gpueval.evaluation.evaluation_options import EvaluationOptions
from gpueval.evaluation.ground_truth import GroundTruth
from gpueval.evaluation.tasks import (
    require_suited,
    resolve_task,
    task_implied_by,
)
from gpueval.exceptions import InputError
from gpueval.execution.workload import Operation
from gpueval.formulas.count_ratios import Counts
from gpueval.tallies.labels import given_labels, show_labels
from gpueval.tallies.sweep import Sweep
from gpueval.type_names import ArrayLike
from gpueval.wording import Option

UNNAMED_MODEL = "model"  # the name of predictions that come as one bare array
_MOST_COPIED_VALUES = 100_000


class Inputs:
    """The arguments of one call, as columns. No row has been checked or sent to a back end yet.

    Attributes:
        options: The caller's options, with any classes that the shapes of the arrays imply.
        notes: Sentences on how the arrays were read, where that may be a surprise.
        cluster_ids: The column of `cluster_by`, if there is one.
    """

    cluster_ids: GroupColumn | None = None  # the default serves reports that were pickled without it

    def __init__(
        self,
        options: EvaluationOptions,
        y_true: ArrayLike,
        predictions: ArrayLike,
        by: ArrayLike | None,
        sample_weight: ArrayLike | None,
        cluster_by: ArrayLike | None = None,
    ) -> None:
        self.options = options
        self.notes: list[str] = []
        if options.task == "multilabel":
            shape = self._read_labels_by_column(y_true, predictions)
        else:
            shape = self._read_one_label_per_row(y_true, predictions)
        self.by = _by_columns(by, shape)
        cuts = options.threshold if isinstance(options.threshold, Mapping) else {}
        if unknown := [name for name in cuts if name not in self.models]:
            self.notes.append(f"No model is named {show_labels(unknown)}, so that threshold is not used.")
        self.cluster_ids = None if cluster_by is None else _cluster_column(cluster_by, shape)
        self.weights = None if sample_weight is None else as_elements(sample_weight, "sample_weight", shape)

    @property
    def _grouping_columns(self) -> list[Column]:
        return [grouping.column for grouping in (*self.by.values(), self.cluster_ids) if grouping]

    @property
    def _cost_columns(self) -> list[Column]:
        return [cost for cost in self.options.row_costs or () if isinstance(cost, Column)]

    def _read_one_label_per_row(self, y_true: ArrayLike, predictions: ArrayLike) -> Shape:
        options, ranked = self.options, self.options.task != "regression"
        self.truth, shape = as_truth(y_true, "y_true")
        self.models = {
            name: as_model(values, shown, shape, options.class_axis, ranked)
            for name, (shown, values) in _named_models(predictions).items()
        }
        width = max(column.width for column in self.models.values())
        if (
            width > 1
            and ranked
            and self.truth.texts is None
            and (options.logits or options.class_axis is not None)
        ):
            self.options = options.with_numbered_classes(width)
        if width == 1 and options.class_axis is not None:
            self.notes.append("The option class_axis is not used, since every model has the truth's shape.")
        if width == 1 and len(shape) == 2:
            self.notes.append(
                f"The truth has the shape {shape}, and each element counts as a row. "
                'If its columns are labels, use task="multilabel".'
            )
        return shape

    def _read_labels_by_column(self, y_true: ArrayLike, predictions: ArrayLike) -> Shape:
        options = self.options
        self.truth, shape = as_label_matrix(y_true, "y_true", options.class_axis, ranked=False)
        width, headings = self.truth.width, self.truth.headings
        if options.labels is None and headings:
            options = options._replace(labels=given_labels(headings))
        self.options = options.with_numbered_classes(width)
        labels = self.options.labels or []
        if len(labels) != width:
            raise InputError(f"y_true has {width} columns, but ", Option("labels"), f" has {len(labels)}")
        self.truth = in_class_order(self.truth, labels, may_reorder=False)
        self.models = {}
        # Here the columns of a bare data frame are labels, and not models.
        is_bare = not isinstance(predictions, Mapping)
        models = {UNNAMED_MODEL: ("predictions", predictions)} if is_bare else _named_models(predictions)
        for name, (shown, values) in models.items():
            column, model_shape = as_label_matrix(values, shown, options.class_axis, ranked=True)
            if column.width != width:
                raise InputError(f"y_true has {width} labels but {shown} has {column.width}", column=shown)
            if len(shape) > 1 and len(model_shape) > 1 and model_shape != shape:
                raise InputError(
                    f"apart from the labels, y_true has the shape {shape} but {shown} has {model_shape}",
                    column=shown,
                )
            self.models[name] = in_class_order(column, labels, may_reorder=True)
        return shape

    def copy_if_small(self) -> "Inputs | None":
        """Return a copy that later changes to the user's arrays cannot reach.

        The result is None if there are too many values, or if some are not in a plain numpy array.
        """
        columns = [self.truth, *self.models.values(), *self._grouping_columns, *self._cost_columns]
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
        if costs := self.options.row_costs:
            copies = (_copied(cost) if isinstance(cost, Column) else cost for cost in costs)
            inputs.options = self.options._replace(row_costs=Counts(*copies))
        if ids := self.cluster_ids:
            inputs.cluster_ids = ids._replace(column=_copied(ids.column))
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
            [*self.models.values(), *self._grouping_columns, *self._cost_columns],
            self.weights,
            self.options.missing,
            self.options.backend,
            needing_all_rows="intervals and tests" if for_inference else None,
            resamples=resamples,
            ignore_label=self.options.ignore_label,
            may_mask=self.options.may_mask,
        )

    def ground_truth(self, scope: Scope, for_inference: bool = False) -> GroundTruth:
        """Settle the task and find the segments and the clusters, on the back end of `scope`."""
        options = self.options
        if scope.dropped and not scope.origin.rows:
            raise InputError(
                f"all {scope.dropped:,} rows were dropped, since each has a missing value in some column"
            )
        if scope.ignored and not scope.origin.rows:
            raise InputError(
                f"all {scope.ignored:,} rows have the ", Option("ignore_label"), f" {options.ignore_label!r}"
            )
        has_matrix = any(column.is_matrix for column in self.models.values())
        implied = task_implied_by(options.metrics, has_matrix)
        task = options.task
        if options.logits and task is None and options.labels is None:
            task, implied = None if has_matrix else "binary", "multiclass"
        resolved = resolve_task(scope, task, options.labels, options.pos_label, implied)
        if options.threshold is not None and resolved.task not in ("binary", "multilabel"):
            raise InputError(
                f"threshold applies to a binary task, but the task is {resolved.task}", option="threshold"
            )
        for name in ("logits", "per_class"):
            if resolved.task == "regression" and getattr(options, name):
                raise InputError(Option(name), " applies to classification, but the task is regression")
        require_suited(options.metrics or [], resolved.task)
        # With no rows there is no segment either.
        segments = Segments(scope, self.by) if self.by and scope.origin.rows else None
        clusters = Clusters(scope, self.cluster_ids, segments) if for_inference and self.cluster_ids else None
        return GroundTruth(scope, resolved, segments, for_inference, clusters)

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


def _group_column(values: ArrayLike, name: str, truth_shape: Shape) -> GroupColumn:
    if len(truth_shape) > 1 and len(getattr(values, "shape", ())) > 1:
        values = as_elements(values, name, truth_shape)
    return as_group_column(values, name)


def _cluster_column(cluster_by: ArrayLike, truth_shape: Shape) -> GroupColumn:
    columns = _named_columns(cluster_by, "cluster_by")
    if columns is None:
        return _group_column(cluster_by, "cluster_by", truth_shape)
    if len(columns) != 1:
        raise InputError(
            Option("cluster_by"),
            f" takes one column, not {len(columns)}; if clusters are nested, such as patients in "
            "hospitals, give the outer one",
            column="cluster_by",
        )
    [(name, values)] = columns.items()
    return _group_column(values, f"cluster_by {name!r}", truth_shape)


def _by_columns(by: ArrayLike | None, truth_shape: Shape) -> dict[str, GroupColumn]:
    if by is None:
        return {}
    columns = _named_columns(by, "by")
    if columns is None:
        return {_name_of_by_array(by): _group_column(by, "by", truth_shape)}
    if not columns:
        raise InputError("by holds no column", column="by")
    return {name: _group_column(values, f"by {name!r}", truth_shape) for name, values in columns.items()}


def _name_of_by_array(by: ArrayLike) -> str:
    """Return the name of a series, or "group" for an array that has none."""
    if hasattr(by, "chunks") and is_dask(by):  # a Dask array's name is only its key in the task graph
        return "group"
    name = getattr(by, "name", None)
    return name if isinstance(name, str) and name else "group"


def _named_models(predictions: ArrayLike) -> dict[str, tuple[str, ArrayLike]]:
    """Return each model's array by its name, with what messages call it."""
    columns = _named_columns(predictions, "predictions")
    if columns is None:
        return {UNNAMED_MODEL: ("predictions", predictions)}
    if not columns:
        raise InputError("predictions holds no model", column="predictions")
    return {name: (f"model {name!r}", values) for name, values in columns.items()}

"""Accepts an update that is like the last, if a quick check of each column shows that the schema holds."""

import sys
from typing import Any, NamedTuple

import numpy as np

from gpueval.columns.column import Column
from gpueval.columns.number_types import NumberType
from gpueval.evaluation.accumulation.batches import Batch
from gpueval.evaluation.accumulation.column_schema import EXACT_IN_FLOATS, ColumnSchema
from gpueval.evaluation.accumulation.schema import (
    INTEGER_SCORES,
    LARGEST_VALUE,
    Schema,
    may_need_probabilities,
)
from gpueval.evaluation.evaluation_options import EvaluationOptions
from gpueval.evaluation.inputs import UNNAMED_MODEL


class _Bounds(NamedTuple):
    """The values that a column may have without changing its schema."""

    low: float = -sys.float_info.max
    high: float = sys.float_info.max
    whole: bool = False  # only whole numbers
    ends_only: bool = False  # only `low` and `high` themselves


_AMOUNTS = _Bounds(-LARGEST_VALUE, LARGEST_VALUE)
_WEIGHTS = _Bounds(0.0, LARGEST_VALUE)


class _Expected(NamedTuple):
    """What one column of the next update must be."""

    name: str
    type: NumberType
    row_shape: tuple[int, ...]  # empty, unless the column is a matrix
    bounds: _Bounds | None  # None if the column always needs the full check


class FastPath:
    """The column names, types and bounds that the next update must have in order to skip the full check."""

    def __init__(self, last: Batch, schema: Schema, options: EvaluationOptions) -> None:
        from gpueval.backends.cpu.screening import all_within  # late, to keep start-up short

        self._all_within = all_within
        self._models, self._by = list(last.models), list(last.by)
        all_bounds = [  # in the order of `Batch.columns`
            _AMOUNTS if schema.truth.labels is None else _bounds_of_labels(schema.truth),
            *(_bounds_of_model(schema.models[name], schema, options) for name in last.models),
            *(_Bounds(whole=True) if schema.by[name].kind == "whole" else None for name in last.by),
            _WEIGHTS,
        ]
        self._expected = [
            _Expected(column.name, column.type, column.values.shape[1:], _checkable(bounds, column.type))
            for bounds, column in zip(all_bounds, last.columns())
        ]
        has_matrix = any(column.is_matrix for column in last.columns())
        self._takes_arrays = self._models == [UNNAMED_MODEL] and not self._by and not has_matrix

    def checked_copy_of_arrays(self, y_true: Any, prediction: Any, sample_weight: Any) -> Batch | None:
        """Return a batch of copies, or None unless these are flat numpy arrays that pass the quick check.

        Building the `Batch` that `checked_copy` takes would add a third to the time of a small update.
        """
        if not self._takes_arrays:
            return None
        arrays = [y_true, prediction] if sample_weight is None else [y_true, prediction, sample_weight]
        for values, expected in zip(arrays, self._expected):
            if type(values) is not np.ndarray or values.dtype != expected.type.storage:
                return None
        return self._copy_if_within_bounds(arrays, y_true.size)

    def checked_copy(self, batch: Batch) -> Batch | None:
        """Return a copy of the batch, or None if it needs the full check."""
        if list(batch.models) != self._models or list(batch.by) != self._by:
            return None
        columns = batch.columns()
        for column, expected in zip(columns, self._expected):
            is_plain = type(column.values) is np.ndarray and column.texts is None and column.nulls is None
            if not is_plain or column.headings or column.type is not expected.type:
                return None
        return self._copy_if_within_bounds([column.values for column in columns], batch.rows)

    def _copy_if_within_bounds(self, arrays: list[np.ndarray], rows: int) -> Batch | None:
        if not rows or len(arrays) != len(self._expected):
            return None
        copies = []
        for values, (name, number_type, row_shape, bounds) in zip(arrays, self._expected):
            if not bounds or values.shape != (rows, *row_shape):
                return None
            values = values.astype(number_type.storage, order="C")
            if not self._all_within(values.ravel(), *bounds):
                return None
            copies.append(Column(name, values, number_type))
        after_truth = iter(copies[1:])
        models, by = dict(zip(self._models, after_truth)), dict(zip(self._by, after_truth))
        return Batch(copies[0], next(after_truth, None), models, by)


def _bounds_of_labels(column: ColumnSchema) -> _Bounds | None:
    """Return bounds that admit only the known labels. That takes at most two numbers, or consecutive ones."""
    if not column.labels or column.is_text:
        return None
    numbers = [label for label in column.labels if not isinstance(label, str | bytes)]
    low, high, count = min(numbers), max(numbers), len(numbers)
    if max(-low, high) >= EXACT_IN_FLOATS or (count > 2 and high - low >= count):
        return None
    return _Bounds(float(low), float(high), whole=True, ends_only=count <= 2)


def _bounds_of_model(model: ColumnSchema, schema: Schema, options: EvaluationOptions) -> _Bounds | None:
    if schema.truth.labels is None:
        return _AMOUNTS
    if model.labels is not None:
        if not model.labels >= INTEGER_SCORES:
            return _bounds_of_labels(model)
        if schema.task != "binary":  # then those three values are real labels
            return None
    return _Bounds(0.0, 1.0) if model.within_unit and may_need_probabilities(options) else _Bounds()


def _checkable(bounds: _Bounds | None, number_type: NumberType) -> _Bounds | None:
    """Return the bounds that the quick check can use for this type, or None if it cannot read the type.

    numba has no 16-bit floats. Integers past 2^53 need the full check, which records them in the schema.
    """
    if bounds is None or number_type.kind == "f":
        return bounds if number_type.storage.itemsize > 2 else None
    largest = EXACT_IN_FLOATS - 1.0
    return bounds._replace(low=max(bounds.low, -largest), high=min(bounds.high, largest))

"""Accepts an update that is like the last, if a quick check of each column shows that the schema holds."""

import sys
from typing import NamedTuple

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


class _Bounds(NamedTuple):
    """The values that a column may have without changing its schema."""

    low: float = -sys.float_info.max
    high: float = sys.float_info.max
    whole: bool = False  # only whole numbers
    ends_only: bool = False  # only `low` and `high` themselves


_AMOUNTS = _Bounds(-LARGEST_VALUE, LARGEST_VALUE)
_WEIGHTS = _Bounds(0.0, LARGEST_VALUE)


class FastPath:
    """The column names, types and bounds that the next update must have in order to skip the full check."""

    def __init__(self, last: Batch, schema: Schema, options: EvaluationOptions) -> None:
        from gpueval.backends.cpu.screening import all_within  # late, to keep start-up short

        self._all_within = all_within
        self._names = list(last.models), list(last.by)
        # Both lists follow `Batch.columns`. A column whose bounds are None always needs the full check.
        self._types_and_widths = [(column.type, column.values.shape[1:]) for column in last.columns()]
        all_bounds = [
            _AMOUNTS if schema.truth.labels is None else _bounds_of_labels(schema.truth),
            *(_bounds_of_model(schema.models[name], schema, options) for name in last.models),
            *(_Bounds(whole=True) if schema.by[name].kind == "whole" else None for name in last.by),
        ]
        if last.weights is not None:
            all_bounds.append(_WEIGHTS)
        self._bounds = [
            _without_huge_integers(bounds, column.type) for bounds, column in zip(all_bounds, last.columns())
        ]

    def checked_copy(self, batch: Batch) -> Batch | None:
        """Return a copy of the batch, or None if it needs the full check."""
        columns, rows = batch.columns(), batch.rows
        if (
            not rows
            or len(columns) != len(self._bounds)
            or (list(batch.models), list(batch.by)) != self._names
        ):
            return None
        copies = []
        for column, (number_type, width), bounds in zip(columns, self._types_and_widths, self._bounds):
            values = column.values
            is_plain = type(values) is np.ndarray and column.texts is None and column.nulls is None
            if not (bounds and is_plain and column.type is number_type and values.shape == (rows, *width)):
                return None
            is_half_float = number_type.kind == "f" and number_type.storage.itemsize == 2  # numba has none
            if column.headings or is_half_float:
                return None
            values = values.astype(number_type.storage, order="C")
            if not self._all_within(values.ravel(), *bounds):
                return None
            copies.append(Column(column.name, values, number_type))
        models = dict(zip(batch.models, copies[1:]))
        by = dict(zip(batch.by, copies[1 + len(models) :]))
        return Batch(copies[0], None if batch.weights is None else copies[-1], models, by)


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


def _without_huge_integers(bounds: _Bounds | None, number_type: NumberType) -> _Bounds | None:
    """Leave integers past 2^53 to the full check, which records them in the schema."""
    if bounds is None or number_type.kind == "f":
        return bounds
    largest = EXACT_IN_FLOATS - 1.0
    return bounds._replace(low=max(bounds.low, -largest), high=min(bounds.high, largest))

"""The short way for an update like the last: one quick check per column shows that it brings no news."""

import sys
from typing import NamedTuple

import numpy as np

from gpueval.columns.column import Column
from gpueval.evaluation.accumulation.batches import Batch
from gpueval.evaluation.accumulation.column_schema import EXACT_IN_FLOATS, ColumnSchema
from gpueval.evaluation.accumulation.schema import LARGEST_VALUE, NOT_LABELS, Schema, needs_unit
from gpueval.evaluation.inputs import EvaluationOptions


class _Bounds(NamedTuple):
    low: float = -sys.float_info.max
    high: float = sys.float_info.max
    whole: bool = False
    ends_only: bool = False


def _of_labels(seen: ColumnSchema) -> _Bounds | None:
    if not seen.labels or seen.is_text:
        return None
    low, high, count = min(seen.labels), max(seen.labels), len(seen.labels)
    if max(-low, high) >= EXACT_IN_FLOATS or (count > 2 and high - low >= count):
        return None
    return _Bounds(float(low), float(high), True, count <= 2)


class FastPath:
    def __init__(self, last: Batch, schema: Schema, question: EvaluationOptions) -> None:
        from gpueval.backends.cpu.screening import all_within  # importing numba takes a quarter of a second

        amounts = _Bounds(-LARGEST_VALUE, LARGEST_VALUE)

        def of_model(seen: ColumnSchema) -> _Bounds | None:
            if schema.truth.labels is None:
                return amounts
            if seen.labels is not None and not seen.labels >= NOT_LABELS:
                return _of_labels(seen)
            if seen.labels is not None and schema.task != "binary":
                return None
            return _Bounds(0.0, 1.0) if seen.within_unit and needs_unit(question) else _Bounds()

        self._all_within, self._names = all_within, (list(last.models), list(last.by))
        self._types = [(one.type, one.values.shape[1:]) for one in last.columns()]
        self._bounds = [
            amounts if schema.truth.labels is None else _of_labels(schema.truth),
            *(of_model(schema.models[name]) for name in last.models),
            *(_Bounds(whole=True) if schema.by[name].kind == "whole" else None for name in last.by),
            *[amounts._replace(low=0.0)] * (last.weights is not None),
        ]
        self._bounds = [
            bounds._replace(
                low=max(bounds.low, 1.0 - EXACT_IN_FLOATS), high=min(bounds.high, EXACT_IN_FLOATS - 1.0)
            )
            if bounds and kind.kind != "f"
            else bounds
            for bounds, (kind, _) in zip(self._bounds, self._types)
        ]

    def copy_of(self, batch: Batch) -> Batch | None:
        """None if the batch needs a closer look."""
        columns, rows, copies = batch.columns(), batch.rows, []
        if (
            not rows
            or len(columns) != len(self._types)
            or (list(batch.models), list(batch.by)) != self._names
        ):
            return None
        for column, (kind, width), bounds in zip(columns, self._types, self._bounds):
            values = column.values
            is_plain = type(values) is np.ndarray and column.texts is None and column.nulls is None
            if not (bounds and is_plain and column.type is kind and values.shape == (rows, *width)):
                return None
            if column.headings or (
                kind.kind == "f" and kind.storage.itemsize == 2
            ):  # numba has no half types
                return None
            values = values.astype(kind.storage, order="C")
            if not self._all_within(values.ravel(), *bounds):
                return None
            copies.append(Column(column.name, values, kind))
        models = len(batch.models) + 1
        weights = None if batch.weights is None else copies[-1]
        return Batch(
            copies[0], weights, dict(zip(batch.models, copies[1:])), dict(zip(batch.by, copies[models:]))
        )

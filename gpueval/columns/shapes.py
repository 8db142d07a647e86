"""Turns arrays of any shape into columns. Each element of the truth becomes a row."""

import math
from dataclasses import replace

import numpy as np

from gpueval.columns.arrays import described, require_column
from gpueval.columns.column import Column
from gpueval.columns.deferred import is_deferred
from gpueval.columns.planes import Planes
from gpueval.exceptions import InputError
from gpueval.type_names import ArrayLike
from gpueval.wording import Option

Shape = tuple[int, ...]


def as_truth(data: ArrayLike, name: str) -> tuple[Column, Shape]:
    """Return a column of the array's elements, and the shape that it came in."""
    column = described(data, name, ranked=False)
    shape = _shape_of(column)
    if len(shape) == 1:  # the usual case comes first, since a loop may pass thousands of small batches
        return column, shape
    # The columns of a data frame are different things, so they are not laid end to end.
    if not shape or shape[1:] == (1,) or column.headings:
        return require_column(column, data, matrix=False), shape[:1]
    return _flattened(column, data), shape


def as_elements(data: ArrayLike, name: str, truth_shape: Shape) -> Column:
    """Return a column of weights or the like, which may be flat already or have the shape of the truth."""
    column = described(data, name, ranked=False)
    if len(truth_shape) > 1 and _matches(_shape_of(column), truth_shape):
        return _flattened(column, data)
    return require_column(column, data, matrix=False)


def as_model(data: ArrayLike, name: str, truth_shape: Shape, class_axis: int | None, ranked: bool) -> Column:
    """Return a model that has the truth's shape as a column, and one with an axis of classes as a matrix."""
    column = described(data, name, ranked)
    shape = _shape_of(column)
    if len(shape) == len(truth_shape) == 1:
        return column
    if len(truth_shape) == 1 and len(shape) <= 2 and (len(shape) < 2 or class_axis in (None, 1, -1)):
        return require_column(column, data, matrix=True)
    if _matches(shape, truth_shape):
        return _flattened(column, data)
    axis = _checked_axis(column, class_axis)
    if not shape[axis] or not _matches(shape[:axis] + shape[axis + 1 :], truth_shape):
        raise InputError(
            f"{name} has the shape {shape}, but the truth has {truth_shape}; a model has the truth's shape, "
            "or "
            f"one more axis for the classes, which is taken to be axis {axis} (see ",
            Option("class_axis"),
            ")",
            column=name,
        )
    return _with_classes_as_columns(column, data, axis)


def as_label_matrix(data: ArrayLike, name: str, class_axis: int | None, ranked: bool) -> tuple[Column, Shape]:
    """Return an array of a multilabel task as a matrix, and its shape without the axis of the labels."""
    column = described(data, name, ranked).require_numbers()
    shape = _shape_of(column)
    if len(shape) < 2 or shape[axis := _checked_axis(column, class_axis)] < 2:
        raise InputError(
            f"a multilabel task needs a column for each of two or more labels, but {name} has the shape "
            f"{shape}",
            column=name,
        )
    return _with_classes_as_columns(column, data, axis).without_planes(), shape[:axis] + shape[axis + 1 :]


def _shape_of(column: Column) -> Shape:
    return tuple(column.values.shape)


def _matches(shape: Shape, truth_shape: Shape) -> bool:
    """Axes of length 1 do not count, so a mask of (B, 1, H, W) matches one of (B, H, W)."""
    return [size for size in shape if size != 1] == [size for size in truth_shape if size != 1]


def _checked_axis(column: Column, class_axis: int | None) -> int:
    axis, shape = -1 if class_axis is None else class_axis, _shape_of(column)
    if not -len(shape) <= axis < len(shape):
        raise InputError(
            f"{column.name} has the shape {shape}, so it has no axis {axis} for the classes (see ",
            Option("class_axis"),
            ")",
            column=column.name,
        )
    return axis % len(shape)


def _require_in_memory(column: Column) -> None:
    if is_deferred(column.values):
        raise InputError(
            f"{column.name} has the shape {_shape_of(column)}; reshape a Dask array to have one row for each "
            "element of the truth",
            column=column.name,
        )


def _flattened(column: Column, data: ArrayLike) -> Column:
    _require_in_memory(column)
    if column.nulls is not None:  # they were noted along the first axis only
        return described(np.asanyarray(data).reshape(-1), column.name, ranked=False)
    return replace(column, values=column.values.reshape(-1), headings=None)


def _with_classes_as_columns(column: Column, data: ArrayLike, axis: int) -> Column:
    shape = _shape_of(column)
    if len(shape) == 2 and axis == 1:
        return column
    _require_in_memory(column)
    classes = shape[axis]
    if column.nulls is not None:  # they were noted along the first axis only
        matrix = np.moveaxis(np.asanyarray(data), axis, -1).reshape(-1, classes)
        return described(matrix, column.name, ranked=False)
    if axis == len(shape) - 1:
        # The first axis stays apart, so that a slice such as logits[:, :-1] is not copied.
        array = column.values.reshape((shape[0], math.prod(shape[1:-1]), classes)).swapaxes(1, 2)
    else:
        array = column.values.reshape((math.prod(shape[:axis]), classes, math.prod(shape[axis + 1 :])))
    planes = Planes(array)
    is_plain = not planes.shape[0] or planes.plane_rows == 1 or array.shape[0] == 1
    if isinstance(array, np.ndarray):
        is_plain = is_plain or array.strides[0] == planes.plane_rows * array.strides[2]
    return replace(column, values=planes.as_matrix() if is_plain else planes, headings=None)

"""Turns text, categories and Python objects into columns of numbers that a kernel can read."""

from collections import defaultdict
from decimal import Decimal
from itertools import count
from numbers import Real
from typing import Any

import numpy as np

from gpueval.columns.column import Column
from gpueval.columns.number_types import BY_DTYPE
from gpueval.exceptions import InputError
from gpueval.wording import Row

_ROWS_PER_BATCH = 1 << 14  # the Python strings of one batch stay in cache


def from_text(array: np.ndarray, name: str) -> Column:
    """Return a column of codes, which number the distinct strings in order of appearance."""
    flat = array.reshape(-1)
    code_of: dict[Any, int] = defaultdict(count().__next__)
    codes: np.ndarray = np.empty(len(flat), np.int32)
    for start in range(0, len(flat), _ROWS_PER_BATCH):
        batch = flat[start : start + _ROWS_PER_BATCH].tolist()
        try:
            codes[start : start + len(batch)] = np.fromiter(
                map(code_of.__getitem__, batch), np.int32, len(batch)
            )
        except TypeError as error:
            raise InputError(
                f"{name} mixes text with something that is no label ({error})", column=name
            ) from error
    codes = codes.reshape(array.shape)
    is_text = np.array([isinstance(value, str | bytes) for value in code_of], dtype=bool)
    for value, code in code_of.items():
        if not is_text[code] and not _is_null(value):
            row = int(np.argwhere(codes == code)[0][0])
            raise InputError(f"{name} mixes text with {value!r} at ", Row(row), column=name)
    texts = [value.item() if isinstance(value, np.generic) else value for value in code_of]
    column = Column(name, codes, BY_DTYPE[codes.dtype], texts=texts)
    if not is_text.all():
        column.nulls = _null_rows(~is_text[codes])
        column.values = np.maximum(np.cumsum(is_text, dtype=np.int32) - 1, 0)[codes]
        column.texts = [text for text, kept in zip(texts, is_text) if kept]
    return column


def from_objects(array: np.ndarray, name: str) -> Column:
    """Return an array of Python objects as a column. Apart from nulls, all must be text or all numbers."""
    first = next((value for value in array.flat if not _is_null(value)), None)
    if isinstance(first, str | bytes):
        return from_text(array, name)
    if array.ndim == 0:
        return Column.of(name, np.zeros(()))
    values = array.reshape(-1).tolist()
    nulls = np.fromiter(map(_is_null, values), bool, len(values))
    for index in np.flatnonzero(nulls).tolist():
        values[index] = False  # the narrowest type, so that integers stay integers
    for kind in set(map(type, values)):
        if not issubclass(kind, Real | Decimal | np.bool_):
            index = next(index for index, value in enumerate(values) if type(value) is kind)
            row = int(np.unravel_index(index, array.shape)[0])
            raise InputError(
                f"{name} must hold either numbers or text, but has {values[index]!r} at ",
                Row(row),
                column=name,
            )
    if any(isinstance(value, Decimal) for value in values) and all(map(_is_whole, values)):
        values = list(map(int, values))  # floats would merge long identifiers
    numbers = np.array(values)
    if numbers.dtype.kind == "f" and all(isinstance(value, int) for value in values) and values:
        numbers = np.array(values, np.uint64 if min(values) >= 0 else object)
    if numbers.dtype not in BY_DTYPE:
        numbers = numbers.astype(np.float64)
        if rounded := [value for value in values if type(value) is int and float(value) != value]:
            raise InputError(f"{name} has an integer of more than 64 bits: {rounded[0]}", column=name)
    column = Column.of(name, numbers.reshape(array.shape))
    column.nulls = _null_rows(nulls.reshape(array.shape))
    return column


def categories_at(categories: Column, codes: np.ndarray, nulls: np.ndarray | None) -> Column:
    """Return the column whose row i is `categories[codes[i]]`. `nulls` marks the rows that have no code."""
    if len(categories) == 0:
        values = np.zeros(len(codes), categories.values.dtype)
    elif categories.texts is not None and len(categories.texts) == len(categories):
        values = codes  # distinct text is numbered in order, so the codes serve as they are
    else:
        values = categories.values.take(codes, mode="clip")
    if categories.nulls is not None:
        null_category = categories.nulls.take(codes, mode="clip")
        nulls = null_category if nulls is None else nulls | null_category
    nulls = None if nulls is None else _null_rows(nulls)
    return Column(categories.name, values, BY_DTYPE[values.dtype], texts=categories.texts, nulls=nulls)


def _null_rows(nulls: np.ndarray) -> np.ndarray | None:
    if not nulls.any():
        return None
    return nulls if nulls.ndim < 2 else np.asarray(nulls.any(axis=1))


def _is_whole(value: float | Decimal) -> bool:
    return bool(-(2**63) <= value < 2**64 and value == int(value))


def _is_null(value: Any) -> bool:
    if isinstance(value, float | np.floating):
        return bool(value != value)
    if isinstance(value, Decimal):
        return value.is_nan()
    return value is None or value is np.ma.masked or type(value).__name__ in ("NAType", "NaTType")

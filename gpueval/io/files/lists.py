"""Reads a column that has a list of numbers in each row, such as class probabilities, as a matrix."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpueval.columns.arrays import as_column
from gpueval.columns.column import Column
from gpueval.exceptions import InputError
from gpueval.wording import plural

_NUMBER = r"([+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|nan|inf|infinity)|null|none)"
# JSON and Python put commas between the numbers, and numpy puts spaces.
ANY_NUMBERS = rf"(?i)^\[\s*({_NUMBER}((\s*,\s*|\s+){_NUMBER})*)?\s*\]$"
IN_BRACKETS = r"^\["
# A list of one number, or of none, is more likely a label than a probability for each class.
SEVERAL_NUMBERS = rf"(?i)^\[\s*{_NUMBER}((\s*,\s*|\s+){_NUMBER})+\s*\]$"


def holds_lists(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def spells_lists(cells: pa.ChunkedArray, pattern: str) -> bool:
    """Return whether most cells with a value match, so that a stray cell decides nothing."""
    share = pc.mean(pc.match_substring_regex(cells.drop_null(), pattern).cast(pa.int8())).as_py()
    return share is not None and share >= 0.5


def parsed_lists(cells: pa.ChunkedArray, name: str, path: Path, start: int) -> pa.ChunkedArray:
    """Return cells such as "[0.2, 0.8]" as lists of floats. `start` is their first row in the file."""
    if (row := pc.index(pc.match_substring_regex(cells, ANY_NUMBERS), False).as_py()) >= 0:
        raise InputError(
            f"column {name!r} has {cells[row].as_py()[:80]!r} in data row {start + row + 1:,} of "
            f"{str(path)!r}, which is not a list of numbers",
            column=f"column {name!r}",
        )
    inner = pc.ascii_trim(pc.ascii_lower(cells), "[] \t\r\n")
    inner = pc.if_else(pc.equal(inner, ""), None, inner)
    for old, new in ((",", " "), ("null", "nan"), ("none", "nan")):
        inner = pc.replace_substring(inner, old, new)
    return pc.ascii_split_whitespace(inner).cast(pa.list_(pa.float64()))


class ListLength:
    """The length that all the lists in one column of one file must have. An empty list is a missing value."""

    def __init__(self, name: str, path: Path) -> None:
        self._name, self._path = name, path
        self._length = 0

    def check(self, lists: pa.ChunkedArray, start: int | None) -> None:
        """`start` is the first row of these lists in the file, or None if that is not known."""
        lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
        if not lengths.any():
            return
        self._length = self._length or int(lengths[(lengths > 0).argmax()])
        if (is_odd := (lengths > 0) & (lengths != self._length)).any():
            row = int(is_odd.argmax())
            where = "a row" if start is None else f"data row {start + row + 1:,}"
            raise InputError(
                f"column {self._name!r} has a list of {plural(lengths[row], 'value')} in {where} of "
                f"{str(self._path)!r}, but of {self._length:,} above it; each row needs a value per class",
                column=f"column {self._name!r}",
            )


def as_matrix(data: pa.ChunkedArray, name: str) -> Column:
    """Return lists as a matrix. They must have passed `ListLength.check`."""
    if not holds_lists(data.type):
        return as_column(data, name)
    has_list = pc.list_value_length(data).fill_null(0).to_numpy() > 0
    if not has_list.any():
        return as_column(pa.nulls(len(data)), name)
    flat = as_column(pc.list_flatten(data), name)
    if flat.texts is not None:
        raise InputError(f"{name} holds lists of text; a list must hold a number per class", column=name)
    matrix, nulls = flat.values.reshape(int(has_list.sum()), -1), ~has_list
    if flat.nulls is not None:
        nulls[has_list] = flat.nulls.reshape(matrix.shape).any(axis=1)
    if not has_list.all():
        present, matrix = matrix, np.zeros((len(data), matrix.shape[1]), matrix.dtype)
        matrix[has_list] = present
    column = Column(name, matrix, flat.type, nulls=nulls if nulls.any() else None)
    return column.column_at(0) if column.width == 1 else column

"""Gives a type to cells that were read as text.

A sniffer types a column from a sample, and would then round a late 0.5 in a column that began with 0 and 1.
"""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from gpueval.exceptions import InputError
from gpueval.files.source import ReadAgain

_NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|nan|inf|infinity)$"
_DECIMAL_COMMA = r"(?i)^[+-]?\d*,\d+(e[+-]?\d+)?$"
# One of these shows that a column holds no labels.
_SIGN_OF_AMOUNTS = r"(?i)^([+-]?\d*[.,]\d+(e[+-]?\d+)?|[+-]?\d+e[+-]\d+)$"
_MISSING = r"(?i)^(n\.?/?a\.?|<na>|null|none|missing|\\N|[-?.]+|#.*|err:\d+)$"


class Typing:
    """Of one column of a file, whole or batch by batch."""

    def __init__(self, name: str, path: Path, decimal: str) -> None:
        self._name, self._path, self._decimal = name, path, decimal
        self._firsts: dict[Any, tuple[int, Any]] = {}  # the first row and value of each type so far
        self._fixed: Any = None

    def fix_as_segments(self, distinct: pa.Array) -> None:
        """Text, unless numbers would tell the same segments apart and lose no leading zero."""
        values = _as_values(self._with_points(pa.chunked_array([distinct])))
        is_text = values is None or values.null_count == len(values) or len(values.unique()) < len(distinct)
        is_text = is_text or pc.any(pc.match_substring_regex(distinct, r"^0\d")).as_py()
        self._fixed = pa.string() if is_text or values is None else values.type

    def typed(self, cells: pa.ChunkedArray, start: int) -> pa.ChunkedArray:
        if self._fixed is not None:
            return cells if self._fixed == pa.string() else self._with_points(cells).cast(self._fixed)
        numbers = self._with_points(cells)
        if (values := _as_values(numbers)) is None:
            is_number, values = pc.match_substring_regex(numbers, _NUMBER), cells
            only_lacks_values = pc.all(pc.or_(is_number, pc.match_substring_regex(cells, _MISSING))).as_py()
            has_amounts = pc.any(pc.match_substring_regex(cells, _SIGN_OF_AMOUNTS)).as_py()
            if has_amounts or (only_lacks_values and pc.any(is_number).as_py()):
                row = pc.index(is_number, False).as_py()
                raise self._stray(start + row, cells[row].as_py())
        self._require_one_kind(values, start)
        return values

    def _with_points(self, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        """Among decimal commas a point may group thousands, so it must not pass for a decimal point."""
        if self._decimal == ".":
            return cells
        return pc.replace_substring(pc.replace_substring(cells, ".", "_"), ",", ".")

    def _require_one_kind(self, values: pa.ChunkedArray, start: int) -> None:
        if (row := pc.index(values.is_valid(), True).as_py()) >= 0:
            self._firsts.setdefault(values.type, (start + row, values[row].as_py()))
        if (text := self._firsts.get(pa.string())) and len(self._firsts) > 1:
            if pa.float64() in self._firsts or re.match(_MISSING, text[1]):
                raise self._stray(*text)
            self._fixed = pa.string()
            raise ReadAgain

    def _stray(self, row: int, cell: str) -> InputError:
        if self._decimal == "." and re.match(_DECIMAL_COMMA, cell):
            cure = "if that is a decimal comma, give --decimal ,"
        elif self._decimal == "," and re.match(_NUMBER, cell):
            cure = "with --decimal , a number has no point"
        elif re.search(r"\d", cell) and not re.match(_MISSING, cell):
            cure = "save plain numbers, with no unit or grouping of digits"
        else:
            cure = "a missing value is an empty cell"
        return InputError(
            f"column {self._name!r} holds numbers, but {cell!r} in data row {row + 1:,} "
            f"of {str(self._path)!r} is not one; {cure}"
        )


def _as_values(cells: pa.ChunkedArray) -> pa.ChunkedArray | None:
    if cells.null_count == len(cells):
        return pa.chunked_array([pa.nulls(len(cells))])
    for candidate in (pa.int64(), pa.uint64(), pa.float64(), pa.bool_()):
        with suppress(pa.ArrowInvalid):
            cells.slice(0, 1000).cast(candidate)  # a failing cast is slow, so most should fail here
            return cells.cast(candidate)
    return None

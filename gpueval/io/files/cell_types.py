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
from gpueval.io.files.source import ReadAgain, TypeInDoubt

_NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|nan|inf|infinity)$"
_DECIMAL_COMMA = r"(?i)^[+-]?\d*,\d+(e[+-]?\d+)?$"
_SPREADSHEET_ERROR = r"#(N/A|DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!)"
# One of these shows that a column holds no labels: a fraction, an exponent, grouped digits or a currency.
_SIGN_OF_AMOUNTS = (
    r"(?i)^[+-]?(\d*[.,]\d+(e[+-]?\d+| ?%)?|\d+e[+-]\d+|\d+(,\d{3})+\.\d+|\d+(\.\d{3})+,\d+"
    r"|[$€£] ?\d[\d.,]*|\d[\d.,]* ?€)$"
)
_MISSING = r"(?i)^(n\.?/?a\.?|<na>|null|\\N|[-?.]+|#.*|err:\d+)$"
_BOOLEAN = r"(?i)^(true|false)$"


class Typing:
    """Of one column of a file, whole or batch by batch."""

    def __init__(self, name: str, path: Path, decimal: str) -> None:
        self._name, self._path, self._decimal = name, path, decimal
        self._firsts: dict[Any, tuple[int, Any]] = {}  # the first row and value of each type so far
        self._fixed: Any = None
        self._is_settled = False

    def settle(self, distinct: pa.Array) -> None:
        """Make the column text if it would be, were these cells of all the files in one."""
        cells, self._is_settled = pa.chunked_array([distinct]), True
        values = _as_values(numbers := self._with_points(cells))
        with suppress(InputError):  # reading will come to that cell, and name its row
            if values is None:
                Typing(self._name, self._path, self._decimal)._require_labels(cells, numbers, 0)
            if values is None or _merges_codes(cells, values):
                self.fix_as_text()

    def fix_as_text(self) -> None:
        self._fixed = pa.string()

    def fix_as_segments(self, distinct: pa.Array) -> None:
        """Text, unless numbers would tell the same segments apart and lose no leading zero."""
        values = _as_values(self._with_points(pa.chunked_array([distinct])))
        is_text = values is None or values.null_count == len(values) or len(values.unique()) < len(distinct)
        is_text = is_text or pc.any(_matching(distinct, r"^0[\dxX]")).as_py()
        self._fixed = pa.string() if is_text or values is None else values.type

    def typed(self, cells: pa.ChunkedArray, start: int) -> pa.ChunkedArray:
        if self._fixed is not None:
            return cells if self._fixed == pa.string() else self._with_points(cells).cast(self._fixed)
        numbers = self._with_points(cells)
        if (values := _as_values(numbers)) is None:
            self._require_labels(cells, numbers, start)
            values = cells
        elif not self._is_settled and _has_padded_integers(cells, values):
            raise TypeInDoubt(self._name)
        else:
            values = _without_rounding(numbers, values)
        self._require_one_kind(values, start)
        return values

    def _require_labels(self, cells: pa.ChunkedArray, numbers: pa.ChunkedArray, start: int) -> None:
        """Raises for the cell that keeps a column from being numbers or booleans, if that is what it is."""
        distinct = cells.unique()
        if error := pc.filter(distinct, _matching(distinct, f"^{_SPREADSHEET_ERROR}$")).to_pylist():
            raise self._stray(start + pc.index(cells, error[0]).as_py(), error[0])
        present = pc.filter(distinct, pc.invert(_matching(distinct, _MISSING)))
        for pattern in (_NUMBER, _BOOLEAN):
            only_lacks_values = pc.all(_matching(self._with_points(present), pattern)).as_py()
            has_amounts = pattern == _NUMBER and pc.any(_matching(distinct, _SIGN_OF_AMOUNTS)).as_py()
            if has_amounts or (only_lacks_values and pa.string() not in self._firsts):
                row = pc.index(_matching(numbers, pattern), False).as_py()
                raise self._stray(start + row, cells[row].as_py())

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
        plain = "save plain numbers, with no unit or grouping of digits"
        if self._decimal == "." and re.match(_DECIMAL_COMMA, cell):
            cure = f"if that is a decimal comma, give --decimal , and if it groups thousands, {plain}"
        elif self._decimal == "," and re.match(_NUMBER, cell):
            cure = "with --decimal , a number has no point"
        elif re.search(r"\d", cell) and not re.match(_MISSING, cell):
            cure = plain
        else:
            cure = "a missing value is an empty cell, or text that --na names"
        return InputError(
            f"column {self._name!r} has {cell!r} in data row {row + 1:,} of {str(self._path)!r}, "
            f"which is not a value like the others; {cure}"
        )


def _matching(cells: Any, pattern: str) -> Any:
    return pc.match_substring_regex(cells, pattern)


def _has_padded_integers(cells: pa.ChunkedArray, values: pa.ChunkedArray) -> bool:
    if not pa.types.is_integer(values.type):
        return False
    return bool(pc.any(pc.and_(pc.starts_with(cells, "0"), pc.greater(pc.binary_length(cells), 1))).as_py())


def _merges_codes(distinct: pa.ChunkedArray, values: pa.ChunkedArray) -> bool:
    """Whether integers would make one label of 01 and 1, or take the code 0x10 for 16."""
    if not _has_padded_integers(distinct, values):
        return False
    return len(distinct) > len(values.unique()) or bool(pc.any(_matching(distinct, "^0[xX]")).as_py())


def _without_rounding(cells: pa.ChunkedArray, values: pa.ChunkedArray) -> pa.ChunkedArray:
    """One cell such as 1.0 must not turn a column of long identifiers into floats, which merge them."""
    if values.type == pa.float64() and max(map(abs, pc.min_max(values).as_py().values())) >= 2**53:
        whole = _as_values(pc.replace_substring_regex(cells, r"\.0*$", ""))
        return values if whole is None else whole
    return values


def _as_values(cells: pa.ChunkedArray) -> pa.ChunkedArray | None:
    if cells.null_count == len(cells):
        return pa.chunked_array([pa.nulls(len(cells))])
    for candidate in (pa.int64(), pa.uint64(), pa.float64(), pa.bool_()):
        with suppress(pa.ArrowInvalid):
            cells.slice(0, 1000).cast(candidate)  # a failing cast is slow, so most should fail here
            return cells.cast(candidate)
    return None

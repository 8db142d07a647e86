"""Gives a type to cells that were read as text.

DuckDB's sniffer would type a column from a sample, and then round a late 0.5 in a column that began with 0
and 1. Here every cell has a say.
"""

import re
import shlex
from contextlib import suppress
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from gpueval.exceptions import InputError
from gpueval.io.files.cells import by_chunk
from gpueval.io.files.lists import holds_lists, parsed_lists
from gpueval.io.files.source import ReadAgain, TypeInDoubt

_NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|nan|inf|infinity)$"
_DECIMAL_COMMA = r"(?i)^[+-]?\d*,\d+(e[+-]?\d+)?$"
_SPREADSHEET_ERROR = r"#(N/A|DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!)"
# Any of these shows that a column holds amounts and not labels:
# a fraction, an exponent, grouped digits or a currency.
_SIGN_OF_AMOUNTS = (
    r"(?i)^[+-]?(\d*[.,]\d+(e[+-]?\d+| ?%)?|\d+e[+-]\d+|\d+(,\d{3})+\.\d+|\d+(\.\d{3})+,\d+"
    r"|[$€£] ?\d[\d.,]*|\d[\d.,]* ?€)$"
)
_MISSING = r"(?i)^(n\.?/?a\.?|<na>|null|\\N|[-?.]+|#.*|err:\d+)$"
_BOOLEAN = r"(?i)^(true|false)$"


class ColumnTyper:
    """Types the cells of one column of one file, whole or batch by batch."""

    def __init__(self, name: str, path: Path, decimal: str) -> None:
        self._name, self._path, self._decimal = name, path, decimal
        # For each type that a batch has had, its first row and that row's value as text.
        self._firsts: dict[pa.DataType, tuple[int, str]] = {}
        self._fixed: pa.DataType | None = None
        self._is_settled = False

    def settle(self, distinct: pa.Array) -> None:
        """Fix the column as text if one file that held the distinct cells of all the files would be text."""
        self._is_settled = True
        cells = pa.chunked_array([distinct])
        numbers = self._with_points(cells)
        values = _as_values(numbers)
        with suppress(InputError):  # a stray cell is refused later, when reading can name its row
            if values is None:
                ColumnTyper(self._name, self._path, self._decimal)._require_labels(cells, numbers, 0)
            if values is None or _merges_codes(cells, values):
                self.fix_as_text()

    def fix_as_text(self) -> None:
        self._fixed = pa.string()

    def fix_as_lists(self) -> None:
        self._fixed = pa.list_(pa.float64())

    def fix_as_segments(self, distinct: pa.Array) -> None:
        """Fix the column as text, unless numbers would give the same segments and lose no leading zero."""
        values = _as_values(self._with_points(pa.chunked_array([distinct])))
        is_text = values is None or values.null_count == len(values) or len(values.unique()) < len(distinct)
        is_text = is_text or pc.any(_matching(distinct, r"^0[\dxX]")).as_py()
        self._fixed = pa.string() if is_text or values is None else values.type

    def typed(self, cells: pa.ChunkedArray, start: int) -> pa.ChunkedArray:
        """Return the cells as integers, floats, booleans or text. `start` is their first row in the file."""
        if self._fixed is not None and holds_lists(self._fixed):
            return parsed_lists(cells, self._name, self._path, start)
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
        """Raise if the text is really numbers or booleans with a stray cell, and name that cell."""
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
        """Return the cells with decimal points in place of decimal commas.

        Among decimal commas a point may group thousands, so a cell with one is made to fail as a number.
        """
        if self._decimal == ".":
            return cells
        return pc.replace_substring(pc.replace_substring(cells, ".", "_"), ",", ".")

    def _require_one_kind(self, values: pa.ChunkedArray, start: int) -> None:
        """Raise if some batches are text and others are not: to refuse a stray cell, or to start again."""
        if (row := pc.index(values.is_valid(), True).as_py()) >= 0:
            self._firsts.setdefault(values.type, (start + row, str(values[row].as_py())))
        if (text := self._firsts.get(pa.string())) and len(self._firsts) > 1:
            if pa.float64() in self._firsts or re.match(_MISSING, text[1]):
                raise self._stray(*text)
            self._fixed = pa.string()
            raise ReadAgain

    def _stray(self, row: int, cell: str) -> InputError:
        plain = "save plain numbers, with no unit or grouping of digits"
        option: str | None = "decimal"
        if self._decimal == "." and re.match(_DECIMAL_COMMA, cell):
            hint = f"if that is a decimal comma, give --decimal , and if it groups thousands, {plain}"
        elif self._decimal == "," and re.match(_NUMBER, cell):
            hint = "with --decimal , a number has no point"
        elif re.search(r"\d", cell) and not re.match(_MISSING, cell):
            hint, option = plain, None
        else:
            hint, option = f"if it means a missing value, give --na {shlex.quote(cell)}", "na"
        column = f"column {self._name!r}"
        return InputError(
            f"{column} has {cell!r} in data row {row + 1:,} of {str(self._path)!r}, "
            f"which is not a value like the others; {hint}",
            column=column,
            option=option,
        )


def _matching(cells: pa.Array | pa.ChunkedArray, pattern: str) -> pa.Array | pa.ChunkedArray:
    return pc.match_substring_regex(cells, pattern)


def _has_padded_integers(cells: pa.ChunkedArray, values: pa.ChunkedArray) -> bool:
    if not pa.types.is_integer(values.type):
        return False
    return bool(pc.any(pc.and_(pc.starts_with(cells, "0"), pc.greater(pc.binary_length(cells), 1))).as_py())


def _merges_codes(distinct: pa.ChunkedArray, values: pa.ChunkedArray) -> bool:
    """Return whether integers would make one label of 01 and 1, or take the code 0x10 for 16."""
    if not _has_padded_integers(distinct, values):
        return False
    return len(distinct) > len(values.unique()) or bool(pc.any(_matching(distinct, "^0[xX]")).as_py())


def _without_rounding(cells: pa.ChunkedArray, values: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return the values, as integers if they are whole and too large for floats to tell apart.

    Otherwise one cell such as 1.0 would turn a column of long identifiers into floats, and merge them.
    """
    if values.type == pa.float64() and max(map(abs, pc.min_max(values).as_py().values())) >= 2**53:
        whole = _as_values(pc.replace_substring_regex(cells, r"\.0*$", ""))
        return values if whole is None else whole
    return values


def _as_values(cells: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """Return the cells as the first type that takes them all, or None if they can only be text."""
    if cells.null_count == len(cells):
        return pa.chunked_array([pa.nulls(len(cells))])
    for candidate in (pa.int64(), pa.uint64(), pa.float64(), pa.bool_()):
        with suppress(pa.ArrowInvalid):
            cells.slice(0, 1000).cast(candidate)  # a failing cast is slow, so most should fail here
            return by_chunk(partial(pc.cast, target_type=candidate), cells, candidate)
    return None

"""CSV and its relatives. DuckDB finds the dialect and splits the cells; their types are decided here.

A sniffer types a column from a sample, and would then round a late 0.5 in a column that began with 0 and 1.
"""

import glob
import re
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from gpueval.exceptions import InputError

_OFFLINE: dict[str, Any] = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
# Left to guess, the sniffer takes apostrophes for quotes and skips rows. The header is read as a row,
# so that no name is altered, and no name ever enters a query.
_FIXED = """header=false, quote='"', escape='"', comment='', skip=0, hive_partitioning=false"""
_NOT_BLANK = "where trim(concat(*columns(*))) != ''"
_NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|nan|inf|infinity)$"
_DECIMAL_COMMA = r"^[+-]?\d*,\d+$"
# One of these beside numbers shows that a column holds no labels.
_SIGN_OF_AMOUNTS = r"(?i)^([+-]?\d*[.,]\d+(e[+-]?\d+)?|[+-]?\d+e[+-]\d+)$"
_MISSING = r"(?i)^(na|n/a|null|#.*)$"


class DelimitedFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        # Ignoring errors here keeps a ragged row from changing the delimiter; reading then names its line.
        sniffed = self._query(
            "select Delimiter, len(Columns) "
            f"from sniff_csv(?, {_FIXED}, all_varchar=true, ignore_errors=true)"
        )
        self._delimiter, self._width = (column[0].as_py() for column in sniffed.columns)
        header = self._cells("*", f"{_NOT_BLANK} limit 1")
        if not len(header):
            raise InputError(f"{str(path)!r} is empty")
        self.names = [(column[0].as_py() or "").strip() for column in header.columns]

    def read(self, names: list[str], naming_segments: set[str]) -> pa.Table:
        selected = ", ".join(f"nullif(trim(#{self.names.index(name) + 1}), '')" for name in names)
        table = self._cells(selected)
        if all(column.null_count for column in table.columns):  # only then can a row be blank
            table = self._cells(selected, _NOT_BLANK)
        columns = [
            _as_segment_names(cells) if name in naming_segments else self._typed(name, cells)
            for name, cells in zip(names, table.slice(1).columns)
        ]
        return pa.table(columns, names)

    def _cells(self, selected: str, clauses: str = "") -> pa.Table:
        columns = ", ".join(f"c{index}: 'varchar'" for index in range(self._width))
        source = f"read_csv(?, {_FIXED}, auto_detect=false, delim=?, columns={{{columns}}})"
        return self._query(f"select {selected} from {source} {clauses}", self._delimiter)

    def _query(self, query: str, *parameters: str) -> pa.Table:
        try:
            with duckdb.connect(config=_OFFLINE) as connection:
                connection.execute("set enable_progress_bar = false")
                exact_path = glob.escape(str(self.path.absolute()))
                return connection.sql(query, params=[exact_path, *parameters]).to_arrow_table()
        except (duckdb.Error, OSError) as error:
            # What follows the cause is advice on DuckDB's own options.
            lines = takewhile(
                lambda line: not line.startswith(("Possible", "The search")), str(error).splitlines()
            )
            raise InputError(
                f"{str(self.path)!r} cannot be read as CSV: {' '.join(lines)[:400].strip()}"
            ) from None

    def _typed(self, name: str, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        if (values := _as_values(cells)) is not None:
            return values
        is_number = pc.match_substring_regex(cells, _NUMBER)
        only_lacks_values = pc.all(pc.or_(is_number, pc.match_substring_regex(cells, _MISSING))).as_py()
        if (only_lacks_values and pc.any(is_number).as_py()) or pc.any(
            pc.match_substring_regex(cells, _SIGN_OF_AMOUNTS)
        ).as_py():
            row = pc.index(is_number, False).as_py()
            stray = cells[row].as_py()
            cure = (
                "save the file with decimal points"
                if re.match(_DECIMAL_COMMA, stray)
                else "a missing value is an empty cell"
            )
            raise InputError(
                f"column {name!r} holds numbers, but {stray!r} in data row {row + 1:,} "
                f"of {str(self.path)!r} is not one; {cure}"
            )
        return cells


def _as_values(cells: pa.ChunkedArray) -> pa.ChunkedArray | None:
    if cells.null_count == len(cells):
        return pa.chunked_array([pa.nulls(len(cells))])
    for candidate in (pa.int64(), pa.uint64(), pa.float64(), pa.bool_()):
        with suppress(pa.ArrowInvalid):
            cells.slice(0, 1000).cast(candidate)  # a failing cast is slow, so most should fail here
            return cells.cast(candidate)
    return None


def _as_segment_names(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Text, unless numbers would tell the same segments apart and lose no leading zero."""
    distinct = pa.chunked_array([cells.unique()])
    values = _as_values(distinct)
    if (
        values is None
        or len(values.unique()) < len(distinct)
        or pc.any(pc.match_substring_regex(distinct, r"^0\d")).as_py()
    ):
        return cells
    return _as_values(cells)

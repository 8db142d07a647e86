"""CSV and its relatives. DuckDB finds the dialect and splits the cells; their types are decided here.

A sniffer types a column from a sample, and would then round a late 0.5 in a column that began with 0 and 1.
"""

import glob
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from gpueval.exceptions import InputError

_OFFLINE: dict[str, Any] = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
# The header is read as a row, so that no name is altered, and no name ever enters a query.
_SOURCE = "read_csv(?, header=false, all_varchar=true, comment='', hive_partitioning=false)"
_NOT_BLANK = "where trim(concat(*columns(*))) != ''"
_NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|nan|inf|infinity)$"
_FRACTION = r"^[+-]?\d*[.,]\d"


class DelimitedFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        header = self._query("*", f"{_NOT_BLANK} limit 1")
        if not len(header):
            raise InputError(f"{str(path)!r} is empty")
        self.names = [(column[0].as_py() or "").strip() for column in header.columns]

    def read(self, names: list[str]) -> pa.Table:
        selected = ", ".join(f"nullif(trim(#{self.names.index(name) + 1}), '')" for name in names)
        table = self._query(selected)
        if all(column.null_count for column in table.columns):  # only then can a row be blank
            table = self._query(selected, _NOT_BLANK)
        cells = table.slice(1).columns
        return pa.table([self._typed(name, column) for name, column in zip(names, cells)], names)

    def _query(self, selected: str, clauses: str = "") -> pa.Table:
        try:
            with duckdb.connect(config=_OFFLINE) as connection:
                connection.execute("set enable_progress_bar = false")
                exact_path = glob.escape(str(self.path.absolute()))
                return connection.sql(
                    f"select {selected} from {_SOURCE} {clauses}", params=[exact_path]
                ).to_arrow_table()
        except (duckdb.Error, OSError) as error:
            # What follows the cause is advice on DuckDB's own options.
            lines = takewhile(
                lambda line: not line.startswith(("Possible", "The search")), str(error).splitlines()
            )
            raise InputError(
                f"{str(self.path)!r} cannot be read as CSV: {' '.join(lines)[:400].strip()}"
            ) from None

    def _typed(self, name: str, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        if cells.null_count == len(cells):
            return pa.chunked_array([pa.nulls(len(cells))])
        for candidate in (pa.int64(), pa.uint64(), pa.float64(), pa.bool_()):
            with suppress(pa.ArrowInvalid):
                cells.slice(0, 1000).cast(candidate)  # a failing cast is slow, so most should fail here
                return cells.cast(candidate)
        if pc.any(pc.match_substring_regex(cells, _FRACTION + r"\d*$")).as_py():  # so these are no labels
            row = pc.index(pc.match_substring_regex(cells, _NUMBER), False).as_py()
            has_comma = pc.match_substring_regex(cells[row], _FRACTION).as_py() and "," in cells[row].as_py()
            cure = "save the file with decimal points" if has_comma else "a missing value is an empty cell"
            raise InputError(
                f"column {name!r} holds numbers, but {cells[row].as_py()!r} in data row {row + 1:,} "
                f"of {str(self.path)!r} is not one; {cure}"
            )
        return cells

"""CSV and its relatives. DuckDB finds the dialect and splits the cells; their types are decided here.

A sniffer types a column from a sample, and would then round a late 0.5 in a column that began with 0 and 1.
"""

import glob
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from gpueval.exceptions import InputError
from gpueval.files.source import ReadAgain, Wanted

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
        self.path, self._exact_path = path, glob.escape(str(path.absolute()))
        self._delimiter = ""
        self._fixed_types: dict[str, Any] = {}
        # Ignoring errors here keeps a ragged row from changing the delimiter; reading then names its line.
        sniffed = self._query(
            "select Delimiter, len(Columns) "
            f"from sniff_csv(getvariable('path'), {_FIXED}, all_varchar=true, ignore_errors=true)"
        )
        self._delimiter, self._width = (column[0].as_py() for column in sniffed.columns)
        header = self._cells("*", f"{_NOT_BLANK} limit 1")
        if not len(header):
            raise InputError(f"{str(path)!r} is empty")
        self.names = [(column[0].as_py() or "").strip() for column in header.columns]

    def parts(self) -> list[None]:
        return [None]

    def read(self, wanted: Wanted, part: None = None) -> pa.Table:
        table = self._cells(selected := self._selected(wanted.names))
        if all(column.null_count for column in table.columns):  # only then can a row be blank
            table = self._cells(selected, _NOT_BLANK)
        columns = [
            cells.cast(_type_of_segments(cells.unique()))
            if name in wanted.naming_segments
            else self._typed(name, cells, 0)
            for name, cells in zip(wanted.names, table.slice(1).columns)
        ]
        return pa.table(columns, wanted.names)

    def batches(self, wanted: Wanted, rows: int) -> Iterator[pa.Table]:
        def body(names: list[str]) -> str:
            return self._select(self._selected(names), f"{_NOT_BLANK} offset 1")

        for name in wanted.naming_segments:
            distinct = self._query(f"select distinct * from ({body([name])})")
            self._fixed_types[name] = _type_of_segments(distinct[0].combine_chunks())
        start, kinds = 0, defaultdict(dict)  # type: ignore[var-annotated]
        with self._relation(body(wanted.names)) as relation:
            for batch in relation.to_arrow_reader(rows):
                columns = []
                for name, cells in zip(wanted.names, pa.Table.from_batches([batch]).columns):
                    fixed = self._fixed_types.get(name)
                    columns.append(self._typed(name, cells, start) if fixed is None else cells.cast(fixed))
                    self._require_one_kind(name, kinds[name], columns[-1], start)
                yield pa.table(columns, wanted.names)
                start += len(batch)

    def _require_one_kind(
        self, name: str, firsts: dict[Any, Any], values: pa.ChunkedArray, start: int
    ) -> None:
        """`firsts` has the first row and value of each type that the column's batches have had."""
        if (row := pc.index(values.is_valid(), True).as_py()) >= 0:
            firsts.setdefault(values.type, (start + row, values[row].as_py()))
        if pa.string() in firsts and len(firsts) > 1:
            if pa.float64() in firsts or re.match(_MISSING, firsts[pa.string()][1]):
                raise self._stray(name, *firsts[pa.string()])
            self._fixed_types[name] = pa.string()
            raise ReadAgain

    def _selected(self, names: list[str]) -> str:
        return ", ".join(f"nullif(trim(#{self.names.index(name) + 1}), '')" for name in names)

    def _select(self, selected: str, clauses: str) -> str:
        columns = ", ".join(f"c{index}: 'varchar'" for index in range(self._width))
        dialect = "auto_detect=false, delim=getvariable('delimiter')"
        source = f"read_csv(getvariable('path'), {_FIXED}, {dialect}, columns={{{columns}}})"
        return f"select {selected} from {source} {clauses}"

    def _cells(self, selected: str, clauses: str = "") -> pa.Table:
        return self._query(self._select(selected, clauses))

    def _query(self, query: str) -> pa.Table:
        with self._relation(query) as relation:
            return relation.to_arrow_table()

    @contextmanager
    def _relation(self, query: str) -> Iterator[Any]:
        try:
            with duckdb.connect(config=_OFFLINE) as connection:
                connection.execute("set enable_progress_bar = false")
                # A query with parameters would be read whole before its first batch.
                connection.execute("set variable path = ?", [self._exact_path])
                connection.execute("set variable delimiter = ?", [self._delimiter])
                yield connection.sql(query)
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            # What follows the cause is advice on DuckDB's own options.
            lines = takewhile(
                lambda line: not line.startswith(("Possible", "The search")), str(error).splitlines()
            )
            raise InputError(
                f"{str(self.path)!r} cannot be read as CSV: {' '.join(lines)[:400].strip()}"
            ) from None

    def _typed(self, name: str, cells: pa.ChunkedArray, start: int) -> pa.ChunkedArray:
        if (values := _as_values(cells)) is not None:
            return values
        is_number = pc.match_substring_regex(cells, _NUMBER)
        only_lacks_values = pc.all(pc.or_(is_number, pc.match_substring_regex(cells, _MISSING))).as_py()
        if (only_lacks_values and pc.any(is_number).as_py()) or pc.any(
            pc.match_substring_regex(cells, _SIGN_OF_AMOUNTS)
        ).as_py():
            row = pc.index(is_number, False).as_py()
            raise self._stray(name, start + row, cells[row].as_py())
        return cells

    def _stray(self, name: str, row: int, cell: str) -> InputError:
        cure = (
            "save the file with decimal points"
            if re.match(_DECIMAL_COMMA, cell)
            else "a missing value is an empty cell"
        )
        return InputError(
            f"column {name!r} holds numbers, but {cell!r} in data row {row + 1:,} "
            f"of {str(self.path)!r} is not one; {cure}"
        )


def _as_values(cells: pa.ChunkedArray) -> pa.ChunkedArray | None:
    if cells.null_count == len(cells):
        return pa.chunked_array([pa.nulls(len(cells))])
    for candidate in (pa.int64(), pa.uint64(), pa.float64(), pa.bool_()):
        with suppress(pa.ArrowInvalid):
            cells.slice(0, 1000).cast(candidate)  # a failing cast is slow, so most should fail here
            return cells.cast(candidate)
    return None


def _type_of_segments(distinct: pa.Array) -> Any:
    """Text, unless numbers would tell the same segments apart and lose no leading zero."""
    values = _as_values(pa.chunked_array([distinct]))
    if values is None or values.null_count == len(values) or len(values.unique()) < len(distinct):
        return pa.string()
    return pa.string() if pc.any(pc.match_substring_regex(distinct, r"^0\d")).as_py() else values.type

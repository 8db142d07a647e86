"""The readers of CSV, its relatives, and JSON Lines.

DuckDB finds the dialect and splits the cells, and cell_types.py gives them their types. No name or path from
the user enters a query: columns are selected by their position, and the rest is passed in variables.
"""

import glob
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache, reduce
from itertools import takewhile
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from gpueval.exceptions import InputError
from gpueval.io.files.cell_types import ColumnTyper
from gpueval.io.files.decoding import copied_text, readable_text
from gpueval.io.files.dialect import QUOTES, Dialect
from gpueval.io.files.source import FilePart, ReadAgain, WantedColumns, folded

_OFFLINE: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
}
_FIXED = "header=false, comment='', hive_partitioning=false"
_MOST_LINE_BYTES = 16_000_000
_LONG_LINES = f"max_line_size={_MOST_LINE_BYTES}, buffer_size={2 * _MOST_LINE_BYTES}"
# In parallel, DuckDB leaves out a line that is longer than its buffer, and reports nothing.
_SERIAL = "parallel=false"
_LINES_ABOVE_A_HEADER = 50
_LAYOUT_HINT = "give --skip N for lines above the header, --delimiter for a separator, --quote for odd quotes"
_HAS_TAB_AND_BREAK = "contains(cell, chr(9)) and (contains(cell, chr(10)) or contains(cell, chr(13)))"
_JOINED_ROWS = (
    "a quoted cell holds tabs and line breaks, so it may have swallowed rows; "
    "give --quote none if quotes are only text, or --quote doubled if it is one cell. It starts: "
)
_UNEVEN = "sniffing|state machine"  # matches DuckDB's errors for mixed line ends and for open quotes
_MOST_REJECTS = 100_000
_REJECTING = f"store_rejects=true, rejects_limit={_MOST_REJECTS}"
_LINES_WITH_ALL_KEYS = 20_000  # a JSON key is a column only if it occurs within this many lines


@cache
def _database(_process: int) -> duckdb.DuckDBPyConnection:
    """Return this process's database, since opening one takes ten times as long as reading a small file.

    Each query has a cursor of its own, which shares no variable or temporary table with the others.
    """
    return duckdb.connect(config=_OFFLINE)


def _cell(raw: str) -> str:
    """Return the SQL that trims a cell, and makes it null if it means a missing value."""
    return f"case when list_contains(getvariable('missing'), trim({raw})) then null else trim({raw}) end"


class TextFile(ABC):
    """What the readers of text share. It is a `TextSource`, where the public methods are described."""

    kind: str
    names: list[str]
    layout_hint = ""

    def __init__(self, path: Path, dialect: Dialect) -> None:
        self.path, self._dialect = path, dialect
        self._text = readable_text(path, dialect)
        self._variables: dict[str, str | list[str] | None] = {
            "missing": ["", *(text.strip() for text in dialect.na)]
        }
        self._segments_fixed: set[str] = set()
        self._typers: dict[str, ColumnTyper] = {}

    @abstractmethod
    def _body(self, names: list[str]) -> str:
        """Return the query for these columns' cells, as text."""

    def parts(self) -> list[None]:
        if self._text.is_copy:
            raise InputError("the workers of a cluster read only regular files in UTF-8", option="scheduler")
        return [None]

    def read(self, wanted: WantedColumns, part: FilePart = None) -> pa.Table:
        table = self._query(self._body(wanted.names))
        for name in wanted.segments_only - self._segments_fixed:
            self.fix_as_segments(name, table.column(wanted.names.index(name)).unique())
        return self._typed(table, wanted, 0)

    def batches(self, wanted: WantedColumns, rows: int) -> Iterator[pa.Table]:
        for name in wanted.segments_only - self._segments_fixed:
            self.fix_as_segments(name, self.distinct(name))
        with self._connection_for(query := self._body(wanted.names)) as connection:
            start = 0
            for batch in connection.sql(query).to_arrow_reader(rows):
                yield self._typed(pa.Table.from_batches([batch]), wanted, start)
                start += len(batch)

    def distinct(self, name: str) -> pa.Array:
        return self._query(f"select distinct * from ({self._body([name])})")[0].unique()

    def fix_as_segments(self, name: str, distinct: pa.Array) -> None:
        self._typer(name).fix_as_segments(distinct)
        self._segments_fixed.add(name)

    def settle(self, name: str, distinct: pa.Array) -> None:
        self._typer(name).settle(distinct)

    def fix_as_text(self, name: str) -> None:
        self._typer(name).fix_as_text()

    def _typer(self, name: str) -> ColumnTyper:
        return self._typers.setdefault(name, ColumnTyper(name, self.path, self._dialect.decimal))

    def _typed(self, table: pa.Table, wanted: WantedColumns, start: int) -> pa.Table:
        columns = [self._typer(name).typed(cells, start) for name, cells in zip(wanted.names, table.columns)]
        if len(columns) > 1 and all(column.type == pa.string() for column in columns):
            self._require_one_header(dict(zip(wanted.names, columns)), start)
        return pa.table(columns, wanted.names)

    def _require_one_header(self, columns: dict[str, pa.ChunkedArray], start: int) -> None:
        """Raise for a row that repeats the header, which among labels would pass for one more class."""
        is_name = (pc.is_in(cells, pa.array([name, "\ufeff" + name])) for name, cells in columns.items())
        if (row := pc.index(reduce(pc.and_, is_name), True).as_py()) >= 0:
            raise InputError(
                f"data row {start + row + 1:,} of {str(self.path)!r} repeats the header; "
                "remove it, or give the files that were joined one by one"
            )

    def _query(self, query: str) -> pa.Table:
        while True:
            with suppress(ReadAgain), self._connection_for(query) as connection:
                return connection.sql(query).to_arrow_table()

    def _first_row(self, query: str) -> tuple[Any, ...] | None:
        """Return a query's first row, if any. For many columns, `execute` takes half as long as `sql`."""
        while True:
            with suppress(ReadAgain), self._connection_for(query) as connection:
                return next(iter(connection.execute(query).fetchall()), None)

    @contextmanager
    def _connection_for(self, query: str) -> Iterator[duckdb.DuckDBPyConnection]:
        try:
            with _database(os.getpid()).cursor() as connection:
                connection.execute("set enable_progress_bar = false")
                variables = self._variables | {"path": glob.escape(str(self._text.path.absolute()))}
                for variable, value in variables.items():  # with parameters, a query would not stream
                    connection.execute(f"set variable {variable} = ?", [value])
                yield connection
                if _REJECTING in query:
                    self._require_only_blanks_rejected(connection)
        except (duckdb.Error, pa.ArrowException, OSError, UnicodeError) as error:
            # DuckDB's option for mixed line ends also lets in ragged rows and open quotes, so a copy is read.
            if re.search(_UNEVEN, str(error)) and not self._text.is_copy:
                self._text = copied_text(self.path, self._dialect)
                raise ReadAgain from None
            raise self._refusal(str(error)) from None
        except RuntimeError as error:
            if "Query interrupted" not in str(error):
                raise
            raise KeyboardInterrupt from None  # DuckDB drops what a signal's handler raised during a query

    def _require_only_blanks_rejected(self, connection: duckdb.DuckDBPyConnection) -> None:
        """Raise for the first line that DuckDB set aside, unless it holds only spaces.

        To DuckDB a line of spaces is a ragged row, so it is told to set ragged rows aside and carry on.
        """
        rejects = connection.sql(
            "select line, csv_line, error_message from reject_errors "
            "order by line, not starts_with(error_message, 'Maximum line size')"
        ).fetchall()
        for line, content, cause in rejects:
            if cause.startswith("Maximum line size"):
                raise InputError(
                    f"line {line:,} of {str(self.path)!r} is longer than the limit of {_MOST_LINE_BYTES:,} "
                    "bytes; leave out its long column, or close a quote that is left open"
                )
            if content.strip():
                raise self._refusal(f"line {line:,} is {content.strip()[:80]!r}: {cause}")
        if len(rejects) >= _MOST_REJECTS:
            raise self._refusal(f"it has {_MOST_REJECTS:,} or more lines of spaces")

    def _refusal(self, message: str) -> InputError:
        # After the cause, DuckDB gives advice on its options, which our users cannot set.
        lines = takewhile(
            lambda line: not line.startswith(("Possible", "The search", "LINE")), message.splitlines()
        )
        cause = " ".join(lines).replace(str(self._text.path.absolute()), str(self.path))[:400].strip()
        option = None
        if _JOINED_ROWS in cause:
            hint, option = "", "quote"
        elif re.search(r"(?i)unicode|utf-?(8|16)|byte order mark", cause):
            hint, option = "; if it is not UTF-8, give --encoding, such as cp1252 or utf-16", "encoding"
        elif re.search(_UNEVEN, cause):
            hint = f"; a quote may be left open; {self.layout_hint}, --encoding for utf-16"
        else:
            hint = f"; {self.layout_hint}" if self.layout_hint else ""
        return InputError(f"{str(self.path)!r} cannot be read as {self.kind}: {cause}{hint}", option=option)


class DelimitedFile(TextFile):
    kind = "CSV"
    layout_hint = _LAYOUT_HINT

    def __init__(self, path: Path, dialect: Dialect, expected: str) -> None:
        """Read the header. `expected` is a column that it should have, which locates it below a title."""
        super().__init__(path, dialect)
        try:
            self._read_header()
        except InputError:
            self._point_to_header(expected)
            raise
        if folded(expected) not in map(folded, self.names):
            self._point_to_header(expected)

    def _point_to_header(self, expected: str) -> None:
        """Raise with the right --skip, if the expected column is named on another line than the header."""
        with suppress(OSError, pa.ArrowException), pa.input_stream(str(self._text.path.absolute())) as file:
            lines = file.read(1 << 16).decode("utf-8-sig", "replace").splitlines()[:_LINES_ABOVE_A_HEADER]
            separators = "[" + re.escape(f',;\t|"{self._dialect.separator or ""}') + "]"
            is_header = [folded(expected) in map(folded, re.split(separators, line)) for line in lines]
            if any(is_header) and (above := is_header.index(True)) != self._dialect.skip:
                raise InputError(
                    f"the header of {str(self.path)!r} is on line {above + 1}; give --skip {above}",
                    option="skip",
                )

    def _read_header(self) -> None:
        path, dialect = self.path, self._dialect
        # Left to guess, the sniffer takes apostrophes for quotes and skips rows. The header is read as a
        # row, so that no name is altered.
        self._fixed = "{}, {}, skip={}, quote='{}', escape='{}'".format(
            _FIXED, _LONG_LINES, dialect.skip, *QUOTES[dialect.quote or "doubled"]
        )
        self._variables["delimiter"] = dialect.separator
        given = ", delim=getvariable('delimiter')" if dialect.separator else ""
        # Ignoring errors here keeps a ragged row from changing the delimiter; reading then names its line.
        source = f"sniff_csv(getvariable('path'), {self._fixed}{given}, all_varchar=true, ignore_errors=true)"
        sniffed = self._query(f"select Delimiter, len(Columns) from {source}")
        self._variables["delimiter"], self._width = (column[0].as_py() for column in sniffed.columns)
        # Much TSV is written without quoting, and two stray quotes then make one cell of the rows between.
        self._doubts_quotes = dialect.quote is None and self._variables["delimiter"] == "\t"
        # A query that stops early reports no rejected line, so here short lines are padded instead.
        header = self._first_row(f"{self._select('list_value(*columns(*))', 'null_padding=true')} limit 1")
        if header is None:
            below = " below the lines that are skipped, or they leave a quote open" if dialect.skip else ""
            raise InputError(f"{str(path)!r} is empty{below}")
        self.names = [(name or "").strip() for name in header[0]]

    def _body(self, names: list[str]) -> str:
        selected = ", ".join(_cell(f"c{self.names.index(name)}") for name in names)
        return f"{self._select(selected, _REJECTING)} offset 1"

    def _select(self, selected: str, ragged: str) -> str:
        columns = ", ".join(f"c{index}: 'varchar'" for index in range(self._width))
        dialect = f"auto_detect=false, delim=getvariable('delimiter'), {_SERIAL}, {ragged}"
        source = f"read_csv(getvariable('path'), {self._fixed}, {dialect}, columns={{{columns}}})"
        cells = ", ".join(f"c{index}" for index in range(self._width))
        is_kept = f"trim(c0) != '' or trim(concat({cells})) != ''"
        if self._doubts_quotes:
            joined = f"list_filter([{cells}], lambda cell: {_HAS_TAB_AND_BREAK})[1]"
            refusal = f"error('{_JOINED_ROWS}' || to_json(left({joined}, 40)))"
            is_joined = f"contains(concat({cells}), chr(9)) and {joined} is not null"  # the first is cheap
            is_kept = f"case when {is_joined} then {refusal} else {is_kept} end"
        return f"select {selected} from {source} where {is_kept}"


class JsonLinesFile(TextFile):
    kind = "JSON Lines"
    _source = "read_ndjson_objects(getvariable('path'), hive_partitioning=false)"

    def __init__(self, path: Path, dialect: Dialect) -> None:
        # JSON always has decimal points, and NaN is how Python writes a missing label.
        super().__init__(path, replace(dialect, decimal=".", na=(*dialect.na, "NaN")))
        keys = self._query(
            f"select unnest(json_keys(json)) from (from {self._source} limit {_LINES_WITH_ALL_KEYS})"
        )
        self.names = keys[0].unique().to_pylist()
        if not self.names:
            raise InputError(f"{str(path)!r} has no line that is a JSON object")
        self._variables["pointers"] = [
            "/" + name.replace("~", "~0").replace("/", "~1") for name in self.names
        ]

    def _body(self, names: list[str]) -> str:
        pointers = ", ".join(f"getvariable('pointers')[{self.names.index(name) + 1}]" for name in names)
        selected = ", ".join(_cell(f"cells[{index + 1}]") for index in range(len(names)))
        return (
            f"select {selected} from (select json_extract_string(json, [{pointers}]) as cells "
            f"from {self._source})"
        )

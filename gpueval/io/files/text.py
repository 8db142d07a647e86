"""What the readers of CSV and of JSON share.

DuckDB finds the dialect and splits the cells, and cell_types.py gives them their types. No name or path from
the user enters a query: columns are selected by their position, and the rest is passed in variables.
"""

import glob
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, reduce
from itertools import takewhile
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from gpueval.exceptions import InputError
from gpueval.io.files.cell_types import ColumnTyper
from gpueval.io.files.cells import trimmed
from gpueval.io.files.decoding import copied_text, likely_encoding, readable_text
from gpueval.io.files.dialect import Dialect
from gpueval.io.files.source import FilePart, ReadAgain, WantedColumns

OFFLINE: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
}
MOST_LINE_BYTES = 16_000_000
JOINED_ROWS = (
    "a quoted cell holds tabs and line breaks, so it may have swallowed rows; "
    "give --quote none if quotes are only text, or --quote doubled if it is one cell. It starts: "
)
BACKSLASH_HINT = 'it writes a quote as \\", so give --quote backslash'
_UNEVEN = "sniffing|state machine"  # matches DuckDB's errors for mixed line ends and for open quotes
_MOST_REJECTS = 100_000
REJECTING = f"store_rejects=true, rejects_limit={_MOST_REJECTS}"
_OPENING_BYTES = 1 << 16


@cache
def _database(_process: int) -> duckdb.DuckDBPyConnection:
    """Return this process's database, since opening one takes ten times as long as reading a small file.

    Each query has a cursor of its own, which shares no variable or temporary table with the others.
    """
    return duckdb.connect(config=OFFLINE)


@contextmanager
def passing_on_interrupts() -> Iterator[None]:
    """DuckDB drops what a signal's handler raised during a query, and raises an error of its own."""
    try:
        yield
    except RuntimeError as error:
        if "Query interrupted" not in str(error):
            raise
        raise KeyboardInterrupt from None


class TextFile(ABC):
    """What the readers of text share. It is a `TextSource`, where the public methods are described."""

    kind: str
    names: list[str]
    layout_hint = ""

    def __init__(self, path: Path, dialect: Dialect) -> None:
        self.path, self._dialect = path, dialect
        self._text = readable_text(path, dialect)
        self._variables: dict[str, str | list[str] | None] = {}
        self._missing = ["", *(text.strip() for text in dialect.na)]
        self._segments_fixed: set[str] = set()
        self._typers: dict[str, ColumnTyper] = {}
        self._ahead: dict[str, pa.ChunkedArray] = {}

    @abstractmethod
    def _body(self, names: list[str]) -> str:
        """Return the query for these columns' cells, as text that is not yet trimmed."""

    def type_of(self, name: str) -> pa.DataType:
        return pa.string()

    def notes(self) -> list[str]:
        return []

    def first_rows(self, names: list[str], rows: int) -> pa.Table:
        return self._trimmed(self._query(f"from ({self._body(names)}) limit {rows}"))

    def parts(self) -> list[None]:
        if self._text.is_copy:
            raise InputError("the workers of a cluster read only regular files in UTF-8", option="scheduler")
        return [None]

    def read_ahead(self, names: list[str]) -> None:
        self._ahead = dict(zip(names, self._query(self._body(names)).columns))

    def read(self, wanted: WantedColumns, part: FilePart = None) -> pa.Table:
        if self._ahead.keys() >= set(wanted.names):
            table = self._trimmed(pa.table({name: self._ahead[name] for name in wanted.names}))
        else:
            table = self._trimmed(self._query(self._body(wanted.names)))
        if wanted.as_written:  # a join takes its keys last, and then needs the memory
            self._ahead = {}
        for name in wanted.segments_only - self._segments_fixed:
            self.fix_as_segments(name, table.column(wanted.names.index(name)).unique())
        return self._typed(table, wanted, 0)

    def batches(self, wanted: WantedColumns, rows: int) -> Iterator[pa.Table]:
        for name in wanted.segments_only - self._segments_fixed:
            self.fix_as_segments(name, self.distinct(name))
        with self._connection_for(query := self._body(wanted.names)) as connection:
            start = 0
            for batch in connection.sql(query).to_arrow_reader(rows):
                yield self._typed(self._trimmed(pa.Table.from_batches([batch])), wanted, start)
                start += len(batch)

    def distinct(self, name: str) -> pa.Array:
        return self._trimmed(self._query(f"select distinct * from ({self._body([name])})"))[0].unique()

    def fix_as_segments(self, name: str, distinct: pa.Array) -> None:
        self._typer(name).fix_as_segments(distinct)
        self._segments_fixed.add(name)

    def settle(self, name: str, distinct: pa.Array) -> None:
        self._typer(name).settle(distinct)

    def fix_as_text(self, name: str) -> None:
        self._typer(name).fix_as_text()

    def fix_as_lists(self, name: str) -> None:
        self._typer(name).fix_as_lists()

    def _opening(self) -> bytes:
        """Return the file's first bytes. If it cannot be read there are none, and a query will say why."""
        with suppress(OSError, pa.ArrowException), pa.input_stream(str(self._text.path.absolute())) as file:
            return bytes(file.read(_OPENING_BYTES))
        return b""

    def _seems_to_escape_quotes(self) -> bool:
        return self.kind == "CSV" and self._dialect.quote is None and b'\\"' in self._opening()

    def _typer(self, name: str) -> ColumnTyper:
        return self._typers.setdefault(name, ColumnTyper(name, self.path, self._dialect.decimal))

    def _trimmed(self, table: pa.Table) -> pa.Table:
        """This is not left to the query, which one thread runs and which takes most of the time."""
        return pa.table([trimmed(cells, self._missing) for cells in table.columns], table.column_names)

    def _typed(self, table: pa.Table, wanted: WantedColumns, start: int) -> pa.Table:
        if wanted.as_written:
            return table.rename_columns(wanted.names)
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
            with passing_on_interrupts(), _database(os.getpid()).cursor() as connection:
                connection.execute("set enable_progress_bar = false")
                variables = self._variables | {"path": glob.escape(str(self._text.path.absolute()))}
                for variable, value in variables.items():  # with parameters, a query would not stream
                    connection.execute(f"set variable {variable} = ?", [value])
                yield connection
                if REJECTING in query:
                    self._require_only_blanks_rejected(connection)
        except (duckdb.Error, pa.ArrowException, OSError, UnicodeError) as error:
            # DuckDB's option for mixed line ends also lets in ragged rows and open quotes, so a copy is read.
            if re.search(_UNEVEN, str(error)) and not self._text.is_copy:
                self._text = copied_text(self.path, self._dialect)
                raise ReadAgain from None
            raise self._refusal(str(error)) from None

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
                    f"line {line:,} of {str(self.path)!r} is longer than the limit of {MOST_LINE_BYTES:,} "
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
        if JOINED_ROWS in cause:
            hint, option = "", "quote"
        elif re.search(r"(?i)unicode|utf-?(8|16)|byte order mark", cause):
            hint, option = (
                f"; if it is not UTF-8, give --encoding {likely_encoding(self._opening())}",
                "encoding",
            )
        elif self._seems_to_escape_quotes():
            hint, option = f"; {BACKSLASH_HINT}", "quote"
        elif re.search(_UNEVEN, cause):
            hint = f"; a quote may be left open; {self.layout_hint}, --encoding for utf-16"
        else:
            hint = f"; {self.layout_hint}" if self.layout_hint else ""
        return InputError(f"{str(self.path)!r} cannot be read as {self.kind}: {cause}{hint}", option=option)

"""Reads named columns from several files, and stacks the files one below the other."""

import difflib
import glob
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from gpueval.columns.arrays import as_column
from gpueval.columns.column import Column
from gpueval.columns.segment_columns import GroupColumn, as_labelled
from gpueval.columns.stacking import stacked
from gpueval.disk import SpillFile
from gpueval.exceptions import InputError
from gpueval.io.files.binary import ArrowFile, NumpyFile, ParquetFile
from gpueval.io.files.decoding import STANDARD_INPUT
from gpueval.io.files.dialect import Dialect
from gpueval.io.files.lists import ListLength, as_matrix, holds_lists, spells_lists
from gpueval.io.files.source import (
    FilePart,
    ReadAgain,
    Source,
    TextSource,
    TypeInDoubt,
    WantedColumns,
    folded,
)
from gpueval.io.files.spool import Spool
from gpueval.progress import tracked
from gpueval.settings import memory_limit, thread_count
from gpueval.tallies.labels import show_labels

if TYPE_CHECKING:
    from distributed import Client

_ToColumn = Callable[[pa.ChunkedArray], Column]
_Conversions = list[tuple[str, _ToColumn]]  # each column's name, and the function that makes it a `Column`

_BINARY: dict[str, Callable[[Path], Source]] = (
    dict.fromkeys([".parquet", ".pq"], ParquetFile)
    | dict.fromkeys([".arrow", ".arrows", ".feather", ".ipc"], ArrowFile)
    | {".npz": NumpyFile}
)
_FOLDER = "is a folder; name its files, as in 'folder/*.parquet'"
_UNREAD = (".bz2", ".xz", ".gzip", ".xlsx", ".xls", ".ods", ".zip", ".npy", ".pkl")
_BATCH_BYTES_PER_CELL = 400  # a reader's buffers, a cell as text and its conversions
_BATCH_ROWS = 1 << 10, 1 << 20  # the fewest and the most
_ROWS_TO_MEASURE_LISTS = 1000
_BATCH_ROWS_OF_A_SEARCH = 1 << 14
ROW_NAMES = "row.names"  # R's word for a first column that has no name


class Columns(NamedTuple):
    scored: dict[str, Column]
    by: dict[str, GroupColumn]


class FileStack:
    def __init__(self, paths: Sequence[Path], dialect: Dialect, expected: str) -> None:
        """Open the files that the paths or patterns name. Every file should have the column `expected`."""
        self._files = [_open(path, dialect, expected) for pattern in paths for path in _matching(pattern)]
        self._row_counts: list[int] = []
        self.names = self._files[0].names
        self._text_files = [file for file in self._files if isinstance(file, TextSource)]
        self._settled: set[str] = set()
        self._lists: set[str] = set()

    @property
    def title(self) -> str:
        """The files as a message names them."""
        first = repr(str(self._files[0].path))
        return first if len(self._files) == 1 else f"{first} and the files stacked with it"

    @property
    def kinds(self) -> set[str]:
        """The kinds of the text files, such as "CSV" and "JSON"."""
        return {file.kind for file in self._text_files}

    def has(self, name: str) -> bool:
        return bool(_spellings(self.names, name))

    def notes(self) -> list[str]:
        """Return the notes on how the files were taken. Those of one file stand for the rest."""
        return next(filter(None, (file.notes() for file in self._text_files)), [])

    def require(self, name: str, advice: str = "") -> None:
        """Raise unless every file has this column. The advice is given if no column has a similar name."""
        for file in self._files:
            _spelling_in(file, name, advice)

    def types_of(self, name: str) -> set[pa.DataType]:
        """Return the types that the files give a column, as `as_written` yields it."""
        return {file.type_of(_spelling_in(file, name)) for file in self._files}

    def lists_among(self, names: list[str], pattern: str) -> set[str]:
        """Return the columns that hold lists, going by the start of the first file.

        In a text file, `pattern` says how a list is spelt.
        """
        file = self._files[0]
        spellings = [_spelling_in(file, name) for name in names]
        if names and isinstance(file, TextSource):
            cells = file.first_rows(spellings, _ROWS_TO_MEASURE_LISTS).columns
            return {name for name, column in zip(names, cells) if spells_lists(column, pattern)}
        return {name for name, spelling in zip(names, spellings) if holds_lists(file.type_of(spelling))}

    def fix_as_text(self, name: str) -> None:
        for file in self._text_files:
            file.fix_as_text(_spelling_in(file, name))

    def fix_as_lists(self, name: str) -> None:
        self._lists.add(name)
        for file in self._text_files:
            file.fix_as_lists(_spelling_in(file, name))

    def as_written(self, names: list[str], rows: int | None = None) -> Iterator[pa.Table]:
        """Yield these columns of each file, whole or in batches of `rows`. A text file's cells stay text.

        Call `read` first, which finds out how a text file must be split into rows.
        """
        for file in self._files:
            spellings = [_spelling_in(file, name) for name in names]
            wanted = WantedColumns(list(dict.fromkeys(spellings)), set(), as_written=True)
            for table in file.batches(wanted, rows) if rows else [file.read(wanted)]:
                yield pa.table([table[spelling] for spelling in spellings], names)

    def text_columns(self, names: list[str]) -> dict[TextSource, list[str]]:
        """Return these columns as each text file spells them."""
        return {
            file: list(dict.fromkeys(_spelling_in(file, name) for name in names)) for file in self._text_files
        }

    def cells_at(self, names: list[str], row: int) -> dict[str, Any]:
        """Return the cells of one row, as `as_written` has them. This reads the files up to that row."""
        for table in self.as_written(names, _BATCH_ROWS_OF_A_SEARCH):
            if row < len(table):
                return dict(table.slice(row, 1).to_pylist()[0])
            row -= len(table)
        raise IndexError(row)

    def read(self, names: list[str], by: Sequence[str] = (), client: "Client | None" = None) -> Columns:
        """Return the columns to score, and those that name segments. No other column is read.

        They are read on the client's cluster, or else in batches under a memory limit, or else at once.
        """
        every = list(dict.fromkeys([*names, *by]))  # those that are only in `by` come last
        count = len(set(names))
        spellings = [[_spelling_in(file, name) for name in every] for file in self._files]
        readers = [
            _Reader(file, spelt, every, count, self._lists) for file, spelt in zip(self._files, spellings)
        ]
        conversions: _Conversions = [
            *(
                (name, partial(as_matrix if name in self._lists else as_column, name=f"column {name!r}"))
                for name in every[:count]
            ),
            *((name, partial(as_labelled, name=f"column {name!r}")) for name in by),
        ]
        for index in range(count, len(every)):
            _type_segments_alike(
                [
                    (file, spelt[index])
                    for file, spelt in zip(self._files, spellings)
                    if spelt[index] not in spelt[:count]
                ]
            )
        while True:
            try:
                columns = self._columns(readers, conversions, client)
            except TypeInDoubt as doubt:
                self._settle(doubt.args[0], readers)
            else:
                segments = map(GroupColumn, columns[count:])
                return Columns(dict(zip(every, columns[:count])), dict(zip(by, segments)))

    def _columns(
        self, readers: list["_Reader"], conversions: _Conversions, client: "Client | None"
    ) -> list[Column]:
        if client is not None:
            return self._on_cluster(readers, conversions, client)
        if limit := memory_limit():
            return self._in_batches(readers, conversions, limit)
        tables = [reader.read() for reader in tracked(readers)]
        self._require_alike([table.schema for table in tables])
        self._note_row_counts([len(table) for table in tables])
        return _in_memory(tables, conversions)

    def _require_alike(self, schemas: list[pa.Schema]) -> None:
        """Raise `TypeInDoubt` for a column that is text or dates in one table, and not in another."""
        for fields in zip(*schemas):
            types = {field.type for field in fields} - {pa.null()}
            has_doubt = pa.string() in types or any(map(pa.types.is_date, types))
            if len(types) > 1 and has_doubt and fields[0].name not in self._settled:
                raise TypeInDoubt(fields[0].name)

    def _settle(self, name: str, readers: list["_Reader"]) -> None:
        """Give a column one type in all the files. Dates become times, and text files compare their cells."""
        self._settled.add(name)
        for reader in readers:
            reader.dates_as_times.add(name)
        if spelt := [(file, _spelling_in(file, name)) for file in self._text_files]:
            distinct = pa.concat_arrays([file.distinct(spelling) for file, spelling in spelt]).unique()
            for file, spelling in spelt:
                file.settle(spelling, distinct)

    def _note_row_counts(self, row_counts: list[int]) -> None:
        self._row_counts = row_counts
        if not any(row_counts):
            raise InputError(f"{show_labels([str(file.path) for file in self._files])} has no rows")

    def _in_batches(self, readers: list["_Reader"], conversions: _Conversions, limit: int) -> list[Column]:
        while True:
            with suppress(ReadAgain):
                cells = sum(self._cells_per_row(name) for name, _ in conversions)
                return self._spooled_if_large(readers, conversions, batch_rows(limit, cells), limit)

    def _cells_per_row(self, name: str) -> int:
        """Return the length of a column's first lists, or 1 if it holds single values."""
        if name not in self._lists:
            return 1
        file = self._files[0]
        for table in file.batches(WantedColumns([_spelling_in(file, name)], set()), _ROWS_TO_MEASURE_LISTS):
            if holds_lists(table[0].type) and (length := pc.max(pc.list_value_length(table[0])).as_py()):
                return int(length)
        return 1

    def _spooled_if_large(
        self, readers: list["_Reader"], conversions: _Conversions, rows: int, limit: int
    ) -> list[Column]:
        """Read batches into memory, and move them all to disk once they pass an eighth of the limit."""
        in_memory: list[pa.Table] = []
        spools: list[Spool] = []
        schemas: list[pa.Schema] = []
        row_counts = [0] * len(readers)
        size = 0
        for index in tracked(range(len(readers))):
            for table in readers[index].batches(rows):
                if table.schema not in schemas:
                    schemas.append(table.schema)
                    self._require_alike(schemas)
                in_memory.append(table)
                size += table.nbytes
                row_counts[index] += len(table)
                if size > limit / 8:
                    if not spools:
                        spill = SpillFile()
                        spools = [Spool(spill) for _ in conversions]
                    for batch, ((name, to_column), spool) in product(in_memory, zip(conversions, spools)):
                        spool.add(to_column(batch[name]))
                    in_memory.clear()
        self._note_row_counts(row_counts)
        return [spool.column() for spool in spools] if spools else _in_memory(in_memory, conversions)

    def _on_cluster(
        self, readers: list["_Reader"], conversions: _Conversions, client: "Client"
    ) -> list[Column]:
        from dask import delayed

        from gpueval.columns.dask_collections import from_partitions

        by_file = [
            client.persist([delayed(reader.read)(part) for part in reader.file.parts()]) for reader in readers
        ]
        tables = [table for of_file in by_file for table in of_file]
        schemas = [delayed(getattr)(table, "schema") for table in tables]
        self._require_alike(client.gather(client.compute(schemas)))
        lengths = [client.gather(client.compute(list(map(delayed(len), of_file)))) for of_file in by_file]
        self._note_row_counts(list(map(sum, lengths)))
        return [
            from_partitions([table[name] for table in tables], to_column) for name, to_column in conversions
        ]

    @property
    def rows(self) -> int:
        """The number of rows of the last `read`."""
        return sum(self._row_counts)

    def describe_row(self, row: int) -> str:
        """Return in words the file that a row of the last `read` came from, and its row there, from 1."""
        for file, count in zip(self._files, self._row_counts):
            if row < count:
                return f"data row {row + 1:,} of {str(file.path)!r}"
            row -= count
        raise IndexError(row)


class _Reader:
    """Reads one file, and gives its columns the names that were asked for.

    The first `scored` names are scored, and the rest only name segments. `lists` become matrices.
    """

    def __init__(
        self, file: Source, spellings: list[str], names: list[str], scored: int, lists: set[str]
    ) -> None:
        self.file, self._spellings, self._names = file, spellings, names
        self.dates_as_times: set[str] = set()
        self._list_lengths = {name: ListLength(name, file.path) for name in lists}
        self._wanted = WantedColumns(
            list(dict.fromkeys(spellings)), set(spellings[scored:]) - set(spellings[:scored])
        )

    def read(self, part: FilePart = None) -> pa.Table:
        start = 0 if part is None or part[:1] == [0] else None
        return self._renamed(self.file.read(self._wanted, part), start)

    def batches(self, rows: int) -> Iterator[pa.Table]:
        start = 0
        for table in self.file.batches(self._wanted, rows):
            yield self._renamed(table, start)
            start += len(table)

    def _renamed(self, table: pa.Table, start: int | None) -> pa.Table:
        columns = []
        for name, spelling in zip(self._names, self._spellings):
            column = table[spelling]
            if name in self.dates_as_times and pa.types.is_date(column.type):
                column = column.cast(pa.timestamp("s"))
            if holds_lists(column.type) and name in self._list_lengths:
                self._list_lengths[name].check(column, start)
            columns.append(column)
        return pa.table(columns, self._names)


def read_ahead(wanted: dict[FileStack, list[str]]) -> None:
    """Split each text file once for both the values and the keys of a join, unless memory is limited.

    One thread splits a file, so several files are split at once. They do no more than that: making a
    `Column` is not safe while another thread has pyarrow import pandas.
    """
    if memory_limit():
        return
    files = [item for stack, names in wanted.items() for item in stack.text_columns(names).items()]
    with ThreadPoolExecutor(thread_count()) as pool:  # its `map` raises the error of the first bad file
        list(pool.map(lambda item: item[0].read_ahead(item[1]), files))


def batch_rows(limit: int, cells_per_row: int) -> int:
    """Return the number of rows to take at once under a memory limit."""
    fewest, most = _BATCH_ROWS
    return min(max(limit // (_BATCH_BYTES_PER_CELL * cells_per_row), fewest), most)


def _type_segments_alike(columns: list[tuple[Source, str]]) -> None:
    """Give a segment column one type, or 02134 would be text in one file and 90210 a number in the next."""
    of_text = [(file, name) for file, name in columns if isinstance(file, TextSource)]
    if len(of_text) > 1:
        distinct = pa.concat_arrays([file.distinct(name) for file, name in of_text]).unique()
        for file, name in of_text:
            file.fix_as_segments(name, distinct)


def _in_memory(tables: list[pa.Table], conversions: _Conversions) -> list[Column]:
    return [_stacked([table[name] for table in tables], to_column) for name, to_column in conversions]


def _matching(pattern: Path) -> list[Path]:
    if os.path.exists(pattern) or not glob.has_magic(str(pattern)):
        return [pattern]
    if not (matches := sorted(glob.glob(str(pattern), recursive=True))):
        raise InputError(f"no file matches {str(pattern)!r}")
    return list(map(Path, matches))


def _open(path: Path, dialect: Dialect, expected: str) -> Source:
    if path != STANDARD_INPUT and (not os.path.exists(path) or path.is_dir()):
        raise InputError(f"{str(path)!r} {_FOLDER if os.path.isdir(path) else 'does not exist'}")
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in _UNREAD:
        raise InputError(f"{str(path)!r} is of a kind that is not read; save it as CSV or Parquet")
    if suffix in _BINARY:
        return _BINARY[suffix](path)
    # Only text needs DuckDB.
    from gpueval.io.files.delimited import DelimitedFile
    from gpueval.io.files.json_records import JsonFile

    if suffix in (".jsonl", ".ndjson", ".json"):
        return JsonFile(path, dialect)
    return DelimitedFile(path, dialect, expected)


def _spellings(names: list[str], name: str) -> list[str]:
    """Return the columns of exactly this name, or else those that differ only in case and spacing."""
    return (
        [spelling for spelling in names if spelling == name]
        or [spelling for spelling in names if folded(spelling) == folded(name)]
        or ([""] if name == ROW_NAMES and names[:1] == [""] else [])
    )


def _spelling_in(file: Source, name: str, advice: str = "") -> str:
    column = f"column {name!r}"
    matches = _spellings(file.names, name)
    if len(matches) > 1:
        raise InputError(f"{str(file.path)!r} has {len(matches)} columns named {name!r}", column=column)
    if not matches:
        by_folding = {folded(spelling): spelling for spelling in file.names}
        near = [by_folding[match] for match in difflib.get_close_matches(folded(name), by_folding)]
        if near:
            hint = f"did you mean {show_labels(near)}?"
        else:
            hint = f"it has {show_labels([spelling[:80] for spelling in file.names])}"
        if advice and not near and len(file.names) > 1:
            hint += f"; {advice}"
        if file.layout_hint and (len(file.names) == 1 or not near):
            hint += f"; {file.layout_hint}"
        raise InputError(f"{str(file.path)!r} has no {column}; {hint}", column=column)
    return matches[0]


def _stacked(parts: list[pa.ChunkedArray], to_column: _ToColumn) -> Column:
    types = {part.type for part in parts}
    if len(types) > 1 and all(pa.types.is_integer(kind) or pa.types.is_floating(kind) for kind in types):
        with suppress(pa.ArrowException):  # so that 1 and 1.0 name one segment
            tables = [pa.table([part], ["_"]) for part in parts]
            return to_column(pa.concat_tables(tables, promote_options="permissive")[0])
    return stacked(list(map(to_column, parts)))

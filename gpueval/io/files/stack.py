"""Reads named columns from several files, and stacks the files one below the other."""

import difflib
import glob
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa

from gpueval.columns.arrays import as_column
from gpueval.columns.column import Column
from gpueval.columns.segment_columns import GroupColumn, as_labelled
from gpueval.columns.stacking import stacked
from gpueval.disk import SpillFile
from gpueval.exceptions import InputError
from gpueval.io.files.binary import ArrowFile, NumpyFile, ParquetFile
from gpueval.io.files.decoding import STANDARD_INPUT
from gpueval.io.files.dialect import Dialect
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
from gpueval.settings import memory_limit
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

    @property
    def kinds(self) -> set[str]:
        """The kinds of the text files: "CSV", "JSON Lines", both or neither."""
        return {file.kind for file in self._text_files}

    def fix_as_text(self, name: str) -> None:
        for file in self._text_files:
            file.fix_as_text(_spelling_in(file, name))

    def read(self, names: list[str], by: Sequence[str] = (), client: "Client | None" = None) -> Columns:
        """Return the columns to score, and those that name segments. No other column is read.

        They are read on the client's cluster, or else in batches under a memory limit, or else at once.
        """
        every = list(dict.fromkeys([*names, *by]))  # those that are only in `by` come last
        count = len(set(names))
        spellings = [[_spelling_in(file, name) for name in every] for file in self._files]
        readers = [_Reader(file, spelt, every, count) for file, spelt in zip(self._files, spellings)]
        conversions: _Conversions = [
            *((name, partial(as_column, name=f"column {name!r}")) for name in every[:count]),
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
        fewest, most = _BATCH_ROWS
        rows = min(max(limit // (_BATCH_BYTES_PER_CELL * len(conversions)), fewest), most)
        while True:
            with suppress(ReadAgain):
                return self._spooled_if_large(readers, conversions, rows, limit)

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

    def describe_row(self, row: int) -> str:
        """Return in words the file that a row of the last `read` came from, and its row there, from 1."""
        for file, count in zip(self._files, self._row_counts):
            if row < count:
                return f"data row {row + 1:,} of {str(file.path)!r}"
            row -= count
        raise IndexError(row)


class _Reader:
    """Reads one file, and gives its columns the names that were asked for.

    The first `scored` names are scored, and the rest only name segments.
    """

    def __init__(self, file: Source, spellings: list[str], names: list[str], scored: int) -> None:
        self.file, self._spellings, self._names = file, spellings, names
        self.dates_as_times: set[str] = set()
        self._wanted = WantedColumns(
            list(dict.fromkeys(spellings)), set(spellings[scored:]) - set(spellings[:scored])
        )

    def read(self, part: FilePart = None) -> pa.Table:
        return self._renamed(self.file.read(self._wanted, part))

    def batches(self, rows: int) -> Iterator[pa.Table]:
        return map(self._renamed, self.file.batches(self._wanted, rows))

    def _renamed(self, table: pa.Table) -> pa.Table:
        columns = []
        for name, spelling in zip(self._names, self._spellings):
            column = table[spelling]
            if name in self.dates_as_times and pa.types.is_date(column.type):
                column = column.cast(pa.timestamp("s"))
            columns.append(column)
        return pa.table(columns, self._names)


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
    from gpueval.io.files.text import DelimitedFile, JsonLinesFile  # only text needs DuckDB

    if suffix in (".jsonl", ".ndjson", ".json"):
        return JsonLinesFile(path, dialect)
    return DelimitedFile(path, dialect, expected)


def _spelling_in(file: Source, name: str) -> str:
    """Return the file's column of exactly this name, or else one that differs only in case and spacing."""
    column = f"column {name!r}"
    matches = [spelling for spelling in file.names if spelling == name]
    if not matches:
        matches = [spelling for spelling in file.names if folded(spelling) == folded(name)]
    if len(matches) > 1:
        raise InputError(f"{str(file.path)!r} has {len(matches)} columns named {name!r}", column=column)
    if not matches:
        by_folding = {folded(spelling): spelling for spelling in file.names}
        near = [by_folding[match] for match in difflib.get_close_matches(folded(name), by_folding)]
        if near:
            hint = f"did you mean {show_labels(near)}?"
        else:
            hint = f"it has {show_labels([spelling[:80] for spelling in file.names])}"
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

"""Named columns from several files, one below the other."""

import difflib
import glob
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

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
from gpueval.io.files.source import ReadAgain, Source, TypeInDoubt, Wanted, folded
from gpueval.io.files.spool import Spool
from gpueval.progress import tracked
from gpueval.settings import memory_limit
from gpueval.tallies.labels import show_labels

Describers = list[tuple[str, Callable[[Any], Column]]]

_BINARY: dict[str, Callable[[Path], Source]] = (
    dict.fromkeys([".parquet", ".pq"], ParquetFile)
    | dict.fromkeys([".arrow", ".arrows", ".feather", ".ipc"], ArrowFile)
    | {".npz": NumpyFile}
)
_FOLDER = "is a folder; name its files, as in 'folder/*.parquet'"
_UNREAD = (".bz2", ".xz", ".gzip", ".xlsx", ".xls", ".ods", ".zip", ".npy", ".pkl")
_BATCH_BYTES_PER_CELL = 400  # a reader's buffers, a cell as text and its conversions
_BATCH_ROWS = 1 << 10, 1 << 20


class Columns(NamedTuple):
    scored: dict[str, Column]
    by: dict[str, GroupColumn]


class FileStack:
    def __init__(self, paths: Sequence[Path], dialect: Dialect, expected: str) -> None:
        """`expected` is a column that every file should have."""
        self._files = [_open(path, dialect, expected) for pattern in paths for path in _matching(pattern)]
        self._row_counts: list[int] = []
        self.names = self._files[0].names
        self._text_files: list[Any] = [file for file in self._files if hasattr(file, "settle")]
        self._settled: set[str] = set()

    @property
    def kinds(self) -> set[str]:
        """Of the text files: "CSV", "JSON Lines", both or neither."""
        return {file.kind for file in self._text_files}

    def fix_as_text(self, name: str) -> None:
        for file in self._text_files:
            file.fix_as_text(_spelling_in(file, name))

    def read(self, names: list[str], by: Sequence[str] = (), client: Any = None) -> Columns:
        """Only these columns: on the client's cluster, in batches under a memory limit, or at once."""
        every, count = list(dict.fromkeys([*names, *by])), len(set(names))  # those only in `by` come last
        spellings = [[_spelling_in(file, name) for name in every] for file in self._files]
        readers = [_Reader(file, own, every, count) for file, own in zip(self._files, spellings)]
        describers: Describers = [
            *((name, partial(as_column, name=f"column {name!r}")) for name in every[:count]),
            *((name, partial(as_labelled, name=f"column {name!r}")) for name in by),
        ]
        for index in range(count, len(every) if len(self._files) > 1 else 0):
            _type_segments_alike(
                [
                    (file, own[index])
                    for file, own in zip(self._files, spellings)
                    if own[index] not in own[:count]
                ]
            )
        while True:
            try:
                columns = self._columns(readers, describers, client)
            except TypeInDoubt as doubt:
                self._settle(doubt.args[0], readers)
            else:
                segments = map(GroupColumn, columns[count:])
                return Columns(dict(zip(every, columns[:count])), dict(zip(by, segments)))

    def _columns(self, readers: list["_Reader"], describers: Describers, client: Any) -> list[Column]:
        if client is not None:
            return self._on_cluster(readers, describers, client)
        if limit := memory_limit():
            return self._in_batches(readers, describers, limit)
        tables = [reader.read() for reader in tracked(readers)]
        self._require_alike([table.schema for table in tables])
        self._count([len(table) for table in tables])
        return _in_memory(tables, describers)

    def _require_alike(self, schemas: list[pa.Schema]) -> None:
        """A column has one type over all files: not text beside numbers, nor dates beside times."""
        for fields in zip(*schemas):
            types = {field.type for field in fields} - {pa.null()}
            has_doubt = pa.string() in types or any(map(pa.types.is_date, types))
            if len(types) > 1 and has_doubt and fields[0].name not in self._settled:
                raise TypeInDoubt(fields[0].name)

    def _settle(self, name: str, readers: list["_Reader"]) -> None:
        self._settled.add(name)
        for reader in readers:
            reader.dates_as_times.add(name)
        if spelt := [(file, _spelling_in(file, name)) for file in self._text_files]:
            distinct = pa.concat_arrays([file.distinct(own) for file, own in spelt]).unique()
            for file, own in spelt:
                file.settle(own, distinct)

    def _count(self, row_counts: list[int]) -> None:
        self._row_counts = row_counts
        if not any(row_counts):
            raise InputError(f"{show_labels([str(file.path) for file in self._files])} has no rows")

    def _in_batches(self, readers: list["_Reader"], describers: Describers, limit: int) -> list[Column]:
        rows = min(max(limit // (_BATCH_BYTES_PER_CELL * len(describers)), _BATCH_ROWS[0]), _BATCH_ROWS[1])
        while True:
            held, size, spools, counts = [], 0, [], [0] * len(readers)  # type: ignore[var-annotated]
            schemas: list[pa.Schema] = []
            with suppress(ReadAgain):
                for index in tracked(range(len(readers))):
                    for table in readers[index].batches(rows):
                        if table.schema not in schemas:
                            self._require_alike(schemas := [*schemas, table.schema])
                        held.append(table)
                        size, counts[index] = size + table.nbytes, counts[index] + len(table)
                        if size > limit / 8:
                            spools = spools or list(map(Spool, [SpillFile()] * len(describers)))
                            for own, ((name, describe), spool) in product(held, zip(describers, spools)):
                                spool.add(describe(own[name]))
                            held.clear()
                self._count(counts)
                return [spool.column() for spool in spools] or _in_memory(held, describers)

    def _on_cluster(self, readers: list["_Reader"], describers: Describers, client: Any) -> list[Column]:
        from dask import delayed

        from gpueval.columns.dask_collections import from_partitions

        by_file = [
            client.persist([delayed(reader.read)(part) for part in reader.file.parts()]) for reader in readers
        ]
        schemas = [delayed(getattr)(table, "schema") for own in by_file for table in own]
        self._require_alike(client.gather(client.compute(schemas)))
        self._count([sum(client.gather(client.compute(list(map(delayed(len), own))))) for own in by_file])
        return [
            from_partitions([table[name] for own in by_file for table in own], describe)
            for name, describe in describers
        ]

    def place_of(self, row: int) -> str:
        """Where a row of the columns last read came from, counting from 1 as people do."""
        for file, count in zip(self._files, self._row_counts):
            if row < count:
                return f"data row {row + 1:,} of {str(file.path)!r}"
            row -= count
        raise IndexError(row)


class _Reader:
    """Gives a file's columns the names that were asked for."""

    def __init__(self, file: Source, spellings: list[str], names: list[str], scored: int) -> None:
        self.file, self._spellings, self._names = file, spellings, names
        self.dates_as_times: set[str] = set()
        self._wanted = Wanted(
            list(dict.fromkeys(spellings)), set(spellings[scored:]) - set(spellings[:scored])
        )

    def read(self, part: Any = None) -> pa.Table:
        return self._renamed(self.file.read(self._wanted, part))

    def batches(self, rows: int) -> Iterator[pa.Table]:
        return map(self._renamed, self.file.batches(self._wanted, rows))

    def _renamed(self, table: pa.Table) -> pa.Table:
        columns = [
            column.cast(pa.timestamp("s"))
            if name in self.dates_as_times and pa.types.is_date(column.type)
            else column
            for name, column in zip(self._names, map(table.__getitem__, self._spellings))
        ]
        return pa.table(columns, self._names)


def _type_segments_alike(columns: list[tuple[Any, str]]) -> None:
    """Or 02134 would be text in one file, and 90210 a number in the next."""
    of_text = [(file, name) for file, name in columns if hasattr(file, "fix_segments")]
    if len(of_text) > 1:
        distinct = pa.concat_arrays([file.distinct(name) for file, name in of_text]).unique()
        for file, name in of_text:
            file.fix_segments(name, distinct)


def _in_memory(tables: list[pa.Table], describers: Describers) -> list[Column]:
    return [_stacked([table[name] for table in tables], describe) for name, describe in describers]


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
    from gpueval.io.files.text import DelimitedFile, JsonLinesFile  # the others do without DuckDB

    if suffix in (".jsonl", ".ndjson", ".json"):
        return JsonLinesFile(path, dialect)
    return DelimitedFile(path, dialect, expected)


def _spelling_in(file: Source, name: str) -> str:
    """The exact name if there is one, or else the one that differs only in case and spacing."""
    matches = [one for one in file.names if one == name] or [
        one for one in file.names if folded(one) == folded(name)
    ]
    if len(matches) > 1:
        raise InputError(f"{str(file.path)!r} has {len(matches)} columns named {name!r}")
    if not matches:
        by_folding = {folded(one): one for one in file.names}
        near = [by_folding[one] for one in difflib.get_close_matches(folded(name), by_folding)]
        hint = (
            f"did you mean {show_labels(near)}?"
            if near
            else f"it has {show_labels([one[:80] for one in file.names])}"
        )
        hint += f"; {file.cure}" * bool(file.cure and (len(file.names) == 1 or not near))
        raise InputError(f"{str(file.path)!r} has no column {name!r}; {hint}")
    return matches[0]


def _stacked(parts: list[pa.ChunkedArray], describe: Callable[[Any], Column]) -> Column:
    types = {part.type for part in parts}
    if len(types) > 1 and all(pa.types.is_integer(one) or pa.types.is_floating(one) for one in types):
        with suppress(pa.ArrowException):  # so that 1 and 1.0 name one segment
            return describe(
                pa.concat_tables([pa.table([part], ["_"]) for part in parts], promote_options="permissive")[0]
            )
    return stacked(list(map(describe, parts)))

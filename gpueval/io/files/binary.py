"""Parquet and Arrow files, through pyarrow, and numpy's .npz."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gpueval.exceptions import InputError
from gpueval.io.files.source import Wanted
from gpueval.settings import memory_limit
from gpueval.tallies.class_counts import MOST_MATRIX_CLASSES

_FEWEST_PART_ROWS = 1 << 20


class ParquetFile:
    cure = ""

    def __init__(self, path: Path) -> None:
        self.path, self._absolute = path, str(path.absolute())
        with self._opened() as file:
            self.names: list[str] = file.schema_arrow.names

    def parts(self) -> list[list[int]]:
        """Runs of row groups."""
        parts: list[list[int]] = [[]]
        with self._opened() as file:
            rows, least = 0, min(_FEWEST_PART_ROWS, file.metadata.num_rows // 8)
            for index in range(file.num_row_groups):
                if parts[-1] and rows >= least:
                    parts, rows = [*parts, []], 0
                parts[-1].append(index)
                rows += file.metadata.row_group(index).num_rows
        return parts

    def read(self, wanted: Wanted, part: list[int] | None = None) -> pa.Table:
        with self._opened() as file:
            table = file.read(wanted.names) if part is None else file.read_row_groups(part, wanted.names)
        return _selected(table, wanted)

    def batches(self, wanted: Wanted, rows: int) -> Iterator[pa.Table]:
        with self._opened(buffer_size=1 << 20, pre_buffer=False) as file:
            for batch in file.iter_batches(rows, columns=wanted.names):
                yield _selected(pa.Table.from_batches([batch]), wanted)

    @contextmanager
    def _opened(self, **options: int) -> Iterator[pq.ParquetFile]:
        with _reading(self.path, "Parquet"), pa.OSFile(self._absolute) as source:
            yield pq.ParquetFile(source, **options)


def _selected(table: pa.Table, wanted: Wanted) -> pa.Table:
    table = table.select(wanted.names)
    for field in table.schema:
        # Without the library that wrote it, a period would be read as the number that stores it.
        if kind := (field.metadata or {}).get(b"ARROW:extension:name"):
            raise InputError(
                f"column {field.name!r} has the type {kind.decode()}; save it as numbers or text"
            )
    return table


class ArrowFile:
    """The file format, which is also Feather's; or the stream format."""

    cure = ""

    def __init__(self, path: Path) -> None:
        self.path, self._absolute = path, str(path.absolute())
        with self._opened([]) as reader:
            self.names: list[str] = reader.schema.names

    def parts(self) -> list[None]:
        return [None]

    def read(self, wanted: Wanted, part: None = None) -> pa.Table:
        with self._opened(wanted.names) as reader:
            return _selected(reader.read_all(), wanted)

    def batches(self, wanted: Wanted, rows: int) -> Iterator[pa.Table]:
        with self._opened(wanted.names) as reader:
            is_stream = isinstance(reader, pa.RecordBatchReader)
            for batch in reader if is_stream else map(reader.get_batch, range(reader.num_record_batches)):
                table = _selected(pa.Table.from_batches([batch]), wanted)
                yield from (table.slice(start, rows) for start in range(0, len(table), rows))

    @contextmanager
    def _opened(self, names: list[str]) -> Iterator[Any]:
        is_stream = self.path.suffix.lower() == ".arrows"
        options = pa.ipc.IpcReadOptions(included_fields=[self.names.index(name) for name in names])
        with (
            _reading(
                self.path, "an Arrow stream" if is_stream else "an Arrow file (a stream ends in .arrows)"
            ),
            pa.OSFile(self._absolute) as source,
        ):
            yield (pa.ipc.open_stream if is_stream else pa.ipc.open_file)(source, options=options)


class NumpyFile:
    """Each array is a column. The columns of a matrix `p` are `p_0`, `p_1` and so on."""

    cure = ""

    def __init__(self, path: Path) -> None:
        self.path, self._absolute = path, path.absolute()
        self._places: dict[str, tuple[str, int | None]] = {}
        with self._opened() as arrays:
            self._bytes = {one.filename.removesuffix(".npy"): one.file_size for one in arrays.zip.infolist()}
            for member in arrays.zip.namelist():
                with arrays.zip.open(member) as file:
                    version, key = np.lib.format.read_magic(file), member.removesuffix(".npy")
                    read = (
                        np.lib.format.read_array_header_1_0
                        if version == (1, 0)
                        else np.lib.format.read_array_header_2_0
                    )
                    shape = read(file)[0]
                if len(shape) == 2 and 1 < shape[1] <= MOST_MATRIX_CLASSES:
                    for index in range(shape[1]):
                        self._places.setdefault(f"{key}_{index}", (key, index))
                else:
                    self._places[key] = key, None
        self.names = list(self._places)

    def parts(self) -> list[None]:
        return [None]

    def read(self, wanted: Wanted, part: None = None) -> pa.Table:
        with self._opened() as arrays:
            load, columns = cache(arrays.__getitem__), []
            for key, index in map(self._places.__getitem__, wanted.names):
                values = (
                    load(key)[:, index or 0]
                    if index is not None or load(key).shape[1:] == (1,)
                    else load(key)
                )
                if values.ndim != 1:
                    raise ValueError(f"{key!r} has the shape {values.shape}, not a value per row")
                columns.append(values.astype(values.dtype.newbyteorder("="), copy=False))
            return pa.table(columns, wanted.names)

    def batches(self, wanted: Wanted, rows: int) -> Iterator[pa.Table]:
        if (
            sum(self._bytes[key] for key in {self._places[name][0] for name in wanted.names})
            > (memory_limit() or 0) / 2
        ):
            raise InputError(
                f"{str(self.path)!r} is read whole, and does not fit in memory_limit; save it as Parquet"
            )
        yield self.read(wanted)

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        with _reading(self.path, "an .npz file"), self._absolute.open("rb") as file:
            yield np.lib.npyio.NpzFile(file, allow_pickle=False)


@contextmanager
def _reading(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{str(path)!r} cannot be read as {kind}: {error}") from None

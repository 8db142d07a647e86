"""The readers of Parquet and Arrow files, through pyarrow, and of numpy's .npz files."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.lib.npyio import NpzFile

from gpueval.exceptions import InputError
from gpueval.io.files.source import FilePart, WantedColumns
from gpueval.settings import memory_limit
from gpueval.tallies.class_counts import MOST_MATRIX_CLASSES
from gpueval.wording import Option

_FEWEST_PART_ROWS = 1 << 20


class ParquetFile:
    layout_hint = ""

    def __init__(self, path: Path) -> None:
        self.path, self._absolute = path, str(path.absolute())
        with self._opened() as file:
            self._schema = file.schema_arrow
        self.names: list[str] = self._schema.names

    def type_of(self, name: str) -> pa.DataType:
        return self._schema.field(name).type

    def parts(self) -> list[list[int]]:
        """Return runs of row groups, each of at least `_FEWEST_PART_ROWS` rows or an eighth of the file."""
        parts: list[list[int]] = [[]]
        with self._opened() as file:
            least = min(_FEWEST_PART_ROWS, file.metadata.num_rows // 8)
            rows = 0
            for index in range(file.num_row_groups):
                if parts[-1] and rows >= least:
                    parts.append([])
                    rows = 0
                parts[-1].append(index)
                rows += file.metadata.row_group(index).num_rows
        return parts

    def read(self, wanted: WantedColumns, part: FilePart = None) -> pa.Table:
        with self._opened() as file:
            table = file.read(wanted.names) if part is None else file.read_row_groups(part, wanted.names)
        return _selected(table, wanted)

    def batches(self, wanted: WantedColumns, rows: int) -> Iterator[pa.Table]:
        with self._opened(buffer_size=1 << 20, pre_buffer=False) as file:
            for batch in file.iter_batches(rows, columns=wanted.names):
                yield _selected(pa.Table.from_batches([batch]), wanted)

    @contextmanager
    def _opened(self, **options: int) -> Iterator[pq.ParquetFile]:
        with _reading(self.path, "Parquet"), pa.OSFile(self._absolute) as source:
            yield pq.ParquetFile(source, **options)


def _selected(table: pa.Table, wanted: WantedColumns) -> pa.Table:
    table = table.select(wanted.names)
    for field in table.schema:
        # An extension type, such as a pandas period, would be read as the number that stores it, unless the
        # library that wrote it is loaded.
        if kind := (field.metadata or {}).get(b"ARROW:extension:name"):
            raise InputError(
                f"column {field.name!r} has the type {kind.decode()}; save it as numbers or text",
                column=f"column {field.name!r}",
            )
    return table


class ArrowFile:
    """Reads Arrow's file format, which is also Feather's, or its stream format for the ending .arrows."""

    layout_hint = ""

    def __init__(self, path: Path) -> None:
        self.path, self._absolute = path, str(path.absolute())
        with self._opened([]) as reader:
            self._schema = reader.schema
        self.names: list[str] = self._schema.names

    def type_of(self, name: str) -> pa.DataType:
        return self._schema.field(name).type

    def parts(self) -> list[None]:
        return [None]

    def read(self, wanted: WantedColumns, part: FilePart = None) -> pa.Table:
        with self._opened(wanted.names) as reader:
            return _selected(reader.read_all(), wanted)

    def batches(self, wanted: WantedColumns, rows: int) -> Iterator[pa.Table]:
        with self._opened(wanted.names) as reader:
            is_stream = isinstance(reader, pa.RecordBatchReader)
            for batch in reader if is_stream else map(reader.get_batch, range(reader.num_record_batches)):
                table = _selected(pa.Table.from_batches([batch]), wanted)
                yield from (table.slice(start, rows) for start in range(0, len(table), rows))

    @contextmanager
    def _opened(self, names: list[str]) -> Iterator[pa.RecordBatchFileReader | pa.RecordBatchStreamReader]:
        is_stream = self.path.suffix.lower() == ".arrows"
        options = pa.ipc.IpcReadOptions(included_fields=[self.names.index(name) for name in names])
        kind = "an Arrow stream" if is_stream else "an Arrow file (a stream ends in .arrows)"
        open_reader = pa.ipc.open_stream if is_stream else pa.ipc.open_file
        with _reading(self.path, kind), pa.OSFile(self._absolute) as source:
            yield open_reader(source, options=options)


class NumpyFile:
    """Each array is a column. The columns of a matrix `p` are `p_0`, `p_1` and so on."""

    layout_hint = ""

    def __init__(self, path: Path) -> None:
        self.path, self._absolute = path, path.absolute()
        # Each column's array, and its position in that array if the array is a matrix.
        self._locations: dict[str, tuple[str, int | None]] = {}
        self._bytes: dict[str, int] = {}
        self._dtypes: dict[str, np.dtype] = {}
        with self._opened() as arrays:
            assert arrays.zip is not None
            for member in arrays.zip.infolist():
                key = member.filename.removesuffix(".npy")
                self._bytes[key] = member.file_size
                with arrays.zip.open(member.filename) as file:
                    shape, _, self._dtypes[key] = _header(file)
                if len(shape) == 2 and 1 < shape[1] <= MOST_MATRIX_CLASSES:
                    for index in range(shape[1]):
                        self._locations.setdefault(f"{key}_{index}", (key, index))
                else:
                    self._locations[key] = key, None
        self.names = list(self._locations)

    def type_of(self, name: str) -> pa.DataType:
        key, _ = self._locations[name]
        with _reading(self.path, "an .npz file"):
            return pa.array(np.empty(0, self._dtypes[key].newbyteorder("="))).type

    def parts(self) -> list[None]:
        return [None]

    def read(self, wanted: WantedColumns, part: FilePart = None) -> pa.Table:
        with self._opened() as arrays:
            load = cache(arrays.__getitem__)  # a matrix is loaded once for all its columns
            columns = []
            for name in wanted.names:
                key, index = self._locations[name]
                values = load(key)
                if index is not None or values.shape[1:] == (1,):
                    values = values[:, index or 0]
                if values.ndim != 1:
                    raise ValueError(f"{key!r} has the shape {values.shape}, not a value per row")
                columns.append(values.astype(values.dtype.newbyteorder("="), copy=False))
            return pa.table(columns, wanted.names)

    def batches(self, wanted: WantedColumns, rows: int) -> Iterator[pa.Table]:
        keys = {self._locations[name][0] for name in wanted.names}
        if (limit := memory_limit()) and sum(self._bytes[key] for key in keys) > limit / 2:
            raise InputError(
                f"{str(self.path)!r} is read whole, and does not fit in ",
                Option("memory_limit"),
                "; save it as Parquet",
            )
        yield self.read(wanted)

    @contextmanager
    def _opened(self) -> Iterator[NpzFile]:
        with _reading(self.path, "an .npz file"), self._absolute.open("rb") as file:
            yield NpzFile(file, allow_pickle=False)


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    if np.lib.format.read_magic(file) == (1, 0):
        return np.lib.format.read_array_header_1_0(file)
    return np.lib.format.read_array_header_2_0(file)


@contextmanager
def _reading(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{str(path)!r} cannot be read as {kind}: {error}") from None

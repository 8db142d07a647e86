"""Parquet files, through pyarrow."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from gpueval.exceptions import InputError
from gpueval.files.source import Wanted

_FEWEST_PART_ROWS = 1 << 20


class ParquetFile:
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
        return selected(table, wanted)

    def batches(self, wanted: Wanted, rows: int) -> Iterator[pa.Table]:
        with self._opened(buffer_size=1 << 20, pre_buffer=False) as file:
            for batch in file.iter_batches(rows, columns=wanted.names):
                yield selected(pa.Table.from_batches([batch]), wanted)

    @contextmanager
    def _opened(self, **options: int) -> Iterator[pq.ParquetFile]:
        try:
            with pa.OSFile(self._absolute) as source:
                yield pq.ParquetFile(source, **options)
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{str(self.path)!r} cannot be read as Parquet: {error}") from None


def selected(table: pa.Table, wanted: Wanted) -> pa.Table:
    table = table.select(wanted.names)
    for field in table.schema:
        # Without the library that wrote it, a period would be read as the number that stores it.
        if kind := (field.metadata or {}).get(b"ARROW:extension:name"):
            raise InputError(
                f"column {field.name!r} has the type {kind.decode()}; save it as numbers or text"
            )
    return table

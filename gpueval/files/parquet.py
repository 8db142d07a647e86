"""Parquet files, through pyarrow."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from gpueval.exceptions import InputError


class ParquetFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        with self._opened() as file:
            self.names: list[str] = file.schema_arrow.names

    def read(self, names: list[str], naming_segments: set[str]) -> pa.Table:
        with self._opened() as file:
            table = file.read(names).select(names)
        for field in table.schema:
            # Without the library that wrote it, a period would be read as the number that stores it.
            if kind := (field.metadata or {}).get(b"ARROW:extension:name"):
                raise InputError(
                    f"column {field.name!r} has the type {kind.decode()}; save it as numbers or text"
                )
        return table

    @contextmanager
    def _opened(self) -> Iterator[pq.ParquetFile]:
        try:
            with pa.OSFile(str(self.path)) as source:
                yield pq.ParquetFile(source)
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{str(self.path)!r} cannot be read as Parquet: {error}") from None

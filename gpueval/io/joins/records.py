"""Packs each row of several columns into a string of bytes, which DuckDB carries through a join."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from gpueval.columns.column import Column


class Records:
    def __init__(self, columns: list[Column]) -> None:
        self._columns = columns
        fields: list[tuple] = []
        for index, column in enumerate(columns):
            fields.append((f"values{index}", column.type.storage, column.values.shape[1:]))
            if column.nulls is not None:
                fields.append((f"nulls{index}", bool))
        self.dtype = np.dtype(fields)

    def packed(self, start: int, stop: int) -> pa.Array:
        records = np.empty(stop - start, self.dtype)
        for index, column in enumerate(self._columns):
            records[f"values{index}"] = column.values[start:stop]
            if column.nulls is not None:
                records[f"nulls{index}"] = column.nulls[start:stop]
        buffers = [None, pa.py_buffer(records.view(np.uint8))]
        return pa.Array.from_buffers(pa.binary(self.dtype.itemsize), len(records), buffers)

    def unpacked(self, packed: pa.ChunkedArray) -> list[Column]:
        array = packed.cast(pa.binary(self.dtype.itemsize)).combine_chunks()
        start = array.offset * self.dtype.itemsize
        records = np.frombuffer(array.buffers()[1] or b"", self.dtype, len(array), start if len(array) else 0)
        return [
            replace(
                column,
                values=records[f"values{index}"],
                nulls=None if column.nulls is None else records[f"nulls{index}"],
            )
            for index, column in enumerate(self._columns)
        ]

"""Gives the keys of a join one type in all the files, without letting two keys become one."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpueval.exceptions import InputError
from gpueval.io.files.cells import by_chunk
from gpueval.io.files.stack import FileStack

# Each pattern is replaced in turn, so that 2024-01-31, 2024-01-31T00:00:00 and 2024-01-31 00:00:00.000 agree.
_PLAIN_TIMES = (
    (r"^(\d{4}-\d\d-\d\d)T", r"\1 "),
    (r"\+00:?00$", "Z"),
    (r"(:\d\d\.\d*?)0+(Z?)$", r"\1\2"),
    (r"(:\d\d)\.(Z?)$", r"\1\2"),
    (r" 00:00:00$", ""),
)


class KeyType:
    """The type of one key column: integers or bytes if every file holds those, and otherwise text."""

    def __init__(self, types: set[pa.DataType]) -> None:
        types = {kind.value_type if pa.types.is_dictionary(kind) else kind for kind in types}
        self._has_times = any(map(pa.types.is_temporal, types))
        self._type = pa.large_string()
        if all(map(pa.types.is_integer, types)) and pa.uint64() not in types:
            self._type = pa.int64()
        elif all(map(_is_bytes, types)):
            self._type = pa.large_binary()

    def converted(self, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        if pa.types.is_floating(cells.type):
            cells = _spelt_floats(cells)
        elif pa.types.is_timestamp(cells.type) and cells.type.tz:
            cells = cells.cast(pa.timestamp(cells.type.unit, "UTC"))
        cells = cells.cast(self._type)
        for pattern, replacement in _PLAIN_TIMES if self._has_times else ():
            cells = pc.replace_substring_regex(cells, pattern, replacement)
        return cells


def _is_bytes(kind: pa.DataType) -> bool:
    return kind in (pa.binary(), pa.large_binary()) or pa.types.is_fixed_size_binary(kind)


def _spelt_floats(floats: pa.ChunkedArray) -> pa.ChunkedArray:
    """Spell whole floats as integers, since pandas turns a column of integers with a gap into floats."""
    is_whole = pc.and_(pc.equal(pc.floor(floats), floats), pc.less(pc.abs(floats), 2.0**63))
    whole = pc.if_else(is_whole, floats, None).cast(pa.int64()).cast(pa.large_string())
    return pc.coalesce(whole, pc.if_else(pc.is_nan(floats), None, floats).cast(pa.large_string()))


def spelt_integers(cells: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """Return text as integers if each cell is the plain spelling of one, so that no two keys become one."""

    def converted(chunk: pa.Array) -> pa.Array:
        is_padded = pc.and_(pc.starts_with(chunk, "0"), pc.greater(pc.binary_length(chunk), 1))
        if is_padded.true_count or pc.ascii_is_decimal(chunk).false_count:
            raise pa.ArrowInvalid
        return chunk.cast(pa.int64())  # which raises the same for too many digits

    if cells.type == pa.large_string():
        with suppress(pa.ArrowInvalid):
            return by_chunk(converted, cells, pa.int64())
    return None


class KeyedFiles(NamedTuple):
    """One side of a join."""

    stack: FileStack
    keys: list[str]
    free: list[str]  # the columns that no flag names

    def numbered_keys(
        self, types: list[KeyType], rows: int | None, others: Sequence[str] = ()
    ) -> Iterator[tuple[pa.Table, list[pa.ChunkedArray]]]:
        """Yield the keys and row numbers as `KeyDatabase` takes them, with the `others` columns as text.

        They come file by file, or in batches of `rows`.
        """
        names = [*self.keys, *others]
        types = [*types, *(KeyType({pa.string(), *self.stack.types_of(name)}) for name in others)]
        start, index_type = 0, np.int32 if self.stack.rows < 2**31 else np.int64  # narrow rows join faster
        for table in filter(len, self.stack.as_written(names, rows)):
            columns = list(map(self._converted, names, types, table.columns))
            keys = {f"k{index}": columns[index] for index in range(len(self.keys))}
            yield (
                pa.table(keys | {"at_row": np.arange(start, start + len(table), dtype=index_type)}),
                columns[len(keys) :],
            )
            start += len(table)

    def _converted(self, name: str, kind: KeyType, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        try:
            return kind.converted(cells)
        except pa.ArrowException:
            raise InputError(
                f"column {name!r} of {self.stack.title} has type {cells.type}; "
                "it must hold text, numbers or dates",
                column=f"column {name!r}",
            ) from None


def show_key(values: list[Any]) -> str:
    """Return a key as a message shows it, such as '007' or ('north', 3)."""
    plain = (value if isinstance(value, int | bytes | None) else str(value) for value in values)
    shown = ", ".join("(empty)" if value is None else repr(value)[:80] for value in plain)
    return shown if len(values) == 1 else f"({shown})"

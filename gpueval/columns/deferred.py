"""Arrays whose values are not in memory, because they are on disk or in Dask's partitions."""

import mmap
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from typing import Any, overload

import numpy as np
from numpy.typing import DTypeLike

from gpueval.exceptions import InputError
from gpueval.settings import memory_limit
from gpueval.type_names import ArrayLike
from gpueval.wording import Option

CHANGED_PARTITION = (
    "a Dask partition has another length than it declared or had before; persist() the collection"
)


class LazyArray:
    """An array whose rows are made when a slice of them is asked for."""

    def __init__(self, shape: tuple[int, ...], read: Callable[[slice], np.ndarray]) -> None:
        self.shape, self._read = shape, read

    @overload
    def __getitem__(self, position: slice) -> np.ndarray: ...

    @overload
    def __getitem__(self, position: tuple[slice, int]) -> "LazyArray": ...

    def __getitem__(self, position: slice | tuple[slice, int]) -> "np.ndarray | LazyArray":
        """`[start:stop]` reads those rows, and `[:, index]` selects a column without reading it."""
        if isinstance(position, slice):
            return self._read(slice(*position.indices(self.shape[0])[:2]))
        return self._column_at(position[1])

    def _column_at(self, index: int) -> "LazyArray":
        return LazyArray(self.shape[:1], lambda rows: self[rows][:, index])

    def __invert__(self) -> "LazyArray":
        return LazyArray(self.shape, lambda rows: ~self[rows])

    def __or__(self, other: "LazyArray") -> "LazyArray":
        return LazyArray(self.shape, lambda rows: self[rows] | other[rows])


class LazyColumns(LazyArray):
    """Lazy columns side by side, as a matrix of one type. One column of it is read without the others."""

    def __init__(self, columns: Sequence[LazyArray], dtype: DTypeLike) -> None:
        self._columns, self._dtype = columns, dtype
        shape = columns[0].shape[0], len(columns)
        super().__init__(shape, lambda rows: np.column_stack([column[rows] for column in columns]))

    def _column_at(self, index: int) -> LazyArray:
        column = self._columns[index]
        return LazyArray(column.shape, lambda rows: column[rows].astype(self._dtype, copy=False))


def stitched(
    starts: Sequence[int], shape: tuple[int, ...], dtype: DTypeLike, read: Callable[[int, slice], np.ndarray]
) -> LazyArray:
    """Return one lazy array made of consecutive pieces, which begin at the rows in `starts`.

    `read(index, rows)` returns some rows of one piece, counted from the start of that piece.
    """

    def joined(rows: slice) -> np.ndarray:
        touched = range(max(bisect_right(starts, rows.start) - 1, 0), bisect_left(starts, rows.stop))
        pieces = [
            read(index, slice(max(rows.start - starts[index], 0), rows.stop - starts[index]))
            for index in touched
        ]
        return np.concatenate([np.empty((0, *shape[1:]), dtype), *pieces])

    return LazyArray(shape, joined)


def is_dask(values: ArrayLike | LazyArray) -> bool:
    return hasattr(type(values), "__dask_graph__")


def is_deferred(values: ArrayLike | LazyArray) -> bool:
    """Return whether the values are a `LazyArray` or a Dask collection."""
    return type(values) is not np.ndarray and (isinstance(values, LazyArray) or is_dask(values))


def elementwise(function: Callable[[np.ndarray], np.ndarray], values: Any) -> Any:
    """Apply an elementwise function to a column's values. Deferred values stay deferred."""
    if isinstance(values, LazyArray):
        return LazyArray(values.shape, lambda rows: function(values[rows]))
    return values.map_blocks(function) if is_dask(values) else function(values)


def _memory_map(values: ArrayLike | None) -> np.memmap | None:
    """Return the memory map that an array is a view of, if there is one."""
    while isinstance(values, np.ndarray):
        if isinstance(values.base, mmap.mmap) and isinstance(values, np.memmap):
            return values
        values = values.base
    return None


def release_pages(values: ArrayLike) -> None:
    """Give a memory map's pages back to the system. Until then, they count as the process's memory."""
    mapped = _memory_map(values)
    if mapped is None or mapped.mode == "c":  # a copy-on-write map would lose its changes
        return
    if isinstance(mapped.base, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        mapped.base.madvise(mmap.MADV_DONTNEED)


def require_room_to_convert(values: np.ndarray, name: str, what: str) -> None:
    """Refuse a memory map that is too large to be converted in memory. `what` names its contents."""
    limit = memory_limit()
    if limit and values.nbytes > limit / 4 and _memory_map(values) is not None:
        raise InputError(
            f"{name} is a memory map of {what}, which cannot be converted within ",
            Option("memory_limit"),
            "; store it as whole numbers",
            column=name,
        )

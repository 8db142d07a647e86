"""Values that are not in memory: on disk, or in Dask's partitions."""

import mmap
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gpueval.exceptions import InputError
from gpueval.settings import memory_limit

CHANGED_PARTITION = (
    "a Dask partition has another length than it declared or had before; persist() the collection"
)


class LazyArray:
    """An array whose rows are made when a slice of them is asked for."""

    def __init__(self, shape: tuple[int, ...], read: Callable[[slice], np.ndarray]) -> None:
        self.shape, self._read = shape, read

    def __getitem__(self, position: Any) -> Any:
        if isinstance(position, slice):
            return self._read(slice(*position.indices(self.shape[0])[:2]))
        return LazyArray(self.shape[:1], lambda rows: self[rows][:, position[1]])

    def __invert__(self) -> "LazyArray":
        return LazyArray(self.shape, lambda rows: ~self[rows])

    def __or__(self, other: "LazyArray") -> "LazyArray":
        return LazyArray(self.shape, lambda rows: self[rows] | other[rows])


def stitched(
    starts: Sequence[int], shape: tuple[int, ...], dtype: Any, read: Callable[[int, slice], np.ndarray]
) -> LazyArray:
    """From pieces that begin at these rows. `read` takes a piece's position and some of its own rows."""

    def joined(rows: slice) -> np.ndarray:
        touched = range(max(bisect_right(starts, rows.start) - 1, 0), bisect_left(starts, rows.stop))
        pieces = [read(at, slice(max(rows.start - starts[at], 0), rows.stop - starts[at])) for at in touched]
        return np.concatenate([np.empty((0, *shape[1:]), dtype), *pieces])

    return LazyArray(shape, joined)


def is_dask(values: Any) -> bool:
    return hasattr(type(values), "__dask_graph__")


def is_deferred(values: Any) -> bool:
    return type(values) is not np.ndarray and (isinstance(values, LazyArray) or is_dask(values))


def elementwise(function: Callable[[np.ndarray], np.ndarray], values: Any) -> Any:
    if isinstance(values, LazyArray):
        return LazyArray(values.shape, lambda rows: function(values[rows]))
    return values.map_blocks(function) if is_dask(values) else function(values)


def _memory_map(values: Any) -> Any:
    while isinstance(values, np.ndarray):
        if isinstance(values.base, mmap.mmap) and isinstance(values, np.memmap):
            return values
        values = values.base
    return None


def release_pages(values: Any) -> None:
    """Pages of a memory map count as the process's memory until they are given back."""
    mapped = _memory_map(values)
    if mapped is not None and mapped.mode != "c" and hasattr(mmap, "MADV_DONTNEED"):  # "c" would lose changes
        mapped.base.madvise(mmap.MADV_DONTNEED)


def require_room_to_convert(values: np.ndarray, name: str, what: str) -> None:
    limit = memory_limit()
    if limit and values.nbytes > limit / 4 and _memory_map(values) is not None:
        raise InputError(
            f"{name} is a memory map of {what}, which cannot be converted within memory_limit; "
            "store it as whole numbers"
        )

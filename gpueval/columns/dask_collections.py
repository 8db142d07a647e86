"""Turns Dask's arrays, series and frames into columns. Their values stay on the workers."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from gpueval.columns.column import Column
from gpueval.columns.number_types import BY_DTYPE
from gpueval.columns.stacking import Converter, Layout, nulls_of
from gpueval.exceptions import InputError
from gpueval.type_names import ArrayLike

if TYPE_CHECKING:
    from dask.array import Array
    from dask.delayed import Delayed

Partition = TypeVar("Partition")


def from_dask(
    data: Any, name: str, describe: Callable[[ArrayLike], Column], describe_all: bool = False
) -> Column:
    """Return a Dask collection as a column, given a function that turns a partition into a column.

    An array of plain numbers with a known shape is used as it is, unless `describe_all` is set.
    """
    # The graphs are not optimised here. If the columns of a frame were optimised separately, each would get
    # its own shuffle, and so its own order of rows.
    if not hasattr(data, "chunks"):
        return from_partitions(data.to_delayed(optimize_graph=False), describe)
    if data.ndim not in (1, 2):
        raise InputError(
            f"{name} must have one or two dimensions, but its shape is {data.shape}", column=name
        )
    data = data.rechunk({1: -1}) if data.ndim == 2 else data
    is_plain = data.dtype in BY_DTYPE and not np.ma.isMaskedArray(data._meta)
    if not describe_all and is_plain and not np.isnan(data.shape).any():
        return Column(
            name, data.map_blocks(_as_declared, name, data.dtype, meta=data._meta), BY_DTYPE[data.dtype]
        )
    return from_partitions(list(data.to_delayed(optimize_graph=False).ravel()), describe)


def _as_declared(block: np.ndarray, name: str, declared: np.dtype) -> np.ndarray:
    if not np.can_cast(block.dtype, declared):
        raise InputError(
            f"{name} is declared as {declared}, but a partition of it holds {block.dtype}", column=name
        )
    return block.astype(declared, copy=False)


def from_partitions(partitions: list["Delayed"], describe: Callable[[Partition], Column]) -> Column:
    """Return delayed partitions as one column. Only their layouts are brought to this process."""
    import dask
    import dask.array

    columns = [dask.delayed(describe)(partition) for partition in partitions]
    layouts = dask.compute(*map(dask.delayed(Layout.of), columns))
    whole = Layout.united(layouts)

    def joined(read: Callable[[Column], np.ndarray], width: tuple[int, ...], dtype: np.dtype) -> "Array":
        parts = zip(map(dask.delayed(read), columns), layouts)
        return dask.array.concatenate(
            [dask.array.from_delayed(part, (layout.shape[0], *width), dtype) for part, layout in parts]
        )

    values = joined(Converter(whole), whole.shape[1:], whole.type.storage)
    return whole.column(values, joined(nulls_of, (), np.dtype(bool)) if whole.has_nulls else None)

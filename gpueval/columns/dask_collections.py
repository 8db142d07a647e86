"""Dask's arrays, series and frames as columns. Only their layout comes to this process."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpueval.columns.column import Column
from gpueval.columns.number_types import BY_DTYPE
from gpueval.columns.stacking import Converter, Layout, nulls_of
from gpueval.exceptions import InputError


def from_dask(data: Any, name: str, describe: Callable[[Any], Column], as_it_is: bool = True) -> Column:
    """`as_it_is` lets an array of plain numbers go undescribed.

    Optimised one by one, the columns of a frame would each get their own shuffle, and so their own order.
    """
    if not hasattr(data, "chunks"):
        return from_partitions(data.to_delayed(optimize_graph=False), describe)
    if data.ndim not in (1, 2):
        raise InputError(f"{name} must have one or two dimensions, but its shape is {data.shape}")
    data = data.rechunk({1: -1}) if data.ndim == 2 else data
    is_plain = data.dtype in BY_DTYPE and not np.ma.isMaskedArray(data._meta)
    if as_it_is and is_plain and not np.isnan(data.shape).any():
        return Column(
            name, data.map_blocks(_as_declared, name, data.dtype, meta=data._meta), BY_DTYPE[data.dtype]
        )
    return from_partitions(list(data.to_delayed(optimize_graph=False).ravel()), describe)


def _as_declared(block: Any, name: str, declared: np.dtype) -> Any:
    if not np.can_cast(block.dtype, declared):
        raise InputError(f"{name} is declared as {declared}, but a partition of it holds {block.dtype}")
    return block.astype(declared, copy=False)


def from_partitions(partitions: list[Any], describe: Callable[[Any], Column]) -> Column:
    """Each partition is a `Delayed`."""
    import dask
    import dask.array

    columns = [dask.delayed(describe)(partition) for partition in partitions]
    layouts = dask.compute(*map(dask.delayed(Layout.of), columns))
    whole = Layout.united(layouts)

    def joined(read: Callable[[Column], np.ndarray], width: tuple[int, ...], dtype: Any) -> Any:
        parts = zip(map(dask.delayed(read), columns), layouts)
        return dask.array.concatenate(
            [dask.array.from_delayed(part, (own.shape[0], *width), dtype) for part, own in parts]
        )

    values = joined(Converter(whole), whole.shape[1:], whole.type.storage)
    return whole.column(values, joined(nulls_of, (), bool) if whole.has_nulls else None)

"""With no cluster, Dask's columns are computed once and together, and wait on disk."""

import threading
from collections.abc import Sequence, Sized

import dask.array
import numpy as np

from gpueval.columns.arrays import as_column
from gpueval.columns.column import Column
from gpueval.columns.deferred import CHANGED_PARTITION, LazyArray, is_dask, stitched
from gpueval.disk import Spilled, SpillFile
from gpueval.exceptions import InputError


class _Blocks:
    """A target for `dask.array.store`."""

    def __init__(self, spill: SpillFile) -> None:
        self._spill = spill
        self._by_start: dict[int, Spilled] = {}

    def __setitem__(self, place: tuple[slice, ...], block: Sized) -> None:
        if len(block) != place[0].stop - place[0].start:
            raise InputError(CHANGED_PARTITION)
        if len(block):
            values = as_column(block, "a partition", matrix=True).on_host().values
            self._by_start[place[0].start] = self._spill.put(values)

    def array(self, shape: tuple[int, ...], dtype: np.dtype) -> LazyArray:
        starts = sorted(self._by_start)
        return stitched(
            starts, shape, dtype, lambda index, rows: self._by_start[starts[index]].mapped()[rows]
        )


def spill_columns(columns: Sequence[Column]) -> None:
    """Replace the columns' Dask arrays, in place, with arrays on disk.

    If they were computed a part at a time, every shuffle behind them would run again for each part.
    """
    places = [
        (column, field)
        for column in columns
        for field in ("values", "nulls")
        if is_dask(getattr(column, field))
    ]
    spill, arrays = SpillFile(), [getattr(*place) for place in places]
    targets = [_Blocks(spill) for _ in arrays]
    dask.array.store(arrays, targets, lock=threading.Lock(), scheduler="threads")
    for (column, field), array, target in zip(places, arrays, targets):
        setattr(column, field, target.array(array.shape, array.dtype))

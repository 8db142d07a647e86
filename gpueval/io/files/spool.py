"""A column that is written to disk batch by batch, so that no pass has to parse its file again."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import DTypeLike

from gpueval.columns.column import Column
from gpueval.columns.deferred import LazyArray, stitched
from gpueval.columns.stacking import Converter, Layout, nulls_of
from gpueval.disk import SpillFile


class Spool:
    def __init__(self, spill: SpillFile) -> None:
        self._spill = spill
        self._edges = [0]  # the first row of each batch, and then the number of rows
        self._batches: list[Column] = []
        self._layouts: list[Layout] = []

    def add(self, batch: Column) -> None:
        self._edges.append(self._edges[-1] + len(batch))
        self._layouts.append(Layout.of(batch))
        nulls = None if batch.nulls is None else self._spill.put(batch.nulls)
        self._batches.append(replace(batch, values=self._spill.put(batch.values), nulls=nulls))

    def column(self) -> Column:
        """Return all the batches as one column of one type, whose rows are read from disk on demand."""
        whole = Layout.united(self._layouts)

        def lazy(
            convert: Callable[[Column], np.ndarray], shape: tuple[int, ...], dtype: DTypeLike
        ) -> LazyArray:
            return stitched(
                self._edges[:-1], shape, dtype, lambda index, rows: convert(self._read(index, rows))
            )

        return whole.column(
            lazy(Converter(whole), whole.shape, whole.type.storage),
            lazy(nulls_of, whole.shape[:1], bool) if whole.has_nulls else None,
        )

    def _read(self, index: int, rows: slice) -> Column:
        batch = self._batches[index]
        nulls = None if batch.nulls is None else batch.nulls.mapped()[rows]
        return replace(batch, values=batch.values.mapped()[rows], nulls=nulls)

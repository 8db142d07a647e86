"""A column that is written to disk batch by batch, so that each pass need not parse its file again."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gpueval.disk import SpillFile
from gpueval.inputs.column import Column
from gpueval.inputs.deferred import Computed
from gpueval.inputs.stacking import Converter, Layout, nulls_of


class Spool:
    def __init__(self, spill: SpillFile) -> None:
        self._spill, self._edges = spill, [0]
        self._batches: list[Column] = []
        self._layouts: list[Layout] = []

    def add(self, batch: Column) -> None:
        self._edges.append(self._edges[-1] + len(batch))
        self._layouts.append(Layout.of(batch))
        nulls = None if batch.nulls is None else self._spill.put(batch.nulls)
        self._batches.append(replace(batch, values=self._spill.put(batch.values), nulls=nulls))

    def column(self) -> Column:
        whole = Layout.united(self._layouts)
        return whole.column(
            self._computed(Converter(whole)), self._computed(nulls_of) if whole.has_nulls else None
        )

    def _computed(self, convert: Callable[[Column], np.ndarray]) -> Computed:
        def read(rows: slice) -> np.ndarray:
            parts, first = [], bisect_right(self._edges, rows.start) - 1
            for batch, start in zip(
                self._batches[first : bisect_right(self._edges, rows.stop - 1)], self._edges[first:]
            ):
                own = slice(max(rows.start - start, 0), rows.stop - start)
                nulls = None if batch.nulls is None else batch.nulls.mapped()[own]
                parts.append(convert(replace(batch, values=batch.values.mapped()[own], nulls=nulls)))
            return np.concatenate(parts)

        return Computed((self._edges[-1],), read)

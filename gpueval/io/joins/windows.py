"""Takes the sorted result of a join a few rows of the truth at a time, and puts its columns together."""

from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa

from gpueval.columns.column import Column
from gpueval.columns.stacking import stacked
from gpueval.disk import SpillFile
from gpueval.io.files.spool import Spool


class WindowedColumn:
    """Collects the windows of one column, in memory or in a file."""

    def __init__(self, spill: SpillFile | None) -> None:
        self._spool = None if spill is None else Spool(spill)
        self._windows: list[Column] = []

    def add(self, window: Column) -> None:
        # All the windows have the same labels, so only their codes are stacked.
        self._texts, codes = window.texts, replace(window, texts=None)
        (self._windows.append if self._spool is None else self._spool.add)(codes)

    def column(self) -> Column:
        return replace(
            stacked(self._windows) if self._spool is None else self._spool.column(), texts=self._texts
        )


def windows(pairs: pa.RecordBatchReader, rows: int, size: int) -> Iterator[tuple[int, int, pa.Table]]:
    """Cut pairs that are sorted by the truth's row into windows, and yield each with its range of rows."""
    waiting = pairs.schema.empty_table()
    batches = iter(pairs)
    for start in range(0, rows, size):
        stop = min(start + size, rows)
        while not len(waiting) or waiting[0][-1].as_py() < stop:
            if (batch := next(batches, None)) is None:
                break
            waiting = pa.concat_tables([waiting, pa.Table.from_batches([batch])])
        cut = int(waiting[0].to_numpy().searchsorted(stop))
        yield start, stop, waiting.slice(0, cut)
        waiting = waiting.slice(cut)

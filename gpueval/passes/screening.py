"""The passes that find the first bad row of a column, and that leave rows out."""

import numpy as np

from gpueval.backends.protocol import NO_ROW, Backend, FirstBadRows, RowMask
from gpueval.columns.column import Column
from gpueval.passes.declaration import Arguments, PartResults, declare
from gpueval.passes.probe_data import ProbeData, typed


def _awkward_columns(data: ProbeData, extra: tuple[float, ...]) -> list[Column]:
    """Return a column and a matrix that also hold the `extra` values, if their type is a float."""
    cells = [0, 1, 2, *extra] if data.truth.kind == "f" else [0, 1, 2]
    return [data.scores(data.truth, extra=extra), typed(data.draw(cells, 0, 3), data.truth)]


def _probe_find_bad_rows(both: Backend, data: ProbeData) -> None:
    ones = typed(np.ones(data.size), data.truth)
    for column in [*_awkward_columns(data, (np.nan, np.inf, -np.inf)), data.with_cell(ones, 0)]:
        find_bad_rows(both, column, data.keep(), 0.0, 1.0)


def _first_rows(results: PartResults[FirstBadRows], _arguments: Arguments) -> FirstBadRows:
    firsts = [[min(start + row, NO_ROW) for row in found] for start, found in results]
    return FirstBadRows(*map(min, zip(*firsts)))


@declare(_probe_find_bad_rows, in_parts=_first_rows)
def find_bad_rows(column: Column, keep: Column | None, low: float, high: float) -> FirstBadRows:
    """Return the first row of each kind that a call may have to refuse."""


def _probe_drop_rows(both: Backend, data: ProbeData) -> None:
    column, matrix = _awkward_columns(data, (np.nan,))
    for values, unwanted in ((column, np.nan), (column, 0.0), (matrix, np.nan), (matrix, 2.0)):
        drop_rows(both, values, data.keep(), unwanted)


@declare(_probe_drop_rows)
def drop_rows(column: Column, keep: Column | None, unwanted: float) -> RowMask:
    """Return `keep` without the rows in which the column has the unwanted value, which may be NaN."""

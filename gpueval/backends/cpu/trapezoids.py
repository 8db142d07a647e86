"""Sums the area under given points by the trapezoidal rule."""

import numpy as np

from gpueval.backends.cpu import tiles
from gpueval.backends.cpu.compiling import add_unordered, interpretable
from gpueval.backends.cpu.threads import sum_rows
from gpueval.backends.protocol import Trapezoids
from gpueval.columns.column import Rows


def trapezoids(source: Rows) -> Trapezoids:
    source = tiles.on_host(source)

    def sum_tile(rows: slice) -> tuple[float, ...]:
        with_next = slice(rows.start, rows.stop + 1)
        return _sum_trapezoids(
            *(tiles.reals(column, None, with_next) for column in (source.truth, source.prediction))
        )

    return Trapezoids(*sum_rows(sum_tile, len(source), tiles.TILE_ROWS).tolist())


@interpretable(3)
def _sum_trapezoids(x: np.ndarray, y: np.ndarray) -> tuple[float, ...]:
    above = below = 0.0
    rises = falls = 0
    for i in range(len(x) - 1):
        width = np.float64(x[i + 1]) - np.float64(x[i])
        area = abs(width) * (np.float64(y[i]) + np.float64(y[i + 1]))
        above = add_unordered(above, 0.0 if area < 0 else area)  # NaN lands here
        below = add_unordered(below, -area if area < 0 else 0.0)
        rises, falls = rises + (width > 0), falls + (width < 0)
    return above, below, float(rises), float(falls)

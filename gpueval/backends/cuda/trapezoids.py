"""Sums the area under given points by the trapezoidal rule."""

from gpueval.backends.cuda.card import Card, summed
from gpueval.backends.cuda.sources import declare
from gpueval.backends.protocol import Trapezoids
from gpueval.columns.column import Rows

_SUM_TRAPEZOIDS = declare("trapezoids.cu", "sum_trapezoids")


def trapezoids(card: Card, rows: Rows) -> Trapezoids:
    partials = card.reduce(
        _SUM_TRAPEZOIDS, card.blocks_for(_SUM_TRAPEZOIDS, len(rows)), 4, card.rows_argument(rows)
    )
    return Trapezoids(*summed(partials).tolist())

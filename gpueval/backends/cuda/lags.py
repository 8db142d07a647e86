"""Sums the squares of moving windows of a difference, for rows in time order.

This gives the long-run variance of the difference, which allows for correlation between nearby rows.
"""

import numpy as np

from gpueval.backends.cuda.card import Card
from gpueval.backends.cuda.pieces import pieces_for, reduce_pieces
from gpueval.backends.cuda.sources import declare
from gpueval.backends.protocol import Grouping
from gpueval.columns.column import Rows

_SQUARE_WINDOWS = declare("lags.cu", "square_windows")


def squared_windows(card: Card, rows: Rows, grouping: Grouping, centres: np.ndarray, lags: int) -> np.ndarray:
    pieces, order = pieces_for(card, grouping.sizes), card.to_device(grouping.order).values.buffer
    arguments = card.rows_argument(rows), order, card.upload(centres.T), np.int64(lags)
    return pieces.totals(reduce_pieces(card, _SQUARE_WINDOWS, pieces, 1, *arguments))[0]

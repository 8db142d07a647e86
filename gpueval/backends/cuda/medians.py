"""Finds the median error of each of many short columns, with a warp for each column."""

import numpy as np

from gpueval.backends.cuda.card import Card, unflagged
from gpueval.backends.cuda.sources import declare
from gpueval.columns.column import Rows
from gpueval.tallies.tally import ROUNDING_SLACK

_MEDIANS = declare("medians.cu", "median_errors")
_THREADS_PER_COLUMN = 32  # a warp


def median_errors(card: Card, rows: Rows) -> np.ndarray:
    width = rows.truth.width
    medians = card.device.empty(width, np.float64)
    blocks = card.blocks_for(_MEDIANS, width * _THREADS_PER_COLUMN, per_thread=1)
    errors = card.device.empty(
        len(rows) * min(width, blocks * _MEDIANS.threads // _THREADS_PER_COLUMN), np.uint64
    )
    arguments = card.rows_argument(rows), np.int64(width), np.float64(ROUNDING_SLACK), errors, medians
    unflagged(card.reduce(_MEDIANS, blocks, 1, *arguments))
    return card.device.download(medians)

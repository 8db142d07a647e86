"""Finds the rows that hold unusable values, and makes the mask that leaves rows out."""

import numpy as np

from gpueval.backends.cuda.card import Card
from gpueval.backends.cuda.sources import declare
from gpueval.backends.protocol import FirstBadRows, RowMask
from gpueval.columns.column import Column

_FIND_BAD_ROWS = declare("screening.cu", "find_bad_rows")
_DROP_ROWS = declare("screening.cu", "drop_rows")


def find_bad_rows(card: Card, column: Column, keep: Column | None, low: float, high: float) -> FirstBadRows:
    arguments = (
        card.columns_argument(column, None, None, keep),
        np.int64(column.width),
        np.float64(low),
        np.float64(high),
    )
    partials = card.reduce(
        _FIND_BAD_ROWS, card.blocks_for(_FIND_BAD_ROWS, len(column)), len(FirstBadRows._fields), *arguments
    )
    return FirstBadRows(*partials.min(axis=1).tolist())


def drop_rows(card: Card, column: Column, keep: Column | None, unwanted: float) -> RowMask:
    mask = card.device.empty(len(column), np.bool_)
    arguments = card.columns_argument(column, None, None, keep), np.int64(column.width), np.float64(unwanted)
    kept = card.reduce(_DROP_ROWS, card.blocks_for(_DROP_ROWS, len(column)), 1, *arguments, mask)
    return RowMask(card.column_of("keep", mask), int(kept.sum()))

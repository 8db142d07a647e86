"""Launches screening.cu."""

import numpy as np

from gpueval.backends.cuda.card import Card
from gpueval.backends.cuda.sources import declare
from gpueval.backends.protocol import FirstBadRows, RowMask
from gpueval.columns.column import Column

_SURVEY = declare("screening.cu", "find_bad_rows")
_NARROW = declare("screening.cu", "drop_rows")


def find_bad_rows(card: Card, column: Column, keep: Column | None, low: float, high: float) -> FirstBadRows:
    arguments = (
        card.columns_argument(column, None, None, keep),
        np.int64(column.width),
        np.float64(low),
        np.float64(high),
    )
    partials = card.reduce(
        _SURVEY, card.blocks_for(_SURVEY, len(column)), len(FirstBadRows._fields), *arguments
    )
    return FirstBadRows(*partials.min(axis=1).tolist())


def drop_rows(card: Card, column: Column, keep: Column | None, drop_zeros: bool) -> RowMask:
    narrowed = card.device.empty(len(column), np.bool_)
    arguments = card.columns_argument(column, None, None, keep), np.int64(column.width), np.bool_(drop_zeros)
    kept = card.reduce(_NARROW, card.blocks_for(_NARROW, len(column)), 1, *arguments, narrowed)
    return RowMask(card.column_of("keep", narrowed), int(kept.sum()))

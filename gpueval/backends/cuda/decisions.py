"""Decides each row by its segment's threshold."""

import numpy as np

from gpueval.backends.cuda.card import Card
from gpueval.backends.cuda.sources import declare
from gpueval.columns.column import Column, Rows

_FLAG = declare("decisions.cu", "flag_rows")


def flag(card: Card, rows: Rows, last_flagged_keys: np.ndarray, flags_any: np.ndarray) -> Column:
    flags = card.device.empty(len(rows), np.uint8)
    tables = card.upload(last_flagged_keys), card.upload(flags_any.astype(np.uint8))
    card.launch(_FLAG, card.blocks_for(_FLAG, len(rows)), card.rows_argument(rows), *tables, flags)
    return card.column_of("flags", flags)

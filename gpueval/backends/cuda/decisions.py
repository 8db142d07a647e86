"""Decides each row by its segment's threshold, and says what each decision costs."""

import numpy as np

from gpueval.backends.cuda.card import Card
from gpueval.backends.cuda.sources import declare
from gpueval.columns.column import Column, Rows
from gpueval.formulas.count_ratios import Counts

_FLAG = declare("decisions.cu", "flag_rows")
_CHARGE = declare("decisions.cu", "charge_rows")


def flag(card: Card, rows: Rows, last_flagged_keys: np.ndarray, flags_any: np.ndarray) -> Column:
    flags = card.device.empty(len(rows), np.uint8)
    tables = card.upload(last_flagged_keys), card.upload(flags_any.astype(np.uint8))
    card.launch(_FLAG, card.blocks_for(_FLAG, len(rows)), card.rows_argument(rows), *tables, flags)
    return card.column_of("flags", flags)


def charge(card: Card, rows: Rows, costs: Counts, positive: int) -> Column:
    columns = card.columns_argument(*(cost if isinstance(cost, Column) else None for cost in costs))
    constants = [np.float64(0 if isinstance(cost, Column) else cost) for cost in costs]
    charges = card.device.empty(len(rows), np.float64)
    blocks = card.blocks_for(_CHARGE, len(rows))
    card.launch(_CHARGE, blocks, card.rows_argument(rows), columns, *constants, np.int64(positive), charges)
    return card.column_of("charges", charges)

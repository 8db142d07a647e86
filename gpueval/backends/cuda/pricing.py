"""Sums the cost of the rows at a threshold, and finds what predicting each row as positive would add."""

import struct

import numpy as np

from gpueval.backends.cuda.card import Card, summed, unflagged
from gpueval.backends.cuda.device import Struct
from gpueval.backends.cuda.sources import declare
from gpueval.backends.protocol import Priced
from gpueval.columns.column import Column, Rows
from gpueval.formulas.count_ratios import Counts

_PRICE = declare("pricing.cu", "price_rows")


def price(card: Card, rows: Rows, costs: Counts, positive: int, last_flagged_key: int | None) -> Priced:
    columns = card.columns_argument(*(cost if isinstance(cost, Column) else None for cost in costs))
    constants = Struct(struct.pack("4d", *(0 if isinstance(cost, Column) else cost for cost in costs)), [])
    changes = card.device.empty(len(rows), np.float64) if last_flagged_key is None else None
    sides = np.int64(positive), np.bool_(changes is None), np.uint64(last_flagged_key or 0)
    arguments = card.rows_argument(rows), columns, constants, *sides, changes
    sums = summed(unflagged(card.reduce(_PRICE, card.blocks_for(_PRICE, len(rows)), 4, *arguments)))
    return Priced(None if changes is None else card.column_of("changes", changes), *sums.tolist())

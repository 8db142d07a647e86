"""Works out what each row costs, and what predicting it as positive would add."""

import struct

import numpy as np

from gpueval.backends.cuda.card import Card, summed, unflagged
from gpueval.backends.cuda.device import Struct
from gpueval.backends.cuda.sources import declare
from gpueval.backends.protocol import Priced
from gpueval.columns.column import Column, Rows
from gpueval.formulas.count_ratios import Counts

_PRICE = declare("pricing.cu", "price_rows")
_CHARGE = declare("pricing.cu", "charge_rows")


def price(card: Card, rows: Rows, costs: Counts, positive: int, last_flagged_key: int | None) -> Priced:
    changes = card.device.empty(len(rows), np.float64) if last_flagged_key is None else None
    sides = np.int64(positive), np.bool_(changes is None), np.uint64(last_flagged_key or 0)
    arguments = card.rows_argument(rows), *_cost_arguments(card, costs), *sides, changes
    sums = summed(unflagged(card.reduce(_PRICE, card.blocks_for(_PRICE, len(rows)), 4, *arguments)))
    return Priced(None if changes is None else card.column_of("changes", changes), *sums.tolist())


def charge(card: Card, rows: Rows, costs: Counts, positive: int) -> Column:
    charges = card.device.empty(len(rows), np.float64)
    arguments = card.rows_argument(rows), *_cost_arguments(card, costs), np.int64(positive), charges
    card.launch(_CHARGE, card.blocks_for(_CHARGE, len(rows)), *arguments)
    return card.column_of("charges", charges)


def _cost_arguments(card: Card, costs: Counts) -> tuple[Struct, Struct]:
    columns = card.columns_argument(*(cost if isinstance(cost, Column) else None for cost in costs))
    return columns, Struct(
        struct.pack("4d", *(0 if isinstance(cost, Column) else cost for cost in costs)), []
    )

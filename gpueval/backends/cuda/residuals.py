"""Launches residuals.cu."""

from itertools import product
from typing import Any

import numpy as np

from gpueval.backends.cuda.card import Card
from gpueval.backends.cuda.segments import pieces_for, reduce_pieces
from gpueval.backends.cuda.sources import declare_variants
from gpueval.backends.protocol import (
    RESIDUAL_FIELDS,
    BadRows,
    Grouping,
    residual_sums_of,
    segment_residual_sums_of,
)
from gpueval.inputs.column import Rows
from gpueval.tallies.residuals import ResidualSums

_COMPILED_TYPES = {"float32": "Float32", "float64": "Float64"}
_SUM = declare_variants(
    "residuals.cu", "sum_residuals", product(["Float32", "Float64", "AnyType"], [False, True])
)
_SUM_PIECES = declare_variants("residuals.cu", "sum_residual_pieces", [(False,), (True,)])


def residual_sums(card: Card, rows: Rows, pivots: tuple[float, float] | None) -> ResidualSums:
    same_type = rows.truth.type is rows.prediction.type
    values = _COMPILED_TYPES.get(rows.truth.type.name, "AnyType") if same_type else "AnyType"
    kernel = _SUM[values, rows.weights is not None]
    arguments = card.rows_argument(rows), np.bool_(pivots is not None), *map(np.float64, pivots or (0, 0))
    partials = card.reduce(kernel, card.blocks_for(kernel, len(rows)), RESIDUAL_FIELDS + 3, *arguments)
    if partials[RESIDUAL_FIELDS].any():
        raise BadRows
    reals = partials.view(np.float64)
    return residual_sums_of(reals[:RESIDUAL_FIELDS], (reals.item(-2, 0), reals.item(-1, 0)))


def residual_sums_by_column(card: Card, rows: Rows) -> list[ResidualSums]:
    return [residual_sums(card, part, None) for part in card.parts_of(rows)]


def residual_sums_by_segment(card: Card, rows: Rows, grouping: Grouping, pivots: Any) -> ResidualSums:
    pieces, order = pieces_for(card, grouping.sizes), card.adopt(grouping.order).values.buffer
    arguments = (
        card.rows_argument(rows),
        order,
        None if pivots is None else card.upload(np.column_stack(pivots)),
    )
    partials = reduce_pieces(
        card, _SUM_PIECES[rows.weights is not None,], pieces, RESIDUAL_FIELDS + 3, *arguments
    )
    return segment_residual_sums_of(partials, pieces)

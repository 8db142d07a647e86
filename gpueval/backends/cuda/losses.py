"""Launches losses.cu."""

import numpy as np

from gpueval.backends.cuda.card import Card, summed, unflagged
from gpueval.backends.cuda.sources import declare
from gpueval.backends.protocol import Deviations, Loss, LossTotal, Trapezoids
from gpueval.inputs.column import Rows

_SUM_LOSSES = declare("losses.cu", "sum_losses")
_WRITE_DEVIATIONS = declare("losses.cu", "write_deviations")
_SUM_TRAPEZOIDS = declare("losses.cu", "sum_trapezoids")


def loss_total(card: Card, rows: Rows, loss: Loss, parameter: float) -> LossTotal:
    blocks, options = card.blocks_for(_SUM_LOSSES, len(rows)), (np.int32(loss), np.float64(parameter))
    per_column = (
        card.reduce(_SUM_LOSSES, blocks, 3, card.rows_argument(part), *options)
        for part in card.parts_of(rows)
    )
    weights, totals = np.transpose([summed(unflagged(partials)) for partials in per_column])
    return LossTotal(float(weights[0]), totals)


def deviations(card: Card, rows: Rows) -> Deviations:
    outputs = [card.device.empty(len(rows), dtype) for dtype in (np.bool_, np.float64)]
    card.launch(
        _WRITE_DEVIATIONS, card.blocks_for(_WRITE_DEVIATIONS, len(rows)), card.rows_argument(rows), *outputs
    )
    return Deviations(*map(card.column_of, Deviations._fields, outputs))


def trapezoids(card: Card, rows: Rows) -> Trapezoids:
    partials = card.reduce(
        _SUM_TRAPEZOIDS, card.blocks_for(_SUM_TRAPEZOIDS, len(rows)), 4, card.rows_argument(rows)
    )
    return Trapezoids(*summed(partials).tolist())

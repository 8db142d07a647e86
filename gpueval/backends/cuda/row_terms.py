"""Launches row_terms.cu."""

import struct
from collections.abc import Sequence

import numpy as np

from gpueval.backends.cuda.card import QUAD, Card
from gpueval.backends.cuda.device import Struct
from gpueval.backends.cuda.draws import DrawnPieces
from gpueval.backends.cuda.sources import declare
from gpueval.backends.draws import Draws
from gpueval.backends.protocol import Grouping, RowTerm
from gpueval.inputs.column import Column, Rows
from gpueval.progress import tracked
from gpueval.tallies.probabilities import DEFAULT_BINS

_WRITE, _RESAMPLE = (declare("row_terms.cu", name) for name in ("write_terms", "resample_terms"))


def _argument(rows: Rows, terms: Sequence[RowTerm], parameter: float) -> Struct:
    kinds = [*terms, *[0] * (QUAD - len(terms))]
    return Struct(
        struct.pack("qqd5i0q", rows.prediction.width, DEFAULT_BINS, parameter, len(terms), *kinds), []
    )


def row_terms(card: Card, rows: Rows, term: RowTerm, parameter: float) -> Column:
    values, blocks = card.device.empty(len(rows), np.float64), card.blocks_for(_WRITE, len(rows))
    card.launch(_WRITE, blocks, card.rows_argument(rows), _argument(rows, [term], parameter), values)
    return card.column_of(rows.prediction.name, values)


def resample_terms(
    card: Card,
    rows: Rows,
    grouping: Grouping,
    terms: Sequence[RowTerm],
    parameter: float,
    pivots: np.ndarray,
    draws: Draws,
) -> np.ndarray:
    drawn, uploaded = DrawnPieces(card, grouping.sizes, draws), card.upload(pivots.T)
    inputs, sums = (card.rows_argument(rows), card.adopt(grouping.order).values.buffer), []
    for first in tracked(range(0, len(terms), QUAD)):  # more sums at once would not fit in registers
        own = terms[first : first + QUAD]
        partials = drawn.reduce(_RESAMPLE, len(own), *inputs, _argument(rows, own, parameter), uploaded)
        sums.append(drawn.pieces.totals(partials))
    return np.concatenate(sums).swapaxes(1, 2)

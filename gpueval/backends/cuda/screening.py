"""Launches screening.cu."""

import numpy as np

from gpueval.backends.cuda.card import Card
from gpueval.backends.cuda.sources import declare
from gpueval.backends.protocol import Narrowed, Survey
from gpueval.inputs.column import Column

_SURVEY = declare("screening.cu", "survey")
_NARROW = declare("screening.cu", "narrow")


def survey(card: Card, column: Column, keep: Column | None, low: float, high: float) -> Survey:
    arguments = (
        card.columns_argument(column, None, None, keep),
        np.int64(column.width),
        np.float64(low),
        np.float64(high),
    )
    partials = card.reduce(_SURVEY, card.blocks_for(_SURVEY, len(column)), len(Survey._fields), *arguments)
    return Survey(*partials.min(axis=1).tolist())


def narrow(card: Card, column: Column, keep: Column | None, drop_zeros: bool) -> Narrowed:
    narrowed = card.device.empty(len(column), np.bool_)
    arguments = card.columns_argument(column, None, None, keep), np.int64(column.width), np.bool_(drop_zeros)
    kept = card.reduce(_NARROW, card.blocks_for(_NARROW, len(column)), 1, *arguments, narrowed)
    return Narrowed(card.column_of("keep", narrowed), int(kept.sum()))

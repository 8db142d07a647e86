"""Sums the ranking metrics of many bootstrap resamples by walking the sorted rows."""

import struct
from itertools import product

import numpy as np

from gpueval.backends.cuda.card import Card
from gpueval.backends.cuda.device import Buffer, Struct
from gpueval.backends.cuda.draws import DrawnPieces
from gpueval.backends.cuda.sorting import key_name
from gpueval.backends.cuda.sources import declare, declare_variants

_TOTAL, _SUM = (
    declare_variants("resampled_steps.cu", name, product(["u32", "u64"], ["u32", "double"]))
    for name in ("total_drawn", "sum_drawn")
)
_LINK = declare("resampled_steps.cu", "link_drawn")
_FIELDS = 6
_GAP = 4  # the field of the widest gap, which is a maximum and not a sum
MOST_ROWS_IN_INTEGERS = 1 << 27  # no row is drawn 16 times, so a resample then has under 2^31 rows


def resample_steps(
    card: Card,
    columns: tuple[Buffer, Buffer | None, Buffer | None],
    drawn: DrawnPieces,
    scales: np.ndarray,
    max_fpr: float | None,
) -> np.ndarray:
    """Do `SegmentRanking._resample`. The columns are the sorted rows, their numbers and their weights."""
    addresses = struct.pack("3Q", *(column.address if column else 0 for column in columns))
    rows = Struct(addresses, [column for column in columns if column is not None])
    in_integers = columns[2] is None and columns[0].size <= MOST_ROWS_IN_INTEGERS
    variant = key_name(columns[0].dtype), "u32" if in_integers else "double"
    pieces = drawn.pieces
    drawn.launch(_TOTAL[variant], rows, counts := drawn.table_of(_FIELDS))
    edges, segments = card.upload(np.r_[pieces.firsts, pieces.size]), len(pieces.firsts)
    blocks = -(-segments * drawn.resamples // _LINK.threads)
    card.launch(_LINK, blocks, edges, np.int64(segments), drawn.draws, counts)
    options = card.upload(scales.T), np.bool_(max_fpr is None), np.float64(max_fpr or 0)
    partials = drawn.reduce(_SUM[variant], _FIELDS, rows, counts, *options)
    sums = pieces.totals(partials)
    sums[_GAP] = pieces.totals(partials[_GAP], np.maximum)
    return sums.swapaxes(1, 2)

"""Finds the best step of many bootstrap resamples by walking the sorted rows."""

import struct
from itertools import product

import numpy as np

from gpueval.backends.cuda.card import Card
from gpueval.backends.cuda.device import Buffer, Struct
from gpueval.backends.cuda.draws import DrawnPieces
from gpueval.backends.cuda.resampled_steps import MOST_ROWS_IN_INTEGERS
from gpueval.backends.cuda.search import run_search, uploaded
from gpueval.backends.cuda.sorting import key_name
from gpueval.backends.cuda.sources import declare, declare_variants
from gpueval.backends.draws import BLOCK
from gpueval.formulas.programs import Program

_TOTAL, _SEARCH = (
    declare_variants("resampled_search.cu", name, product(["u32", "u64"], ["u32", "double"]))
    for name in ("total_drawn", "search_drawn")
)
_LINK = declare("resampled_search.cu", "link_drawn")
_COUNT_FIELDS = 6
_KEY = 2  # the field of a winner's key, which a resample leaves empty


def search_resamples(
    card: Card, columns: tuple[Buffer, Buffer | None, Buffer | None], drawn: DrawnPieces, program: Program
) -> np.ndarray:
    """Do `SegmentRanking._search_resamples`. The columns are the sorted rows, their numbers and weights."""
    addresses = struct.pack("3Q", *(column.address if column else 0 for column in columns))
    rows = Struct(addresses, [column for column in columns if column is not None])
    in_integers = columns[2] is None and columns[0].size <= MOST_ROWS_IN_INTEGERS
    variant, pieces = (key_name(columns[0].dtype), "u32" if in_integers else "double"), drawn.pieces
    drawn.launch(_TOTAL[variant], rows, counts := drawn.table_of(_COUNT_FIELDS))
    edges, segments = card.upload(np.r_[pieces.firsts, pieces.size]), len(pieces.firsts)
    blocks = -(-segments * drawn.resamples // _LINK.threads)
    card.launch(_LINK, blocks, edges, np.int64(segments), drawn.draws, counts)

    table, searches = (card.upload(pieces.table), np.int64(pieces.size)), drawn.resamples * pieces.size
    arguments = *table, drawn.draws, rows, counts, uploaded(card, program)
    found = run_search(card, _SEARCH[variant], program, searches // BLOCK, searches, *arguments)
    by_piece = np.delete(found, _KEY, axis=0).reshape(-1, drawn.resamples, pieces.size)
    return np.take_along_axis(by_piece, pieces.leaders(*by_piece[:2])[None], axis=2).swapaxes(1, 2)

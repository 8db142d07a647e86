"""Launches segment_ranking.cu on sorted rows, which keep their order when they are grouped."""

import numpy as np

from gpueval.backends.cuda.card import Card
from gpueval.backends.cuda.segments import partition, pieces_for, reduce_pieces
from gpueval.backends.cuda.sorting import SortedRows, gathered, key_name
from gpueval.backends.cuda.sources import declare_variants
from gpueval.backends.pieces import SegmentRanking
from gpueval.backends.spans import SPAN_FIELDS

_TOTAL_PIECES, _SUM_PIECES = (
    declare_variants("segment_ranking.cu", name, [("u32",), ("u64",)])
    for name in ("total_pieces", "sum_pieces")
)
_ALIGNMENT = 4  # rows, so that a bin can be read 16 bytes at a time


class DeviceSegmentRanking(SegmentRanking):
    def __init__(self, card: Card, source: SortedRows, segments: int) -> None:
        assert source.carried is not None
        codes = card.column_of("segments", source.carried)
        sizes, order = partition(card, codes, None, segments, source.first_half, _ALIGNMENT)
        self._card, self._key = card, key_name(source.rows.dtype)
        self._rows = [gathered(card, buffer, [(0, order)]) for buffer in (source.rows, source.weights)]
        pieces = pieces_for(card, sizes, _ALIGNMENT)
        totals = reduce_pieces(card, _TOTAL_PIECES[self._key,], pieces, SPAN_FIELDS, *self._rows)
        super().__init__(pieces, np.ascontiguousarray(totals))

    def _scan(self, of_segment: np.ndarray) -> np.ndarray:
        card = self._card
        tables = card.upload(self._starts), card.upload(of_segment), np.int64(of_segment.shape[1])
        return reduce_pieces(card, _SUM_PIECES[self._key,], self._pieces, 4, *self._rows, *tables)

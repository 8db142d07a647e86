"""Launches segment_ranking.cu on sorted rows, which keep their order when they are grouped."""

import numpy as np

from gpueval.backends.cuda.card import Card
from gpueval.backends.cuda.draws import DrawnPieces
from gpueval.backends.cuda.resampled_steps import resample_steps
from gpueval.backends.cuda.segments import launch_pieces, partition, pieces_for, reduce_pieces, segments_at
from gpueval.backends.cuda.sorting import SortedRows, gathered, key_name
from gpueval.backends.cuda.sources import declare_variants
from gpueval.backends.draws import Draws
from gpueval.backends.pieces import SegmentRanking
from gpueval.backends.spans import SPAN_FIELDS
from gpueval.columns.column import Column

_TOTAL_PIECES, _SUM_PIECES, _WRITE_STEPS, _PLACE_ROWS = (
    declare_variants("segment_ranking.cu", name, [("u32",), ("u64",)])
    for name in ("total_pieces", "sum_pieces", "write_piece_steps", "place_rows")
)
_ALIGNMENT = 4  # rows, so that a bin can be read 16 bytes at a time


class DeviceSegmentRanking(SegmentRanking):
    def __init__(self, card: Card, source: SortedRows, segments: int, codes: Column | None) -> None:
        assert source.carried is not None
        of_row = source.carried if codes is None else segments_at(card, codes, source.carried)
        sizes, order = partition(
            card, card.column_of("segments", of_row), None, segments, source.first_half, _ALIGNMENT
        )
        self._card, self._sizes, self._key = card, sizes, key_name(source.rows.dtype)
        self._rows = [gathered(card, buffer, [(0, order)]) for buffer in (source.rows, source.weights)]
        self._numbers = gathered(card, None if codes is None else source.carried, [(0, order)])
        pieces = pieces_for(card, sizes, _ALIGNMENT)
        totals = reduce_pieces(card, _TOTAL_PIECES[self._key,], pieces, SPAN_FIELDS, *self._rows)
        super().__init__(pieces, np.ascontiguousarray(totals))

    def _scan(self, of_segment: np.ndarray) -> np.ndarray:
        card = self._card
        tables = card.upload(self._starts), card.upload(of_segment), np.int64(of_segment.shape[1])
        return reduce_pieces(card, _SUM_PIECES[self._key,], self._pieces, 4, *self._rows, *tables)

    def placements(self, rows: int) -> Column:
        card, starts = self._card, self._card.upload(self._starts)
        tp, fp, placed = (card.device.zeros(size, np.float64) for size in (*[self._table_size] * 2, rows))
        launch_pieces(card, _WRITE_STEPS[self._key,], self._pieces, *self._rows, starts, tp, fp)
        tables = starts, tp, fp, card.upload(np.column_stack([self.positives, self.negatives]))
        launch_pieces(
            card, _PLACE_ROWS[self._key,], self._pieces, self._rows[0], self._numbers, *tables, placed
        )
        return card.column_of("placements", placed)

    def _resample(self, scales: np.ndarray, draws: Draws, max_fpr: float | None) -> np.ndarray:
        (rows, weights), drawn = self._rows, DrawnPieces(self._card, self._sizes, draws, _ALIGNMENT)
        return resample_steps(self._card, [rows, self._numbers, weights], drawn, scales, max_fpr)

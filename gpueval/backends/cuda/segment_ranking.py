"""Sums the ranking metrics of each segment. Grouping sorted rows by segment keeps their order."""

import numpy as np

from gpueval.backends.cuda.card import Card
from gpueval.backends.cuda.draws import DrawnPieces
from gpueval.backends.cuda.pieces import launch_pieces, pieces_for, reduce_pieces
from gpueval.backends.cuda.resampled_search import search_resamples
from gpueval.backends.cuda.resampled_steps import resample_steps
from gpueval.backends.cuda.search import run_search, uploaded
from gpueval.backends.cuda.segments import partition, segments_at
from gpueval.backends.cuda.sorting import SortedRows, gathered, key_name
from gpueval.backends.cuda.sources import declare_variants
from gpueval.backends.draws import Draws
from gpueval.backends.pieces import SegmentRanking
from gpueval.backends.spans import SPAN_FIELDS
from gpueval.columns.column import Column
from gpueval.columns.number_types import NumberType
from gpueval.formulas.programs import Program

_TOTAL_PIECES, _SUM_PIECES, _WRITE_STEPS, _PLACE_ROWS, _SEARCH_PIECES = (
    declare_variants("segment_ranking.cu", name, [("u32",), ("u64",)])
    for name in ("total_pieces", "sum_pieces", "write_piece_steps", "place_rows", "search_pieces")
)
_ALIGNMENT = 4  # bins start at multiples of this many rows, so that they can be read 16 bytes at a time


class DeviceSegmentRanking(SegmentRanking):
    def __init__(
        self, card: Card, source: SortedRows, score_type: NumberType, segments: int, codes: Column | None
    ) -> None:
        assert source.carried is not None
        segment_of_row = source.carried if codes is None else segments_at(card, codes, source.carried)
        sizes, order = partition(
            card, card.column_of("segments", segment_of_row), None, segments, source.first_half, _ALIGNMENT
        )
        self._card, self._sizes, self._key = card, sizes, key_name(source.rows.dtype)
        orders = [(0, order)]
        self._rows = gathered(card, source.rows, orders)
        self._weights = None if source.weights is None else gathered(card, source.weights, orders)
        self._numbers = None if codes is None else gathered(card, source.carried, orders)
        pieces = pieces_for(card, sizes, _ALIGNMENT)
        totals = reduce_pieces(
            card, _TOTAL_PIECES[self._key,], pieces, SPAN_FIELDS, self._rows, self._weights
        )
        super().__init__(pieces, np.ascontiguousarray(totals), score_type)

    def _scan(self, of_segment: np.ndarray) -> np.ndarray:
        card = self._card
        tables = card.upload(self._starts), card.upload(of_segment), np.int64(of_segment.shape[1])
        return reduce_pieces(
            card, _SUM_PIECES[self._key,], self._pieces, 4, self._rows, self._weights, *tables
        )

    def _search(self, program: Program, totals: np.ndarray) -> np.ndarray:
        card, count = self._card, self._pieces.size
        pieces = card.upload(self._pieces.table), np.int64(count), self._rows, self._weights
        tables = card.upload(self._starts), card.upload(totals), np.int64(totals.shape[1])
        kernel = _SEARCH_PIECES[self._key,]
        return run_search(card, kernel, program, count, count, *pieces, *tables, uploaded(card, program))

    def placements(self, rows: int) -> Column:
        card, starts = self._card, self._card.upload(self._starts)
        tp = card.device.zeros(self._table_size, np.float64)
        fp = card.device.zeros(self._table_size, np.float64)
        placed = card.device.zeros(rows, np.float64)
        launch_pieces(card, _WRITE_STEPS[self._key,], self._pieces, self._rows, self._weights, starts, tp, fp)
        tables = starts, tp, fp, card.upload(np.column_stack([self.positives, self.negatives]))
        launch_pieces(card, _PLACE_ROWS[self._key,], self._pieces, self._rows, self._numbers, *tables, placed)
        return card.column_of("placements", placed)

    def _resample(self, scales: np.ndarray, draws: Draws, max_fpr: float | None) -> np.ndarray:
        columns = self._rows, self._numbers, self._weights
        drawn = DrawnPieces(self._card, self._sizes, draws, _ALIGNMENT)
        return resample_steps(self._card, columns, drawn, scales, max_fpr)

    def _search_resamples(self, draws: Draws, _totals: np.ndarray, program: Program) -> np.ndarray:
        columns = self._rows, self._numbers, self._weights
        drawn = DrawnPieces(self._card, self._sizes, draws, _ALIGNMENT)
        return search_resamples(self._card, columns, drawn, program)

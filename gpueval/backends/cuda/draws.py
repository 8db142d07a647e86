"""Launches kernels that give a warp one piece of the rows, for one block of resamples."""

import struct
from typing import Any

import numpy as np

from gpueval.backends.cuda.card import MOST_ROWS_PER_THREAD, WARP, Card
from gpueval.backends.cuda.device import Struct
from gpueval.backends.cuda.sorting import WARPS_PER_BLOCK, SpanGrid
from gpueval.backends.cuda.sources import Kernel
from gpueval.backends.draws import BLOCK, Draws, poisson_tables
from gpueval.backends.pieces import Pieces


class DrawnPieces:
    def __init__(self, card: Card, sizes: np.ndarray, draws: Draws, alignment: int = 1) -> None:
        self._card, self.resamples = card, draws.resamples
        # Each lane sums a whole piece, so a long one would gather rounding.
        rows = SpanGrid.covering(card, int(sizes.sum()) * draws.resamples // BLOCK).span_rows
        self.pieces = Pieces.of(sizes, min(rows, MOST_ROWS_PER_THREAD * WARP // 4), alignment)
        self._table, tables = (
            card.upload(self.pieces.table),
            list(map(card.upload, poisson_tables(draws.digits))),
        )
        self.draws = Struct(struct.pack("QqqqQQ", *draws, *(table.address for table in tables)), tables)

    def table_of(self, fields: int) -> Any:
        return self._card.device.empty(fields * self.resamples * self.pieces.size, np.float64)

    def launch(self, kernel: Kernel, *arguments: Any) -> None:
        blocks = -(-self.pieces.size * (self.resamples // BLOCK) // WARPS_PER_BLOCK)
        self._card.launch(kernel, blocks, self._table, np.int64(self.pieces.size), self.draws, *arguments)

    def reduce(self, kernel: Kernel, fields: int, *arguments: Any) -> np.ndarray:
        """For a kernel whose last argument is its results. Returns them as [field][resample][piece]."""
        self.launch(kernel, *arguments, results := self.table_of(fields))
        return self._card.device.download(results).reshape(fields, self.resamples, -1)

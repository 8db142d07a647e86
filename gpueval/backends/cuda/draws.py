"""Launches bootstrap kernels, in which a warp takes one piece of the rows for one block of resamples."""

import struct

import numpy as np

from gpueval.backends.cuda.card import MOST_ROWS_PER_THREAD, WARP, Card
from gpueval.backends.cuda.device import Argument, Buffer, Struct
from gpueval.backends.cuda.sorting import WARPS_PER_BLOCK, SpanGrid
from gpueval.backends.cuda.sources import Kernel
from gpueval.backends.draws import BLOCK, Draws, poisson_tables
from gpueval.backends.pieces import Pieces


class DrawnPieces:
    """The pieces of the rows and the `Draws` struct of draws.cuh, which a bootstrap kernel takes first."""

    def __init__(self, card: Card, sizes: np.ndarray, draws: Draws, alignment: int = 1) -> None:
        self._card, self.resamples = card, draws.resamples
        # Each lane sums a whole piece, so a long one would gather rounding.
        rows = SpanGrid.covering(card, int(sizes.sum()) * draws.resamples // BLOCK).span_rows
        self.pieces = Pieces.of(sizes, min(rows, MOST_ROWS_PER_THREAD * WARP // 4), alignment)
        self._table = card.upload(self.pieces.table)
        tables = [card.upload(table) for table in poisson_tables(draws.digits)]
        addresses = [table.address for table in tables]
        clusters = None if draws.clusters is None else card.to_device(draws.clusters).values.buffer
        numbers = draws.seed, draws.first, draws.resamples, draws.digits
        layout = struct.pack("QqqqQQQ", *numbers, *addresses, clusters.address if clusters else 0)
        self.draws = Struct(layout, [*tables, clusters] if clusters else tables)

    def table_of(self, fields: int) -> Buffer:
        return self._card.device.empty(fields * self.resamples * self.pieces.size, np.float64)

    def launch(self, kernel: Kernel, *arguments: Argument) -> None:
        blocks = -(-self.pieces.size * (self.resamples // BLOCK) // WARPS_PER_BLOCK)
        self._card.launch(kernel, blocks, self._table, np.int64(self.pieces.size), self.draws, *arguments)

    def reduce(self, kernel: Kernel, fields: int, *arguments: Argument) -> np.ndarray:
        """Launch a kernel whose last argument is its results. Return them as [field][resample][piece]."""
        self.launch(kernel, *arguments, results := self.table_of(fields))
        return self._card.device.download(results).reshape(fields, self.resamples, -1)

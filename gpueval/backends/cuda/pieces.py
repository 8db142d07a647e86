"""Launches kernels that give a warp to each piece of a segment's rows (see `backends.pieces`)."""

import numpy as np

from gpueval.backends.cuda.card import Card
from gpueval.backends.cuda.device import Argument
from gpueval.backends.cuda.sorting import WARPS_PER_BLOCK, SpanGrid
from gpueval.backends.cuda.sources import Kernel
from gpueval.backends.pieces import Pieces


def pieces_for(card: Card, sizes: np.ndarray, alignment: int = 1) -> Pieces:
    return Pieces.of(sizes, SpanGrid.covering(card, int(sizes.sum())).span_rows, alignment)


def launch_pieces(card: Card, kernel: Kernel, pieces: Pieces, *arguments: Argument) -> None:
    blocks = -(-pieces.size // WARPS_PER_BLOCK)
    card.launch(kernel, blocks, card.upload(pieces.table), np.int64(pieces.size), *arguments)


def reduce_pieces(
    card: Card, kernel: Kernel, pieces: Pieces, fields: int, *arguments: Argument
) -> np.ndarray:
    """Launch a kernel whose last argument is `partials`. Return them as float64 [field][piece]."""
    partials = card.device.empty(fields * -(-pieces.size // WARPS_PER_BLOCK) * WARPS_PER_BLOCK, np.uint64)
    launch_pieces(card, kernel, pieces, *arguments, partials)
    return card.device.download(partials).view(np.float64).reshape(fields, -1)[:, : pieces.size]

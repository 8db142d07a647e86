"""Spreads the pieces of `backends.pieces` over the threads."""

from collections.abc import Callable

import numpy as np

from gpueval.backends.cpu import tiles
from gpueval.backends.cpu.threads import map_tasks
from gpueval.backends.pieces import Pieces

PIECE_ROWS = 1 << 14


def runs_of(pieces: Pieces) -> list[slice]:
    """Return runs of neighbouring pieces, each of which has about a tile of rows."""
    cuts = np.flatnonzero(np.diff(pieces.table[0] // tiles.TILE_ROWS, prepend=-1, append=-1)).tolist()
    return list(map(slice, cuts, cuts[1:]))


def map_pieces(
    work: Callable[[np.ndarray, slice, np.ndarray], None], pieces: Pieces, fields: int
) -> np.ndarray:
    """Call `work(table, chosen, results)` for each run of pieces, and return all results[field][piece].

    `chosen` is the run's slice of the pieces and `table` is its slice of their table. `work` fills `results`.
    """

    def run(chosen: slice) -> np.ndarray:
        results = np.zeros((fields, chosen.stop - chosen.start))
        work(pieces.table[:, chosen].copy(), chosen, results)
        return results

    return np.concatenate(map_tasks(run, runs_of(pieces)), axis=1)

"""Decides each row by its segment's threshold."""

import numpy as np

from gpueval.backends.cpu import tiles
from gpueval.backends.cpu.compiling import interpretable
from gpueval.backends.cpu.score_keys import score_bits, write_keys
from gpueval.backends.cpu.threads import map_rows
from gpueval.columns.column import Column, Rows


def flag(source: Rows, last_flagged_keys: np.ndarray, flags_any: np.ndarray) -> Column:
    source = tiles.on_host(source)
    keep, flags = source.keep, np.zeros(len(source), np.uint8)

    def flag_tile(rows: slice) -> None:
        bits, top, infinity = score_bits(source, rows)
        keys, decided = np.empty(len(bits), bits.dtype), np.empty(len(bits), np.uint8)
        all_finite = write_keys(bits, top, infinity, keys)
        _flag_rows(keys, tiles.labels(source.truth, keep, rows), last_flagged_keys, flags_any, decided)
        if not all_finite:
            decided[~np.isfinite(tiles.scores(source.prediction, keep, rows))] = 2
        flags[rows][slice(None) if keep is None else keep.values[rows]] = decided

    map_rows(flag_tile, len(source), tiles.TILE_ROWS)
    return Column.of("flags", flags)


@interpretable(2)
def _flag_rows(
    keys: np.ndarray,
    segments: np.ndarray,
    last_flagged_keys: np.ndarray,
    flags_any: np.ndarray,
    flags: np.ndarray,
) -> None:
    for i in range(len(keys)):
        flags[i] = flags_any[segments[i]] & (keys[i] <= last_flagged_keys[segments[i]])

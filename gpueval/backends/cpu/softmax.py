"""Writes the logarithm of the softmax of a matrix. kernels/softmax.cu explains the arithmetic."""

import sys

import numpy as np

from gpueval.backends.cpu import tiles
from gpueval.backends.cpu.compiling import add_unordered, interpretable
from gpueval.backends.cpu.term_loops import written_out
from gpueval.backends.cpu.threads import map_rows
from gpueval.columns.column import Column, Rows

_exp, _log1p = written_out("exp"), written_out("log1p")
_LOWEST = -sys.float_info.max


def log_softmax(source: Rows) -> Column:
    logits, keep = source.prediction.on_host(), tiles.optional_on_host(source.keep)
    results = np.zeros((len(logits), logits.width), order="F")  # each class is then ranked from one run

    def write_tile(rows: slice) -> None:
        values = tiles.reals(logits, keep, rows).astype(float)
        _replace_rows(values)
        results[rows][slice(None) if keep is None else keep.values[rows]] = values

    map_rows(write_tile, len(logits), max(tiles.TILE_ROWS // logits.width, 16))
    return Column.of(logits.name, results)


@interpretable(30, size=np.size, up_to=2048)
def _replace_rows(matrix: np.ndarray) -> None:
    for row in matrix:
        top = second = _LOWEST
        for j in range(len(row)):
            row[j] = max(row[j], _LOWEST)
            top, second = max(top, row[j]), max(second, min(top, row[j]))
        coarse, fine = -1.0, 0.0
        for j in range(len(row)):
            value = _exp(min(row[j] - second, 0.0))
            rounded = (value + 1.5 * 2**26) - 1.5 * 2**26
            coarse, fine = add_unordered(coarse, rounded), add_unordered(fine, (value - rounded + 1.5) - 1.5)
        offset = _log1p((coarse + fine) * _exp(second - top))
        for j in range(len(row)):
            row[j] = _LOWEST if row[j] == _LOWEST else max((row[j] - top) - offset, _LOWEST)

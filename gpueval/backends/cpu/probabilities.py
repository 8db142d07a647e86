"""Counts predicted probabilities in the bins of a calibration curve, and sums terms on the way."""

import numpy as np

from gpueval.backends.cpu import tiles
from gpueval.backends.cpu.compiling import Index, inlined, interpretable, select
from gpueval.backends.cpu.labels import all_others, positives
from gpueval.backends.cpu.term_loops import sum_of_tile
from gpueval.backends.cpu.threads import map_rows
from gpueval.backends.protocol import BadRows, Binned, OtherLabels
from gpueval.backends.term_code import code_for
from gpueval.columns.column import Rows
from gpueval.formulas.sums import Term
from gpueval.tallies.calibration import Bins

# The bins are summed serially, so runs of this many rows keep them accurate.
_RUN_ROWS = 1 << 12


def bin_probabilities(
    source: Rows, positive: int, binning: int | np.ndarray, terms: tuple[Term, ...]
) -> Binned:
    bins, edges = (binning, None) if isinstance(binning, int) else (len(binning) + 1, binning)
    source, spare_bits, code = tiles.on_host(source), source.prediction.type.spare_bits, code_for(terms)

    def bin_tile(rows: slice) -> tuple[np.ndarray, np.ndarray, OtherLabels]:
        flags, others = positives(source, rows, positive)
        values, weights = tiles.reals(source.prediction, source.keep, rows), tiles.weights(source, rows)
        if not _all_probabilities(values):
            raise BadRows
        binned = np.zeros((3, bins))
        if bins:
            _add_to_bins(flags, values, spare_bits, edges, weights, binned)
        return sum_of_tile(code, (flags, values, None, weights)), binned, others

    partials, binned, others = zip(*map_rows(bin_tile, len(source), 2 * tiles.TILE_ROWS))
    totals = np.array(binned, order="F").sum(axis=0)  # numpy adds pairwise only along a contiguous axis
    return Binned(code.sums(np.hstack(partials), ()), Bins(*totals), all_others(others))


@interpretable(1)
def _all_probabilities(values: np.ndarray) -> bool:
    usable = True
    for i in range(len(values)):
        usable &= (values[i] >= 0) & (values[i] <= 1)
    return usable


@inlined
def _least_alike(p: float, spare_bits: int) -> float:
    """Return the least float64 that rounds to p in the scores' type, since edges count as rounded to it."""
    bits = np.float64(p).view(np.int64)
    least = np.int64(bits - (1 << spare_bits >> 1) + (bits >> spare_bits & 1)).view(np.float64)
    return select((spare_bits > 0) & (p > 0), least, p)


@inlined
def _bin_of(p: float, bins: int) -> int:
    """The edges are multiples of 1 / bins, as numpy's linspace rounds them. Each belongs to the bin below."""
    at, step = min(np.floor(p * bins), bins - 1.0), 1.0 / bins
    return np.int32(at + ((at + 1 < bins) & (p > (at + 1) * step)) - ((at > 0) & (p <= at * step)))


@interpretable(8)
def _add_to_bins(
    flags: np.ndarray,
    values: np.ndarray,
    spare_bits: int,
    edges: np.ndarray | None,
    weights: np.ndarray | None,
    totals: np.ndarray,
) -> None:
    places, bins = np.empty(_RUN_ROWS, np.int32), totals.shape[1]
    for start in range(0, len(values), _RUN_ROWS):
        run, of_run = values[start : start + _RUN_ROWS], np.zeros((3, bins))
        for i in range(len(run)):  # a loop of its own vectorises
            p = _least_alike(np.float64(run[i]), spare_bits)
            places[i] = _bin_of(p, bins) if edges is None else np.searchsorted(edges, p)
        for i in range(len(run)):
            w, at = 1.0 if weights is None else weights[Index(start + i)], Index(places[i])
            of_run[flags[Index(start + i)], at] += w
            of_run[2, at] += w * np.float64(run[i])
        for j in range(bins):
            for field in range(3):
                totals[field, j] += of_run[field, j]

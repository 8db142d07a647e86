"""Sums the log loss, the Brier score and the calibration bins of predicted probabilities."""

import numpy as np

from gpueval.backends.cpu import tiles
from gpueval.backends.cpu.compiling import Index, add_unordered, interpretable, kernel
from gpueval.backends.cpu.labels import all_others, positives
from gpueval.backends.cpu.threads import map_rows
from gpueval.backends.protocol import BadRows, Binned, OtherLabels
from gpueval.columns.column import Rows
from gpueval.tallies.calibration import Bins, LossSums

# These loops are serial, so shorter tiles keep their sums accurate.
_TILE_ROWS = 1 << 14


def bin_probabilities(source: Rows, positive: int, binning: int | np.ndarray, clip: float) -> Binned:
    bins, edges = (binning, None) if isinstance(binning, int) else (len(binning) + 1, binning)
    source, spare_bits = tiles.on_host(source), source.prediction.type.spare_bits

    def bin_tile(rows: slice) -> tuple[np.ndarray, OtherLabels]:
        flags, others = positives(source, rows, positive)
        sums = np.zeros(3 + 3 * bins)
        values, weights = tiles.reals(source.prediction, source.keep, rows), tiles.weights(source, rows)
        chances = np.empty(len(values))
        usable, sums[2] = _sum_binary(
            flags, values, spare_bits, edges, weights, chances, sums[3:].reshape(3, bins)
        )
        if not usable:
            raise BadRows
        sums[:2] = _weight_and_log_loss(chances, weights, clip)
        return sums, others

    partials, others = zip(*map_rows(bin_tile, len(source), _TILE_ROWS))
    sums = np.array(partials, order="F").sum(axis=0)
    return Binned(LossSums(*sums[:3].tolist()), Bins(*sums[3:].reshape(3, bins)), all_others(others))


def _weight_and_log_loss(chances: np.ndarray, weights: np.ndarray | None, clip: float) -> tuple[float, float]:
    """Return the total weight and log loss, given the true classes' probabilities, which it overwrites.

    The logarithm is taken outside a kernel, because numpy's is vectorised and numba's is not.
    """
    weight, total = _weigh(np.log(chances.clip(clip, 1 - clip, out=chances), out=chances), weights)
    return weight, -total


@interpretable(1)
def _weigh(losses: np.ndarray, weights: np.ndarray | None) -> tuple[float, float]:
    weight = total = 0.0
    for i in range(len(losses)):
        w = 1.0 if weights is None else weights[i]
        weight, total = add_unordered(weight, w), add_unordered(total, w * losses[i])
    return weight, total


@kernel
def _least_alike(p: float, spare_bits: int) -> float:
    """Return the least float64 that rounds to p in the scores' type, since edges count as rounded to it."""
    if not (spare_bits and p):
        return p
    bits = np.float64(p).view(np.int64)
    return np.int64(bits - (1 << (spare_bits - 1)) + (bits >> spare_bits & 1)).view(np.float64)


@kernel
def bin_of(p: float, spare_bits: int, bins: int, step: float) -> int:
    """Return the calibration bin of the probability p.

    The edges are multiples of `step`, as numpy's linspace rounds them, and each belongs to the bin below it.
    """
    if not 0 < p <= 1:
        return 0
    p = _least_alike(p, spare_bits)
    at = min(int(p * bins), bins - 1)
    return at + ((at + 1 < bins) & (p > (at + 1) * step)) - ((at > 0) & (p <= at * step))


@interpretable(8)
def _sum_binary(
    flags: np.ndarray,
    values: np.ndarray,
    spare_bits: int,
    edges: np.ndarray | None,
    weights: np.ndarray | None,
    chances: np.ndarray,
    bins: np.ndarray,
) -> tuple[bool, float]:
    count = bins.shape[1]
    step = 1.0 / count
    brier = 0.0
    for i in range(len(values)):
        w, p = 1.0 if weights is None else weights[i], np.float64(values[i])
        if not 0 <= p <= 1:
            return False, brier
        miss = p - flags[i]
        chances[i] = abs(1.0 - flags[i] - p)
        brier += w * miss * miss
        if edges is None:
            at = bin_of(p, spare_bits, count, step)
        else:
            at = int(np.searchsorted(edges, _least_alike(p, spare_bits)))
        bins[flags[i], Index(at)] += w
        bins[2, Index(at)] += w * p
    return True, brier

"""Finds the median error of each of many short columns, by sorting a block of columns at a time."""

import math

import numpy as np

from gpueval.backends.cpu import tiles
from gpueval.backends.cpu.compiling import interpretable
from gpueval.backends.cpu.threads import cut, map_tasks
from gpueval.backends.protocol import BadRows
from gpueval.columns.column import Rows
from gpueval.tallies.tally import ROUNDING_SLACK

_BLOCK_CELLS = 1 << 16  # the errors of a block of columns stay in L2
_FEWEST_BLOCK_COLUMNS = 8  # a cache line of float64


def median_errors(source: Rows) -> np.ndarray:
    source, every = tiles.on_host(source), slice(None)
    weights = tiles.weights(source, every)
    with np.errstate(over="ignore"):
        total = len(source) if weights is None else weights.sum()
    if total == math.inf:
        raise BadRows

    def medians_of(columns: slice) -> np.ndarray:
        block = tiles.column_block(source, columns)
        y, p = tiles.reals(block.truth, block.keep, every), tiles.reals(block.prediction, block.keep, every)
        errors = np.empty(y.shape[::-1])
        if not _write_errors(y, p, tiles.rests(block, every), errors):
            raise BadRows
        if weights is not None:
            return _weighted_medians(errors, errors.argsort(), weights, total / 2)
        errors.sort()
        return errors[:, len(y) // 2] / 2 + errors[:, (len(y) - 1) // 2] / 2

    blocks = cut(0, source.truth.width, max(_BLOCK_CELLS // len(source), _FEWEST_BLOCK_COLUMNS))
    return np.concatenate(map_tasks(medians_of, blocks))


@interpretable(2, size=lambda truth, *_: truth.size)
def _write_errors(
    truth: np.ndarray, prediction: np.ndarray, rests: np.ndarray | None, errors: np.ndarray
) -> bool:
    """Fill errors[column][row], and return whether all are finite."""
    usable = True
    for j in range(truth.shape[1]):
        for i in range(len(truth)):
            error = np.float64(prediction[i, j]) - np.float64(truth[i, j])
            if rests is not None:
                error += rests[1, i, j] - rests[0, i, j]
            errors[j, i] = abs(error)
            usable &= abs(error) < np.inf
    return usable


@interpretable(2, size=lambda errors, *_: errors.size)
def _weighted_medians(errors: np.ndarray, order: np.ndarray, weights: np.ndarray, half: float) -> np.ndarray:
    medians = np.zeros(len(errors))
    for j in range(len(errors)):
        at, above, lost = len(weights), 0.0, 0.0
        for slack in (-ROUNDING_SLACK, ROUNDING_SLACK):
            while at and (at == len(weights) or above < half * (1 + slack)):
                at -= 1
                # Kahan's sum, since the rounding of a plain one could outgrow the slack.
                term = weights[order[j, at]] - lost
                lost, above = ((above + term) - above) - term, above + term
            medians[j] += errors[j, order[j, at]] / 2
    return medians

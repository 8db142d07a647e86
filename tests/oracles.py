"""Slow, plain definitions that share no code with the package."""

import math
from fractions import Fraction

import numpy as np
import pytest

# Around a quad, a warp, a warp's step, a block, the stand-in's grid, a CPU span and a CPU tile.
EDGE_SIZES = [
    edge + offset
    for edge in (4, 32, 128, 256, 1024, 3072, 8192, 32768, 65536, 131072)
    for offset in (-1, 0, 1)
]
NUMBER_TYPES = ["?", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"]


def close(expected, tolerance=1e-12):
    return pytest.approx(expected, rel=tolerance, abs=1e-15)


def binary_rows(rows, seed=0, dtype="f4"):
    """A truth with both classes, informative scores of both signs with ties, and weights."""
    random = np.random.default_rng(seed)
    truth = random.integers(0, 2, rows)
    truth[:2] = 0, 1
    scores = random.normal(size=rows) + truth
    tied = random.random(rows) < 0.3
    scores[tied] = scores[tied].round(1)
    return truth, scores.astype(dtype), random.uniform(0.1, 3, rows)


def auc_by_pairs(truth, scores, weights=None):
    rows = list(zip(truth, np.asarray(scores).tolist(), np.ones(len(truth)) if weights is None else weights))
    positives, negatives = ([(s, Fraction(float(w))) for y, s, w in rows if y == side] for side in (1, 0))
    won = sum(a * b * (2 * (high > low) + (high == low)) for high, a in positives for low, b in negatives)
    return float(won / (2 * sum(a for _, a in positives) * sum(b for _, b in negatives)))


def step_table(truth, scores, weights=None):
    thresholds, step = np.unique(scores, return_inverse=True)
    weights = np.ones(len(truth)) if weights is None else weights
    tp, fp = (np.bincount(step, weights * (truth == side))[::-1].cumsum() for side in (1, 0))
    return thresholds[::-1], tp, fp


def regression_metrics(truth, prediction, weights=None):
    y, p = np.asarray(truth, np.float64), np.asarray(prediction, np.float64)
    w = np.ones(len(y)) if weights is None else np.asarray(weights, np.float64)

    def mean(values):
        return math.fsum(w * values) / math.fsum(w)

    def variance(values):
        return mean((values - mean(values)) ** 2)

    error = p - y
    return {
        "mse": mean(error**2),
        "rmse": math.sqrt(mean(error**2)),
        "mae": mean(abs(error)),
        "mape": mean(abs(error / y)),
        "mspe": mean((error / y) ** 2),
        "rmspe": math.sqrt(mean((error / y) ** 2)),
        "wape": mean(abs(error)) / mean(abs(y)),
        "r2": 1 - mean(error**2) / variance(y),
        "explained_variance": 1 - variance(error) / variance(y),
        "bias": mean(error),
        "max_error": abs(error[w > 0]).max(),
    }


def values_of(tally, names):
    return {name: getattr(tally, name) for name in names}

"""The weighted AUC against exact fractions, on weights and ties that a card's shortcuts could get wrong."""

from fractions import Fraction
from itertools import groupby

import numpy as np
import pytest

import gpueval as ge
from tests.oracles import NUMBER_TYPES, binary_rows, step_table

pytestmark = pytest.mark.usefixtures("backend")

ROWS = 9001  # on the stand-in, that makes many spans, each with two turns of its warp
FLOAT32 = np.finfo(np.float32)


def exact_auc(truth, scores, weights):
    rows = sorted(zip(scores.tolist(), truth.tolist(), map(Fraction, weights.tolist())))
    won = positives = negatives = Fraction(0)
    for _, tie in groupby(rows, key=lambda row: row[0]):
        of_class = [Fraction(0), Fraction(0)]
        for _, label, weight in tie:
            of_class[label] += weight
        won += of_class[1] * (negatives + of_class[0] / 2)
        negatives, positives = negatives + of_class[0], positives + of_class[1]
    return float(won / (positives * negatives))


def assert_exact(truth, scores, weights):
    tally = ge.sweep(truth, scores, sample_weight=weights)
    assert tally.roc_auc == pytest.approx(exact_auc(truth, scores, weights), rel=1e-12, abs=0)
    kept = weights > 0
    thresholds, tp, fp = step_table(truth[kept], scores[kept], weights[kept].astype(float))
    np.testing.assert_array_equal(tally.thresholds, thresholds)
    for ours, expected in ((tally.tp, tp), (tally.fp, fp)):
        np.testing.assert_allclose(ours, expected, rtol=1e-12)
        assert (np.diff(ours) >= 0).all()
    # The last step flags every row, so no rounding error may be left over as a row that is not flagged.
    assert tally.at(-np.inf).matrix[:, 0].tolist() == [0, 0]


WEIGHTS = {
    "near the largest": lambda u, y: FLOAT32.max * (1 - u / 2),
    "near the smallest": lambda u, y: FLOAT32.tiny * (0.5 + u),
    "denormals": lambda u, y: FLOAT32.smallest_subnormal * np.ceil(u * 9),
    "every exponent": lambda u, y: 2.0 ** (u * 276 - 149),
    "classes far apart": lambda u, y: np.where(y, 1e-42, 1e38) * (1 + u),
    "a few giants": lambda u, y: np.where(u < 0.002, 2.0**53, 1 + u),
    "zeros": lambda u, y: np.where(u < 0.3, 0, u),
    "all the same": lambda u, y: u * 0 + 0.1,
}


@pytest.mark.parametrize("kind", WEIGHTS)
def test_float32_weights_over_their_whole_range(kind):
    truth, scores, _ = binary_rows(ROWS)
    weights = WEIGHTS[kind](np.random.default_rng(1).random(ROWS), truth)
    assert_exact(truth, scores, weights.astype(np.float32))


@pytest.mark.parametrize("of_positives", [1e-300, 1e-62, 1e55, 1e300])
@pytest.mark.parametrize("of_negatives", [1e-300, 1e-62, 1e55, 1e300])
def test_float64_weights_whose_products_near_or_pass_the_limits(of_positives, of_negatives):
    truth, scores, weights = binary_rows(1500)
    assert_exact(truth, scores, weights * np.where(truth, of_positives, of_negatives))


SCORES = {
    "ties across many spans": lambda u, y: (u * 3 + y).round() - 2,
    "ties of about a span": lambda u, y: (u * 20 + y).round() - 9,
    "ties of about a lane": lambda u, y: (u * 1000 + y).round(),
    "one tie among distinct scores": lambda u, y: np.where(abs(u - 0.5) < 0.3, 0.5, u),
    "ties of one class": lambda u, y: (u * 3).round() + y / 2,
    "all negative": lambda u, y: y / 4 - u - 1,
    "zeros and denormals": lambda u, y: (u * 4 + y - 2).round() * 1.4e-45,
    "nearly all wrong": lambda u, y: u - 0.99 * y,
}


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("kind", SCORES)
def test_ties_count_half_wherever_they_lie(kind, dtype):
    truth, _, weights = binary_rows(ROWS)
    scores = SCORES[kind](np.random.default_rng(2).random(ROWS), truth).astype(np.float32)
    assert_exact(truth, scores, weights.astype(dtype))
    assert ge.sweep(truth, scores).roc_auc == exact_auc(truth, scores, np.ones(ROWS))


@pytest.mark.parametrize("dtype", NUMBER_TYPES)
def test_weights_of_every_type_with_all_their_bits(dtype):
    truth, scores, _ = binary_rows(700)
    weights = (
        np.random.default_rng(3).integers(0, 2 if dtype == "?" else 256, 700 * 8, "u1").view(dtype)[:700]
    )
    weights = np.where(
        (weights > 0) & (weights < 2.0**100 if dtype == "f8" else np.isfinite(weights)), weights, True
    )
    assert weights.dtype == dtype
    assert_exact(truth, (scores * 50).astype(np.int16), weights)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_plainest_models_get_round_numbers(dtype):
    truth, scores, weights = binary_rows(ROWS)

    def auc(scores):
        return ge.sweep(truth, scores.astype(np.float32), sample_weight=weights.astype(dtype)).roc_auc

    assert (auc(truth * 0), auc(truth), auc(-truth), auc(scores - 100 * truth)) == (0.5, 1, 0, 0)
    assert 1 - 1e-12 < auc(scores + 100 * truth) <= 1

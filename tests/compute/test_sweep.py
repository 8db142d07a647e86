import math
import pickle

import numpy as np
import pytest
from sklearn import metrics as sk

import gpueval as ge
from gpueval.backends.cpu import buckets
from gpueval.backends.cuda import ranking
from tests.oracles import EDGE_SIZES, NUMBER_TYPES, auc_by_pairs, binary_rows, close, step_table

pytestmark = pytest.mark.usefixtures("backend")


def assert_matches_table(truth, scores, weights=None):
    tally = ge.sweep(truth, scores, sample_weight=weights)
    thresholds, tp, fp = step_table(truth, scores, weights)
    np.testing.assert_array_equal(tally.thresholds, thresholds, strict=True)
    for ours, expected in ((tally.tp, tp), (tally.fp, fp)):
        np.testing.assert_allclose(ours, expected, rtol=0 if weights is None else 1e-12)
    tpr, fpr = np.r_[0, tp / tp[-1]], np.r_[0, fp / fp[-1]]
    assert tally.roc_auc == close(np.trapezoid(tpr, fpr))
    assert tally.ks == pytest.approx(abs(tpr - fpr).max(), rel=0, abs=1e-12)
    assert tally.average_precision == close(np.sum(np.diff(tpr) * tp / (tp + fp)))


@pytest.mark.parametrize(
    ("truth", "scores", "weights", "auc"),
    [
        ([0, 1, 0, 1, 0], [0.9, 0.8, 0.7, 0.6, 0.5], np.float32([2**24, 1, 1, 1, 1]), 1 / 11184812),
        ([0, 0, 1, 1], np.float32([20, 30, 40, 50]), None, 1),
        ([1, 0, 1, 0, 0], [0.8, 0.8, 0.4, 0.4, 0.1], None, 2 / 3),
        ([0, 1], [0.5, np.nextafter(0.5, 1)], None, 1),
        ([1, 0], [0.0, -0.0], None, 0.5),
        ([0, 1, 0], np.float32([1e-45, 3e-45, 0]), None, 1),
        ([0, 1], np.int64([2**62, 2**62 + 1]), None, 1),
        ([0, 1], np.uint64([2**64 - 2, 2**64 - 1]), None, 1),
        ([0, 1, 0], [1, 2, 3], [1e300, 1e-300, 1e300], 0.5),
    ],
    ids=["weights", "logits", "ties", "ulp", "signed zero", "denormals", "int64", "uint64", "vast weights"],
)
def test_hard_cases(truth, scores, weights, auc):
    assert ge.sweep(truth, scores, sample_weight=weights).roc_auc == close(auc, 1e-15)


def test_tied_scores_form_one_step_of_average_precision():
    assert ge.sweep([1, 0, 1, 0, 0], [0.8, 0.8, 0.4, 0.4, 0.1]).average_precision == 0.5


@pytest.mark.parametrize("seed", range(20))
def test_auc_is_the_share_of_pairs_won(seed):
    truth, scores, weights = binary_rows(3 + 4 * seed, seed, "f8" if seed % 2 else "f4")
    assert ge.sweep(truth, scores).roc_auc == auc_by_pairs(truth, scores)
    assert ge.sweep(truth, scores, sample_weight=weights).roc_auc == close(
        auc_by_pairs(truth, scores, weights)
    )


@pytest.mark.parametrize("rows", EDGE_SIZES)
def test_sizes_around_edges(rows):
    truth, scores, weights = binary_rows(rows, rows, "f4" if rows % 3 else "f8")
    assert_matches_table(truth, scores)
    assert_matches_table(truth, scores, weights)


SHAPES = {
    "uniform": lambda u: u,
    "all negative": lambda u: -1 - u,
    "100 distinct": lambda u: (u * 100).round(),
    "all equal": lambda u: u * 0 + 0.3,
    "sorted": np.sort,
    "one cluster": lambda u: 0.5 + u * 1e-4,
    "a cluster among wide scores": lambda u: np.where(u < 0.9, 0.5 + u * 1e-12, (u - 0.95) * 1e30),
    "every exponent": lambda u: 2.0 ** (u * 270 - 145),
}


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("shape", SHAPES)
def test_awkward_distributions(shape, dtype):
    truth, _, weights = binary_rows(70_001)
    scores = SHAPES[shape](np.random.default_rng(1).random(len(truth))).astype(dtype)
    assert_matches_table(truth, scores, weights if dtype == "f8" else None)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4", "i8", "u4", "u8"])
def test_clusters_within_clusters_in_many_buckets(monkeypatch, dtype):
    monkeypatch.setattr(buckets, "_BUCKET_ROWS", 64)
    truth, _, weights = binary_rows(9000)
    random, bits = np.random.default_rng(3), np.dtype(f"u{dtype[1]}")
    top = np.iinfo(bits).max
    centres = np.array([0, top // 5, top // 3, top // 2, top // 2 + 1, top - top // 3, top - 99, top], bits)
    for widths in ([0], [5], [0, 3, 12, 8 * bits.itemsize - 1]):
        spread = random.integers(0, top, 9000, bits) & (2 ** random.choice(widths, 9000).astype(bits) - 1)
        scores = (random.choice(centres, 9000) ^ spread).view(dtype)
        scores[~np.isfinite(scores)] = 0
        assert_matches_table(truth, scores, weights if len(widths) > 1 else None)


@pytest.mark.parametrize("dtype", NUMBER_TYPES)
def test_every_number_type_over_its_whole_range(dtype):
    truth, _, weights = binary_rows(700)
    scores = np.random.default_rng(2).integers(0, 2 if dtype == "?" else 256, 700 * 8, "u1").view(dtype)[:700]
    scores = np.where(np.isfinite(scores), scores, np.zeros_like(scores))
    assert_matches_table(truth.astype(dtype), scores)
    assert_matches_table(truth, scores, weights)


@pytest.mark.parametrize("weighted", [False, True])
def test_curves_and_partial_areas_match_scikit_learn(weighted):
    truth, scores, weights = binary_rows(5000, dtype="f8")
    options = {"sample_weight": weights if weighted else None}
    tally = ge.sweep(truth, scores, **options)
    for ours, theirs in zip(
        tally.roc_curve(), sk.roc_curve(truth, scores, drop_intermediate=False, **options)
    ):
        assert ours == close(theirs)
    precision, recall, thresholds = sk.precision_recall_curve(truth, scores, **options)
    for ours, theirs in zip(tally.precision_recall_curve(), (precision[:-1], recall[:-1], thresholds)):
        assert ours == close(theirs[::-1])
    assert tally.gini == close(2 * sk.roc_auc_score(truth, scores, **options) - 1)
    for limit in (1e-3, 0.1, 0.77, 1):
        assert tally.partial_auc(limit) == close(sk.roc_auc_score(truth, scores, max_fpr=limit, **options))


def test_the_gain_curve():
    curve = ge.sweep([1, 0, 1, 0], [4, 3, 3, 1]).gain_curve()
    assert curve.predicted_positive_rate.tolist() == [0, 0.25, 0.75, 1]
    assert (curve.tpr.tolist(), curve.thresholds.tolist()) == ([0, 0.5, 1, 1], [math.inf, 4, 3, 1])


def test_at_flags_scores_from_the_threshold_up():
    truth, scores, _ = binary_rows(500)
    thresholds = [-math.inf, 0.0, float(scores[7]), 0.5, math.inf]
    for threshold, tally in zip(thresholds, ge.sweep(truth, scores).at(thresholds), strict=True):
        assert tally.matrix.tolist() == sk.confusion_matrix(truth, scores >= threshold).tolist()


def test_the_paths_for_billions_of_rows_give_the_same(monkeypatch):
    monkeypatch.setattr(ranking, "MOST_ROWS_IN_32_BITS", 0)
    monkeypatch.setattr(ranking, "_FEWEST_SPLIT_STEPS", 0)
    assert_matches_table(*binary_rows(9000)[:2])


def test_one_class_is_a_valid_tally_with_no_auc():
    tally = ge.sweep([1, 1, 1], [0.2, 0.5, 0.7])
    assert tally.tp.tolist() == [1, 2, 3]
    with pytest.warns(ge.UndefinedMetricWarning, match="no row is negative"):
        assert math.isnan(tally.roc_auc)


def test_labels_1_and_2_need_pos_label():
    truth, scores = [1, 1, 2, 2], [0.1, 0.6, 0.4, 0.9]
    with pytest.raises(ge.InputError, match="pos_label: the labels are 1, 2"):
        ge.sweep(truth, scores)
    assert ge.sweep(truth, scores, pos_label=2).roc_auc == 0.75
    assert ge.sweep(list("aabb"), scores, pos_label="a").roc_auc == 0.25


def test_a_row_of_weight_zero_adds_no_threshold():
    assert ge.sweep([0, 1, 7], [1, 2, 3], sample_weight=[1, 1, 0]).thresholds.tolist() == [2, 1]


def test_a_sweep_owns_its_rows_and_pickles():
    truth, scores, _ = binary_rows(300)
    expected, tally = auc_by_pairs(truth, scores), ge.sweep(truth, scores)
    truth[:], scores[:] = 0, 0
    assert tally.roc_auc == pickle.loads(pickle.dumps(tally)).roc_auc == expected

import math

import numpy as np
import pytest

import gpueval as ge
from gpueval import metrics
from tests.metrics.differential import compare, compare_all, grid
from tests.oracles import binary_rows

pytestmark = pytest.mark.usefixtures("backend")

AVERAGES = ["micro", "macro", "weighted", "samples", None]
CURVES = grid(pos_label=[None, 0, 2, 9], drop_intermediate=[False, True])
LABELS = [None, [0, 1], [0, 1, 2, 3], [3, 2, 1, 0]]


def one_score_per_row():
    truth, scores, _ = binary_rows(70, dtype="f8")
    probabilities = (1 / (1 + np.exp(-scores))).round(1)
    return [
        (truth, scores),
        (truth == 1, probabilities),
        (truth + 1, probabilities[:, None]),
        (2.0 * truth - 1, (scores * 3).astype(int)),
        (truth * (scores < 0.5), scores),
        (np.arange(70) % 3, probabilities),
        ([1, 1, 1], [0.2, 0.5, 0.7]),
        ([0, 0, 0], [0.2, 0.5, 0.5]),
    ]


def one_score_per_class():
    random = np.random.default_rng(0)
    truth, votes = np.arange(48) % 4, random.integers(1, 5, (48, 4))
    truth[:9] = 0
    probabilities = votes / votes.sum(axis=1, keepdims=True)  # with ties
    return [
        (truth, probabilities),
        (np.array(list("abcd"))[truth], np.asfortranarray(probabilities)),
        (truth % 3, probabilities),
        (truth, probabilities / 2),
        (truth, probabilities * 9 - 1),
        (truth % 2, np.column_stack([probabilities[:, 0], 1 - probabilities[:, 0]])),
    ]


def multilabel():
    random = np.random.default_rng(0)
    truth, scores = random.random((12, 5)) < 0.5, random.integers(-2, 3, (12, 5)) / 2
    mixed = truth.copy()
    mixed[:, 0] = ~mixed[:, 1]  # no row has all labels or none
    truth[3], truth[:, 2] = False, False
    return [(mixed, scores), (mixed.astype(int), (scores * 2).astype("i1")), (truth, scores)]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("roc_auc_score", grid(max_fpr=[None, 0.3, 1, 0])),
        ("average_precision_score", grid(pos_label=[1, 0, 2])),
        ("roc_curve", CURVES),
        ("precision_recall_curve", CURVES),
        ("det_curve", CURVES),
        ("confusion_matrix_at_thresholds", grid(pos_label=[None, 2, 9])),
        ("log_loss", grid(normalize=[True, False], labels=LABELS[:3])),
        ("brier_score_loss", [*grid(pos_label=[None, 1]), *grid(scale_by_half=[True, False])]),
        ("top_k_accuracy_score", grid(k=[1, 2, 0], normalize=[True, False], labels=LABELS[:2])),
    ],
)
def test_one_score_per_row(name, options):
    compare_all(name, one_score_per_row(), options)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("roc_auc_score", [*grid(multi_class=["ovr", "ovo"], average=AVERAGES, labels=LABELS[::2]), {}]),
        (
            "roc_auc_score",
            [{"multi_class": "ovr", "labels": labels} for labels in LABELS]
            + grid(max_fpr=[0.5], multi_class=["ovr"]),
        ),
        ("average_precision_score", grid(average=AVERAGES)),
        ("log_loss", grid(normalize=[True, False], labels=LABELS)),
        ("brier_score_loss", grid(scale_by_half=["auto", True], labels=LABELS)),
        ("top_k_accuracy_score", grid(k=[1, 2, 4], labels=LABELS)),
    ],
)
def test_one_score_per_class(name, options):
    data_sets = one_score_per_class()
    compare_all(name, data_sets[:-1] if name == "top_k_accuracy_score" else data_sets, options)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("roc_auc_score", grid(average=AVERAGES, max_fpr=[None, 0.4])),
        ("average_precision_score", grid(average=AVERAGES)),
    ],
)
def test_multilabel(name, options):
    compare_all(name, multilabel(), options)


@pytest.mark.parametrize("name", ["roc_curve", "precision_recall_curve", "det_curve"])
@pytest.mark.parametrize("rows", [32_768, 32_769, 70_000])
def test_curves_of_several_pieces(name, rows):
    truth, scores, _ = binary_rows(rows, dtype="f8")
    assert compare(name, truth, scores.argsort().argsort(), drop_intermediate=True)


def test_text_labels():
    truth, scores = ["no", "yes", "no", "yes"], [0.1, 0.4, 0.5, 0.9]
    for name in ("roc_auc_score", "log_loss", "top_k_accuracy_score"):
        assert compare(name, truth, scores)
    for name in ("roc_curve", "average_precision_score", "brier_score_loss"):
        assert not compare(name, truth, scores)
        assert compare(name, truth, scores, pos_label="no")


def test_top_k_takes_two_columns_for_two_classes():
    assert metrics.top_k_accuracy_score([0, 1, 1], [[0.9, 0.1], [0.6, 0.4], [0.2, 0.8]], k=1) == 2 / 3


def test_auc():
    compare_all(
        "auc",
        [([0, 1, 1, 3], [1, -2, 5, 4]), ([3, 1, 0], [1, 2, 5]), ([0, 2, 1], [1, 1, 1]), ([1], [1])],
        [{}],
    )
    with pytest.raises(ge.InputError, match="y is NaN at row 1"):
        metrics.auc([0, 1], [0, math.nan])


@pytest.mark.parametrize("average", AVERAGES)
def test_a_bad_cell_of_a_matrix_is_named_by_its_row(average):
    truth, scores = multilabel()[0]
    scores[7, 3] = math.inf
    with pytest.raises(ge.InputError, match="y_score is infinite at row 7"):
        metrics.roc_auc_score(truth, scores, average=average)


@pytest.mark.parametrize("name", ["log_loss", "brier_score_loss"])
def test_a_one_hot_truth(name):
    truth, probabilities = one_score_per_class()[0]
    compare_all(name, [(np.eye(4)[truth], probabilities), ([[1, 0], [0, 1]], [[0.8, 0.2], [0.3, 0.7]])], [{}])
    with pytest.raises(ge.InputError, match="one class per row"):
        getattr(metrics, name)([[1, 1], [0, 1]], [[0.8, 0.2], [0.3, 0.7]])

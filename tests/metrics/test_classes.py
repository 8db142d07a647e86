import math
import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn import metrics as sk

import gpueval as ge
from gpueval import metrics
from tests.metrics.differential import compare, compare_all, grid, weightings
from tests.oracles import EDGE_SIZES, close

pytestmark = pytest.mark.usefixtures("backend")

AVERAGES = ["binary", "micro", "macro", "weighted", "samples", None]
LABELS = [None, [2, 0], [1, 7]]
PER_CLASS = [
    *grid(average=AVERAGES),
    *grid(average=AVERAGES, labels=LABELS[1:], zero_division=[1]),
    *grid(pos_label=[0, 2]),
    {"average": "macro", "pos_label": 2},
]
WITH_NAN = grid(average=AVERAGES, zero_division=[math.nan])
OPTIONS = {
    "accuracy_score": grid(normalize=[True, False]),
    "zero_one_loss": grid(normalize=[True, False]),
    "hamming_loss": [{}],
    "matthews_corrcoef": [{}],
    "balanced_accuracy_score": grid(adjusted=[False, True]),
    "confusion_matrix": grid(labels=[*LABELS, [9], []], normalize=[None, "true", "pred", "all"]),
    "multilabel_confusion_matrix": grid(labels=LABELS, samplewise=[False, True]),
    "cohen_kappa_score": [
        *grid(labels=LABELS, weights=[None, "linear", "quadratic"]),
        {"replace_undefined_by": 0.5},
    ],
    "precision_score": PER_CLASS[:6] + WITH_NAN,
    "recall_score": PER_CLASS[:6] + WITH_NAN,
    "f1_score": PER_CLASS,
    "jaccard_score": PER_CLASS,
    "fbeta_score": grid(beta=[0, 0.5, math.inf, -1], average=["binary", "macro"], zero_division=[0]),
    "precision_recall_fscore_support": [
        *grid(average=AVERAGES, beta=[2]),
        {"warn_for": (), "labels": [1, 7]},
    ],
    "classification_report": [
        *grid(labels=LABELS, output_dict=[True]),
        {"target_names": ["a", "b"], "output_dict": True},
    ],
}


def data_sets():
    random = np.random.default_rng(0)
    binary, classes = random.integers(0, 2, (2, 50)), random.integers(0, 4, (2, 50))
    classes[:, 0] = 9, 8  # one never predicted, one never true, and both weightless at times
    indicators = random.random((2, 50, 4)) < 0.4
    indicators[:, :, 3] = False
    return [
        tuple(binary),
        tuple(classes),
        (classes[0] * 1e6 - 3e6, classes[1] * 10**6 - 3 * 10**6),
        ([0, 0, 0], [0, 0, 0]),
        ([1, 1, 2], [2, 2, 2]),
        (indicators[0], np.asfortranarray(indicators[1], "f4")),
    ]


@pytest.mark.parametrize("name", OPTIONS)
def test_against_scikit_learn(name):
    compare_all(name, data_sets(), OPTIONS[name])


@pytest.mark.parametrize("name", OPTIONS)
def test_text_booleans_and_sparse_matrices(name):
    classes, indicators = data_sets()[1], data_sets()[-1]
    options = {"average": "macro"} if "average" in OPTIONS[name][0] else {}
    options |= {"beta": 2} if name == "fbeta_score" else {}
    assert compare(name, *(column.astype(str) for column in classes), **options)
    assert compare(name, *(column > 1 for column in classes), **options)
    compare(name, *(sparse.csr_array(matrix.astype(int)) for matrix in indicators), **options)
    for truth, prediction in [
        ([], []),
        ([0, 1], [0.2, 0.9]),
        (["a", "b"], [0, 1]),
        (indicators[0], classes[0]),
    ]:
        assert not compare(name, truth, prediction, **options)
    assert not compare(name, [0, 1], [0, 1], sample_weight=[0, 0], **options)


def test_the_report_is_the_same_text():
    assert compare("classification_report", [0, 1, 1], [0.0, 1.0, 0.0])
    assert compare("classification_report", [False, True, True], [0, 1, 0])
    for data in data_sets()[:3] + data_sets()[-1:]:
        assert compare("classification_report", *data, digits=4, zero_division=0)
    assert compare(
        "classification_report", [0, 1, 1], [0, 1, 0], target_names=["a very long class name", "b"]
    )
    assert compare("classification_report", [0, 1, 1], [0, 1, 0], sample_weight=[0.5, 1, 2])


def test_whole_weights_give_a_matrix_of_integers():
    for weights in weightings(50):
        ours, theirs = (m.confusion_matrix(*data_sets()[1], sample_weight=weights) for m in (metrics, sk))
        assert (ours.dtype, ours.flags.writeable) == (theirs.dtype, True)


@pytest.mark.parametrize("average", AVERAGES[1:])
def test_specificity_is_the_recall_of_the_absent_labels(average):
    truth, prediction = np.random.default_rng(1).random((2, 80, 9)) < 0.3
    expected = sk.recall_score(~truth, ~prediction, average=None if average == "weighted" else average)
    expected = np.average(expected, weights=truth.sum(axis=0)) if average == "weighted" else expected
    assert metrics.specificity_score(truth, prediction, average=average) == close(expected)
    assert metrics.specificity_score([0, 0, 0, 1], [0, 0, 1, 1]) == 2 / 3


@pytest.mark.parametrize(
    ("rows", "width"), [*((rows, 3) for rows in EDGE_SIZES[:24:2]), (3, 255), (70, 1025)]
)
def test_multilabel_sizes_around_edges(rows, width):
    matrices = np.random.default_rng(rows).integers(0, 2, (2, rows, width))
    assert compare("multilabel_confusion_matrix", *matrices, sample_weight=np.arange(rows) % 3)
    assert compare("f1_score", *matrices, average="samples", zero_division=0)


@pytest.mark.parametrize("stray", [2, -1, 0.5])
def test_a_matrix_must_hold_indicators(stray):
    with pytest.raises(ge.InputError, match="y_pred has several columns, so it must hold 0 and 1, but row 1"):
        metrics.hamming_loss([[0, 1], [1, 1]], [[0, 1], [1, stray]])


def test_many_classes_need_no_matrix():
    labels = np.arange(40_000) * 3
    metrics.f1_score(labels[:200], labels[:200], average="macro")  # compiles
    tracemalloc.start()
    values = metrics.f1_score(labels, labels, average="macro"), metrics.matthews_corrcoef(labels, labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert values == close((1, 1)) and peak < 2000 * len(labels)
    with pytest.raises(ge.InputError, match="scores may have been passed as labels"):
        metrics.confusion_matrix(labels, labels)
    assert metrics.confusion_matrix(labels, labels, labels=[3, 0]).tolist() == [[1, 0], [0, 1]]

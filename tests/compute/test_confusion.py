import math

import numpy as np
import pytest
from sklearn import metrics as sk

import gpueval as ge
from tests.oracles import EDGE_SIZES, NUMBER_TYPES, binary_rows, close, values_of

pytestmark = pytest.mark.usefixtures("backend")


def rows_of(tn, fp, fn, tp):
    return np.repeat([0, 0, 1, 1], [tn, fp, fn, tp]), np.repeat([0, 1, 0, 1], [tn, fp, fn, tp])


@pytest.mark.parametrize(
    ("counts", "accuracy", "precision", "recall"),
    [
        ((279, 121, 168, 432), 0.711, 0.781, 0.720),
        ((400, 11, 68, 21), 0.842, 0.656, 0.236),
        ((406, 5, 74, 15), 0.842, 0.750, 0.169),
        ((104, 10, 38, 15), 0.713, 0.600, 0.283),
        ((97, 17, 33, 20), 0.701, 0.541, 0.377),
    ],
)
def test_worked_classifiers(counts, accuracy, precision, recall):
    for tally in (ge.confusion(*rows_of(*counts)), ge.Confusion.from_matrix(np.reshape(counts, (2, 2)))):
        assert (tally.tn, tally.fp, tally.fn, tally.tp) == counts
        assert [round(v, 3) for v in (tally.accuracy, tally.precision, tally.recall)] == [
            accuracy,
            precision,
            recall,
        ]


def test_every_two_class_formula():
    expected = {
        "error_rate": 0.289,
        "sensitivity": 432 / 600,
        "specificity": 0.6975,
        "npv": 279 / 447,
        "fpr": 121 / 400,
        "fnr": 168 / 600,
        "f1": 864 / 1153,
        "jaccard": 432 / 721,
        "youden": 0.4175,
        "lift": 432 / 553 / 0.6,
        "predicted_positive_rate": 0.553,
        "majority_baseline": 0.6,
    }
    tally = ge.confusion(*rows_of(279, 121, 168, 432))
    assert values_of(tally, expected) == close(expected)
    assert tally.fbeta(2) == close(2160 / 2953)


def test_calling_everyone_solvent_only_meets_the_baseline():
    tally = ge.confusion(*rows_of(98, 0, 2, 0))
    assert tally.accuracy == tally.majority_baseline == 0.98


@pytest.mark.parametrize("rows", EDGE_SIZES)
def test_sizes_around_edges(rows):
    truth, prediction, weights = np.random.default_rng(rows).integers(1, 6, (3, rows))
    for w in (None, weights / 4):
        expected = sk.confusion_matrix(truth, prediction, sample_weight=w)
        assert ge.confusion(truth, prediction, sample_weight=w).matrix.tolist() == expected.tolist()
    truth, scores, weights = binary_rows(rows)
    for w in (None, weights):
        expected = sk.confusion_matrix(truth, scores >= 0.5, sample_weight=w)
        assert ge.confusion(truth, scores, threshold=0.5, sample_weight=w).matrix == close(expected)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "labels",
    [
        range(3),
        range(40),
        range(300),
        range(1500),
        [-7, 0, 2**40],
        [2**63 + 1, 2**63 + 2, 3],
        ["b", "a", "é"],
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore::gpueval.UndefinedMetricWarning", "ignore::UserWarning")
def test_multiclass_metrics_match_scikit_learn(labels, weighted):
    random, labels = np.random.default_rng(0), sorted(labels)
    codes = np.r_[np.arange(len(labels)), random.integers(0, len(labels), 4000)]
    guesses = np.where(random.random(len(codes)) < 0.6, codes, random.permutation(codes))
    weights = random.uniform(0.1, 2, len(codes)) if weighted else None
    names = np.array(labels, np.uint64 if labels[-1] == 2**63 + 2 else None)
    tally = ge.confusion(names[codes], names[guesses], sample_weight=weights)

    def reference(function, **options):
        return close(function(codes, guesses, sample_weight=weights, **options))

    assert tally.labels.tolist() == labels
    np.testing.assert_allclose(
        tally.matrix, sk.confusion_matrix(codes, guesses, sample_weight=weights), 1e-12
    )
    assert tally.balanced_accuracy == reference(sk.balanced_accuracy_score)
    assert tally.mcc == reference(sk.matthews_corrcoef)
    assert tally.kappa == reference(sk.cohen_kappa_score)
    for name in ("precision", "recall", "f1", "jaccard"):
        function = getattr(sk, f"{name}_score")
        for average in ("macro", "micro", "weighted"):
            assert getattr(tally, f"{name}_{average}") == reference(function, average=average)
        assert getattr(tally.for_class(labels[1]), name) == reference(function, labels=[1], average="macro")
    (tn, fp), _ = sk.multilabel_confusion_matrix(codes, guesses, sample_weight=weights).transpose(1, 2, 0)
    assert tally.specificity_macro == close(np.mean(tn / (tn + fp)))


@pytest.mark.parametrize("dtype", NUMBER_TYPES)
def test_every_number_type_as_labels_and_scores(dtype):
    truth, prediction = (column.astype(dtype) for column in rows_of(5, 3, 2, 7))
    assert ge.confusion(truth, prediction).matrix.tolist() == [[5, 3], [2, 7]]
    assert ge.confusion(truth, prediction, threshold=0.5).matrix.tolist() == [[5, 3], [2, 7]]
    assert ge.confusion(truth, prediction, threshold=math.inf).matrix.tolist() == [[8, 0], [9, 0]]
    assert ge.confusion(truth, prediction, threshold=-math.inf).matrix.tolist() == [[0, 8], [0, 9]]


def test_one_crowded_cell():
    assert ge.confusion(*rows_of(99_000, 300, 300, 400)).matrix.tolist() == [[99_000, 300], [300, 400]]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("classes", [3, 32, 33])
def test_counts_per_class_of_long_columns(classes, weighted):
    """On the CPU, up to 32 classes of this many rows are counted through their matrix."""
    random = np.random.default_rng(classes)
    truth, predicted = random.integers(-2, classes - 2, (2, 70_000))
    weights = random.random(70_000) if weighted else None
    ours, theirs = (
        library.multilabel_confusion_matrix(truth, predicted, sample_weight=weights)
        for library in (ge.metrics, sk)
    )
    assert ours == close(theirs)


def test_products_of_counts_do_not_overflow():
    assert ge.confusion(*rows_of(60_000, 20_000, 20_000, 60_000)).mcc == 0.5
    for scale in (10**9, 1e200, 1e-200):
        huge = ge.Confusion.from_matrix(np.array([[6, 2], [2, 6]]) * scale)
        assert (huge.mcc, huge.kappa, huge.youden) == close((0.5, 0.5, 0.5))


def test_f1_without_a_true_positive_is_zero():
    assert ge.confusion([1, 1, 0, 0], [0, 0, 1, 0]).f1 == 0


@pytest.mark.parametrize("threshold", [0.9, np.float64(0.9), np.float32(0.9)])
def test_the_threshold_is_rounded_to_the_scores_type(threshold):
    assert ge.confusion([1, 0], np.float32([0.3, 0.9]), threshold=threshold).fp == 1
    assert ge.sweep([1, 0], np.float32([0.3, 0.9])).at(threshold).fp == 1


def test_labels_fix_the_order_and_keep_absent_classes():
    tally = ge.confusion(["a", "b", "b"], ["a", "a", "b"], labels=["c", "b", "a"])
    assert tally.matrix.tolist() == [[0, 0, 0], [0, 1, 1], [0, 0, 1]]
    with pytest.warns(ge.UndefinedMetricWarning, match="class 'c' is left out"):
        assert tally.recall_macro == 0.75


@pytest.mark.parametrize("labels", [[0, 1], [-1, 1], [False, True], [0.0, 1.0]])
def test_the_default_positive_class(labels):
    truth, prediction = (np.array(labels)[column] for column in rows_of(4, 3, 2, 1))
    assert ge.confusion(truth, prediction).tp == 1


def test_other_labels_need_pos_label_only_when_a_value_depends_on_it():
    tally = ge.confusion(["no", "yes"], ["yes", "yes"])
    assert tally.accuracy == 0.5
    with pytest.raises(ge.InputError, match="pos_label: the labels are 'no', 'yes'"):
        _ = tally.recall
    assert ge.confusion(["no", "yes"], ["yes", "yes"], pos_label="no").recall == 0


@pytest.mark.parametrize(
    ("truth", "prediction", "options", "message"),
    [
        ([0, 1, 2], [0, 1, 1], {"labels": [0, 1]}, "y_true has labels outside .* row 2: 2"),
        (["a", "b"], ["a", "b"], {"pos_label": "c"}, "'c' is not one of the labels"),
        ([0, 1], [0, 0.5], {}, "y_pred must hold class labels, but row 1"),
        (["a", "b"], [0, 1], {}, "mix text and numbers"),
        ([0, 1, 2], [0.1, 0.2, 0.3], {"threshold": 0.5}, "two classes"),
        ([0, 1], [0.1, 0.2], {"threshold": math.nan}, "threshold must be a number"),
        (np.arange(30_001), np.arange(30_001), {}, "scores may have been passed as labels"),
    ],
)
def test_bad_labels_are_refused(truth, prediction, options, message):
    with pytest.raises(ge.InputError, match=message):
        ge.confusion(truth, prediction, **options)

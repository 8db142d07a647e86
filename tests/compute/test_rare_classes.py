"""The shortcuts for rare classes give what a full sort gives."""

import numpy as np
import pytest
from sklearn import metrics as reference

import gpueval as ge
from gpueval.backends.cpu import ranking, rare_positives
from tests.oracles import close

ROWS = 6000
RANKING = ["roc_auc", "average_precision", "ks", "gini", "partial_auc(0.1)"]
SCORES = {
    "float32": lambda random, truth: (random.normal(size=ROWS) + truth).astype("f4"),
    "ties": lambda random, truth: (random.normal(size=ROWS) + truth).round(1),
    "reversed": lambda random, truth: (random.normal(size=ROWS) - 5 * truth).astype("f2"),
    "perfect": lambda random, truth: random.random(ROWS) + truth,
    "all equal": lambda random, truth: np.zeros(ROWS),
    "a cluster and an outlier": lambda random, truth: np.r_[1e30, 0.5 + 1e-12 * random.random(ROWS - 1)],
    "the ends of int64": lambda random, truth: random.choice([-(2**63), -1, 0, 2**63 - 1], ROWS),
    "bytes": lambda random, truth: random.integers(0, 256, ROWS).astype("u1"),
}


@pytest.fixture
def shortcuts(monkeypatch):
    """Lets few rows take the CPU's shortcut, and lists whether each try did."""
    taken = []

    def noting(*arguments):
        taken.append(found := rare_positives.rank_rare_positives(*arguments))
        return found

    monkeypatch.setattr(rare_positives, "FEWEST_ROWS", 1000)
    monkeypatch.setattr(ranking, "rank_rare_positives", noting)
    return taken


def rare_case(kind):
    random = np.random.default_rng(0)
    truth = (random.random(ROWS) < 0.005).astype(int)
    truth[0] = 1
    return truth, SCORES[kind](random, truth)


@pytest.mark.parametrize("kind", SCORES)
def test_ranking_metrics_of_rare_positives(backend, shortcuts, kind):
    truth, scores = rare_case(kind)
    full = ge.sweep(truth, scores)
    expected = [full.roc_auc, full.average_precision, full.ks, full.gini, full.partial_auc(0.1)]
    assert list(ge.evaluate(truth, scores, metrics=RANKING).to_dict().values()) == close(expected)
    assert ge.metrics.roc_auc_score(truth, scores) == full.roc_auc
    assert ge.metrics.average_precision_score(2 * truth - 1, scores) == close(full.average_precision)
    assert len(list(filter(None, shortcuts))) == (3 if backend == "cpu" else 0)


@pytest.mark.parametrize("kind", SCORES)
def test_best_thresholds_of_rare_positives(shortcuts, kind):
    truth, scores = rare_case(kind)
    full = ge.sweep(truth, scores)
    names = "f1", "fbeta(2)", "jaccard", "youden", "accuracy", "balanced_accuracy", "precision"
    quick = [{"objective": name} for name in names] + [{"objective": "cost", "fp_cost": 1, "fn_cost": 300}]
    # A negative's score may win these.
    slow = [{"objective": "cost", "fp_cost": -1}, {"objective": "fpr"}, {"at_least": {"fpr": 0.5}}]
    for options in quick + slow:
        found, expected = ge.best_threshold(truth, scores, **options), full.best(**options)
        assert found[:2] == expected[:2]
        assert found.confusion.matrix.tolist() == expected.confusion.matrix.tolist()
    assert len(list(filter(None, shortcuts))) == len(quick)


def test_rare_positives_among_bad_rows(to_gpu, shortcuts):
    truth, scores = rare_case("ties")
    scores[[0, 77, 5000]] = np.nan
    with pytest.raises(ge.InputError, match="NaN at row 0"):
        ge.evaluate(truth, scores, metrics="roc_auc", backend="cpu")
    kept = ~np.isnan(scores)
    report = ge.evaluate(truth, scores, metrics=RANKING, missing="drop", backend="both")
    assert report.value("roc_auc") == close(reference.roc_auc_score(truth[kept], scores[kept]))
    assert shortcuts[-1]
    truth[4000] = 2
    with pytest.raises(ge.InputError, match="two classes, but y_true has 0, 1, 2"):
        ge.evaluate(truth, scores, metrics="roc_auc", task="binary", missing="drop", backend="cpu")


@pytest.mark.parametrize("labels", [(0, 1), (-1, 1), (1, 2), (-3, 0), (0.0, 1.0), (False, True)])
def test_the_greater_label_is_positive(backend, labels):
    codes = np.r_[np.zeros(300, int), np.arange(100) % 2]
    scores = np.random.default_rng(0).random(400)
    assert ge.metrics.roc_auc_score(np.array(labels)[codes], scores) == close(
        reference.roc_auc_score(codes, scores)
    )


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("average", ["macro", "weighted", None])
def test_many_classes_against_the_rest(backend, dtype, average):
    random = np.random.default_rng(1)
    truth = np.r_[np.arange(37), random.integers(0, 37, 300), np.zeros(600, int)]
    counts = random.multinomial(64, np.full(37, 1 / 37), len(truth))  # so that scores tie, and sum to 1
    found = ge.metrics.roc_auc_score(truth, (counts / 64).astype(dtype), multi_class="ovr", average=average)
    assert found == close(reference.roc_auc_score(truth, counts / 64, multi_class="ovr", average=average))


@pytest.mark.parametrize("dtype", ["f4", "i8", "u1"])
def test_many_classes_with_absent_ones_and_ignored_rows(backend, dtype):
    random = np.random.default_rng(2)
    truth, scores = random.integers(0, 18, (3, 150)), random.integers(0, 256, (3, 20, 150)).astype(dtype)
    truth[:, ::9] = 255
    if dtype == "i8":  # the lowest integer has the highest key
        scores[scores < 30] = -(2**63)
    report = ge.evaluate(
        truth, scores, class_axis=1, ignore_label=255, metrics=["roc_auc", "gini"], per_class=True
    )
    kept = truth != 255
    areas = [ge.sweep(truth[kept] == code, scores[:, code][kept]).roc_auc for code in range(18)]
    assert [report.value("roc_auc", label=code) for code in range(18)] == areas
    assert report.value("gini") == close(2 * np.mean(areas) - 1)
    assert "2 classes (18, 19) are left out" in report.to_records()[0]["note"]


def test_many_classes_take_few_launches(stand_in):
    random = np.random.default_rng(3)
    truth, scores = np.arange(400) % 100, random.dirichlet(np.ones(100), 400)
    for _ in range(2):  # the first call also checks the kernels
        stand_in.reset_counts()
        ge.metrics.roc_auc_score(truth, scores, multi_class="ovr", backend="cuda")
    assert len(stand_in.launches) <= 15 and stand_in.sorted_rows == 2 * 400

"""Every function of `gpueval.metrics` against scikit-learn's, on the CPU."""

from functools import lru_cache

import numpy as np
import pytest
from sklearn import metrics as sk

from benchmarks import data
from gpueval import metrics

ROWS = 10_000_000


def regression(rows):
    return [abs(column) for column in data.measured(np, rows)]


def outputs(rows):
    return [column.reshape(-1, 20) for column in regression(rows)]


def classes(rows):
    return data.labelled(np, rows)


def binary(rows):
    return [column % 2 for column in classes(rows)]


def multilabel(rows):
    return [column.reshape(-1, 5) for column in binary(rows)]


def scores(rows):
    return data.scored(np, rows)


def label_scores(rows):
    return [column.reshape(-1, 5) for column in scores(rows)]


def probabilities(rows):
    random = np.random.default_rng(0)
    return random.integers(0, 3, rows), random.dirichlet(np.ones(3), rows)


def curve(rows):
    return np.linspace(0, 1, rows), regression(rows)[0]


MACRO = {"average": "macro"}
REGRESSION = [name for name in metrics.__all__ if getattr(metrics, name).__module__.endswith("regression")]
OF_SCORES = "roc_auc_score average_precision_score roc_curve precision_recall_curve det_curve"
OF_CLASSES = (
    "confusion_matrix multilabel_confusion_matrix accuracy_score balanced_accuracy_score zero_one_loss"
)
CASES = [
    *((name, regression, {}) for name in REGRESSION),
    ("mean_squared_error", outputs, {}),
    ("auc", curve, {}),
    *(
        (name, classes, {})
        for name in f"{OF_CLASSES} hamming_loss matthews_corrcoef cohen_kappa_score".split()
    ),
    *((f"{name}_score", classes, MACRO) for name in ("precision", "recall", "f1", "jaccard")),
    ("fbeta_score", classes, MACRO | {"beta": 2}),
    ("precision_recall_fscore_support", classes, {}),
    ("classification_report", classes, {}),
    ("f1_score", binary, {}),
    ("f1_score", multilabel, MACRO),
    ("accuracy_score", multilabel, {}),
    *(
        (name, scores, {})
        for name in f"{OF_SCORES} confusion_matrix_at_thresholds log_loss brier_score_loss".split()
    ),
    ("roc_auc_score", label_scores, {"average": "micro"}),
    *(("roc_auc_score", probabilities, {"multi_class": kind}) for kind in ("ovr", "ovo")),
    *((name, probabilities, {}) for name in ("top_k_accuracy_score", "log_loss")),
]


@lru_cache(maxsize=1)
def _made(make, rows):
    return make(rows)


def _digest(result):
    """A number that depends on the result, at no cost to the timing."""
    if isinstance(result, str):
        return sum(result.encode())
    parts = [np.atleast_1d(part) for part in (result if isinstance(result, tuple) else [result])]
    return sum(len(part) + float(part[len(part) // 2].sum()) for part in parts)


def _race(race, title, name, columns, options, rounds):
    calls = {
        "gpueval": lambda: _digest(getattr(metrics, name)(*columns, backend="cpu", **options)),
        "scikit-learn": lambda: _digest(getattr(sk, name)(*columns, **options)),
    }
    race(title, calls, rounds, tolerance=1e-6)  # scikit-learn sums float32 losses in float32


@pytest.mark.contenders("gpueval", "scikit-learn")
@pytest.mark.parametrize(("name", "make", "options"), CASES)
def test_ten_million(race, contender, name, make, options):
    title = " ".join([f"`{name}` of", make.__name__.replace("_", " "), *map(str, options.values())])
    _race(race, title, name, _made(make, ROWS), options, 5 if contender == "gpueval" else 2)


@pytest.mark.contenders("gpueval", "scikit-learn")
@pytest.mark.parametrize(("name", "make"), [("roc_auc_score", scores), ("f1_score", binary)])
def test_a_thousand(race, name, make):
    _race(race, f"`{name}` of 1,000 rows", name, make(1000), {}, 200)

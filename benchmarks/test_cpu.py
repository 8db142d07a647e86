"""The other main calls on the CPU, against scikit-learn and against only reading the inputs."""

import numpy as np
import pytest
from sklearn import metrics as sk

import gpueval as ge
from benchmarks import data
from benchmarks.peers import threaded_read
from gpueval import metrics

pytestmark = pytest.mark.usefixtures("on_the_cpu")

ROWS = 10_000_000


@pytest.mark.contenders("gpueval", "scikit-learn")
@pytest.mark.parametrize(("dtype", "weighted"), [("float64", False), ("float32", True)])
def test_auc(race, dtype, weighted):
    truth, scores = data.scored(np, ROWS, dtype)
    options = {"sample_weight": np.linspace(1, 2, ROWS) if weighted else None}
    calls = {
        "gpueval": lambda: metrics.roc_auc_score(truth, scores, **options),
        "scikit-learn": lambda: sk.roc_auc_score(truth, scores, **options),
    }
    race(f"AUC, {dtype}{', weighted' * weighted}", calls)


@pytest.mark.contenders("gpueval", "metrics.roc_auc_score", "scikit-learn")
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_auc_through_evaluate(race, dtype):
    columns = data.scored(np, ROWS, dtype)
    calls = {
        "gpueval": lambda: ge.evaluate(*columns, metrics="roc_auc").value("roc_auc"),
        "metrics.roc_auc_score": lambda: metrics.roc_auc_score(*columns),
        "scikit-learn": lambda: sk.roc_auc_score(*columns),
    }
    race(f"AUC through `evaluate`, {dtype}", calls)


@pytest.mark.contenders("gpueval", "scikit-learn", "floor")
def test_confusion(race):
    labels = data.labelled(np, ROWS)
    calls = {
        "gpueval": lambda: ge.confusion(*labels).matrix[1, 2],
        "scikit-learn": lambda: sk.confusion_matrix(*labels)[1, 2],
        "floor": lambda: threaded_read(*labels),
    }
    race("`confusion`, 10 classes, int64", calls)


@pytest.mark.contenders("gpueval", "scikit-learn", "floor")
def test_errors(race):
    values = data.measured(np, ROWS)
    calls = {
        "gpueval": lambda: ge.errors(*values).r2,
        "scikit-learn": lambda: sk.r2_score(*values),
        "floor": lambda: threaded_read(*values),
    }
    race("`errors`, float64 (scikit-learn: R² alone)", calls)


@pytest.mark.contenders("10M rows", "100M rows")
@pytest.mark.parametrize(("call", "make"), [(ge.confusion, data.labelled), (ge.errors, data.measured)])
def test_ten_times_the_rows(race, contender, call, make):
    columns = [np.tile(column, 10 if contender == "100M rows" else 1) for column in make(np, ROWS)]

    def run():
        assert call(*columns).rows == len(columns[0])

    race(f"growth of `{call.__name__}`", {contender: run})


@pytest.mark.contenders("10M rows", "100M rows")
@pytest.mark.parametrize("call", [metrics.roc_auc_score, ge.best_threshold])
def test_ten_times_the_scores(race, contender, call):
    """Fresh rows, since repeated ones would be ties, which are less work."""
    columns = data.scored(np, ROWS * (10 if contender == "100M rows" else 1))

    def run():
        result = call(*columns)
        assert 0 < getattr(result, "value", result) < 1

    race(f"growth of `{call.__name__}`", {contender: run})

"""The CPU against scikit-learn, and against only reading the inputs."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn import metrics as sk

import gpueval as ge
from benchmarks import data
from gpueval.settings import usable_cores

ROWS = 10_000_000
_pool = ThreadPoolExecutor(usable_cores())


@pytest.fixture(autouse=True)
def _on_the_cpu():
    with ge.config(backend="cpu"):
        yield


def threaded_sum(*arrays):
    list(_pool.map(np.sum, [part for array in arrays for part in np.array_split(array, usable_cores())]))


def auc(truth, scores, **options):
    return ge.evaluate(truth, scores, metrics="roc_auc", **options).value("roc_auc")


@pytest.mark.contenders("gpueval", "scikit-learn")
@pytest.mark.parametrize(("dtype", "weighted"), [("float32", False), ("float64", False), ("float32", True)])
def test_auc(race, dtype, weighted):
    truth, scores = data.scored(np, ROWS, dtype)
    options = {"sample_weight": np.linspace(1, 2, ROWS) if weighted else None}
    calls = {
        "gpueval": lambda: auc(truth, scores, **options),
        "scikit-learn": lambda: sk.roc_auc_score(truth, scores, **options),
    }
    race(f"AUC, {dtype}{', weighted' * weighted}", calls)


@pytest.mark.contenders("gpueval", "scikit-learn", "threaded sum")
def test_confusion(race):
    labels = data.labelled(np, ROWS)
    calls = {
        "gpueval": lambda: ge.confusion(*labels).matrix[1, 2],
        "scikit-learn": lambda: sk.confusion_matrix(*labels)[1, 2],
        "threaded sum": lambda: threaded_sum(*labels),
    }
    race("confusion, 10 classes, int64", calls)


@pytest.mark.contenders("gpueval", "scikit-learn", "threaded sum")
def test_errors(race):
    values = data.measured(np, ROWS)
    calls = {
        "gpueval": lambda: ge.errors(*values).r2,
        "scikit-learn": lambda: sk.r2_score(*values),
        "threaded sum": lambda: threaded_sum(*values),
    }
    race("errors, float64 (scikit-learn: R² alone)", calls)


@pytest.mark.contenders("10M", "100M")
@pytest.mark.parametrize(
    ("call", "make"), [(auc, data.scored), (ge.confusion, data.labelled), (ge.errors, data.measured)]
)
def test_ten_times_the_rows(race, contender, call, make):
    columns = [np.concatenate([column] * (10 if contender == "100M" else 1)) for column in make(np, ROWS)]
    if call is auc and contender == "100M":
        columns[1] += np.repeat(np.arange(10, dtype="float32") * 1e-3, ROWS)  # or every score ties ten times

    def run():
        call(*columns)

    race(f"growth of {call.__name__}", {contender: run})

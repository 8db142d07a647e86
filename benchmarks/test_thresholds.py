"""`best_thresholds` and the metrics at one point of a curve, beside `evaluate`'s AUC of the same rows."""

from functools import lru_cache

import numpy as np
import pytest

import gpueval as ge
from benchmarks import data

pytestmark = pytest.mark.usefixtures("on_the_cpu")
ROWS = 10**7
SEARCHES = {
    "best F1": {},
    "best recall at 90% precision": {"objective": "recall", "at_least": {"precision": 0.9}},
}


@lru_cache(maxsize=1)
def _arguments(segments):
    truth, scores = data.scored(np, ROWS)
    random = np.random.default_rng(1)
    models = {f"noise {noise}": scores + noise * random.random(ROWS, np.float32) for noise in (0, 0.1, 0.3)}
    return {
        "y_true": truth,
        "predictions": models,
        "by": random.integers(0, segments, ROWS) if segments else None,
    }


def _discarding(function, **arguments):
    """The contenders compute different things, so their values cannot be compared."""

    def call():
        function(**arguments)

    return call


@pytest.mark.contenders("AUC", *SEARCHES)
@pytest.mark.parametrize("segments", [0, 100, 10_000])
def test_best_thresholds(race, contender, segments):
    arguments = _arguments(segments)
    calls = {name: _discarding(ge.best_thresholds, **arguments, **SEARCHES[name]) for name in SEARCHES}
    calls["AUC"] = _discarding(ge.evaluate, **arguments, metrics="roc_auc")
    race(f"3 models, {f'{segments:,}' if segments else 'no'} segments", calls, rounds=3)


@pytest.mark.contenders("roc_auc", "precision_at_k(1000)", "recall_at_fpr(0.01)")
def test_points_of_a_curve(race, contender):
    call = _discarding(ge.evaluate, **_arguments(0), metrics=contender)
    race("`evaluate` of 3 models", {contender: call}, rounds=3)

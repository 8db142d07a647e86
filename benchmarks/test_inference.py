"""Intervals and paired tests, on the CPU."""

import numpy as np
import pytest

import gpueval as ge
from benchmarks import data

pytestmark = pytest.mark.usefixtures("on_the_cpu")


def bootstrap_auc(truth, scores):
    return ge.evaluate(truth, scores, metrics="roc_auc", ci=0.95, method="bootstrap").to_records()[0]["lower"]


def two_models(rows):
    truth, scores = data.scored(np, rows, "float64")
    return truth, {"a": scores, "b": scores + np.random.default_rng(1).normal(0, 0.01, rows)}


@pytest.mark.contenders("gpueval", "rapidstats")
def test_bootstrap(race, contender):
    truth, scores = data.scored(np, 200_000)
    calls = {
        "gpueval": lambda: bootstrap_auc(truth, scores),
        "rapidstats": lambda: (
            pytest.importorskip("rapidstats").Bootstrap(1000, seed=0).roc_auc(truth == 1, scores)[0]
        ),
    }
    # The two draw different resamples.
    race(
        "1,000 resamples of AUC, 200,000 rows",
        calls,
        rounds=5 if contender == "gpueval" else 2,
        tolerance=5e-4,
    )


@pytest.mark.contenders("gpueval", "MLstatkit")
def test_delong(race):
    truth, models = two_models(1_000_000)
    calls = {
        "gpueval": lambda: ge.compare(truth, models).to_records()[0]["statistic"],
        "MLstatkit": lambda: -pytest.importorskip("MLstatkit").Delong_test(truth, *models.values())[0],
    }
    race("paired DeLong test, 1M rows", calls, tolerance=1e-6)


@pytest.mark.contenders("200,000 rows", "2M rows")
def test_growth_of_the_bootstrap(race, contender):
    rows = data.scored(np, 2_000_000 if contender == "2M rows" else 200_000)
    race("growth of the bootstrap", {contender: lambda: bootstrap_auc(*rows) and None}, rounds=3)


@pytest.mark.contenders("1M rows", "10M rows")
def test_growth_of_delong(race, contender):
    rows = two_models(10_000_000 if contender == "10M rows" else 1_000_000)
    race("growth of the DeLong test", {contender: lambda: ge.compare(*rows) and None})

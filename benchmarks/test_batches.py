"""Threshold searches and models by segment, on the CPU."""

import tracemalloc

import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn import metrics as sk

import gpueval as ge
from benchmarks import data

pytestmark = pytest.mark.usefixtures("on_the_cpu")

ROWS = 10_000_000


@pytest.mark.contenders("gpueval", "scikit-learn")
def test_best_f1(race):
    truth, scores = data.scored(np, ROWS)

    def by_argmax():
        _, fp, fn, tp, thresholds = sk.confusion_matrix_at_thresholds(truth, scores)
        return thresholds[np.argmax(2 * tp / (2 * tp + fp + fn))]

    race(
        "best F1", {"gpueval": lambda: ge.best_threshold(truth, scores).threshold, "scikit-learn": by_argmax}
    )


SEGMENTS = {"no segments": None, "1,000 segments": 1000, "100,000 segments": 100_000}


@pytest.mark.contenders(*SEGMENTS)
def test_auc_by_segment(race, contender):
    truth, scores = data.scored(np, ROWS)
    by = SEGMENTS[contender] and np.random.default_rng(1).integers(0, SEGMENTS[contender], ROWS)

    def run():
        return ge.evaluate(truth, scores, metrics="roc_auc", by=by)

    if by is not None:
        expected = sk.roc_auc_score(truth[by == 7], scores[by == 7])
        assert run().value("roc_auc", group=7) == pytest.approx(expected, rel=1e-12)
    race("AUC by number of segments", {contender: lambda: run().value("roc_auc")})


@pytest.mark.contenders("10M rows", "100M rows")
def test_segments_of_ten_times_the_rows(race, contender):
    rows = ROWS * (10 if contender == "100M rows" else 1)
    random = np.random.default_rng(0)
    truth, scores, by = (
        random.integers(0, 2, rows, "u1"),
        random.random(rows, "f4"),
        random.integers(0, 1000, rows, "i2"),
    )

    def run():
        ge.evaluate(truth, scores, metrics="roc_auc", by=by)

    race("growth of AUC by 1,000 segments", {contender: run}, rounds=3)


def credit_job(models):
    """Returns the job, and a call of scikit-learn's AUC on its first model."""
    (truth, scores), random = data.scored(np, ROWS), np.random.default_rng(1)
    candidates = {f"model {n}": 0.9 * scores + 0.1 * random.random(ROWS, "f4") for n in range(models)}
    segment, weights, exposure = (
        random.integers(0, 10, ROWS),
        random.uniform(1, 2, ROWS),
        random.lognormal(5, 1, ROWS),
    )

    def job():
        report = ge.evaluate(truth, candidates, by=segment, sample_weight=weights)
        cap, costs = {"predicted_positive_rate": 0.1}, {"fp_cost": 50, "fn_cost": exposure}
        for own in candidates.values():
            cut = ge.best_threshold(truth, own, "cost", at_most=cap, sample_weight=weights, **costs)
            assert 0.09 < cut.confusion.predicted_positive_rate <= 0.1
        return report.value("roc_auc", model="model 0")

    return job, lambda: sk.roc_auc_score(truth, candidates["model 0"], sample_weight=weights)


@pytest.mark.contenders("the whole job", "one roc_auc_score")
def test_twenty_models(race):
    race(
        "20 models, 10 segments, cheapest thresholds",
        dict(zip(["the whole job", "one roc_auc_score"], credit_job(20))),
        rounds=2,
    )


@pytest.mark.parametrize("models", [2, 20])
def test_memory_by_number_of_models(record, models):
    job, _ = credit_job(models)
    tracemalloc.start()
    assert job() > 0.8
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    record(f"memory of that job with {models} models", f"{peak / ROWS:.1f} extra bytes a row")


@pytest.mark.contenders("10M points", "100M points")
def test_plotting_a_long_curve(race, contender):
    rows = data.scored(np, ROWS * (10 if contender == "100M points" else 1), "float64")

    def run():
        assert len(ge.sweep(*rows).plot(ax=Figure().subplots()).lines[0].get_xdata()) < 10_000

    race("a sweep and its ROC plot", {contender: run}, rounds=2)

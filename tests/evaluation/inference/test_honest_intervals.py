"""An interval contains its value, and covers what it says or carries a note."""

import numpy as np
import pytest
from scipy import optimize, stats

import gpueval as ge
from tests.oracles import close
from tests.registry import KINDS, awkward_case


@pytest.mark.parametrize("method", ["auto", "bootstrap"])
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", KINDS)
def test_every_interval_contains_its_value(kind, seed, method):
    columns, options = awkward_case(kind, seed)
    inference = {"ci": 0.5, "method": method, "resamples": 40}
    records = ge.evaluate(**columns, **options, **inference).to_records()
    columns["predictions"] = {"a": columns["predictions"], "b": awkward_case(kind, 9)[0]["predictions"]}
    for metric in set(options.pop("metrics")) - {"max_error"}:
        records += ge.compare(**columns, **options, **inference, metric=metric).to_records()
    for record in records:
        value = record.get("value", record.get("difference"))
        if record["lower"] is None or np.isnan(record["lower"]):
            assert record["note"]
        else:
            assert record["lower"] <= value <= record["upper"], record


def normal_classes(samples, positives, negatives, distance):
    truth = np.tile(np.arange(positives + negatives) < positives, samples)
    scores = np.random.default_rng(0).normal(distance * truth)
    by = np.arange(samples).repeat(positives + negatives)
    return ge.evaluate(truth, scores, metrics="ks", by=by, ci=0.95, resamples=128).to_records()[1:]


@pytest.mark.parametrize("sizes", [(25, 25, 0.3), (500, 500, 0.1), (20, 1980, 1), (25, 25, 0), (10, 10, 4)])
def test_ks_covers_without_a_note(sizes):
    records, true = normal_classes(300, *sizes), 2 * stats.norm.cdf(sizes[2] / 2) - 1
    assert np.mean([record["lower"] <= true <= record["upper"] for record in records]) >= 0.92
    assert not any(record["note"] for record in records)


@pytest.mark.parametrize("distance", [1, 2, 3, 4])
def test_ks_is_not_merely_wide(distance):
    miss = stats.norm.cdf(-distance / 2)
    at_the_best_threshold = 2 * 1.96 * np.sqrt(2 * miss * (1 - miss) / 500)
    widths = [record["upper"] - record["lower"] for record in normal_classes(20, 500, 500, distance)]
    assert np.mean(widths) < 1.5 * at_the_best_threshold


def test_the_bounds_of_ks_against_their_definition(backend):
    def deviation(gap):
        fpr = np.linspace(0, 1 - gap, 100_001)
        return np.sqrt(abs((gap + fpr) * (1 - gap - fpr) / 40 + fpr * (1 - fpr) / 90).max())

    [record] = normal_classes(1, 40, 90, 1.5)
    ks = record["value"]
    lower = optimize.brentq(lambda gap: gap + np.sqrt(2 * np.log(40)) * deviation(gap) - ks, 0, ks)
    upper = optimize.brentq(lambda gap: gap - stats.norm.ppf(0.975) * deviation(gap) - ks, ks, 1)
    assert record["lower"] == close(lower, 1e-8)
    assert upper - 1e-8 <= record["upper"] < upper + 0.03  # the mirrored resamples may reach further


def test_a_mean_over_a_thousand_thin_classes():
    random = np.random.default_rng(0)
    truth = np.arange(5000) % 1000
    prediction = np.where(random.random(5000) < 0.7, truth, random.integers(0, 1000, 5000))
    [record] = ge.evaluate(truth, prediction, metrics="f1_macro", ci=0.95).to_records()
    assert record["lower"] <= record["value"] < 0.7 < record["upper"]
    assert "may miss the true value" in record["note"]


def test_classes_of_one_row_leave_an_interval(backend):
    truth = np.r_[np.zeros(40, int), 1:30]
    scores = np.random.default_rng(0).dirichlet(np.ones(30), len(truth))
    [record] = ge.evaluate(truth, scores, metrics="roc_auc", ci=0.95, resamples=100).to_records()
    assert record["lower"] < record["value"] < record["upper"]
    assert "undefined" not in record["note"] and "unreliable" in record["note"]


def test_a_model_does_not_differ_from_its_one_hot_matrix(backend):
    truth = np.array([0, 1, 2, 0, 1, 0, 1])
    models = {"labels": truth, "matrix": np.eye(3)[truth]}
    tests = ge.compare(truth, models, metric="f1_macro", by=list("AAABBBB"), resamples=100)
    assert [(record["difference"], record["p_value"]) for record in tests.to_records()] == [(0, 1)] * 3


def test_large_even_samples_draw_no_note():
    random = np.random.default_rng(0)
    truth = random.integers(0, 2, 3000)
    models = {name: 0.3 * truth + 0.7 * random.random(3000) for name in "ab"}
    records = ge.evaluate(truth, models, ci=0.95).to_records() + ge.compare(truth, models).to_records()
    assert not any(record["note"] for record in records)

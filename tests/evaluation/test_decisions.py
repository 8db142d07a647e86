"""A threshold for each model or segment, the metric `cost`, and the mean over groups."""

import math
import pickle
import statistics

import numpy as np
import pytest

import gpueval as ge
from gpueval.evaluation.thresholds import ModelThresholds

ROWS = 600
_random = np.random.default_rng(0)
TRUTH = _random.integers(0, 2, ROWS)
MODELS = {name: (0.3 * TRUTH + 0.7 * _random.random(ROWS)).round(2) for name in "ab"}
BY = _random.choice(list("xyz"), ROWS)
WEIGHTS = _random.choice([0, 0.5, 3], ROWS)
AMOUNTS = _random.exponential(100, ROWS)
CUTS = {"x": 0.3, "y": 0.55, "z": math.inf}


def values(result):
    return [record["value"] for record in result.to_records()]


def by_segment(cuts=CUTS, models="ab"):
    return ModelThresholds.of_records(
        {"model": model, "group": {"group": segment}, "threshold": cut}
        for model in models
        for segment, cut in cuts.items()
    )


def test_each_model_has_its_own_threshold(backend):
    cutoff = ge.best_threshold(TRUTH, MODELS["b"], "f1")
    options = {"metrics": "f1", "threshold": {"a": 0.3, "b": cutoff, "unused": 0.1}}
    expected = [ge.confusion(TRUTH, MODELS["a"], threshold=0.3).f1, cutoff.value]
    report = ge.evaluate(TRUTH, MODELS, **options)
    assert values(report) == expected and "No model is named 'unused'" in report.notes[0]
    assert values(ge.evaluate(TRUTH, MODELS["b"], metrics="f1", threshold=cutoff)) == expected[1:]
    [test] = ge.compare(TRUTH, MODELS, metric="f1", threshold=options["threshold"], resamples=40).to_records()
    assert test["difference"] == expected[0] - expected[1]
    for more in ({}, {"ci": 0.9, "resamples": 40}, {"metrics": ["f1", "roc_auc"]}):
        total = ge.Accumulator(**options | more)
        for rows in (slice(200), slice(200, None)):
            total.update(TRUTH[rows], {name: scores[rows] for name, scores in MODELS.items()})
        report = pickle.loads(pickle.dumps(total)).result()
        assert [report.value("f1", model=model) for model in "ab"] == expected


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_each_segment_has_its_own_threshold(backend, dtype, weights):
    scores = MODELS["a"].astype(dtype)
    scores[5] = np.nan
    flags = np.where(np.isnan(scores), np.nan, scores >= np.array([CUTS[segment] for segment in BY], dtype))
    options = {"metrics": ["recall", "fpr", "cost"], "fn_cost": AMOUNTS, "ci": 0.9, "resamples": 40}
    options |= {"by": {"group": BY, "half": np.arange(ROWS) % 2}, "sample_weight": weights}
    cut = ge.evaluate(TRUTH, {"a": scores}, threshold=by_segment(), missing="drop", **options)
    assert cut.to_records() == ge.evaluate(TRUTH, {"a": flags}, missing="drop", **options).to_records()
    with pytest.raises(ge.InputError, match="model 'a' is NaN at row 5"):
        ge.evaluate(TRUTH, {"a": scores}, threshold=by_segment(), by=BY, metrics="recall")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": {"a": 0.3}}, "model 'b' has no cut-off; there is one for 'a'"),
        ({"threshold": {"a": 0.3, "b": "high"}}, "threshold of model 'b' must be a number"),
        ({"threshold": by_segment()}, "chosen by 'group', so by must have"),
        ({"threshold": by_segment({"x": 0.3, "z": 0.3}), "by": BY}, "'a' has no cut-off for group=y$"),
        ({"threshold": by_segment(CUTS | {"z": math.nan}), "by": BY}, "no cut-off for group=z$"),
        ({"threshold": by_segment(), "by": BY, "logits": True}, "a threshold is a probability"),
        ({"threshold": ge.Cutoff(0.2, 1, None), "logits": True}, "a threshold is a probability"),
        ({"threshold": {"a": ge.Cutoff(0.2, 1, None)}, "logits": True}, "a threshold is a probability"),
        ({"metrics": "cost"}, "needs at least one of"),
        ({"fp_cost": 1}, '"cost" is not asked for'),
        ({"metrics": "cost", "fp_cost": math.inf}, "fp_cost must be a finite number"),
        ({"metrics": "cost", "fp_cost": [1, 2]}, "600 rows but fp_cost has 2"),
        ({"metrics": "cost", "fp_cost": np.r_[1, np.nan, AMOUNTS[2:]]}, "fp_cost is NaN at row 1"),
        ({"metrics": "cost", "fp_cost": np.ones((ROWS, 2))}, "fp_cost"),
        ({"metrics": "cost", "fp_cost": BY}, "fp_cost"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(ge.InputError, match=message):
        ge.evaluate(TRUTH, MODELS, **options)


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("fn_cost", [20, AMOUNTS, AMOUNTS.astype(np.float32), AMOUNTS.astype(np.int16)])
def test_cost_is_the_total_of_each_rows_price(backend, weights, fn_cost):
    costs = {"fp_cost": 3, "fn_cost": fn_cost, "tp_cost": -0.5}
    flagged, positive = MODELS["a"] >= 0.4, TRUTH == 1
    paid = np.select([flagged & positive, flagged, positive], [-0.5, 3, fn_cost * np.float64(1)], 0)
    paid *= 1 if weights is None else weights
    expected = [math.fsum(paid), *(math.fsum(paid[segment == BY]) for segment in "xyz")]
    options = {"metrics": "cost", "by": BY, "sample_weight": weights, **costs}
    assert values(ge.evaluate(TRUTH, MODELS["a"], threshold=0.4, **options)) == pytest.approx(
        expected, rel=1e-12
    )
    truth, labels = (np.where(flags, "fraud", "fair") for flags in (positive, flagged))
    assert values(ge.evaluate(truth, labels, pos_label="fraud", **options)) == pytest.approx(
        expected, rel=1e-12
    )
    best = ge.best_threshold(TRUTH, MODELS["a"], "cost", sample_weight=weights, **costs)
    assert ge.evaluate(TRUTH, MODELS["a"], threshold=best, **options).value("cost") == pytest.approx(
        best.value, rel=1e-12
    )


def test_a_price_per_row_has_the_intervals_and_tests_of_a_mean_times_the_rows(backend):
    paid = {name: np.where(scores >= 0.5, 1 - TRUTH, TRUTH * AMOUNTS) for name, scores in MODELS.items()}
    costs, zeros = {"fp_cost": 1, "fn_cost": AMOUNTS}, np.zeros(ROWS)
    options = {"ci": 0.9, "method": "bootstrap", "resamples": 100, "by": BY}
    [test, *_] = ge.compare(TRUTH, MODELS, metric="cost", **costs, **options).to_records()
    assert test["lower"] < test["difference"] == pytest.approx(paid["a"].sum() - paid["b"].sum())
    error = math.sqrt(ROWS) * np.std(paid["a"] - paid["b"])
    assert test["upper"] - test["lower"] == pytest.approx(2 * 1.645 * error, rel=0.25)
    totals = ge.evaluate(TRUTH, MODELS, metrics="cost", **costs, **options).to_records()
    means = ge.evaluate(zeros, paid, metrics="mae", **options).to_records()
    for total, mean in zip(totals, means, strict=True):
        width = (mean["upper"] - mean["lower"]) * mean["rows"]
        assert total["lower"] < total["value"] < total["upper"]
        assert total["upper"] - total["lower"] == pytest.approx(width, rel=0.3)


def test_a_row_without_a_price_is_dropped_and_the_report_pickles(backend):
    options = {"metrics": ["cost", "recall"], "fn_cost": [np.nan, 7, 9], "missing": "drop"}
    report = pickle.loads(
        pickle.dumps(ge.evaluate([1, 1, 1], {"a": [0, 0, 1], "b": [0, 0, 0]}, task="binary", **options))
    )
    assert (report.value("cost", model="a"), report.value("recall", model="a"), report.best("cost")) == (
        7,
        0.5,
        "a",
    )


def test_an_accumulator_takes_one_price_for_each_kind_of_row():
    total = ge.Accumulator(metrics="cost", fp_cost=2, fn_cost=5)
    total.update([0, 1, 1], [0.9, 0.1, 0.2])
    assert total.result().value("cost") == 12
    other = ge.Accumulator(metrics="cost", fp_cost=3)
    other.update([0], [0.9])
    with pytest.raises(ge.InputError, match="metrics"):
        total.merge(other)
    with pytest.raises(ge.InputError, match="each cost as one number"):
        ge.Accumulator(metrics="cost", fp_cost=[1, 2])
    with pytest.raises(ge.InputError, match="no cut-offs by segment"):
        ge.Accumulator(threshold=by_segment())


@pytest.mark.parametrize("metric", ["roc_auc", "recall", "brier"])
@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_over_groups(backend, metric, weights):
    report = ge.evaluate(TRUTH, MODELS, metrics=metric, by=BY, sample_weight=weights)
    total = ge.Accumulator(metrics=metric)
    total.update(TRUTH, MODELS, sample_weight=weights, by=BY)
    each = [report.value(metric, model="b", group=segment) for segment in "xyz"]
    sizes = [np.sum(segment == BY) if weights is None else weights[segment == BY].sum() for segment in "xyz"]
    plain = statistics.mean(each), statistics.stdev(each), min(each), max(each), 3, 0
    weighted = np.average(each, weights=sizes), math.sqrt(np.cov(each, aweights=sizes))
    for result in (report, total.result(), pickle.loads(pickle.dumps(report))):
        assert result.over_groups(metric, "b") == pytest.approx(plain, rel=1e-11)
        assert result.over_groups(metric, "b", weighted=True)[:2] == pytest.approx(weighted, rel=1e-11)


def test_over_groups_counts_the_segments_without_a_value():
    report = ge.evaluate([0, 1, 0, 0], [0.1, 0.9, 0.5, 0.6], by=list("aabc"), metrics="roc_auc")
    assert report.over_groups("auc") == pytest.approx((1, math.nan, 1, 1, 1, 2), nan_ok=True)
    with pytest.raises(ge.InputError, match="no groups"):
        ge.evaluate([0, 1], [0, 1]).over_groups("f1")


@pytest.mark.parametrize("route", ["parts", "dask"])
def test_decisions_on_more_rows_than_memory_holds(backend, route):
    truth, scores, by, amounts = (np.tile(column, 5) for column in (TRUTH, MODELS["a"], BY, AMOUNTS))

    def results(wrap):
        options = {
            "by": by,
            "threshold": by_segment(),
            "fn_cost": wrap(amounts),
            "sample_weight": wrap(amounts),
        }
        report = ge.evaluate(wrap(truth), {"a": wrap(scores)}, metrics=["cost", "recall"], **options)
        quantiles = ge.calibration(wrap(truth), wrap(scores), strategy="quantile")
        return [
            *values(report),
            report.over_groups("cost", weighted=True).mean,
            *quantiles.edges,
            quantiles.ece,
        ]

    wrap = np.asarray if route == "parts" else pytest.importorskip("dask.array").from_array
    with ge.config(memory_limit=100_000):
        found = results(wrap)
    assert found == pytest.approx(results(np.asarray), rel=1e-12)

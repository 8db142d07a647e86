"""The closed-form intervals and tests agree with published values, statsmodels, scipy and definitions."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gpueval as ge
from tests.evaluation.inference.oracles import KINDS, delong_variance, numbers, problem, taken
from tests.oracles import binary_rows, close

Z = stats.norm.ppf(0.975)
TEST_FIELDS = ["difference", "lower", "upper", "statistic", "p_value"]
TESTED = {
    "regression": ["mse", "mae", "mape"],
    "scores": ["roc_auc", "gini", "accuracy", "log_loss", "brier"],
    "matrix": ["error_rate", "log_loss", "brier"],
    "labels": ["accuracy"],
}


def variances(result):
    return (np.diff(numbers(result))[:, 0] / (2 * Z)) ** 2


def test_procs_delong_results(backend, public_data):
    frame = pd.read_csv(public_data / "asah.csv")
    published, checked = (
        json.loads((public_data / "expected.json").read_text())["datasets"]["asah"]["values"],
        0,
    )
    for entry in published:
        name, arguments = entry["metric"].partition("[")[0], entry["args"]
        models = frame[arguments.get("scores") or [arguments.get("score", "wfns")]]
        options = {"pos_label": "Poor", "ci": 0.95}
        report = ge.evaluate(
            frame.outcome,
            models,
            metrics="roc_auc",
            by=frame.gender if "gender" in arguments else None,
            **options,
        )
        if name == "delong_var":
            [ours] = variances(report)
        elif name == "delong_cov":
            [ours] = (variances(report).sum() - variances(ge.compare(frame.outcome, models, **options))) / 2
        elif name == "delong_ci95":
            ours = numbers(report, ["lower", "value", "upper"])[int("gender" in arguments)]
        elif name == "delong_paired":
            [ours] = numbers(
                ge.compare(frame.outcome, models, **options), ["statistic", "p_value", "lower", "upper"]
            )
        else:
            continue
        assert ours == pytest.approx(entry["published"], abs=1e-10 if "gender" in arguments else 1e-12)
        checked += 1
    assert checked == 11


@pytest.mark.parametrize("dtype", ["f4", "f8", "i1"])
@pytest.mark.parametrize("weighted", [False, True])
def test_delong_against_all_pairs(backend, dtype, weighted):
    (truth, first, weights), (_, second, _) = binary_rows(2500, dtype=dtype), binary_rows(2500, 1, dtype)
    by, first[::3] = np.arange(2500) % 7 // 5, 0
    options = {"sample_weight": weights if weighted else None, "by": by, "ci": 0.95}
    weights = weights if weighted else np.ones(2500)
    for result, other in (
        (ge.evaluate(truth, first, metrics="roc_auc", **options), 0 * first),
        (ge.compare(truth, {"a": first, "b": second}, **options), second),
    ):
        places = [by >= 0, by == 0, by == 1]
        expected = [delong_variance(truth[at], first[at], other[at], weights[at]) for at in places]
        assert variances(result) == close(expected, 1e-10)


def test_delong_over_many_pieces_against_midranks():
    truth, scores, _ = binary_rows(200_000)
    scores[::4] = 0.25
    ranks, expected = stats.rankdata(scores), 0
    for in_class in (truth == 0, truth == 1):
        expected += ((ranks[in_class] - stats.rankdata(scores[in_class])) / (~in_class).sum()).var(
            ddof=1
        ) / in_class.sum()
    assert variances(ge.evaluate(truth, scores, metrics="roc_auc", ci=0.95)) == close([expected], 1e-10)


@pytest.mark.parametrize("cells", [(30, 7, 11, 52), (5, 0, 0, 9), (0, 4, 3, 0)])
def test_wilson_against_statsmodels(backend, cells):
    proportion = pytest.importorskip("statsmodels.stats.proportion")
    tp, fp, fn, tn = cells
    shares = {
        "accuracy": (tp + tn, fp + fn),
        "error_rate": (fp + fn, tp + tn),
        "precision": (tp, fp),
        "recall": (tp, fn),
        "sensitivity": (tp, fn),
        "specificity": (tn, fp),
        "npv": (tn, fn),
        "fpr": (fp, tn),
        "fnr": (fn, tp),
        "predicted_positive_rate": (tp + fp, fn + tn),
    }
    expected = np.array([proportion.proportion_confint(a, a + b, 0.1, "wilson") for a, b in shares.values()])
    truth, predicted = np.repeat([[1, 0, 1, 0], [1, 1, 0, 0]], cells, axis=1)
    for model, weights, method in (
        (predicted, None, "wilson"),
        (predicted * 0.9, None, "wilson"),
        (predicted * 0.9, np.full(len(truth), 0.3), "linearised"),
    ):
        report = ge.evaluate(truth, model, metrics=list(shares), ci=0.9, sample_weight=weights)
        assert numbers(report) == close(expected)
        assert {record["method"] for record in report.to_records()} == {method}


def test_a_weighted_proportion_has_the_linearised_variance(backend):
    truth, scores, weights = binary_rows(500)
    hits, shares = (scores >= 0.5)[truth == 1], weights[truth == 1] / weights[truth == 1].sum()
    share = shares @ hits
    trials = share * (1 - share) / (shares**2 @ (hits - share) ** 2)
    [ends] = numbers(
        ge.evaluate(truth, scores, threshold=0.5, metrics="recall", sample_weight=weights, ci=0.95)
    )
    assert (ends - share) / np.sqrt(ends * (1 - ends) / trials) == close([-Z, Z], 1e-10)


@pytest.mark.parametrize(("only_a", "only_b"), [(12, 3), (0, 6), (5, 5), (5, 6), (0, 0), (1, 0), (900, 1000)])
def test_mcnemar_against_statsmodels(backend, only_a, only_b):
    tables = pytest.importorskip("statsmodels.stats.contingency_tables")
    expected = tables.mcnemar([[20, only_a], [only_b, 7]], exact=True)
    a, b = np.repeat([[1, 1, 0, 0], [1, 0, 1, 0]], [20, only_a, only_b, 7], axis=1)
    [record] = ge.compare(np.ones(len(a), int), {"a": a, "b": b}, task="binary").to_records()
    assert (record["metric"], record["method"]) == ("accuracy", "mcnemar")
    assert (record["statistic"], record["p_value"]) == (expected.statistic, close(expected.pvalue, 1e-11))
    assert record["difference"] == close((only_a - only_b) / len(a))


def losses(metric, truth, prediction):
    truth, p = np.asarray(truth), prediction.astype(float)
    if metric in ("mse", "mae", "mape"):
        return {"mse": (p - truth) ** 2, "mae": abs(p - truth), "mape": abs((p - truth) / truth)}[metric]
    chances, eps = p if p.ndim == 2 else np.c_[1 - p, p], np.finfo(prediction.dtype).eps
    true = np.eye(chances.shape[1])[truth]
    if metric == "log_loss":
        return -np.log((chances * true).sum(axis=1).clip(eps, 1 - eps))
    return ((chances - true) ** 2).sum(axis=1) / (3 - p.ndim)


@pytest.mark.parametrize("kind", KINDS[:3])
def test_the_loss_test_is_the_paired_t_test(backend, kind):
    arguments, _ = problem(kind, 400)
    for metric in set(TESTED[kind]) - {"roc_auc", "gini", "accuracy", "error_rate"}:
        a, b = (
            losses(metric, arguments["y_true"], prediction)
            for prediction in arguments["predictions"].values()
        )
        expected = stats.ttest_rel(a, b)
        expected = [(a - b).mean(), *expected.confidence_interval(), expected.statistic, expected.pvalue]
        assert numbers(ge.compare(**arguments, metric=metric), TEST_FIELDS)[0] == close(expected, 1e-9)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("lags", [0, 1, 7, 300])
def test_lags_against_newey_west(backend, lags, weighted):
    models = pytest.importorskip("statsmodels.regression.linear_model")
    rows, random = 70_000 if backend == "cpu" else 1200, np.random.default_rng(0)
    truth, by, weights = (
        random.normal(size=rows),
        random.integers(0, 2, rows),
        random.uniform(1, 3, rows) ** weighted,
    )
    a, b = (truth + np.convolve(random.normal(size=rows), np.ones(5), "same") for _ in range(2))
    a[5] = np.nan
    options = {"lags": lags, "by": by, "missing": "drop", "sample_weight": weights if weighted else None}
    tests = ge.compare(truth, {"a": a, "b": b}, metric="mae", **options)
    for ours, place in zip(numbers(tests, TEST_FIELDS), [by >= 0, by == 0, by == 1]):
        at = place & ~np.isnan(a)
        fit = models.WLS((abs(a - truth) - abs(b - truth))[at], np.ones(at.sum()), weights[at]).fit(
            cov_type="HAC", cov_kwds={"maxlags": lags, "use_correction": True}, use_t=True
        )
        assert ours == close([*fit.params, *fit.conf_int()[0], *fit.tvalues, *fit.pvalues], 1e-9)
    assert tests.to_records()[0]["method"] == ("diebold-mariano" if lags else "paired-t")


def test_lags_run_within_each_of_several_interleaved_series(backend):
    models = pytest.importorskip("statsmodels.regression.linear_model")
    random, series = np.random.default_rng(0), np.arange(20).repeat(60)
    a, b = (np.convolve(random.normal(size=1203), np.ones(4), "valid") for _ in range(2))
    fit = models.OLS(a**2 - b**2, np.ones(1200)).fit(
        cov_type="hac-panel", cov_kwds={"groups": series, "maxlags": 6, "use_correction": "hac"}
    )
    by_time = np.arange(1200).reshape(20, 60).T.ravel()
    tests = ge.compare(
        np.zeros(1200), {"a": a[by_time], "b": b[by_time]}, metric="mse", lags=6, by=series[by_time]
    )
    assert tests.to_records()[0]["statistic"] == close(fit.tvalues[0], 1e-9)


def test_weighted_accuracy_is_tested_by_its_linearised_variance(backend):
    (arguments, _), weights = problem("labels", 300), np.random.default_rng(0).uniform(1, 9, 300)
    a, b = (1.0 * (prediction == arguments["y_true"]) for prediction in arguments["predictions"].values())
    shares = weights / weights.sum()
    error = np.sqrt(shares**2 @ (a - b - shares @ (a - b)) ** 2 * 300 / 299)
    [record] = ge.compare(**arguments, sample_weight=weights).to_records()
    assert (record["method"], record["statistic"]) == ("linearised", close(shares @ (a - b) / error, 1e-10))


@pytest.mark.parametrize("kind", KINDS)
def test_frequencies_are_repeated_rows(backend, kind):
    (arguments, _), random = problem(kind, 120), np.random.default_rng(2)
    frequencies, by = random.integers(0, 5, 120), random.integers(0, 2, 120)
    repeats = np.arange(120).repeat(frequencies)
    weighted = arguments | {"sample_weight": frequencies, "weight_kind": "frequency", "by": by, "ci": 0.9}
    repeated = taken(arguments, repeats) | {"by": by[repeats], "ci": 0.9}
    for metric in TESTED[kind]:
        ours, theirs = (
            numbers(ge.compare(**call, metric=metric), TEST_FIELDS) for call in (weighted, repeated)
        )
        assert ours == close(theirs, 1e-9)
    if kind != "regression":
        metrics = ["accuracy", "roc_auc", "precision"] if kind == "scores" else ["accuracy"]
        ours, theirs = (numbers(ge.evaluate(**call, metrics=metrics)) for call in (weighted, repeated))
        assert ours == close(theirs)


@pytest.mark.parametrize("kind", KINDS)
def test_rescaling_sampling_weights_changes_nothing(backend, kind):
    (arguments, metrics), weights = problem(kind, 90), np.random.default_rng(2).uniform(0.1, 4, 90)

    def results(scale):
        options = arguments | {"sample_weight": weights * scale, "ci": 0.9, "resamples": 20}
        tests = [numbers(ge.compare(**options, metric=metric), TEST_FIELDS) for metric in TESTED[kind]]
        return np.r_[numbers(ge.evaluate(**options, metrics=metrics)).ravel(), np.ravel(tests)]

    expected = results(1)
    for scale in (1e-250, 3e250):
        assert results(scale) == close(expected, 1e-9)

"""`cluster_by` against statsmodels, the definitions of its methods, and the other routes to one answer."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.regression.linear_model import WLS
from statsmodels.stats.proportion import proportion_confint

import gpueval as ge
from gpueval.backends.cpu import patience
from gpueval.evaluation.thresholds import ModelThresholds, SegmentThresholds
from tests.evaluation.inference.clustered import Study, coverage
from tests.evaluation.inference.oracles import KINDS, drawn_counts, numbers, problem, taken
from tests.oracles import close
from tests.registry import TALLIES_OF, awkward_case

TEST = ("difference", "lower", "upper", "statistic", "p_value")


def patients(regression=False, clusters=30, equal=False):
    """Return shuffled rows: each one's cluster, its truth and two models."""
    random = np.random.default_rng(3)
    sizes = np.full(clusters, 6) if equal else random.integers(1, 12, clusters)
    cluster, truth, models = Study(clusters).rows(sizes, regression, random)
    order = random.permutation(len(cluster))
    return cluster[order], truth[order], {name: values[order] for name, values in models.items()}


def weights_of(kind, rows):
    values = {None: [1], "sampling": [0.2, 1, 3.5], "frequency": [1, 2, 7]}[kind]
    weights = np.random.default_rng(4).choice(values, rows)
    return weights, {"sample_weight": weights, "weight_kind": kind} if kind else {}


def fitted_mean(values, cluster, weights):
    """The mean is a regression on a constant."""
    model = WLS(values.astype(float), np.ones(len(values)), weights)
    return model.fit(cov_type="cluster", cov_kwds={"groups": cluster}, use_t=True)


def degrees_of(*totals):
    shares = np.concatenate([total / total.sum() for total in totals])
    return (shares**2).sum() / (shares**3).sum() - 1


def reach(error, critical, skewness):
    shift = skewness * (2 * critical**2 + 1) / 6
    return error * np.array([-critical + min(shift, 0), critical + max(shift, 0)])


LOSSES = {
    "mse": lambda y, p: (p - y) ** 2,
    "mae": lambda y, p: abs(p - y),
    "log_loss": lambda y, p: -np.log(np.where(y, p, 1 - p)),
    "accuracy": lambda y, p: 1.0 * ((p >= 0.5) == y),
}


@pytest.mark.parametrize("weight_kind", [None, "sampling", "frequency"])
@pytest.mark.parametrize("metric", LOSSES)
def test_a_paired_test_has_the_standard_error_of_statsmodels(backend, metric, weight_kind):
    cluster, truth, models = patients(regression=metric in ("mse", "mae"))
    weights, weighting = weights_of(weight_kind, len(truth))
    by = np.arange(len(truth)) % 2  # most clusters are in both segments
    tests = ge.compare(truth, models, metric=metric, by=by, cluster_by=cluster, **weighting)
    gaps = LOSSES[metric](truth, models["a"]) - LOSSES[metric](truth, models["b"])
    for record, rows in zip(tests.to_records(), (by >= 0, by == 0, by == 1), strict=True):
        fit = fitted_mean(gaps[rows], cluster[rows], weights[rows])
        student = stats.t(degrees_of(np.bincount(cluster[rows], weights[rows])))
        [mean], [error], [statistic] = fit.params, fit.bse, fit.tvalues
        margin, p_value = student.ppf(0.975) * error, 2 * student.sf(abs(statistic))
        expected = [mean, mean - margin, mean + margin, statistic, p_value]
        assert [record[field] for field in TEST] == close(expected, 1e-9)
        assert record["method"] == "cluster-robust"


def test_equal_clusters_also_have_the_p_value_and_the_interval_of_statsmodels(backend):
    cluster, truth, models = patients(regression=True, equal=True)
    first, second = ((values - truth) ** 2 for values in models.values())
    fit = fitted_mean(first - second, cluster, 1.0)
    tests = ge.compare(truth, models, metric="mse", cluster_by=cluster)
    assert numbers(tests, ["lower", "upper", "p_value"])[0] == close([*fit.conf_int()[0], *fit.pvalues], 1e-9)
    [[lower, upper]] = numbers(ge.evaluate(truth, models["a"], metrics="mse", ci=0.95, cluster_by=cluster))
    [[expected_lower, symmetric_upper]] = fitted_mean(first, cluster, 1.0).conf_int()
    assert lower == close(expected_lower, 1e-9)
    assert upper > symmetric_upper  # squares are skewed to this side


def test_the_interval_of_a_mean_has_the_error_of_leaving_each_cluster_out(backend):
    cluster, truth, models = patients(regression=True)
    losses, (weights, weighting) = abs(models["a"] - truth), weights_of("sampling", len(truth))
    mean = np.average(losses, weights=weights)
    moves = [np.average(losses, weights=weights * (cluster != left_out)) - mean for left_out in range(30)]
    error = np.sqrt(29 / 30 * np.square(moves).sum())
    deviations = np.bincount(cluster, weights * (losses - mean))
    skewness = (deviations**3).sum() / (deviations**2).sum() ** 1.5
    critical = stats.t.ppf(0.975, degrees_of(np.bincount(cluster, weights)))
    report = ge.evaluate(truth, models["a"], metrics="mae", ci=0.95, cluster_by=cluster, **weighting)
    assert numbers(report)[0] == close(mean + reach(error, critical, skewness), 1e-9)


@pytest.mark.parametrize("weight_kind", [None, "sampling"])
def test_a_proportion_has_wilsons_interval_for_the_variance_of_statsmodels(backend, weight_kind):
    cluster, truth, models = patients()
    flagged, (weights, weighting) = models["a"] >= 0.5, weights_of(weight_kind, len(truth))
    trials_of = {"accuracy": cluster >= 0, "recall": truth, "precision": flagged, "specificity": ~truth}
    report = ge.evaluate(truth, models["a"], metrics=trials_of, ci=0.95, cluster_by=cluster, **weighting)
    for interval, rows in zip(numbers(report), trials_of.values(), strict=True):
        fit = fitted_mean((flagged == truth)[rows], cluster[rows], weights[rows])
        [share], [error] = fit.params, fit.bse
        trials = share * (1 - share) / error**2
        critical = stats.t.ppf(0.975, degrees_of(np.bincount(cluster[rows], weights[rows])))
        expected = proportion_confint(share * trials, trials, 2 * stats.norm.sf(critical), "wilson")
        assert interval == close(expected, 1e-9)


def obuchowski_variance(cluster, truth, first, second, weights):
    """Return the variance of first's AUC less second's, from every pair of a positive and a negative."""
    wins = (np.sign(first[truth, None] - first[~truth]) - np.sign(second[truth, None] - second[~truth])) / 2
    positives, negatives = (weights[rows] / weights[rows].sum() for rows in (truth, ~truth))
    wins -= positives @ wins @ negatives
    of_positives = np.bincount(cluster[truth], positives * (wins @ negatives), cluster.max() + 1)
    of_negatives = np.bincount(cluster[~truth], negatives * (positives @ wins), cluster.max() + 1)
    counts = np.array([len(set(members)) for members in (cluster[truth], cluster[~truth], cluster)])
    products = [of_positives @ of_positives, of_negatives @ of_negatives, 2 * of_positives @ of_negatives]
    return counts / (counts - 1) @ products


@pytest.mark.parametrize("weight_kind", [None, "sampling", "frequency"])
def test_the_test_of_aucs_has_obuchowskis_variance(backend, weight_kind):
    cluster, truth, models = patients()
    models["b"] = models["b"].round(1)
    (weights, weighting), by = weights_of(weight_kind, len(truth)), np.arange(len(truth)) % 2
    tests = ge.compare(truth, models, by=by, cluster_by=cluster, **weighting)
    for record, rows in zip(tests.to_records(), (by >= 0, by == 0, by == 1), strict=True):
        variance = obuchowski_variance(
            *(column[rows] for column in (cluster, truth, *models.values(), weights))
        )
        assert record["statistic"] == close(record["difference"] / variance**0.5, 1e-9)
        assert record["method"] == "obuchowski"


def test_the_interval_of_an_auc_reaches_at_least_as_far_as_obuchowskis(backend):
    cluster, truth, models = patients(equal=True)
    error = obuchowski_variance(cluster, truth, models["a"], 0 * models["a"], np.ones(len(truth))) ** 0.5
    critical = stats.t.ppf(0.975, degrees_of(np.bincount(cluster[truth]), np.bincount(cluster[~truth])))
    report = ge.evaluate(truth, models["a"], metrics=["roc_auc", "gini"], ci=0.95, cluster_by=cluster)
    auc, gini = numbers(report)
    shorter, longer = np.sort(abs(auc - report.value("roc_auc"))) / (critical * error)
    assert 1 - 1e-9 < shorter < 1.05 and shorter < longer < 1.3
    assert gini == close(2 * auc - 1)


@pytest.mark.parametrize("metric", ["roc_auc", "brier"])
def test_clusters_of_one_row_have_the_statistic_of_independent_rows(metric):
    _, truth, models = patients()
    alone = ge.compare(truth, models, metric=metric, cluster_by=np.arange(len(truth)))
    assert numbers(alone, ["statistic"]) == close(
        numbers(ge.compare(truth, models, metric=metric), ["statistic"])
    )


def resampled_values(arguments, cluster, weights, resamples):
    """Evaluate the rows with the weights of their clusters' draws, as [record][resample]."""
    draws = drawn_counts(np.ones(cluster.max() + 1), resamples, 0)[:, cluster] * weights
    reports = [ge.evaluate(**arguments, sample_weight=counts, backend="cpu") for counts in draws]
    return np.hstack([numbers(report, ["value"]) for report in reports]), draws.sum(axis=1)


def bootstrap_interval(value, resampled, clusters, allows_for_skewness=True):
    """The interval at 60%, for equal clusters."""
    if abs(bias := resampled.mean() - value) > resampled.std() * (0.3 + 3 / len(resampled) ** 0.5):
        resampled = resampled - 2 * bias
    critical = stats.t.ppf(0.8, clusters - 1) * np.sqrt(clusters / (clusters - 1))
    shift = allows_for_skewness * stats.skew(resampled) * (critical**2 + 2) / 6
    low, high = np.quantile(resampled, stats.norm.cdf([-critical + min(shift, 0), critical + max(shift, 0)]))
    return [min(low, value), max(high, value)]


def alike_clusters(truth):
    """Return 20 clusters with as many rows of each class, and the rows that are in one."""
    classes = [truth == label for label in set(truth)] if len(set(truth)) < 9 else [truth == truth]
    rows = np.concatenate([np.flatnonzero(members)[:60] for members in classes])
    return np.arange(len(rows)) % 20, rows


@pytest.mark.parametrize("weight_kind", [None, "sampling", "frequency"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_resample_is_the_rows_weighted_by_their_clusters_draws(backend, kind, weight_kind):
    arguments, metrics = problem(kind, 300)
    cluster, rows = alike_clusters(arguments["y_true"])
    wanted = {"mse", "r2", "roc_auc", "average_precision", "log_loss", "f1_macro", "mcc"}
    arguments = taken(arguments, rows) | {"metrics": [name for name in metrics if name in wanted]}
    weights = 1 + np.arange(len(rows)) // 20 % 3 * bool(weight_kind)  # each cluster gets the same ones
    weighting = {"sample_weight": weights, "weight_kind": weight_kind} if weight_kind else {}
    report = ge.evaluate(
        **arguments, **weighting, ci=0.6, method="bootstrap", resamples=15, cluster_by=cluster
    )
    resampled, _ = resampled_values(arguments, cluster, weights, 15)
    for [value, *interval], values in zip(
        numbers(report, ["value", "lower", "upper"]), resampled, strict=True
    ):
        assert interval == close(bootstrap_interval(value, values, 20), 1e-8)


@pytest.mark.parametrize("fn_cost", ["fixed", "by row"])
def test_costs_with_each_segments_own_threshold(backend, fn_cost):
    arguments, _ = problem("scores", 300)
    cluster, rows = alike_clusters(arguments["y_true"])
    arguments, by = taken(arguments, rows), np.arange(len(rows)) // 20 % 2
    cuts = ModelThresholds(
        {
            name: SegmentThresholds(name, ("half",), {(0,): cut, (1,): 0.5})
            for name, cut in zip("ab", (0.3, 0.6))
        }
    )
    arguments |= {
        "by": {"half": by},
        "threshold": cuts,
        "fp_cost": 1,
        "fn_cost": 4 if fn_cost == "fixed" else rows % 9,
    }
    options = {"ci": 0.6, "resamples": 15, "cluster_by": cluster}
    report = ge.evaluate(**arguments, metrics="cost", **options)
    resampled, drawn_rows = resampled_values(arguments | {"metrics": "cost"}, cluster, 1, 15)
    resampled *= len(rows) / drawn_rows  # a total is scaled to the rows that there are
    for [value, *interval], values in zip(
        numbers(report, ["value", "lower", "upper"]), resampled, strict=True
    ):
        assert interval == close(bootstrap_interval(value, values, 20), 1e-8)
    of_all_rows = [at for at, record in enumerate(report.to_records()) if record["group"] is None]
    [difference, *interval] = numbers(ge.compare(**arguments, metric="cost", **options), TEST[:3])[0]
    assert interval == close(bootstrap_interval(difference, np.subtract(*resampled[of_all_rows]), 20, False))


def test_a_threshold_for_each_model_equals_its_labels(backend):
    cluster, truth, models = patients()
    cuts = {"a": 0.3, "b": 0.6}
    labels = {name: models[name] >= cut for name, cut in cuts.items()}
    for call, options in (
        (ge.evaluate, {"metrics": ["accuracy", "recall"]}),
        (ge.compare, {"metric": "accuracy"}),
    ):
        options |= {"ci": 0.95, "cluster_by": cluster}
        assert numbers(call(truth, models, threshold=cuts, **options)) == close(
            numbers(call(truth, labels, **options))
        )


def test_the_bootstrap_agrees_with_the_formula():
    cluster, truth, models = patients(regression=True, clusters=60)
    options = {"metric": "mae", "cluster_by": cluster}
    [formula] = numbers(ge.compare(truth, models, **options), TEST)
    [resampled] = numbers(ge.compare(truth, models, **options, method="bootstrap", resamples=5000), TEST)
    assert resampled[:4] == pytest.approx(formula[:4], rel=0.1)


def test_the_bootstraps_p_value_is_the_level_at_which_its_interval_reaches_zero():
    cluster, truth, models = patients(clusters=12)
    options = {"metric": "f1", "cluster_by": cluster, "resamples": 4000}
    [[p_value]] = numbers(ge.compare(truth, models, **options), ["p_value"])
    for level, holds_zero in ((1 - p_value - 0.02, False), (1 - p_value + 0.02, True)):
        [[lower, upper]] = numbers(ge.compare(truth, models, **options, ci=level))
        assert (lower <= 0 <= upper) == holds_zero


def results(truth, models, **options):
    """Return the numbers of every method for two classes."""
    options |= {"ci": 0.9, "resamples": 40}
    metrics = ["roc_auc", "ks", "accuracy", "recall", "brier", "f1"]
    intervals = numbers(ge.evaluate(truth, models, metrics=metrics, **options))
    tests = [numbers(ge.compare(truth, models, metric=metric, **options), TEST) for metric in metrics]
    return np.concatenate([intervals.ravel(), *map(np.ravel, tests)])


def rows_of(models, rows):
    return {name: values[rows] for name, values in models.items()}


def test_neither_the_order_of_the_rows_nor_the_type_of_the_ids_matters(backend):
    cluster, truth, models = patients()
    expected, order = results(truth, models, cluster_by=cluster, backend="cpu"), cluster.argsort()
    assert results(truth[order], rows_of(models, order), cluster_by=cluster[order]) == close(expected, 1e-9)
    texts = [f"p{number:02}" for number in cluster]
    dates = np.datetime64("2024-01-01") + cluster
    for ids in (texts, pd.Series(texts, dtype="category"), {"day": dates}, cluster / 4, cluster * 2**40 - 5):
        assert results(truth, models, cluster_by=ids) == close(expected, 1e-9)


def test_ids_on_a_card_and_both_back_ends_at_once(to_gpu):
    cluster, truth, models = patients()
    by = cluster % 2
    expected = results(truth, models, by=by, cluster_by=cluster, backend="cpu")
    assert results(truth, models, by=by, cluster_by=to_gpu(cluster / 4)) == close(expected, 1e-9)
    assert results(truth, models, by=by, cluster_by=cluster, backend="both") == close(expected, 1e-9)


def test_interpreted_kernels_draw_the_same_clusters(monkeypatch):
    cluster, truth, models = patients()
    expected = results(truth, models, cluster_by=cluster, backend="cpu")
    monkeypatch.setattr(patience, "treats_all_calls_as_large", False)
    assert results(truth, models, cluster_by=cluster, backend="cpu") == close(expected, 1e-9)


@pytest.mark.parametrize("cause", ["no id", "no score", "no weight", "ignored"])
def test_rows_that_are_left_out_take_no_part(backend, cause):
    cluster, truth, models = patients()
    kept, by = (cluster != 4) & (np.arange(len(truth)) % 9 > 0), np.arange(len(truth)) % 2
    expected = results(
        truth[kept], rows_of(models, kept), by=by[kept], cluster_by=cluster[kept], backend="cpu"
    )
    arguments = {"truth": truth, "models": models, "by": by, "cluster_by": cluster} | {
        "no id": {"cluster_by": np.where(kept, cluster, np.nan), "missing": "drop"},
        "no score": {"models": models | {"b": np.where(kept, models["b"], np.nan)}, "missing": "drop"},
        "no weight": {"sample_weight": 1 * kept},
        "ignored": {"truth": np.where(kept, truth, 255), "ignore_label": 255},
    }[cause]
    assert results(**arguments) == close(expected, 1e-9)


def test_frequencies_are_repeated_rows_of_the_same_cluster(backend):
    cluster, truth, models = patients()
    weights, weighting = weights_of("frequency", len(truth))
    rows = np.arange(len(truth)).repeat(weights)
    expected = results(truth[rows], rows_of(models, rows), cluster_by=cluster[rows], backend="cpu")
    assert results(truth, models, cluster_by=cluster, **weighting) == close(expected, 1e-9)


@pytest.mark.parametrize("scale", [1e-150, 1e150])
def test_the_scale_of_sampling_weights_does_not_matter(scale):
    cluster, truth, models = patients()
    weights, _ = weights_of("sampling", len(truth))
    expected = results(truth, models, cluster_by=cluster, sample_weight=weights)
    assert results(truth, models, cluster_by=cluster, sample_weight=weights * scale) == close(expected, 1e-9)


def test_a_segment_equals_its_rows_alone(backend):
    cluster, truth, models = patients()
    by = np.arange(len(truth)) // 30 % 2
    rows, options = by == 1, {"metrics": ["roc_auc", "accuracy", "npv", "brier"], "ci": 0.95}
    alone = ge.evaluate(truth[rows], models["a"][rows], cluster_by=cluster[rows], **options)
    report = ge.evaluate(truth, models["a"], by=by, cluster_by=cluster, **options)
    in_segment = [list((record["group"] or {}).values()) == [1] for record in report.to_records()]
    assert numbers(report)[in_segment] == close(numbers(alone))


def test_each_class_and_each_label_equals_a_binary_task(backend):
    cluster, truth, models = patients()
    options = {"ci": 0.9, "cluster_by": cluster, "resamples": 40}
    expected = numbers(ge.evaluate(truth, models["a"], metrics="recall", **options))[0]
    scores, three_classes = models["a"], np.where(truth, 0, 1 + cluster % 2)
    for arguments in (
        {"y_true": three_classes, "predictions": np.where(scores >= 0.5, 0, 1), "task": "multiclass"},
        {"y_true": np.c_[truth, ~truth], "predictions": np.c_[scores, scores], "task": "multilabel"},
    ):
        report = ge.evaluate(**arguments, metrics="recall_macro", per_class=True, **options)
        assert numbers(report)[[record["label"] == 0 for record in report.to_records()]][0] == close(expected)


def test_the_ids_may_have_the_shape_of_the_truth():
    cluster, truth, models = patients(equal=True)
    shaped = {name: values.reshape(30, 6) for name, values in models.items()}
    expected = results(truth, models, cluster_by=cluster)
    assert results(truth.reshape(30, 6), shaped, cluster_by=cluster.reshape(30, 6)) == close(expected)


@pytest.mark.parametrize("method", ["auto", "bootstrap"])
@pytest.mark.parametrize("seed", [0, 3])
@pytest.mark.parametrize("kind", [*TALLIES_OF, "multilabel"])
def test_every_metric_keeps_its_value_and_has_a_note_below_fifty_clusters(kind, seed, method):
    columns, options = awkward_case(kind, seed)
    inference = {"ci": 0.5, "method": method, "resamples": 40, "cluster_by": np.arange(120) % 49}
    report = ge.evaluate(**columns, **options, **inference)
    plain = ge.evaluate(**columns, **options)
    np.testing.assert_allclose(numbers(report, ["value"]), numbers(plain, ["value"]), 1e-12, 1e-15)
    records = report.to_records()
    columns["predictions"] = {"a": columns["predictions"], "b": awkward_case(kind, 9)[0]["predictions"]}
    for metric in set(options.pop("metrics")) - {"max_error"}:
        records += ge.compare(**columns, **options, **inference, metric=metric).to_records()
    for record in records:
        assert record["note"], record
        if record["lower"] is not None and not np.isnan(record["lower"]):
            assert record["lower"] <= record.get("value", record.get("difference")) <= record["upper"], record


@pytest.mark.parametrize("clusters", [49, 50])
def test_the_note_counts_the_clusters(clusters):
    cluster, truth, models = patients(clusters=clusters, equal=True)
    report = ge.evaluate(truth, models, ci=0.95, cluster_by=cluster)
    for result in (report, ge.compare(truth, models, cluster_by=cluster)):
        assert any(note.startswith(f"The rows are in {clusters} clusters.") for note in result.notes)
        noted = {"fewer than 50 clusters" in (record["note"] or "") for record in result.to_records()}
        assert noted == {clusters < 50}


def test_one_cluster_gives_no_interval(backend):
    cluster, truth, models = patients()
    options = {"ci": 0.95, "resamples": 40, "cluster_by": 0 * cluster}
    metrics = ["roc_auc", "ks", "accuracy", "recall", "brier", "f1"]
    records = ge.evaluate(truth, models["a"], metrics=metrics, **options).to_records()
    for metric in metrics:
        [test] = ge.compare(truth, models, metric=metric, **options).to_records()
        assert np.isnan(test["p_value"])
        records.append(test)
    for record in records:
        assert np.isnan([record["lower"], record["upper"]]).all(), record
        assert "the variance needs two clusters" in record["note"]


def test_a_perfect_model_counts_as_one_trial_for_each_cluster():
    cluster, truth, _ = patients(equal=True)
    [[lower, upper]] = numbers(ge.evaluate(truth, truth, metrics="accuracy", ci=0.95, cluster_by=cluster))
    assert [lower, upper] == close([30 / (30 + stats.t.ppf(0.975, 29) ** 2), 1])


@pytest.mark.parametrize("metric", ["roc_auc", "accuracy", "brier", "f1"])
def test_identical_models_do_not_differ(metric):
    cluster, truth, models = patients()
    tests = ge.compare(truth, dict.fromkeys("ab", models["a"]), metric=metric, cluster_by=cluster)
    assert numbers(tests, TEST).tolist() == [[0, 0, 0, 0, 1]]


@pytest.mark.parametrize("rows", [0, 4])
def test_no_rows_and_no_weight(backend, rows):
    truth, scores = np.array([0, 1, 0, 1])[:rows], np.array([0.1, 0.8, 0.6, 0.4])[:rows]
    options = {"task": "binary", "sample_weight": np.zeros(rows), "by": truth, "cluster_by": np.arange(rows)}
    assert np.isnan(results(truth, {"a": scores, "b": scores}, **options)).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lags": 1}, "lags cannot be combined with cluster_by"),
        ({"cluster_by": [1, 2]}, "y_true has 4 rows but cluster_by has 2"),
        ({"cluster_by": ["a", None, "b", "b"]}, "cluster_by is null or masked at row 1"),
        ({"cluster_by": "patient"}, "cluster_by takes the values of a column"),
        ({"cluster_by": {"ward": [1, 1, 2, 2], "bed": [1, 2, 1, 2]}}, "takes one column, not 2"),
        ({"cluster_by": np.ones((4, 2))}, "cluster_by"),
        ({"metric": "max_error"}, "max_error has no test"),
    ],
)
def test_what_cannot_work_is_refused(options, message):
    models = {"a": [0.5, 1, 2, 3], "b": [1.5, 1, 2, 5]}
    with pytest.raises(ge.InputError, match=message):
        ge.compare([0.1, 1, 2, 3], models, **{"cluster_by": [1, 1, 2, 2]} | options)


@pytest.mark.parametrize("options", [{}, {"ci": 0.95}, {"plots": True}])
def test_the_page_tests_the_clusters(options):
    pytest.importorskip("jinja2")
    cluster, truth, models = patients()
    ids = np.where(cluster == 4, np.nan, cluster)
    common = {"cluster_by": {"<patient>": ids}, "missing": "drop"}
    report = ge.evaluate(truth, models, metrics="roc_auc", **common, **options)
    assert report.best("roc_auc") == "a"
    [test] = ge.compare(truth, models, **common).to_records()
    ids[:] = 0  # the page must not read the caller's array again
    page = report.to_html()
    assert f"[{test['lower']:.4f}, {test['upper']:.4f}]" in page
    assert "obuchowski" in page and "29 clusters" in page and "&lt;patient&gt;" in page
    assert any("cluster_by changes no value" in note for note in report.notes) == ("ci" not in options)


@pytest.mark.parametrize(
    ("call", "metric"),
    [("evaluate", "roc_auc"), ("evaluate", "accuracy"), ("evaluate", "mse"), ("compare", "log_loss")],
)
def test_fifty_clusters_cover_where_independent_rows_do_not(call, metric):
    study = Study(50, spread=0.5)
    with ge.config(backend="cpu"):
        assert 0.92 <= coverage(study, 1000, call, metric).covered <= 0.98
        assert coverage(study, 200, call, metric, resamples=128, clustered=False).covered < 0.88

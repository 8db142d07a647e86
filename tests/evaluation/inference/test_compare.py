"""`compare`'s pairs, notes and refusals, and what it shares with the intervals of `evaluate`."""

import json
import math

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

import gpueval as ge
from gpueval.cli.app import app
from tests.evaluation.inference.oracles import KINDS, numbers, problem, taken
from tests.oracles import binary_rows, close

TRUTH, SCORES, WEIGHTS = binary_rows(200)
MODELS = {
    name: SCORES + np.random.default_rng(0).normal(size=200) * spread
    for name, spread in zip("cab", (0, 1, 3))
}


def test_pairs_follow_the_order_given_or_the_baseline():
    def pairs(**options):
        return [
            (record["model_a"], record["model_b"])
            for record in ge.compare(TRUTH, MODELS, **options).to_records()
        ]

    assert pairs() == [("c", "a"), ("c", "b"), ("a", "b")]
    assert pairs(baseline="a") == [("c", "a"), ("b", "a")]
    record, report = ge.compare(TRUTH, MODELS).to_records()[0], ge.evaluate(TRUTH, MODELS)
    assert record["difference"] == report.value("roc_auc", model="c") - report.value("roc_auc", model="a")
    fields = "model_a model_b group metric difference lower upper statistic p_value p_adjusted method note"
    assert list(record) == fields.split()


def test_holm_runs_over_every_defined_test():
    multitest = pytest.importorskip("statsmodels.stats.multitest")
    by = np.where(np.arange(200) % 9 == 0, 2 + TRUTH, np.arange(200) % 2)
    raw, adjusted = numbers(ge.compare(TRUTH, MODELS, by=by), ["p_value", "p_adjusted"]).T
    defined = ~np.isnan(raw)
    assert defined.sum() == 9 and np.isnan(adjusted[~defined]).sum() == 6
    assert adjusted[defined] == close(multitest.multipletests(raw[defined], method="holm")[1])


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["unweighted", "weighted"])
@pytest.mark.parametrize("kind", KINDS)
def test_identical_models_give_p_of_one(backend, kind, weights):
    arguments, metrics = problem(kind, 200)
    arguments["predictions"]["b"] = arguments["predictions"]["a"].copy()
    for metric in metrics[:: 1 if backend == "cpu" else 4]:
        tests = ge.compare(**arguments, metric=metric, sample_weight=weights, resamples=40)
        assert numbers(tests, ["difference", "lower", "upper", "p_value", "p_adjusted"]).tolist() == [
            [0, 0, 0, 1, 1]
        ]


@pytest.mark.parametrize("kind", KINDS)
def test_both_back_ends_agree_on_every_pass(to_gpu, kind):
    arguments, metrics = problem(kind, 200)
    options = arguments | {"sample_weight": WEIGHTS, "by": np.arange(200) % 3, "ci": 0.9, "resamples": 20}
    reports = [ge.evaluate(**options, metrics=metrics, backend=side) for side in ("both", "cuda")]
    assert numbers(reports[0]) == close(numbers(reports[1]), 1e-10)
    assert ge.compare(**options, backend="both").backend == "both"


def test_arrays_on_the_card(to_gpu):
    on_card = {name: to_gpu(values) for name, values in MODELS.items()}
    for metric in ("roc_auc", "ks", "accuracy"):
        options = {"metric": metric, "threshold": 0.5, "resamples": 20}
        ours = ge.compare(to_gpu(TRUTH), on_card, sample_weight=to_gpu(WEIGHTS), **options)
        assert numbers(ours) == close(
            numbers(ge.compare(TRUTH, MODELS, sample_weight=WEIGHTS, backend="cpu", **options))
        )


@pytest.mark.parametrize("method", ["auto", "bootstrap"])
def test_each_model_is_sorted_once(stand_in, method):
    options = {"by": np.arange(200) % 2, "method": method, "ci": 0.9, "resamples": 20, "backend": "cuda"}
    for call in (ge.compare, ge.evaluate):
        for _ in range(2):  # the first has the first-use checks
            stand_in.reset_counts()
            call(TRUTH, MODELS, **options)
        assert stand_in.sorted_rows == 3 * 200


def test_each_record_names_its_method():
    report = ge.evaluate(TRUTH, SCORES, threshold=0, metrics=["roc_auc", "recall", "ks", "f1"], ci=0.9)
    assert [record["method"] for record in report.to_records()] == [
        "delong",
        "wilson",
        "bootstrap",
        "bootstrap",
    ]
    assert "Intervals are 90%: delong for roc_auc; wilson for recall; bootstrap for ks, f1." in report.notes
    assert "{:.4f} [{:.4f}, {:.4f}]".format(*numbers(report, ["value", "lower", "upper"])[0]) in str(report)
    [record] = ge.evaluate(SCORES, SCORES * 2, metrics="max_error", ci=0.9).to_records()
    assert (record["lower"], record["upper"], record["method"]) == (None, None, None)
    assert "no interval" in record["note"]


@pytest.mark.parametrize("kind", KINDS)
def test_intervals_leave_the_values_alone_and_a_segment_stands_alone(backend, kind):
    (arguments, metrics), by = problem(kind, 120), np.arange(120) // 60
    report = ge.evaluate(**arguments, metrics=metrics, by=by, ci=0.9, resamples=20)
    assert numbers(report, ["value"]) == close(
        numbers(ge.evaluate(**arguments, metrics=metrics, by=by), ["value"])
    )
    alone = ge.evaluate(**taken(arguments, by == 0), metrics=metrics, ci=0.9, resamples=20)
    first = [record["group"] == {"group": 0} for record in report.to_records()]
    assert numbers(report)[first] == close(numbers(alone), 1e-10)


def test_the_default_metric_is_the_first_that_all_have():
    def metric(truth, *models):
        return ge.compare(truth, dict(zip("ab", models))).to_records()[0]["metric"]

    assert metric(TRUTH, SCORES, -SCORES) == "roc_auc"
    assert metric(TRUTH, WEIGHTS / 3, TRUTH) == "accuracy"
    assert metric(SCORES, WEIGHTS, -SCORES) == "mse"
    with pytest.raises(ge.InputError, match="share no metric"):
        metric(TRUTH, SCORES, TRUTH)


@pytest.mark.parametrize(
    ("truth", "options", "note"),
    [
        ([1, 1, 1, 1], {"task": "binary"}, "no row is negative"),
        ([0, 1, 0, 0], {}, "two rows of each class"),
        ([0, 1, 0, 1], {"sample_weight": [0] * 4, "task": "binary"}, "no rows count"),
        ([0, 1.5, 2, 3], {"metric": "mape"}, "the truth is zero in 1 row"),
        ([1, 1.5, 2, 3], {"lags": 4}, "more than 4 rows"),
        ([0, 1, 0, 1], {"metric": "precision", "threshold": 0.8}, "b: no row is predicted positive"),
        ([], {"task": "regression"}, "no rows count"),
    ],
)
def test_an_undefined_test_has_a_reason(backend, truth, options, note):
    models = {"a": [0.1, 0.9, 0.3, 0.4][: len(truth)], "b": [0.5, 0.6, 0.7, 0.2][: len(truth)]}
    tests = ge.compare(truth, models, resamples=20, **options)
    [record] = tests.to_records()
    assert all(math.isnan(record[field]) for field in ("lower", "upper", "p_value", "p_adjusted"))
    assert note in record["note"] and note in str(tests)
    shared = {key: value for key, value in options.items() if key not in ("metric", "lags")}
    report = ge.evaluate(truth, models, ci=0.9, resamples=20, **shared)
    assert all(record["note"] for record in report.to_records() if math.isnan(record["lower"]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ci": 95}, "such as 0.95, not 95"),
        ({"ci": None}, "such as 0.95, not None"),
        ({"method": "delong"}, "method must be"),
        ({"resamples": 10**7}, "resamples must be a whole number from 2 to 1,000,000"),
        ({"seed": -1}, "seed must be"),
        ({"lags": 1.5}, "lags must be"),
        ({"lags": 2}, "lags applies to the test of a mean"),
        ({"metric": "max_error"}, "has no test"),
        ({"metric": "brier"}, "model 'c' has no brier"),
        ({"baseline": "z"}, "one of the models, 'c', 'a', 'b', not 'z'"),
        ({"predictions": SCORES}, "at least two models"),
        ({"weight_kind": "counts"}, "weight_kind must be"),
        (
            {"weight_kind": "frequency", "sample_weight": WEIGHTS},
            "whole numbers, but sample_weight is not one at row 0",
        ),
        ({"weight_kind": "frequency", "sample_weight": -WEIGHTS}, "negative at row 0"),
        (
            {"weight_kind": "frequency", "sample_weight": TRUTH + 2**32, "metric": "ks"},
            "frequencies below 4,294,967,296",
        ),
        (
            {"weight_kind": "frequency", "sample_weight": TRUTH + 1, "y_true": SCORES, "lags": 1},
            "cannot be frequencies",
        ),
        (
            {"by": np.arange(200), "resamples": 10**6, "metric": "ks"},
            "limited to 200,000,000 resampled values",
        ),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ge.InputError, match=message):
        ge.compare(**{"y_true": TRUTH, "predictions": MODELS} | options)


def test_too_many_segments_for_the_bootstrap_still_get_formulas():
    truth, scores, _ = binary_rows(60_000)
    options = {"by": np.arange(60_000) // 2, "ci": 0.9, "threshold": 0}
    with pytest.raises(ge.InputError, match="30,000 times 2"):
        ge.evaluate(truth, scores, metrics="f1", **options)
    assert not np.isnan(numbers(ge.evaluate(truth, scores, metrics="accuracy", **options))).any()


def test_conversions():
    tests = ge.compare(TRUTH, {"=a": SCORES, "<b>": -SCORES}, by={"note": TRUTH * 0})
    assert list(tests.to_pandas())[:4] == ["model_a", "model_b", "group_note", "metric"]
    assert json.loads(tests.to_json())["records"] == tests.to_records()
    assert tests.to_csv().splitlines()[1].startswith("'=a,<b>,,roc_auc,")
    assert "<b>" not in tests._repr_html_() + tests.to_markdown()


def test_the_commands(tmp_path):
    pq.write_table(pa.table({"y": TRUTH, "w": TRUTH + 1} | MODELS), path := tmp_path / "rows.parquet")
    flags = "--truth y --pred c --pred a --metric ks --weight w --weight-kind frequency"
    flags += " --ci 0.8 --seed 3 --resamples 50"
    options = {"sample_weight": TRUTH + 1, "weight_kind": "frequency", "ci": 0.8, "seed": 3, "resamples": 50}
    models = {name: MODELS[name] for name in "ca"}

    def run(command, *more):
        return CliRunner().invoke(app, [command, str(path), *flags.split(), *more], catch_exceptions=False)

    expected = ge.compare(TRUTH, models, metric="ks", baseline="c", **options)
    assert run("compare", "--baseline", "c", "--format", "json").stdout == expected.to_json() + "\n"
    assert run("evaluate").stdout == f"{ge.evaluate(TRUTH, models, metrics='ks', **options)}\n"
    refused = run("compare", "--lags", "2")
    assert (refused.exit_code, refused.stdout) == (2, "") and "lags applies" in refused.stderr


def test_the_edges_of_a_test():
    [record] = ge.compare([1, 1, 0], {"a": [1, 1, 0], "b": [0, 0, 0]}).to_records()
    assert record["upper"] == 1
    [record] = ge.compare([0, 1, 0], {"a": [0.1, 0.5, 0.7], "b": [1.0, 5, 7]}).to_records()
    assert record["p_value"] == 1
    for scale in (1e-90, 1e80):
        [record] = ge.compare(
            SCORES.astype(float) * scale,
            {name: scores * scale for name, scores in MODELS.items() if name != "c"},
            task="regression",
        ).to_records()
        assert math.isnan(record["p_value"]) and "too large or too small" in record["note"]

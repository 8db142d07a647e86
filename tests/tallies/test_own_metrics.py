"""`row_metric` and `count_metric`. tests/registry.py also takes one of each through every route."""

import functools
import json
import math
import pickle
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

import gpueval as ge
from gpueval.backends.term_code import code_for
from gpueval.formulas.expressions import MOST_STEPS
from gpueval.formulas.registry import METRICS, find_metric, terms_of
from tests.oracles import binary_rows, close
from tests.registry import profit, shortfall


def everything(y, p):
    gap = np.clip(p - y, -1, 1.5) + np.sign(y) * np.square(p) / 7 + np.sqrt(np.abs(y)) - np.maximum(y, p) ** 3
    gap += np.where(((y > 0) & (p <= 0.5)) | ~(y != p), np.exp(-abs(p)), np.log(1 + y * y)) - (p >= 1)
    return np.float64(2) * gap + np.log1p(np.minimum(abs(y), 3)) + abs(y) ** 1.5 + 2**p + (1 + p * p) ** -2


def uneven(tp, fp, fn, tn):
    bonus = np.where((tp > 100) & ~(fp >= 600), 5 * np.sqrt(tp), -np.log1p(fn)) + np.minimum(tn, 700) ** 1.1
    return bonus - abs(fp - fn) / 3 + np.exp(tp / 1000) + np.log(1 + tn) * np.sign(tp - fp) + (fn <= 50)


def rows(count=2001):
    random = np.random.default_rng(0)
    return *random.normal(size=(3, count)).round(1), random.random(count), random.integers(0, 3, count)


@pytest.mark.parametrize("dtype", ["f8", "f4", "i2"])
def test_every_operation_is_numpys(backend, dtype):
    truth, prediction, _, weights, by = rows()
    truth, prediction = (truth * 2).astype(dtype), (prediction * 2).astype(dtype)
    terms, metric = everything(truth.astype(float), prediction.astype(float)), ge.row_metric(everything)
    assert metric(truth, prediction) == close(terms)
    assert ge.errors(truth, prediction, metrics=metric).everything == close(terms.mean())
    report = ge.evaluate(truth, prediction, metrics=metric, sample_weight=weights, by=by)
    assert report.value("everything") == close(np.average(terms, weights=weights))
    assert report.value(metric, group=1) == close(np.average(terms[by == 1], weights=weights[by == 1]))


def test_a_formula_that_cancels_raises_no_false_alarm(to_gpu):
    truth = np.random.default_rng(0).uniform(1, 9, 2000)
    metric = ge.row_metric(lambda y, p: np.log(p) - np.log(y), name="log ratio", best="nearest zero")
    models = {"a": truth * (1 + 1e-9), "b": truth[::-1]}
    assert ge.evaluate(truth, models, metrics=metric, ci=0.9, resamples=9, backend="both").backend == "both"
    assert ge.compare(truth, models, metric=metric, backend="both").backend == "both"


def test_a_comparison_of_logarithms_falls_alike_on_both_back_ends(to_gpu):
    within = ge.row_metric(lambda y, p: abs(np.log(p) - np.log(y)) <= np.log(2), name="within a factor of 2")
    truth = np.arange(1, 2000)
    assert (
        len(
            {
                ge.evaluate(truth, 2 * truth, metrics=within, backend=name).value(within)
                for name in ("cpu", "cuda", "both")
            }
        )
        == 1
    )


def test_timestamps_are_compared_exactly(backend):
    times = 17 * 10**17 + np.arange(300) * 10**9
    order = ge.row_metric(lambda y, p: (p > y) + 10 * (p == y) + 100 * (p <= y), name="order")
    for shift, expected in ((-50, [150, 100]), (0, [0, 110]), (3, [3, 1])):
        report = ge.evaluate(times, times + shift, metrics=[shortfall, order], by=np.arange(300) % 2)
        assert [record["value"] for record in report.to_records()] == expected * 3


def test_a_search_computes_shared_steps_once_and_holds_many(backend):
    def deep(tp, fp, fn, tn):
        x = tp / (tp + fp + 1)
        for _ in range(12):
            x = np.clip(x * x * (3 - 2 * x), 0.01, 0.99)
        return x * tp

    def wide(tp, fp, fn, tn):
        parts = [tp - fp * (3 + k) for k in range(30)]
        return (sum(parts[1:], parts[0]) + sum(parts[-2::-1], parts[-1])) / 2 - fn

    sweep = ge.sweep(*binary_rows(3000)[:2])
    for formula in (deep, wide):
        assert sweep.best(ge.count_metric(formula))[:2] == sweep.best(formula)[:2]


def test_the_same_formula_as_ours_gives_the_same_interval_and_test(backend):
    truth, a, b, weights, by = rows(300)
    absolute, models = ge.row_metric(lambda y, p: abs(p - y), name="own"), {"a": a, "b": b}

    def results(call, **options):
        records = call(
            truth, models, by=by, sample_weight=weights, ci=0.9, resamples=40, **options
        ).to_records()
        return [record | {"metric": None} for record in records]

    assert results(ge.evaluate, metrics=absolute) == results(ge.evaluate, metrics="mae")
    assert results(ge.compare, metric=absolute, lags=2) == results(ge.compare, metric="mae", lags=2)


def test_a_paired_test(backend):
    truth, a, b, *_ = rows()
    [test] = ge.compare(truth, {"a": a, "b": b}, metric=shortfall).to_records()
    assert test["p_value"] == close(stats.ttest_rel(shortfall(truth, a), shortfall(truth, b)).pvalue, 1e-9)
    assert (type(test["metric"]), test["metric"], test["method"]) == (str, "shortfall", "paired-t")


def test_what_a_formula_sees_of_classes(backend):
    seen = ge.row_metric(lambda y, p: 100 * y + p, name="seen")

    def value(truth, prediction, other, **options):
        return ge.evaluate(truth, prediction, metrics=[seen, other], **options).value("seen")

    assert value([-1, 1, 1, 1], [-3.0, 1, 2, 8], "roc_auc") == 50 + 2
    assert value([-1, 1, 1, 1], [-3.0, 1, 2, 8], "roc_auc", pos_label=-1) == 25 + 2
    assert value([1, 2, 3, 6], [1, 2, 2, 3], "accuracy") == 300 + 2
    assert value(list("abcc"), list("acbb"), "accuracy", pos_label="c") == 50 + 0.25
    assert value([0, 1, 2, 2], [[0.5, 0.25, 0.25]] * 4, "log_loss", pos_label=2) == 50 + 0.25
    assert ge.evaluate([0, 1, 2, 2], np.eye(3)[[0, 1, 2, 1]], metrics=seen, pos_label=2).value(seen) == 50.25
    for truth, prediction in ((list("abcc"), list("acbb")), ([0, 1, 2], np.eye(3))):
        with pytest.raises(ge.InputError, match="give pos_label"):
            value(truth, prediction, "accuracy")
    with pytest.raises(ge.InputError, match="'z' is not one of"):
        ge.evaluate(list("abc"), list("abc"), metrics=seen, pos_label="z")


def test_a_value_that_is_not_finite(backend):
    ratio = ge.row_metric(lambda y, p: p / y, name="ratio")
    records = ge.evaluate([0, 1, 2, 2], [1, 1, 3, 3], metrics=ratio, by=[0, 0, 1, 1]).to_records()
    assert [math.isnan(record["value"]) for record in records] == [True, True, False]
    assert "not finite on some row" in records[0]["note"]
    assert ge.errors([0, 2], [1, 3], metrics=ratio, sample_weight=[0, 1]).ratio == 1.5
    odds = ge.count_metric(lambda tp, fp, fn, tn: tp / fp, name="odds")
    [record] = ge.evaluate([0, 1], [0, 1], metrics=odds).to_records()
    assert math.isnan(record["value"]) and "not finite" in record["note"]
    assert ge.best_threshold([0, 1, 0, 1], [0.1, 0.4, 0.6, 0.9], odds)[:2] == (0.4, 2)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("best", ["higher", "lower", "nearest zero"])
def test_a_search_finds_what_trying_every_threshold_does(backend, best, is_weighted):
    truth, scores, weights = binary_rows(3000)
    sweep = ge.sweep(truth, scores, sample_weight=weights if is_weighted else None)
    tp, fp = np.r_[0, sweep.tp], np.r_[0, sweep.fp]
    values = uneven(tp, fp, tp[-1] - tp, fp[-1] - fp)
    merits = {"higher": values, "lower": -values, "nearest zero": -abs(values)}[best]
    cut = sweep.best(ge.count_metric(uneven, best=best))
    assert (cut.threshold, cut.value) == (
        np.r_[np.inf, sweep.thresholds][merits.argmax()],
        close(values[merits.argmax()]),
    )


@pytest.mark.parametrize("seed", range(3))
def test_spans_are_ruled_out_soundly(seed):
    """So many rows make enough spans to be bounded. A plain function is tried at every threshold."""

    def stepped(tp, fp, fn, tn):
        return (
            np.where(fp < 40_000 * (1 + seed), tp - fp / 2, np.minimum(tn, tp) * 0.9) - abs(fn - 30_000) / 5
        )

    random = np.random.default_rng(seed)
    truth = random.integers(0, 2, 1_200_000)
    sweep = ge.sweep(truth, random.normal(truth))
    assert sweep.best(ge.count_metric(stepped))[:2] == sweep.best(stepped)[:2]


def test_a_count_metric_as_a_bound_beside_costs_and_past_memory(backend):
    truth, scores, _ = binary_rows(3000)
    alerts = ge.count_metric(
        lambda tp, fp, fn, tn: tp + fp, name="cost", best="none"
    )  # not the built-in cost
    options = {"fn_cost": abs(scores), "fp_cost": 0.001}
    expected = ge.best_threshold(truth, scores, "cost", at_most={"predicted_positive_rate": 0.1}, **options)
    assert ge.best_threshold(truth, scores, "cost", at_most={alerts: 300}, **options)[:2] == expected[:2]
    with ge.config(memory_limit=100):
        in_parts = ge.best_threshold(truth, scores, profit, at_least={"precision": 0.5})
    assert in_parts[:2] == ge.sweep(truth, scores).best(profit, at_least={"precision": 0.5})[:2]
    with pytest.raises(ge.InputError, match="does not depend on a threshold"):
        ge.best_threshold(truth, scores, shortfall)


def test_the_interval_of_a_total_is_for_that_many_rows(backend):
    """Resamples of varying size would make it ten times as wide."""
    truth = np.arange(2000) % 2
    right = ge.count_metric(lambda tp, fp, fn, tn: tp + tn, name="right")
    report = ge.evaluate(
        truth,
        truth ^ (np.arange(2000) < 20),
        metrics=[right, "accuracy"],
        ci=0.9,
        method="bootstrap",
        resamples=60,
    )
    correct, accuracy = report.to_records()
    assert [correct["lower"], correct["upper"]] == close([2000 * accuracy["lower"], 2000 * accuracy["upper"]])


@pytest.mark.parametrize(
    "name", ["accuracy", "ks", "mape", "roc_auc", "max_error", "median_absolute_error", "auc", "ece"]
)
def test_a_name_of_ours_changes_nothing(name):
    truth, scores, _ = binary_rows(300)
    models = {"a": abs(scores) % 1, "b": abs(scores[::-1]) % 1}

    def shown(name):
        metric = ge.row_metric(lambda y, p: (y - p) ** 4, name=name)
        report = pickle.loads(
            pickle.dumps(ge.evaluate(truth, models, metrics=[metric, "gini"], ci=0.9, resamples=20))
        )
        tests = ge.compare(truth, models, metric=metric)
        records = [record | {"metric": None} for record in report.to_records() + tests.to_records()]
        return (
            repr(records),
            report.best(name),
            report.value(name, model="a"),
            "%" in str(report).split("\n\n")[0],
        )

    assert shown(name) == shown("unheard_of")
    assert not hasattr(ge.errors([1], [2], metrics=shortfall), "unheard_of")


def test_two_formulas_of_one_name_never_mix():
    first, second = (ge.row_metric(lambda y, p, k=k: k * p, name="mae") for k in (3, 4))
    assert ge.errors([1], [2], metrics=first).mae == 6
    for metrics in ([first, second], [first, "mae"]):
        with pytest.raises(ge.InputError, match="two different metrics are named 'mae'"):
            ge.evaluate([1], [2], metrics=metrics)
    with pytest.raises(ge.InputError, match="different metrics"):
        ge.Accumulator(metrics=first).merge(ge.Accumulator(metrics=second))
    with pytest.warns(ge.UndefinedMetricWarning, match="sums were not taken"):
        assert math.isnan((ge.errors([1], [2], metrics=first) + ge.errors([1], [2], metrics=second)).mae)
    with pytest.warns(ge.UndefinedMetricWarning, match="sums were not taken"):
        assert math.isnan((ge.errors([1], [2]) + ge.errors([1], [2], metrics=shortfall)).shortfall)
    type("Holder", (), {"held": first})
    assert "held" not in METRICS


def long(y, p):
    for _ in range(MOST_STEPS):
        p = p * p + y
    return p


@pytest.mark.parametrize(
    ("formula", "advice"),
    [
        (lambda y, p: 1 if p > y else 0, r"np\.where\(condition, a, b\) for `if`"),
        (lambda y, p: max(y, p), r"np\.maximum"),
        (lambda y, p: 0 < y < 1, r"\(a < b\) & \(b < c\)"),
        (lambda y, p: y & p, "its own brackets"),
        (lambda y, p: math.log(p), r"np\.log in place of math\.log"),
        (lambda y, p: np.sin(p), r"np\.sin; a formula may use"),
        (lambda y, p: np.mean(p - y), r"np\.mean; a formula may use"),
        (lambda y, p: (p - y).mean(), "as single numbers"),
        (lambda y, p: p * np.ones(3), "ndarray where one number belongs"),
        (lambda y, p: np.abs(p, out=p), "out="),
        (lambda y, p: None, "NoneType where one number belongs"),
        (lambda y: y, r"takes \(y, p\)"),
        (long, f"the limit is {MOST_STEPS}"),
    ],
)
def test_a_formula_that_cannot_be_traced(formula, advice):
    with pytest.raises(ge.InputError, match=f"the formula of 'f' cannot be compiled: .*{advice}"):
        ge.row_metric(formula, name="f")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ge.row_metric(lambda y, p: y), "has no name"),
        (lambda: ge.errors([1], [2], metrics=ge.row_metric(everything, name="rows")), "another name"),
        (lambda: ge.errors([1], [2], metrics="huber(1)").huber(q=1), "one number, delta"),
        (lambda: ge.row_metric("lower"), "takes a function"),
        (lambda: ge.row_metric(best="min")(everything), "best must be"),
        (lambda: ge.row_metric(everything, name="a\nb"), "printable"),
        (lambda: ge.evaluate([1], [2], metrics=[everything]), "through gpueval.row_metric"),
        (
            lambda: ge.evaluate([0.5, 1], [2, 1], metrics=["mae", profit], task="regression"),
            "not a metric for",
        ),
    ],
)
def test_other_refusals(call, message):
    with pytest.raises(ge.InputError, match=message):
        call()


def test_a_name_stays_text(backend):
    name = '=1+1 "); import os #</td><script>*/ $x$'
    metric = ge.row_metric(lambda y, p: abs(p - y) * 3.25, name=name)
    assert name not in repr(code_for(terms_of([find_metric(metric)])).spec)
    report = ge.evaluate([1, 2], {"a": [2, 2], "b": [1, 2]}, metrics=metric)
    assert (report.value(name, model="a"), report.best(name)) == (1.625, "b")
    assert "'=1+1" in report.to_csv() and "<script>" not in report.to_html() + report._repr_html_()


def test_a_saved_formula_needs_no_code_to_open(tmp_path):
    total = ge.Accumulator(metrics=[shortfall, profit])
    total.update([0, 1], [0.25, 0.75])
    total.save(tmp_path / "total.npz")
    (tmp_path / "errors.pickle").write_bytes(pickle.dumps(ge.errors([1], [0], metrics=shortfall)))
    code = """
import pickle, gpueval as ge
total = ge.load("total.npz")
total.update([0, 1], [0.75, 0.25])
print(total.result().value("shortfall"), total.result().value("profit"))
print(pickle.load(open("errors.pickle", "rb")).shortfall)
"""
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path).split() == [
        b"1.0",
        b"33.0",
        b"3.0",
    ]


@pytest.mark.parametrize(
    "change",
    [
        {"steps": [["input", "__import__('os')"]]},
        {"steps": [["input", "y"], ["system", 0]]},
        {"steps": [["input", "y"], ["add", 0, "0); exit("]]},
        {"steps": [["input", "tp"]]},
        {"steps": [["constant", "1.0"]]},
        {"steps": [["constant", 10**400]]},
        {"steps": [["negative", 0]]},
        {"steps": [["input", "y"], ["add", 0]]},
        {"steps": [["input", "y"]] * (MOST_STEPS + 1)},
        {"steps": []},
        {"kind": "other"},
        {"name": "x" * 1000},
    ],
    ids=lambda change: str(change)[:50],
)
def test_a_file_with_any_other_formula_is_refused(tmp_path, change):
    ge.Accumulator(metrics=shortfall).save(path := tmp_path / "total.npz")
    with np.load(path) as file:
        header = json.loads(file["header"].tobytes())
    header["state"]["options"]["metrics"][0] |= change
    np.savez(path, header=np.frombuffer(json.dumps(header).encode(), np.uint8))
    with pytest.raises(ge.InputError, match="holds no whole Accumulator"):
        ge.load(path)


def test_a_search_is_drawn():
    figure = pytest.importorskip("matplotlib.figure").Figure()
    ax = ge.sweep([0, 1, 0, 1], [0.1, 0.4, 0.6, 0.9]).plot(
        "threshold", objective=profit, ax=figure.subplots()
    )
    assert any("best profit: 73" in text.get_text() for text in ax.get_legend().texts)


@pytest.mark.parametrize("name", ["cost_$_per_$", "$ gain % of $ spent"])
def test_a_name_stays_text_in_a_plot(name):
    figure = pytest.importorskip("matplotlib.figure").Figure()
    truth, first, second, *_ = rows(30)
    metric, models = ge.row_metric(shortfall, name=name), {"a": first, "b": second}
    ax = ge.compare(truth, models, metric=metric).plot(ax=figure.subplots())
    figure.draw_without_rendering()
    assert ax.get_xlabel() == name.replace("$", r"\$")
    assert name in ge.evaluate(truth, models, metrics=metric).to_html()


def test_a_report_never_gives_the_value_of_a_namesake():
    tripled, same = ge.row_metric(lambda y, p: 3 * (p - y), name="mae"), ge.row_metric(shortfall)
    report = ge.evaluate([1, 2], [0, 3], metrics=["mae", shortfall])
    assert report.value(same) == report.value("shortfall") == 2
    for namesake in (tripled, ge.row_metric(tripled, name="shortfall")):
        for read in (report.value, report.best):
            with pytest.raises(ge.InputError, match="another metric of that name"):
                read(namesake)


def test_a_formula_may_call_other_metrics(backend):
    mixed = ge.row_metric(lambda y, p: 2 * shortfall(y, p) + shortfall(p, 0), name="mixed")
    assert ge.errors([1, 2], [0, 3], metrics=mixed).mixed == (6 + 0 + 2 + 9) / 2
    per_row = ge.count_metric(lambda *counts: profit(*counts) / sum(counts), name="per row")
    assert ge.evaluate([1, 1, 0, 0], [1, 0, 1, 0], metrics=per_row).value(per_row) == 33 / 4


def test_a_metric_is_called_as_its_function_was():
    miss = ge.row_metric(lambda truth, guess: guess - truth, name="miss")
    assert miss(1, 5) == miss(guess=5, truth=1) == miss(y=1, p=5) == 4
    assert ge.row_metric(lambda p, t: p - t, name="odd")(y=1, p=3) == -2
    for values, named in (([1], {}), ([1, 2, 3], {}), ([1, 2], {"scale": 3})):
        with pytest.raises(TypeError, match=r"miss\(truth, guess\)"):
            miss(*values, **named)


def test_the_usual_names_in_another_order_keep_their_meaning():
    def gain(tn, fp, fn, tp):
        return 5 * tp - 2 * fp

    truth, scores = [1, 1, 1, 0], [0.9, 0.8, 0.7, 0.6]
    metric = ge.count_metric(gain)
    assert ge.evaluate(truth, scores, metrics=metric).value("gain") == metric(0, 1, 0, 3) == 13
    assert pickle.loads(pickle.dumps(metric))(0, 1, 0, 3) == 13
    adapter = functools.wraps(gain)(lambda tp, fp, fn, tn: gain(tn, fp, fn, tp))
    decorated = functools.wraps(gain)(lambda *counts: gain(*counts))
    others = adapter, decorated, functools.partial(metric), ge.count_metric(adapter)
    for objective in (metric, gain, ge.count_metric(metric, name="again"), *others):
        assert ge.best_threshold(truth, scores, objective)[:2] == (0.7, 15)
    assert ge.errors([2], [5], metrics=ge.row_metric(lambda p, y: p - y, name="over")).over == 3


def test_a_matrix_without_a_class_says_what_to_give():
    with pytest.raises(ge.InputError, match="one class's column, give pos_label"):
        ge.evaluate([0, 1], [[0.8, 0.2], [0.3, 0.7]], metrics=shortfall)


def test_a_namesake_of_a_per_class_form_is_refused():
    own, labels = ge.count_metric(profit, name="f1"), [0, 1, 1]
    with pytest.raises(ge.InputError, match="named 'f1' for each class"):
        ge.evaluate(labels, labels, metrics=[own, "f1_macro"], per_class=True)
    report = ge.evaluate(labels, labels, metrics="f1_macro", per_class=True)
    assert report.value(ge.Confusion.f1, label=0) == 1
    with pytest.raises(ge.InputError, match="another metric of that name"):
        report.value(own, label=0)

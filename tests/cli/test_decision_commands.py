"""`gpueval confusion`, `gpueval curve`, and the flags for costs, classes and groups."""

import csv
import io
import json

import numpy as np
import pytest

import gpueval as ge
from tests.cli.running import COLUMNS, evaluate, run, saved, values

FORMATS = ["table", "markdown", "csv", "json"]
_random = np.random.default_rng(0)
TRUTH = _random.integers(0, 2, 300)
SCORES = 0.3 * TRUTH + 0.7 * _random.random(300)


def printed(command, content, *arguments):
    result = run(command, saved(content), "--truth", "y", *arguments)
    assert result.exit_code == 0, result.stderr
    return result.stdout


def test_confusion_in_every_format(backend):
    content = {"y": ["=a", "b|", "b|"], "s": ["=a", "=a", "b|"], "t": ["=a", "c", "b|"]}
    shown = {
        form: printed("confusion", content, "--pred", "*", "--task", "multiclass", "--format", form)
        for form in FORMATS
    }
    tally, as_json = ge.confusion(content["y"], content["s"]), json.loads(shown["json"])
    assert str(tally) in shown["table"]
    assert r"| b\| | 1 | 1 |" in shown["markdown"]
    assert as_json["matrices"][0] == {"model": "s", "labels": ["=a", "b|"], "matrix": [[1, 0], [1, 1]]}
    assert as_json["records"][:2] == [{"model": "s"} | record for record in tally.to_records()]
    lines = list(csv.DictReader(io.StringIO(shown["csv"])))
    assert lines[0]["label"] == "'=a"
    assert [line["predicted_c"] for line in lines] == ["0", "0", "0", "1", "0"]


@pytest.mark.parametrize(
    ("content", "arguments", "matrix"),
    [
        (COLUMNS, ["--pred", "s"], [[1, 1], [1, 1]]),
        (COLUMNS, ["--pred", "s", "--threshold", "0.3"], [[1, 1], [0, 2]]),
        (COLUMNS | {"w": [1, 2, 3, 4]}, ["--pred", "s", "--weight", "w"], [[1, 2], [3, 4]]),
        (COLUMNS, ["--pred", "s", "--logits"], [[0, 2], [0, 2]]),
        ({"y": [0, 1, 9], "s": [0.1, 0.8, 0.9]}, ["--pred", "s", "--ignore-label", "9"], [[1, 0], [0, 1]]),
        ({"y": [0, 1, 1], "s": [0.1, 0.8, None]}, ["--pred", "s", "--missing", "drop"], [[1, 0], [0, 1]]),
        (
            {"y": ["a", "b"], "p_a": [0.9, 0.7], "p_b": [0.1, 0.3]},
            ["--proba", "p_", "--positive", "b"],
            [[1, 0], [1, 0]],
        ),
    ],
)
def test_confusion_reads_predictions_as_evaluate_does(content, arguments, matrix):
    assert (
        json.loads(printed("confusion", content, *arguments, "--format", "json"))["matrices"][0]["matrix"]
        == matrix
    )


@pytest.mark.parametrize("kind", ["roc", "pr", "gain", "calibration"])
def test_a_curve_is_that_of_the_tally(backend, kind):
    sweep = ge.sweep(TRUTH, SCORES)
    curves = {"roc": sweep.roc_curve, "pr": sweep.precision_recall_curve, "gain": sweep.gain_curve}
    expected = curves.get(kind, ge.calibration(TRUTH, SCORES).curve)()._asdict()
    arguments = "curve", {"y": TRUTH, "s": SCORES}, "--pred", "s", "--kind", kind
    shown = {form: printed(*arguments, "--format", form) for form in FORMATS}
    for records in (json.loads(shown["json"])["records"], list(csv.DictReader(io.StringIO(shown["csv"])))):
        for field, column in expected.items():
            assert [
                float(record[field.replace("thresholds", "threshold")]) for record in records
            ] == column.tolist()
    assert 8 < len(shown["table"].splitlines()) < 56 and shown["markdown"].startswith("| model |")
    if kind != "calibration":
        whole = json.loads(shown["json"])["records"]
        few = json.loads(printed(*arguments, "--points", "7", "--format", "json"))["records"]
        assert len(few) == 7 and (few[0], few[-1]) == (whole[0], whole[-1])
        assert all(record in whole for record in few)


def test_a_curve_and_a_threshold_take_the_positive_class_of_any_model(backend):
    three = np.c_[SCORES, (1 - SCORES) / 4, 3 * (1 - SCORES) / 4]
    names = np.where(TRUTH, "a", np.where(np.arange(300) % 2, "b", "c"))
    spellings = [
        ({"y": TRUTH, "s": np.c_[1 - SCORES, SCORES].tolist()}, "--pred s"),
        ({"y": 1 - TRUTH, "s": np.c_[SCORES, 1 - SCORES].tolist()}, "--pred s --positive 0"),
        ({"y": TRUTH, "s": np.log(SCORES / (1 - SCORES))}, "--pred s --logits"),
        ({"y": [*TRUTH, 9], "s": [*SCORES, 0.5]}, "--pred s --ignore-label 9"),
        ({"y": names} | dict(zip(["p_a", "p_b", "p_c"], three.T)), "--proba p_ --positive a"),
        ({"y": names, "s": np.log(three).tolist()}, "--pred s --positive a --logits"),
    ]
    roc, binned = ge.sweep(TRUTH, SCORES).roc_curve(), ge.calibration(TRUTH, SCORES).curve()

    def field(name, command, content, flags):
        shown = printed(command, content, *flags.split(), "--format", "json")
        return [record[name] for record in json.loads(shown)["records"]]

    for content, flags in spellings:
        assert field("tpr", "curve", content, flags) == roc.tpr.tolist()
        predicted = field("predicted", "curve", content, f"{flags} --kind calibration")
        assert predicted == pytest.approx(binned.predicted, rel=1e-12)
    for content, flags in spellings[:2]:
        assert field("threshold", "threshold", content, flags) == [ge.best_threshold(TRUTH, SCORES).threshold]


def test_large_logits_do_not_tie():
    shown = printed("curve", {"y": [0, 1], "s": [40.0, 50.0]}, "--pred", "s", "--logits", "--format", "json")
    assert [(point["fpr"], point["tpr"]) for point in json.loads(shown)["records"]] == [
        (0, 0),
        (0, 1),
        (1, 1),
    ]


def test_a_decimal_comma_is_not_taken_for_row_names():
    result = evaluate(saved('id,y,s\n"a",1,0,9\n"b",0,0,2\n'))
    assert result.exit_code == 2 and "row names" not in result.stdout


def test_a_guess_at_the_classes_of_lists_is_noted():
    content = {"y": [1, 2, 2], "s": np.eye(3)[[0, 1, 1]].tolist()}
    assert "The lists are taken in the order 0, 1, 2" in printed("evaluate", content, "--pred", "s")


def test_the_suggested_flags_work():
    content = {
        "y": list("abc"),
        "a": [0.8, 0.1, 0.1],
        "b": [0.1, 0.8, 0.1],
        "c": [0.1, 0.1, 0.8],
        "fold": ["one"] * 3,
    }
    assert "--proba ''" in evaluate(saved(content), columns=("--truth", "y", "--pred", "a")).stderr
    assert values(saved(content), columns=("--truth", "y", "--proba", ""))["accuracy"] == 1
    file = saved({"y": ["cat", "cat", "dog"], "p_cat": [0.9, 0.8, 0.1]})
    assert "--positive cat" in evaluate(file, columns=("--truth", "y", "--pred", "p_cat")).stderr
    assert (
        "--task multiclass"
        in evaluate(saved({"y": ["no", "yes"], "s": ["no", "maybe"]}), "--metric", "accuracy").stderr
    )


def test_a_curve_of_quantile_bins():
    options = "--kind", "calibration", "--points", "3", "--strategy", "quantile", "--format", "json"
    records = json.loads(printed("curve", {"y": TRUTH, "s": SCORES}, "--pred", "s", *options))["records"]
    assert [record["weight"] for record in records] == [100] * 3


def test_costs_are_numbers_or_columns():
    file = saved(COLUMNS | {"Amount due": [10, 20, 30, 40]})
    assert values(file, "--metric", "cost", "--fp-cost", "2", "--fn-cost", "amount_due") == {"cost": 32}
    assert values(
        file, "--metric", "cost", "--fn-cost", "Amount due", columns=("--truth", "y", "--pred", "*")
    ) == {"cost": 30}


def test_over_groups_in_every_format():
    arguments = "evaluate", COLUMNS | {"mean": list("abba")}, "--pred", "s", "--by", "mean", "--metric", "auc"
    shown = {form: printed(*arguments, "--over-groups", "--format", form) for form in FORMATS}
    spread = {"mean": 0.5, "std": 0.5**0.5, "min": 0, "max": 1, "groups": 2, "undefined": 0}
    assert json.loads(shown["json"])["over_groups"] == [{"model": "s", "metric": "roc_auc"} | spread]
    lines = list(csv.DictReader(io.StringIO(shown["csv"])))
    assert [(line["mean"], line["mean_over_groups"]) for line in lines] == [("", "0.5"), ("a", ""), ("b", "")]
    assert "0.5000  0.7071" in shown["table"] and "| 0.5000 | 0.7071 |" in shown["markdown"]


def test_per_class():
    content = {"y": list("abc"), "s": list("abb")}
    shown = printed(
        "evaluate", content, "--pred", "s", "--metric", "accuracy", "--per-class", "--format", "json"
    )
    by_label = {record["label"]: record["value"] for record in json.loads(shown)["records"]}
    assert by_label == {None: 2 / 3, "a": 1, "b": 1, "c": 0}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("evaluate --over-groups", "needs --by"),
        ("evaluate --title Ours", "needs --html"),
        ("evaluate --fp-cost 1", '"cost" is not asked for'),
        ("evaluate --metric cost", "--fp-cost"),
        ("evaluate --metric cost --fp-cost price", "price"),
        ("confusion --task regression", "accuracy"),
        ("confusion --by y", "serves only thresholds"),
        ("curve --points 1", "at least 2"),
        ("curve --kind calibration --points 0", "--points gives the bins"),
        ("curve --strategy quantile", "applies to --kind calibration"),
    ],
)
def test_mistakes_are_named(arguments, message):
    result = run(*arguments.split(), saved(COLUMNS), "--truth", "y", "--pred", "s")
    assert result.exit_code == 2 and message in result.stderr


def test_the_page_takes_a_title_and_the_mean_over_groups(tmp_path):
    pytest.importorskip("matplotlib")
    assert (
        evaluate(
            saved(COLUMNS), "--html", "page.html", "--title", "Q3 <fraud>", "--by", "y", "--over-groups"
        ).exit_code
        == 0
    )
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "<title>Q3 &lt;fraud&gt;</title>" in page and "Each group counts alike" in page

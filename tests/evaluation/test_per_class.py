"""`per_class` and `Report.to_dict`."""

import csv
import io
import json
import math
import pickle

import numpy as np
import pytest
from scipy.special import softmax
from sklearn import metrics as sk

import gpueval as ge
from tests.evaluation.test_logits import assert_same_records, class_rows
from tests.oracles import close

TRUTH, PREDICTED = ["cat", "dog", "elk", "cat", "dog"], ["cat", "cat", "elk", "elk", "dog"]


@pytest.fixture
def animals():
    return ge.evaluate(TRUTH, PREDICTED, metrics="recall_macro", per_class=True)


def of_classes(report, metric, labels, **which):
    return [report.value(metric, label=label, **which) for label in labels]


@pytest.mark.parametrize("kind", ["labels", "logits"])
@pytest.mark.parametrize("weighted", [False, True])
def test_counts_against_scikit_learn(backend, weighted, kind):
    truth, logits, weights = class_rows(80, 4)
    weights, winners = weights if weighted else None, logits.argmax(1)
    metrics = ["accuracy", "precision_weighted", "f1_micro", "jaccard_macro"]
    options = {"metrics": metrics, "sample_weight": weights, "logits": kind == "logits"}
    report = ge.evaluate(truth, logits if kind == "logits" else winners, per_class=True, **options)
    for name in ("recall", "precision", "f1", "jaccard"):
        expected = getattr(sk, f"{name}_score")(truth, winners, average=None, sample_weight=weights)
        assert of_classes(report, name, range(4)) == close(expected.tolist())
    plain = ge.evaluate(truth, logits if kind == "logits" else winners, **options).to_dict()
    assert {name: report.value(name) for name in metrics} == plain


def test_ranking_in_segments_against_scikit_learn(backend):
    truth, logits, _ = class_rows(60, 3, dtype="f8")
    by, probabilities = np.arange(60) % 2, softmax(logits, 1)
    metrics = ["roc_auc", "average_precision", "f1_macro"]
    report = ge.evaluate(truth, logits, metrics=metrics, logits=True, by=by, per_class=True)
    for group, rows in ((None, by >= 0), (0, by == 0), (1, by == 1)):
        for name in metrics[:2]:
            expected = getattr(sk, f"{name}_score")(np.eye(3)[truth[rows]], probabilities[rows], average=None)
            assert of_classes(report, name, range(3), group=group) == close(expected.tolist())
        expected = sk.f1_score(truth[rows], logits[rows].argmax(1), average=None)
        assert of_classes(report, "f1", range(3), group=group) == close(expected.tolist())


@pytest.mark.parametrize("positive", [0, 1])
def test_both_classes_of_a_binary_task(backend, positive):
    truth, logits, _ = class_rows(60, 2)
    scores = softmax(logits, 1)[:, positive]
    report = ge.evaluate(truth, scores, metrics=["precision", "recall"], pos_label=positive, per_class=True)
    for name in ("precision", "recall"):
        expected = getattr(sk, f"{name}_score")(truth, logits.argmax(1), average=None)
        assert of_classes(report, name, [0, 1]) == close(expected.tolist())
        assert report.value(name) == close(expected[positive])


def test_an_interval_is_that_of_the_class_against_the_rest(backend):
    truth, logits, _ = class_rows(50, 3)
    winners, options = logits.argmax(1), {"ci": 0.9, "resamples": 20}
    report = ge.evaluate(truth, winners, metrics=["recall_macro", "f1_macro"], per_class=True, **options)
    for label in range(3):
        alone = ge.evaluate(truth == label, winners == label, metrics=["recall", "f1"], **options)
        records = [record for record in report.to_records() if record["label"] == label]
        assert_same_records(records, [record | {"label": label} for record in alone.to_records()])


def test_an_absent_class_is_nan_with_a_reason(backend):
    logits = np.eye(4)[[0, 1, 1, 3]]
    report = ge.evaluate([0, 1, 3, 3], logits, metrics="jaccard_macro", logits=True, per_class=True)
    [absent] = [record for record in report.to_records() if record["label"] == 2]
    assert math.isnan(absent["value"]) and absent["note"]
    assert report.value("jaccard_macro") == close(2 / 3)


def test_models_with_other_classes(backend):
    models = {"a": [0, 1, 2, 2], "b": [0, 1, 7, 2]}
    report = ge.evaluate([0, 1, 2, 2], models, metrics="f1_macro", per_class=True)
    assert of_classes(report, "f1", [0, 1, 2, 7], model="b") == close([1, 1, 2 / 3, 0])
    assert math.isnan(report.value("f1", model="a", label=7))
    best = {(record["model"], record["label"]) for record in report.to_records() if record["best"]}
    assert {("a", 2), ("a", 0), ("b", 0)} <= best and ("b", 2) not in best


def test_records_gain_a_label(animals):
    assert [(record["label"], record["metric"], record["value"]) for record in animals.to_records()] == [
        (None, "recall_macro", close(2 / 3)),
        ("cat", "recall", 0.5),
        ("dog", "recall", 0.5),
        ("elk", "recall", 1),
    ]
    assert "label" not in ge.evaluate(TRUTH, PREDICTED).to_records()[0]


def test_every_export_has_the_label(animals):
    labels = [None, "cat", "dog", "elk"]
    assert [line["label"] or None for line in csv.DictReader(io.StringIO(animals.to_csv()))] == labels
    assert animals.to_arrow()["label"].to_pylist() == animals.to_polars()["label"].to_list() == labels
    assert animals.to_pandas()["label"].tolist()[1:] == labels[1:]
    assert '"label": "elk"' in json.dumps(json.loads(animals.to_json()))
    assert all("elk" in text for text in (str(animals), animals.to_markdown(), animals._repr_html_()))
    assert pickle.loads(pickle.dumps(animals)).to_records() == animals.to_records()


def test_the_class_zero_is_not_taken_for_all_classes():
    report = ge.evaluate([0, 1, 2, 0], [0, 1, 2, 1], metrics="recall_macro", per_class=True)
    assert [line["label"] for line in csv.DictReader(io.StringIO(report.to_csv()))] == ["", "0", "1", "2"]
    assert report.value("recall", label=np.int64(0)) == report.to_dict()["recall/0"] == 0.5


def test_a_by_column_named_label_does_not_hide_the_class():
    by = {"label": ["x"] * 5}
    table = ge.evaluate(TRUTH, PREDICTED, metrics="recall_macro", per_class=True, by=by).to_arrow()
    assert len(set(table.column_names)) == len(table.column_names)
    assert {"x", "elk"} <= {cell for line in table.to_pylist() for cell in line.values()}


def test_a_thousand_classes_print_briefly():
    truth = np.arange(1000)
    report = ge.evaluate(truth, truth, metrics=["accuracy", "f1_macro"], per_class=True)
    assert len(str(report).splitlines()) < 80
    assert "more classes are in to_records()" in str(report)
    assert len(report.to_records()) == len(report.to_dict()) == 2002


def test_a_metric_without_a_form_per_class_is_answered():
    truth, logits, _ = class_rows(20, 3)
    report = ge.evaluate(truth, logits, metrics=["mcc", "log_loss"], logits=True, per_class=True)
    assert any("no value per class for mcc, log_loss" in note for note in report.notes)
    assert list(report.to_dict()) == ["mcc", "log_loss"]
    assert "log_loss" in str(report)


@pytest.mark.parametrize(
    ("metric", "label", "message"),
    [
        ("recall", "owl", "no class 'owl'; it has 'cat', 'dog'"),
        ("recall", ["cat"], "no class"),
        ("recall_macro", "cat", "no 'recall_macro' per class.*it has 'recall'"),
        ("recall", None, "if you give label"),
    ],
)
def test_value_says_what_the_report_has(animals, metric, label, message):
    with pytest.raises(ge.InputError, match=message):
        animals.value(metric, label=label)


def test_per_class_is_asked_for_and_needs_classes():
    with pytest.raises(ge.InputError, match="ask for them with per_class"):
        ge.evaluate(TRUTH, PREDICTED).value("recall", label="cat")
    with pytest.raises(ge.InputError, match="per_class applies to classification"):
        ge.evaluate([0.5, 1.5], [1, 2], per_class=True)
    with pytest.raises(ge.InputError, match="per_class must be True or False"):
        ge.evaluate(TRUTH, PREDICTED, per_class="cat")


def test_compare_tests_each_class(backend):
    truth, logits, _ = class_rows(50, 3)
    models = {"a": logits.argmax(1), "b": (logits + class_rows(50, 3, seed=1)[1]).argmax(1)}
    comparison = ge.compare(truth, models, metric="f1_macro", per_class=True, resamples=20)
    overall, *by_class = comparison.to_records()
    assert (overall["label"], overall["metric"]) == (None, "f1_macro")
    assert [(test["label"], test["metric"]) for test in by_class] == [(0, "f1"), (1, "f1"), (2, "f1")]
    for label, test in enumerate(by_class):
        flags = {name: model == label for name, model in models.items()}
        [alone] = ge.compare(truth == label, flags, metric="f1", resamples=20).to_records()
        difference = sk.f1_score(truth == label, flags["a"]) - sk.f1_score(truth == label, flags["b"])
        assert test["difference"] == close(difference)
        assert all(test[field] == close(alone[field]) for field in ("lower", "upper", "p_value"))
    smallest = min(comparison.to_records(), key=lambda test: test["p_value"])
    assert smallest["p_adjusted"] == close(min(4 * smallest["p_value"], 1))
    assert "label" in comparison.to_arrow().column_names and "label" in str(comparison)


def test_the_keys_of_to_dict():
    models, by = {"a": [0, 1, 1, 1], "b": [0, 1, 0, 0]}, {"site": ["x", "x", "y", "y"], "year": [1, 1, 2, 2]}
    found = ge.evaluate([0, 1, 0, 1], models, metrics="accuracy", by=by, per_class=True).to_dict()
    assert list(found)[:6] == [
        "accuracy/a",
        "recall/a/0",
        "recall/a/1",
        "accuracy/a/site=x/year=1",
        "recall/a/site=x/year=1/0",
        "recall/a/site=x/year=1/1",
    ]
    assert (len(found), found["recall/a/site=y/year=2/0"], found["recall/b/site=y/year=2/0"]) == (18, 0, 1)
    assert {type(value) for value in found.values()} == {float}


def test_to_dict_leaves_out_the_name_of_an_only_model_and_keeps_nan():
    found = ge.evaluate([0, 1], {"net": [0, 0]}, metrics=["accuracy", "precision"]).to_dict()
    assert list(found) == ["accuracy", "precision"]
    assert found["accuracy"] == 0.5 and math.isnan(found["precision"])


def test_to_dict_refuses_to_lose_a_value():
    models = {"a": ["x", "y", "z"], "a/x": ["x", "y", "z"]}
    with pytest.raises(ge.InputError, match="two values would have the key 'recall/a/x'"):
        ge.evaluate(["x", "y", "z"], models, metrics="recall", pos_label="x", per_class=True).to_dict()

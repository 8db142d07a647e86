"""`evaluate`'s default metrics agree with scikit-learn, and bad input is refused with its cause."""

import math

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk

import gpueval as ge
from tests.oracles import binary_rows, close, regression_metrics

pytestmark = pytest.mark.usefixtures("backend")

TRUTH = [0, 0, 1, 1]


def values(report, model="model"):
    return {record["metric"]: record["value"] for record in report.to_records() if record["model"] == model}


def test_regression_defaults():
    _, noise, truth = binary_rows(400)
    report = ge.evaluate(truth, pd.DataFrame({"far": truth + noise, "near": truth + noise / 2}))
    expected = regression_metrics(truth, truth + noise)
    assert values(report, "far") == close(
        {name: expected[name] for name in ("mse", "rmse", "mae", "mape", "r2")}
    )
    assert report.best("mse") == report.best("r2") == "near"


@pytest.mark.parametrize("weighted", [False, True])
def test_binary_defaults(weighted):
    truth, logits, weights = binary_rows(400, dtype="f8")
    scores, options = 1 / (1 + np.exp(-logits)), {"sample_weight": weights if weighted else None}
    fpr, tpr, _ = sk.roc_curve(truth, scores, **options)
    of_labels = {
        name: getattr(sk, f"{name}_score")(truth, scores >= 0.5, **options)
        for name in ("accuracy", "precision", "recall", "f1")
    } | {"specificity": sk.recall_score(truth, scores >= 0.5, pos_label=0, **options)}
    of_scores = {
        "roc_auc": sk.roc_auc_score(truth, scores, **options),
        "average_precision": sk.average_precision_score(truth, scores, **options),
        "ks": abs(tpr - fpr).max(),
    }
    report = ge.evaluate(truth, {"scores": scores, "labels": (scores >= 0.5).astype(int)}, **options)
    assert values(report, "scores") == close(of_scores | of_labels)
    assert values(report, "labels") == close(of_labels)


@pytest.mark.parametrize("classes", [3, 9, 70])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_multiclass_defaults(classes):
    random = np.random.default_rng(classes)
    truth = np.array([f"c{code:02}" for code in np.arange(300) % classes])
    probabilities, options = (
        random.dirichlet(np.ones(classes), 300),
        {"sample_weight": random.uniform(1, 2, 300)},
    )
    guesses = np.unique(truth)[probabilities.argmax(axis=1)]
    expected = {
        f"{name}_macro": getattr(sk, f"{name}_score")(truth, guesses, average="macro", **options)
        for name in ("precision", "recall", "f1")
    } | {"accuracy": sk.accuracy_score(truth, guesses, **options)}
    assert values(ge.evaluate(truth, guesses, **options)) == close(expected)
    expected["roc_auc"] = sk.roc_auc_score(truth, probabilities, multi_class="ovr", **options)
    expected["log_loss"] = sk.log_loss(truth, probabilities, **options)
    assert values(
        ge.evaluate(truth, probabilities[:, ::-1], labels=np.unique(truth)[::-1], **options)
    ) == close(expected)


def test_logits_get_no_hidden_threshold():
    logits = [-3.0, 1.0, -1.0, 4.0]
    report = ge.evaluate(TRUTH, logits)
    assert list(values(report)) == ["roc_auc", "average_precision", "ks"]
    assert "no threshold is given" in report.notes[0]
    assert ge.evaluate(TRUTH, logits, threshold=-1).value("recall") == 1


def test_integers_that_are_not_all_labels_are_scores():
    assert ge.evaluate(TRUTH, [0, 2, 1, 3]).value("roc_auc") == 0.75


def test_records_mark_every_tied_model_and_explain_nan():
    report = ge.evaluate(
        [0, 2.5], {"a": [1, 3.5], "b": [-1, 1.5], "c": [2, 4.5]}, task="regression", metrics=["bias", "mape"]
    )
    records = report.to_records()
    assert [record["best"] for record in records] == [True, False, True, False, False, False]
    blank = dict.fromkeys(["group", "lower", "upper", "method", "note"])
    assert records[0] == blank | {"model": "a", "metric": "bias", "value": 1, "rows": 2, "best": True}
    assert math.isnan(records[1]["value"]) and records[1]["note"] == "the truth is zero in 1 row"


def test_metrics_with_a_parameter():
    report = ge.evaluate(TRUTH, [0.1, 0.6, 0.4, 0.9], metrics=["fbeta(2)", "partial_auc(0.5)"])
    assert values(report) == close({"fbeta(2)": 0.5, "partial_auc(0.5)": 2 / 3})


def test_a_missing_value_drops_the_row_for_every_model():
    report = ge.evaluate(TRUTH, {"a": [0.1, 0.6, 0.4, 0.9], "b": [0.1, math.nan, 0.8, 0.9]}, missing="drop")
    assert report.value("roc_auc", model="a") == 1
    assert report.notes[0] == "1 of 4 rows had a missing value and were dropped."


@pytest.mark.parametrize(
    ("truth", "predictions", "options", "message"),
    [
        ([1, 2, 3], [1, 2, 3], {}, "say which task"),
        ([1, 2, 3], [1, 2, 3], {"task": "binary"}, "has 1, 2, 3"),
        (TRUTH, [2.0, 3, 4, 5], {"metrics": "f1"}, "no threshold is given"),
        (TRUTH, TRUTH, {"metrics": "roc_auc"}, "labels, not scores"),
        (TRUTH, TRUTH, {"metrics": ["mse", "f1"]}, "not a metric for a binary task"),
        (TRUTH, TRUTH, {"metrics": "rocauc"}, "did you mean roc_auc"),
        (TRUTH, TRUTH, {"metrics": "fbeta"}, "needs a number for beta"),
        (TRUTH, {}, {}, "no model"),
        (TRUTH, TRUTH, {"by": "four"}, "takes the values of a column"),
        (TRUTH, TRUTH, {"by": [TRUTH, TRUTH]}, "or a mapping"),
        (TRUTH, TRUTH, {"by": [2**70 + 1, 2**70, 1, 1]}, "more than 64 bits"),
        (TRUTH, TRUTH, {"metrics": 5}, "no metric 5"),
        (TRUTH, TRUTH, {"task": ["binary"]}, "task must be"),
        (TRUTH, TRUTH, {"pos_label": np.array([0, 1])}, "must be one label"),
        (TRUTH, [10**400] * 4, {}, "cannot be read as an array"),
        (TRUTH, [math.nan] * 4, {"missing": "drop"}, "all 4 rows were dropped"),
        (
            list("abc"),
            {"m": pd.DataFrame(np.eye(3), columns=list("cba"))},
            {"labels": list("abc")},
            "reorder one",
        ),
        (["bad", "Bad", "good"], [1, 0.5, 0], {}, "3 classes 'Bad', 'bad', 'good', .* row 1"),
        (TRUTH, {"a": [0.1, 0.2, math.nan, 1]}, {}, "model 'a' is NaN at row 2"),
        (list("abc"), np.eye(3)[:, :2], {}, "2 columns for the 3 classes"),
    ],
)
def test_what_cannot_be_evaluated_is_refused(truth, predictions, options, message):
    with pytest.raises(ge.InputError, match=message):
        ge.evaluate(truth, predictions, **options)


@pytest.mark.parametrize(
    ("truth", "predictions", "options", "column", "row", "option"),
    [
        ([1, 2, 3], [1, 2, 3], {}, "y_true", None, "task"),
        ([0, 0, 1, 1, 2], [0.5] * 5, {"task": "binary"}, "y_true", 4, None),
        (list("abc"), {"m": [1, 0.5, 0]}, {}, "model 'm'", 1, None),
        (list("abc"), np.eye(3)[:, :2], {}, "predictions", None, "labels"),
        ([0.5, 1, 2], [1, 2, 3], {"pos_label": 1}, None, None, "pos_label"),
        (TRUTH, TRUTH, {"ci": 95}, None, None, "ci"),
        (
            TRUTH,
            TRUTH,
            {"ci": 0.9, "weight_kind": "frequency", "sample_weight": [1, 1, 0.5, 1]},
            "sample_weight",
            2,
            None,
        ),
    ],
)
def test_a_refusal_has_its_column_row_and_option(truth, predictions, options, column, row, option):
    with pytest.raises(ge.InputError) as raised:
        ge.evaluate(truth, predictions, **options)
    assert (raised.value.column, raised.value.row, raised.value.option) == (column, row, option)

import csv
import io
import json

import numpy as np
import pytest

import gpueval as ge

LOANS = {
    "logistic": {"train": (400, 11, 68, 21), "test": (104, 10, 38, 15)},
    "network": {"train": (406, 5, 74, 15), "test": (97, 17, 33, 20)},
}


@pytest.fixture
def loans(backend):
    truth = np.repeat([0, 1, 0, 1], [411, 89, 114, 53])
    predictions = {
        model: np.repeat([0, 1] * 4, [*counts["train"], *counts["test"]]) for model, counts in LOANS.items()
    }
    split = np.repeat(["train", "test"], [500, 167])
    return ge.evaluate(truth, predictions, by={"split": split}, metrics=["accuracy", "precision", "recall"])


def test_the_loans_table(loans):
    assert str(loans).splitlines()[4:] == [
        "test   167   accuracy   0.7126 *  0.7006",
        "             precision  0.6000 *  0.5405",
        "             recall     0.2830    0.3774 *",
        "train  500   accuracy   0.8420 *  0.8420 *",
        "             precision  0.6562    0.7500 *",
        "             recall     0.2360 *  0.1685",
        "",
        "667 rows. * marks the best model.",
        "The metrics disagree on the best model (in 2 of 2 groups). In split=test: "
        "logistic by accuracy, precision; network by recall.",
    ]


def test_best_never_pools_by_accident(loans):
    assert [loans.best("recall", group=group) for group in ("test", {"split": "train"}, None)] == [
        "network",
        "logistic",
        "logistic",
    ]
    with pytest.raises(ge.InputError, match="say which one"):
        loans.best("recall")


def test_every_conversion_holds_the_records(loans):
    records = loans.to_records()
    flat = [
        {"split" if key == "group" else key: value for key, value in record.items()} for record in records
    ]
    for line in flat:
        line["split"] = line["split"] and line["split"]["split"]
    assert json.loads(loans.to_json()) == {"format": 1, "records": records, "notes": loans.notes}
    assert loans.to_arrow().to_pylist() == flat
    assert loans.to_pandas().value.tolist() == [record["value"] for record in records]
    as_text = [{key: "" if value is None else str(value) for key, value in line.items()} for line in flat]
    assert list(csv.DictReader(io.StringIO(loans.to_csv()))) == as_text
    assert "| test | 167 | accuracy | 0.7126 \\* | 0.7006 |" in loans.to_markdown()
    assert loans._repr_html_().count("<tr>") == 10
    pytest.importorskip("polars")
    assert loans.to_polars().to_dicts() == flat


def test_names_stay_text():
    names = ["=1+1", "<script>|*x*", "\x1b[2J"]
    report = ge.evaluate(
        [0, 1, 0, 1],
        dict.fromkeys(names, (0.1, 0.9) * 2),
        by={"value": ["@a", "@a", "-b", "-b"]},
        metrics="ks",
    )
    lines = list(csv.DictReader(io.StringIO(report.to_csv())))
    assert (lines[1]["model"], lines[1]["group_value"], lines[1]["value"]) == ("'=1+1", "'-b", "1.0")
    assert "<script" not in report._repr_html_() and "\x1b" not in str(report)
    assert r"| \<script\>\|\*x\* |" in report.to_markdown()


def test_notes():
    truth, solvent = [0] * 98 + [1] * 2, [0] * 100
    assert ge.evaluate(truth, {"naive": solvent, "right": truth}, metrics="accuracy").notes == [
        "naive: accuracy does not beat always guessing the largest class."
    ]
    assert ge.evaluate([0, 1, 0, 1], [0.1, 0.9, 0.6, 0.4], by=list("aabb"), metrics="roc_auc").notes == [
        "model: roc_auc is under 0.5, so the scores rank the classes the wrong way round "
        "(in 1 of 2 groups, namely group=b)."
    ]
    assert ge.evaluate([0, 1], {"tied": [0, 1], "also tied": [0, 1], "scores": [0.2, 0.7]}).notes == [
        "scores: a score at or above the threshold 0.5 counts as predicted positive."
    ]


def test_a_large_report_prints_its_start_with_the_models_down():
    by = np.arange(2000) // 2
    printed = str(
        ge.evaluate(np.arange(2000) % 2, dict.fromkeys("abcdefgh", by + 0.5), by=by, metrics=["ks", "gini"])
    )
    assert printed.split()[:5] == ["group", "rows", "model", "ks", "gini"]
    assert len(printed.splitlines()) < 120 and "more groups are in to_records()" in printed


def test_weighted_ties_are_all_marked(backend):
    same = {"labels": [0] * 6, "scores": [0.1] * 6}
    report = ge.evaluate(
        [0] * 5 + [1], same, sample_weight=[0.8, 0.9, 0.4, 0.7, 0.9, 0.6], metrics="accuracy"
    )
    assert [record["best"] for record in report.to_records()] == [True, True]
    assert report.notes[-1].startswith("labels, scores: accuracy does not beat")


def test_floats_that_look_like_labels_draw_a_note():
    assert "pass integers" in ge.evaluate([0, 1], [0.0, 1.0], pos_label=0).notes[0]

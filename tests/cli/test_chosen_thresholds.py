"""Thresholds are chosen on validation rows and applied to test rows, in Python and through a file."""

import html
import json
from pathlib import Path

import numpy as np
import pytest

import gpueval as ge
from tests.cli.running import run, saved

SHOPS = ["", "007", "=web", "app, new"]
CELLS = ["precision", "recall", "predicted_positive_rate"]
READ = ("--truth", "y", "--pred", "a", "--pred", "=b")
BY = ("--by", "shop", "--by", "value")  # the second has the name of a field of the records


def columns(seed, rows=240):
    """Model "a" has float32 scores, and "=b" integers that a float would round."""
    random = np.random.default_rng(seed)
    truth, shop = random.integers(0, 2, rows), random.integers(0, len(SHOPS), rows)
    return {
        "y": truth,
        "a": (truth + shop + random.normal(size=rows)).round(1).astype("f4"),
        "=b": 2**60 + 3 * truth + random.integers(0, 6, rows),
        "shop": np.array(SHOPS)[shop],
        "value": random.integers(0, 2, rows),
    }


VALID, TEST = columns(0), columns(1)


def arguments(rows, by=True):
    segments = {"by": {name: rows[name] for name in ("shop", "value")}} if by else {}
    return {"y_true": rows["y"], "predictions": {name: rows[name] for name in ("a", "=b")}, **segments}


def by_hand(by=True):
    """Return the values on all test rows, with each threshold from `best_threshold` on one segment's rows."""
    expected = {}
    for model in ("a", "=b"):
        flagged = np.zeros(len(TEST["y"]), bool)
        for shop, value in {*zip(TEST["shop"], TEST["value"])}:
            old, new = (
                (rows["shop"] == shop) & (rows["value"] == value) | (not by) for rows in (VALID, TEST)
            )
            cutoff = ge.best_threshold(VALID["y"][old], VALID[model][old], backend="cpu")
            flagged[new] = TEST[model][new] >= cutoff.threshold
        found = TEST["y"][flagged].sum()
        expected[model] = [found / flagged.sum(), found / TEST["y"].sum(), flagged.mean()]
    return expected


def of_all_rows(records):
    return {
        model: [record["value"] for record in records if (record["model"], record["group"]) == (model, None)]
        for model in ("a", "=b")
    }


def chosen(*flags, form="json", rows=VALID):
    result = run("threshold", saved(rows, "valid.csv"), *READ, *flags, "--format", form)
    assert (result.exit_code, result.stderr) == (0, "")
    Path(name := f"cuts.{form}").write_bytes(result.stdout_bytes)
    return name


def applied(file, *flags, rows=TEST):
    metrics = [word for name in CELLS for word in ("--metric", name)]
    return run("evaluate", saved(rows, "test.csv"), *READ, *metrics, "--thresholds", file, *flags)


@pytest.mark.parametrize("by", [False, True])
def test_in_python(backend, by):
    cuts = ge.best_thresholds(**arguments(VALID, by))
    report = ge.evaluate(**arguments(TEST, by), threshold=cuts, metrics=CELLS)
    assert of_all_rows(report.to_records()) == by_hand(by)


@pytest.mark.parametrize("by", [False, True])
@pytest.mark.parametrize("form", ["json", "csv"])
def test_through_a_file(form, by):
    file, cuts = chosen(*BY * by, form=form), ge.best_thresholds(**arguments(VALID, by))
    assert Path(file).read_bytes().decode().strip() == getattr(cuts, f"to_{form}")().strip()
    result = applied(file, *BY * by, "--format", "json")
    assert of_all_rows(json.loads(result.stdout)["records"]) == by_hand(by)


@pytest.mark.parametrize("form", ["json", "csv"])
def test_flagging_nobody_survives_a_file(form):
    result = applied(chosen("--objective", "fpr", form=form), "--format", "json")
    assert of_all_rows(json.loads(result.stdout)["records"])["a"] == [None, 0, 0]


@pytest.mark.parametrize("form", ["json", "csv"])
def test_a_segment_without_a_cut_off_is_named(form):
    """One segment had no positive to choose by, and another is new."""
    valid = VALID | {"y": VALID["y"] * (VALID["shop"] != "007")}
    file = chosen("--by", "shop", "--objective", "recall", form=form, rows=valid)
    result = applied(file, "--by", "shop", rows=TEST | {"shop": np.char.replace(TEST["shop"], "new", "old")})
    assert result.exit_code == 2
    assert "model 'a' has no cut-off for shop=007; shop=app, old" in result.stderr
    result = applied(file)
    assert result.exit_code == 2 and "chosen by 'shop', so --by must have the same columns" in result.stderr


def test_a_model_without_a_cut_off_is_named():
    cuts = ge.best_thresholds(VALID["y"], {"a": VALID["a"]})
    message = "model '=b' has no cut-off; there is one for 'a'"
    with pytest.raises(ge.InputError, match=message):
        ge.evaluate(**arguments(TEST), threshold=cuts)
    Path("cuts.json").write_text(cuts.to_json())
    assert message in applied("cuts.json").stderr


def test_comparisons_and_batches_take_the_cut_offs():
    cuts, test, expected = (
        ge.best_thresholds(**arguments(VALID, False)),
        arguments(TEST, False),
        by_hand(False),
    )
    [record] = ge.compare(**test, metric="recall", threshold=cuts).to_records()
    assert record["difference"] == pytest.approx(expected["a"][1] - expected["=b"][1])
    total = ge.Accumulator(metrics=CELLS, threshold=cuts)
    total.update(*test.values())
    assert of_all_rows(total.result().to_records()) == expected


def test_the_page_lists_the_thresholds():
    assert applied(chosen(*BY), *BY, "--html", "page.html").exit_code == 0
    page = html.unescape(Path("page.html").read_text("utf-8"))
    cuts = ge.best_thresholds(**arguments(VALID))
    for model in ("a", "=b"):
        threshold = cuts.cutoff(model, {"shop": "=web", "value": 1}).threshold
        lines = [line for line in page.split("<tr") if "shop==web, value=1" in line]
        assert any(f">{threshold}<" in line for line in lines)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("cuts.csv", "", "--format csv` prints: it lacks the field 'model'"),
        ("cuts.csv", "model,objective,threshold\na,f1", "its header has 3 cells, but a line has 2"),
        ("cuts.csv", "model,objective,threshold\na,f1,high", "'high'"),
        (
            "cuts.csv",
            "model,objective,threshold\na,f1,1\na,f1,2",
            "in 'cuts.csv', model 'a' has two cut-offs",
        ),
        ("cuts.csv", "model,s,objective,threshold\na,x,f1,1\na,x,f1,2", "has two cut-offs for s=x"),
        ("cuts.json", '{"format": 1, "records": [{"model": "a"}]}', "it lacks the field 'threshold'"),
        ("cuts.json", '{"format": 1, "records": [{"model": "a", "threshold": true}]}', "'True'"),
    ],
)
def test_a_bad_file_is_refused(name, content, message):
    Path(name).write_text(content)
    result = applied(name)
    assert result.exit_code == 2 and message in result.stderr


def test_a_gate_on_the_top_rows():
    saved(TEST, "test.csv")
    value = ge.sweep(TEST["y"], TEST["a"]).precision_at_k(20)
    for bound, status in ((value - 0.01, 0), (value + 0.01, 1)):
        Path("suite.toml").write_text(
            '[[dataset]]\nname = "d"\nfiles = "test.parquet"\ntruth = "y"\npred = "a"\n'
            f'metric = "precision_at_k(20)"\n[[gate]]\nmetric = "precision_at_k(20)"\nat_least = {bound}\n'
        )
        assert run("suite", "suite.toml").exit_code == status

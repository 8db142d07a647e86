import datetime
import json

import pytest
from typer.testing import CliRunner

from gpueval.backends import cards
from gpueval.backends.cuda import card
from gpueval.backends.cuda.sources import source_of
from gpueval.cli.app import app
from tests.cli.running import CLEAN, COLUMNS, evaluate, saved, values


def test_the_table(backend):
    result = evaluate(saved(COLUMNS | {"t": [0.1, 0.2, 0.8, 0.9]}), "--pred", "t", "--metric", "roc_auc")
    assert (
        result.stdout
        == "metric          s         t\nroc_auc  0.7500    1.0000 *\n\n4 rows. * marks the best model.\n"
    )


def test_json_has_null_for_undefined():
    result = evaluate(saved(COLUMNS), "--task", "regression", "--metric", "mape", "--format", "json")
    blank = dict.fromkeys(["group", "value", "lower", "upper", "method"])
    record = blank | {
        "model": "s",
        "metric": "mape",
        "rows": 4,
        "best": False,
        "note": "the truth is zero in 2 rows",
    }
    assert json.loads(result.stdout) == {"format": 1, "records": [record], "notes": []}


@pytest.mark.parametrize(
    ("truth", "positive"),
    [(list("aabb"), "b"), ([1, 1, 2, 2], "2"), (list("1122"), "2"), ([True, True, False, False], "false")],
)
def test_positive_is_read_as_the_truth_is(truth, positive):
    assert values(saved(COLUMNS | {"y": truth}), "--positive", positive)["roc_auc"] == 0.75


def test_weight_threshold_and_missing():
    file = saved(COLUMNS | {"w": [1, None, 1, 3]})
    assert values(file, "--weight", "w", "--missing", "drop", "--threshold", "0.9")["recall"] == 0.75


def test_class_probabilities_come_from_a_prefix():
    file = saved({"y": list("abc"), "p_c": [0.25, 0, 0.5], "p_a": [0.5, 1, 0.25], "p_b": [0.25, 0, 0.25]})
    assert values(file, "--metric", "accuracy", columns=["--truth", "y", "--proba", "p_"]) == {
        "accuracy": 2 / 3
    }


def test_names_stay_text():
    name = "a'); drop table t; --\x1b[31m"
    result = evaluate(saved(CLEAN.replace("s\n", f'"{name}"\n', 1)), columns=["--truth", "y", "--pred", name])
    assert "a'); drop table t; --\\x1b[31m" in result.stdout


def test_without_a_card(monkeypatch):
    monkeypatch.setattr(cards, "_cards", {0: cards.CardState(unusable="it is unplugged")})
    result, doctor = evaluate(saved(COLUMNS), "--backend", "cuda"), CliRunner().invoke(app, ["doctor"])
    assert (result.exit_code, result.stderr) == (2, "gpueval: it is unplugged\n")
    assert doctor.exit_code == 0 and "none in use: it is unplugged" in doctor.stdout


def test_doctor_checks_the_card(to_gpu):
    result = CliRunner().invoke(app, ["doctor"])
    assert result.exit_code == 0 and "passes agree with the CPU" in result.stdout


def test_a_disagreement_is_status_1(stand_in, monkeypatch):
    wrong = "fma(w, a, sums[field])", "fma(w, a * (1 + 1e-10), sums[field])"
    monkeypatch.setattr(card, "source_of", lambda file: source_of(file).replace(*wrong))
    assert evaluate(saved(COLUMNS), "--task", "regression", "--backend", "both").exit_code == 1
    assert CliRunner().invoke(app, ["doctor"]).exit_code == 1


def test_the_asah_data(public_data):
    pytest.importorskip("duckdb")
    for model, auc in {"s100b": 0.7314, "ndka": 0.6120, "wfns": 0.8237}.items():
        columns = ["--truth", "outcome", "--positive", "Poor", "--pred", model]
        assert round(values(str(public_data / "asah.csv"), columns=columns)["roc_auc"], 4) == auc


def test_by_dates_as_csv():
    days = [datetime.date(2024, 1, day) for day in (2, 1, 2, 1)]
    result = evaluate(saved(COLUMNS | {"day": days}), "--by", "day", "--metric", "roc_auc", "--format", "csv")
    assert result.stdout.splitlines() == [
        "model,day,metric,value,lower,upper,method,rows,best,note",
        "s,,roc_auc,0.75,,,,4,True,",
        "s,2024-01-01,roc_auc,1.0,,,,2,True,",
        "s,2024-01-02,roc_auc,1.0,,,,2,True,",
    ]


def threshold(*arguments):
    file = saved(COLUMNS | {"t": [0.1, 0.2, 0.8, 0.9], "loss": [0, 0, 0.5, 9]})
    return CliRunner().invoke(
        app, ["threshold", file, "--truth", "y", "--pred", "s", *arguments], catch_exceptions=False
    )


def test_threshold_with_a_cost_per_row(backend):
    result = threshold(
        "--pred", "t", "--objective", "cost", "--fp-cost", "1", "--fn-cost", "loss", "--format", "json"
    )
    found = [
        (record["threshold"], record["value"], record["fn"], record["best"])
        for record in json.loads(result.stdout)["records"]
    ]
    assert found == [(0.9, 0.5, 1, False), (0.8, 0, 0, True)]


def test_threshold_tables():
    assert threshold("--at-most", "fpr=0").stdout.splitlines()[:2] == [
        "model  threshold      f1  tp  fp  fn  tn  precision  recall  predicted_positive_rate",
        "s            0.9  0.6667   1   0   1   2     1.0000  0.5000                   0.2500",
    ]
    assert threshold("--format", "csv").stdout.splitlines()[1].startswith("s,f1,0.4,0.8,2,1,0,1,")
    assert "| s | 0.4 | 0.8000 |" in threshold("--format", "markdown").stdout
    assert (
        json.loads(threshold("--objective", "fpr", "--format", "json").stdout)["records"][0]["threshold"]
        == "inf"
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--at-least", "precision"], "takes a name and a number"),
        (["--objective", "cost"], "at least one of --tp-cost, --fp-cost"),
        (["--objective", "cost", "--fn-cost", "lost"], "no column 'lost'"),
        (["--pred", "t", "--at-least", "f1=0.9"], "column 's': no threshold has f1 at least 0.9"),
    ],
)
def test_a_search_that_cannot_be_made(arguments, message):
    result = threshold(*arguments)
    assert result.exit_code == 2 and message in result.stderr

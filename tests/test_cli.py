import datetime
import gzip
import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from gpueval.backends import cards
from gpueval.backends.cuda import card
from gpueval.backends.cuda.sources import source_of
from gpueval.cli.app import app

CLEAN = "y,s\n0,0.1\n0,0.6\n1,0.4\n1,0.9\n"
COLUMNS = {"y": [0, 0, 1, 1], "s": [0.1, 0.6, 0.4, 0.9]}


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(content, name="scores.csv"):
    if isinstance(content, dict):
        pq.write_table(pa.table(content), name := name.replace(".csv", ".parquet"))
    else:
        pytest.importorskip("duckdb")
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def evaluate(*arguments, columns=("--truth", "y", "--pred", "s")):
    return CliRunner().invoke(app, ["evaluate", *columns, *arguments], catch_exceptions=False)


def values(*arguments, **options):
    result = evaluate(*arguments, "--format", "json", **options)
    assert (result.exit_code, result.stderr) == (0, "")
    return {record["metric"]: record["value"] for record in json.loads(result.stdout)["records"]}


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
    ("content", "name"),
    [
        (CLEAN, "scores.csv"),
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), "scores.csv"),
        (CLEAN.replace(",", ";"), "scores.csv"),
        (CLEAN.replace(",", "\t"), "scores.tsv"),
        (CLEAN.replace(",", " , ").replace("\n1", "\n\n1") + "\n", "scores.csv"),
        (CLEAN.replace("0.4", '"0.4"').replace("y,s", "Y, S"), "scores.csv"),
        (CLEAN.replace("\n0,", "\nFalse,").replace("\n1,", "\nTRUE,") + ",\n", "scores.csv"),
        (gzip.compress(CLEAN.encode(), mtime=0), "scores.csv.gz"),
        (CLEAN, "it's [1]*.csv"),
    ],
)
def test_files_as_people_save_them(content, name):
    saved("y,s\n0,1\n1,0\n", "it's 1.csv")  # a name is no pattern
    assert values(saved(content, name))["roc_auc"] == 0.75


def test_a_late_fraction_is_not_rounded():
    file = saved("y,s\n" + "0,0\n" * 50_000 + "1,0.25\n")
    assert values(file, "--metric", "roc_auc") == {"roc_auc": 1}


def test_files_of_different_kinds_are_stacked():
    files = saved({"s": pa.array([0.1, 0.6], pa.float32()), "y": [0, 0]}), saved("y,s\n1,0.4\n1,0.9\n")
    assert values(*files)["roc_auc"] == 0.75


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


@pytest.mark.parametrize(
    ("content", "arguments", "message"),
    [
        (CLEAN, ["absent.csv"], "'absent.csv' does not exist"),
        (CLEAN, ["--pred", "ss"], "no column 'ss'; did you mean 's'?"),
        (CLEAN, ["--threshold", "high"], "threshold must be a number"),
        (CLEAN.replace("0.4", "#DIV/0!"), [], "'#DIV/0!' in data row 3"),
        ("y,s\n" + "0,0.5\n" * 50_000 + "1,n/a\n", [], "'n/a' in data row 50,001"),
        (CLEAN.replace("0.4", ""), [], "'s' is null or masked at data row 3 of 'scores.csv'; --missing drop"),
        (CLEAN.replace(",", ";").replace(".", ","), [], "give --decimal ,"),
        ("y,s\nrow 7,0.1\npos_label,0.2\n", [], "with --positive: the labels are 'pos_label', 'row 7'"),
        ("y,s,s\n0,1,2\n", [], "2 columns named 's'"),
        (CLEAN + "y,s,g\n0,0.1,a\n1,0.9,a\n", [], "line 6 is"),
        (CLEAN + "1", [], "line 6 is"),
        ("y,s\n0,1e-05\n1,soon\n", [], "'soon' in data row 2"),
        ("y,s\n0,0\n1,NA\n", [], "'NA' in data row 2"),
        ("y,s\n", [], "has no rows"),
        ("", [], "is empty"),
        ("y,s\n\xe9,1\n".encode("latin-1"), [], "give --encoding"),
        (COLUMNS | {"s": [[1]] * 4}, [], "must hold real numbers"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_bad_input_is_one_line_and_status_2(content, arguments, message):
    result = evaluate(saved(content), *arguments)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert message in result.stderr


def test_a_broken_parquet_file_is_named():
    Path("scores.parquet").write_text(CLEAN)
    assert "'scores.parquet' cannot be read as Parquet" in evaluate("scores.parquet").stderr


def test_without_a_card(monkeypatch):
    monkeypatch.setattr(cards, "_cards", {0: "it is unplugged"})
    result, doctor = evaluate(saved(COLUMNS), "--backend", "cuda"), CliRunner().invoke(app, ["doctor"])
    assert (result.exit_code, result.stderr) == (2, "gpueval: it is unplugged\n")
    assert doctor.exit_code == 0 and "none in use: it is unplugged" in doctor.stdout


def test_doctor_checks_the_card(to_gpu):
    result = CliRunner().invoke(app, ["doctor"])
    assert result.exit_code == 0 and "passes agree with the CPU" in result.stdout


def test_a_disagreement_is_status_1(stand_in, monkeypatch):
    wrong = "absolute += w * size;", "absolute += w * size * (1 + 1e-10);"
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
        (one["threshold"], one["value"], one["fn"], one["best"])
        for one in json.loads(result.stdout)["records"]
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


@pytest.mark.parametrize(
    ("cells", "groups"),
    [
        (["'t Zandt", "b", "Jones'", "b"], ["'t Zandt", "Jones'", "b"]),
        (["x"] * 30_000 + ['"Washington, DC"', '"x"'], ["Washington, DC", "x"]),
        (["01", "1", "2", "2"], ["01", "1", "2"]),
        (["1.1", "1.10"], ["1.1", "1.10"]),
        (["1.5", "beta"], ["1.5", "beta"]),
        (["10", "9"], [9, 10]),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_segment_names_are_read_as_they_are_written(cells, groups):
    file = saved("y,s,g\n" + "".join(f"{row % 2},0.5,{cell}\n" for row, cell in enumerate(cells)))
    whole, *segments = json.loads(evaluate(file, "--by", "g", "--metric", "ks", "--format", "json").stdout)[
        "records"
    ]
    assert (whole["rows"], [record["group"]["g"] for record in segments]) == (len(cells), groups)

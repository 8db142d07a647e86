"""Files and flags that must give the right value, or a message that names the cause."""

import datetime
import decimal
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from gpueval.io.files import stack
from tests.cli.running import CLEAN, evaluate, run, saved, values
from tests.oracles import close

OF_LABELS = {"columns": ("--truth", "y", "--pred", "p", "--metric", "accuracy")}
LONG_ID = 123456789012345678


def lines(*rows):
    return "\n".join(rows) + "\n"


def test_labels_as_spark_saves_them():
    assert values(saved(lines("y,p", "0.0,0.0", "1.0,1.0")), "--positive", "0", **OF_LABELS) == {
        "accuracy": 1
    }


def test_positive_picks_a_column_of_probabilities():
    file, flags = (
        saved(lines("y,p_0,p_1", "0,.9,.1", "0,.2,.8", "1,.3,.7")),
        ("--truth", "y", "--proba", "p_"),
    )
    assert values(file, "--positive", "0", "--metric", "ap", columns=flags) == {
        "average_precision": close(5 / 6)
    }
    assert "--positive 'zzz' is not one of" in evaluate(file, "--positive", "zzz", columns=flags).stderr


def test_a_column_that_only_shares_the_prefix():
    flags = ("--truth", "y", "--proba", "prob_", "--metric", "roc_auc", "--metric", "accuracy")
    file = saved(lines("y,prob_a,prob_z,prob_max", "a,.9,.1,.9", "z,.2,.8,.8"))
    assert values(file, columns=flags) == {"roc_auc": 1, "accuracy": 1}
    assert "no class for 'prob_max'" in evaluate(file, columns=flags).stdout
    file = saved(lines("y,prob_0,prob_1,prob_max", "0,.9,.1,.9", "1,.2,.8,.8"))
    assert "matches column 'prob_max'" in evaluate(file, columns=flags).stderr


def test_a_bound_may_be_a_percentage():
    search = (
        "threshold",
        saved(CLEAN),
        "--truth",
        "y",
        "--pred",
        "s",
        "--objective",
        "TPR",
        "--format",
        "json",
    )
    result = run(*search, "--at-most", "FPR=5%")
    [record] = json.loads(result.stdout)["records"]
    assert (record["objective"], record["value"], result.stderr) == ("recall", 0.5, "")
    [warning] = run(*search, "--at-most", "fpr=5").stderr.splitlines()
    assert warning.startswith("gpueval: warning: fpr at most 5 always holds")


def test_a_gate_takes_the_usual_names_and_doubts_a_percentage():
    dataset = f'[[dataset]]\nname = "d"\nfiles = ["{saved(CLEAN)}"]\ntruth = "y"\npred = ["s"]\n'
    result = run("suite", saved(dataset + '[[gate]]\nmetric = "AUC"\nat_most = 90\n', "suite.toml"))
    assert result.exit_code == 0 and "roc_auc at most 90 always holds" in result.stderr


@pytest.mark.parametrize("flags", [["--truth", "y"], ["--threshold", "0.2", "--threshold=0.3"]])
def test_a_flag_given_twice_draws_a_warning(flags):
    result = evaluate(saved(CLEAN), *flags)
    assert (result.exit_code, result.stderr) == (
        0,
        f"gpueval: warning: {flags[0]} is given 2 times, and only the last counts\n",
    )


def test_a_flag_for_text_draws_a_warning_on_parquet():
    assert "--na is not used" in evaluate(saved({"y": [0, 1], "s": [0.1, 0.9]}), "--na", "NA").stderr


@pytest.mark.parametrize(
    ("rows", "accuracy"),
    [
        (["01,1", "1,01"], 0),
        (["01,1", "02,2"], 1),
        (["01,1", "1,1"], 0.5),
        (["0x10,16", "1,1"], 0.5),
        (["1,1", "a,b"], 0.5),
        ([f"{LONG_ID},{LONG_ID + 1}", "1.0,1.0"], 0.5),
    ],
)
@pytest.mark.parametrize("route", ["one file", "two files", "two batches"])
def test_a_column_has_one_type_over_all_files_and_batches(monkeypatch, rows, accuracy, route):
    monkeypatch.setattr(stack, "_BATCH_ROWS", (1, 1))
    parts = [[row] for row in rows] if route == "two files" else [rows]
    files = [saved(lines("y,p", *part), f"{index}.csv") for index, part in enumerate(parts)]
    limit = ["--memory-limit", "1MB"] * (route == "two batches")
    assert values(*files, *limit, "--task", "multiclass", **OF_LABELS) == {"accuracy": accuracy}


def test_identifiers_as_parquet_decimals():
    files = [
        saved({"y": [decimal.Decimal(truth)], "p": [decimal.Decimal(prediction)]}, f"{truth}.csv")
        for truth, prediction in ((LONG_ID, LONG_ID + 1), (1, 1))
    ]
    assert values(*files, "--task", "multiclass", **OF_LABELS) == {"accuracy": 0.5}


def test_a_date_in_one_file_and_its_midnight_in_another_are_one_segment():
    days = datetime.date(2024, 3, 1), datetime.datetime(2024, 3, 1)
    files = [saved({"y": [y], "s": [0.1 + y / 2], "day": [day]}, f"{y}.csv") for y, day in enumerate(days)]
    records = json.loads(evaluate(*files, "--by", "day", "--metric", "auc", "--format", "json").stdout)[
        "records"
    ]
    assert [(record["rows"], record["value"]) for record in records] == [(2, 1), (2, 1)]


@pytest.mark.parametrize("limit", [[], ["--memory-limit", "1MB"]], ids=["whole", "in batches"])
def test_a_long_line_is_read_or_refused_by_its_number(limit):
    def with_a_line_of(megabytes):
        rows = *["0,0,"] * 3000, "1,0," + "x" * megabytes * 10**6, "1,1,"
        return saved(lines("y,p,text", *rows)), *limit

    assert values(*with_a_line_of(3), **OF_LABELS) == {"accuracy": 3001 / 3002}
    refusal = evaluate(*with_a_line_of(34), **OF_LABELS)
    assert (
        refusal.exit_code == 2
        and "line 3,002 of 'scores.csv' is longer than the limit of 16,000,000" in refusal.stderr
    )


@pytest.mark.skipif(os.sep == "\\", reason="a backslash cannot be part of a name")
def test_a_name_with_a_backslash_and_brackets():
    Path("a").mkdir()
    saved(lines("y,p", "0,1", "1,0"), "a/b[1].csv")
    assert values(saved(lines("y,p", "0,0", "1,1"), "a\\b[1].csv"), **OF_LABELS) == {"accuracy": 1}


@pytest.mark.parametrize("limit", [[], ["--memory-limit", "1MB"]], ids=["whole", "in batches"])
@pytest.mark.parametrize(
    "content",
    [
        "y,p\r\n0,0\n1,1\r\n",
        "y,p\n" + "0,0\n" * 50_000 + "1,1\r\n1,1\r",
        '"two\nlines",y,p\r\na,0,0\r\nb,1,1\r\n',
    ],
    ids=["early", "late", "in the header"],
)
def test_mixed_line_ends(content, limit):
    assert values(saved(content), *limit, **OF_LABELS) == {"accuracy": 1}


@pytest.mark.parametrize(("above", "skip"), [("sep=;\n", 1), ("Results, final\n\n", 2), ('"A, b"\n', 1)])
def test_lines_above_the_header(above, skip):
    file = saved(above + lines("y;p", "0;0", "1;1"))
    expected = f"gpueval: the header of 'scores.csv' is on line {skip + 1}; give --skip {skip}\n"
    assert evaluate(file, **OF_LABELS).stderr == expected
    assert values(file, "--skip", str(skip), **OF_LABELS) == {"accuracy": 1}


@pytest.mark.parametrize(("total", "shown"), [("2", "2"), ("Total", "'Total'")])
def test_a_last_row_of_totals_is_named(total, shown):
    result = evaluate(saved(CLEAN + f"{total},2.0\n"), "--metric", "roc_auc")
    assert f"the rarest, {shown}, is first at data row 5 of 'scores.csv'" in result.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="there a process cannot answer SIGTERM")
def test_sigterm_leaves_no_temporary_copy(tmp_path):
    pytest.importorskip("duckdb")
    (temporary := tmp_path / "temporary").mkdir()
    command = [
        sys.executable,
        "-m",
        "gpueval",
        "evaluate",
        "-",
        "--truth",
        "y",
        "--pred",
        "s",
        "--encoding",
        "cp1252",
    ]
    environment = os.environ | {"TMPDIR": str(temporary), "PYTHONPATH": str(Path(__file__).parents[2])}
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=environment) as process:
        while not list(temporary.glob("*/*")) and process.poll() is None:
            time.sleep(0.05)
        process.terminate()
        assert process.wait(60) == 128 + signal.SIGTERM
    assert not list(temporary.iterdir())


@pytest.mark.skipif(sys.platform == "win32", reason="there a process has no timer signal")
def test_a_signal_during_a_query_is_no_failed_gate(monkeypatch):
    pytest.importorskip("duckdb")

    def slow(*_):
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        # DuckDB may notice the signal only when the query ends, so that must be within seconds.
        return "select sum(hash(range)) from range(2_000_000_000)"

    monkeypatch.setattr("gpueval.io.files.delimited.DelimitedFile._body", slow)
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        assert evaluate(saved(CLEAN)).exit_code == 130
    finally:
        signal.signal(signal.SIGALRM, before)

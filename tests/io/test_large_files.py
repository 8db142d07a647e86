"""Files that are read in batches under --memory-limit."""

import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from gpueval.cli.app import app
from tests.oracles import binary_rows, close

ROWS = 6000
LIMIT = "--memory-limit 100KB"


@pytest.fixture
def frame(tmp_path, monkeypatch):
    pytest.importorskip("duckdb")
    monkeypatch.chdir(tmp_path)
    truth, scores, weights = binary_rows(ROWS, dtype="f8")
    chances = np.random.default_rng(0).dirichlet([1] * 3, ROWS).T
    late = np.arange(ROWS) > 5000
    columns = {
        "y": truth,
        "s": scores,
        "w": np.where(late, weights, 1),
        "class": np.where(late, "c", np.array(["b", "a"])[truth]),
    }
    return pd.DataFrame(
        columns
        | {"g": np.where(late | (np.arange(ROWS) < 9), "1.10", "1.1")}
        | dict(zip(["p_c", "p_a", "p_b"], chances))
    )


def run(command):
    return CliRunner().invoke(app, f"{command} --format json".split(), catch_exceptions=False)


def assert_same_in_batches(command):
    ours, expected = (json.loads(run(f"{command} {more}").stdout) for more in (LIMIT, ""))
    assert ours["notes"] == expected["notes"]
    assert ours["records"] == [
        record | {"value": record["value"] and close(record["value"])} for record in expected["records"]
    ]
    return ours["records"]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize(
    "command",
    [
        "evaluate --truth y --pred s --weight w --by g --missing drop",
        "evaluate --truth class --proba p_ --by y --missing drop",
        "threshold --truth y --pred s --objective mcc --missing drop",
    ],
)
def test_a_glob_in_batches_gives_the_same(frame, suffix, command):
    frame.loc[1100:2300, ["s", "p_a"]] = None
    for name, part in (("day1", frame[:700]), ("day2", frame[700:])):
        if suffix == "csv":
            part.to_csv(f"{name}.csv", index=False, float_format="%.17g")
        else:
            part.to_parquet(f"{name}.parquet")
    assert assert_same_in_batches(f"{command} day*.{suffix}")[0]["rows"] == ROWS - 1201


def test_labels_that_turn_to_text_late(frame):
    frame["label"] = np.where(frame["class"] == "c", "other", frame.y.astype(str))
    frame.to_csv("rows.csv", index=False)
    assert assert_same_in_batches("evaluate rows.csv --truth label --pred label")[0]["value"] == 1


@pytest.mark.parametrize(
    ("rows", "cell", "message"), [(1, "n/a", "'n/a' in"), (2000, "x", "'x' in"), (1, "", "null or masked at")]
)
def test_a_late_bad_cell_is_named_by_its_row(frame, rows, cell, message):
    frame.s = frame.s.astype(str).mask((frame.index >= 4096) & (frame.index < 4096 + rows), cell)
    frame.to_csv("rows.csv", index=False)
    result = run(f"evaluate rows.csv --truth y --pred s {LIMIT}")
    assert result.exit_code == 2 and f"{message} data row 4,097 of 'rows.csv'" in result.stderr


def test_intervals_need_a_file_that_fits(frame):
    frame.to_parquet("rows.parquet")
    command = "evaluate rows.parquet --truth y --pred s --metric roc_auc --ci 0.9"
    assert "intervals and tests cannot be had" in run(f"{command} {LIMIT}").stderr
    assert run(f"{command} --memory-limit 1GB").stdout == run(command).stdout != ""
    assert "no file matches" in run(command.replace("rows", "x*")).stderr

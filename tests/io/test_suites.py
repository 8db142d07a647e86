import json
from pathlib import Path

import pytest
from typer.main import get_command

from gpueval.cli.app import app
from gpueval.io.suites.suite_file import read_suite
from tests.cli.running import COLUMNS, evaluate, run, saved

DATASETS = """
[[dataset]]
name = "one"
files = "../one.parquet"
truth = "y"
pred = ["s", "t", "u"]
metric = ["roc_auc", "brier", "predicted_positive_rate"]

[[dataset]]
name = "two"
files = ["../tw*.parquet"]
truth = "y"
pred = "?"
metric = "roc_auc"
by = "group"
positive = 0
truth-threshold = 0.5
memory_limit = "1GB"
"""
GOOD = [0.1, 0.2, 0.8, 0.9]


def suite(text, *arguments):
    saved(COLUMNS | {"t": GOOD, "u": GOOD}, "one.csv")
    saved(COLUMNS | {"t": GOOD, "u": GOOD[::-1], "group": list("abab")}, "two.csv")
    Path("suites").mkdir(exist_ok=True)
    Path("suites/suite.toml").write_text(text)
    return run("suite", "suites/suite.toml", *arguments)


def test_a_data_sets_keys_are_the_flags_of_evaluate():
    flags = get_command(app).commands["evaluate"].params
    listed = suite(DATASETS + "zzzz = 1").stderr.strip().partition("the keys are ")[2].split(", ")
    assert sorted(listed) == sorted(map(repr, ["name", *(flag.name for flag in flags)]))
    Path("bare.toml").write_text('[[dataset]]\nname = "bare"\nfiles = "a.csv"\ntruth = "y"')
    request = read_suite(Path("bare.toml")).datasets["bare"]
    optional = [flag for flag in flags if not flag.required]
    assert [getattr(request, flag.name) for flag in optional] == [flag.default for flag in optional]


def test_mean_ranks_share_ties_and_follow_each_metrics_direction():
    result = suite(DATASETS, "--format", "json")
    ranks = [
        (entry["model"], entry["mean_rank"], entry["contests"])
        for entry in json.loads(result.stdout)["leaderboard"]
    ]
    assert (result.exit_code, ranks) == (0, [("u", 4 / 3, 3), ("t", 2, 3), ("s", 8 / 3, 3)])
    assert "u           1.33         3     1.25   1.50" in suite(DATASETS).stdout
    assert "| u | 1.33 | 3 |" in suite(DATASETS, "--format", "markdown").stdout
    assert "two,s,a,roc_auc,0.0," in suite(DATASETS, "--format", "csv").stdout


@pytest.mark.parametrize(
    ("gate", "status"),
    [
        ('metric = "roc_auc"\ndataset = "one"\nat_least = 0.75', 0),
        ('metric = "roc_auc"\ndataset = "one"\nat_least = 0.8', 1),
        ('metric = "roc_auc"\nmodel = "u"\nat_least = 0.8', 0),
        ('metric = "brier"\nat_most = 0.1', 1),
        ('metric = "brier"\nmodel = "t"\nat_least = 0\nat_most = 0.025', 0),
        ('metric = "brier"\nmodel = "s"\nbaseline = "../old.json"\nmargin = 0.16', 0),
        ('metric = "brier"\nmodel = "s"\nbaseline = "../old.json"\nmargin = 0.15', 1),
        ('metric = "roc_auc"\nmodel = "s"\ndataset = "one"\nbaseline = "../old.json"', 1),
        ('metric = "brier"\nmodel = "t"\nbaseline = "../old.json"', 2),
        ('metric = "brier"\nbaseline = "absent.json"', 2),
        ('metric = "brier"\nbaseline = "suite.toml"', 2),
        ('metric = "ks"\nat_least = 0', 2),
        ('metric = "brier"\nmodel = "typo"\nat_least = 0', 2),
    ],
)
def test_gates_set_the_status(gate, status):
    old = evaluate(
        saved(COLUMNS | {"s": GOOD}), "--metric", "brier", "--metric", "roc_auc", "--format", "json"
    )
    Path("old.json").write_text(old.stdout)
    result = suite(f"{DATASETS}\n[[gate]]\n{gate}")
    assert (result.exit_code, bool(result.stderr), "FAILED" in result.stdout) == (
        status,
        bool(status),
        status == 1,
    )
    assert "Leaderboard" in result.stdout


def test_a_suites_own_output_is_a_baseline_and_an_undefined_value_fails():
    Path("old.json").write_text(suite(DATASETS, "--format", "json").stdout)
    assert suite(f'{DATASETS}\n[[gate]]\nmetric = "roc_auc"\nbaseline = "../old.json"').exit_code == 0
    undefined = DATASETS.replace('"brier", ', '"precision", ').replace(
        'truth = "y"', 'truth = "y"\nthreshold = 2', 1
    )
    assert suite(f'{undefined}\n[[gate]]\nmetric = "precision"\nat_least = 0').exit_code == 1


@pytest.mark.parametrize(
    ("right", "wrong"), [("one.parquet", "absent.csv"), ('"brier"', '"briar"'), ('"u"]', '"v"]')]
)
def test_one_bad_data_set_loses_no_other(right, wrong):
    text = DATASETS.replace(right, wrong) + '[[gate]]\nmetric = "roc_auc"\nat_least = 0.9'
    result = suite(text, "--format", "json")
    printed = json.loads(result.stdout)
    assert result.exit_code == 2 and "data set 'one': " in result.stderr
    assert {record["dataset"] for record in printed["records"]} == {"two"}
    assert printed["errors"][0]["dataset"] == "one"
    assert [gate["passed"] for gate in printed["gates"]] == [False, False, True]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (DATASETS + "metrics = 'f1'", "[[dataset]] 2 has the unknown key 'metrics'; did you mean 'metric'"),
        (DATASETS + "[[gate]]\nmetric = 'f1'\natleast = 1", "unknown key 'atleast'"),
        (DATASETS + "seed = 1.5", "'seed' must be a whole number"),
        (DATASETS + "ci = nan", "'ci' must be a number"),
        (DATASETS + "na = [1]", "'na' must be text, or a list of it"),
        (DATASETS + "threshold = true", "'threshold' must be a number or text"),
        (DATASETS + "task = 2", "'task' must be text"),
        (DATASETS + "lags = 2", "unknown key 'lags'"),
        (DATASETS + "[[gates]]", "unknown key 'gates'"),
        (DATASETS + "[[gate]]\nmetric = 'f1'", "needs 'at_least', 'at_most', 'baseline' or 'against'"),
        (DATASETS + "[[gate]]\nmetric = 'f1'\nat_least = '1'", "must be a number"),
        (DATASETS + "[[gate]]\nmetric = 'f1'\nat_least = 1\nmargin = 1", "'margin' needs a 'baseline'"),
        (DATASETS + "[[gate]]\nmetric = 'f1'\nat_least = 1\ndataset = 'three'", "names the data set 'three'"),
        (DATASETS.replace('"two"', '"one"'), "two data sets are named 'one'"),
        (DATASETS.replace('truth = "y"', ""), "lacks 'truth'"),
        ("[dataset]\nname = 'x'", "starts with [[dataset]]"),
        ("", "no [[dataset]]"),
        ("name = ", "cannot be read as TOML"),
    ],
    ids=lambda value: value[-25:],
)
def test_a_bad_suite_runs_nothing(text, message):
    result = suite(text)
    assert (result.exit_code, result.stdout) == (2, "") and message in result.stderr


def test_a_model_cannot_escape_a_gate():
    saved(COLUMNS | {"s": [9.0, 7, -3, 2]}, "logits.csv")
    logits = '[[dataset]]\nname = "logits"\nfiles = "../logits.parquet"\ntruth = "y"\npred = "S"\n'
    result = suite(f'{DATASETS}{logits}[[gate]]\nmetric = "recall"\nmodel = "s"\nat_least = 0')
    assert result.exit_code == 1 and "recall of 'S' on 'logits' is nan" in result.stderr
    result = suite(f'{DATASETS}[[gate]]\nmetric = "roc_auc"\nat_least = 0.9\nbaseline = "absent.json"')
    assert result.exit_code == 2 and "FAILED" in result.stdout

"""Gates on segments, against another model, and on the end of an interval."""

import csv
import io
import json
import re
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import gpueval as ge
from tests.cli.running import run, saved

ROOT = Path(__file__).parents[2]
# In the north, both models are right. In the south, "new" finds one of two positives. The east has one row.
COLUMNS = {
    "y": [0, 1, 0, 1, 1, 1],
    "old": [0, 1, 0, 1, 1, 0],
    "new": [0, 1, 0, 1, 0, 0],
    "region": ["north"] * 2 + ["south"] * 3 + ["east"],
    "year": [2024] * 5 + [2025],
}


def gated(gate, dataset='by = "region"', output="json"):
    saved(COLUMNS, "rows.csv")
    Path("suite.toml").write_text(
        '[[dataset]]\nname = "d"\nfiles = "rows.parquet"\ntruth = "y"\npred = ["old", "new"]\n'
        f'metric = "recall"\n{dataset}\n[[gate]]\nmetric = "recall"\n{gate}'
    )
    return run("suite", "suite.toml", "--format", output)


def verdicts(result):
    return [
        (gate["model"], *gate.get("group", {}).values(), gate["value"], gate["passed"])
        for gate in json.loads(result.stdout)["gates"]
    ]


@pytest.mark.parametrize("group", ['"south"', '{region = "south"}', '{Region = "south"}'])
def test_a_failure_names_the_model_the_segment_the_value_and_the_bound(group):
    result = gated(f"group = {group}\nat_least = 0.75")
    assert (result.exit_code, verdicts(result)) == (
        1,
        [("old", "south", 1, True), ("new", "south", 0.5, False)],
    )
    assert (
        result.stderr
        == "gpueval: failed: recall of 'new' on 'd' in region=south is 0.5, but must be at least 0.75\n"
    )


def test_a_segment_of_two_columns():
    result = gated('group = {year = 2024, region = "north"}\nat_least = 1', 'by = ["region", "year"]')
    assert verdicts(result) == [("old", "north", 2024, 1, True), ("new", "north", 2024, 1, True)]


def test_small_segments_are_skipped_and_counted():
    gate = 'model = "old"\neach_group = true\nat_least = 0.75\n'
    assert verdicts(gated(gate))[0] == ("old", "east", 0, False)
    result = gated(gate + "min_rows = 2")
    assert (result.exit_code, verdicts(result)) == (0, [("old", "north", 1, True), ("old", "south", 1, True)])
    assert "it skips 1 group of fewer than 2 rows" in gated(gate + "min_rows = 2", output="table").stdout


def test_against_another_model():
    assert verdicts(gated('against = "old"')) == [("new", 0.5, False)]
    assert verdicts(gated('against = "old"\nmargin = 0.25')) == [("new", 0.5, True)]
    result = gated('against = "old"\nmargin = 0.25\neach_group = true')
    assert [passed for *_, passed in verdicts(result)] == [True, True, False]
    assert "in region=south is 0.5, but must be no worse than old's 1 by over 0.25" in result.stderr


def test_a_baseline_by_segment():
    Path("before.json").write_text(
        gated("at_least = 0")
        .stdout.replace('"old"', '"was"')
        .replace('"new"', '"old"')
        .replace('"was"', '"new"')
    )
    result = gated('baseline = "before.json"\nmodel = "new"\neach_group = true')
    assert [passed for *_, passed in verdicts(result)] == [True, True, False]


def test_what_a_gate_on_segments_cannot_reach_is_noted():
    Path("before.json").write_text(gated("at_least = 0").stdout.replace('"east"', '"west"'))
    other = 'by = "region"\n[[dataset]]\nname = "plain"\nfiles = "rows.parquet"\ntruth = "y"\npred = "old"'
    notes = json.loads(gated('each_group = true\nmin_rows = 2\nbaseline = "before.json"', other).stdout)[
        "notes"
    ]
    assert notes[-2:] == [
        "[[gate]] 1: it finds no such group in 'plain', and checks nothing there.",
        "[[gate]] 1: no row is in 1 group of the baseline.",
    ]


def test_the_end_of_an_interval():
    [record] = ge.evaluate(COLUMNS["y"], COLUMNS["old"], metrics="recall", ci=0.9).to_records()
    for bound, passes in [("lower", False), ("upper", True)]:
        result = gated(f'model = "old"\nbound = "{bound}"\nat_least = 0.7', "ci = 0.9")
        assert verdicts(result) == [("old", record[bound], passes)]
        assert ("the lower end of recall of 'old'" in result.stderr) != passes


@pytest.mark.parametrize(
    ("gate", "dataset", "message"),
    [
        ('group = "west"\nat_least = 0', 'by = "region"', "in the group west; the groups are 'region=east',"),
        ("each_group = true\nat_least = 0", "", "takes 'by' in the data set"),
        ("each_group = true\nat_least = 0\nmin_rows = 4", 'by = "region"', "with at least 4 rows"),
        ('against = "older"', "", "no result has recall of 'older'"),
        ('bound = "lower"\nat_least = 0', "", "give the data set a 'ci'"),
        ('bound = "low"\nat_least = 0', "", "'bound' must be"),
        ('group = "a"\neach_group = true\nat_least = 0', "", "and not both"),
        ('group = ["a"]\nat_least = 0', "", "a value, or a table"),
        ('each_group = "yes"\nat_least = 0', "", "true or false"),
        ('model = "old"\nagainst = "old"', "", "another model"),
    ],
)
def test_a_gate_that_checks_nothing_does_not_pass(gate, dataset, message):
    result = gated(gate, dataset)
    assert result.exit_code == 2 and message in result.stderr


def test_a_suite_takes_costs_classes_and_the_mean_over_groups():
    dataset = 'by = "region"\nover_groups = true\nper_class = true'
    result = gated("at_least = 0.5", dataset)
    assert verdicts(result) == [("old", 0.75, True), ("new", 0.5, True)]  # and none for a class
    assert [entry["mean"] for entry in json.loads(result.stdout)["over_groups"]] == [2 / 3, 0.5]
    lines = csv.DictReader(io.StringIO(gated("at_least = 0.5", dataset, "csv").stdout))
    assert [float(line["mean"]) for line in lines if line["mean"]] == [2 / 3, 0.5]
    text = Path("suite.toml").read_text().replace('"recall"', '"cost"').replace(dataset, "fn_cost = 4")
    Path("suite.toml").write_text(text.replace("at_least = 0.5", "at_most = 5"))
    assert verdicts(run("suite", "suite.toml", "--format", "json")) == [("old", 4, True), ("new", 8, False)]


def test_the_release_gate_in_the_docs():
    recipe = re.findall(r"```toml\n(.*?)```", (ROOT / "docs/suites.md").read_text("utf-8"), re.S)[1]
    Path("release.toml").write_text(recipe)
    random = np.random.default_rng(0)
    fraud, region = random.integers(0, 2, 1020), np.repeat(["north", "south", "isles"], [500, 500, 20])
    current = 0.25 * fraud + 0.75 * random.random(1020)
    for weak_in, status in [("isles", 0), ("south", 1)]:
        candidate = np.where(
            (region == weak_in) & (fraud == 0), 0.9, 0.45 * fraud + 0.55 * random.random(1020)
        )
        saved({"fraud": fraud, "region": region, "current": current, "candidate": candidate}, "holdout.csv")
        result = run("suite", "release.toml")
        assert result.exit_code == status
    auc = roc_auc_score(fraud[region == "south"], candidate[region == "south"])
    assert f"roc_auc of 'candidate' on 'holdout' in region=south is {auc:.6g}" in result.stderr

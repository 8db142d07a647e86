"""`--cluster-by` and a suite's `cluster_by` give what the functions give."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpueval as ge
from tests.cli.running import run, saved
from tests.evaluation.inference.clustered import Study
from tests.evaluation.inference.oracles import numbers
from tests.oracles import close

CLUSTER, TRUTH, MODELS = Study(20).rows(np.full(20, 8), False, np.random.default_rng(0))
# As numbers, 01 and 1 would be one patient.
IDS = np.array([f"{'0' * (number % 2)}{number // 2}" for number in CLUSTER])
FRAME = pd.DataFrame({"y": 1 * TRUTH, **MODELS, "patient": IDS, "ward": CLUSTER % 2})
MODEL_FLAGS = ("--truth", "y", "--pred", "a", "--pred", "b")


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def intervals(records):
    return np.array([[record["lower"], record["upper"]] for record in records])


@pytest.mark.parametrize("form", ["csv", "parquet"])
@pytest.mark.parametrize(("command", "option"), [("evaluate", "metrics"), ("compare", "metric")])
def test_the_flag(backend, command, option, form):
    file = saved(FRAME.to_csv(index=False) if form == "csv" else FRAME.to_dict("list"))
    flags = "--truth y --pred * --by ward --cluster-by patient --metric roc_auc --ci 0.9 --format json"
    result = run(command, file, *flags.split())  # the pattern must not take the ids for a model
    assert result.exit_code == 0, result.stderr
    options = {option: "roc_auc", "by": FRAME["ward"], "cluster_by": IDS, "ci": 0.9}
    expected = numbers(getattr(ge, command)(TRUTH, MODELS, **options))
    assert intervals(json.loads(result.stdout)["records"]) == close(expected, 1e-9)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--cluster-by patient --metric brier --lags 2", "--lags cannot be combined with --cluster-by"),
        ("--cluster-by patients", "'patients'"),
        ("--cluster-by visit", "--missing drop"),
    ],
)
def test_what_cannot_work_is_refused(flags, message):
    file = saved(FRAME.assign(visit=np.where(CLUSTER == 3, None, IDS)).to_csv(index=False))
    result = run("compare", file, *MODEL_FLAGS, *flags.split())
    assert result.exit_code == 2 and message in result.stderr


def test_a_gate_on_the_lower_end_allows_for_clusters():
    options = {"metrics": "roc_auc", "ci": 0.95}
    [[of_rows, _]] = numbers(ge.evaluate(TRUTH, MODELS["a"], **options))
    [[of_clusters, _]] = numbers(ge.evaluate(TRUTH, MODELS["a"], **options, cluster_by=IDS))
    file = saved(FRAME.to_dict("list"))
    for key, exit_code in (("", 0), ('cluster_by = "patient"', 1)):
        Path("suite.toml").write_text(
            f'[[dataset]]\nname = "d"\nfiles = "{file}"\ntruth = "y"\npred = "a"\nmetric = "roc_auc"\n'
            f'ci = 0.95\n{key}\n[[gate]]\nmetric = "roc_auc"\nbound = "lower"\n'
            f"at_least = {(of_rows + of_clusters) / 2}"
        )
        assert run("suite", "suite.toml").exit_code == exit_code

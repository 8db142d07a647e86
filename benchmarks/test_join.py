"""Joining shuffled predictions to their truth by key, and scoring them, from two files."""

import json
import os

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from pyarrow import csv
from typer.testing import CliRunner

from benchmarks import data
from gpueval.cli.app import app

pytestmark = pytest.mark.usefixtures("on_the_cpu")
ROWS = int(os.environ.get("GPUEVAL_JOIN_ROWS", "10_000_000"))
CONTENDERS = "gpueval", "Polars and rapidstats", "gpueval within 500 MB"


@pytest.fixture(scope="module", params=["Parquet, integer keys", "Parquet, text keys", "CSV, integer keys"])
def files(request, tmp_path_factory):
    random = np.random.default_rng(1)
    keys = pa.array(random.permutation(ROWS) * 7 + 10**9)
    if "text" in request.param:
        keys = pc.binary_join_element_wise("user-", keys.cast(pa.string()), "")
    truth, scores = data.scored(np, ROWS)
    write, ending = (csv.write_csv, "csv") if "CSV" in request.param else (pq.write_table, "parquet")
    folder = tmp_path_factory.mktemp(ending)
    paths = [str(folder / f"{name}.{ending}") for name in ("truth", "scores")]
    write(pa.table({"id": keys, "y": truth}), paths[0])
    write(pa.table({"id": keys, "s": scores}).take(random.permutation(ROWS)), paths[1])
    return request.param, *paths


def _ours(truth, scores, *flags):
    columns = "--on", "id", "--truth", "y", "--pred", "s", "--metric", "roc_auc", "--format", "json"
    command = ["evaluate", scores, "--truth-file", truth, *columns, *flags]
    return json.loads(CliRunner().invoke(app, command, catch_exceptions=False).stdout)["records"][0]["value"]


def _theirs(truth, scores):
    """Unlike gpueval, this checks for neither repeated nor unmatched keys."""
    polars, metrics = map(pytest.importorskip, ("polars", "rapidstats.metrics"))
    scan = polars.scan_csv if truth.endswith(".csv") else polars.scan_parquet
    joined = scan(truth).join(scan(scores), on="id")
    rows = joined.select(polars.col("y") == 1, "s").collect()
    return metrics.roc_auc(rows["y"], rows["s"])


@pytest.mark.contenders(*CONTENDERS)
def test_join_and_score(race, contender, files):
    kind, *paths = files
    calls = lambda: _ours(*paths), lambda: _theirs(*paths), lambda: _ours(*paths, "--memory-limit", "500MB")
    rounds = 1 if "within" in contender else 3
    race(f"join and AUC of {ROWS:,} rows: {kind}", dict(zip(CONTENDERS, calls)), rounds)

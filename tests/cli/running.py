import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from gpueval.cli.app import app

CLEAN = "y,s\n0,0.1\n0,0.6\n1,0.4\n1,0.9\n"
COLUMNS = {"y": [0, 0, 1, 1], "s": [0.1, 0.6, 0.4, 0.9]}


def saved(content, name="scores.csv"):
    if isinstance(content, dict):
        pq.write_table(pa.table(content), name := name.replace(".csv", ".parquet"))
    else:
        pytest.importorskip("duckdb")
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def run(*arguments, stdin=None):
    return CliRunner().invoke(app, list(arguments), stdin, catch_exceptions=False)


def evaluate(*arguments, columns=("--truth", "y", "--pred", "s"), stdin=None):
    return run("evaluate", *columns, *arguments, stdin=stdin)


def values(*arguments, **options):
    result = evaluate(*arguments, "--format", "json", **options)
    assert (result.exit_code, result.stderr) == (0, "")
    return {record["metric"]: record["value"] for record in json.loads(result.stdout)["records"]}

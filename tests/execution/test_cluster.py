"""Two worker processes on 127.0.0.1."""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import gpueval as ge
from gpueval.cli.app import app
from gpueval.evaluation.thresholds import ModelThresholds
from gpueval.execution.parts import sorted_runs
from tests.cases import KINDS, assert_same, case, each_column
from tests.oracles import binary_rows, close

distributed = pytest.importorskip("distributed")
da, dd = pytest.importorskip("dask.array"), pytest.importorskip("dask.dataframe")
cluster = pytest.importorskip("gpueval.execution.parts.dask_cluster")

pytestmark = pytest.mark.xdist_group("cluster")


@pytest.fixture(scope="module")
def address():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as started:
        yield started.scheduler_address


@pytest.fixture
def client(address):
    with distributed.Client(address) as connected:
        connected.wait_for_workers(2)
        yield connected


def partitioned(values, rows=700):
    return da.from_array(values, chunks=(rows, *[1] * (values.ndim - 1)))


def test_cut_offs_by_segment_and_costs_per_row(client):
    truth, scores, amounts = binary_rows(2000)
    by = np.arange(2000) % 3
    cuts = ModelThresholds.of_records(
        {"model": "model", "group": {"group": at}, "threshold": at / 4} for at in range(3)
    )
    columns = {"y_true": truth, "predictions": scores, "by": by, "fn_cost": amounts}
    options = {"metrics": ["cost", "recall"], "threshold": cuts}
    report = ge.evaluate(**each_column(columns, partitioned), **options)
    assert_same(report, ge.evaluate(**columns, **options))


@pytest.mark.parametrize("kind", KINDS)
def test_a_report_matches_the_one_in_memory(client, kind):
    columns, options = case(kind, 2000, 3 if kind in ("scores", "regression") else len(kind) % 2)
    report = ge.evaluate(**each_column(columns, partitioned), **options)
    assert_same(report, ge.evaluate(**columns, **options))
    assert report.backend == "cpu"


@pytest.mark.parametrize("connected", [False, True])
def test_series_with_nulls_text_dates_and_empty_partitions(request, connected):
    if connected:
        request.getfixturevalue("client")
    truth, scores, weights = binary_rows(900)
    frame = pd.DataFrame(
        {"y": np.array(["no", "yes"])[truth], "a": scores, "b": pd.array(truth * 9, "Int64")}
    )
    frame["day"], frame["n"] = (
        pd.Timestamp("2024-01-09") - pd.to_timedelta(np.arange(900) // 400, "D"),
        range(900),
    )
    frame.loc[[5, 800], "b"] = None
    lazy = dd.from_pandas(frame, npartitions=3)
    lazy, frame = (table[(table.n < 300) | (table.n >= 600)] for table in (lazy, frame))

    def report(own, **options):
        return ge.evaluate(
            own.y, own[["a", "b"]], pos_label="yes", by=own.day, sample_weight=weights[:600], **options
        )

    assert_same(report(lazy, missing="drop"), report(frame, missing="drop"))
    with pytest.raises(ge.InputError, match="model 'b' is null or masked at row 5"):
        report(lazy)


@pytest.mark.parametrize("connected", [False, True])
def test_nan_among_the_segments(request, connected):
    if connected:
        request.getfixturevalue("client")
    truth, scores, _ = binary_rows(900)
    by = np.where(np.arange(900) == 750, np.nan, np.arange(900) % 3 / 2)
    lazy = {"y_true": partitioned(truth), "predictions": partitioned(scores), "by": partitioned(by)}
    assert_same(ge.evaluate(**lazy, missing="drop"), ge.evaluate(truth, scores, by=by, missing="drop"))
    with pytest.raises(ge.InputError, match="by is null or masked at row 750"):
        ge.evaluate(**lazy)


def test_a_column_has_one_type_over_the_files_of_all_workers(address, tmp_path):
    (tmp_path / "a.csv").write_text("y,p\n01,1\n")
    (tmp_path / "b.csv").write_text("y,p\n1,01\n")
    flags = "--truth y --pred p --task multiclass --metric accuracy --format json --scheduler"
    result = CliRunner().invoke(app, ["evaluate", str(tmp_path / "*.csv"), *flags.split(), address])
    assert [record["value"] for record in json.loads(result.stdout)["records"]] == [0]


def test_the_verbs_with_partitions_that_do_not_line_up(client):
    truth, scores, weights = binary_rows(3000)
    chances = abs(scores) % 1
    lazy, options = (partitioned(truth), partitioned(chances, 1100)), {"sample_weight": weights}
    for verb, name in ((ge.errors, "r2"), (ge.calibration, "log_loss"), (ge.sweep, "tp")):
        assert getattr(verb(*lazy, **options), name) == close(getattr(verb(truth, chances, **options), name))
    assert (
        ge.confusion(*lazy, threshold=0.5).matrix.tolist()
        == ge.confusion(truth, chances, threshold=0.5).matrix.tolist()
    )
    costs = {"objective": "cost", "fp_cost": 1, "fn_cost": weights}
    assert ge.best_threshold(*lazy, **costs)[:2] == close(ge.best_threshold(truth, chances, **costs)[:2])
    for call, message in [
        (lambda: ge.evaluate(*lazy, ci=0.95), "intervals and tests .* Dask"),
        (lambda: ge.best_threshold(*lazy, lambda tp, fp, fn, tn: tp), "a function as the objective"),
        (lambda: ge.Accumulator().update(*lazy), "Dask"),
    ]:
        with pytest.raises(ge.InputError, match=message):
            call()


def test_each_worker_chooses_its_own_back_end(client):
    lazy = [partitioned(values) for values in binary_rows(3000)[:2]]
    client.run(lambda: os.environ.update(GPUEVAL_BACKEND="abacus"))
    try:
        with pytest.raises(ge.InputError, match="not 'abacus'"):
            ge.errors(*lazy)
        assert ge.errors(*lazy, backend="cpu").backend == "cpu"
    finally:
        client.run(lambda: os.environ.pop("GPUEVAL_BACKEND"))


def watch_ranges(log):
    """On a worker: notes how many rows each range has."""
    from gpueval.execution.parts import range_scans

    def noting(pieces, *rest):
        with open(log, "a") as file:
            print(sum(len(piece.rows) for piece in pieces), file=file)
        return sorted_runs.unpacked(pieces, *rest)

    range_scans.unpacked = noting


def test_no_process_holds_every_score_even_if_one_covers_half(client, tmp_path, monkeypatch):
    truth, scores, _ = binary_rows(40_000, dtype="f8")
    scores[::2], received, gathered = 0.25, [], cluster.ClusterRunner._gathered

    def noting(runner, tasks):
        received.append(gathered(runner, tasks))
        return received[-1]

    monkeypatch.setattr(cluster.ClusterRunner, "_gathered", noting)
    client.run(watch_ranges, str(tmp_path / "sizes"))
    lazy = partitioned(truth, 10_000), partitioned(scores, 10_000)
    assert_same(ge.evaluate(*lazy), ge.evaluate(truth, scores))
    assert ge.best_threshold(*lazy)[:2] == ge.best_threshold(truth, scores)[:2]
    client.run(watch_ranges, os.devnull)
    assert max(map(int, (tmp_path / "sizes").read_text().split())) < 10_000
    assert max(len(distributed.protocol.pickle.dumps(task)) for task in received) < scores.nbytes / 10


def die_in_the_next_range(marker):
    from gpueval.execution.parts import range_scans

    def dying(*arguments):
        if arguments[2] is not None and not Path(marker).exists():
            Path(marker).touch()
            os._exit(1)
        return sorted_runs.unpacked(*arguments)

    range_scans.unpacked = dying


def test_a_worker_killed_midway(client, tmp_path):
    truth, scores, weights = binary_rows(8000)
    before = set(client.run(os.getpid).values())
    client.run(die_in_the_next_range, str(tmp_path / "died"))
    report = ge.evaluate(partitioned(truth, 1000), partitioned(scores, 1000), sample_weight=weights)
    assert_same(report, ge.evaluate(truth, scores, sample_weight=weights))
    client.wait_for_workers(2)
    assert set(client.run(os.getpid).values()) != before


@pytest.mark.parametrize("command", ["evaluate --by g --metric roc_auc --metric ks", "threshold"])
def test_the_command_line(address, tmp_path, command):
    pytest.importorskip("duckdb")
    truth, scores, _ = binary_rows(3000, dtype="f8")
    frame = pd.DataFrame({"y": truth, "s": scores, "g": np.array(["n", "s"])[truth[::-1]]})
    frame[:2000].to_parquet(tmp_path / "a.parquet", row_group_size=700)
    frame[2000:].to_csv(tmp_path / "b.csv", index=False)

    def run(*more):
        return CliRunner().invoke(
            app, [*command.split(), str(tmp_path / "[ab].*"), "--truth", "y", "--pred", "s", *more]
        )

    assert "3,000 rows" in run().stdout
    assert run("--scheduler", address).stdout == run().stdout
    refused = run("--scheduler", "nonsense://127.0.0.1")
    assert refused.exit_code == 2 and "no Dask scheduler answers" in refused.stderr


@pytest.mark.parametrize("connected", [False, True])
def test_the_columns_of_a_shuffled_frame_stay_paired(request, connected):
    if connected:
        request.getfixturevalue("client")
    truth = binary_rows(6000)[0]
    frame = dd.from_pandas(
        pd.DataFrame({"id": np.arange(6000) * 7 % 6000, "y": truth, "s": truth * 1.0}), npartitions=6
    )
    for lazy in (
        frame.shuffle("id"),
        frame.set_index("id"),
        frame[["id", "y"]].merge(frame[["id", "s"]], on="id"),
    ):
        assert (ge.sweep(lazy.y, lazy.s).roc_auc, ge.errors(lazy.y, lazy.s).mse) == (1, 0)


def test_without_a_cluster_each_partition_is_computed_once():
    truth, made = binary_rows(3000)[0], []
    scores = partitioned(truth).map_blocks(lambda block: made.append(1) or block / 2, meta=np.empty(0))
    report = ge.evaluate(partitioned(truth), scores, by=partitioned(truth[::-1]))
    assert (report.value("f1", group={"group": 1}), len(made)) == (1, 5)


def test_partitions_that_are_not_as_declared(client):
    truth = partitioned(np.arange(1400) % 2)
    for wrong, message in [
        (
            truth.map_blocks(lambda block: block / 9, dtype="i8"),
            "declared as int64, but a partition of it holds float64",
        ),
        (truth.map_blocks(lambda block: block[1:], dtype="i8"), "another length"),
    ]:
        with pytest.raises(ge.InputError, match=message):
            ge.sweep(truth, wrong)

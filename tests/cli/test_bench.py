"""`gpueval bench`, and the dispatch sizes that it saves. No result here depends on a real clock."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

import gpueval as ge
from gpueval.backends import cards
from gpueval.cli import bench
from gpueval.cli.app import app
from gpueval.execution import crossovers

VERSION_1 = '{"format": 1, "card": "a card", "gpu_from_rows": {"errors": 50, "sweep": null}}'


@pytest.fixture(autouse=True)
def _small_and_on_a_made_up_clock(monkeypatch):
    def seconds(call):
        call()
        rows, backend = call.args
        return rows * 1e-6 if backend == "cpu" else 4e-4

    monkeypatch.setattr(bench, "SIZES", [100, 1000, 30_000])
    monkeypatch.setattr(bench, "_best_seconds", seconds)


def run(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def backend_for(rows):
    return ge.errors(np.ones(rows), np.ones(rows)).backend


@pytest.mark.parametrize(
    ("cuda_seconds", "rows"),
    [([4, 0.25, 0.1], 1000), ([0.5, 2, 0.5], 100_000), ([0.5, 0.5, 0.5], 100), ([2, 0.5, 1], None)],
)
def test_the_crossover_is_where_the_card_leads_for_good(cuda_seconds, rows):
    assert (
        bench.crossover(
            [bench.Timing(100**power, 1, seconds) for power, seconds in enumerate(cuda_seconds, 1)]
        )
        == rows
    )


def test_auto_uses_the_sizes_only_once_they_are_saved(stand_in):
    assert "For errors, host data goes to a card from 400 rows." in run("bench").stdout
    assert backend_for(400) == "cpu" and "estimates" in run("doctor").stdout
    assert run("bench", "--save").exit_code == 0
    assert (backend_for(399), backend_for(400)) == ("cpu", "cuda")
    [file] = crossovers.saved_file().parent.iterdir()
    assert json.loads(file.read_text())["gpu_from_rows"] == dict.fromkeys(crossovers.ESTIMATES, 400)
    assert str(file) in run("doctor").stdout


def test_a_small_card_is_judged_on_the_sizes_that_fit(stand_in):
    run("bench")  # the first-use checks need room too
    stand_in.memory_bytes = 100_000
    result = run("bench")
    assert result.stdout.count("from 400 rows") == 4 and "not timed from 30,000 rows" in result.stderr


def test_without_a_card_the_cpu_is_timed_and_nothing_is_saved(monkeypatch):
    def unplugged():
        raise ge.BackendUnavailable("it is unplugged")

    monkeypatch.setattr(cards, "open_card", unplugged)
    timed, saved = run("bench"), run("bench", "--save")
    assert timed.exit_code == 0 and timed.stdout.count("30,000     30.00\n") == 4
    assert saved.exit_code == 2 and "unplugged" in saved.stderr and not crossovers.saved_file().exists()


def test_a_file_that_cannot_be_written_is_a_message(stand_in):
    crossovers.saved_file().mkdir()
    result = run("bench", "--save")
    assert result.exit_code == 2 and "cannot save" in result.stderr and "400 rows" in result.stdout
    assert list(crossovers.saved_file().parent.iterdir()) == [crossovers.saved_file()]


def test_a_version_1_file_is_read(stand_in):
    crossovers.saved_file().write_text(VERSION_1)
    assert (backend_for(49), backend_for(50)) == ("cpu", "cuda")
    assert crossovers.gpu_from_rows("sweep") is None
    assert crossovers.gpu_from_rows("calibration") == crossovers.ESTIMATES["calibration"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (VERSION_1[:30], "line 1"),
        (VERSION_1.replace("1", "2"), "newer"),
        (VERSION_1.replace("50", '"50"'), "does not hold"),
        ("[]", "does not hold"),
    ],
)
def test_a_bad_file_draws_one_warning_and_the_estimates_hold(stand_in, content, cause):
    crossovers.saved_file().write_text(content)
    with pytest.warns(RuntimeWarning, match=f"dispatch.json is ignored.*{cause}") as warned:
        assert (backend_for(50), backend_for(50)) == ("cpu", "cpu")
    assert len(warned) == 1

"""`ci/gpu` gets few chances, so all of it that needs no card is tried here."""

import subprocess
import sys
import time

import pytest

from ci import card_check, stages

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="ci/gpu stops its stages by POSIX signals")

ON_A_BARE_MACHINE = """
import sys, pytest
sys.modules.update(dict.fromkeys(["dask", "distributed", "duckdb", "polars"]))
pytest.main(["-q", "--collect-only", "-p", "no:cacheprovider", "-m", "card"])
"""
FAILS_THEN_HANGS = """
import signal, time
def test_first():
    assert 1 + 1 == 3
def test_second():
    signal.signal(signal.SIGINT, signal.{})
    time.sleep(600)
"""


def test_the_card_tests_are_collected_without_dask_duckdb_and_polars():
    printed = subprocess.check_output([sys.executable, "-c", ON_A_BARE_MACHINE], text=True)
    tests = [line for line in printed.splitlines() if "::" in line]
    assert len(tests) > 1000 and "error" not in printed.splitlines()[-1]
    files = {
        word for stage in card_check.stages(1) for word in stage.commands[0] if word.startswith("tests/")
    }
    assert len(files) == 4 and files <= {test.partition("::")[0] for test in tests}


@pytest.mark.parametrize("handler", ["default_int_handler", "SIG_IGN"])
def test_a_stage_that_runs_out_of_time_still_names_its_failures(tmp_path, monkeypatch, handler):
    (tmp_path / "test_hanging.py").write_text(FAILS_THEN_HANGS.format(handler))
    log, wait = tmp_path / "log", stages._wait

    def out_of_time_at_the_first_failure(processes, _deadline):
        while "1 + 1" not in log.read_text():
            assert not wait(processes, time.monotonic() + 0.1)
        return wait(processes, time.monotonic() + 1)

    monkeypatch.setattr(stages, "_wait", out_of_time_at_the_first_failure)
    stage = stages.Stage("tests", 1, card_check._pytest(str(tmp_path / "test_hanging.py")))
    outcome = stages.run_stage(stage, time.monotonic(), log)
    *_, verdict, failure = card_check.summary({"tests": outcome})
    assert verdict.startswith("tests: OUT OF TIME") and failure.endswith("test_hanging.py::test_first")


@pytest.mark.parametrize(
    ("commands", "verdict"),
    [
        ([["true"], ["true"]], "passed"),
        ([["true"], ["false"]], "FAILED"),
        ([["no-such-sanitizer"]], "skipped"),
        ([["sh", "-c", "echo Error: Device not supported; exit 1"]], "skipped"),
    ],
)
def test_verdicts(tmp_path, commands, verdict):
    outcome = stages.run_stage(stages.Stage("stage", 1, commands), time.monotonic() + 60, tmp_path / "log")
    assert outcome.verdict == verdict

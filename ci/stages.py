"""Runs a stage's commands against a deadline, and reads a verdict from what they printed."""

import os
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ci.live_failures import PREFIX

GRACE_SECONDS = 6  # for pytest to print its report after an interrupt
PASSED, FAILED, OUT_OF_TIME, SKIPPED = "passed", "FAILED", "OUT OF TIME", "skipped"


class Stage(NamedTuple):
    name: str
    seconds: float  # its share of the run; what it does not use goes to the next stage
    commands: list[list[str]]  # which run side by side


class Outcome(NamedTuple):
    verdict: str
    seconds: float
    lines: list[str]

    @property
    def failed_tests(self) -> list[str]:
        names = (line.removeprefix(PREFIX) for line in self.lines if line.startswith(PREFIX))
        return list(dict.fromkeys(names))

    @property
    def last_words(self) -> str:
        return next((line.strip("= ") for line in reversed(self.lines) if line.strip()), "")[:160]


def run_stage(stage: Stage, deadline: float, log: Path) -> Outcome:
    """`deadline` is by `time.monotonic`, and includes the time that stopping takes."""
    began = time.monotonic()
    with log.open("wb") as output:
        options = {"stdout": output, "stderr": subprocess.STDOUT, "start_new_session": True}
        try:
            processes = [subprocess.Popen(command, **options) for command in stage.commands]
        except FileNotFoundError as error:
            return Outcome(SKIPPED, 0, [f"{error.filename} is not installed"])
        try:
            in_time = _wait(processes, deadline - GRACE_SECONDS)
            if not in_time:
                _send(processes, signal.SIGINT)  # pytest reports on this one, and not on SIGTERM
                _wait(processes, deadline)
        finally:
            _send(processes, signal.SIGKILL)  # a process that waits for a hung kernel hears no other
    lines = log.read_text(errors="replace").splitlines()
    if any("Device not supported" in line for line in lines):
        return Outcome(SKIPPED, 0, ["compute-sanitizer does not support this device"])
    has_failed = any(process.wait() for process in processes)
    verdict = OUT_OF_TIME if not in_time else FAILED if has_failed else PASSED
    return Outcome(verdict, time.monotonic() - began, lines)


def _wait(processes: list[subprocess.Popen[bytes]], deadline: float) -> bool:
    try:
        for process in processes:
            process.wait(max(deadline - time.monotonic(), 0))
    except subprocess.TimeoutExpired:
        return False
    return True


def _send(processes: list[subprocess.Popen[bytes]], number: int) -> None:
    for process in processes:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, number)

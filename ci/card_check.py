"""Checks gpueval on this machine's card, and ends with a summary to paste into a bug report."""

import argparse
import os
import platform
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path

from ci.stages import PASSED, SKIPPED, Outcome, Stage, run_stage
from gpueval import __version__
from gpueval.settings import usable_cores

TOTAL_SECONDS = 570
_MOST_FAILURES_NAMED = 5
_LABELS, _PASSES, _MAIN_JOB = (
    "tests/passes/test_label_discovery.py",
    "tests/passes/test_each_pass.py",
    "tests/cli/test_main_job.py",
)


def _pytest(*arguments: str, workers: int = 1) -> list[list[str]]:
    options = ["-q", "--tb=short", "--show-capture=no", "-p", "no:cacheprovider", "-p", "ci.live_failures"]
    options += ["-o", "faulthandler_timeout=60"]  # shows where a hung test stands
    if workers > 1 and find_spec("xdist"):
        options += ["-n", str(workers), "--dist", "loadgroup"]
    return [[sys.executable, "-m", "pytest", *options, *arguments]]


def stages(workers: int) -> list[Stage]:
    """The likeliest failures come first."""
    small = "-m", "card and not large and not giant"
    sanitized = [
        [
            "compute-sanitizer",
            "--tool",
            tool,
            "--error-exitcode",
            "1",
            sys.executable,
            "-m",
            "ci.every_kernel",
        ]
        for tool in ("memcheck", "racecheck", "initcheck", "synccheck")
    ]
    rest = f"--ignore={_LABELS}", f"--ignore={_PASSES}"
    timed = "benchmarks/test_gpu.py", "--benchmark-quiet", "-k", "not host_arrays"
    return [
        Stage("warm-up", 90, [[sys.executable, "-m", "ci.warm_up"]]),
        Stage("labels", 25, _pytest(*small, _LABELS)),
        Stage("passes", 25, _pytest(*small, _PASSES)),
        Stage("tests", 130, _pytest(*small, *rest, workers=workers)),
        Stage("large", 60, _pytest("-m", "large", _PASSES, workers=workers)),
        Stage("sanitizer", 70, sanitized),
        Stage("main-job", 55, _pytest("-m", "large", _MAIN_JOB)),
        Stage("giant", 40, _pytest("-m", "card and giant", "tests/backends/test_giant.py")),
        Stage("benchmarks", 75, _pytest(*timed)),
    ]


def _ask_the_driver(fields: str) -> list[str]:
    """A line for each card."""
    command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
    try:
        return subprocess.check_output(command, text=True, timeout=20).splitlines()
    except (OSError, subprocess.SubprocessError):
        return []


def _workers() -> int:
    """Each one needs a core to spare, and about 2 GiB of the card for its context and its rows."""
    free = [int(line.split()[0]) for line in _ask_the_driver("memory.free") if line[0].isdigit()]
    return min(usable_cores() // 2, min(free, default=4096) // 2048, 8)


def summary(outcomes: dict[str, Outcome]) -> list[str]:
    cards = _ask_the_driver("name,memory.total,compute_cap,driver_version") or ["nvidia-smi lists none"]
    lines = [
        f"gpueval {__version__}, Python {platform.python_version()}, {usable_cores()} cores",
        *(f"card, memory, capability, driver: {card}" for card in dict.fromkeys(cards)),
    ]
    for name, outcome in outcomes.items():
        lines.append(f"{name}: {outcome.verdict} after {outcome.seconds:.0f} s; {outcome.last_words}")
        lines += [f"    {test}" for test in outcome.failed_tests[:_MOST_FAILURES_NAMED]]
    timed = outcomes["benchmarks"].lines if "benchmarks" in outcomes else []
    return lines + [line for line in timed if line.startswith("| ")]


def main() -> int:
    known = {stage.name: stage for stage in stages(_workers())}
    parser = argparse.ArgumentParser("ci/gpu", description=__doc__)
    parser.add_argument("stage", nargs="*", help=f"any of {', '.join(known)}; all by default")
    parser.add_argument("--seconds", type=float, default=TOTAL_SECONDS, help="the limit for the whole run")
    parser.add_argument("--logs", type=Path, default=os.environ.get("LOGS", "build/gpu"))
    arguments = parser.parse_args()
    if unknown := set(arguments.stage) - set(known):
        parser.error(f"there is no stage {min(unknown)}")
    chosen = [stage for name, stage in known.items() if name in (arguments.stage or known)]

    arguments.logs.mkdir(parents=True, exist_ok=True)
    os.environ.update(PYTHONUNBUFFERED="1", GPUEVAL_TEST_REQUIRE="card")
    outcomes, deadline = {}, time.monotonic()
    for stage in chosen:
        deadline += arguments.seconds * stage.seconds / sum(other.seconds for other in chosen)
        outcome = outcomes[stage.name] = run_stage(stage, deadline, arguments.logs / f"{stage.name}.log")
        if outcome.verdict not in (PASSED, SKIPPED):
            print(*outcome.lines[-60:], sep="\n")
        print(f"{stage.name}: {outcome.verdict}", flush=True)
    text = "\n".join(summary(outcomes))
    (arguments.logs / "summary.txt").write_text(text + "\n")
    print(f"\nThe logs are in {arguments.logs}. Paste this into a bug report:\n\n{text}")
    return int(any(outcome.verdict not in (PASSED, SKIPPED) for outcome in outcomes.values()))


if __name__ == "__main__":
    sys.exit(main())

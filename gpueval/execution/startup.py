"""Whether a call on host arrays is worth what its first run on a card costs.

The figures are rough on purpose, and they err towards the CPU.
"""

from collections import defaultdict

from gpueval.backends.cuda.device import COMPILING_SECONDS
from gpueval.execution.workload import Kind, Operation, Workload
from gpueval.settings import thread_count

OPENING_SECONDS = 1.0  # to import CuPy and to make a context

# What one core of a fast CPU takes for a predicted value, and for drawing it in one resample.
_SECONDS_PER_VALUE: dict[Operation, float] = {
    "errors": 7e-10,
    "confusion": 9e-10,
    "calibration": 8e-9,
    "sweep": 8e-9,
}
_SECONDS_PER_DRAW = 2e-9
_SHARE_SAVED = 0.5  # of the CPU's time; the upload takes much of the rest


_seconds_lost: dict[Kind, float] = defaultdict(float)


def seconds_to_start() -> float:
    """Return the time from a process that has no card open to its first result from one."""
    return OPENING_SECONDS + COMPILING_SECONDS


def seconds_saved(workload: Workload) -> float:
    """Return the time that a card which is ready would save, against the CPU."""
    values = workload.rows * max(sum(column.width for column in workload.columns) - 1, 1)  # all but the truth
    per_value = _SECONDS_PER_VALUE[workload.operation] + workload.resamples * _SECONDS_PER_DRAW
    return _SHARE_SAVED * values * per_value / thread_count()


def repays(workload: Workload, startup_seconds: float) -> bool:
    """Return whether this call, with those of its kind that stayed on the CPU, saves the start-up time.

    So a single call starts a card only if it gains by that itself, and a loop loses at most one start-up.
    """
    _seconds_lost[workload.kind] += seconds_saved(workload)
    return _seconds_lost[workload.kind] >= startup_seconds

"""Whether a call on host arrays is worth what its first run on a card costs.

The figures are rough on purpose, and they err towards the CPU.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from gpueval.backends.crossovers import Operation
from gpueval.exceptions import InputError
from gpueval.inputs.column import Column
from gpueval.settings import thread_count

OPENING_SECONDS = 1.0  # to import CuPy and to make a context
# To compile a call's kernels and check them. Nothing says beforehand whether they are in CuPy's cache.
COMPILING_SECONDS = 15.0

# What one core of a fast CPU takes for a predicted value, and for drawing it in one resample.
_SECONDS_PER_VALUE: dict[Operation, float] = {
    "errors": 7e-10,
    "confusion": 9e-10,
    "calibration": 8e-9,
    "sweep": 8e-9,
}
_SECONDS_PER_DRAW = 2e-9
_SHARE_SAVED = 0.5  # of the CPU's time; the upload takes much of the rest


class Kind(NamedTuple):
    """Calls of one kind run mostly the same compiled kernels."""

    operation: Operation
    types: frozenset[str]
    is_resampled: bool


class Workload(NamedTuple):
    """What the dispatcher knows of a call before any row is read."""

    operation: Operation
    rows: int
    device: int | None  # the card that holds any of the columns
    columns: Sequence[Column] = ()
    resamples: int = 0

    @classmethod
    def of(cls, operation: Operation, columns: Sequence[Column], resamples: int = 0) -> "Workload":
        device = next((column.device for column in columns if column.device is not None), None)
        return cls(operation, len(columns[0]), device, columns, resamples)

    def require_one_card(self) -> None:
        resident = [column for column in self.columns if column.device is not None]
        for column in resident:
            if column.device != self.device:
                raise InputError(
                    f"{resident[0].name} is on GPU {self.device} but {column.name} is on GPU {column.device}"
                )

    @property
    def kind(self) -> Kind:
        return Kind(
            self.operation, frozenset(column.type.name for column in self.columns), self.resamples > 0
        )

    @property
    def seconds_saved(self) -> float:
        """By a card that is ready, against the CPU."""
        values = self.rows * max(sum(column.width for column in self.columns) - 1, 1)  # all but the truth
        per_value = _SECONDS_PER_VALUE[self.operation] + self.resamples * _SECONDS_PER_DRAW
        return _SHARE_SAVED * values * per_value / thread_count()


_seconds_lost: dict[Kind, float] = defaultdict(float)


def repays(workload: Workload, startup_seconds: float) -> bool:
    """Whether this call, with the earlier ones of its kind that stayed on the CPU, saves the start-up.

    So a single call starts a card only if it gains by that itself, and a loop loses at most one start-up.
    """
    _seconds_lost[workload.kind] += workload.seconds_saved
    return _seconds_lost[workload.kind] >= startup_seconds

"""Decides whether a small call of a kernel is interpreted or waits for machine code. Both give the same bits.

Nobody knows how many calls will follow. So a kernel is interpreted until that has cost as much as the machine
code would, which at worst doubles the cost of the better choice. Times are estimated from the arguments, so
that a busy machine makes the same choices as an idle one.
"""

import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

_SECONDS_TO_LOAD = 0.3  # to start numba, which must come before any look at the cache on disk
_SECONDS_TO_COMPILE = 0.3  # for each function that a kernel is made of
# What a call costs whatever its size. This is set high, so that a loop of tiny calls soon gets machine code.
_SECONDS_PER_CALL = 0.0005

# The tests set this, so that their small inputs reach the machine code that large ones get.
treats_all_calls_as_large = bool(os.environ.get("GPUEVAL_TEST_COMPILE"))
_seconds_interpreted = 0.0  # by all the kernels of this process


class Cost(NamedTuple):
    """The arguments of `compiling.interpretable`."""

    microseconds: float | Callable[..., float]
    size: Callable[..., int]
    up_to: int

    def is_small(self, arguments: Sequence[Any]) -> bool:
        return self.size(*arguments) <= self.up_to and not treats_all_calls_as_large

    def seconds(self, arguments: Sequence[Any]) -> float:
        each = self.microseconds(*arguments) if callable(self.microseconds) else self.microseconds
        return _SECONDS_PER_CALL + 1e-6 * each * self.size(*arguments)


class Patience:
    """How much longer one kernel may be interpreted."""

    def __init__(self, functions: int) -> None:
        self._seconds_left = functions * _SECONDS_TO_COMPILE

    def allows(self, seconds: float, is_compiled: Callable[[], bool]) -> bool:
        """Return whether to interpret a call that takes this long, and count it if so."""
        global _seconds_interpreted
        if seconds > self._seconds_left:
            return False
        if _seconds_interpreted + seconds > _SECONDS_TO_LOAD and is_compiled():
            return False
        self._seconds_left -= seconds
        _seconds_interpreted += seconds
        return True


def note_numba_is_loaded() -> None:
    """From now on, machine code that is on disk costs less than interpreting."""
    global _seconds_interpreted
    _seconds_interpreted = max(_seconds_interpreted, _SECONDS_TO_LOAD)

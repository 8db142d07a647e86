"""A line on the terminal that shows how far a long call has come."""

import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

Item = TypeVar("Item")

_QUIET_SECONDS = 1.0  # a call that ends sooner shows nothing
_SECONDS_BETWEEN_DRAWINGS = 0.1
_BAR_WIDTH = 30


class _Bar:
    def __init__(self, title: str) -> None:
        self.shares = [(0.0, 1.0)]  # where the current item of each enclosing loop starts, and its width
        self._title, self._done, self._drawn = title, 0.0, 0
        self._due = time.monotonic() + _QUIET_SECONDS

    def advance(self) -> None:
        self._done = max(self._done, self.shares[-1][0])
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + _SECONDS_BETWEEN_DRAWINGS
            line = f"{self._title} [{'#' * int(self._done * _BAR_WIDTH):<{_BAR_WIDTH}}] {self._done:4.0%}"
            self._drawn = len(line)
            print(f"\r{line}", end="", file=sys.stderr, flush=True)

    def erase(self) -> None:
        if self._drawn:
            print(f"\r{' ' * self._drawn}\r", end="", file=sys.stderr, flush=True)


_bar: ContextVar[_Bar | None] = ContextVar("bar", default=None)


@contextmanager
def showing_progress(title: str) -> Iterator[None]:
    """Follows the `tracked` loops of the block, if standard error is a terminal."""
    if _bar.get() is not None or sys.stderr is None or not sys.stderr.isatty():
        yield
        return
    outer = _bar.set(bar := _Bar(title))
    try:
        yield
    finally:
        _bar.reset(outer)
        bar.erase()


def tracked(items: Sequence[Item]) -> Iterator[Item]:
    """A loop within another divides the share of the outer one's item."""
    if (bar := _bar.get()) is None:
        yield from items
        return
    depth, (start, width) = len(bar.shares), bar.shares[-1]
    try:
        for index, item in enumerate(items):
            bar.shares[depth:] = [(start + width * index / len(items), width / len(items))]
            bar.advance()
            yield item
    finally:
        del bar.shares[depth:]

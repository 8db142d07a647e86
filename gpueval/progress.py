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
        # For each enclosing loop, the start and the width of its current item, as fractions of the bar.
        self.shares = [(0.0, 1.0)]
        self._title = title
        self._done = 0.0
        self._drawn_width = 0
        self._due = time.monotonic() + _QUIET_SECONDS

    def advance(self) -> None:
        self._done = max(self._done, self.shares[-1][0])
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + _SECONDS_BETWEEN_DRAWINGS
            line = f"{self._title} [{'#' * int(self._done * _BAR_WIDTH):<{_BAR_WIDTH}}] {self._done:4.0%}"
            self._drawn_width = len(line)
            print(f"\r{line}", end="", file=sys.stderr, flush=True)

    def erase(self) -> None:
        if self._drawn_width:
            print(f"\r{' ' * self._drawn_width}\r", end="", file=sys.stderr, flush=True)


_bar: ContextVar[_Bar | None] = ContextVar("bar", default=None)


@contextmanager
def showing_progress(title: str) -> Iterator[None]:
    """Show the progress of the block's `tracked` loops, if standard error is a terminal."""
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
    """Yield the items and advance the bar. A nested loop divides the share of the outer loop's item."""
    if (bar := _bar.get()) is None:
        yield from items
        return
    depth = len(bar.shares)
    start, width = bar.shares[-1]
    try:
        for index, item in enumerate(items):
            bar.shares[depth:] = [(start + width * index / len(items), width / len(items))]
            bar.advance()
            yield item
    finally:
        del bar.shares[depth:]

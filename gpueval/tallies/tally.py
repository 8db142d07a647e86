"""What every tally shares: where it came from, and addition."""

import math
import os
from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Self

import numpy as np

from gpueval import archive

# Weighted sums that are equal on paper differ by less than this share of their size.
ROUNDING_SLACK = 1e-13


class Origin(NamedTuple):
    backend: str
    rows: int
    dropped: int = 0

    def joined(self, other: "Origin") -> "Origin":
        backend = self.backend if self.backend == other.backend else "mixed"
        return Origin(backend, self.rows + other.rows, self.dropped + other.dropped)


class Tally(ABC):
    """Sums or counts over some rows. `a + b` is the tally of the rows of both; `sum` works too."""

    _origin: Origin

    @property
    def backend(self) -> str:
        """Which back end ran: "cpu", "cuda" or "both"; "mixed" for a sum from different ones."""
        return self._origin.backend

    @property
    def rows(self) -> int:
        """How many rows were counted, those of weight zero included."""
        return self._origin.rows

    @property
    def dropped(self) -> int:
        """How many rows `missing="drop"` left out."""
        return self._origin.dropped

    @abstractmethod
    def _joined(self, other: Self, origin: Origin) -> Self: ...

    @abstractmethod
    def _state(self) -> archive.State:
        """As docs/saved-format.md describes it."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file that `load` reads. It replaces an old one only once it is whole."""
        archive.write(path, type(self).__name__, self._origin._asdict() | self._state())

    def __reduce__(self) -> tuple[Any, ...]:
        return archive.pickled(type(self).__name__, self._origin._asdict() | self._state())

    def __add__(self, other: Self) -> Self:
        if type(other) is not type(self):
            return NotImplemented
        return self._joined(other, self._origin.joined(other._origin))

    def __radd__(self, other: Any) -> Self:
        return self if type(other) is int and other == 0 else NotImplemented

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.rows:,} rows, backend {self.backend}>"


def unit_scale(total: Any) -> Any:
    """The power of two that brings `total` near 1.

    Multiplying by it is exact, and keeps products of huge or tiny weights within float64.
    """
    if isinstance(total, np.ndarray):
        return np.ldexp(1.0, np.minimum(-np.frexp(total)[1], 1023))
    return math.ldexp(1.0, min(-math.frexp(total)[1], 1023))


def read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view

"""What every tally shares: where it came from, and addition."""

import math
import os
from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Self, overload

import numpy as np

from gpueval import archive

# Weighted sums that are equal on paper differ by less than this share of their size.
ROUNDING_SLACK = 1e-13


class Origin(NamedTuple):
    """The back end that made a result, and how many rows it counted and dropped."""

    backend: str
    rows: int
    dropped: int = 0

    def joined(self, other: "Origin") -> "Origin":
        backend = self.backend if self.backend == other.backend else "mixed"
        return Origin(backend, self.rows + other.rows, self.dropped + other.dropped)


class Tally(ABC):
    """The sums or counts over some rows from which a family of metrics is read.

    `a + b` returns the tally of the rows of both, and `sum(tallies)` works too.
    """

    _origin: Origin

    @property
    def backend(self) -> str:
        """The back end that ran: "cpu", "cuda" or "both", or "mixed" for a sum of tallies from several."""
        return self._origin.backend

    @property
    def rows(self) -> int:
        """The number of rows that were counted, including those of weight zero."""
        return self._origin.rows

    @property
    def dropped(self) -> int:
        """The number of rows that `missing="drop"` left out."""
        return self._origin.dropped

    @abstractmethod
    def _joined(self, other: Self, origin: Origin) -> Self: ...

    @abstractmethod
    def _state(self) -> archive.State:
        """Return the fields of a saved file, as docs/saved-format.md describes them."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the tally to a file that `gpueval.load` reads. Nothing is returned.

        Args:
            path: The file to write. An existing file is replaced only once the new one is whole.
        """
        archive.write(path, type(self).__name__, self._origin._asdict() | self._state())

    def __reduce__(self) -> tuple[Any, ...]:
        return archive.pickled(type(self).__name__, self._origin._asdict() | self._state())

    def __add__(self, other: Self) -> Self:
        if type(other) is not type(self):
            return NotImplemented
        return self._joined(other, self._origin.joined(other._origin))

    def __radd__(self, other: int) -> Self:  # `sum` starts from 0
        return self if type(other) is int and other == 0 else NotImplemented

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.rows:,} rows, backend {self.backend}>"


@overload
def unit_scale(total: float) -> float: ...
@overload
def unit_scale(total: np.ndarray) -> np.ndarray: ...
def unit_scale(total: float | np.ndarray) -> float | np.ndarray:
    """Return the power of two that brings `total` near 1.

    Multiplying by it is exact, and keeps products of huge or tiny weights within float64.
    """
    if isinstance(total, np.ndarray):
        return np.ldexp(1.0, np.minimum(-np.frexp(total)[1], 1023))
    return math.ldexp(1.0, min(-math.frexp(total)[1], 1023))


def read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view

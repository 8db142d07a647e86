"""What a reader of one kind of file offers."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import pyarrow as pa


class Wanted(NamedTuple):
    names: list[str]  # as the file spells them
    naming_segments: set[str]  # those that do nothing else


class ReadAgain(Exception):
    """A late batch has changed a column's type, and the reader now knows it."""


class Source(Protocol):
    path: Path
    names: list[str]
    cure: str  # for a column that is not found

    def parts(self) -> list[Any]:
        """What workers can read independently."""

    def read(self, wanted: Wanted, part: Any = None) -> pa.Table:
        """One part, or the whole."""

    def batches(self, wanted: Wanted, rows: int) -> Iterator[pa.Table]: ...

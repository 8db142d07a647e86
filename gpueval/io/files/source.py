"""What a reader of one kind of file offers."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import pyarrow as pa


class Wanted(NamedTuple):
    names: list[str]  # as the file spells them
    naming_segments: set[str]  # those that do nothing else


class ReadAgain(Exception):
    """A late batch has changed a column's type or how the file is read, and the reader now knows it."""


class TypeInDoubt(Exception):
    """Names a column whose type can be decided only on its cells in all files and batches."""


class Source(Protocol):
    path: Path
    names: list[str]
    cure: str  # for a column that is not found

    def parts(self) -> list[Any]:
        """What workers can read independently."""

    def read(self, wanted: Wanted, part: Any = None) -> pa.Table:
        """One part, or the whole."""

    def batches(self, wanted: Wanted, rows: int) -> Iterator[pa.Table]: ...


def folded(name: str) -> str:
    """A column's name without the case, spacing and underscores in which a user's may differ from it."""
    return "".join(name.casefold().replace("_", " ").split())

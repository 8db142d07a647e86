"""The interface that the reader of each kind of file offers."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol, runtime_checkable

import pyarrow as pa

# A part of a file is a run of Parquet row groups. None is the whole file.
FilePart = list[int] | None


class WantedColumns(NamedTuple):
    names: list[str]  # as the file spells them
    segments_only: set[str]  # those of the names that are used only for --by
    as_written: bool = False  # whether a text file's cells stay text, as keys must


class ReadAgain(Exception):
    """Reading must start again, since a late batch changed a column's type or how the file is read.

    The reader has already taken note of the change.
    """


class TypeInDoubt(Exception):
    """A column's type can be decided only from its cells in all files and batches. `args[0]` names it."""


class Source(Protocol):
    """An open file of any kind."""

    path: Path
    names: list[str]
    layout_hint: str  # advice for when a column is not found; it may be empty

    def type_of(self, name: str) -> pa.DataType:
        """Return the type that the file itself gives a column. In a text file, that is always text."""

    def parts(self) -> Sequence[FilePart]:
        """Return the parts that a cluster's workers can read independently."""

    def read(self, wanted: WantedColumns, part: FilePart = None) -> pa.Table:
        """Return one part of the file, or all of it."""

    def batches(self, wanted: WantedColumns, rows: int) -> Iterator[pa.Table]:
        """Yield the file in tables of about this many rows."""


@runtime_checkable
class TextSource(Source, Protocol):
    """A file whose cells have no types, so that each column's type must be agreed with the other files."""

    kind: str  # "CSV", "JSON" or "JSON Lines"

    def notes(self) -> list[str]:
        """Return notes on how the file was taken, which go below the result."""

    def first_rows(self, names: list[str], rows: int) -> pa.Table:
        """Return the first cells of these columns, as text."""

    def read_ahead(self, names: list[str]) -> None:
        """Split these columns now. `read` takes them from memory, up to its first call with `as_written`."""

    def distinct(self, name: str) -> pa.Array:
        """Return a column's distinct cells, as text."""

    def settle(self, name: str, distinct: pa.Array) -> None:
        """Decide whether a column is text, given its distinct cells in all the files."""

    def fix_as_segments(self, name: str, distinct: pa.Array) -> None:
        """Decide the type of a column that only names segments, given its distinct cells in all the files."""

    def fix_as_text(self, name: str) -> None:
        """Read a column as text, whatever its cells spell."""

    def fix_as_lists(self, name: str) -> None:
        """Read each cell of a column as a list of numbers."""


def folded(name: str) -> str:
    """Return a column's name without case, spaces and underscores, which a user need not type exactly."""
    return "".join(name.casefold().replace("_", " ").split())

"""Named columns from several files, one below the other."""

import difflib
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import pyarrow as pa

from gpueval.exceptions import InputError
from gpueval.tallies.labels import show_labels


class _File(Protocol):
    path: Path
    names: list[str]

    def read(self, names: list[str], naming_segments: set[str]) -> pa.Table: ...


class FileStack:
    def __init__(self, paths: Sequence[Path]) -> None:
        self._files = [_open(path) for path in paths]
        self._row_counts: list[int] = []
        self.names = self._files[0].names

    def read(self, names: list[str], by: Sequence[str] = ()) -> dict[str, pa.ChunkedArray]:
        """Reads only these columns."""
        wanted = list(dict.fromkeys([*names, *by]))
        spellings = [[_spelling_in(file, name) for name in wanted] for file in self._files]
        # The columns that only name segments come last.
        count = len(set(names))
        tables = [
            file.read(list(dict.fromkeys(spelt)), set(spelt[count:]) - set(spelt[:count]))
            for file, spelt in zip(self._files, spellings)
        ]
        self._row_counts = [len(table) for table in tables]
        if not any(self._row_counts):
            raise InputError(f"{show_labels([str(file.path) for file in self._files])} has no rows")
        return {
            name: _stacked(name, [table[spelt[index]] for table, spelt in zip(tables, spellings)])
            for index, name in enumerate(wanted)
        }

    def place_of(self, row: int) -> str:
        """Where a row of the columns last read came from, counting from 1 as people do."""
        for file, count in zip(self._files, self._row_counts):
            if row < count:
                return f"data row {row + 1:,} of {str(file.path)!r}"
            row -= count
        raise IndexError(row)


def _open(path: Path) -> _File:
    if not path.is_file():
        raise InputError(f"{str(path)!r} {'is not a regular file' if path.exists() else 'does not exist'}")
    if path.suffix.lower() in (".parquet", ".pq"):
        from gpueval.files.parquet import ParquetFile

        return ParquetFile(path)
    from gpueval.files.delimited import DelimitedFile

    return DelimitedFile(path)


def _spelling_in(file: _File, name: str) -> str:
    """The exact name if there is one, or else the one that differs only in case and spacing."""

    def folded(text: str) -> str:
        return "".join(text.casefold().replace("_", " ").split())

    matches = [one for one in file.names if one == name] or [
        one for one in file.names if folded(one) == folded(name)
    ]
    if len(matches) > 1:
        raise InputError(f"{str(file.path)!r} has {len(matches)} columns named {name!r}")
    if not matches:
        near = difflib.get_close_matches(name, file.names)
        hint = f"did you mean {show_labels(near)}?" if near else f"it has {show_labels(file.names)}"
        raise InputError(f"{str(file.path)!r} has no column {name!r}; {hint}")
    return matches[0]


def _stacked(name: str, parts: list[pa.ChunkedArray]) -> pa.ChunkedArray:
    if len({part.type for part in parts}) > 1:
        parts = [
            part.cast(part.type.value_type) if pa.types.is_dictionary(part.type) else part for part in parts
        ]
    try:
        table = pa.concat_tables([pa.table([part], [name]) for part in parts], promote_options="permissive")
    except pa.ArrowException:
        types = " and ".join(dict.fromkeys(str(part.type) for part in parts))
        raise InputError(f"column {name!r} cannot be stacked: the files hold it as {types}") from None
    return table[0]

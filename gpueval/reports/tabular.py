"""What results made of records share: notes, printing and conversions."""

from abc import ABC, abstractmethod
from typing import Any

from gpueval.reports import exports, tables
from gpueval.tallies.tally import Origin

_LINES_PRINTED = 100


class Tabular(ABC):
    _notes: list[str]

    @property
    @abstractmethod
    def _origin(self) -> Origin: ...

    @abstractmethod
    def to_records(self) -> list[dict[str, Any]]: ...

    @abstractmethod
    def _columns(self) -> exports.Columns: ...

    @abstractmethod
    def _grid(self, most_lines: int | None = None) -> tables.Grid: ...

    @property
    def notes(self) -> list[str]:
        """Sentences on the result as a whole. The reason for an undefined value is in its record."""
        return list(self._notes)

    @property
    def backend(self) -> str:
        """Which back end ran: "cpu", "cuda" or "both"."""
        return self._origin.backend

    def to_pandas(self) -> Any:
        """A row per record. As in the other tables, `group` becomes a column for each column of `by`."""
        return exports.to_pandas(self._columns())

    def to_polars(self) -> Any:
        return exports.to_polars(self._columns())

    def to_arrow(self) -> Any:
        return exports.to_arrow(self._columns())

    def to_csv(self) -> str:
        return exports.to_csv(self._columns().values)

    def to_json(self) -> str:
        return exports.to_json(self.to_records(), self.notes)

    def to_markdown(self) -> str:
        return tables.as_markdown(self._grid())

    def __str__(self) -> str:
        return tables.as_plain(self._grid(_LINES_PRINTED))

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return tables.as_html(self._grid(_LINES_PRINTED))

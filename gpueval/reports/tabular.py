"""What `Report` and `Comparison` share: notes, printing and conversions."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

from gpueval.reports import exports, tables
from gpueval.tallies.tally import Origin

if TYPE_CHECKING:
    import polars as pl
    import pyarrow as pa

_LINES_PRINTED = 100


class Tabular(ABC):
    """A result that is a list of records. It prints as a table, in a terminal or in a notebook."""

    _notes: list[str]

    @property
    @abstractmethod
    def _origin(self) -> Origin: ...

    @abstractmethod
    def to_records(self) -> exports.Records:
        """Return the result as a list of dicts."""

    @abstractmethod
    def _flat_table(self) -> exports.FlatTable: ...

    @abstractmethod
    def _grid(self, most_lines: int | None = None) -> tables.Grid:
        """Return the table for people. With `most_lines`, the later segments are left out to fit."""

    @property
    def notes(self) -> list[str]:
        """A list of sentences about the result as a whole, such as how many rows were dropped.

        The reason why a single value is undefined is in the `note` field of its record.
        """
        return list(self._notes)

    @property
    def backend(self) -> str:
        """The back end that computed the result: "cpu", "cuda" or "both"."""
        return self._origin.backend

    def to_pandas(self) -> Any:
        """Return a `pandas.DataFrame` with a row for each record and the columns of `to_arrow`."""
        # Without `integer_object_nulls`, the integers of a column of `by` would become floats.
        return self.to_arrow().to_pandas(integer_object_nulls=True)

    def to_polars(self) -> "pl.DataFrame":
        """Return a `polars.DataFrame` with a row for each record and the columns of `to_arrow`."""
        return exports.to_polars(self._flat_table())

    def to_arrow(self) -> "pa.Table":
        """Return a `pyarrow.Table` with a row for each record and a column for each field.

        In place of the field `group`, the table has a column for each column of `by`, which is null in the
        records of all rows. If such a column has the name of a field, it gets the prefix "group_".
        """
        return exports.to_arrow(self._flat_table())

    def to_csv(self) -> str:
        """Return CSV text with a header, a line for each record and the columns of `to_arrow`.

        An undefined value is an empty cell. Text that a spreadsheet would run as a formula, such as a model
        named "=1+1", gets an apostrophe before it.
        """
        return exports.to_csv(self._flat_table().values)

    def to_json(self) -> str:
        """Return JSON text of the form `{"format": 1, "records": [...], "notes": [...]}`.

        An undefined value is `null`, and an infinite one is the text "inf" or "-inf".
        """
        return exports.to_json(self.to_records(), self.notes)

    def to_markdown(self) -> str:
        """Return the printed table as Markdown, followed by its notes. No group is left out."""
        return tables.as_markdown(self._grid())

    def __str__(self) -> str:
        return tables.as_plain(self._grid(_LINES_PRINTED))

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return tables.as_html(self._grid(_LINES_PRINTED))

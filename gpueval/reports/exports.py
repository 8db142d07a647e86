"""Converts records for other programs: to data frames, CSV and JSON."""

import csv
import io
import json
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from gpueval.type_names import Label

if TYPE_CHECKING:
    import polars as pl
    import pyarrow as pa

JSON_FORMAT = 1

# Records as users get them. They are plain dicts, so that users' code may add fields to them.
Records = list[dict[str, Any]]
Cell: TypeAlias = Label | None
Value = TypeVar("Value")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


class Picked(NamedTuple):
    """A column whose cells are `values[position]` for each of `positions`. A masked value is null."""

    values: Sequence[Cell] | np.ndarray
    positions: np.ndarray

    def tolist(self) -> list[Cell]:
        values = self.values.tolist() if isinstance(self.values, np.ndarray) else self.values
        return [values[position] for position in self.positions.tolist()]


class FlatTable(NamedTuple):
    """Records by column, with a column for each column of `by` in place of `group`."""

    columns: dict[str, list[Cell] | Picked]
    types: dict[str, str]  # the Arrow type of each column, except for "label" and those of `by`

    @classmethod
    def of(
        cls,
        fields: Mapping[str, list[Cell] | Picked],
        groups: Mapping[str, list[Cell] | Picked],
        types: dict[str, str],
    ) -> "FlatTable":
        """Put the columns in the order of `types`, with `groups` in place of the field `group`.

        A group column with the name of a field gets the prefix "group_".
        """
        columns = {}
        for field in types:
            if field != "group":
                columns[field] = fields[field]
                continue
            for key, column in groups.items():
                name = key
                while (name in types and name != "group") or (name != key and name in groups):
                    name = f"group_{name}"
                columns[name] = column
        return cls(columns, {field: kind for field, kind in types.items() if kind and field != "group"})

    @property
    def values(self) -> dict[str, list[Cell]]:
        return {
            name: cells.tolist() if isinstance(cells, Picked) else cells
            for name, cells in self.columns.items()
        }


def with_label_field(types: dict[str, str]) -> dict[str, str]:
    """Return the fields with "label" after "group". Its type is that of the classes, so it is left empty."""
    fields = list(types.items())
    after_group = list(types).index("group") + 1
    return dict([*fields[:after_group], ("label", ""), *fields[after_group:]])


def flattened(records: Records, group_columns: list[str], types: dict[str, str]) -> FlatTable:
    """Return the records by column. `types` gives the fields in order, each with its Arrow type.

    `group` becomes one column for each of `group_columns`, which is null in the records of all rows.
    """
    fields = {field: [record[field] for record in records] for field in types if field != "group"}
    groups = {
        key: [record["group"] and record["group"][key] for record in records]
        for key in group_columns or ["group"]
    }
    return FlatTable.of(fields, groups, types)


def to_arrow(table: FlatTable) -> "pa.Table":
    import pyarrow as pa

    def typed(name: str, values: Sequence[Cell] | np.ndarray) -> pa.Array:
        is_huge = name not in table.types and any(type(value) is int and value >= 2**63 for value in values)
        return pa.array(values, table.types.get(name, "uint64" if is_huge else None))

    def converted(name: str, cells: list[Cell] | Picked) -> pa.Array:
        return (
            typed(name, cells.values).take(cells.positions)
            if isinstance(cells, Picked)
            else typed(name, cells)
        )

    return pa.table({name: converted(name, cells) for name, cells in table.columns.items()})


def to_polars(table: FlatTable) -> "pl.DataFrame":
    import polars

    return polars.from_arrow(to_arrow(table))


def to_csv(columns: Mapping[str, Sequence[Cell]]) -> str:
    """Return CSV text. NaN is an empty cell, and text that a spreadsheet would run gets an apostrophe."""

    def cell(value: Cell) -> Cell:
        if isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS):
            return f"'{value}"
        return None if isinstance(value, float) and math.isnan(value) else value

    text = io.StringIO()
    csv.writer(text).writerows(map(cell, line) for line in (columns, *zip(*columns.values())))
    return text.getvalue()


def to_json(
    records: Sequence[Mapping[str, Value]], notes: list[str], **sections: Sequence[Mapping[str, Value]]
) -> str:
    """Return a JSON document of the records, the notes and any further lists of records."""
    document = {"format": JSON_FORMAT, "records": _json_records(records), "notes": notes}
    document |= {name: _json_records(section) for name, section in sections.items()}
    return json.dumps(document, indent=2, allow_nan=False, default=str)


def _json_records(records: Sequence[Mapping[str, Value]]) -> list[dict[str, Value | str | None]]:
    return [{field: _json_value(value) for field, value in record.items()} for record in records]


def _json_value(value: Value) -> Value | str | None:
    """JSON has no NaN or infinity, so they become null and text."""
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value


def with_plain_names(records: list[Any]) -> Records:
    """Make typed records fit to hand out, in place, and return them as plain dicts.

    The name of a user's metric is a subclass of `str` that holds the metric, so it is replaced by its text.
    """
    for record in records:
        record["metric"] = str(record["metric"])
    return records

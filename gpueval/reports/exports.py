"""Records for other programs: data frames, CSV and JSON."""

import csv
import io
import json
import math
from typing import Any, NamedTuple

JSON_FORMAT = 1

Records = list[dict[str, Any]]
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


class Columns(NamedTuple):
    values: dict[str, list[Any]]
    types: dict[str, str]  # Arrow's names, for the columns that are not the user's


def flattened(records: Records, group_columns: list[str], types: dict[str, str]) -> Columns:
    """`group` becomes a column per key, null for all rows. A key that names a field gets a prefix."""
    fields, columns = {field: kind for field, kind in types.items() if field != "group"}, {}
    for field in types:
        if field != "group":
            columns[field] = [record[field] for record in records]
            continue
        for key in group_columns or ["group"]:
            name = key
            while name in fields or (name != key and name in group_columns):
                name = f"group_{name}"
            columns[name] = [record["group"] and record["group"][key] for record in records]
    return Columns(columns, fields)


def to_arrow(columns: Columns) -> Any:
    import pyarrow as pa

    def typed(name: str, values: list[Any]) -> Any:
        is_huge = name not in columns.types and any(type(value) is int and value >= 2**63 for value in values)
        return pa.array(values, columns.types.get(name, "uint64" if is_huge else None))

    return pa.table({name: typed(name, values) for name, values in columns.values.items()})


def to_pandas(columns: Columns) -> Any:
    return to_arrow(columns).to_pandas(integer_object_nulls=True)  # or whole group values would become floats


def to_polars(columns: Columns) -> Any:
    import polars

    return polars.from_arrow(to_arrow(columns))


def to_csv(columns: dict[str, list[Any]]) -> str:
    """Undefined is an empty cell. Text that a spreadsheet would run gets an apostrophe before it."""

    def cell(value: Any) -> Any:
        if isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS):
            return f"'{value}"
        return None if isinstance(value, float) and math.isnan(value) else value

    text = io.StringIO()
    csv.writer(text).writerows(map(cell, line) for line in (columns, *zip(*columns.values())))
    return text.getvalue()


def to_json(records: Records, notes: list[str], **more: Records) -> str:
    def encoded(value: Any) -> Any:
        if isinstance(value, float) and not math.isfinite(value):
            return None if math.isnan(value) else str(value)
        return value

    def plain(own: Records) -> Records:
        return [{field: encoded(value) for field, value in record.items()} for record in own]

    document = {"format": JSON_FORMAT, "records": plain(records), "notes": notes}
    document |= {name: plain(own) for name, own in more.items()}
    return json.dumps(document, indent=2, allow_nan=False, default=str)


def with_plain_names(records: Records) -> Records:
    """The name of a user's metric also holds the metric, which no record that is handed out should."""
    for record in records:
        record["metric"] = str(record["metric"])
    return records

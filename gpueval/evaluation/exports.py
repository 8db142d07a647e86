"""Records for other programs: data frames, CSV and JSON."""

import csv
import io
import json
import math
from typing import Any

JSON_FORMAT = 1

Records = list[dict[str, Any]]
Columns = dict[str, list[Any]]

_TYPES = {
    "model": "string",
    "metric": "string",
    "value": "float64",
    "lower": "float64",
    "upper": "float64",
    "method": "string",
    "rows": "int64",
    "best": "bool",
    "note": "string",
}
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def flattened(records: Records, group_columns: list[str]) -> Columns:
    """`group` becomes a column per key, null for all rows. A key that names a field gets a prefix."""
    model, *fields = ((field, [record[field] for record in records]) for field in _TYPES)
    columns = dict([model])
    for key in group_columns or ["group"]:
        name = key
        while name in _TYPES or (name != key and name in group_columns):
            name = f"group_{name}"
        columns[name] = [record["group"] and record["group"][key] for record in records]
    return columns | dict(fields)


def to_arrow(columns: Columns) -> Any:
    import pyarrow as pa

    def typed(name: str, values: list[Any]) -> Any:
        is_huge = name not in _TYPES and any(type(value) is int and value >= 2**63 for value in values)
        return pa.array(values, _TYPES.get(name, "uint64" if is_huge else None))

    return pa.table({name: typed(name, values) for name, values in columns.items()})


def to_pandas(columns: Columns) -> Any:
    return to_arrow(columns).to_pandas(integer_object_nulls=True)  # or whole group values would become floats


def to_polars(columns: Columns) -> Any:
    import polars

    return polars.from_arrow(to_arrow(columns))


def to_csv(columns: Columns) -> str:
    """Undefined is an empty cell. Text that a spreadsheet would run gets an apostrophe before it."""

    def cell(value: Any) -> Any:
        if isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS):
            return f"'{value}"
        return None if isinstance(value, float) and math.isnan(value) else value

    text = io.StringIO()
    csv.writer(text).writerows(map(cell, line) for line in (columns, *zip(*columns.values())))
    return text.getvalue()


def to_json(records: Records, notes: list[str]) -> str:
    def encoded(value: Any) -> Any:
        if isinstance(value, float) and not math.isfinite(value):
            return None if math.isnan(value) else str(value)
        return value

    plain = [{field: encoded(value) for field, value in record.items()} for record in records]
    document = {"format": JSON_FORMAT, "records": plain, "notes": notes}
    return json.dumps(document, indent=2, allow_nan=False, default=str)

"""Columns that put rows into segments, whose values may be more than labels can: dates, fractions, ranges."""

from contextlib import suppress
from typing import Any

from gpueval.exceptions import InputError
from gpueval.inputs.arrays import as_column
from gpueval.inputs.column import Column


def as_group_column(data: Any, name: str) -> Column:
    try:
        column = as_column(data, name)
    except InputError:
        with suppress(ValueError, TypeError, NotImplementedError):  # Arrow cannot read it either
            return _by_distinct_value(data, name, None)
        raise
    if column.type.kind == "f" and column.device is None:
        return _by_distinct_value(
            column.host_numbers().astype(float) + 0.0, name, column.nulls
        )  # -0.0 is 0.0
    return column


def _by_distinct_value(data: Any, name: str, nulls: Any) -> Column:
    import pyarrow as pa

    if hasattr(data, "cat"):  # Arrow would lose how pandas spells a range
        with suppress(AttributeError):
            data = data.cat.rename_categories(str)
    array = pa.chunked_array(
        data if hasattr(data, "__arrow_c_stream__") else [pa.array(data, mask=nulls, from_pandas=True)]
    )
    encoded = array.dictionary_encode().combine_chunks()
    column = as_column(encoded.indices, name)
    column.texts = [
        value if isinstance(value, float) else str(value) for value in encoded.dictionary.to_pylist()
    ]
    if any(abs(value) == float("inf") for value in column.texts if isinstance(value, float)):
        row = pa.compute.index(pa.compute.is_inf(array), True).as_py()
        raise InputError(f"{name} is infinite at row {row}")
    return column

"""Turns Arrow arrays, and whatever exports one (Polars, Arrow-backed pandas), into columns."""

from contextlib import suppress

import numpy as np
import pyarrow as pa

from gpueval.columns.column import Column
from gpueval.columns.objects import categories_at, from_objects
from gpueval.exceptions import InputError
from gpueval.type_names import ArrayLike

_TEXT_TYPES = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
_VIEW_TYPES = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}


def from_arrow(data: ArrayLike, name: str) -> Column:
    chunks = pa.chunked_array(data if hasattr(data, "__arrow_c_stream__") else [pa.array(data)])
    if chunks.type in _VIEW_TYPES:
        chunks = chunks.cast(_VIEW_TYPES[chunks.type])
    if chunks.type in _TEXT_TYPES:
        chunks = chunks.dictionary_encode()
    if not chunks.num_chunks:  # pyarrow 18 cannot combine no chunks of a dictionary
        chunks = pa.chunked_array([pa.nulls(0, chunks.type)])
    array = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
    nulls = array.is_null().to_numpy(zero_copy_only=False) if array.null_count else None
    if pa.types.is_dictionary(array.type):
        categories = from_objects(array.dictionary.to_numpy(zero_copy_only=False).astype(object), name)
        return categories_at(categories, _numbers(array.indices, name), nulls)
    column = Column.of(name, _numbers(array, name))
    column.nulls = nulls
    return column


def _cast_decimals(array: pa.Array) -> pa.Array:
    """Cast decimals to floats, or to integers if floats would round them, as they would long identifiers."""
    floats = array.cast(pa.float64())
    if (np.abs(floats.fill_null(0).to_numpy()) >= 2**53).any():
        for integers in (pa.int64(), pa.uint64()):
            with suppress(pa.ArrowInvalid):
                return array.cast(integers)
    return floats


def _numbers(array: pa.Array, name: str) -> np.ndarray:
    """Return the values as a numpy array. Null rows may hold any value."""
    if pa.types.is_decimal(array.type) or pa.types.is_null(array.type):
        array = _cast_decimals(array)
    if pa.types.is_boolean(array.type):
        return array.fill_null(False).to_numpy(zero_copy_only=False)
    if not (pa.types.is_integer(array.type) or pa.types.is_floating(array.type)):
        raise InputError(
            f"{name} has type {array.type}; it must hold real numbers, booleans or text", column=name
        )
    without_nulls = pa.Array.from_buffers(
        array.type, len(array), [None, array.buffers()[1]], offset=array.offset
    )
    return without_nulls.to_numpy()

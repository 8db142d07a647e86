"""Turns whatever array a user holds into a `Column`, without a copy where the memory allows."""

import sys
from collections.abc import Hashable
from dataclasses import replace
from functools import partial, reduce
from importlib.util import find_spec
from operator import or_
from typing import Any

import numpy as np

from gpueval.columns.column import Column
from gpueval.columns.deferred import LazyArray, LazyColumns, is_dask, require_room_to_convert
from gpueval.columns.number_types import BFLOAT16, BY_DTYPE, BY_NAME
from gpueval.columns.objects import categories_at, from_objects, from_text
from gpueval.exceptions import INSTALL_CUDA, InputError
from gpueval.lazy import if_imported
from gpueval.type_names import ArrayLike
from gpueval.wording import Row

_DLPACK_CUDA_DEVICES = (2, 13)  # kDLCUDA and kDLCUDAManaged
# Each library raises a different error for an array that it cannot convert.
_CONVERSION_ERRORS = (ValueError, TypeError, RuntimeError, OverflowError, BufferError)


def as_column(data: ArrayLike, name: str, *, matrix: bool = False, ranked: bool = False) -> Column:
    """Return a user's array as a `Column`, or raise `InputError` if it cannot be one.

    Args:
        data: A list, or an array, series, tensor or frame of any supported library.
        name: What messages call the input, such as "y_true".
        matrix: Whether several columns are accepted. The shape (n, 1) always counts as (n,).
        ranked: Whether the order of the values matters, so that none may be rounded.
    """
    return require_column(described(data, name, ranked), data, matrix)


def described(data: ArrayLike, name: str, ranked: bool) -> Column:
    """Do as `as_column` does, but leave the values in whatever shape they have."""
    try:
        return _describe(data, name, ranked)
    except InputError:
        raise
    except _CONVERSION_ERRORS as error:
        raise InputError(f"{name} cannot be read as an array ({error})", column=name) from error


def require_column(column: Column, data: ArrayLike, matrix: bool) -> Column:
    """Refuse what `described` made of `data` unless it has a value per row or, if allowed, several."""
    name, shape = column.name, tuple(column.values.shape)
    if len(shape) == 2 and shape[1] == 1:
        return column.column_at(0)
    if len(shape) == 1 or (len(shape) == 2 and matrix and shape[1] > 0):
        return column
    if not shape:
        raise InputError(
            f"{name} must be an array with a value per row, not {type(data).__name__}", column=name
        )
    wanted = "one or two dimensions and at least one column" if matrix else "one value per row"
    raise InputError(f"{name} must have {wanted}, but its shape is {shape}", column=name)


def frame_columns(data: Any) -> list[tuple[Hashable, ArrayLike]] | None:
    """Return the names and columns of a pandas, Polars or Arrow table, or None for anything else."""
    if hasattr(data, "column_names"):
        return list(zip(data.column_names, data.columns))
    if hasattr(data, "get_columns"):
        return list(zip(data.columns, data.get_columns()))
    if hasattr(data, "columns") and hasattr(data, "items"):
        return list(data.items())
    return None


def _describe(data: Any, name: str, ranked: bool) -> Column:
    if isinstance(data, np.ndarray):
        return _from_numpy(data, name, ranked)
    if isinstance(data, Column):
        return data
    if is_dask(data):
        from gpueval.columns.dask_collections import from_dask

        return from_dask(data, name, partial(as_column, name=name, matrix=True, ranked=ranked))
    library = type(data).__module__.partition(".")[0]
    if library in ("cupy", "torch", "jax", "jaxlib"):
        return _from_tensor(data, name)
    if (named := frame_columns(data)) is not None:
        column = _from_frame(data, [values for _, values in named], name, ranked)
        return replace(column, headings=[str(heading) for heading, _ in named])
    pandas = if_imported("pandas")
    if pandas and isinstance(data, pandas.Series | pandas.Index | pandas.api.extensions.ExtensionArray):
        return _from_pandas(data, name, ranked)
    # This comes before Arrow, because cuDF exports Arrow too, but only by copying to the host.
    if hasattr(data, "__cuda_array_interface__") and find_spec("cupy"):
        return _from_cuda_interface(data, name)
    if hasattr(data, "__arrow_c_stream__") or hasattr(data, "__arrow_c_array__"):
        from gpueval.columns.arrow import from_arrow

        return from_arrow(data, name)
    if hasattr(data, "__dlpack_device__"):
        return _from_tensor(data, name)
    if hasattr(data, "toarray"):  # a SciPy sparse matrix
        return _from_numpy(data.toarray(), name, ranked)
    if hasattr(data, "__cuda_array_interface__") and not hasattr(data, "__array__"):
        raise InputError(f"{name} is on a GPU, and reading it takes CuPy; {INSTALL_CUDA}", column=name)
    return _from_sequence(data, name, ranked)


def _from_numpy(array: np.ndarray, name: str, ranked: bool) -> Column:
    if type(array) is not np.ndarray:
        if isinstance(array, np.ma.MaskedArray):
            return _from_masked(array, name, ranked)
        array = np.asarray(array)
    dtype = array.dtype
    if number_type := BY_DTYPE.get(dtype if dtype.isnative else dtype.newbyteorder("=")):
        return Column(name, array, number_type)
    if dtype.kind in "UST":
        require_room_to_convert(array, name, "text")
        return from_text(array, name)
    if dtype.kind == "O":
        return from_objects(array, name)
    if dtype.name == "bfloat16":
        return Column(name, array.view(np.uint16), BFLOAT16)
    if dtype.type is np.longdouble:
        require_room_to_convert(array, name, "longdouble")
        return _from_long_double(array, name, ranked)
    raise InputError(f"{name} has type {dtype}; it must hold real numbers, booleans or text", column=name)


def _from_masked(array: np.ma.MaskedArray, name: str, ranked: bool) -> Column:
    column = _from_numpy(np.asarray(array.data), name, ranked)
    if array.ndim and array.mask.any():
        masked = np.asarray(np.ma.getmaskarray(array).reshape(len(array), -1).any(axis=1))
        column.nulls = masked if column.nulls is None else masked | column.nulls
    return column


def _from_long_double(array: np.ndarray, name: str, ranked: bool) -> Column:
    with np.errstate(over="ignore"):
        rounded = array.astype(np.float64)
    if ranked and len(changed := np.argwhere((rounded != array) & ~np.isnan(array))):
        raise InputError(
            f"{name} has a longdouble that float64 cannot hold at ",
            Row(int(changed[0][0])),
            ", and rounding it could create a tie; convert the scores to float64 if that is acceptable",
            column=name,
        )
    return Column.of(name, rounded)


def _from_sequence(data: ArrayLike, name: str, ranked: bool) -> Column:
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise InputError(f"{name} has rows of different lengths", column=name) from error
    if array.dtype.kind in "US" and isinstance(data, list | tuple):
        array = np.asarray(data, dtype=object)  # numpy would have spelt a stray NaN or number as text
    elif array.dtype == np.float64 and isinstance(data, list | tuple) and (array >= 2.0**63).any():
        array = np.asarray(data, dtype=object)  # numpy would have rounded integers on both sides of 2^63
    return _from_numpy(array, name, ranked)


def _from_tensor(data: Any, name: str) -> Column:
    """Describe an array of torch, CuPy, JAX or any other library that supports DLPack."""
    is_torch = hasattr(data, "detach")
    if is_torch:
        number_type = BY_NAME.get(str(data.dtype).removeprefix("torch."))
    else:
        number_type = BY_DTYPE.get(data.dtype) or BY_NAME.get(data.dtype.name)
    if number_type is None:
        raise InputError(f"{name} has type {data.dtype}; it must hold real numbers or booleans", column=name)
    if is_torch:
        data = data.detach().resolve_neg()
        if number_type is BFLOAT16:
            data = data.view(sys.modules["torch"].int16)
    elif len(getattr(getattr(data, "sharding", None), "device_set", ())) > 1:
        data = _unsharded(data, name)
    if (device := device_of(data)) is not None:
        return Column(name, data, number_type, device)
    on_host = data.cpu() if is_torch else data
    return Column(name, np.asarray(on_host).view(number_type.storage), number_type)


def _unsharded(array: Any, name: str) -> ArrayLike:
    """Return one copy of a JAX array that is replicated over devices, or gather a split one on the host."""
    if array.is_fully_replicated:
        return array.addressable_data(0)
    if not array.is_fully_addressable:
        raise InputError(
            f"{name} is sharded over several processes; gather it first, with "
            "jax.experimental.multihost_utils.process_allgather(array, tiled=True)",
            column=name,
        )
    return np.asarray(array)


def _from_cuda_interface(data: Any, name: str) -> Column:
    from gpueval.columns.cupy_arrays import from_interface

    values, nulls = from_interface(data)
    return replace(_from_tensor(values, name), nulls=nulls)


def device_of(array: Any) -> int | None:
    """Return the index of the GPU that holds the array, or None if it is on the host."""
    device_type, device = (1, 0) if isinstance(array, np.ndarray) else array.__dlpack_device__()
    return int(device) if device_type in _DLPACK_CUDA_DEVICES else None


def _from_pandas(data: Any, name: str, ranked: bool) -> Column:
    dtype, array = data.dtype, getattr(data, "array", data)
    if isinstance(dtype, np.dtype):
        return _from_numpy(data.to_numpy(), name, ranked)
    if getattr(dtype, "storage", None) == "pyarrow":
        return _describe(array.__arrow_array__(), name, ranked)
    if hasattr(dtype, "categories"):
        categories = _describe(dtype.categories, name, ranked)
        return categories_at(categories, array.codes, array.codes < 0)
    if dtype.kind in "biuf" and hasattr(dtype, "numpy_dtype"):
        column = Column.of(name, array.to_numpy(dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0)))
        nulls = array.isna()
        column.nulls = nulls if nulls.any() else None
        return column
    return _from_numpy(np.asarray(array), name, ranked)


def _from_frame(frame: Any, columns: list[ArrayLike], name: str, ranked: bool) -> Column:
    if hasattr(frame, "iloc") and all(isinstance(dtype, np.dtype) for dtype in frame.dtypes):
        kinds = {dtype.kind for dtype in frame.dtypes}
        if kinds <= set("biuf") and len(kinds) == 1:
            return _from_numpy(frame.to_numpy(), name, ranked)  # a view, if the frame is one block
    return stack_columns([as_column(values, name, ranked=ranked) for values in columns], name)


def stack_columns(columns: list[Column], name: str) -> Column:
    """Return columns of numbers side by side, as a matrix. A row is null if it is null in any of them."""
    if len(columns) == 1:
        return columns[0]
    if not columns:
        raise InputError(f"{name} has no columns", column=name)
    arrays = [column.require_numbers().values for column in columns]
    number_type = BY_DTYPE[np.result_type(*(column.type.readable for column in columns))]
    if is_dask(arrays[0]):
        values = sys.modules["dask.array"].stack(arrays, axis=1).rechunk({1: -1})
    elif isinstance(arrays[0], LazyArray):
        values = LazyColumns(arrays, number_type.storage)
    else:
        values = np.column_stack([column.host_numbers() for column in columns])
    nulls = [column.nulls for column in columns if column.nulls is not None]
    return Column(name, values, number_type, nulls=reduce(or_, nulls) if nulls else None)

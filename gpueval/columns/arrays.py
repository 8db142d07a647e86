"""Turns whatever array a user holds into a `Column`, without a copy where the memory allows."""

import sys
from dataclasses import replace
from functools import partial, reduce
from importlib.util import find_spec
from operator import or_
from typing import Any

import numpy as np

from gpueval.columns.column import Column
from gpueval.columns.deferred import LazyArray, is_dask, require_room_to_convert
from gpueval.columns.number_types import BFLOAT16, BY_DTYPE, BY_NAME, NumberType
from gpueval.columns.objects import categories_at, from_objects, from_text
from gpueval.exceptions import INSTALL_CUDA, InputError
from gpueval.type_names import ArrayLike

_DLPACK_CUDA_DEVICES = (2, 13)  # kDLCUDA and kDLCUDAManaged


def as_column(data: ArrayLike, name: str, *, matrix: bool = False, ranked: bool = False) -> Column:
    """Describe `data`. (n, 1) is (n,); wider input is accepted only with `matrix`.

    `ranked` says that the order of the values matters, so that none may be rounded.
    """
    try:
        column = _describe(data, name, ranked)
    except InputError:
        raise
    except (
        ValueError,
        TypeError,
        RuntimeError,
        OverflowError,
        BufferError,
    ) as error:  # each library has its own
        raise InputError(f"{name} cannot be read as an array ({error})") from error
    shape = tuple(column.values.shape)
    if len(shape) == 2 and shape[1] == 1:
        return column.column_at(0)
    if len(shape) == 1 or (len(shape) == 2 and matrix and shape[1] > 0):
        return column
    if not shape:
        raise InputError(f"{name} must be an array with a value per row, not {type(data).__name__}")
    wanted = "one or two dimensions and at least one column" if matrix else "one value per row"
    raise InputError(f"{name} must have {wanted}, but its shape is {shape}")


def frame_columns(data: Any) -> list[tuple[Any, Any]] | None:
    """The names and columns of a pandas, Polars or Arrow table; None for anything else."""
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
    if (parts := frame_columns(data)) is not None:
        column = _from_frame(data, [part for _, part in parts], name, ranked)
        return replace(column, headings=[str(heading) for heading, _ in parts])
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(data, pandas.Series | pandas.Index | pandas.api.extensions.ExtensionArray):
        return _from_pandas(data, name, ranked)
    # cuDF also exports Arrow, but by copying to the host.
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
        raise InputError(f"{name} is on a GPU, and reading it takes CuPy; {INSTALL_CUDA}")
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
    raise InputError(f"{name} has type {dtype}; it must hold real numbers, booleans or text")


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
            f"{name} has a longdouble that float64 cannot hold at row {changed[0][0]}, and rounding it "
            "could create a tie; convert the scores to float64 if that is acceptable"
        )
    return Column.of(name, rounded)


def _from_sequence(data: Any, name: str, ranked: bool) -> Column:
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise InputError(f"{name} has rows of different lengths") from error
    if array.dtype.kind in "US" and isinstance(data, list | tuple):
        array = np.asarray(data, dtype=object)  # numpy would have spelt a stray NaN or number as text
    elif array.dtype == np.float64 and isinstance(data, list | tuple) and (array >= 2.0**63).any():
        array = np.asarray(data, dtype=object)  # numpy would have rounded integers on both sides of 2^63
    return _from_numpy(array, name, ranked)


def _from_tensor(data: Any, name: str) -> Column:
    type_name = str(data.dtype).removeprefix("torch.") if hasattr(data, "detach") else None
    number_type = (
        BY_NAME.get(type_name) if type_name else BY_DTYPE.get(data.dtype) or BY_NAME.get(data.dtype.name)
    )
    if number_type is None:
        raise InputError(f"{name} has type {data.dtype}; it must hold real numbers or booleans")
    if type_name:
        data = _plain_torch_tensor(data, number_type)
    elif len(getattr(getattr(data, "sharding", None), "device_set", ())) > 1:
        data = _unsharded(data, name)
    if (device := device_of(data)) is not None:
        return Column(name, data, number_type, device)
    on_host = data.cpu() if type_name else data
    return Column(name, np.asarray(on_host).view(number_type.storage), number_type)


def _unsharded(array: Any, name: str) -> Any:
    """A JAX array that lies on several devices, as one of its copies or else gathered on the host."""
    if array.is_fully_replicated:
        return array.addressable_data(0)
    if not array.is_fully_addressable:
        raise InputError(
            f"{name} is sharded over several processes; gather it first, with "
            "jax.experimental.multihost_utils.process_allgather(array, tiled=True)"
        )
    return np.asarray(array)


def _from_cuda_interface(data: Any, name: str) -> Column:
    from gpueval.columns.cupy_arrays import from_interface

    values, nulls = from_interface(data)
    return replace(_from_tensor(values, name), nulls=nulls)


def device_of(array: Any) -> int | None:
    """The card that holds it."""
    device_type, device = (1, 0) if isinstance(array, np.ndarray) else array.__dlpack_device__()
    return int(device) if device_type in _DLPACK_CUDA_DEVICES else None


def _plain_torch_tensor(tensor: Any, number_type: NumberType) -> Any:
    tensor = tensor.detach().resolve_neg()
    return tensor.view(sys.modules["torch"].int16) if number_type is BFLOAT16 else tensor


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


def _from_frame(frame: Any, parts: list[Any], name: str, ranked: bool) -> Column:
    if hasattr(frame, "iloc") and all(isinstance(dtype, np.dtype) for dtype in frame.dtypes):
        kinds = {dtype.kind for dtype in frame.dtypes}
        if kinds <= set("biuf") and len(kinds) == 1:
            return _from_numpy(frame.to_numpy(), name, ranked)  # a view, if the frame is one block
    return stack_columns([as_column(part, name, ranked=ranked) for part in parts], name)


def stack_columns(parts: list[Column], name: str) -> Column:
    """Columns of numbers, side by side."""
    if len(parts) == 1:
        return parts[0]
    if not parts:
        raise InputError(f"{name} has no columns")
    values: Any
    sides = [part.require_numbers().values for part in parts]
    if is_dask(sides[0]):
        values = sys.modules["dask.array"].stack(sides, axis=1).rechunk({1: -1})
    elif isinstance(sides[0], LazyArray):
        values = LazyArray(
            (len(parts[0]), len(parts)), lambda rows: np.column_stack([one[rows] for one in sides])
        )
    else:
        values = np.column_stack([part.host_numbers() for part in parts])
    nulls = [part.nulls for part in parts if part.nulls is not None]
    number_type = BY_DTYPE[np.result_type(*(part.type.readable for part in parts))]
    return Column(name, values, number_type, nulls=reduce(or_, nulls) if nulls else None)

"""Hands kernels their rows a tile at a time.

A tile is a contiguous, read-only array that holds the kept rows of a slice, in one of a few types. Converting
by tile copies no input whole, and keeps the number of compiled variants small.
"""

import numpy as np

from gpueval.backends.cpu.compiling import interpretable
from gpueval.backends.keys import keyed_dtype
from gpueval.backends.protocol import BadRows
from gpueval.columns.column import Column, Rows
from gpueval.columns.number_types import BFLOAT16, widen_bfloat16

# A tile is long enough to hide the Python around a kernel, and short enough to stay in L2 once converted.
TILE_ROWS = 1 << 16

Selection = slice | np.ndarray  # a slice of the rows, or their numbers

_FLOAT32, _FLOAT64, _INT64 = np.dtype(np.float32), np.dtype(np.float64), np.dtype(np.int64)
_BYTE = np.dtype(np.uint8)
_READ_AS_LABELS: dict[str, np.dtype] = {
    "bool": _BYTE,
    "uint8": _BYTE,
    "int8": np.dtype(np.int8),
    "int32": np.dtype(np.int32),
}


def on_host(rows: Rows) -> Rows:
    return rows.mapped(Column.on_host)


def optional_on_host(column: Column | None) -> Column | None:
    return None if column is None else column.on_host()


def column_block(source: Rows, columns: slice) -> Rows:
    """Return some of the columns of two matrices, as views."""
    truth, prediction = (
        matrix.with_values(matrix.values[:, columns], None) for matrix in (source.truth, source.prediction)
    )
    return source.with_columns(truth, prediction)


def _tile(column: Column, keep: Column | None, rows: Selection, dtype: np.dtype) -> np.ndarray:
    values = column.values[rows]
    if keep is not None:
        values = values[keep.values[rows]]
    if column.type is BFLOAT16:
        values = widen_bfloat16(values)
    flags = values.flags
    if not (flags.c_contiguous and flags.aligned):
        values = values.astype(dtype, order="C")
    elif values.dtype != dtype:
        values = values.view(dtype) if values.dtype.kind == "b" and dtype == _BYTE else values.astype(dtype)
    return read_only(values)


def read_only(values: np.ndarray) -> np.ndarray:
    values.setflags(write=False)  # numba compiles writable and read-only arrays separately
    return values


def float64s(column: Column, keep: Column | None, rows: Selection) -> np.ndarray:
    return _tile(column, keep, rows, _FLOAT64)


def reals(column: Column, keep: Column | None, rows: Selection) -> np.ndarray:
    """Return a tile as float32 if the column holds floats of at most 32 bits, and otherwise as float64."""
    is_narrow_float = column.type.kind == "f" and column.type.storage.itemsize <= 4
    return _tile(column, keep, rows, _FLOAT32 if is_narrow_float else _FLOAT64)


def rests(source: Rows, rows: Selection) -> np.ndarray | None:
    """Return what `reals` rounds away from the truth and the prediction, or None if it rounds nothing.

    Timestamps in nanoseconds do not fit float64, but their differences do.
    """
    truth, prediction = _rest(source.truth, source.keep, rows), _rest(source.prediction, source.keep, rows)
    if truth is None and prediction is None:
        return None
    return np.array(np.broadcast_arrays(*(0.0 if rest is None else rest for rest in (truth, prediction))))


def _rest(column: Column, keep: Column | None, rows: Selection) -> np.ndarray | None:
    if column.type.name not in ("int64", "uint64"):
        return None
    values = _tile(column, keep, rows, column.type.storage)
    if max(int(values.max(initial=0)), -int(values.min(initial=0))) <= 2**53:
        return None
    low = values & 0x7FF  # without these bits, each value is a float64
    return (values - low).astype(_FLOAT64) - values.astype(_FLOAT64) + low


def scores(column: Column, keep: Column | None, rows: Selection) -> np.ndarray:
    return _tile(column, keep, rows, keyed_dtype(column.type))


def labels(column: Column, keep: Column | None, rows: Selection) -> np.ndarray:
    """Return a tile of integers. Raise `BadRows` if a float is not a whole number within int64."""
    if column.type.kind != "f":
        return _tile(column, keep, rows, _READ_AS_LABELS.get(column.type.name, _INT64))
    values = reals(column, keep, rows)
    whole = np.empty(values.shape, np.int64)
    if not _to_whole_numbers(values.reshape(-1), whole.reshape(-1)):
        raise BadRows
    return read_only(whole)


def carried(column: Column, keep: Column | None, rows: Selection) -> np.ndarray:
    return _tile(column, keep, rows, _FLOAT64 if column.type.kind == "f" else np.dtype(np.int32))


def weights(source: Rows, rows: Selection) -> np.ndarray | None:
    """Return a tile of the weights, if any. Raise `BadRows` unless all are finite and above zero."""
    if source.weights is None:
        return None
    values = float64s(source.weights, source.keep, rows)
    if not _all_above_zero(values):
        raise BadRows
    return values


@interpretable(3)
def _to_whole_numbers(values: np.ndarray, whole: np.ndarray) -> bool:
    all_whole = True
    for i in range(len(values)):
        whole[i] = np.int64(values[i] if abs(values[i]) < 2.0**63 else 0)
        all_whole &= np.float64(whole[i]) == values[i]
    return all_whole


@interpretable(1)
def _all_above_zero(values: np.ndarray) -> bool:
    usable = True
    for i in range(len(values)):
        usable &= (values[i] > 0) & (values[i] < np.inf)
    return usable

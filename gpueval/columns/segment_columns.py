"""The columns of `by`, which put rows into segments. They may hold labels, floats, dates or ranges."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpueval.columns.arrays import as_column
from gpueval.columns.column import Column
from gpueval.columns.deferred import is_dask, require_room_to_convert
from gpueval.exceptions import InputError
from gpueval.lazy import if_imported
from gpueval.type_names import ArrayLike, Label
from gpueval.wording import Row


class GroupColumn(NamedTuple):
    """One column of `by`.

    Integers, booleans and text are in `column` as usual. Floats, dates, periods, ranges and ordered
    categories are listed in `values`, and `column` holds positions in that list. Floats on a GPU stay
    in `column`.
    """

    column: Column
    values: list[Label] | None = None

    def labelled(self) -> Column:
        """Return a column that has `values` as its texts, so that batches of it can be stacked."""
        if self.values is None and self.column.type.kind == "f" and self.column.device is not None:
            return _of_fractions(self.column.on_host()).labelled()
        return self.column if self.values is None else replace(self.column, texts=self.values)


def as_labelled(data: ArrayLike, name: str) -> Column:
    return as_group_column(data, name).labelled()


def as_group_column(data: Any, name: str) -> GroupColumn:
    """Return a user's array as a column of `by`."""
    if isinstance(data, GroupColumn):
        return data
    if isinstance(data, str | bytes) or (isinstance(data, list | tuple) and data and np.ndim(data[0])):
        raise InputError(
            f'{name} takes the values of a column, or a mapping such as {{"split": values}}', column=name
        )
    if is_dask(data) and getattr(getattr(data, "dtype", None), "kind", "O") not in "biu":
        from gpueval.columns.dask_collections import from_dask

        return GroupColumn(from_dask(data, name, partial(as_labelled, name=name), describe_all=True))
    pandas = if_imported("pandas")
    if pandas and isinstance(data, pandas.Series | pandas.Index | pandas.api.extensions.ExtensionArray):
        dtype = data.dtype
        is_category = isinstance(dtype, pandas.CategoricalDtype)
        value_type = dtype.categories.dtype if is_category else dtype
        is_range = isinstance(value_type, pandas.PeriodDtype | pandas.IntervalDtype)
        if is_range or value_type.kind in "mM" or (is_category and dtype.ordered):
            codes, distinct = pandas.factorize(data, sort=True)
            return _positions(name, codes, codes < 0, list(distinct))
    elif isinstance(data, np.ndarray) and data.dtype.kind in "mM" and data.ndim == 1:
        require_room_to_convert(data, name, "dates")
        distinct, codes = np.unique(data, return_inverse=True)
        return _positions(name, codes, np.isnat(data), list(distinct))
    try:
        column = as_column(data, name)
    except InputError as error:
        return _of_dates(data, name, error)
    return _of_fractions(column) if column.type.kind == "f" and column.device is None else GroupColumn(column)


def _positions(name: str, codes: np.ndarray, nulls: np.ndarray | None, distinct: list[Any]) -> GroupColumn:
    column = Column.of(name, codes)
    column.nulls = nulls if nulls is not None and nulls.any() else None
    labels = [value if type(value) in (str, bool, int, float) else str(value) for value in distinct]
    return GroupColumn(column, labels)


def _of_fractions(column: Column) -> GroupColumn:
    require_room_to_convert(column.values, column.name, "floats")
    values = column.host_numbers()
    nulls = np.isnan(values) if column.nulls is None else np.isnan(values) | column.nulls
    if (infinite := np.isinf(values) & ~nulls).any():
        raise InputError(f"{column.name} is infinite at ", Row(int(infinite.argmax())), column=column.name)
    distinct = np.unique(values[~nulls] if nulls.any() else values)
    codes = np.where(nulls, 0, distinct.searchsorted(values))
    return _positions(column.name, codes, nulls, named_fractions(distinct))


def named_fractions(values: np.ndarray) -> list[float]:
    """Return the floats that name segments. Each goes through its text, so a float32 0.1 is named 0.1."""
    return [float(str(value)) + 0.0 for value in values]  # adding zero turns -0.0 into 0.0


def _of_dates(data: ArrayLike, name: str, refusal: InputError) -> GroupColumn:
    """Read dates or times through Arrow. If the data holds something else, raise `refusal`."""
    import pyarrow as pa
    import pyarrow.compute as pc

    try:
        array = pa.chunked_array(data if hasattr(data, "__arrow_c_stream__") else [pa.array(data)])
    except (pa.ArrowException, TypeError, OverflowError):
        raise refusal from None
    if not pa.types.is_temporal(array.type):
        raise refusal
    distinct = array.unique().drop_null().sort()
    codes = as_column(pc.index_in(array, distinct), name)
    return _positions(name, codes.values, codes.nulls, distinct.to_pylist())


class Groups(NamedTuple):
    """The segments that occur, sorted by their values."""

    values: dict[str, np.ndarray]  # for each column of `by`, an object array with each segment's value
    rows: np.ndarray  # the number of rows in each segment

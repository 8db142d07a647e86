"""`Planes`, which presents scores such as (batch, classes, height, width) as a matrix, in place."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike


class Planes:
    """A matrix with a column for each class, whose rows lie in several planes.

    `array` is any library's array, indexed as [plane][class][row of the plane]. The pass `score_classes`
    reads it in place. Other passes take a tile of rows or one column, which are small copies.
    """

    ndim = 2

    def __init__(self, array: Any) -> None:
        self.array = array
        planes, classes, self.plane_rows = map(int, array.shape)
        self.shape = planes * self.plane_rows, classes

    def as_matrix(self) -> Any:
        """Return a plain matrix. It is a copy, unless the strides happen to allow a view."""
        return self.array.swapaxes(1, 2).reshape(self.shape)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.as_matrix(), dtype, copy=copy or None)

    def __getitem__(self, position: slice | tuple[slice, int] | np.ndarray) -> Any:
        """`[start:stop]` returns those rows as a plain matrix, and `[:, index]` returns one column."""
        if isinstance(position, tuple):
            return self.array[:, position[1]].reshape(-1)
        if not isinstance(position, slice):
            return self.as_matrix()[position]
        start, stop, _ = position.indices(self.shape[0])
        first, skipped = divmod(start, self.plane_rows)
        end = skipped + stop - start
        if end <= self.plane_rows:
            return self.array[first, :, skipped:end].swapaxes(0, 1)
        if end <= 2 * self.plane_rows and isinstance(self.array, np.ndarray):  # a plane may dwarf the tile
            edge = (first + 1) * self.plane_rows
            return np.concatenate([self[start:edge], self[edge:stop]])
        return Planes(self.array[first : -(-stop // self.plane_rows)]).as_matrix()[skipped:end]

"""The names of types that every layer uses."""

from collections.abc import Mapping, Sized
from typing import Protocol, TypeAlias

import numpy as np


class _SupportsArray(Protocol):
    def __array__(self) -> np.ndarray: ...


class _SupportsCudaArrayInterface(Protocol):
    @property
    def __cuda_array_interface__(self) -> Mapping[str, object]: ...


# What a user may pass as a column: a list, or an array, series, tensor or frame of any library.
ArrayLike: TypeAlias = Sized | _SupportsArray | _SupportsCudaArrayInterface
# A class label, or a value of a column of `by`.
Label: TypeAlias = bool | int | float | str | bytes
# A label as a user may pass it, which is often an element of an array.
LabelLike: TypeAlias = Label | np.generic
# A number for all rows, or an array with a number for each segment, column or resample.
Values: TypeAlias = float | np.ndarray

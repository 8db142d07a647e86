"""Reads floats as they are stored, in loops that vectorise.

numba has no floats of 16 bits, so kernels get bfloat16 as uint16 and float16 as int16.
"""

import math
from typing import Any

import numpy as np

from gpueval.backends.cpu.compiling import kernel
from gpueval.backends.cpu.forms import ByType
from gpueval.columns.number_types import NumberType

# For each type, how kernels get it, and the `order_key` of its 1 and of its infinity.
_STORED = {
    "bfloat16": (np.uint16, 0x3F80, 0x7F80),
    "float16": (np.int16, 0x3C00, 0x7C00),
    "float32": (np.float32, 0x3F80_0000, 0x7F80_0000),
}


def as_stored(values: np.ndarray, number_type: NumberType) -> tuple[np.ndarray, int, int]:
    """Return a tile as the functions here take it, and the keys of 1 and infinity. Integers become floats."""
    if number_type.name not in _STORED:
        return values.astype(np.float64, copy=False), 0x3FF << 52, 0x7FF << 52
    dtype, one, infinite = _STORED[number_type.name]
    return values.astype(number_type.storage, copy=False).view(dtype), one, infinite


def _key_of_float64(stored: Any) -> Any:
    bits = np.float64(stored).view(np.int64)
    return -(bits & 0x7FFF_FFFF_FFFF_FFFF) if bits < 0 else bits


def _key_of_float32(stored: Any) -> Any:
    bits = np.float32(stored).view(np.int32)
    return np.int32(-(bits & 0x7FFF_FFFF)) if bits < 0 else bits


def _key_of_16_bits(stored: Any) -> Any:
    bits = np.int16(stored)
    return np.int16(-(bits & 0x7FFF)) if bits < 0 else bits


# In a kernel, this returns an integer that sorts as the float does. NaN lies past either infinity.
order_key = ByType(
    {
        np.float64: _key_of_float64,
        np.float32: _key_of_float32,
        np.uint16: _key_of_16_bits,
        np.int16: _key_of_16_bits,
    }
)


def _widened_float(stored: Any) -> Any:
    return np.float64(stored)


def _widened_bfloat16(stored: Any) -> Any:
    return np.float64(np.uint32(np.uint32(stored) << 16).view(np.float32))


def _widened_float16(stored: Any) -> Any:
    magnitude = np.int32(stored & 0x7FFF)
    moved = np.int32((magnitude << 13) + ((112 if magnitude < 0x7C00 else 224) << 23)).view(np.float32)
    size = np.float32(magnitude) * np.float32(2.0**-24) if magnitude < 0x400 else moved
    return np.float64(-size if stored < 0 else size)


# In a kernel, this returns the float as a float64.
widened = ByType(
    {
        np.float64: _widened_float,
        np.float32: _widened_float,
        np.uint16: _widened_bfloat16,
        np.int16: _widened_float16,
    }
)


_ROUNDER = 1.5 * 2**52
_SERIES = tuple(1 / math.factorial(power) for power in range(11, -1, -1))


def _quick_exp(x: float) -> float:
    """Return exp(x) for x up to 0, to about 1e-14, and 0 below -700. It is thrice as quick as a term's."""
    rounded = x * (1 / math.log(2)) + _ROUNDER
    rest = x - (rounded - _ROUNDER) * math.log(2)
    series = 0.0
    for coefficient in _SERIES:
        series = series * rest + coefficient
    scale = np.int64((np.float64(rounded).view(np.int64) + 1023) << 52).view(np.float64)
    return series * scale if x > -700 else 0.0


quick_exp = kernel(_quick_exp, forceinline=True, fastmath={"contract"})

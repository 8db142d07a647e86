"""The functions that a `TermCode`'s statements call. Each is inlined and branchless, so loops vectorise."""

import math

import numpy as np

from gpueval.backends.cpu.compiling import Index, inlined, select

_ROOT_OF_HALF = Index(np.float64(math.sqrt(0.5)).view(np.uint64))
_TO_NEXT_EXPONENT = Index(np.float64(1).view(np.uint64) - _ROOT_OF_HALF)
_FRACTION_BITS = Index(2**52 - 1)


@inlined
def where(condition: float, if_true: float, if_false: float) -> float:
    return select(condition != 0, if_true, if_false)


@inlined
def maximum(left: float, right: float) -> float:
    return select((left >= right) | (left != left), left, right)


@inlined
def minimum(left: float, right: float) -> float:
    return select((left <= right) | (left != left), left, right)


@inlined
def less(left: float, right: float) -> float:
    return np.float64(left < right)


@inlined
def less_equal(left: float, right: float) -> float:
    return np.float64(left <= right)


@inlined
def equal(left: float, right: float) -> float:
    return np.float64(left == right)


@inlined
def is_zero(value: float) -> float:
    return np.float64(value == 0)


@inlined
def exponent_of(value: float) -> float:
    """Return the k for which a normal value above zero is 2ᵏ times a fraction from √½ to √2."""
    bits = np.float64(value).view(np.uint64) + _TO_NEXT_EXPONENT
    return np.float64(np.int32(bits >> Index(52))) - 1023


@inlined
def fraction_of(value: float) -> float:
    """Return the fraction that goes with `exponent_of`."""
    bits = np.float64(value).view(np.uint64) + _TO_NEXT_EXPONENT
    return np.uint64((bits & _FRACTION_BITS) + _ROOT_OF_HALF).view(np.float64)


@inlined
def two_to(exponent: float) -> float:
    """Return 2 to a whole power from -1022 to 1023. The sum puts the biased power into the lowest bits."""
    return np.uint64(np.float64(exponent + (2.0**52 + 1023)).view(np.uint64) << Index(52)).view(np.float64)


negative, absolute, sqrt = np.negative, abs, np.sqrt

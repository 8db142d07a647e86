"""The functions that a recipe's statements call. Each is inlined and has no branch, so loops vectorise."""

import math

import numpy as np

from gpueval.backends.cpu.compiling import Index, inlined, select

_ROOT_OF_HALF = Index(np.float64(math.sqrt(0.5)).view(np.uint64))
_TO_NEXT_EXPONENT = Index(np.float64(1).view(np.uint64) - _ROOT_OF_HALF)
_FRACTION_BITS = Index(2**52 - 1)
# log(2) in two parts. The first is short, so that its product with an exponent is exact.
_LOG_2_HIGH, _LOG_2_LOW = 0x162E42FEE / 2**33, 1.9082149292705877e-10
# Of 2 atanh(s) = 2s + 2s³/3 + 2s⁵/5 + ... With s² under 0.03, the next is below 2⁻⁵⁴ of the first.
_SERIES = tuple(2 / power for power in range(19, 1, -2))


@inlined
def where(condition: float, if_true: float, if_false: float) -> float:
    return select(condition != 0, if_true, if_false)


@inlined
def with_rest(difference: float, rest: float, has_rests: bool) -> float:
    return select(has_rests, difference + rest, difference)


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
def _log_plus(value: float, extra: float) -> float:
    """log(value) + extra, to about a last bit. The C library's logarithm would be called row by row."""
    is_denormal = value < 2.0**-1022
    # The value is split into a power of two and 1 + fraction, which lies between √½ and √2.
    bits = np.float64(value * select(is_denormal, 2.0**54, 1.0)).view(np.uint64) + _TO_NEXT_EXPONENT
    exponent = np.float64(np.int32(bits >> Index(52))) - select(is_denormal, 1077.0, 1023.0)
    fraction = np.uint64((bits & _FRACTION_BITS) + _ROOT_OF_HALF).view(np.float64) - 1
    s, series = fraction / (2 + fraction), 0.0
    for coefficient in _SERIES:
        series = (series + coefficient) * (s * s)
    small = s * (fraction - series) - (exponent * _LOG_2_LOW + extra)
    result = exponent * _LOG_2_HIGH + (fraction - small)
    return select(value > 0, select(value < np.inf, result, value), select(value == 0, -np.inf, np.nan))


@inlined
def log(value: float) -> float:
    return _log_plus(value, 0.0)


@inlined
def log1p(value: float) -> float:
    rounded = 1 + value
    return _log_plus(rounded, (value - (rounded - 1)) / rounded)


negative, absolute, sqrt, exp, power = np.negative, abs, np.sqrt, np.exp, np.power

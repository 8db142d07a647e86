"""exp, log, log1p and powers, written out in plain arithmetic for the kernels that sum terms.

Each back end's own library rounds them in its own way, and a formula that compares the result could then
count a row on one and not on the other. These give the same bits on both, and they let a CPU loop vectorise.
"""

import math
from collections.abc import Callable

import numpy as np

from gpueval.formulas.expressions import Expression


def _where(condition: Expression, if_true: Expression | float, if_false: Expression | float) -> Expression:
    return Expression.of(np.where(condition, if_true, if_false))


def _clip(value: Expression, low: float, high: float) -> Expression:
    return Expression.of(np.clip(value, low, high))


def _primitive(name: str, operand: Expression) -> Expression:
    """Call `exponent_of`, `fraction_of` or `two_to`. Each back end has these, and they only move bits."""
    return Expression(name, operand)


# log(2) in two parts. The first is short, so that its product with an exponent is exact.
_LOG_2_HIGH, _LOG_2_LOW = 0x162E42FEE / 2**33, 1.9082149292705877e-10


def _polynomial(x: Expression, coefficients: list[float]) -> Expression:
    """Evaluate a polynomial that has no constant term. The coefficient of the highest power comes first."""
    total = coefficients[0] * x
    for coefficient in coefficients[1:]:
        total = (total + coefficient) * x
    return total


def _rounded(value: Expression) -> Expression:
    """Round a value whose size is below 2⁵¹, by adding a number that leaves no bits for a fraction."""
    return (value + 1.5 * 2**52) - 1.5 * 2**52


def _split_log(value: Expression, may_be_denormal: bool = True) -> tuple[Expression, Expression, Expression]:
    """Return k, f and c, where value = 2ᵏ (1 + f) with 1 + f from √½ to √2, and log(1 + f) = f - c."""
    normal, exponent = value, _primitive("exponent_of", value)
    if may_be_denormal:
        is_denormal = value < 2.0**-1022
        normal = _where(is_denormal, value * 2.0**54, value)
        exponent = _primitive("exponent_of", normal) - _where(is_denormal, 54, 0)
    fraction = _primitive("fraction_of", normal) - 1
    # log(1 + f) = 2s + 2s³/3 + 2s⁵/5 + ... With s² under 0.03, the rest is below 2⁻⁵⁴ of the first.
    s = fraction / (2 + fraction)
    return exponent, fraction, s * (fraction - _polynomial(s * s, [2 / power for power in range(19, 1, -2)]))


def _log(value: Expression, extra: Expression | None = None) -> Expression:
    """`extra` is what log1p adds for the rounding of 1 + x, which is never denormal."""
    exponent, fraction, small = _split_log(value, may_be_denormal=extra is None)
    rest = exponent * _LOG_2_LOW if extra is None else exponent * _LOG_2_LOW + extra
    result = exponent * _LOG_2_HIGH + (fraction - (small - rest))
    return _where(value > 0, _where(value < np.inf, result, value), _where(value == 0, -np.inf, np.nan))


def _log1p(value: Expression) -> Expression:
    rounded_away = value - ((1 + value) - 1)
    return _log(1 + value, rounded_away / (1 + value))


def _exp(value: Expression, doublings: Expression | int = 0) -> Expression:
    """Return exp(value) times 2 to the whole number `doublings`."""
    value = _clip(value, -1e6, 1e6)
    exponent = _rounded(value * (1 / math.log(2)))
    rest = (value - exponent * _LOG_2_HIGH) - exponent * _LOG_2_LOW
    near_one = 1 + _polynomial(rest, [1 / math.factorial(power) for power in range(13, 0, -1)])
    # It takes two powers of two, since one could not be denormal or overflow by only a little.
    exponent = _clip(exponent + doublings, -2000, 2000)
    half = _rounded(exponent * 0.5)
    return near_one * _primitive("two_to", half) * _primitive("two_to", exponent - half)


def _power(base: Expression, times: Expression) -> Expression:
    """Return base ** times.

    The product of `times` and the base's exponent is taken exactly, since exp would magnify its error.
    """
    exponent, fraction, small = _split_log(abs(base))
    times = _clip(times, -(2.0**80), 2.0**80)
    short = _where(abs(times) < 2.0**12, _rounded(times * 2.0**28) * 2.0**-28, 0)
    doublings = _rounded(exponent * short)
    rest = (exponent * short - doublings) + exponent * (times - short)
    size = _exp(rest * math.log(2) + times * (fraction - small), doublings)
    at_an_end = _where((base == 0) == (times > 0), 0, np.inf)
    size = _where((abs(base) > 0) & (abs(base) < np.inf), size, at_an_end)
    parity = _where(abs(times) < 2.0**51, abs(times - 2 * _rounded(times * 0.5)), 0)
    signed = _where(base < 0, _where(parity == 0, size, _where(parity == 1, -size, np.nan)), size)
    has_no_nan = (base == base) & (times == times)
    return _where((times == 0) | (base == 1), 1, _where(has_no_nan, signed, np.nan))


WRITTEN_OUT: dict[str, Callable[..., Expression]] = {
    "exp": _exp,
    "log": _log,
    "log1p": _log1p,
    "power": _power,
}

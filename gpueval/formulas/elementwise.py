"""Arithmetic that lets one formula serve three kinds of value.

A value is a number for all rows, an array with a number per segment, or the `Quotients` that stand for a
number while a formula is traced for the threshold search.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gpueval.formulas.quotients import Quotients

Condition: TypeAlias = bool | np.bool_ | np.ndarray | Quotients
Reason: TypeAlias = str | np.ndarray  # by segment, an array of strings


class Measurement(NamedTuple):
    """A metric's value, and the reason if it is undefined or rests on an undefined part.

    By segment, the value is an array. So is the reason, unless it is None for every segment.
    """

    value: Any
    reason: Any = None


def undefined(reason: str) -> Measurement:
    return Measurement(math.nan, reason)


def choose(condition: Condition, if_true: Any, if_false: Any) -> Any:
    """Return what `np.where` would, but keep a plain value plain."""
    if isinstance(condition, np.ndarray):
        return np.where(condition, if_true, if_false)
    return if_true if condition else if_false


def explained_where(condition: Condition, reason: Reason | None, measurement: Measurement) -> Measurement:
    """Return the measurement with this reason wherever the condition holds."""
    if isinstance(condition, Quotients) or (isinstance(condition, np.ndarray) and not condition.any()):
        return measurement
    return Measurement(measurement.value, choose(condition, reason, measurement.reason))


def also_explained_where(condition: Condition, reason: Reason, measurement: Measurement) -> Measurement:
    """Do as `explained_where` does, but append the reason to any that is there already."""
    if measurement.reason is not None:
        append = np.frompyfunc(lambda old, new: new if old is None else f"{old}; {new}", 2, 1)
        reason = append(measurement.reason, reason)
    return explained_where(condition, reason, measurement)


def undefined_where(condition: Condition, reason: Reason | None, measurement: Measurement) -> Measurement:
    """Return the measurement with NaN and this reason wherever the condition holds."""
    if isinstance(condition, Quotients):
        return measurement
    return explained_where(
        condition, reason, measurement._replace(value=choose(condition, math.nan, measurement.value))
    )


def quotient(numerator: Any, denominator: Any) -> Any:
    """Divide, taking 0 / 0 as 0. The numerator must be zero wherever the denominator is."""
    return numerator / (denominator + (denominator == 0))


def ratio(numerator: Any, denominator: float | np.ndarray | Quotients, reason: Reason | None) -> Measurement:
    """Divide. Where the denominator is zero, the result is NaN with this reason."""
    if isinstance(denominator, Quotients):
        return Measurement(numerator / denominator)  # the kernel's 0 / 0 is NaN
    if isinstance(denominator, np.ndarray):
        return undefined_where(
            denominator == 0, reason, Measurement(quotient(numerator, denominator).astype(float))
        )
    return Measurement(numerator / denominator) if denominator else Measurement(math.nan, reason)


def root(value: float | np.ndarray | Quotients) -> Any:
    """Return the square root, as the same kind of value."""
    if isinstance(value, Quotients):
        return value.root()
    return np.sqrt(value.astype(float)) if isinstance(value, np.ndarray) else math.sqrt(value)


def worded(words: Callable[[Any], str], value: float | np.ndarray) -> Reason:
    """Return `words(value)`. For an array, return an array, and call `words` once per distinct value."""
    if not isinstance(value, np.ndarray):
        return words(value)
    distinct, positions = np.unique(value, return_inverse=True)
    return np.array([words(number) for number in distinct.tolist()], object)[positions]

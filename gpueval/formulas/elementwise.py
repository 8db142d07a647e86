"""Lets one formula serve a number, an array with a number per segment, and the `Quotients` of a search."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpueval.formulas.quotients import Quotients


class Measurement(NamedTuple):
    """A metric's value, and the reason if it is undefined or rests on an undefined part.

    By segment, the value is an array, and the reason is one too unless it is None throughout.
    """

    value: Any
    reason: Any = None


def undefined(reason: str) -> Measurement:
    return Measurement(math.nan, reason)


def choose(condition: Any, if_true: Any, if_false: Any) -> Any:
    if isinstance(condition, np.ndarray):
        return np.where(condition, if_true, if_false)
    return if_true if condition else if_false


def explained_where(condition: Any, reason: Any, outcome: Measurement) -> Measurement:
    if isinstance(condition, Quotients) or (isinstance(condition, np.ndarray) and not condition.any()):
        return outcome
    return Measurement(outcome.value, choose(condition, reason, outcome.reason))


def also_explained_where(condition: Any, reason: Any, outcome: Measurement) -> Measurement:
    """As `explained_where`, but after any reason that is there already."""
    if outcome.reason is not None:
        reason = np.frompyfunc(lambda old, new: new if old is None else f"{old}; {new}", 2, 1)(
            outcome.reason, reason
        )
    return explained_where(condition, reason, outcome)


def undefined_where(condition: Any, reason: Any, outcome: Measurement) -> Measurement:
    if isinstance(condition, Quotients):
        return outcome
    return explained_where(
        condition, reason, outcome._replace(value=choose(condition, math.nan, outcome.value))
    )


def quotient(numerator: Any, denominator: Any) -> Any:
    """For a numerator that is zero wherever the denominator is: 0 / 0 is 0."""
    return numerator / (denominator + (denominator == 0))


def ratio(numerator: Any, denominator: Any, reason: Any) -> Measurement:
    if isinstance(denominator, Quotients):
        return Measurement(numerator / denominator)  # the kernel's 0 / 0 is NaN
    if isinstance(denominator, np.ndarray):
        return undefined_where(
            denominator == 0, reason, Measurement(quotient(numerator, denominator).astype(float))
        )
    return Measurement(numerator / denominator) if denominator else undefined(reason)


def root(value: Any) -> Any:
    if isinstance(value, Quotients):
        return value.root()
    return np.sqrt(value.astype(float)) if isinstance(value, np.ndarray) else math.sqrt(value)


def worded(words: Callable[[Any], str], value: Any) -> Any:
    """`words(value)`, once for each distinct value of an array."""
    if not isinstance(value, np.ndarray):
        return words(value)
    distinct, positions = np.unique(value, return_inverse=True)
    return np.array([words(one) for one in distinct.tolist()], object)[positions]

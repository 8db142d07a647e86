"""Classification formulas on one class's counts against the rest.

Each formula gives a numerator and a denominator by plain arithmetic. The same line therefore serves exact
Python integers, floats and arrays of classes, and the result takes only one division.
"""

import math
from collections.abc import Callable
from numbers import Real
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from gpueval.exceptions import InputError

Count = TypeVar("Count", covariant=True)


class Counts(NamedTuple, Generic[Count]):
    """A value for each cell of a two-class confusion matrix: usually its count, but also its cost."""

    tp: Count
    fp: Count
    fn: Count
    tn: Count


class Fraction(NamedTuple):
    """A metric that is a ratio of counts."""

    terms: Callable[..., tuple[Any, Any]]  # takes tp, fp, fn and tn; gives the numerator and the denominator
    undefined_when: str  # what it means that the denominator is zero


_NO_POSITIVE = "no row is positive"
_NO_NEGATIVE = "no row is negative"
_NONE_FLAGGED = "no row is predicted positive"
_NO_POSITIVE_AT_ALL = "no row is positive or predicted positive"

PRECISION = Fraction(lambda tp, fp, fn, tn: (tp, tp + fp), _NONE_FLAGGED)
RECALL = Fraction(lambda tp, fp, fn, tn: (tp, tp + fn), _NO_POSITIVE)
SPECIFICITY = Fraction(lambda tp, fp, fn, tn: (tn, tn + fp), _NO_NEGATIVE)
NPV = Fraction(lambda tp, fp, fn, tn: (tn, tn + fn), "no row is predicted negative")
FPR = Fraction(lambda tp, fp, fn, tn: (fp, tn + fp), _NO_NEGATIVE)
FNR = Fraction(lambda tp, fp, fn, tn: (fn, tp + fn), _NO_POSITIVE)
F1 = Fraction(lambda tp, fp, fn, tn: (2 * tp, 2 * tp + fp + fn), _NO_POSITIVE_AT_ALL)
JACCARD = Fraction(lambda tp, fp, fn, tn: (tp, tp + fp + fn), _NO_POSITIVE_AT_ALL)
YOUDEN = Fraction(
    lambda tp, fp, fn, tn: (tp * tn - fp * fn, (tp + fn) * (tn + fp)), "the truth has one class"
)
LIFT = Fraction(
    lambda tp, fp, fn, tn: (tp * (tp + fp + fn + tn), (tp + fp) * (tp + fn)),
    f"{_NO_POSITIVE}, or {_NONE_FLAGGED}",
)
PREDICTED_POSITIVE_RATE = Fraction(lambda tp, fp, fn, tn: (tp + fp, tp + fp + fn + tn), "no rows count")


def along_curve(fraction: Fraction, counts: Counts[np.ndarray], last: Counts[float]) -> np.ndarray:
    """Return the fraction at each step of a sweep whose last step is `last`, or NaN where it is undefined."""
    numerators, denominators = fraction.terms(*counts)
    # Only precision's denominator varies. The others are totals, and dividing by one rounding
    # of the total keeps a weighted curve monotone.
    with np.errstate(invalid="ignore"):
        return np.asarray(numerators / (denominators if fraction is PRECISION else fraction.terms(*last)[1]))


def fbeta(beta: float) -> Fraction:
    if not isinstance(beta, Real) or not beta >= 0:
        raise InputError(f"beta must be a number of at least 0, not {beta!r}", option="beta")
    weight = float(beta) * float(beta)
    if weight == 0:
        return PRECISION
    if math.isinf(weight):
        return RECALL
    return Fraction(
        lambda tp, fp, fn, tn: ((1 + weight) * tp, (1 + weight) * tp + weight * fn + fp), _NO_POSITIVE_AT_ALL
    )

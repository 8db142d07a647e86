"""Classification formulas on one class's counts against the rest.

Each gives a numerator and a denominator by plain arithmetic, so the same line serves exact Python
integers, floats and arrays of classes, and the result is one division.
"""

import math
from collections.abc import Callable
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from gpueval.exceptions import InputError


class Counts(NamedTuple):
    tp: Any
    fp: Any
    fn: Any
    tn: Any


class Fraction(NamedTuple):
    terms: Callable[[Any, Any, Any, Any], tuple[Any, Any]]  # of tp, fp, fn, tn
    undefined_when: str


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


def along_curve(fraction: Fraction, counts: Counts, last: Counts) -> np.ndarray:
    """The fraction at each step of a sweep whose last step is `last`; NaN where it is undefined."""
    numerators, denominators = fraction.terms(*counts)
    # Only precision's denominator varies. The others are totals, and dividing by one rounding
    # of the total keeps a weighted curve monotone.
    with np.errstate(invalid="ignore"):
        return np.asarray(numerators / (denominators if fraction is PRECISION else fraction.terms(*last)[1]))


def fbeta(beta: float) -> Fraction:
    if not isinstance(beta, Real) or not beta >= 0:
        raise InputError(f"beta must be a number of at least 0, not {beta!r}")
    weight = float(beta) * float(beta)
    if weight == 0 or math.isinf(weight):
        return RECALL if weight else PRECISION
    return Fraction(
        lambda tp, fp, fn, tn: ((1 + weight) * tp, (1 + weight) * tp + weight * fn + fp), _NO_POSITIVE_AT_ALL
    )

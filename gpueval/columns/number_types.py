"""The element types that kernels read."""

import math
from collections.abc import Callable
from numbers import Integral
from typing import NamedTuple, SupportsFloat

import numpy as np

from gpueval.exceptions import InputError


class NumberType(NamedTuple):
    """One of numpy's boolean, integer or float types, or bfloat16. Each has a single instance."""

    name: str
    kind: str  # "b", "i", "u" or "f", as in numpy
    storage: np.dtype  # bfloat16, which numpy lacks, is stored as uint16

    def __reduce__(self) -> tuple[Callable[[str], "NumberType"], tuple[str]]:
        return _type_named, (self.name,)  # types are compared by identity

    @property
    def readable(self) -> np.dtype:
        """The narrowest numpy type that holds every value."""
        return np.dtype(np.float32) if self.name == "bfloat16" else self.storage

    @property
    def spare_bits(self) -> int:
        """How many of float64's 52 fraction bits a float of this type leaves at zero."""
        return {"float32": 29, "float16": 42, "bfloat16": 45}.get(self.name, 0)

    @property
    def epsilon(self) -> float:
        """The gap between 1 and the next float. Integers are computed in float64, and get its gap."""
        return 2.0 ** (self.spare_bits - 52)


_NUMPY_TYPES = [
    np.dtype(code) for code in ("?", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8")
]
BY_DTYPE = {dtype: NumberType(dtype.name, dtype.kind, dtype) for dtype in _NUMPY_TYPES}
BFLOAT16 = NumberType("bfloat16", "f", np.dtype(np.uint16))
BY_NAME = {number_type.name: number_type for number_type in (*BY_DTYPE.values(), BFLOAT16)}


def _type_named(name: str) -> NumberType:
    return BY_NAME[name]


def widen_bfloat16(bits: np.ndarray) -> np.ndarray:
    return (bits.astype(np.uint32) << 16).view(np.float32)


def lowest_flagged(threshold: SupportsFloat, scores: NumberType) -> np.generic | None:
    """Return the lowest score of this type that counts as `>= threshold`, or None if no score can.

    The threshold is rounded to the type of float scores, so a float32 score of 0.7 reaches 0.7.
    """
    value = _as_number(threshold)
    if scores.kind != "f":
        low, high = (
            (0, 1) if scores.kind == "b" else (np.iinfo(scores.storage).min, np.iinfo(scores.storage).max)
        )
        return None if value > high else scores.storage.type(math.ceil(max(value, low)))
    if scores is BFLOAT16 and abs(value) < 2.0**128:
        spacing = 2.0 ** (max(math.frexp(value)[1], -125) - 8)  # eight significant bits, float32's exponents
        value = round(value / spacing) * spacing
    with np.errstate(over="ignore"):
        return scores.readable.type(value)


def lowest_flagged_logit(threshold: SupportsFloat, logits: NumberType) -> float:
    """Return the lowest logit of this type whose sigmoid reaches the threshold, which is a probability.

    It is rounded up and not to the nearest value, since a step of bfloat16 is a large step in probability.
    """
    probability = _as_number(threshold)
    if not 0 <= probability <= 1:
        raise InputError(
            f"with logits, threshold is still a probability from 0 to 1, not {threshold!r}",
            option="threshold",
        )
    if probability in (0, 1):
        return math.inf if probability else -math.inf
    logit = _logit_of(probability)
    if logits.kind != "f":
        return math.ceil(logit)
    lowest_exponent = -13 if logits.name == "float16" else -125
    spacing = 2.0 ** (max(math.frexp(logit)[1], lowest_exponent) - 53 + logits.spare_bits)
    return math.ceil(logit / spacing) * spacing


def probability_reaching(logit: float) -> float:
    """Return the logit's sigmoid, rounded down so that the logit still counts as `>= threshold`.

    Infinity, which flags no row, gives 1.
    """
    if logit == math.inf:
        return 1.0
    smaller = math.exp(-abs(logit))
    probability = min((smaller if logit < 0 else 1) / (1 + smaller), math.nextafter(1, 0))
    while probability and _logit_of(probability) > logit:
        probability = math.nextafter(probability, 0)
    return probability


def _logit_of(probability: float) -> float:
    return math.log(probability / (1 - probability))


def next_above(value: float, scores: NumberType) -> float | np.floating:
    """Return the threshold at which `score >= threshold` means `score > value`. `value` is 0 or 0.5."""
    if scores.kind != "f":
        return 1
    if scores is BFLOAT16:
        return widen_bfloat16((np.array([value], np.float32).view(np.uint32) >> 16) + 1)[0]
    return np.nextafter(scores.storage.type(value), scores.storage.type(1))


def _as_number(threshold: SupportsFloat) -> int | float:
    if isinstance(threshold, Integral):
        whole = int(threshold)
        if abs(whole) < 2**1023:
            return whole  # a float would round a large integer
        return math.inf if whole > 0 else -math.inf  # no float can hold it
    try:
        value = math.nan if isinstance(threshold, str | bytes) else float(threshold)
    except (TypeError, ValueError):
        value = math.nan
    if math.isnan(value):
        raise InputError(f"threshold must be a number, not {threshold!r}", option="threshold")
    return value

"""Defines the unsigned integer keys that scores are sorted by, identically on both back ends.

Ascending keys are descending scores: key = top - order, where a float's order is its magnitude's bits
with its sign. So -0.0 and 0.0 share a key, and no float comparison is involved.

A sorted row is `key << 1 | is_positive`. That drops the key's top bit, so rows are kept in two halves:
first those whose top bit was 0 (for signed types, the scores from zero up), then the rest. Two sorted rows
of one half have tied scores exactly when they differ in no bit but the lowest: `left ^ right <= 1`.
"""

from bisect import bisect_left

import numpy as np

from gpueval.columns.number_types import NumberType


def keyed_dtype(scores: NumberType) -> np.dtype:
    """Return the 32- or 64-bit type that scores are widened to before they become keys."""
    if scores.storage.itemsize >= 4:
        return scores.storage
    return np.dtype(np.float32 if scores.kind == "f" else np.int32)


def key_dtype(scores: NumberType) -> np.dtype:
    return np.dtype(np.uint64 if scores.storage.itemsize == 8 else np.uint32)


def top_key(keyed: np.dtype) -> int:
    """Return the key of a score of zero."""
    return (1 << (8 * keyed.itemsize - (keyed.kind != "u"))) - 1


def key_of(score: np.generic, scores: NumberType) -> int:
    keyed = keyed_dtype(scores)
    value = score.astype(keyed)
    if keyed.kind != "f":
        return top_key(keyed) - int(value)
    magnitude = int(np.abs(value).view(key_dtype(scores)))
    return top_key(keyed) - (-magnitude if value < 0 else magnitude)


def scores_of(keys: np.ndarray, scores: NumberType) -> np.ndarray:
    """Return the scores that have these ascending keys, which are overwritten. It inverts `key_of`."""
    keyed = keyed_dtype(scores)
    orders = np.subtract(keys.dtype.type(top_key(keyed)), keys, out=keys)
    if keyed.kind == "f":
        signed = orders.view(f"i{keyed.itemsize}")
        negative = signed[len(signed) - bisect_left(signed[::-1], 0) :]  # searchsorted would copy them
        np.subtract(np.iinfo(signed.dtype).min, negative, out=negative)
    return orders.view(keyed).astype(scores.readable, copy=False)

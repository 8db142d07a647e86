"""Turns scores into the unsigned keys that `backends.keys` describes."""

import numpy as np

from gpueval.backends.cpu import tiles
from gpueval.backends.cpu.compiling import Index, interpretable
from gpueval.backends.keys import key_dtype, top_key
from gpueval.backends.protocol import BadRows
from gpueval.columns.column import Rows

_INFINITY_BITS = {4: 0x7F80_0000, 8: 0x7FF0_0000_0000_0000}

ScoreBits = tuple[np.ndarray, np.uint64, np.uint64]


def score_bits(source: Rows, rows: tiles.Selection) -> ScoreBits:
    """Return the bits of the scores, the key of zero, and the bits of infinity (0 for integers)."""
    scores = tiles.scores(source.prediction, source.keep, rows).reshape(-1)
    infinity = _INFINITY_BITS[scores.itemsize] if scores.dtype.kind == "f" else 0
    bits = scores.view(key_dtype(source.prediction.type))
    return bits, np.uint64(top_key(scores.dtype)), np.uint64(infinity)


def keys_of(source: Rows, rows: tiles.Selection) -> np.ndarray:
    bits, top, infinity = score_bits(source, rows)
    keys = np.empty(len(bits), bits.dtype)
    if not write_keys(bits, top, infinity, keys):
        raise BadRows
    return keys


@interpretable(2, up_to=1 << 14)
def write_keys(bits: np.ndarray, top: int, infinity: int, keys: np.ndarray) -> bool:
    """Write the scores' keys, and return whether all the scores are finite."""
    key_type = keys.dtype.type
    zero, largest = key_type(top), key_type(0)
    if not infinity:
        for i in range(len(bits)):
            keys[i] = zero - bits[i]
        return True
    for i in range(len(bits)):
        magnitude = key_type(bits[i] & zero)
        keys[i] = zero + magnitude if bits[i] > zero else zero - magnitude
        largest = max(largest, magnitude)
    return bool(Index(largest) < infinity)

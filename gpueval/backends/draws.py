"""Defines how often the bootstrap draws each row in each resample, identically on both back ends.

Philox4x32-10, keyed by the seed, turns the counter (row's low half, row's high half, resample / 4, digit)
into a word for each of four resamples. A table of integers turns a word into a Poisson count, so no rounding
can differ. A row that stands for w rows is drawn Poisson(w) times: the sum of a Poisson(2^digit) count for
each binary digit of w. If the rows are in clusters, the number of a row's cluster takes the place of its own,
so that all the rows of a cluster are drawn equally often.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gpueval.columns.column import Column

BLOCK = 128  # the number of resamples that a warp takes side by side
MOST_DIGITS = 32  # the most binary digits that a frequency weight may have
_LAST_WORD = 2**32 - 1


class Draws(NamedTuple):
    """A range of bootstrap resamples, and how they are drawn."""

    seed: int
    first: int  # the number of the first resample; it and `resamples` are multiples of `BLOCK`
    resamples: int
    # The binary digits of the largest frequency weight, or 0 if weights multiply a Poisson(1) count instead.
    digits: int
    clusters: Column | None = None  # the number of each row's cluster, as contiguous int32


class PoissonTables(NamedTuple):
    """Tables that turn a random 32-bit word into a Poisson count.

    The count is the table's lowest count, plus the number of the table's words that are below the random one.
    """

    words: np.ndarray
    layout: np.ndarray  # a row per digit: where its table starts, its size (a power of two), its lowest count


@lru_cache(maxsize=2)
def poisson_tables(digits: int) -> PoissonTables:
    tables, lowest = zip(*(_table(1 << digit) for digit in range(max(digits, 1))))
    sizes = np.array([len(table) for table in tables])
    return PoissonTables(np.concatenate(tables), np.column_stack([sizes.cumsum() - sizes, sizes, lowest]))


def _table(mean: int) -> tuple[np.ndarray, int]:
    """Return the table for a Poisson distribution with this mean, and its lowest count."""
    reach = 8 * math.isqrt(mean) + 16  # the chances beyond are far below one word in 2^32
    counts = np.arange(max(mean - reach, 0), mean + reach)
    chances = np.cumprod(np.r_[1, mean / counts[1:]]).cumsum()
    ends = np.rint(chances / chances[-1] * 2**32).astype(np.int64) - 1
    inner = ends[(ends >= 0) & (ends < _LAST_WORD)]
    table = np.full(1 << len(inner).bit_length(), _LAST_WORD, np.uint32)
    table[: len(inner)] = inner
    return table, int(counts[0] + np.count_nonzero(ends < 0))

"""Plans a monotone map from keys to equally full buckets, which is the first stage of the sort.

The plan comes from a sample of the keys, and the sample affects only the speed. A window cuts a range of keys
into equally wide cells, and puts the keys outside that range in its first or last cell. A key's cell is the
sum of its cells in all windows, so a narrow window spreads out a cluster.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gpueval.backends.cpu.compiling import kernel, shift_right
from gpueval.backends.cpu.score_keys import keys_of
from gpueval.backends.keys import key_dtype
from gpueval.columns.column import Rows

_BUCKET_ROWS = 1 << 15  # a bucket and its spare copy fit in L2
_MOST_BUCKETS = 1024  # past this, the scatter's open cache lines and pages cost more than they save
_SAMPLES_PER_BUCKET = 32
_CELL_BITS = 15
_MOST_WINDOWS = 6  # each window costs a vectorised loop over the keys
_CROWDED_SHARE = 1 / 16


class Buckets(NamedTuple):
    windows: np.ndarray  # a row per window: its lowest key, log2 of a cell's width, and its last cell
    of_cell: np.ndarray  # each cell's bucket
    first_of_second_half: int  # no bucket has rows of both halves (see `backends.keys`)


def plan_buckets(source: Rows) -> Buckets:
    dtype = key_dtype(source.prediction.type)
    wanted = min(len(source) // _BUCKET_ROWS, _MOST_BUCKETS)
    if wanted < 2:
        return _halves(dtype)
    sampled = (_sample_positions()[: wanted * _SAMPLES_PER_BUCKET] * len(source)).astype(np.int64)
    keys = np.sort(keys_of(source, sampled))
    if not len(keys):
        return _halves(dtype)

    windows, spread, cells = _halves(dtype).windows, keys, np.empty(len(keys), np.uint32)
    trimmed = len(keys) // (2 * wanted)  # a few outliers must not widen every cell
    while True:
        windows = np.vstack([windows, _window_over(spread[trimmed : len(spread) - trimmed])])
        find_cells(keys, windows, cells)
        filled = np.bincount(cells, minlength=int(windows[:, 2].sum()) + 1)
        spread = _most_crowded(keys, cells, filled, max(_CROWDED_SHARE, 2 / wanted))
        if spread is None or len(windows) == _MOST_WINDOWS:
            break

    # Going by a cell's midpoint gives a crowded cell a bucket of its own.
    of_cell = (2 * filled.cumsum() - filled) * wanted // (2 * len(keys))
    find_cells(windows[0, :1] + dtype.type(1), windows, cells)
    of_cell[cells[0] :] += 1
    return Buckets(windows, of_cell.astype(np.uint16), int(of_cell[cells[0]]))


@lru_cache
def _halves(dtype: np.dtype) -> Buckets:
    """Return the plan that has one bucket for each half of the keys."""
    return Buckets(np.array([[np.iinfo(dtype).max // 2, 0, 1]], dtype), np.arange(2, dtype=np.uint16), 1)


def _window_over(keys: np.ndarray) -> np.ndarray:
    """Return a window over these sorted keys, with a spare cell at each end for the keys outside."""
    low, high = int(keys[0]), int(keys[-1])
    shift = max((high - low).bit_length() - _CELL_BITS, 0)
    low = max(low - (1 << shift), 0)
    return np.array([low, shift, ((high - low) >> shift) + 1], keys.dtype)


def _most_crowded(keys: np.ndarray, cells: np.ndarray, filled: np.ndarray, share: float) -> np.ndarray | None:
    """Return the sorted keys of the fullest cell that has more than its share and can be split."""
    crowded = (keys[cells == cell] for cell in np.flatnonzero(filled > share * len(keys)))
    return max((cell_keys for cell_keys in crowded if cell_keys[0] != cell_keys[-1]), key=len, default=None)


@lru_cache(maxsize=1)
def _sample_positions() -> np.ndarray:
    return np.random.default_rng(0).random(_MOST_BUCKETS * _SAMPLES_PER_BUCKET)


@kernel
def find_cells(keys: np.ndarray, windows: np.ndarray, cells: np.ndarray) -> None:
    key_type = keys.dtype.type
    for window in range(len(windows)):
        low, shift, last = windows[window, 0], windows[window, 1], windows[window, 2]
        for i in range(len(keys)):
            cell = min(shift_right(key_type(max(keys[i], low) - low), shift), last)
            cells[i] = cells[i] + cell if window else cell

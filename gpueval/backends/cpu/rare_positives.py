"""Ranks rows of which few are positive, without sorting the negatives.

Only the positives' scores are sorted. The other rows stream past them, and are counted at or between those
scores.
"""

import numpy as np

from gpueval.backends.cpu import tiles
from gpueval.backends.cpu.compiling import Index, kernel
from gpueval.backends.cpu.labels import all_others, positives
from gpueval.backends.cpu.score_keys import keys_of
from gpueval.backends.cpu.steps import TableRanking
from gpueval.backends.cpu.threads import cut, map_rows, rows_per_part
from gpueval.backends.keys import scores_of
from gpueval.backends.protocol import BadRows, OtherLabels
from gpueval.columns.column import Rows
from gpueval.tallies.ranking import StepTable

FEWEST_ROWS = 1 << 17  # below this, the sort is as quick
_LARGEST_SHARE = 0.01  # the sort wins from about 0.03 on
_MOST_POSITIVES = 1 << 18  # more would not stay in cache
_SAMPLED_RUNS, _RUN_ROWS = 16, 256
_TILE_ROWS = 1 << 17
_BLOCK_ROWS = 512
_CELLS_PER_SCORE = 8


def rank_rare_positives(source: Rows, positive: int) -> tuple[TableRanking, OtherLabels] | None:
    """Return a ranking with one step for the negatives between two positives, if that is the quicker."""
    size = len(source)
    if size < FEWEST_ROWS or source.weights is not None or _sampled_share(source, positive) > _LARGEST_SHARE:
        return None

    def find_positives(rows: slice) -> tuple[np.ndarray, OtherLabels]:
        flags, others = positives(source, rows, positive)
        found = np.flatnonzero(flags.view(bool))
        return rows.start + (
            found if source.keep is None else np.flatnonzero(source.keep.values[rows])[found]
        ), others

    numbers, others = zip(*map_rows(find_positives, size, _TILE_ROWS))
    if not 0 < sum(map(len, numbers)) <= min(2 * _LARGEST_SHARE * size, _MOST_POSITIVES):
        return None
    keys, ties = np.unique(keys_of(source, np.concatenate(numbers)), return_counts=True)

    # A table on the top bits of a key holds twice the number of earlier positives' keys, plus 1 if the cell
    # has any of its own.
    span = int(keys[-1] - keys[0])
    shift = max(span.bit_length() - (_CELLS_PER_SCORE * len(keys)).bit_length(), 0)
    filled = np.bincount(((keys - keys[0]) >> keys.dtype.type(shift)).astype(np.intp))
    cells = (2 * np.r_[0, filled.cumsum()] + np.r_[filled > 0, 0]).astype(np.uint32)

    def count_part(part: slice) -> np.ndarray:
        counts = np.zeros(2 * len(keys) + 1, np.uint32)
        for rows in cut(part.start, part.stop, tiles.TILE_ROWS):
            _count_around(keys_of(source, rows), keys, cells, np.uint64(shift), counts)
        return counts

    flagged = np.sum(
        map_rows(count_part, size, min(rows_per_part(size, _TILE_ROWS), 2**31)), axis=0, dtype=np.int64
    )
    gained = np.zeros_like(flagged)
    gained[1::2] = ties
    if (flagged < gained).any():  # the scores have changed since the positives were read
        raise BadRows
    is_step, score_type = flagged > 0, source.prediction.type
    # A step of negatives alone takes the score of its neighbour, so no search may return it as a threshold.
    thresholds = scores_of(keys, score_type)[np.minimum(np.arange(2 * len(keys) + 1) // 2, len(keys) - 1)]
    table = StepTable(thresholds[is_step], gained.cumsum()[is_step], (flagged - gained).cumsum()[is_step])
    return TableRanking(table, score_type), all_others(others)


def _sampled_share(source: Rows, positive: int) -> float:
    starts = np.linspace(0, len(source) - _RUN_ROWS, _SAMPLED_RUNS).astype(np.intp)
    labels = tiles.labels(source.truth, source.keep, np.add.outer(starts, np.arange(_RUN_ROWS)).ravel())
    return np.count_nonzero(labels == positive) / max(len(labels), 1)


@kernel
def _count_around(
    keys: np.ndarray, sorted_keys: np.ndarray, cells: np.ndarray, shift: int, counts: np.ndarray
) -> None:
    """Count a key that equals sorted key i in `counts[2i + 1]`, and one just below it in `counts[2i]`."""
    lowest, highest, last = sorted_keys[0], sorted_keys[-1], Index(len(sorted_keys) - 1)
    places, unsettled = np.empty(_BLOCK_ROWS, np.uint32), np.empty(_BLOCK_ROWS, np.uint32)
    # Each loop makes one dependent load for a row, so the loads of many rows are in flight at once.
    for start in range(0, len(keys), _BLOCK_ROWS):
        block, waiting = keys[start : start + _BLOCK_ROWS], Index(0)
        for i in range(len(block)):
            places[i] = Index(min(max(block[i], lowest), highest) - lowest) >> shift
        for i in range(len(block)):  # most cells hold no positive, and their rows need no search
            places[i], unsettled[waiting] = cells[places[i]], i
            waiting += Index(places[i] & 1)
        for i in unsettled[:waiting]:
            at, key = Index(places[i] >> 1), block[i]
            # Keys of later cells are higher, so two steps need no test for the end of the cell.
            at += Index(sorted_keys[at] < key) + Index(sorted_keys[min(at + Index(1), last)] < key)
            if at > last:
                at = last + Index(1)
            elif sorted_keys[at] < key:  # few cells are this full
                cell = Index(min(key, highest) - lowest) >> shift
                at += Index(np.searchsorted(sorted_keys[at : cells[cell + Index(1)] >> 1], key))
            places[i] = Index(2) * at + Index(sorted_keys[min(at, last)] == key)
        for i in range(len(block)):
            counts[places[i]] += 1

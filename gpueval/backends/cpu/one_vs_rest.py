"""Counts the pairs that each class wins against the rest, without sorting the matrix."""

import numpy as np

from gpueval.backends.cpu import tiles
from gpueval.backends.cpu.compiling import Index, interpretable
from gpueval.backends.cpu.score_keys import keys_of
from gpueval.backends.cpu.threads import cut, map_rows, map_tasks, rows_per_part
from gpueval.backends.protocol import PairsWon
from gpueval.columns.column import Column, Rows

_TILE_ROWS = 1 << 12
_TILE_COLUMNS = (
    32  # few enough that their classes' sorted scores stay in cache, and enough to fill cache lines
)
_SEARCHED_TOGETHER = 512


def count_pairs(source: Rows) -> PairsWon:
    source = tiles.on_host(source)
    truth, scores, _, keep = source.columns()

    def keys_in(values: np.ndarray) -> np.ndarray:
        column = Column(scores.name, values, scores.type)
        return keys_of(Rows(column, column), slice(None)).reshape(values.shape)

    def kept_in(rows: slice) -> np.ndarray | slice:
        return slice(None) if keep is None else keep.values[rows]

    def true_keys(rows: slice) -> tuple[np.ndarray, np.ndarray]:
        classes = tiles.labels(truth, keep, rows)
        return classes, keys_in(
            scores.values[rows][np.arange(rows.stop - rows.start)[kept_in(rows)], classes]
        )

    classes, keys = map(np.concatenate, zip(*map_rows(true_keys, len(source), _TILE_ROWS * 4)))
    positives = np.bincount(classes, minlength=scores.width)
    starts = np.r_[0, positives.cumsum()]
    # numpy sorts 16-bit integers by radix.
    by_class = keys[classes.astype(np.min_scalar_type(scores.width)).argsort(kind="stable")]
    map_tasks(lambda code: by_class[starts[code] : starts[code + 1]].sort(), range(scores.width))

    ties = _count_ties(by_class, starts)

    def count_part(part: slice) -> np.ndarray:
        won = np.zeros(scores.width, np.int64)
        for columns in cut(0, scores.width, _TILE_COLUMNS):
            for rows in cut(part.start, part.stop, _TILE_ROWS):
                cells = keys_in(scores.values[rows][:, columns][kept_in(rows)])
                _count_tile(cells, by_class, ties, starts[columns.start :], won[columns])
        return won

    # A class's own rows were counted too. Each pair of them has added 2, and each row with itself 1.
    parts = map_rows(count_part, len(source), rows_per_part(len(source), _TILE_ROWS))
    return PairsWon(positives, np.sum(parts, axis=0) - positives**2)


@interpretable(2)
def _count_ties(by_class: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Return, for each sorted key, how many of its class from there on are equal to it."""
    ties = np.ones(len(by_class), np.uint32)
    for code in range(len(starts) - 1):
        for at in range(starts[code + 1] - 2, starts[code] - 1, -1):
            ties[at] += ties[at + 1] * (by_class[at] == by_class[at + 1])
    return ties


@interpretable(20, size=lambda cells, *_: cells.size, up_to=1 << 13)
def _count_tile(
    cells: np.ndarray, by_class: np.ndarray, ties: np.ndarray, starts: np.ndarray, won: np.ndarray
) -> None:
    """For each cell, add 2 for each positive of its column that has a lower key, and 1 for each equal one.

    Many searches take each step together, so none waits for its own last load, and none branches.
    """
    keys, places = np.empty(_SEARCHED_TOGETHER, cells.dtype), np.empty(_SEARCHED_TOGETHER, np.uint32)
    for first in range(0, len(cells), _SEARCHED_TOGETHER):
        count = min(len(cells) - first, _SEARCHED_TOGETHER)
        for j in range(cells.shape[1]):
            positives, equals = by_class[starts[j] : starts[j + 1]], ties[starts[j] :]
            remaining, total = len(positives), 0
            if not remaining:
                continue
            for i in range(count):
                keys[i], places[i] = cells[Index(first + i), Index(j)], 0
            while remaining > 1:
                half = remaining >> 1
                probes = positives[half - 1 :]
                for i in range(count):
                    places[i] += np.uint32(half) * (probes[Index(places[i])] < keys[i])
                remaining -= half
            for i in range(count):
                at = Index(places[i])
                total += 2 * (np.int64(at) + (positives[at] < keys[i])) + np.int64(equals[at]) * (
                    positives[at] == keys[i]
                )
            won[j] += total

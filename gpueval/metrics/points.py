"""Turns a table of steps into a curve's arrays, in pieces that stay in cache and run on all threads."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpueval.backends.cpu.threads import cut, map_tasks
from gpueval.formulas import count_ratios
from gpueval.formulas.count_ratios import Counts, Fraction
from gpueval.tallies.ranking import StepTable

_PIECE_STEPS = 1 << 15

# Takes the tp and fp of consecutive steps, and returns whether to keep each step but the first and the last.
Keep = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Steps(NamedTuple):
    """Some steps of a table. `last` has the counts at the table's end, where all rows are flagged."""

    thresholds: np.ndarray
    counts: Counts[np.ndarray]
    last: Counts[float]

    def rate(self, fraction: Fraction) -> np.ndarray:
        return count_ratios.along_curve(fraction, self.counts, self.last)


def bends(tp: np.ndarray, fp: np.ndarray) -> np.ndarray:
    rises, runs = np.diff(tp), np.diff(fp)
    return np.asarray((rises[1:] != rises[:-1]) | (runs[1:] != runs[:-1]))


def changes_recall(tp: np.ndarray, fp: np.ndarray) -> np.ndarray:
    return np.asarray(tp[2:] != tp[:-2])


def points(
    table: StepTable,
    coordinates: Callable[[Steps], tuple[np.ndarray, ...]],
    keep: Keep | None,
    first: tuple[float | np.generic, ...],
) -> list[np.ndarray]:
    """Return an array per coordinate. Each starts with its value in `first`, and takes that value's type."""
    _, tp, fp = table
    pieces = cut(0, len(tp), _PIECE_STEPS)
    positives, negatives = float(tp[-1]), float(fp[-1])

    def kept_in(piece: slice) -> np.ndarray:
        assert keep is not None
        around = slice(max(piece.start - 1, 0), piece.stop + 1)
        flags = np.ones(piece.stop - piece.start, bool)
        inner = keep(tp[around], fp[around])
        start = 1 if piece.start == 0 else 0  # the table's first and last steps are always kept
        flags[start : start + len(inner)] = inner
        return flags

    masks = map_tasks(kept_in, pieces) if keep else None
    sizes = (
        [np.count_nonzero(mask) for mask in masks]
        if masks
        else [piece.stop - piece.start for piece in pieces]
    )
    starts = np.cumsum([1, *sizes]).tolist()
    columns = [np.empty(starts[-1], np.result_type(value)) for value in first]
    for column, value in zip(columns, first):
        column[0] = value

    def write(index: int) -> None:
        chosen = np.flatnonzero(masks[index]) if masks else slice(None)
        scores, hits, false_alarms = (values[pieces[index]][chosen] for values in table)
        hits, false_alarms = hits.astype(float, copy=False), false_alarms.astype(float, copy=False)
        counts = Counts(hits, false_alarms, positives - hits, negatives - false_alarms)
        steps = Steps(scores, counts, last=Counts(positives, negatives, 0, 0))
        for column, values in zip(columns, coordinates(steps)):
            column[starts[index] : starts[index + 1]] = values

    map_tasks(write, range(len(pieces)))
    return columns

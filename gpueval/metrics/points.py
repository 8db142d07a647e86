"""Turns a table of steps into a curve's arrays, in pieces that stay in cache and run on all threads."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpueval.backends.cpu.threads import cut, map_tasks
from gpueval.formulas import count_ratios
from gpueval.formulas.count_ratios import Counts, Fraction
from gpueval.tallies.ranking import StepTable

_PIECE_STEPS = 1 << 15

# Of consecutive steps' tp and fp: which to keep, apart from the first and the last.
Keep = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Steps(NamedTuple):
    thresholds: np.ndarray
    counts: Counts
    last: Counts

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
    first: tuple[Any, ...],
) -> list[np.ndarray]:
    """An array per coordinate, which starts with that of `first` and has its type."""
    _, tp, fp = table
    pieces, positives, negatives = cut(0, len(tp), _PIECE_STEPS), float(tp[-1]), float(fp[-1])

    def kept_in(piece: slice) -> np.ndarray:
        assert keep is not None
        around, flags = (
            slice(max(piece.start - 1, 0), piece.stop + 1),
            np.ones(piece.stop - piece.start, bool),
        )
        inner = keep(tp[around], fp[around])
        flags[piece.start == 0 :][: len(inner)] = inner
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
        scores, flagged, wrongly = (values[pieces[index]][chosen] for values in table)
        flagged, wrongly = flagged.astype(float, copy=False), wrongly.astype(float, copy=False)
        counts = Counts(flagged, wrongly, positives - flagged, negatives - wrongly)
        for column, values in zip(
            columns, coordinates(Steps(scores, counts, Counts(positives, negatives, 0, 0)))
        ):
            column[starts[index] : starts[index + 1]] = values

    map_tasks(write, range(len(pieces)))
    return columns

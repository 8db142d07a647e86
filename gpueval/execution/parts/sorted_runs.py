"""A part's rows in sorted order, and the ranges of scores that all such runs are cut into."""

from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from gpueval import passes
from gpueval.backends.cpu.threads import cut, map_tasks
from gpueval.backends.keys import scores_of
from gpueval.backends.protocol import Backend, OtherLabels
from gpueval.columns.column import Column, Rows
from gpueval.columns.number_types import NumberType
from gpueval.disk import Spilled, SpillFile

_SAMPLES_PER_RUN = 512
_UNPACKED_ROWS = 1 << 16  # their temporaries stay in L2


class Run(NamedTuple):
    """One part's sorted rows, packed as `backends.keys` describes. An array may be spilled, or None."""

    rows: Any
    weights: Any
    carried: Any
    first_half: int
    carries_segments: bool

    def spilled_to(self, spill: SpillFile) -> "Run":
        return Run._make([*(None if array is None else spill.put(array) for array in self[:3]), *self[3:]])


class RunSummary(NamedTuple):
    """What the choice of ranges needs to know of a run."""

    others: OtherLabels
    positives: int | float
    negatives: int | float
    keys: np.ndarray  # evenly spaced samples
    rows: int


class KeyRange(NamedTuple):
    """A range of scores, by their keys. It includes both ends, which lie in the same half."""

    low: int
    high: int


def sort_part(backend: Backend, rows: Rows, positive: int, carried: Column | None) -> tuple[Run, RunSummary]:
    ranking, others = passes.rank(backend, rows, positive, carried)
    run = Run._make([*ranking.sorted_rows(), carried is not None and carried.type.kind != "f"])
    count, samples = len(run.rows), min(len(run.rows), _SAMPLES_PER_RUN)
    # With one offset for all, runs that are alike would all be sampled at the same scores.
    offset = np.random.default_rng(int(run.rows[:: count // 8 + 1].sum())).random()
    places = np.minimum((np.arange(samples) + offset) * count / max(samples, 1), count - 1).astype(np.int64)
    keys = run.rows[places] >> 1 | (places >= run.first_half).astype(run.rows.dtype) << _top_bit(
        run.rows.dtype
    )
    return run, RunSummary(others, ranking.positives, ranking.negatives, keys, count)


def _top_bit(dtype: np.dtype) -> int:
    return 8 * dtype.itemsize - 1


def plan_ranges(summaries: list[RunSummary], most_rows: int) -> list[KeyRange]:
    """Return ranges with about half to all of `most_rows`. A score that has more gets a range of its own."""
    keys, of_sample = np.unique(np.concatenate([run.keys for run in summaries]), return_inverse=True)
    shares = np.concatenate([np.full(len(run.keys), run.rows / max(len(run.keys), 1)) for run in summaries])
    rows, half = np.bincount(of_sample, shares, len(keys)), 1 << _top_bit(keys.dtype)
    crowded = keys[rows > most_rows / 4].tolist()
    starts = keys[np.diff(rows.cumsum() // (most_rows * 0.7), prepend=0) > 0].tolist()
    edges = sorted({0, half, 2 * half, *starts, *crowded, *(key + 1 for key in crowded)})
    return [KeyRange(low, stop - 1) for low, stop in pairwise(edges)]


def _mapped(values: Any) -> Any:
    return values.mapped() if isinstance(values, Spilled) else values


def cut_out(run: Run, keys: KeyRange) -> Run:
    """Return a copy of the run's rows in that range. A range of a single score has its rows merged."""
    rows, weights, carried = map(_mapped, run[:3])
    is_second, low = divmod(keys.low, 1 << _top_bit(rows.dtype))
    first = run.first_half * is_second
    half = rows[first:] if is_second else rows[: run.first_half]
    start = first + int(np.searchsorted(half, rows.dtype.type(2 * low)))
    stop = first + int(np.searchsorted(half, rows.dtype.type(2 * (low + keys.high - keys.low) + 1), "right"))
    piece = Run._make(
        [
            *(None if array is None else array[start:stop].copy() for array in (rows, weights, carried)),
            *run[3:],
        ]
    )
    return _merged(piece, 2 * low) if keys.low == keys.high else piece


def _merged(run: Run, negative_row: int) -> Run:
    """Return one weighted row for each class and segment, in place of rows that all have the same score."""
    cells = (run.rows & 1).astype(np.intp)
    if run.carries_segments:
        cells += 2 * run.carried.astype(np.intp)
    occurring = np.flatnonzero(counts := np.bincount(cells))

    def totals(values: np.ndarray) -> np.ndarray:  # pairwise, where bincount would add one row at a time
        ordered = values[cells.astype(np.min_scalar_type(len(counts))).argsort(kind="stable")]
        return np.add.reduceat(ordered, (counts.cumsum() - counts)[occurring]) if len(values) else values

    carried = occurring // 2 if run.carries_segments else None if run.carried is None else totals(run.carried)
    weights = counts[occurring].astype(float) if run.weights is None else totals(run.weights)
    rows = (occurring & 1).astype(run.rows.dtype) | run.rows.dtype.type(negative_row)
    return run._replace(rows=rows, weights=weights, carried=carried)


def unpacked(pieces: list[Run], keys: KeyRange, scores: NumberType | None) -> tuple[Rows, Column | None]:
    """Return the rows of one range, and what they carry. Without `scores`, the truth stands in for those."""
    first, count = pieces[0], sum(len(piece.rows) for piece in pieces)
    flags = np.empty(count, np.uint8)
    values = flags if scores is None else np.empty(count, scores.readable)
    top = first.rows.dtype.type(keys.low & 1 << _top_bit(first.rows.dtype))

    def unpack(task: tuple[np.ndarray, int]) -> None:
        rows, start = task
        np.bitwise_and(rows, 1, out=flags[start : start + len(rows)], casting="unsafe")
        if scores is not None:
            values[start : start + len(rows)] = scores_of(rows >> 1 | top, scores)

    starts = accumulate((len(piece.rows) for piece in pieces), initial=0)
    map_tasks(
        unpack,
        [
            (piece.rows[tile], start + tile.start)
            for piece, start in zip(pieces, starts)
            for tile in cut(0, len(piece.rows), _UNPACKED_ROWS)
        ],
    )

    def joined(field: str, dtype: type) -> Column | None:
        parts = [getattr(piece, field) for piece in pieces]
        return (
            None
            if parts[0] is None
            else Column.of(field, np.concatenate(parts, dtype=dtype, casting="unsafe"))
        )

    rows = Rows(Column.of("truth", flags), Column.of("scores", values), joined("weights", float))
    return rows, joined("carried", np.int32 if first.carries_segments else float)

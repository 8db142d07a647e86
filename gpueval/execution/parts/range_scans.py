"""The work on one range of scores, wherever it runs."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpueval import passes
from gpueval.backends.protocol import Backend
from gpueval.backends.spans import Surroundings
from gpueval.columns.column import Rows
from gpueval.columns.number_types import NumberType
from gpueval.execution.parts.sorted_runs import KeyRange, Run, unpacked
from gpueval.formulas.programs import Candidate, Program
from gpueval.tallies.ranking import StepTable


def count_range(keys: KeyRange, segments: int, backend: Backend, pieces: list[Run]) -> np.ndarray:
    """Rows of positives, negatives and changes in cost, with a column per segment."""
    (rows, carried), totals = unpacked(pieces, keys, None), np.zeros((3, segments))
    cells = rows.truth
    if carried is not None and pieces[0].carries_segments:
        cells = passes.cross(backend, Rows(carried, rows.truth), 2, None)
    elif carried is not None:
        totals[2] = carried.values.sum()
    margins: Any = passes.histogram(backend, rows.with_columns(cells, cells), 0, 2 * segments, False)
    totals[1::-1] = margins[0].reshape(segments, 2).T
    return totals


class Range(NamedTuple):
    keys: KeyRange
    before: np.ndarray  # as `count_range`
    after: np.ndarray

    def scan(self, scores: NumberType, read: Callable[..., Any], backend: Backend, pieces: list[Run]) -> Any:
        """`read(the ranking, a function that gives it by segment)`."""
        rows, carried = unpacked(pieces, self.keys, scores)
        ranking = passes.rank(backend, rows, 1, carried).ranking
        del rows, carried, pieces[:]

        def by_segment() -> Any:
            return ranking.by_segment(self.before.shape[1], None).within(
                Surroundings(*self.before, *self.after[:2])
            )

        return read(
            ranking.within(Surroundings(*self.before.sum(axis=1), *self.after[:2].sum(axis=1))), by_segment
        )


def totals_of(ranking: Any) -> np.ndarray:
    return np.array([ranking.positives, ranking.negatives], float)


def read_sums(
    with_segments: bool, ranking: Any, by_segment: Callable[[], Any]
) -> list[tuple[np.ndarray, Any]]:
    return [(totals_of(one), one.sums()) for one in ([ranking, by_segment()] if with_segments else [ranking])]


def read_area_until(fp_limit: Any, ranking: Any, by_segment: Callable[[], Any]) -> tuple[np.ndarray, Any]:
    own = by_segment() if np.ndim(fp_limit) else ranking
    return totals_of(own), own.twice_area_until(fp_limit)


def read_search(program: Program, ranking: Any, _: Any) -> tuple[np.ndarray, Candidate | None]:
    return totals_of(ranking), ranking.search(program)


def read_table(ranking: Any, _: Any) -> tuple[np.ndarray, StepTable]:
    return totals_of(ranking), ranking.table()


def read_tables(read: Callable[[StepTable], Any], ranking: Any, _: Any) -> list[Any]:
    return ranking.map_tables(read)


def read_counts_at(lowest: np.generic, ranking: Any, _: Any) -> tuple[np.ndarray, Any]:
    thresholds, tp, fp = ranking.table()
    steps = np.count_nonzero(thresholds >= lowest)
    return totals_of(ranking), steps and (tp[steps - 1], fp[steps - 1])

"""The work on one range of scores, wherever it runs."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from gpueval import passes
from gpueval.backends.protocol import Backend
from gpueval.backends.spans import Surroundings
from gpueval.columns.column import Rows
from gpueval.columns.number_types import NumberType
from gpueval.execution.parts.sorted_runs import KeyRange, Run, unpacked
from gpueval.formulas.programs import Candidate, Candidates, Program
from gpueval.tallies.ranking import RankedRows, Ranking, RankScalars, RankSums, SegmentScalars, StepTable
from gpueval.type_names import Values

Result = TypeVar("Result")


def count_range(keys: KeyRange, segments: int, backend: Backend, pieces: list[Run]) -> np.ndarray:
    """Return a range's positives, negatives and changes in cost as three rows, with a column per segment."""
    rows, carried = unpacked(pieces, keys, None)
    totals, cells = np.zeros((3, segments)), rows.truth
    if carried is not None and pieces[0].carries_segments:
        cells = passes.cross(backend, Rows(carried, rows.truth), 2, None)
    elif carried is not None:
        totals[2] = carried.values.sum()
    margins = passes.histogram(backend, rows.with_columns(cells, cells), 0, 2 * segments, False)
    assert margins is not None
    totals[1::-1] = margins[0].reshape(segments, 2).T
    return totals


class Range(NamedTuple):
    """A range of scores, with the totals of the higher and the lower scores as `count_range` gives them."""

    keys: KeyRange
    before: np.ndarray
    after: np.ndarray

    def scan(
        self, scores: NumberType, read: "Callable[[SortedRange], Result]", backend: Backend, pieces: list[Run]
    ) -> Result:
        """Sort the range's rows, and return what `read` makes of them."""
        rows, carried = unpacked(pieces, self.keys, scores)
        ranking = passes.rank(backend, rows, 1, carried).ranking
        del rows, carried, pieces[:]  # reading needs room too
        return read(SortedRange(ranking, self.before, self.after))


class SortedRange(NamedTuple):
    """A range's sorted rows. Its rankings count as the ranking of all rows would at the same scores."""

    alone: RankedRows
    before: np.ndarray
    after: np.ndarray

    def of_all_rows(self) -> Ranking:
        return self.alone.within(Surroundings(*self.before.sum(axis=1), *self.after[:2].sum(axis=1)))

    def by_segment(self) -> SegmentScalars:
        return self.alone.by_segment(self.before.shape[1], None).within(
            Surroundings(*self.before, *self.after[:2])
        )


def totals_of(ranking: RankScalars) -> np.ndarray:
    """Each reader below returns these too, since every range rounds the totals in its own way."""
    return np.array([ranking.positives, ranking.negatives], float)


def read_sums(with_segments: bool, scores: SortedRange) -> list[tuple[np.ndarray, RankSums]]:
    levels: list[RankScalars] = [scores.of_all_rows()]
    if with_segments:
        levels.append(scores.by_segment())
    return [(totals_of(ranking), ranking.sums()) for ranking in levels]


def read_area_until(fp_limit: Values, scores: SortedRange) -> tuple[np.ndarray, Values]:
    ranking: RankScalars = scores.by_segment() if np.ndim(fp_limit) else scores.of_all_rows()
    return totals_of(ranking), ranking.twice_area_until(fp_limit)


def read_search(program: Program, scores: SortedRange) -> tuple[np.ndarray, Candidate | None]:
    return totals_of(ranking := scores.of_all_rows()), ranking.search(program)


def read_search_by_segment(program: Program, scores: SortedRange) -> tuple[np.ndarray, Candidates]:
    return totals_of(ranking := scores.by_segment()), ranking.search(program)


def read_table(scores: SortedRange) -> tuple[np.ndarray, StepTable]:
    return totals_of(ranking := scores.of_all_rows()), ranking.table()


def read_tables(read: Callable[[StepTable], Result], scores: SortedRange) -> list[Result]:
    return scores.of_all_rows().map_tables(read)


def read_counts_at(lowest: np.generic, scores: SortedRange) -> tuple[np.ndarray, tuple[float, float] | None]:
    """The counts are None if the range has no score as high as `lowest`."""
    totals, (thresholds, tp, fp) = read_table(scores)
    steps = np.count_nonzero(thresholds >= lowest)
    return totals, (tp[steps - 1], fp[steps - 1]) if steps else None

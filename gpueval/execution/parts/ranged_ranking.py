"""A ranking that is never whole: each range of scores is sorted and scanned from the counts above it."""

from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import Generic, TypeVar

import numpy as np

from gpueval.backends.cuda.failures import NoRoom, needing_room
from gpueval.backends.keys import key_of
from gpueval.columns.column import Column
from gpueval.columns.number_types import NumberType
from gpueval.exceptions import InputError
from gpueval.execution.parts import range_scans
from gpueval.execution.parts.range_scans import Range, SortedRange, totals_of
from gpueval.execution.parts.runners import FEWEST_PART_ROWS, Runner
from gpueval.execution.parts.sorted_runs import RunSummary, plan_ranges
from gpueval.formulas.programs import Candidate, Candidates, Program, best_index
from gpueval.progress import showing_progress
from gpueval.settings import memory_limit
from gpueval.tallies.ranking import Ranking, RankSums, StepTable
from gpueval.tallies.tally import unit_scale
from gpueval.type_names import Values
from gpueval.wording import Option

Result = TypeVar("Result")
Combined = TypeVar("Combined")
Total = TypeVar("Total", float, np.ndarray)

_FEWEST_REMOTE_RANGES = 4  # so that no worker is given every score
_ALL_ROWS, _BY_SEGMENT = 0, 1


class _Scalars(Generic[Total]):
    """The `RankScalars` of all rows, or those by segment."""

    def __init__(self, whole: "RangedRanking", level: int, positives: Total, negatives: Total) -> None:
        self._whole, self._level = whole, level
        self.positives: Total = positives
        self.negatives: Total = negatives

    def ratios_to(self, totals: np.ndarray) -> np.ndarray:
        """Return the factors for a range's sums. Its totals round in their own way, and so may its scales."""
        return unit_scale(totals_of(self)) / unit_scale(totals)

    def sums(self) -> RankSums:
        return self._whole.all_sums()[self._level]

    def twice_pairs_won(self) -> None:
        return None

    def twice_area_until(self, fp_limit: Total) -> Total:
        def starts_below_limit(scores: Range) -> bool:
            fp = scores.before[1] if self._level == _BY_SEGMENT else scores.before[1].sum()
            return bool(np.any(fp < fp_limit))

        areas = self._whole.scanned(partial(range_scans.read_area_until, fp_limit), list, starts_below_limit)
        return sum((area * self.ratios_to(totals).prod(axis=0) for totals, area in areas), 0 * fp_limit)


class _SegmentScalars(_Scalars[np.ndarray]):
    def search(self, program: Program) -> Candidates:
        def snapped(result: tuple[np.ndarray, Candidates]) -> Candidates:
            totals, best = result
            tp, fp = map(_snapped, (best.tp, best.fp), totals, totals_of(self))
            return best._replace(tp=tp, fp=fp)

        def combine(results: Iterator[tuple[np.ndarray, Candidates]]) -> Candidates:
            zeros = np.zeros(len(self.positives))
            none = Candidates(
                zeros + np.nan, zeros, zeros.astype(self._whole.score_type.readable), zeros, zeros
            )
            return reduce(Candidates.or_better, map(snapped, results), none)

        return self._whole.scanned(partial(range_scans.read_search_by_segment, program), combine)


def _snapped(counts: Values, of_range: Values, of_whole: Values) -> np.ndarray:
    """Return a range's counts, where one that has reached the range's total is the whole's exactly."""
    return np.where(counts >= of_range, of_whole, np.minimum(counts, of_whole))


class RangedRanking:
    """A `Ranking` of sorted runs that wait in memory, on disk or on a cluster."""

    def __init__(
        self, runner: Runner, runs: list[tuple[object, RunSummary]], score_type: NumberType, most_rows: int
    ) -> None:
        self._runner, self.score_type = runner, score_type
        self._runs = [handle for handle, _ in runs]
        self._summaries = [summary for _, summary in runs]
        if runner.is_remote:
            rows = sum(summary.rows for summary in self._summaries)
            most_rows = min(most_rows, max(rows // _FEWEST_REMOTE_RANGES, 1))
        self._most_rows = most_rows
        self.positives = sum(summary.positives for summary in self._summaries)
        self.negatives = sum(summary.negatives for summary in self._summaries)
        self._segments, self._has_segments = 1, False
        self._ranges: list[Range] | None = None
        self._sums: list[RankSums] | None = None

    def _planned(self) -> list[Range]:
        """Return the ranges that have rows. The first call chooses them and counts their rows."""
        if self._ranges is None:
            ranges = plan_ranges(self._summaries, self._most_rows)
            tasks = [(keys, partial(range_scans.count_range, keys, self._segments)) for keys in ranges]
            totals = np.array(list(self._runner.map_ranges(self._runs, tasks)))
            before, after = np.zeros((2, *totals.shape))
            before[1:], after[:-1] = totals[:-1].cumsum(axis=0), totals[:0:-1].cumsum(axis=0)[::-1]
            self._ranges = [
                Range(keys, before[at], after[at]) for at, keys in enumerate(ranges) if totals[at, :2].any()
            ]
            self._segment_totals = totals.sum(axis=0)[:2]
        return self._ranges

    def _retried(self, work: Callable[[], Result]) -> Result:
        """Do the work, and do it again with narrower ranges for as long as a card has no room."""
        with needing_room():
            while True:
                try:
                    with showing_progress("Ranking"):
                        return work()
                except (MemoryError, NoRoom):
                    if self._runner.name == "cpu" or self._most_rows <= FEWEST_PART_ROWS:
                        raise
                self._most_rows, self._ranges = self._most_rows // 4, None

    def scanned(
        self,
        read: Callable[[SortedRange], Result],
        combine: Callable[[Iterator[Result]], Combined],
        wanted: Callable[[Range], bool] = lambda _: True,
    ) -> Combined:
        """Sort and read each wanted range, from the highest scores down, and combine the results."""

        def scan() -> Combined:
            ranges = filter(wanted, self._planned())
            tasks = [(scores.keys, partial(scores.scan, self.score_type, read)) for scores in ranges]
            return combine(self._runner.map_ranges(self._runs, tasks))

        return self._retried(scan)

    def _levels(self) -> list[_Scalars]:
        levels: list[_Scalars] = [_Scalars(self, _ALL_ROWS, self.positives, self.negatives)]
        if self._has_segments:
            levels.append(_Scalars(self, _BY_SEGMENT, *self._segment_totals))
        return levels

    def all_sums(self) -> list[RankSums]:
        """Return the sums of all rows and any by segment, which come from the same sorts."""

        def combine(results: Iterator[list[tuple[np.ndarray, RankSums]]]) -> list[RankSums]:
            levels = self._levels()
            totals = [np.zeros((3, *np.shape(level.positives))) for level in levels]
            for of_range in results:
                for level, total, (counts, (area, precision, gap)) in zip(levels, totals, of_range):
                    tp_ratio, fp_ratio = level.ratios_to(counts)
                    total[:2] += area * tp_ratio * fp_ratio, precision * tp_ratio
                    total[2] = np.maximum(total[2], gap * tp_ratio * fp_ratio)
            return [RankSums(*totals[0].tolist()), *(RankSums(*total) for total in totals[1:])]

        if self._sums is None:
            self._sums = self.scanned(partial(range_scans.read_sums, self._has_segments), combine)
        return self._sums

    def sums(self) -> RankSums:
        return self.all_sums()[_ALL_ROWS]

    def twice_pairs_won(self) -> None:
        return None

    def twice_area_until(self, fp_limit: float) -> float:
        return float(self._levels()[_ALL_ROWS].twice_area_until(fp_limit))

    def by_segment(self, segments: int, codes: Column | None) -> _SegmentScalars:
        self._segments, self._has_segments = segments, True
        self._ranges = self._sums = None
        self._retried(self._planned)
        return _SegmentScalars(self, _BY_SEGMENT, *self._segment_totals)

    def _snapped(self, totals: np.ndarray, tp: Values, fp: Values) -> list[np.ndarray]:
        return [
            _snapped(counts, of_range, total).astype(type(total))
            for counts, of_range, total in zip((tp, fp), totals, (self.positives, self.negatives))
        ]

    def search(self, program: Program) -> Candidate | None:
        results = self.scanned(partial(range_scans.read_search, program), list)
        found = [(totals, candidate) for totals, candidate in results if candidate is not None]
        if not found:
            return None
        totals, best = found[best_index(*np.array([candidate[:2] for _, candidate in found]).T) or 0]
        tp, fp = self._snapped(totals, best.tp, best.fp)
        return best._replace(tp=tp.item(), fp=fp.item())

    def _whole_table(self) -> StepTable:
        def combine(results: Iterator[tuple[np.ndarray, StepTable]]) -> StepTable:
            nothing, size = np.empty(0), 0
            tables = [
                (nothing.astype(self.score_type.readable), *self._snapped(np.zeros(2), nothing, nothing))
            ]
            for totals, (thresholds, tp, fp) in results:
                tables.append((thresholds, *self._snapped(totals, tp, fp)))
                size += 2 * sum(column.nbytes for column in tables[-1])
                if (limit := memory_limit()) and size > limit:
                    raise InputError(
                        "the table of every distinct score, which curves, sums of sweeps and saving need, "
                        "does not fit in ",
                        Option("memory_limit"),
                    )
            thresholds, tp, fp = map(np.concatenate, zip(*tables))
            return StepTable(thresholds, np.maximum.accumulate(tp, out=tp), np.maximum.accumulate(fp, out=fp))

        return self.scanned(range_scans.read_table, combine)

    def table(self) -> StepTable:
        if self._runner.is_remote:
            raise InputError(
                "curves, and a function as the objective, need every distinct score in one place; "
                "on a cluster only sweep gathers them"
            )
        return self._whole_table()

    def map_tables(self, read: Callable[[StepTable], Result]) -> list[Result]:
        by_range = self.scanned(partial(range_scans.read_tables, read), list)
        return [result for of_range in by_range for result in of_range]

    def counts_at(self, lowest: np.generic) -> tuple[float, float]:
        """Return the tp and fp from this score up.

        Only the last two ranges that start at or above it are sorted: the last may have no score as high.
        """
        key = key_of(lowest, self.score_type)
        starts = [
            0,
            0,
            *(scores.keys.low for scores in self._retried(self._planned) if scores.keys.low <= key),
        ]
        results = self.scanned(
            partial(range_scans.read_counts_at, lowest),
            list,
            lambda scores: scores.keys.low <= key and scores.keys.high >= starts[-2],
        )
        for totals, counts in reversed(results):
            if counts:
                tp, fp = self._snapped(totals, *counts)
                return tp.item(), fp.item()
        return 0, 0

    def gathered(self) -> Ranking:
        """Return a ranking that outlives the cluster, for a `Sweep` that is handed out."""
        from gpueval.backends.cpu.steps import TableRanking

        return TableRanking(self._whole_table(), self.score_type) if self._runner.is_remote else self

    def score_reaching(self, weight: float) -> float:
        return self.table().score_reaching(weight)

    def joined(self, other: Ranking) -> Ranking:
        from gpueval.backends.cpu.steps import merge_rankings

        return merge_rankings(self, other)

"""A ranking that is never whole: each range of scores is sorted and scanned from the counts above it."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from gpueval.backends.cuda.failures import NoRoom, needing_room
from gpueval.backends.keys import key_of
from gpueval.columns.column import Column
from gpueval.columns.number_types import NumberType
from gpueval.exceptions import InputError
from gpueval.execution.parts.range_scans import (
    Range,
    count_range,
    read_area_until,
    read_counts_at,
    read_search,
    read_sums,
    read_table,
    read_tables,
    totals_of,
)
from gpueval.execution.parts.runners import FEWEST_PART_ROWS, Runner
from gpueval.execution.parts.sorted_runs import RunSummary, plan_ranges
from gpueval.formulas.programs import Candidate, Program, best_index
from gpueval.progress import showing_progress
from gpueval.settings import memory_limit
from gpueval.tallies.ranking import Ranking, RankSums, StepTable
from gpueval.tallies.tally import unit_scale

_FEWEST_REMOTE_RANGES = 4  # so that no worker is given every score


class _Scalars:
    """Of all rows or by segment. A range's totals are rounded its own way, and so may have another scale."""

    positives: Any
    negatives: Any

    def __init__(self, whole: "RangedRanking", level: int) -> None:
        self._whole, self._level = whole, level

    def _ratios(self, totals: np.ndarray) -> np.ndarray:
        return unit_scale(totals_of(self)) / unit_scale(totals)

    def sums(self) -> RankSums:
        return self._whole.all_sums()[self._level]

    def twice_pairs_won(self) -> None:
        return None

    def twice_area_until(self, fp_limit: Any) -> Any:
        def reaches(one: Range) -> bool:
            return bool(np.any((one.before[1] if self._level else one.before[1].sum()) < fp_limit))

        areas = self._whole.scanned(partial(read_area_until, fp_limit), reaches)
        return sum((area * self._ratios(totals).prod(axis=0) for totals, area in areas), 0 * fp_limit)


class RangedRanking:
    def __init__(
        self, runner: Runner, runs: list[tuple[Any, RunSummary]], score_type: NumberType, most_rows: int
    ) -> None:
        self._runner, self.score_type = runner, score_type
        self._runs, self._outlines = map(list, zip(*runs))
        rows = sum(one.rows for one in self._outlines)
        self._most_rows = (
            min(most_rows, max(rows // _FEWEST_REMOTE_RANGES, 1)) if runner.is_remote else most_rows
        )
        self.positives, self.negatives = (sum(one[side] for one in self._outlines) for side in (1, 2))
        self._segments, self._by_segment = 1, False
        self._ranges: list[Range] | None = None
        self._sums: list[RankSums] | None = None

    def _planned(self) -> list[Range]:
        if self._ranges is None:
            ranges = plan_ranges(self._outlines, self._most_rows)
            tasks = [(keys, partial(count_range, keys, self._segments)) for keys in ranges]
            totals = np.array(list(self._runner.map_ranges(self._runs, tasks)))
            before, after = np.zeros((2, *totals.shape))
            before[1:], after[:-1] = totals[:-1].cumsum(axis=0), totals[:0:-1].cumsum(axis=0)[::-1]
            self._ranges = [
                Range._make(one) for *one, own in zip(ranges, before, after, totals) if own[:2].any()
            ]
            self._segment_totals = totals.sum(axis=0)[:2]
        return self._ranges

    @needing_room()
    def _retried(self, work: Callable[[], Any]) -> Any:
        """With narrower ranges while a card has no room."""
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
        read: Callable[..., Any],
        wanted: Callable[[Range], bool] = lambda _: True,
        combine: Callable[[Iterator[Any]], Any] = list,
    ) -> Any:
        def scan() -> Any:
            tasks = [
                (one.keys, partial(one.scan, self.score_type, read)) for one in self._planned() if wanted(one)
            ]
            return combine(self._runner.map_ranges(self._runs, tasks))

        return self._retried(scan)

    def _levels(self) -> list[_Scalars]:
        levels = [_Scalars(self, level) for level in range(1 + self._by_segment)]
        levels[0].positives, levels[0].negatives = self.positives, self.negatives
        if self._by_segment:
            levels[1].positives, levels[1].negatives = self._segment_totals
        return levels

    def all_sums(self) -> list[RankSums]:
        """Of all rows and by segment, from the same sorts."""

        def combine(results: Iterator[Any]) -> list[RankSums]:
            levels = self._levels()
            totals = [np.zeros((3, *np.shape(level.positives))) for level in levels]
            for of_range in results:
                for level, total, (counts, (area, precision, gap)) in zip(levels, totals, of_range):
                    tp_ratio, fp_ratio = level._ratios(counts)
                    total[:2] += area * tp_ratio * fp_ratio, precision * tp_ratio
                    total[2] = np.maximum(total[2], gap * tp_ratio * fp_ratio)
            return [RankSums(*totals[0].tolist()), *(RankSums(*total) for total in totals[1:])]

        if self._sums is None:
            self._sums = self.scanned(partial(read_sums, self._by_segment), combine=combine)
        return self._sums

    def sums(self) -> RankSums:
        return self.all_sums()[0]

    def twice_pairs_won(self) -> None:
        return None

    def twice_area_until(self, fp_limit: float) -> float:
        return float(self._levels()[0].twice_area_until(fp_limit))

    def by_segment(self, segments: int, codes: Column | None) -> _Scalars:
        self._segments, self._by_segment, self._ranges, self._sums = segments, True, None, None
        self._retried(self._planned)
        return self._levels()[1]

    def _snapped(self, totals: np.ndarray, *counts: Any) -> list[Any]:
        """A count that is its range's total is the whole's, whatever the rounding."""
        ours = self.positives, self.negatives
        return [
            np.where(own >= theirs, total, np.minimum(own, total)).astype(type(total))
            for own, theirs, total in zip(counts, totals, ours)
        ]

    def search(self, program: Program) -> Candidate | None:
        found = [
            (totals, one) for totals, one in self.scanned(partial(read_search, program)) if one is not None
        ]
        if not found:
            return None
        totals, best = found[best_index(*np.array([one[:2] for _, one in found]).T) or 0]
        return Candidate._make(
            [*best[:3], *(count.item() for count in self._snapped(totals, best.tp, best.fp))]
        )

    def _whole_table(self) -> StepTable:
        def combine(results: Iterator[Any]) -> StepTable:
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
                        "does not fit in memory_limit"
                    )
            thresholds, tp, fp = map(np.concatenate, zip(*tables))
            return StepTable(thresholds, np.maximum.accumulate(tp, out=tp), np.maximum.accumulate(fp, out=fp))

        return self.scanned(read_table, combine=combine)

    def table(self) -> StepTable:
        if self._runner.is_remote:
            raise InputError(
                "curves, and a function as the objective, need every distinct score in one place; "
                "on a cluster only sweep gathers them"
            )
        return self._whole_table()

    def map_tables(self, read: Callable[[StepTable], Any]) -> list[Any]:
        return [part for of_range in self.scanned(partial(read_tables, read)) for part in of_range]

    def counts_at(self, lowest: np.generic) -> tuple[Any, Any]:
        """Sorts only the last two ranges that start by this score: the last may have none as high."""
        key = key_of(lowest, self.score_type)
        starts = [0, 0, *(one.keys.low for one in self._retried(self._planned) if one.keys.low <= key)]

        def last_flagged(results: Iterator[Any]) -> tuple[Any, Any]:
            found = [(totals, counts) for totals, counts in results if counts]
            return (
                tuple(count.item() for count in self._snapped(found[-1][0], *found[-1][1]))
                if found
                else (0, 0)
            )

        return self.scanned(
            partial(read_counts_at, lowest),
            lambda one: one.keys.low <= key and one.keys.high >= starts[-2],
            last_flagged,
        )

    def gathered(self) -> Ranking:
        """For a `Sweep`, which must outlive a cluster."""
        from gpueval.backends.cpu.steps import TableRanking

        return TableRanking(self._whole_table(), self.score_type) if self._runner.is_remote else self

    def score_reaching(self, weight: float) -> float:
        return self.table().score_reaching(weight)

    def joined(self, other: Ranking) -> Ranking:
        from gpueval.backends.cpu.steps import merge_rankings

        return merge_rankings(self, other)

    def __reduce__(self) -> tuple[Any, ...]:
        from gpueval.backends.cpu.steps import TableRanking

        return TableRanking, (self.table(), self.score_type)

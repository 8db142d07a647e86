"""Ranks rows by score, and reads the AUC, the other ranking metrics and the curves off the sorted rows.

`cpu.sorting` sorts the rows. They are then scanned a span at a time, by the kernels of `cpu.steps`.
"""

from collections.abc import Callable, Sequence
from copy import copy
from typing import cast

import numpy as np

from gpueval.backends.cpu import tiles
from gpueval.backends.cpu.compiling import interpretable, kernel, select
from gpueval.backends.cpu.rare_positives import rank_rare_positives
from gpueval.backends.cpu.search import search_steps
from gpueval.backends.cpu.segment_ranking import HostSegmentRanking
from gpueval.backends.cpu.sorting import SortedRows, sort_rows
from gpueval.backends.cpu.steps import SPAN_ROWS, HostRanking, Result, count_span, count_steps, weigh_steps
from gpueval.backends.cpu.threads import cut, map_rows, map_tasks
from gpueval.backends.keys import scores_of
from gpueval.backends.protocol import Carried, Ranked
from gpueval.backends.spans import ALONE, SPAN_FIELDS, Surroundings, span_starts
from gpueval.columns.column import Column, Rows
from gpueval.columns.number_types import NumberType
from gpueval.formulas.programs import Program
from gpueval.tallies.ranking import RankedRows, StepTable

_RUN_SPANS = 16


def rank(source: Rows, positive: int, carried: Carried = None, every_step: bool = True) -> Ranked:
    source = tiles.on_host(source)
    if not every_step and carried is None and (found := rank_rare_positives(source, positive)):
        return Ranked(cast(RankedRows, found[0]), found[1])  # whoever needs no steps needs no rows either
    if isinstance(carried, str):  # ROW_NUMBERS
        carried = Column.of("numbers", np.arange(len(source), dtype=float))
    rows = sort_rows(source, positive, tiles.optional_on_host(carried))
    return Ranked(SortedRanking(rows, source.prediction.type), rows.others)


class SortedRanking(HostRanking):
    """A `Ranking` of sorted rows in host memory. Old pickles name this class and its attributes."""

    _cost_before = 0.0  # old pickles lack this attribute

    def __init__(self, rows: SortedRows, score_type: NumberType) -> None:
        self._rows, self._weights, self._first_half, *_ = self._sorted = rows
        self.score_type = score_type
        self._spans = cut(0, self._first_half, SPAN_ROWS) + cut(self._first_half, len(self._rows), SPAN_ROWS)
        if self._weights is None:
            totals = np.concatenate(self._map_runs(self._count_spans))
        else:
            totals = np.array(map_tasks(self._weigh_span, self._spans), np.float64).reshape(-1, SPAN_FIELDS)
        self._totals = totals.T
        self._link(ALONE)

    def _link(self, around: Surroundings) -> None:
        self._starts = starts = span_starts(self._totals, around)
        self._cost_before = around.cost_change
        self._tasks = list(zip(self._spans, starts.table.T.tolist()))
        count = int if self._weights is None else float
        self.positives, self.negatives = count(starts.positives), count(starts.negatives)

    @property
    def _span_count(self) -> int:
        return len(self._spans)

    @property
    def steps(self) -> int:
        return self._starts.steps

    def within(self, around: Surroundings) -> "SortedRanking":
        """Return a copy that counts these rows as one range of a larger ranking."""
        other = copy(self)
        other._link(around)
        return other

    def sorted_rows(self) -> tuple[np.ndarray, np.ndarray | None, np.ndarray | None, int]:
        """Return the packed rows, their weights, their carried values and the size of the first half."""
        return self._rows, self._weights, self._sorted.carried, self._first_half

    def _ends_with_step(self, span: slice) -> bool:
        """Return whether the span's last row is a step, which it is unless it ties with the next row."""
        stop = span.stop
        return (
            stop in (self._first_half, len(self._rows))
            or self._rows.item(stop - 1) ^ self._rows.item(stop) > 1
        )

    def _scan(
        self, span: slice, start: list[float], step_rows: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray, float, float]:
        """Return tp and fp at the step before the span and at each step in it, then the span's totals."""
        tp, fp = np.empty((2, span.stop - span.start + 1))
        tp_before, fp_before, _, tp[0], fp[0] = start
        shared = self._ends_with_step(span), tp_before, fp_before, tp, fp, step_rows
        if self._weights is None:
            steps, *totals = count_steps(self._rows[span], *shared)
        else:
            steps, *totals = weigh_steps(self._rows[span], self._weights[span], *shared)
        return tp[: steps + 1], fp[: steps + 1], *totals

    def _map_runs(self, work: Callable[[slice, np.ndarray], Result]) -> list[Result]:
        """Call `work` on runs of spans, with their edges. A call for each span would queue for the GIL."""
        edges = np.array([0, *(span.stop for span in self._spans)])
        return map_rows(lambda run: work(run, edges[run.start : run.stop + 1]), len(self._spans), _RUN_SPANS)

    def _count_spans(self, _run: slice, edges: np.ndarray) -> np.ndarray:
        totals = np.empty((len(edges) - 1, SPAN_FIELDS))
        _total_spans(self._rows, edges, self._first_half, totals)
        return totals

    def _weigh_span(self, span: slice) -> tuple[float, ...]:
        tp, fp, positives, negatives = self._scan(span, [0.0] * SPAN_FIELDS)
        return positives, negatives, len(tp) - 1, tp[-1], fp[-1]

    def _map_steps(self, read: Callable[[np.ndarray, np.ndarray], Result]) -> list[Result]:
        return map_tasks(lambda task: read(*self._scan(*task)[:2]), self._tasks)

    def twice_pairs_won(self) -> int | None:
        if self._weights is not None:
            return None

        starts = self._starts.table.T.astype(np.int64, order="C")

        def count(run: slice, edges: np.ndarray) -> int:
            leads = np.empty(len(edges) - 1, np.int64)
            _count_pairs_of_spans(self._rows, edges, starts[run], leads)
            return sum(leads.tolist())  # in Python's integers, which cannot overflow

        # Every pair starts as a tie, worth 1 of 2. A win then adds 1, and a loss takes 1 away.
        return int(self.positives * self.negatives) + sum(self._map_runs(count))

    def _cost_ranking(self) -> "SortedRanking":
        """Rank with the carried changes in cost as weights, so that tp + fp is the change at each step."""
        ranking = SortedRanking(self._sorted._replace(weights=self._sorted.carried), self.score_type)
        return ranking.within(Surroundings(self._cost_before))

    def _search_spans(self, program: Program) -> tuple[Sequence[int], list[tuple[float, float, int]]]:
        spans = self._starts.spans_to_search(program).tolist()
        costs = self._cost_ranking() if program.reads_costs else None

        def search_span(index: int) -> tuple[float, float, int]:
            tp, fp, *_ = self._scan(*self._tasks[index])
            changes = None if costs is None else np.add(*costs._scan(*costs._tasks[index])[:2])[1:]
            return search_steps(program, tp[1:], fp[1:], changes, self.positives, self.negatives)

        return spans, map_tasks(search_span, spans)

    def by_segment(self, segments: int, codes: Column | None) -> HostSegmentRanking:
        return HostSegmentRanking(self._sorted, self.score_type, segments, tiles.optional_on_host(codes))

    def table(self) -> StepTable:
        return self._table_of(0, len(self._spans))

    def score_reaching(self, weight: float) -> float:
        span = self._starts.span_reaching(weight)
        return self._table_of(span, span + 1).score_reaching(weight)

    def _table_of(self, first_span: int, stop_span: int) -> StepTable:
        first_step = self._starts.steps_before(first_span)
        keys = np.empty(self._starts.steps_before(stop_span) - first_step, self._rows.dtype)
        all_tp = np.empty(len(keys), np.int64 if self._weights is None else float)
        all_fp = np.empty_like(all_tp)
        top_bit = keys.dtype.type(1 << (8 * keys.itemsize - 1))

        def write_span(task: tuple[slice, list[float]]) -> None:
            span, start = task
            step_rows = np.empty(span.stop - span.start + 1, keys.dtype)
            tp, fp, *_ = self._scan(span, start, step_rows)
            at = int(start[2]) - first_step
            steps = slice(at, at + len(tp) - 1)
            all_tp[steps], all_fp[steps] = tp[1:], fp[1:]
            np.right_shift(step_rows[1 : len(tp)], 1, out=keys[steps])
            if span.start >= self._first_half:
                keys[steps] |= top_bit

        map_tasks(write_span, self._tasks[first_span:stop_span])
        return StepTable(scores_of(keys, self.score_type), all_tp, all_fp)


@interpretable(1)
def _total_spans(rows: np.ndarray, edges: np.ndarray, first_half: int, totals: np.ndarray) -> None:
    for span in range(len(totals)):
        stop = edges[span + 1]
        ends_with_step = stop in (first_half, len(rows)) or rows[stop - 1] ^ rows[stop] > 1
        for field, total in enumerate(count_span(rows[edges[span] : stop], ends_with_step)):
            totals[span, field] = total


@interpretable(2)
def _count_pairs_of_spans(rows: np.ndarray, edges: np.ndarray, starts: np.ndarray, leads: np.ndarray) -> None:
    for span in range(len(leads)):
        tp, fp, _, step_tp, step_fp = starts[span]
        leads[span] = _count_pairs(
            rows[edges[span] : edges[span + 1]], tp, tp + fp, step_tp, step_tp + step_fp
        )


@kernel
def _count_pairs(rows: np.ndarray, tp: int, seen: int, step_tp: int, step_seen: int) -> int:
    """Return the number of pairs that the positive wins, less the number that it loses, for the AUC.

    A pair is a positive and a negative row, and is counted at the row with the lower score. A negative row is
    beaten by the positives up to the previous step, and a positive row by the negatives. A tie counts as
    neither. `tp` and `seen` count the positives and all rows before `rows`; `step_tp` and `step_seen` count
    them up to the last step before `rows`.
    """
    leads, previous = 0, rows[0]
    for i in range(len(rows)):
        row = rows[i]
        # Within a tie the counts at the previous step stand still, so tied rows neither win nor lose.
        follows_step, positive = row ^ previous > 1, np.int64(row & 1)
        step_tp, step_seen = select(follows_step, tp, step_tp), select(follows_step, seen + i, step_seen)
        leads += step_tp - positive * step_seen
        tp, previous = tp + positive, row
    return leads

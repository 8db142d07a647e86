"""Scans sorted rows into steps, a span at a time."""

from collections.abc import Callable, Sequence
from copy import copy
from typing import Any

import numpy as np

from gpueval.backends.cpu import tiles
from gpueval.backends.cpu.compiling import Index, kernel, select
from gpueval.backends.cpu.search import search_steps
from gpueval.backends.cpu.sorting import SortedRows, sort_rows
from gpueval.backends.cpu.steps import SPAN_ROWS, HostRanking, Result
from gpueval.backends.cpu.threads import cut, map_tasks
from gpueval.backends.keys import scores_of
from gpueval.backends.protocol import ROW_NUMBERS, Carried, Ranked
from gpueval.backends.spans import ALONE, SPAN_FIELDS, Surroundings, span_starts
from gpueval.columns.column import Column, Rows
from gpueval.columns.number_types import NumberType
from gpueval.formulas.programs import Program
from gpueval.tallies.ranking import StepTable

# Weights are summed from zero in runs this long, so that rounding does not build up along a span.
_RUN_ROWS = 256


def rank(source: Rows, positive: int, carried: Carried = None) -> Ranked:
    if carried == ROW_NUMBERS:
        return rank_numbered(source, positive)
    return rank_carrying(source, positive, carried)


def rank_numbered(source: Rows, positive: int) -> Ranked:
    return rank_carrying(source, positive, Column.of("numbers", np.arange(len(source), dtype=float)))


def rank_carrying(source: Rows, positive: int, carried: Column | None) -> Ranked:
    rows = sort_rows(tiles.on_host(source), positive, tiles.optional_on_host(carried))
    return Ranked(SortedRanking(rows, source.prediction.type), rows.others)


class SortedRanking(HostRanking):
    _cost_before = 0.0

    def __init__(self, rows: SortedRows, score_type: NumberType) -> None:
        self._rows, self._weights, self._first_half, *_ = self._sorted = rows
        self.score_type = score_type
        self._spans = cut(0, self._first_half, SPAN_ROWS) + cut(self._first_half, len(self._rows), SPAN_ROWS)
        totals = np.array(map_tasks(self._span_totals, self._spans), np.float64).reshape(-1, SPAN_FIELDS)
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
        other = copy(self)
        other._link(around)
        return other

    def sorted_rows(self) -> tuple[Any, ...]:
        return self._rows, self._weights, self._sorted.carried, self._first_half

    def _ends_with_step(self, span: slice) -> bool:
        stop = span.stop
        return (
            stop in (self._first_half, len(self._rows))
            or self._rows.item(stop - 1) ^ self._rows.item(stop) > 1
        )

    def _scan(
        self, span: slice, start: list[float], step_rows: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray, float, float]:
        tp, fp = np.empty((2, span.stop - span.start + 1))
        tp_before, fp_before, _, tp[0], fp[0] = start
        shared = self._ends_with_step(span), tp_before, fp_before, tp, fp, step_rows
        if self._weights is None:
            steps, *totals = count_steps(self._rows[span], *shared)
        else:
            steps, *totals = weigh_steps(self._rows[span], self._weights[span], *shared)
        return tp[: steps + 1], fp[: steps + 1], *totals

    def _span_totals(self, span: slice) -> tuple[float, ...]:
        if self._weights is None:
            return count_span(self._rows[span], self._ends_with_step(span))
        tp, fp, positives, negatives = self._scan(span, [0.0] * SPAN_FIELDS)
        return positives, negatives, len(tp) - 1, tp[-1], fp[-1]

    def _map_steps(self, read: Callable[[np.ndarray, np.ndarray], Result]) -> list[Result]:
        return map_tasks(lambda task: read(*self._scan(*task)[:2]), self._tasks)

    def twice_pairs_won(self) -> int | None:
        if self._weights is not None:
            return None

        def count(task: tuple[slice, list[float]]) -> int:
            span, (tp, fp, _, step_tp, step_fp) = task
            return _sum_leads(self._rows[span], *map(int, (tp, tp + fp, step_tp, step_tp + step_fp)))

        return int(self.positives * self.negatives) + sum(map_tasks(count, self._tasks))

    def _search_spans(self, program: Program) -> tuple[Sequence[int], list[tuple[float, float, int]]]:
        # Scanned as if they were weights, the carried values give two addends at each step.
        carried, spans = self._sorted.carried, self._starts.spans_to_search(program).tolist()
        costs = (
            None
            if carried is None
            else SortedRanking(self._sorted._replace(weights=carried), self.score_type).within(
                Surroundings(self._cost_before)
            )
        )

        def search_span(index: int) -> tuple[float, float, int]:
            tp, fp, *_ = self._scan(*self._tasks[index])
            changes = None if costs is None else np.add(*costs._scan(*costs._tasks[index])[:2])[1:]
            return search_steps(program, tp[1:], fp[1:], changes, self.positives, self.negatives)

        return spans, map_tasks(search_span, spans)

    def by_segment(self, segments: int, codes: Column | None) -> Any:
        from gpueval.backends.cpu.segment_ranking import HostSegmentRanking  # it builds on the kernels below

        return HostSegmentRanking(self._sorted, segments, tiles.optional_on_host(codes))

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


@kernel
def count_span(rows: np.ndarray, ends_with_step: bool) -> tuple[int, ...]:
    """What `count_steps` would total, by loops that vectorise."""
    positives, steps = np.int64(rows[-1] & 1), np.int64(ends_with_step)
    for i in range(len(rows) - 1):
        positives += np.int64(rows[i] & 1)
        steps += rows[i] ^ rows[i + 1] > 1
    stop, late_positives = len(rows), 0
    while not ends_with_step and stop and rows[stop - 1] ^ rows[-1] <= 1:
        stop -= 1
        late_positives += np.int64(rows[stop] & 1)
    early_positives = positives - late_positives
    return positives, len(rows) - positives, steps, early_positives, stop - early_positives


@kernel
def _sum_leads(rows: np.ndarray, tp: int, seen: int, step_tp: int, step_seen: int) -> int:
    """The pairs that positives win less those they lose, counted at the lower row of each.

    A negative loses to the positives up to the previous step, and a positive to the negatives.
    """
    leads, previous = 0, rows[0]
    for i in range(len(rows)):
        row = rows[i]
        follows_step, positive = row ^ previous > 1, np.int64(row & 1)
        step_tp, step_seen = select(follows_step, tp, step_tp), select(follows_step, seen + i, step_seen)
        leads += step_tp - positive * step_seen
        tp, previous = tp + positive, row
    return leads


@kernel
def count_steps(
    rows: np.ndarray,
    ends_with_step: bool,
    tp_before: float,
    fp_before: float,
    tp: np.ndarray,
    fp: np.ndarray,
    step_rows: np.ndarray | None,
) -> tuple[int, float, float]:
    """`weigh_steps` for weights of 1. Its serial loop carries both counts in one integer."""
    both, at, running = np.empty(len(tp), np.int64), Index(1), 0
    for i in range(len(rows) - 1):
        running += (1 << 32) + np.int64(rows[i] & 1)
        both[at] = running
        at += Index(rows[i] ^ rows[i + 1] > 1)
    both[at] = running = running + (1 << 32) + np.int64(rows[-1] & 1)
    steps = np.int64(at) - 1 + ends_with_step
    for step in range(Index(1), Index(steps + 1)):
        seen, positives = np.int32(both[step] >> 32), np.int32(both[step])
        if step_rows is not None:
            step_rows[step] = rows[seen - 1]
        tp[step], fp[step] = tp_before + positives, fp_before + np.int32(seen - positives)
    return steps, np.float64(np.int32(running)), np.float64(len(rows) - np.int32(running))


@kernel
def weigh_steps(
    rows: np.ndarray,
    weights: np.ndarray,
    ends_with_step: bool,
    tp_before: float,
    fp_before: float,
    tp: np.ndarray,
    fp: np.ndarray,
    step_rows: np.ndarray | None,
) -> tuple[int, float, float]:
    """Write the counts at each step from element 1 on. Returns the steps and the span's own totals."""
    at, last = Index(1), Index(len(rows) - 1)
    span_tp = span_fp = 0.0
    for start in range(0, len(rows), _RUN_ROWS):
        run_tp = run_fp = 0.0
        for i in range(Index(start), Index(min(start + _RUN_ROWS, len(rows)))):
            row, w = rows[i], weights[i]
            positive = w * np.float64(np.int64(row & 1))
            run_tp, run_fp = run_tp + positive, run_fp + (w - positive)
            # Every row is written, and the next overwrites it unless it was a step: no branch to mispredict.
            tp[at], fp[at] = tp_before + (span_tp + run_tp), fp_before + (span_fp + run_fp)
            if step_rows is not None:
                step_rows[at] = row
            at += Index(row ^ rows[min(i + Index(1), last)] > 1)
        span_tp, span_fp = span_tp + run_tp, span_fp + run_fp
    return np.int64(at) - 1 + ends_with_step, span_tp, span_fp

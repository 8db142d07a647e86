"""Finds the steps of a ranking, and reads the metrics off them, from sorted rows or from a table.

A step is the last row of a run of tied scores, and so one point of the ROC curve.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import reduce
from typing import TypeVar

import numpy as np

from gpueval.backends.cpu.compiling import Index, add_unordered, interpretable, kernel
from gpueval.backends.cpu.search import search_steps
from gpueval.backends.cpu.threads import cut, map_tasks
from gpueval.backends.pieces import SegmentRanking
from gpueval.columns.column import Column
from gpueval.columns.number_types import BY_DTYPE, NumberType
from gpueval.exceptions import InputError
from gpueval.formulas.programs import Candidate, Program, best_index
from gpueval.lazy import cached_property
from gpueval.tallies.ranking import Ranking, RankSums, StepTable
from gpueval.tallies.tally import unit_scale

Result = TypeVar("Result")

SPAN_ROWS = 1 << 15  # a span's two float64 arrays stay in L2
_SPANS_PER_TABLE = 8
# Weights are summed from zero in runs this long, so that rounding does not build up along a span.
_RUN_ROWS = 256


class HostRanking(ABC):
    """A `Ranking` whose steps are in host memory. A subclass says where the steps come from."""

    score_type: NumberType
    positives: int | float
    negatives: int | float

    @property
    @abstractmethod
    def _span_count(self) -> int: ...

    @abstractmethod
    def _map_steps(self, read: Callable[[np.ndarray, np.ndarray], Result]) -> list[Result]:
        """Call `read(tp, fp)` on fixed spans of steps. Element 0 is the step before the span."""

    @abstractmethod
    def table(self) -> StepTable: ...

    @abstractmethod
    def _table_of(self, first_span: int, stop_span: int) -> StepTable: ...

    def score_reaching(self, weight: float) -> float:
        return self.table().score_reaching(weight)

    def map_tables(self, read: Callable[[StepTable], Result]) -> list[Result]:
        ranges = cut(0, self._span_count, _SPANS_PER_TABLE)
        return [read(self._table_of(spans.start, spans.stop)) for spans in ranges]

    def sums(self) -> RankSums:
        totals = float(self.positives), float(self.negatives)
        scales = unit_scale(self.positives), unit_scale(self.negatives)
        areas, precisions, gaps = zip(
            (0, 0, 0), *self._map_steps(lambda tp, fp: sum_steps(tp, fp, *totals, *scales))
        )
        return RankSums(math.fsum(areas), math.fsum(precisions), max(gaps))

    def twice_pairs_won(self) -> int | None:
        return None

    def twice_area_until(self, fp_limit: float) -> float:
        scales = unit_scale(self.positives), unit_scale(self.negatives)
        return math.fsum(self._map_steps(lambda tp, fp: area_until(tp, fp, fp_limit, *scales)))

    def search(self, program: Program) -> Candidate | None:
        spans, winners = self._search_spans(program)
        shortfalls, merits, steps = np.array(winners).reshape(-1, 3).T
        if (at := best_index(shortfalls, merits)) is None:
            return None
        step = (column.item(int(steps[at])) for column in self._table_of(spans[at], spans[at] + 1))
        return Candidate(shortfalls.item(at), merits.item(at), *step)

    def _search_spans(self, program: Program) -> tuple[Sequence[int], list[tuple[float, float, int]]]:
        """Return the spans that were searched, and what `search_steps` found in each."""
        winners = self._map_steps(
            lambda tp, fp: search_steps(program, tp[1:], fp[1:], None, self.positives, self.negatives)
        )
        return range(len(winners)), winners

    def by_segment(self, segments: int, codes: Column | None) -> SegmentRanking:
        raise TypeError("these rows carry no segments")

    def joined(self, other: Ranking) -> Ranking:
        return merge_rankings(self, other)


class TableRanking(HostRanking):
    """A ranking that holds only its table of steps, as a loaded sweep or a sum of sweeps does."""

    def __init__(self, table: StepTable, score_type: NumberType) -> None:
        self._table, self.score_type = table, score_type
        self.positives, self.negatives = table.tp[-1:].sum().item(), table.fp[-1:].sum().item()

    @property
    def _span_count(self) -> int:
        return -(-len(self._table.tp) // SPAN_ROWS)

    def _map_steps(self, read: Callable[[np.ndarray, np.ndarray], Result]) -> list[Result]:
        def with_previous(counts: np.ndarray, steps: slice) -> np.ndarray:
            return np.concatenate(
                [[counts[steps.start - 1] if steps.start else 0.0], counts[steps]], dtype=float
            )

        _, tp, fp = self._table
        spans = cut(0, len(tp), SPAN_ROWS)
        return map_tasks(lambda steps: read(with_previous(tp, steps), with_previous(fp, steps)), spans)

    def table(self) -> StepTable:
        return self._table

    def _table_of(self, first_span: int, stop_span: int) -> StepTable:
        return StepTable._make(
            column[first_span * SPAN_ROWS : stop_span * SPAN_ROWS] for column in self._table
        )


class _SummedRanking(TableRanking):
    """A sum of rankings of one type of score, whose tables are merged only once it is read.

    Each part has more than twice the steps of the next. So in a long sum a step is copied a logarithmic
    number of times, and not once for every ranking that comes after it.
    """

    def __init__(self, parts: list[TableRanking]) -> None:
        self.parts, self.score_type = parts, parts[0].score_type

    @cached_property
    def _table(self) -> StepTable:
        whole = reduce(lambda later, earlier: _merged(earlier, later), reversed(self.parts))
        self.parts = [whole]
        return whole.table()

    @cached_property
    def positives(self) -> int | float:
        return self._table.tp[-1:].sum().item()

    @cached_property
    def negatives(self) -> int | float:
        return self._table.fp[-1:].sum().item()


def merge_rankings(left: Ranking, right: Ranking) -> Ranking:
    """Return the ranking of the rows of both. Scores that tie across the two become one step."""
    # Scores of two types may be refused, which must not wait until the sum is read.
    if left.score_type != right.score_type or not isinstance(left, TableRanking):
        return _merged(left, right)
    parts = [*left.parts] if isinstance(left, _SummedRanking) else [left]
    last = TableRanking(right.table(), right.score_type)
    while parts and len(parts[-1].table().tp) <= 2 * len(last.table().tp):
        last = _merged(parts.pop(), last)
    return _SummedRanking([*parts, last]) if parts else last


def _merged(left: Ranking, right: Ranking) -> TableRanking:
    tables = [left.table(), right.table()]
    types = {ranking.score_type for ranking, table in zip((left, right), tables) if len(table.tp)}
    if len(types) > 1:
        score_type = BY_DTYPE[np.result_type(*(number_type.readable for number_type in types))]
    else:
        score_type = types.pop() if types else left.score_type
    compared = (
        np.promote_types(score_type.readable, np.float32) if score_type.kind == "f" else score_type.storage
    )
    counted = np.result_type(*(table.tp for table in tables))
    left_columns, right_columns = (
        (_widened(thresholds, compared), tp.astype(counted, copy=False), fp.astype(counted, copy=False))
        for thresholds, tp, fp in tables
    )
    merged = [
        np.empty(len(left_columns[0]) + len(right_columns[0]), dtype)
        for dtype in (compared, counted, counted)
    ]
    steps = _merge(*left_columns, *right_columns, *merged)
    thresholds, tp, fp = (
        values[:steps].copy() if 2 * steps < len(values) else values[:steps] for values in merged
    )
    return TableRanking(StepTable(thresholds.astype(score_type.readable, copy=False), tp, fp), score_type)


def _widened(scores: np.ndarray, dtype: np.dtype) -> np.ndarray:
    rounds = scores.dtype.kind in "iu" and dtype.kind == "f" and len(scores)
    if rounds and max(int(scores[0]), -int(scores[-1])) > 2**53:
        raise InputError(f"cannot add these sweeps: {dtype} cannot hold every {scores.dtype} score exactly")
    return scores.astype(dtype, copy=False)


@kernel
def count_span(rows: np.ndarray, ends_with_step: bool) -> tuple[int, ...]:
    """Return an unweighted span's totals, as `spans.span_starts` takes them, by loops that vectorise."""
    # A span is short, and counts of 32 bits fill twice as many vector lanes.
    ones, changes = np.int32(rows[-1] & 1), np.int32(ends_with_step)
    for i in range(len(rows) - 1):
        ones = np.int32(ones + np.int32(rows[i] & 1))
        changes = np.int32(changes + (rows[i] ^ rows[i + 1] > 1))  # a row that ties with the next is no step
    positives, steps = np.int64(ones), np.int64(changes)
    stop, late_positives = len(rows), 0
    while not ends_with_step and stop and rows[stop - 1] ^ rows[-1] <= 1:
        stop -= 1
        late_positives += np.int64(rows[stop] & 1)
    early_positives = positives - late_positives
    return positives, len(rows) - positives, steps, early_positives, stop - early_positives


@interpretable(4)
def count_steps(
    rows: np.ndarray,
    ends_with_step: bool,
    tp_before: float,
    fp_before: float,
    tp: np.ndarray,
    fp: np.ndarray,
    step_rows: np.ndarray | None,
) -> tuple[int, float, float]:
    """Do what `weigh_steps` does, for weights of 1. The serial loop carries both counts in one integer."""
    both, at, running = np.empty(len(tp), np.int64), Index(1), 0
    for i in range(len(rows) - 1):
        running += (1 << 32) + np.int64(rows[i] & 1)
        both[at] = running
        at += Index(rows[i] ^ rows[i + 1] > 1)  # a row that ties with the next is no step, and is overwritten
    both[at] = running = running + (1 << 32) + np.int64(rows[-1] & 1)
    steps = np.int64(at) - 1 + ends_with_step
    for step in range(Index(1), Index(steps + 1)):
        seen, positives = np.int32(both[step] >> 32), np.int32(both[step])
        if step_rows is not None:
            step_rows[step] = rows[seen - 1]
        tp[step], fp[step] = tp_before + positives, fp_before + np.int32(seen - positives)
    return steps, np.float64(np.int32(running)), np.float64(len(rows) - np.int32(running))


@interpretable(4)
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
    """Write the weighted counts at each step into `tp` and `fp`, from element 1 on.

    It returns the number of steps, and the total weights of the positives and the negatives in `rows`. If
    `step_rows` is given, it receives the packed row of each step.
    """
    at, last = Index(1), Index(len(rows) - 1)
    span_tp = span_fp = 0.0
    for start in range(0, len(rows), _RUN_ROWS):
        run_tp = run_fp = 0.0
        for i in range(Index(start), Index(min(start + _RUN_ROWS, len(rows)))):
            row, w = rows[i], weights[i]
            positive = w * np.float64(np.int64(row & 1))
            run_tp, run_fp = run_tp + positive, run_fp + (w - positive)
            # Every row is written, and the next overwrites it if the two tie, so no branch is mispredicted.
            tp[at], fp[at] = tp_before + (span_tp + run_tp), fp_before + (span_fp + run_fp)
            if step_rows is not None:
                step_rows[at] = row
            at += Index(row ^ rows[min(i + Index(1), last)] > 1)
        span_tp, span_fp = span_tp + run_tp, span_fp + run_fp
    return np.int64(at) - 1 + ends_with_step, span_tp, span_fp


@interpretable(3)
def sum_steps(
    tp: np.ndarray, fp: np.ndarray, positives: float, negatives: float, tp_scale: float, fp_scale: float
) -> tuple[float, float, float]:
    """Return the fields of `RankSums`, from which come the AUC, the average precision and KS."""
    area = precision = 0.0
    gap_bits = 0
    positives, negatives = positives * tp_scale, negatives * fp_scale
    for i in range(len(tp) - 1):
        previous_tp, now_tp = tp[i] * tp_scale, tp[i + 1] * tp_scale
        previous_fp, now_fp = fp[i] * fp_scale, fp[i + 1] * fp_scale
        # The rows of a tie are one step, so the curve crosses them on a diagonal. The trapezoid under it
        # gives the AUC half of each tied pair of a positive and a negative.
        area = add_unordered(area, (now_fp - previous_fp) * (now_tp + previous_tp))
        precision = add_unordered(precision, (now_tp - previous_tp) * (tp[i + 1] / (tp[i + 1] + fp[i + 1])))
        gap = np.float64(abs(now_tp * negatives - now_fp * positives))
        gap_bits = max(gap_bits, gap.view(np.int64))  # an integer maximum vectorises
    return area, precision, np.int64(gap_bits).view(np.float64)


@interpretable(2)
def area_until(tp: np.ndarray, fp: np.ndarray, fp_limit: float, tp_scale: float, fp_scale: float) -> float:
    """Return twice the scaled area under the ROC curve up to `fp_limit` false positives."""
    area = 0.0
    for i in range(len(tp) - 1):
        width = min(fp[i + 1], fp_limit) - fp[i]
        if width > 0:  # a limit that falls within a tie cuts the tie's diagonal
            rise = (tp[i + 1] - tp[i]) * tp_scale * (width / (fp[i + 1] - fp[i]))
            area = add_unordered(area, width * fp_scale * (2 * (tp[i] * tp_scale) + rise))
    return area


@interpretable(3, size=lambda left, _tp, _fp, right, *_: len(left) + len(right))
def _merge(
    left: np.ndarray,
    left_tp: np.ndarray,
    left_fp: np.ndarray,
    right: np.ndarray,
    right_tp: np.ndarray,
    right_fp: np.ndarray,
    scores: np.ndarray,
    tp: np.ndarray,
    fp: np.ndarray,
) -> int:
    i = j = steps = 0
    while i < len(left) or j < len(right):
        from_left = i < len(left) and (j == len(right) or left[i] >= right[j])
        from_right = j < len(right) and (i == len(left) or right[j] >= left[i])
        scores[steps] = left[i] if from_left else right[j]
        i, j = i + from_left, j + from_right
        tp[steps] = (left_tp[i - 1] if i else 0) + (right_tp[j - 1] if j else 0)
        fp[steps] = (left_fp[i - 1] if i else 0) + (right_fp[j - 1] if j else 0)
        steps += 1
    return steps

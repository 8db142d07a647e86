"""Everything read off the steps of a ranking, whether they come from sorted rows or from a table."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from gpueval.backends.cpu.compiling import add_unordered, kernel
from gpueval.backends.cpu.search import search_steps
from gpueval.backends.cpu.threads import cut, map_tasks
from gpueval.columns.column import Column
from gpueval.columns.number_types import BY_DTYPE, NumberType
from gpueval.exceptions import InputError
from gpueval.formulas.programs import Candidate, Program, best_index
from gpueval.tallies.ranking import Ranking, RankSums, StepTable
from gpueval.tallies.tally import unit_scale

Result = TypeVar("Result")

SPAN_ROWS = 1 << 15  # a span's two float64 arrays stay in L2
_SPANS_PER_TABLE = 8


class HostRanking(ABC):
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

    def map_tables(self, read: Callable[[StepTable], Any]) -> list[Any]:
        spans = cut(0, self._span_count, _SPANS_PER_TABLE)
        return [read(self._table_of(own.start, own.stop)) for own in spans]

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
        """The spans that were searched, and each one's winner."""
        winners = self._map_steps(
            lambda tp, fp: search_steps(program, tp[1:], fp[1:], None, self.positives, self.negatives)
        )
        return range(len(winners)), winners

    def by_segment(self, segments: int, codes: Column | None) -> Any:
        raise TypeError("these rows carry no segments")

    def joined(self, other: Ranking) -> Ranking:
        return merge_rankings(self, other)


class TableRanking(HostRanking):
    """A ranking that is its table: a sum of sweeps."""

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


def merge_rankings(left: Ranking, right: Ranking) -> Ranking:
    tables = [left.table(), right.table()]
    types = {ranking.score_type for ranking, table in zip((left, right), tables) if len(table.tp)} or {
        left.score_type
    }
    score_type = (
        types.pop() if len(types) == 1 else BY_DTYPE[np.result_type(*(one.readable for one in types))]
    )
    compared = (
        np.promote_types(score_type.readable, np.float32) if score_type.kind == "f" else score_type.storage
    )
    counted = np.result_type(*(table.tp for table in tables))
    ours, theirs = (
        (_widened(thresholds, compared), tp.astype(counted, copy=False), fp.astype(counted, copy=False))
        for thresholds, tp, fp in tables
    )
    merged = [np.empty(len(ours[0]) + len(theirs[0]), dtype) for dtype in (compared, counted, counted)]
    steps = _merge(*ours, *theirs, *merged)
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
def sum_steps(
    tp: np.ndarray, fp: np.ndarray, positives: float, negatives: float, tp_scale: float, fp_scale: float
) -> tuple[float, float, float]:
    area = precision = 0.0
    gap_bits = 0
    positives, negatives = positives * tp_scale, negatives * fp_scale
    for i in range(len(tp) - 1):
        previous_tp, now_tp = tp[i] * tp_scale, tp[i + 1] * tp_scale
        previous_fp, now_fp = fp[i] * fp_scale, fp[i + 1] * fp_scale
        area = add_unordered(area, (now_fp - previous_fp) * (now_tp + previous_tp))
        precision = add_unordered(precision, (now_tp - previous_tp) * (tp[i + 1] / (tp[i + 1] + fp[i + 1])))
        gap = np.float64(abs(now_tp * negatives - now_fp * positives))
        gap_bits = max(gap_bits, gap.view(np.int64))  # an integer maximum vectorises
    return area, precision, np.int64(gap_bits).view(np.float64)


@kernel
def area_until(tp: np.ndarray, fp: np.ndarray, fp_limit: float, tp_scale: float, fp_scale: float) -> float:
    area = 0.0
    for i in range(len(tp) - 1):
        width = min(fp[i + 1], fp_limit) - fp[i]
        if width > 0:
            rise = (tp[i + 1] - tp[i]) * tp_scale * (width / (fp[i + 1] - fp[i]))
            area = add_unordered(area, width * fp_scale * (2 * (tp[i] * tp_scale) + rise))
    return area


@kernel
def _merge(
    left: Any,
    left_tp: Any,
    left_fp: Any,
    right: Any,
    right_tp: Any,
    right_fp: Any,
    scores: Any,
    tp: Any,
    fp: Any,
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

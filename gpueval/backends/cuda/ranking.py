"""Launches ranking.cu on sorted rows, which stay on the card."""

import math
import struct
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np

from gpueval.backends.cuda.card import MOST_SHARED_BYTES, WARP, Card, summed
from gpueval.backends.cuda.device import Buffer, Struct
from gpueval.backends.cuda.failures import needing_room
from gpueval.backends.cuda.segment_ranking import DeviceSegmentRanking
from gpueval.backends.cuda.segments import row_numbers
from gpueval.backends.cuda.sorting import WARPS_PER_BLOCK, SortedRows, SpanGrid, key_name, sort_rows
from gpueval.backends.cuda.sources import declare_variants
from gpueval.backends.keys import scores_of
from gpueval.backends.protocol import ROW_NUMBERS, Carried, Ranked
from gpueval.backends.spans import ALONE, SPAN_FIELDS, Surroundings, span_starts
from gpueval.columns.column import Column, Rows
from gpueval.columns.number_types import NumberType
from gpueval.formulas.programs import Candidate, Program, best_index
from gpueval.lazy import cached_property
from gpueval.tallies.ranking import Ranking, RankSums, StepTable
from gpueval.tallies.tally import unit_scale

_TOTAL_SPANS, _SUM_STEPS, _AREA_UNTIL, _WRITE_STEPS = (
    declare_variants("ranking.cu", name, product(["u32", "u64"], ["u32", "double"]))
    for name in ("total_spans", "sum_steps", "area_until", "write_steps")
)
_COUNT_PAIRS = declare_variants("ranking.cu", "count_pairs", [("u32",), ("u64",)])
_SEARCH_STEPS = declare_variants("search.cu", "search_steps", product(["u32", "u64"], ["u32", "double"]))

MOST_ROWS_IN_32_BITS = 2**32 - 1
# The table comes down in pieces, so that it needs less room on the card than the sort did.
_TABLE_PIECES = 8
_FEWEST_SPLIT_STEPS = 1 << 20


def rank(card: Card, source: Rows, positive: int, carried: Carried = None) -> Ranked:
    if carried == ROW_NUMBERS:
        return rank_numbered(card, source, positive)
    return rank_carrying(card, source, positive, carried)


def rank_numbered(card: Card, source: Rows, positive: int) -> Ranked:
    return rank_carrying(card, source, positive, row_numbers(card, len(source)))


def rank_carrying(card: Card, source: Rows, positive: int, carried: Column | None) -> Ranked:
    rows = sort_rows(card, source, positive, carried)
    return Ranked(DeviceRanking(card, rows, source.prediction.type), rows.others)


class DeviceRanking:
    def __init__(self, card: Card, rows: SortedRows, score_type: NumberType) -> None:
        packed, weights, first_half, *_ = self._rows = rows
        self._card, self.score_type, self._key_dtype = card, score_type, packed.dtype
        self._weighted = weights is not None
        self._in_integers = not self._weighted and packed.size <= MOST_ROWS_IN_32_BITS
        self._variant = key_name(packed.dtype), "u32" if self._in_integers else "double"
        self._grid = grid = SpanGrid.covering(card, packed.size)
        layout = packed.address, weights.address if weights else 0, packed.size, first_half, grid.span_rows
        self._sorted = Struct(struct.pack("QQqqq", *layout), [packed, weights] if weights else [packed])

        totals = card.device.empty(SPAN_FIELDS * grid.spans, np.float64)
        card.launch(_TOTAL_SPANS[self._variant], grid.blocks, self._sorted, totals)
        self._totals = card.device.download(totals).reshape(SPAN_FIELDS, -1)
        self._link(ALONE)

    def _link(self, around: Surroundings) -> None:
        self._starts, self._cost_before = span_starts(self._totals, around), around.cost_change
        count = float if self._weighted else int
        self.positives, self.negatives = count(self._starts.positives), count(self._starts.negatives)

    def within(self, around: Surroundings) -> "DeviceRanking":
        other = object.__new__(DeviceRanking)  # copy() would go by `__reduce__`, and download the table
        vars(other).update(vars(self))
        vars(other).pop("_uploaded_starts", None)
        other._link(around)
        if other.positives + other.negatives > MOST_ROWS_IN_32_BITS:
            other._in_integers, other._variant = False, (self._variant[0], "double")
        return other

    def sorted_rows(self) -> tuple[Any, ...]:
        packed, weights, first_half, _, carried = self._rows
        return *(one and self._card.device.download(one) for one in (packed, weights, carried)), first_half

    @cached_property
    def _uploaded_starts(self) -> Buffer:
        return self._card.upload(self._starts.table)

    def _scales(self) -> tuple[np.float64, np.float64]:
        return np.float64(unit_scale(self.positives)), np.float64(unit_scale(self.negatives))

    @needing_room()
    def _reduce(self, variants: Any, fields: int, *arguments: Any) -> np.ndarray:
        starts, kernel = self._uploaded_starts, variants[self._variant]
        return self._card.reduce(
            kernel, self._grid.blocks, fields, self._sorted, starts, *arguments, *self._scales()
        )

    def sums(self) -> RankSums:
        count = np.uint32 if self._in_integers else np.float64
        areas, precisions, gaps = self._reduce(_SUM_STEPS, 3, count(self.positives), count(self.negatives))
        precision = float(summed(precisions))
        if not self._in_integers:
            return RankSums(float(summed(areas)), precision, float(gaps.view(np.float64).max()))
        scale = float(math.prod(self._scales()))
        return RankSums(int(areas.sum()) * scale, precision, int(gaps.max()) * scale)

    @needing_room()
    def twice_pairs_won(self) -> int | None:
        if not self._in_integers:
            return None
        kernel = _COUNT_PAIRS[self._variant[:1]]
        return int(self._card.reduce(kernel, self._grid.blocks, 1, self._sorted, self._uploaded_starts).sum())

    def twice_area_until(self, fp_limit: float) -> float:
        return float(summed(self._reduce(_AREA_UNTIL, 1, np.float64(fp_limit))[0]))

    def table(self) -> StepTable:
        return self._table_of(0, self._grid.spans)

    def map_tables(self, read: Callable[[StepTable], Any]) -> list[Any]:
        spans, step = self._grid.spans, max(_FEWEST_SPLIT_STEPS // self._grid.span_rows, 1)
        return [read(self._table_of(first, min(first + step, spans))) for first in range(0, spans, step)]

    def score_reaching(self, weight: float) -> float:
        span = self._starts.span_reaching(weight)
        return self._table_of(span, span + 1).score_reaching(weight)

    @needing_room()
    def _table_of(self, first_span: int, stop_span: int) -> StepTable:
        def steps_until(span: int) -> int:
            return self._starts.steps_before(span) - self._starts.steps_before(first_span)

        device, spans, steps = self._card.device, self._grid.spans, steps_until(stop_span)
        columns = [np.empty(steps, dtype) for dtype in (self._key_dtype, np.uint64, np.uint64)]
        spans_per_piece = spans if steps < _FEWEST_SPLIT_STEPS else -(-spans // _TABLE_PIECES)
        for first in range(first_span, stop_span, spans_per_piece):
            stop = min(first + spans_per_piece, stop_span)
            targets = [column[steps_until(first) : steps_until(stop)] for column in columns]
            if not len(targets[0]):
                continue
            for target, buffer in zip(targets, self._written_steps(first, stop)):
                device.download(buffer, target)
            del buffer
        keys, tp, fp = columns
        counts = np.float64 if self._weighted else np.int64
        return StepTable(scores_of(keys, self.score_type), tp.view(counts), fp.view(counts))

    def _written_steps(self, first_span: int, stop_span: int) -> list[Buffer]:
        steps = self._starts.steps_before(stop_span) - self._starts.steps_before(first_span)
        columns = [self._card.device.empty(steps, dtype) for dtype in (self._key_dtype, np.uint64, np.uint64)]
        spans = np.int64(self._grid.spans), np.int64(first_span), np.int64(stop_span)
        blocks = -(-(stop_span - first_span) // WARPS_PER_BLOCK)
        self._card.launch(
            _WRITE_STEPS[self._variant], blocks, self._sorted, self._uploaded_starts, *spans, *columns
        )
        return columns

    def _cost_changes(self) -> list[Buffer] | list[None]:
        """Scanned as if they were weights, the carried values give two addends at each step."""
        if self._rows.carried is None:
            return [None, None]
        scan = DeviceRanking(self._card, self._rows._replace(weights=self._rows.carried), self.score_type)
        return scan.within(Surroundings(self._cost_before))._written_steps(0, self._grid.spans)[1:]

    @needing_room()
    def search(self, program: Program) -> Candidate | None:
        card, kernel = self._card, _SEARCH_STEPS[self._variant]
        if not len(chosen := self._starts.spans_to_search(program)):
            return None
        code = [card.upload(program.codes), card.upload(program.constants)]
        instructions = Struct(struct.pack("QQq", code[0].address, code[1].address, len(program.codes)), code)
        spans = self._uploaded_starts, np.int64(self._grid.spans), card.upload(chosen), np.int64(len(chosen))
        counts = np.float64(self.positives), np.float64(self.negatives), *self._cost_changes()
        winners = card.device.empty(len(Candidate._fields) * len(chosen), np.uint64)
        # Each thread has its slots in shared memory, so a long formula leaves room for fewer warps.
        warps = min(MOST_SHARED_BYTES // (8 * program.slots * WARP), WARPS_PER_BLOCK)
        kernel, blocks = kernel._replace(threads=warps * WARP), -(-len(chosen) // warps)
        shared_bytes = 8 * program.slots * kernel.threads
        card.launch(
            kernel, blocks, self._sorted, *spans, instructions, *counts, winners, shared_bytes=shared_bytes
        )
        shortfalls, merits, keys, tp, fp = (
            card.device.download(winners).view(np.float64).reshape(-1, len(chosen))
        )
        if (at := best_index(shortfalls, merits)) is None:
            return None
        threshold = scores_of(keys[at : at + 1].view(np.uint64).astype(self._key_dtype), self.score_type)
        return Candidate(shortfalls.item(at), merits.item(at), threshold.item(), tp.item(at), fp.item(at))

    def by_segment(self, segments: int, codes: Column | None) -> DeviceSegmentRanking:
        return DeviceSegmentRanking(self._card, self._rows, segments, codes)

    def joined(self, other: Ranking) -> Ranking:
        from gpueval.backends.cpu.steps import merge_rankings

        return merge_rankings(self, other)

    def __reduce__(self) -> tuple[Any, ...]:
        from gpueval.backends.cpu.steps import TableRanking

        return TableRanking, (self.table(), self.score_type)

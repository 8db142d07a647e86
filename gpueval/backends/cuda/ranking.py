"""Ranks rows by score, and reads the AUC, the other ranking metrics and the curves off the sorted rows.

The rows stay on the card. `total_spans` in ranking.cu and `area_of_step` in steps.cuh say how a tie counts.
"""

import math
import struct
from collections.abc import Callable
from copy import copy
from itertools import product
from typing import TypeVar

import numpy as np

from gpueval.backends.cuda.card import Card, summed
from gpueval.backends.cuda.device import Argument, Buffer, Struct
from gpueval.backends.cuda.failures import needing_room
from gpueval.backends.cuda.search import search_steps
from gpueval.backends.cuda.segment_ranking import DeviceSegmentRanking
from gpueval.backends.cuda.segments import row_numbers
from gpueval.backends.cuda.sorting import WARPS_PER_BLOCK, SortedRows, SpanGrid, key_name, sort_rows
from gpueval.backends.cuda.sources import Kernel, declare_variants
from gpueval.backends.keys import scores_of
from gpueval.backends.protocol import Carried, Ranked
from gpueval.backends.spans import ALONE, SPAN_FIELDS, Surroundings, span_starts
from gpueval.columns.column import Column, Rows
from gpueval.columns.number_types import NumberType
from gpueval.formulas.programs import Candidate, Program, best_index
from gpueval.lazy import cached_property
from gpueval.tallies.ranking import Ranking, RankSums, StepTable
from gpueval.tallies.tally import unit_scale

Result = TypeVar("Result")

# The template arguments are the type of a key and the type of a count.
_TOTAL_SPANS, _SUM_STEPS, _AREA_UNTIL, _WRITE_STEPS = (
    declare_variants("ranking.cu", name, product(["u32", "u64"], ["u32", "double"]))
    for name in ("total_spans", "sum_steps", "area_until", "write_steps")
)

MOST_ROWS_IN_32_BITS = 2**32 - 1
# The table is downloaded in pieces, so that it needs less room on the card than the sort did.
_TABLE_PIECES = 8
_FEWEST_SPLIT_STEPS = 1 << 20
_PAIR_FIELDS = 2  # after the SPAN_FIELDS of `total_spans`: TWICE_PAIRS_WON and TP_AT_FIRST_STEP
# `total_spans` multiplies weights before their scale is known. With both classes' totals in this range, no
# product overflows, and none that matters underflows. Totals of float32 weights always lie in it.
_LEAST_PLAIN_TOTAL, _MOST_PLAIN_TOTAL = 2.0**-200, 2.0**200


def rank(
    card: Card, source: Rows, positive: int, carried: Carried = None, _every_step: bool = True
) -> Ranked:
    if isinstance(carried, str):  # ROW_NUMBERS
        carried = row_numbers(card, len(source))
    rows = sort_rows(card, source, positive, carried)
    return Ranked(DeviceRanking(card, rows, source.prediction.type), rows.others)


class DeviceRanking:
    """A `Ranking` of sorted rows that stay on the card."""

    def __init__(self, card: Card, rows: SortedRows, score_type: NumberType) -> None:
        packed, weights, first_half, *_ = self._rows = rows
        self._card, self.score_type, self._key_dtype = card, score_type, packed.dtype
        self._weighted = weights is not None
        self._in_integers = not self._weighted and packed.size <= MOST_ROWS_IN_32_BITS
        self._variant = key_name(packed.dtype), "u32" if self._in_integers else "double"
        self._grid = grid = SpanGrid.covering(card, packed.size)
        layout = packed.address, weights.address if weights else 0, packed.size, first_half, grid.span_rows
        self._sorted = Struct(struct.pack("QQqqq", *layout), [packed, weights] if weights else [packed])

        totals = card.device.empty((SPAN_FIELDS + _PAIR_FIELDS) * grid.spans, np.float64)
        card.launch(_TOTAL_SPANS[self._variant], grid.blocks, self._sorted, totals)
        fields = card.device.download(totals).reshape(-1, grid.spans)
        self._totals, self._pairs = fields[:SPAN_FIELDS], fields[SPAN_FIELDS:]
        self._link(ALONE)

    def _link(self, around: Surroundings) -> None:
        self._starts, self._cost_before = span_starts(self._totals, around), around.cost_change
        count = float if self._weighted else int
        self.positives, self.negatives = count(self._starts.positives), count(self._starts.negatives)

    def within(self, around: Surroundings) -> "DeviceRanking":
        """Return a copy that counts these rows as one range of a larger ranking."""
        other = copy(self)
        vars(other).pop("_uploaded_starts", None)
        other._link(around)
        if other.positives + other.negatives > MOST_ROWS_IN_32_BITS:
            other._in_integers, other._variant = False, (self._variant[0], "double")
        return other

    def sorted_rows(self) -> tuple[np.ndarray, np.ndarray | None, np.ndarray | None, int]:
        """Return the packed rows, their weights, their carried values and the size of the first half."""
        packed, weights, first_half, _, carried = self._rows
        download = self._card.device.download
        return (
            download(packed),
            None if weights is None else download(weights),
            None if carried is None else download(carried),
            first_half,
        )

    @cached_property
    def _uploaded_starts(self) -> Buffer:
        return self._card.upload(self._starts.table)

    def _scales(self) -> tuple[np.float64, np.float64]:
        return np.float64(unit_scale(self.positives)), np.float64(unit_scale(self.negatives))

    @needing_room()
    def _reduce(
        self, variants: dict[tuple[str | bool, ...], Kernel], fields: int, *arguments: Argument
    ) -> np.ndarray:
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

    def twice_pairs_won(self) -> float | None:
        if self._in_integers:
            return int(self._linked_pairs(np.uint64))
        is_plain = all(
            _LEAST_PLAIN_TOTAL < total < _MOST_PLAIN_TOTAL for total in (self.positives, self.negatives)
        )
        # Constant scores must give exactly 0.5, and labels that are all right exactly 1, as `sums` does.
        return float(self._linked_pairs(np.float64)) if is_plain and self._starts.steps > 2 else None

    def _linked_pairs(self, dtype: type[np.number]) -> np.number:
        """Add the pairs whose rows lie in different spans to those that each span has counted itself."""
        tp_before, fp_before, _, _, fp_at_last_step = self._starts.table.astype(dtype)
        tp, fp, steps = self._totals[:3].astype(dtype)
        twice_won, tp_at_first_step = self._pairs.astype(dtype)
        # A tie that runs into a span has its negatives since the last step, and its positives up to the next.
        tied = (fp_before - fp_at_last_step) * np.where(steps > 0, tp_at_first_step, tp)
        total: np.number = (twice_won + 2 * tp_before * fp + tied).sum()
        return total

    def twice_area_until(self, fp_limit: float) -> float:
        return float(summed(self._reduce(_AREA_UNTIL, 1, np.float64(fp_limit))[0]))

    def table(self) -> StepTable:
        return self._table_of(0, self._grid.spans)

    def map_tables(self, read: Callable[[StepTable], Result]) -> list[Result]:
        spans, stride = self._grid.spans, max(_FEWEST_SPLIT_STEPS // self._grid.span_rows, 1)
        return [read(self._table_of(first, min(first + stride, spans))) for first in range(0, spans, stride)]

    def score_reaching(self, weight: float) -> float:
        span = self._starts.span_reaching(weight)
        return self._table_of(span, span + 1).score_reaching(weight)

    @needing_room()
    def _table_of(self, first_span: int, stop_span: int) -> StepTable:
        def steps_until(span: int) -> int:
            return self._starts.steps_before(span) - self._starts.steps_before(first_span)

        device, spans = self._card.device, self._grid.spans
        steps = steps_until(stop_span)
        columns = [np.empty(steps, dtype) for dtype in (self._key_dtype, np.uint64, np.uint64)]
        spans_per_piece = spans if steps < _FEWEST_SPLIT_STEPS else -(-spans // _TABLE_PIECES)
        for first in range(first_span, stop_span, spans_per_piece):
            stop = min(first + spans_per_piece, stop_span)
            targets = [column[steps_until(first) : steps_until(stop)] for column in columns]
            if not len(targets[0]):
                continue
            for target, buffer in zip(targets, self._written_steps(first, stop)):
                device.download(buffer, target)
            del buffer  # frees this piece before the next is made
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

    def _cost_changes(self) -> list[Buffer]:
        """Return two buffers whose sum is the change in cost at each step.

        They are the tp and fp of a scan that takes the carried values as weights.
        """
        scan = DeviceRanking(self._card, self._rows._replace(weights=self._rows.carried), self.score_type)
        return scan.within(Surroundings(self._cost_before))._written_steps(0, self._grid.spans)[1:]

    @needing_room()
    def search(self, program: Program) -> Candidate | None:
        chosen = self._starts.spans_to_search(program)
        if not len(chosen):
            return None
        spans = self._sorted, self._uploaded_starts, np.int64(self._grid.spans)
        changes = self._cost_changes() if program.reads_costs else [None, None]
        counts = np.float64(self.positives), np.float64(self.negatives), *changes
        shortfalls, merits, keys, tp, fp = search_steps(
            self._card, self._variant, program, spans, chosen, counts
        )
        if (at := best_index(shortfalls, merits)) is None:
            return None
        threshold = scores_of(keys[at : at + 1].view(np.uint64).astype(self._key_dtype), self.score_type)
        return Candidate(shortfalls.item(at), merits.item(at), threshold.item(), tp.item(at), fp.item(at))

    def by_segment(self, segments: int, codes: Column | None) -> DeviceSegmentRanking:
        return DeviceSegmentRanking(self._card, self._rows, self.score_type, segments, codes)

    def joined(self, other: Ranking) -> Ranking:
        from gpueval.backends.cpu.steps import merge_rankings  # late, to keep start-up short

        return merge_rankings(self, other)

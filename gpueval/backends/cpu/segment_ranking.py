"""Sums the ranking metrics of each segment. Grouping sorted rows by segment keeps their order."""

import numpy as np

from gpueval.backends.cpu.compiling import Index, interpretable, kernel
from gpueval.backends.cpu.pieces import PIECE_ROWS, map_pieces
from gpueval.backends.cpu.resampled_search import search_resamples
from gpueval.backends.cpu.resampled_steps import resample_steps
from gpueval.backends.cpu.search import (
    BLOCK_STEPS,
    fill,
    first_to_beat,
    microseconds_per_step,
    run_program,
    slots_for,
)
from gpueval.backends.cpu.segments import Partitioned, partition
from gpueval.backends.cpu.sorting import SortedRows
from gpueval.backends.cpu.steps import area_until, count_span, count_steps, sum_steps, weigh_steps
from gpueval.backends.cpu.threads import map_rows
from gpueval.backends.cpu.tiles import TILE_ROWS
from gpueval.backends.draws import Draws
from gpueval.backends.pieces import Pieces, SegmentRanking
from gpueval.backends.spans import SPAN_FIELDS
from gpueval.columns.column import Column
from gpueval.columns.number_types import NumberType
from gpueval.formulas.programs import Candidate, Program, Slot

_SKIPPED_ROWS = 128  # the steps of this many rows are counted at once, by a loop that vectorises


class HostSegmentRanking(SegmentRanking):
    def __init__(
        self, source: SortedRows, score_type: NumberType, segments: int, codes: Column | None
    ) -> None:
        def total(table: np.ndarray, _: slice, results: np.ndarray) -> None:
            _total_pieces(self._rows, self._weights, table, np.empty((2, PIECE_ROWS + 1)), results)

        sizes, self._rows, self._weights, self._numbers = _grouped(source, segments, codes)
        pieces = Pieces.of(sizes, PIECE_ROWS)
        super().__init__(pieces, map_pieces(total, pieces, SPAN_FIELDS), score_type)

    def _scan(self, of_segment: np.ndarray) -> np.ndarray:
        def scan(table: np.ndarray, chosen: slice, results: np.ndarray) -> None:
            starts, steps = self._starts[:, chosen].copy(), np.empty((2, PIECE_ROWS + 1))
            _sum_pieces(self._rows, self._weights, table, starts, of_segment, steps, results)

        return map_pieces(scan, self._pieces, 4)

    def _search(self, program: Program, totals: np.ndarray) -> np.ndarray:
        def search(table: np.ndarray, chosen: slice, results: np.ndarray) -> None:
            starts, steps = self._starts[:, chosen].copy(), np.empty((2, PIECE_ROWS + 1))
            code = program.codes, program.constants, slots_for(program)
            _search_pieces(self._rows, self._weights, table, starts, totals, *code, steps, results)

        return map_pieces(search, self._pieces, len(Candidate._fields))

    def placements(self, rows: int) -> Column:
        counts, placed = np.zeros((2, self._table_size)), np.zeros(rows)
        totals = np.array([self.positives, self.negatives])

        def write(table: np.ndarray, chosen: slice, _: np.ndarray) -> None:
            starts, steps = self._starts[:, chosen].copy(), np.empty((2, PIECE_ROWS + 1))
            _write_steps(self._rows, self._weights, table, starts, steps, counts)

        def place(table: np.ndarray, chosen: slice, _: np.ndarray) -> None:
            _place_rows(self._rows, self._numbers, table, self._starts[2, chosen], counts, totals, placed)

        for work in (write, place):
            map_pieces(work, self._pieces, 0)
        return Column.of("placements", placed)

    def _resample(self, scales: np.ndarray, draws: Draws, max_fpr: float | None) -> np.ndarray:
        assert self._numbers is not None
        columns = self._rows, self._numbers, self._weights
        return resample_steps(columns, self._pieces, scales, draws, max_fpr)

    def _search_resamples(self, draws: Draws, totals: np.ndarray, program: Program) -> np.ndarray:
        assert self._numbers is not None
        columns = self._rows, self._numbers, self._weights
        return search_resamples(columns, self._pieces, draws, totals, program)


def _grouped(
    source: SortedRows, segments: int, codes: Column | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None, np.ndarray | None]:
    """Group the rows by segment. Return the bins' sizes, and the rows, their weights and their numbers.

    Without `codes`, the rows carry their segments instead of their numbers.
    """
    rows, weights, first_half, _, carried = source
    assert carried is not None
    if segments == 1:
        return np.array([[first_half, len(rows) - first_half]]), rows, weights, carried
    segment_of_row = carried if codes is None else np.empty(len(rows), np.int32)

    def look_up(part: slice) -> None:
        assert codes is not None
        segment_of_row[part] = codes.values[carried[part].astype(np.intp)]

    def moved(first: np.ndarray, second: np.ndarray | None) -> Partitioned:
        return partition(
            lambda part: (segment_of_row[part], first[part], None if second is None else second[part]),
            [slice(0, first_half), slice(first_half, len(rows))],
            segments,
        )

    if codes is None:
        return *moved(rows, weights), None
    map_rows(look_up, len(rows), TILE_ROWS)
    return *moved(rows, weights), moved(carried, None)[1]


def _rows_and_pieces(rows: np.ndarray, _: object, table: np.ndarray, *_others: object) -> int:
    return len(rows) + table.shape[1]


@kernel
def _ends_with_step(rows: np.ndarray, stop: int, bin_stop: int) -> bool:
    """Return whether the row before `stop` is a step, which it is unless it ties with the next row."""
    return stop == bin_stop or rows[stop - 1] ^ rows[stop] > 1


@interpretable(4, _rows_and_pieces)
def _total_pieces(
    rows: np.ndarray, weights: np.ndarray | None, table: np.ndarray, steps: np.ndarray, results: np.ndarray
) -> None:
    for piece in range(table.shape[1]):
        start, stop = table[0, piece], table[1, piece]
        if start == stop:
            continue
        ends = _ends_with_step(rows, stop, table[3, piece])
        if weights is None:
            for field, total in enumerate(count_span(rows[start:stop], ends)):
                results[field, piece] = total
        else:
            count, tp, fp = weigh_steps(
                rows[start:stop], weights[start:stop], ends, 0.0, 0.0, steps[0], steps[1], None
            )
            results[0, piece], results[1, piece], results[2, piece] = tp, fp, count
            if count:
                results[3, piece], results[4, piece] = steps[0, count], steps[1, count]


@kernel
def _steps_of(
    rows: np.ndarray,
    weights: np.ndarray | None,
    piece: np.ndarray,
    starts: np.ndarray,
    tp: np.ndarray,
    fp: np.ndarray,
) -> int:
    """Write the counts at the step before the piece and at each step in it. Return its number of steps."""
    start, stop = piece[0], piece[1]
    tp_before, fp_before, _, tp[0], fp[0] = starts
    if start == stop:
        return 0
    ends = _ends_with_step(rows, stop, piece[3])
    if weights is None:
        return count_steps(rows[start:stop], ends, tp_before, fp_before, tp, fp, None)[0]
    return weigh_steps(rows[start:stop], weights[start:stop], ends, tp_before, fp_before, tp, fp, None)[0]


@interpretable(8, _rows_and_pieces)
def _sum_pieces(
    rows: np.ndarray,
    weights: np.ndarray | None,
    table: np.ndarray,
    starts: np.ndarray,
    of_segment: np.ndarray,
    steps: np.ndarray,
    results: np.ndarray,
) -> None:
    tp, fp = steps[0], steps[1]
    for piece in range(table.shape[1]):
        count = _steps_of(rows, weights, table[:, piece], starts[:, piece], tp, fp) + 1
        positives, negatives, tp_scale, fp_scale, fp_limit = of_segment[:, table[4, piece]]
        sums = sum_steps(tp[:count], fp[:count], positives, negatives, tp_scale, fp_scale)
        results[0, piece], results[1, piece], results[2, piece] = sums
        if fp[0] < fp_limit:
            results[3, piece] = area_until(tp[:count], fp[:count], fp_limit, tp_scale, fp_scale)


@interpretable(5, _rows_and_pieces)
def _write_steps(
    rows: np.ndarray,
    weights: np.ndarray | None,
    table: np.ndarray,
    starts: np.ndarray,
    steps: np.ndarray,
    counts: np.ndarray,
) -> None:
    for piece in range(table.shape[1]):
        count = _steps_of(rows, weights, table[:, piece], starts[:, piece], steps[0], steps[1])
        first = np.int64(starts[2, piece])
        for side in range(2):
            for step in range(1, count + 1):
                counts[side, first + step] = steps[side, step]


@interpretable(4, _rows_and_pieces)
def _place_rows(
    rows: np.ndarray,
    numbers: np.ndarray,
    table: np.ndarray,
    first_steps: np.ndarray,
    counts: np.ndarray,
    totals: np.ndarray,
    placed: np.ndarray,
) -> None:
    """Write the values of `SegmentRanking.placements` into `placed`, by the rows' numbers."""
    for piece in range(table.shape[1]):
        step = np.int64(first_steps[piece])
        for i in range(table[0, piece], table[1, piece]):
            is_positive = np.int64(rows[i] & 1)  # it is also the index of the other class in `counts`
            total = totals[is_positive, table[4, piece]]
            # The mean of the counts before and after the row's step gives half of the rows that it ties with.
            above = (
                (counts[is_positive, step] / 2 + counts[is_positive, step + 1] / 2) / total if total else 0.0
            )
            placed[np.int64(numbers[i])] = is_positive + (1 - 2 * is_positive) * above
            step += _ends_with_step(rows, i + 1, table[3, piece])


@interpretable(
    lambda _rows, _weights, _table, _starts, _totals, codes, *_: 4 + microseconds_per_step(codes),
    size=lambda rows, _, table, *_others: len(rows) + 16 * table.shape[1],
)
def _search_pieces(
    rows: np.ndarray,
    weights: np.ndarray | None,
    table: np.ndarray,
    starts: np.ndarray,
    totals: np.ndarray,
    codes: np.ndarray,
    constants: np.ndarray,
    slots: np.ndarray,
    steps: np.ndarray,
    results: np.ndarray,
) -> None:
    """Write the fields of `SegmentRanking._search`."""
    tp, fp, keys = steps[0], steps[1], results[2].view(np.uint64)
    tps, fps, fns, tns = (
        slots[Slot.TP.value],
        slots[Slot.FP.value],
        slots[Slot.FN.value],
        slots[Slot.TN.value],
    )
    # Small pieces share the slots, since running the program for a few steps costs as much as for hundreds.
    # A run is the steps of one piece that wait there: its piece, its first step, and its start and stop.
    runs, ranks = np.empty((BLOCK_STEPS, 4), np.int64), np.empty((2, BLOCK_STEPS), np.int64)
    best_steps, waiting, filled = np.full(table.shape[1], -1), 0, 0
    results[0] = np.nan
    for piece in range(table.shape[1]):
        count, done = _steps_of(rows, weights, table[:, piece], starts[:, piece], tp, fp), 0
        while done < count:
            taken = min(count - done, BLOCK_STEPS - filled)
            fill(tp[1 + done :], taken, totals[0, table[4, piece]], tps[filled:], fns[filled:])
            fill(fp[1 + done :], taken, totals[1, table[4, piece]], fps[filled:], tns[filled:])
            runs[waiting] = piece, done, filled, filled + taken
            waiting, filled, done = waiting + 1, filled + taken, done + taken
            if filled == BLOCK_STEPS:
                run_program(codes, constants, slots, filled)
                _keep_leaders(runs[:waiting], slots, ranks, results, best_steps)
                waiting = filled = 0
    run_program(codes, constants, slots, filled)
    _keep_leaders(runs[:waiting], slots, ranks, results, best_steps)
    for piece, best in enumerate(best_steps):
        if best >= 0:
            keys[piece] = _row_of_step(rows[table[0, piece] : table[1, piece]], best) >> Index(1)


@kernel
def _keep_leaders(
    runs: np.ndarray, slots: np.ndarray, ranks: np.ndarray, results: np.ndarray, best_steps: np.ndarray
) -> None:
    """Let the best rated step of each run replace its piece's result, if it is better."""
    shortfalls, merits = slots[Slot.SHORTFALL.value], slots[Slot.MERIT.value]
    for piece, first_step, start, stop in runs:
        at = first_to_beat(
            results[0, piece], results[1, piece], shortfalls[start:stop], merits[start:stop], ranks
        )
        if at >= 0:
            best_steps[piece], column = first_step + at, start + at
            results[0, piece], results[1, piece] = shortfalls[column], merits[column]
            results[3, piece], results[4, piece] = slots[Slot.TP.value, column], slots[Slot.FP.value, column]


@kernel
def _row_of_step(rows: np.ndarray, step: int) -> int:
    """Return a row that has the score of this step, counted from 0."""
    at = 0
    while at + _SKIPPED_ROWS < len(rows):
        following, passed = rows[at:], 0
        for i in range(_SKIPPED_ROWS):
            passed += following[i] ^ following[i + 1] > 1
        if passed > step:
            break
        at, step = at + _SKIPPED_ROWS, step - passed
    while step:
        at, step = at + 1, step - (rows[at] ^ rows[at + 1] > 1)
    return Index(rows[at])

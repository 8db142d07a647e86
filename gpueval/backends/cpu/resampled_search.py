"""Finds the best step of many bootstrap resamples in one walk over the sorted rows."""

import numpy as np

from gpueval.backends.cpu.compiling import Index, each_lane, interpretable, kernel, select
from gpueval.backends.cpu.draws import (
    DRAWN_ROWS,
    LANES,
    Stream,
    Work,
    by_resample,
    draw,
    microseconds_to_draw,
    resample_runs,
)
from gpueval.backends.cpu.search import BLOCK_STEPS, microseconds_per_step, run_program, slots_for
from gpueval.backends.draws import Draws
from gpueval.backends.pieces import Pieces
from gpueval.formulas.programs import Program, Slot

# These are the offsets of the fields in a segment's state: those of the best step so far, the counts before
# the current piece, and the resample's totals.
_SHORTFALL, _MERIT, _BEST_TP, _BEST_FP, _TP, _FP, _POSITIVES, _NEGATIVES = range(0, 8 * LANES, LANES)
_FIELDS = 8
# The counts within the current piece follow them.
_PIECE_TP, _PIECE_FP = _FIELDS * LANES, (_FIELDS + 1) * LANES


def search_resamples(
    columns: tuple[np.ndarray, np.ndarray, np.ndarray | None],
    pieces: Pieces,
    draws: Draws,
    totals: np.ndarray,
    program: Program,
) -> np.ndarray:
    """Do `SegmentRanking._search_resamples`. The columns are the sorted rows, their numbers and weights."""

    def prepare(table: np.ndarray) -> Work:
        return lambda stream, task_state: _walk(
            stream,
            *columns,
            table,
            program.codes,
            program.constants,
            slots_for(program),
            task_state.reshape(len(task_state), -1),
        )

    state = np.zeros((draws.resamples // LANES, len(pieces.firsts), _FIELDS, LANES))
    positions = by_resample(np.arange(state.size).reshape(state.shape)[:, :, _POSITIVES // LANES :])
    state[:, :, _SHORTFALL // LANES], state.flat[positions] = np.nan, totals
    return by_resample(resample_runs(pieces, draws, _FIELDS, prepare, state)[:, :, : _TP // LANES])


@interpretable(
    lambda stream, *others: microseconds_to_draw(stream) + 10 * microseconds_per_step(others[4]),
    size=lambda _, rows, *_others: len(rows),
)
def _walk(
    stream: Stream,
    rows: np.ndarray,
    numbers: np.ndarray,
    weights: np.ndarray | None,
    table: np.ndarray,
    codes: np.ndarray,
    constants: np.ndarray,
    slots: np.ndarray,
    state: np.ndarray,
) -> None:
    """Search the pieces. The counts are added as in `resampled_steps`, so they end exactly on its totals."""
    words, drawn = np.empty(DRAWN_ROWS * LANES, np.uint32), np.empty(DRAWN_ROWS * LANES)
    # Fixed offsets in one array show the compiler that no two fields overlap.
    fields = np.empty(_PIECE_FP + LANES)
    tp, fp = slots[Slot.TP.value], slots[Slot.FP.value]
    for piece in range(table.shape[1]):
        stop, bin_stop, segment = table[1, piece], table[3, piece], table[4, piece]
        for at in each_lane(_PIECE_TP):
            fields[at] = state[segment, at]
        fields[_PIECE_TP:], waiting = 0.0, 0
        for start in range(table[0, piece], stop, DRAWN_ROWS):
            draw(stream, numbers, weights, start, min(start + DRAWN_ROWS, stop), words, drawn)
            for i in range(start, min(start + DRAWN_ROWS, stop)):
                side, first = Index(_PIECE_TP if rows[i] & 1 else _PIECE_FP), Index((i - start) * LANES)
                for lane in each_lane(Index(LANES)):
                    fields[side + lane] += drawn[first + lane]
                if i + 1 == bin_stop or rows[i] ^ rows[i + 1] > 1:  # only the last row of a tie is a step
                    for lane in each_lane(Index(LANES)):
                        tp[Index(waiting) + lane] = (
                            fields[Index(_TP) + lane] + fields[Index(_PIECE_TP) + lane]
                        )
                        fp[Index(waiting) + lane] = (
                            fields[Index(_FP) + lane] + fields[Index(_PIECE_FP) + lane]
                        )
                    waiting += LANES
                # Steps wait until they fill the slots, so that each instruction has many numbers to work on.
                if waiting == BLOCK_STEPS or i + 1 == stop:
                    _rate_steps(codes, constants, slots, waiting, fields)
                    waiting = 0
        for lane in each_lane(LANES):
            fields[_TP + lane] += fields[_PIECE_TP + lane]
            fields[_FP + lane] += fields[_PIECE_FP + lane]
        for at in each_lane(_PIECE_TP):
            state[segment, at] = fields[at]


@kernel
def _rate_steps(
    codes: np.ndarray, constants: np.ndarray, slots: np.ndarray, count: int, fields: np.ndarray
) -> None:
    """Rate the steps in the first `count` columns of `slots`, and keep each lane's best in `fields`."""
    for start in range(0, count, LANES):
        tp, fp = slots[Slot.TP.value, start:], slots[Slot.FP.value, start:]
        fn, tn = slots[Slot.FN.value, start:], slots[Slot.TN.value, start:]
        for lane in each_lane(LANES):
            fn[lane] = fields[_POSITIVES + lane] - tp[lane]
            tn[lane] = fields[_NEGATIVES + lane] - fp[lane]
    run_program(codes, constants, slots, count)
    for start in range(0, count, LANES):
        tp, fp = slots[Slot.TP.value, start:], slots[Slot.FP.value, start:]
        shortfalls, merits = slots[Slot.SHORTFALL.value, start:], slots[Slot.MERIT.value, start:]
        for lane in each_lane(LANES):
            shortfall, merit = shortfalls[lane], merits[lane]
            least, most = fields[_SHORTFALL + lane], fields[_MERIT + lane]
            is_better = (least != least) | (shortfall < least) | ((shortfall == least) & (merit > most))
            wins = is_better & (shortfall == shortfall) & (merit == merit)
            fields[_SHORTFALL + lane] = select(wins, shortfall, least)
            fields[_MERIT + lane] = select(wins, merit, most)
            fields[_BEST_TP + lane] = select(wins, tp[lane], fields[_BEST_TP + lane])
            fields[_BEST_FP + lane] = select(wins, fp[lane], fields[_BEST_FP + lane])

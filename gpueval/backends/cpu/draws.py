"""Draws each row's weight in each resample, as `backends.draws` defines. Every inner loop vectorises."""

from collections.abc import Callable

import numpy as np

from gpueval.backends.cpu.compiling import Index, each_lane, each_row, kernel
from gpueval.backends.cpu.pieces import runs_of
from gpueval.backends.cpu.threads import map_tasks
from gpueval.backends.draws import Draws, poisson_tables
from gpueval.backends.pieces import Pieces
from gpueval.progress import tracked

LANES = 64  # the number of resamples that a task takes side by side
DRAWN_ROWS = 32  # the weights of this many rows stay in L1
_CALLS = LANES // 4  # a call of `philox` gives words for four resamples
_LOW_HALF = np.uint64(2**32 - 1)
_ENDS_OF_ONE = tuple(word for word in poisson_tables(0).words if word < _LOW_HALF)

# The seed, the first resample, whether the weights are frequencies, the two arrays of `PoissonTables`, and
# each row's cluster. The last is empty without clusters, so that one compiled variant serves both cases.
Stream = tuple[np.uint64, int, bool, np.ndarray, np.ndarray, np.ndarray]
Work = Callable[[Stream, np.ndarray], None]


def resample_runs(
    pieces: Pieces,
    draws: Draws,
    fields: int,
    prepare: Callable[[np.ndarray], Work],
    state: np.ndarray | None = None,
) -> np.ndarray:
    """Add up each resample over the runs of pieces, in order. Return [task][segment][field][lane].

    `prepare` takes the table of one run and returns the work for it. Each task does that work for its `LANES`
    resamples, and adds to its slice of the state.
    """
    if state is None:
        state = np.zeros((draws.resamples // LANES, len(pieces.firsts), fields, LANES))
    clusters = np.empty(0, np.int32) if draws.clusters is None else draws.clusters.on_host().values
    common = bool(draws.digits), *poisson_tables(draws.digits), clusters
    streams = [(np.uint64(draws.seed), draws.first + at, *common) for at in range(0, draws.resamples, LANES)]

    def take(work: Work) -> None:
        map_tasks(lambda task: work(*task), list(zip(streams, state)))

    for chosen in tracked(runs_of(pieces)):
        take(prepare(pieces.table[:, chosen].copy()))
    return state


def by_resample(state: np.ndarray) -> np.ndarray:
    """Rearrange the state as [field][segment][resample]. Its lanes go by Philox word and then by call."""
    tasks, segments, fields, _ = state.shape
    by_word = state.reshape(tasks, segments, fields, 4, _CALLS)
    return by_word.transpose(2, 1, 0, 4, 3).reshape(fields, segments, tasks * LANES)


def microseconds_to_draw(stream: Stream) -> float:
    """Return about how long `draw` takes for a row when it is interpreted."""
    return 20 + 250 * len(stream[4]) * stream[2]


@kernel
def philox(c0: int, c1: int, c2: int, c3: int, seed: int) -> tuple[int, int, int, int]:
    """Return the four words of Philox4x32-10. All values are uint64, and only a word's low half counts."""
    k0, k1 = seed, seed >> Index(32)
    for _ in range(10):
        first, second = (c0 & _LOW_HALF) * Index(0xD2511F53), (c2 & _LOW_HALF) * Index(0xCD9E8D57)
        c0, c1, c2, c3 = (second >> Index(32)) ^ c1 ^ k0, second, (first >> Index(32)) ^ c3 ^ k1, first
        k0, k1 = k0 + Index(0x9E3779B9), k1 + Index(0xBB67AE85)
    return c0, c1, c2, c3


@kernel
def _write_words(stream: Stream, number: int, digit: int, words: np.ndarray, start: int) -> None:
    seed, first_call, row, at = stream[0], Index(stream[1] // 4), Index(number), Index(start)
    for call in each_lane(Index(_CALLS)):
        drawn = philox(row, row >> Index(32), first_call + call, Index(digit), seed)
        words[at + call], words[at + call + Index(_CALLS)] = drawn[0], drawn[1]
        words[at + call + Index(2 * _CALLS)], words[at + call + Index(3 * _CALLS)] = drawn[2], drawn[3]


@kernel
def draw(
    stream: Stream,
    numbers: np.ndarray,
    weights: np.ndarray | None,
    start: int,
    stop: int,
    words: np.ndarray,
    drawn: np.ndarray,
) -> None:
    """Write `LANES` weights for each of these rows into `drawn`. `words` is scratch of the same size."""
    clusters = stream[5]
    if weights is not None and stream[2]:
        for i in range(start, stop):
            number = Index(clusters[Index(numbers[i])]) if len(clusters) else Index(numbers[i])
            _draw_repeated(stream, number, np.int64(weights[i]), words, drawn[(i - start) * LANES :])
        return
    # A branch within `_write_words` would have numba count references to the arrays at every row.
    if len(clusters):
        for i in each_row(start, stop):
            _write_words(stream, Index(clusters[Index(numbers[i])]), 0, words, (i - start) * LANES)
    else:
        for i in each_row(start, stop):
            _write_words(stream, Index(numbers[i]), 0, words, (i - start) * LANES)
    for at in each_lane(Index((stop - start) * LANES)):
        word, count = words[at], np.int32(0)
        for end in _ENDS_OF_ONE:
            count = np.int32(count + (word > end))
        drawn[at] = count
    if weights is not None:
        for i in range(stop - start):
            weight = weights[start + i]
            for lane in each_lane(LANES):
                drawn[Index(i * LANES + lane)] *= weight


@kernel
def _draw_repeated(stream: Stream, number: int, repeats: int, words: np.ndarray, drawn: np.ndarray) -> None:
    """Write the counts of a row that stands for `repeats` rows."""
    tables, layout, positions = stream[3], stream[4], words[LANES:]
    drawn[:LANES] = 0
    for digit in range(len(layout)):
        if not repeats >> digit & 1:
            continue
        _write_words(stream, number, digit, words, 0)
        table, half = tables[layout[digit, 0] :], layout[digit, 1] // 2
        positions[:LANES] = 0
        while half:
            for lane in each_lane(LANES):
                position = positions[lane]
                positions[lane] = position + half * (table[Index(position + half - 1)] < words[lane])
            half //= 2
        for lane in each_lane(LANES):
            drawn[lane] += layout[digit, 2] + positions[lane]

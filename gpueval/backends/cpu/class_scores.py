"""Scores a matrix of probabilities or logits that has a column for each class.

A first look at a row finds the best class other than the true one. A second sums the others' probabilities,
or their exponentials relative to that best one. Leaving the true class out keeps a loss near zero accurate.
"""

import numpy as np
from numpy.lib.stride_tricks import as_strided

from gpueval.backends.cpu import tiles
from gpueval.backends.cpu.compiling import Index, add_unordered, inlined, interpretable, kernel
from gpueval.backends.cpu.stored_floats import as_stored, order_key, quick_exp, widened
from gpueval.backends.cpu.term_loops import written_out
from gpueval.backends.cpu.threads import cut, map_tasks
from gpueval.backends.protocol import PER_ROW_TYPES, BadRows, ClassScores, ScoreRequest
from gpueval.columns.column import Column, Rows
from gpueval.columns.planes import Planes

_WIDE = (
    48  # from this many classes on, a vector holds classes of one row; below it, one class of several rows
)
_TILE_ROWS = 1 << 14
_TILE_SCORES = 1 << 20
_FEWEST_SHARED_SCORES = 1 << 16  # a second thread does not pay for fewer
_ROWS_IN_CACHE = 512

# What the two looks find out about each row: the rows of an array of floats, and of one of integers.
_TRUTH, _BEST, _TOTAL, _SQUARES = range(4)
_BEST_CLASS, _AHEAD, _LOWEST_KEY = range(3)

_exp, _log, _log1p = map(written_out, ("exp", "log", "log1p"))


def score_classes(source: Rows, request: ScoreRequest) -> ClassScores:
    totals, outputs = score_tiles(tiles.on_host(source), request)
    return ClassScores.of(totals, request, *(Column.of(source.prediction.name, values) for values in outputs))


def score_tiles(source: Rows, request: ScoreRequest) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return the totals and the columns of `ClassScores`, as plain arrays."""
    truth, scores, _, keep = source.columns()
    outputs = [np.zeros(len(source), dtype) for dtype in PER_ROW_TYPES[: None if request.per_row else 1]]
    top_ks, edges = np.array(request.top_ks, np.int64), np.array(request.edges, float)

    def score_tile(rows: slice) -> np.ndarray:
        classes = np.full(rows.stop - rows.start, -1, np.int32)  # -1 marks a row that is not kept
        kept = True if keep is None else keep.values[rows]
        values = tiles.reals(truth, None, rows) if truth.type.kind == "f" else truth.values[rows]
        np.copyto(classes, values, "unsafe", where=kept)
        weights = np.ones(len(classes)) if source.weights is None else tiles.reals(source.weights, None, rows)

        block, infinite = as_stored(scores.values[rows], scores.type)
        floats, integers = np.zeros((4, len(classes))), np.zeros((3, len(classes)), np.int64)
        is_wide = scores.width >= _WIDE and abs(block.strides[1]) <= abs(block.strides[0])
        look, lines = (_look_along_rows, block) if is_wide else (_look_across_rows, block.T)
        look(*_flat(lines), scores.width, classes, request.logits, request.losses, floats, integers)

        totals, per_row = np.zeros(request.fields), np.zeros((3, len(classes)))
        if request.losses and request.logits:
            _scores_of_logits(floats, per_row)
        elif request.losses:
            _scores_of_probabilities(floats, request.clip, per_row)
        if not request.brier:
            per_row[1] = 0
        tolerance = request.tolerance if request.losses and not request.logits else np.inf
        winners, lowest_key = outputs[0][rows], -infinite + (not request.logits)
        options = request.logits, lowest_key, tolerance, top_ks, edges
        if not _add_up(classes, weights.astype(float), floats, integers, per_row, *options, winners, totals):
            raise BadRows
        if request.per_row:
            for output, values in zip(outputs[1:], (integers[_AHEAD], winners == classes, *per_row)):
                np.copyto(output[rows], values, "unsafe", where=kept)
        return totals

    with np.errstate(over="ignore", invalid="ignore"):  # numpy adds pairwise only along a contiguous axis
        totals = np.array(map_tasks(score_tile, _tiles_of(scores)) or [np.zeros(request.fields)], order="F")
        return totals.sum(axis=0), outputs


def _tiles_of(scores: Column) -> list[slice]:
    """Cut the rows into tiles. Where planes are large, no tile crosses from one into the next."""
    rows, width = len(scores), scores.width
    halved = max(-(-rows // 2), _FEWEST_SHARED_SCORES // width)
    size = max(min(_TILE_ROWS, _TILE_SCORES // width, halved), 1)
    plane_rows = scores.values.plane_rows if type(scores.values) is Planes else 0
    if plane_rows * width < _FEWEST_SHARED_SCORES:
        return cut(0, rows, size)
    return [tile for start in range(0, rows, plane_rows) for tile in cut(start, start + plane_rows, size)]


def _flat(lines: np.ndarray) -> tuple[np.ndarray, int]:
    """Return the memory that the lines span, and the step between them. numba vectorises only such a view."""
    step, size = lines.strides[0], lines.itemsize
    if lines.strides[1] != size or step < 0 or step % size or not lines.flags.aligned:
        lines = lines.copy()
        step = lines.shape[1] * size
    span = (len(lines) - 1) * (step // size) + lines.shape[1]
    return as_strided(lines, (span,), (size,), writeable=False), step // size


def _cells(_flat: np.ndarray, _step: int, width: int, classes: np.ndarray, *_: object) -> int:
    return width * len(classes)


def _rows(floats: np.ndarray, *_: object) -> int:
    return floats.shape[1]


# A row's sums do not vectorise in order, so few calls count as small.
@interpretable(10, _cells, up_to=2048)
def _look_along_rows(
    flat: np.ndarray,
    step: int,
    width: int,
    classes: np.ndarray,
    logits: bool,
    losses: bool,
    floats: np.ndarray,
    integers: np.ndarray,
) -> None:
    for i in range(len(classes)):
        if classes[i] < 0:
            continue
        row, true_class = flat[i * step : i * step + width], classes[i]
        before, after, truth = row[:true_class], row[true_class + 1 :], order_key(row[true_class])
        best = lowest = order_key(row[1 if true_class == 0 else 0])
        ahead = np.int32(0)
        for j in range(len(before)):
            key = order_key(before[Index(j)])
            best, lowest, ahead = max(best, key), min(lowest, key), np.int32(ahead + (key > truth))
        for j in range(len(after)):
            key = order_key(after[Index(j)])
            best, lowest, ahead = max(best, key), min(lowest, key), np.int32(ahead + (key >= truth))
        best_class = _first_with_key(before, best)
        if best_class == true_class:
            best_class += 1 + _first_with_key(after, best)
        integers[_BEST_CLASS, i], integers[_AHEAD, i] = best_class, ahead
        integers[_LOWEST_KEY, i] = min(lowest, truth)
        floats[_TRUTH, i], floats[_BEST, i] = widened(row[true_class]), widened(row[best_class])
        if losses:
            for others in (before, after):
                for start in range(0, len(others), _TILE_ROWS):  # short runs keep the sums accurate
                    total, squares = _sum_of_run(others[start : start + _TILE_ROWS], logits, floats[_BEST, i])
                    floats[_TOTAL, i] += total
                    floats[_SQUARES, i] += squares


@kernel
def _first_with_key(scores: np.ndarray, key: int) -> int:
    """Return the position of the first score with this key, or else their number."""
    for start in range(0, len(scores), 256):
        run, matches = scores[start : start + 256], False
        for j in range(len(run)):
            matches |= order_key(run[Index(j)]) == key
        for j in range(len(run) if matches else 0):
            if order_key(run[j]) == key:
                return start + j
    return len(scores)


@inlined
def _value_of(score: float, logits: bool, best: float) -> float:
    return quick_exp(score - best) if logits else score


@kernel
def _sum_of_run(scores: np.ndarray, logits: bool, best: float) -> tuple[float, float]:
    total = squares = 0.0
    for j in range(len(scores)):
        value = _value_of(widened(scores[Index(j)]), logits, best)
        total, squares = add_unordered(total, value), add_unordered(squares, value * value)
    return total, squares


@interpretable(12, _cells, up_to=1 << 14)
def _look_across_rows(
    flat: np.ndarray,
    step: int,
    width: int,
    classes: np.ndarray,
    logits: bool,
    losses: bool,
    floats: np.ndarray,
    integers: np.ndarray,
) -> None:
    truth, best = np.empty(_ROWS_IN_CACHE, flat.dtype), np.empty(_ROWS_IN_CACHE, flat.dtype)
    lowest = np.full(_ROWS_IN_CACHE, order_key(flat[0]))
    best_class, ahead = np.empty(_ROWS_IN_CACHE, np.int32), np.empty(_ROWS_IN_CACHE, np.int32)
    for start in range(0, len(classes), _ROWS_IN_CACHE):
        count = min(len(classes) - start, _ROWS_IN_CACHE)
        true_class = np.maximum(classes[start : start + count], np.int32(0))
        first, second = flat[start:], flat[step + start :]
        for i in range(count):
            truth[i] = first[Index(true_class[i] * step + i)]
        for i in range(count):  # the first class other than the true one is the best so far
            of_first, of_second = first[i], second[i]
            best_class[i], best[i] = true_class[i] == 0, of_second if true_class[i] == 0 else of_first
            lowest[i], ahead[i] = order_key(of_first), 0
        for j in range(width):
            line, this = flat[j * step + start : j * step + start + count], np.int32(j)
            for i in range(count):
                score, so_far = line[i], best[i]
                key, true_key = order_key(score), order_key(truth[i])
                is_better = (key > order_key(so_far)) & (this != true_class[i])
                best_class[i] = this if is_better else best_class[i]
                best[i] = score if is_better else so_far
                lowest[i] = min(lowest[i], key)
                ahead[i] += (key > true_key) | ((key == true_key) & (this > true_class[i]))
        # A loop for each output, since only such a loop vectorises.
        _widen(truth[:count], floats[_TRUTH, start:])
        _widen(best[:count], floats[_BEST, start:])
        _copy(best_class[:count], integers[_BEST_CLASS, start:])
        _copy(ahead[:count], integers[_AHEAD, start:])
        _copy(lowest[:count], integers[_LOWEST_KEY, start:])
        bests, totals, squares = floats[_BEST, start:], floats[_TOTAL, start:], floats[_SQUARES, start:]
        for j in range(width if losses else 0):
            line, this = flat[j * step + start : j * step + start + count], np.int32(j)
            for i in range(count):
                at = Index(i)
                value = _value_of(widened(line[at]), logits, bests[at])
                value = value if this != true_class[at] else 0.0
                totals[at] += value
                squares[at] += value * value


@kernel
def _widen(stored: np.ndarray, results: np.ndarray) -> None:
    for i in range(len(stored)):
        results[i] = widened(stored[i])


@kernel
def _copy(values: np.ndarray, results: np.ndarray) -> None:
    for i in range(len(values)):
        results[i] = values[i]


@interpretable(40, _rows)
def _scores_of_logits(floats: np.ndarray, per_row: np.ndarray) -> None:
    """Write each row's loss, Brier score and confidence. Exponentials are relative to the higher logit."""
    for i in range(floats.shape[1]):
        truth, others, is_masked = floats[_TRUTH, i], floats[_TOTAL, i], floats[_TRUTH, i] == -np.inf
        gap = np.inf if is_masked else floats[_BEST, i] - truth
        smaller = _exp(-abs(gap))
        of_truth, scale = smaller if gap > 0 else 1.0, 1.0 if gap > 0 else smaller
        past_one = max(others * scale + (of_truth - 1), 0.0)
        confidence = 1 / (1 + past_one)
        share = scale * confidence
        miss = 1.0 if is_masked else others * share
        per_row[0, i] = max(gap, 0.0) + _log1p(past_one)
        per_row[1, i] = miss * miss + floats[_SQUARES, i] * share * share
        per_row[2, i] = confidence


@interpretable(25, _rows)
def _scores_of_probabilities(floats: np.ndarray, clip: float, per_row: np.ndarray) -> None:
    for i in range(floats.shape[1]):
        truth = floats[_TRUTH, i]
        per_row[0, i] = -_log(min(max(truth, clip), 1 - clip))
        per_row[1, i] = (1 - truth) * (1 - truth) + floats[_SQUARES, i]
        per_row[2, i] = max(truth, floats[_BEST, i])


@interpretable(15)
def _add_up(
    classes: np.ndarray,
    weights: np.ndarray,
    floats: np.ndarray,
    integers: np.ndarray,
    per_row: np.ndarray,
    logits: bool,
    lowest_usable_key: int,
    tolerance: float,
    top_ks: np.ndarray,
    edges: np.ndarray,
    winners: np.ndarray,
    totals: np.ndarray,
) -> bool:
    """Write the winners and the totals, and return whether every kept row is usable."""
    weight = log_loss = brier = 0.0
    usable, outside, unnormalised = True, 0, 0
    for i in range(len(classes)):
        kept, truth, best, w = classes[i] >= 0, floats[_TRUTH, i], floats[_BEST, i], weights[i]
        is_finite = (truth < np.inf) & (best < np.inf) & (integers[_LOWEST_KEY, i] >= lowest_usable_key)
        has_a_class = (truth > -np.inf) | (best > -np.inf)
        usable &= (not kept) | (is_finite & has_a_class & (w > 0) & (w < np.inf))
        is_right = (truth > best) | ((truth == best) & (classes[i] < integers[_BEST_CLASS, i]))
        winners[i] = (classes[i] if is_right else integers[_BEST_CLASS, i]) * kept
        weight = add_unordered(weight, w if kept else 0.0)
        log_loss = add_unordered(log_loss, w * per_row[0, i] if kept else 0.0)
        brier = add_unordered(brier, w * per_row[1, i] if kept else 0.0)
        outside += kept & (not logits) & ((integers[_LOWEST_KEY, i] < 0) | (truth > 1) | (best > 1))
        unnormalised += kept & (abs(floats[_TOTAL, i] + truth - 1) > tolerance)
    totals[0], totals[1], totals[2], totals[3], totals[4] = weight, log_loss, brier, outside, unnormalised
    for k in range(len(top_ks)):
        hits = 0.0
        for i in range(len(classes)):
            hits = add_unordered(
                hits, weights[i] if (classes[i] >= 0) & (integers[_AHEAD, i] < top_ks[k]) else 0.0
            )
        totals[5 + k] = hits
    for i in range(len(classes) if len(edges) else 0):
        if classes[i] >= 0:
            at = 5 + len(top_ks)
            for edge in edges:
                at += per_row[2, i] > edge
            totals[at] += weights[i] * (per_row[2, i] - (winners[i] == classes[i]))
    return usable

"""Scores a matrix of probabilities or logits that has a column for each class.

A first look at a row finds the best class other than the true one. A second sums the others' probabilities,
or their exponentials relative to that best one. Leaving the true class out keeps a loss near zero accurate.
The generated loop of the terms then works out the rows' losses from those findings.
"""

import numpy as np
from numpy.lib.stride_tricks import as_strided

from gpueval.backends.cpu import tiles
from gpueval.backends.cpu.compiling import Index, add_unordered, inlined, interpretable, kernel, select
from gpueval.backends.cpu.stored_floats import as_stored, order_key, quick_exp, widened
from gpueval.backends.cpu.term_loops import sum_of_tile, write_tile
from gpueval.backends.cpu.threads import cut, map_tasks
from gpueval.backends.protocol import BadRows, ClassScores
from gpueval.backends.term_code import code_for
from gpueval.columns.column import Column, Rows
from gpueval.columns.planes import Planes
from gpueval.formulas.sums import Term
from gpueval.tallies.calibration_terms import FINDINGS

# From this many classes on, a vector holds classes of one row. Below it, it holds one class of several rows.
_WIDE = 48
_TILE_ROWS = 1 << 14
_TILE_SCORES = 1 << 20
_FEWEST_SHARED_SCORES = 1 << 16  # a second thread does not pay for fewer
_ROWS_IN_CACHE = 512

# What the two looks find out about each row: the rows of the array `floats`.
_TRUTH, _BEST, _TOTAL, _SQUARES = range(len(FINDINGS))


def score_classes(
    source: Rows, logits: bool, terms: tuple[Term, ...], written: tuple[Term, ...]
) -> ClassScores:
    source, summing, writing = tiles.on_host(source), code_for(terms), code_for(written)
    scores = source.prediction
    read = summing.spec.findings + writing.spec.findings
    sums_others = "other_total" in read or "other_squares" in read
    outputs: dict[str, np.ndarray] = {"winners": np.empty(len(source), np.int32)}
    if written:
        outputs["are_right"] = np.zeros(len(source), np.uint8)
        outputs |= {term.name: np.zeros(len(source)) for term in written}

    def score_tile(rows: slice) -> tuple[np.ndarray, bool]:
        classes, weights = _classes_and_weights(source, rows)
        block, one, infinite = as_stored(scores.values[rows], scores.type)
        is_wide = scores.width >= _WIDE and abs(block.strides[1]) <= abs(block.strides[0])
        look, lines = (_look_along_rows, block) if is_wide else (_look_across_rows, block.T)
        floats, ranks = np.empty((len(FINDINGS), len(classes))), np.empty(len(classes), np.int32)
        winners = outputs["winners"][rows]
        lowest, lowest_top, highest = look(
            *_flat(lines), scores.width, classes, logits, sums_others, floats, winners, ranks
        )
        # A logit of minus infinity masks its class, but one class must be left.
        lowest_allowed = -infinite if logits else 1 - infinite
        if highest >= infinite or lowest_top <= -infinite or lowest < lowest_allowed:
            raise BadRows
        are_right, findings = winners == classes, dict(zip(FINDINGS, floats))
        if written:
            each_row = write_tile(writing, (are_right, ranks, None, None), **findings)
            outputs["are_right"][rows] = are_right
            for term, values in zip(written, each_row):
                np.copyto(outputs[term.name][rows], values, where=classes >= 0)
        is_outside = not logits and (lowest < 0 or highest > one)
        return sum_of_tile(summing, (are_right, ranks, None, weights), **findings), is_outside

    of_no_rows = np.zeros((len(terms), 1)), False
    partials, outside = zip(*(map_tasks(score_tile, _tiles_of(scores)) or [of_no_rows]))
    columns = {name: Column.of(scores.name, values) for name, values in outputs.items()}
    return ClassScores(summing.sums(np.concatenate(partials, axis=1), ()), any(outside), **columns)


def _classes_and_weights(source: Rows, rows: slice) -> tuple[np.ndarray, np.ndarray | None]:
    """The matrix is read in place, so a row that is not kept stays, with the class -1 and the weight 0."""
    truth, weights = source.truth, tiles.weights(source, rows)
    classes = tiles.reals(truth, None, rows) if truth.type.kind == "f" else truth.values[rows]
    if source.keep is None or (kept := source.keep.values[rows]).all():
        return classes.astype(np.int32), weights
    all_weights = kept.astype(float)
    if weights is not None:
        all_weights[kept] = weights
    return np.where(kept, classes, np.int32(-1)).astype(np.int32), tiles.read_only(all_weights)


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


# A row's sums do not vectorise in order, so few calls count as small.
@interpretable(10, _cells, up_to=2048)
def _look_along_rows(
    flat: np.ndarray,
    step: int,
    width: int,
    classes: np.ndarray,
    logits: bool,
    sums_others: bool,
    floats: np.ndarray,
    winners: np.ndarray,
    ranks: np.ndarray,
) -> tuple[int, int, int]:
    """Return the keys of the lowest score, of the lowest among the rows' top ones, and of the highest."""
    lowest_key = lowest_top = highest = 0
    for i in range(len(classes)):
        if classes[i] < 0:
            _leave_out(i, floats, winners, ranks)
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
        winners[i], ranks[i] = _winner(truth, true_class, best, best_class), ahead
        lowest_key, top = min(lowest_key, lowest, truth), max(truth, best)
        lowest_top, highest = min(lowest_top, top), max(highest, top)
        floats[_TRUTH, i], floats[_BEST, i] = widened(row[true_class]), widened(row[best_class])
        floats[_TOTAL, i] = floats[_SQUARES, i] = 0
        if sums_others:
            for others in (before, after):
                for start in range(0, len(others), _TILE_ROWS):  # short runs keep the sums accurate
                    total, squares = _sum_of_run(others[start : start + _TILE_ROWS], logits, floats[_BEST, i])
                    floats[_TOTAL, i] += total
                    floats[_SQUARES, i] += squares
    return lowest_key, lowest_top, highest


@inlined
def _winner(true_key: int, true_class: int, best_key: int, best_class: int) -> int:
    is_right = (true_key > best_key) | ((true_key == best_key) & (true_class < best_class))
    return select(is_right, np.int32(true_class), np.int32(best_class))


@kernel
def _leave_out(row: int, floats: np.ndarray, winners: np.ndarray, ranks: np.ndarray) -> None:
    """Make the row a certain one. With its weight of 0, it then adds to no sum and no count."""
    floats[_TRUTH, row] = 1
    floats[_BEST, row] = floats[_TOTAL, row] = floats[_SQUARES, row] = winners[row] = ranks[row] = 0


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
    sums_others: bool,
    floats: np.ndarray,
    winners: np.ndarray,
    ranks: np.ndarray,
) -> tuple[int, int, int]:
    """Do what `_look_along_rows` does, where each line of `flat` holds one class."""
    lowest_key = lowest_top = highest = 0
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
        _copy(ahead[:count], ranks[start:])
        winning, given, all_kept = winners[start:], classes[start:], True
        for i in range(count):
            winning[i] = _winner(order_key(truth[i]), true_class[i], order_key(best[i]), best_class[i])
        for i in range(count):
            kept, top = given[i] >= 0, max(order_key(truth[i]), order_key(best[i]))
            lowest_key, all_kept = min(lowest_key, lowest[i] * kept), all_kept & kept
            lowest_top, highest = min(lowest_top, top * kept), max(highest, top * kept)
        bests, totals, squares = floats[_BEST, start:], floats[_TOTAL, start:], floats[_SQUARES, start:]
        for i in range(count if sums_others else 0):
            totals[i] = squares[i] = 0
        for j in range(width if sums_others else 0):
            line, this = flat[j * step + start : j * step + start + count], np.int32(j)
            for i in range(count):
                at = Index(i)
                value = _value_of(widened(line[at]), logits, bests[at])
                value = value if this != true_class[at] else 0.0
                totals[at] += value
                squares[at] += value * value
        for i in range(0 if all_kept else count):
            if given[i] < 0:
                _leave_out(start + i, floats, winners, ranks)
    return lowest_key, lowest_top, highest


@kernel
def _widen(stored: np.ndarray, results: np.ndarray) -> None:
    for i in range(len(stored)):
        results[i] = widened(stored[i])


@kernel
def _copy(values: np.ndarray, results: np.ndarray) -> None:
    for i in range(len(values)):
        results[i] = values[i]

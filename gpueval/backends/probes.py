"""For each pass, the calls that take its kernels through every branch that a real call can choose.

A probe asserts nothing itself. It is given the back end that runs both sides and compares them.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from gpueval.backends.draws import BLOCK, Draws
from gpueval.backends.keys import key_of
from gpueval.backends.protocol import Backend, BadRows, Grouping, Loss, RowTerm
from gpueval.backends.samples import SEGMENTS, Sample, typed
from gpueval.backends.spans import Surroundings
from gpueval.inputs.column import Column, Rows
from gpueval.tallies.class_formulas import Counts
from gpueval.tallies.programs import Program, Slot, Term

_CLIP = 2.0**-23


def _with_bad_rows(run: Callable[..., object], spoilt: Iterable[Any], *options: Any) -> None:
    """The two sides must also agree on which inputs they refuse."""
    for rows in spoilt:
        with suppress(BadRows):
            run(rows, *options)


def _screened_columns(sample: Sample, extra: tuple[float, ...]) -> list[Column]:
    cells = [0, 1, 2, *extra * (sample.truth.kind == "f")]
    return [sample.scores(sample.truth, extra=extra), typed(sample.draw(cells, 0, 3), sample.truth)]


def _probe_survey(both: Backend, sample: Sample) -> None:
    ones = typed(np.ones(sample.size), sample.truth)
    for column in [*_screened_columns(sample, (np.nan, np.inf)), sample.with_cell(ones, 0)]:
        both.survey(column, sample.keep(), 0.0, 1.0)


def _probe_narrow(both: Backend, sample: Sample) -> None:
    column, matrix = _screened_columns(sample, (np.nan,))
    for values, drop_zeros in ((column, False), (column, True), (matrix, False)):
        both.narrow(values, sample.keep(), drop_zeros)


def _probe_distinct(both: Backend, sample: Sample) -> None:
    few, many = (typed(sample.draw(np.arange(-100, high), 0), sample.truth) for high in (100, 1400))
    # The many outgrow the first hash table, and the limit of 50 makes every thread give up.
    for column, limit in ((few, 1000), (many, 2000), (many, 50)):
        both.distinct(column, sample.keep(), limit)
    for value in (np.nan, 0.5) if sample.truth.kind == "f" else ():
        both.distinct(sample.with_cell(few, value), sample.keep(), 1000)


def _probe_encode(both: Backend, sample: Sample) -> None:
    column, labels = sample.labels(sample.truth), np.array([-5, 0, 1])
    for dtype in (np.uint8, np.int32, np.float64):
        both.encode(column, sample.keep(), labels, np.array([2, 1, 3], dtype))
    spoilt = [sample.with_cell(column, 0.5)] if sample.truth.kind == "f" else []
    _with_bad_rows(both.encode, spoilt, sample.keep(), labels, np.array([2, 1, 3], np.uint8))


def _probe_residuals(both: Backend, sample: Sample) -> None:
    rows = sample.amounts()
    for pivots in (None, (0.25, -1.0)):
        both.residual_sums(rows, pivots)
    _with_bad_rows(both.residual_sums, sample.spoilt(rows), None)


def _probe_histogram(both: Backend, sample: Sample) -> None:
    few, many = sample.classes(), sample.classes(40)
    # Shared memory holds 32 copies of the first two, fewer of the third, and none of the fourth.
    for rows, low, classes, dense in ((few, -1, 4, True), (few, 0, 3, False), (many, 0, 40, True)):
        both.histogram(rows, low, classes, dense)
    both.histogram(many, 0, 120, True)
    for rows in (many, *sample.spoilt(few, 0.5)):
        both.histogram(rows, 0, 3, True)


def _key_of_one(sample: Sample) -> int:
    return key_of(sample.prediction.readable.type(1), sample.prediction)


def _probe_split(both: Backend, sample: Sample) -> None:
    both.split(rows := sample.scored(), 1, _key_of_one(sample))
    _with_bad_rows(both.split, sample.spoilt(rows, 0.5), 1, _key_of_one(sample))


def _probe_rank(both: Backend, sample: Sample) -> None:
    ranking: Any = both.rank(rows := sample.scored(), 1).ranking
    ranking.twice_pairs_won()
    ranking.score_reaching(0.3 * ranking.negatives)
    # As one range of more than 2^32 rows, even unweighted rows are counted in float64.
    for part in (ranking, ranking.within(Surroundings(3.0, 5.0, 0.0, 7.0, 2.0**32))):
        part.twice_area_until(0.3 * ranking.negatives)
        part.search(_program(Term.of(0)))
    _with_bad_rows(both.rank, sample.spoilt(rows, 0.5), 1)


def _program(change: Term) -> Program:
    """Every instruction, in a search whose winner is not at either end."""
    tp, fp, fn, tn = map(Term.of, (Slot.TP, Slot.FP, Slot.FN, Slot.TN))
    merit = (tp * tn - fp * fn) / ((tp + fp) * (tn + fn) * (tp + fn) * (tn + fp)).root() + change + (fn == 0)
    return Program.compiled((0.2 - fn / (tp + fn)).at_least(0), merit, 1.0)


def _probe_rank_carrying(both: Backend, sample: Sample) -> None:
    rows = sample.scored()
    by_segment = both.rank_carrying(rows, 1, sample.segments()).ranking.by_segment(SEGMENTS, None)
    by_segment.twice_area_until(0.3 * by_segment.negatives)
    changes = Column.of("probe", sample.draw([-0.25, 0.0, 0.25], 5))
    both.rank_carrying(rows, 1, changes).ranking.search(_program(Term.of(Slot.COST_CHANGE)))


def _probe_price(both: Backend, sample: Sample) -> None:
    costs = Counts(-2.0, sample.segments(), sample.segments(), 0.5)
    for key in (None, _key_of_one(sample)):
        both.price(sample.scored(), costs, 1, key)


def _probe_cross(both: Backend, sample: Sample) -> None:
    both.cross(sample.classes(), 3, None)
    both.cross(sample.scored(), 2, _key_of_one(sample))


def _grouping(both: Backend, sample: Sample) -> Grouping:
    return both.group(sample.segments(), sample.keep(), SEGMENTS)


def _centres() -> np.ndarray:
    """Two numbers for each segment."""
    return np.random.default_rng(6).choice([0.25, 1], (2, SEGMENTS))


def _probe_segment_residuals(both: Backend, sample: Sample) -> None:
    for pivots in (None, _centres()):
        both.residual_sums_by_segment(sample.amounts(), _grouping(both, sample), pivots)


def _probe_segment_losses(both: Backend, sample: Sample) -> None:
    for width in (None, 3):
        both.losses_by_segment(sample.probabilities(width), _grouping(both, sample), _CLIP)


def _draws(sample: Sample) -> list[Draws]:
    """With weights as multipliers, and then as frequencies."""
    return [Draws(2**40 + 1, BLOCK, BLOCK, digits) for digits in (0, 5 if sample.weights else 0)]


def _probe_rank_numbered(both: Backend, sample: Sample) -> None:
    sample = sample.shrunk(10)
    ranking = both.rank_numbered(sample.scored(whole_weights=True), 1).ranking
    by_segment = ranking.by_segment(SEGMENTS, sample.segments())
    by_segment.placements(sample.size)
    for draws, max_fpr in zip(_draws(sample), (0.3, None)):
        by_segment.resampled(draws, max_fpr).twice_area_until(None)


def _probe_row_terms(both: Backend, sample: Sample) -> None:
    for width, terms in ((None, list(RowTerm)), (3, [RowTerm.LOG_LOSS, RowTerm.BRIER])):
        rows = sample.probabilities(width)
        for term in terms:
            both.row_terms(rows, term, _CLIP)


def _probe_resample_terms(both: Backend, sample: Sample) -> None:
    sample = sample.shrunk(10)
    rows, grouping = sample.probabilities(whole_weights=True), _grouping(both, sample)
    terms = [RowTerm.ONE, RowTerm.TRUTH_OFFSET, RowTerm.SQUARED_TRUTH_OFFSET, RowTerm.LOG_LOSS]
    for draws, own in zip(_draws(sample), (terms, [RowTerm.SQUARED_ERROR_OFFSET])):
        both.resample_terms(rows, grouping, own, _CLIP, _centres(), draws)


def _probe_windows(both: Backend, sample: Sample) -> None:
    both.squared_windows(sample.amounts(), _grouping(both, sample), _centres(), 3)


def _probe_bins(both: Backend, sample: Sample) -> None:
    both.bin_probabilities(rows := sample.probabilities(), 1, 20, _CLIP)  # a launch takes 15 bins
    _with_bad_rows(both.bin_probabilities, sample.spoilt(rows, 0.5, 1.5), 1, 2, _CLIP)


def _probe_class_losses(both: Backend, sample: Sample) -> None:
    for width, own in ((300, sample.shrunk(100)), (11, sample), (3, sample)):  # 32, 2 and 1 lanes to a row
        both.class_losses(rows := own.probabilities(width), _CLIP, 0.125, 2)
    _with_bad_rows(both.class_losses, sample.spoilt(rows, None), _CLIP, 0.125, 2)


def _probe_losses(both: Backend, sample: Sample) -> None:
    rows = sample.classes()
    for loss in Loss:
        both.loss_total(rows, loss, 0.3)
    _with_bad_rows(both.loss_total, sample.spoilt(rows), Loss.PINBALL, 0.3)
    for value in (-1, -0.5):  # on the edge of the logarithm's domain, and just inside it
        _with_bad_rows(both.loss_total, sample.spoilt(rows, value, value), Loss.SQUARED_LOG, 0.0)


def _pairs(sample: Sample) -> Rows:
    return Rows(sample.scores(sample.truth, 0), sample.scores(sample.prediction))


def _probe_indicators(both: Backend, sample: Sample) -> None:
    both.count_indicators(rows := sample.indicators())
    _with_bad_rows(both.count_indicators, sample.spoilt(rows, 2, 0.5))


def _probe_flatten(both: Backend, sample: Sample) -> None:
    rows = sample.indicators()
    for truth in (rows.truth, sample.labels(sample.truth)):
        both.flatten(rows.with_columns(truth, rows.prediction))


def _probe_rank_within_rows(both: Backend, sample: Sample) -> None:
    both.rank_within_rows(Rows(*both.flatten(sample.indicators())), 3, 0.7)


PROBES: dict[str, Callable[[Backend, Sample], object]] = {
    "survey": _probe_survey,
    "narrow": _probe_narrow,
    "distinct": _probe_distinct,
    "encode": _probe_encode,
    "residual_sums": _probe_residuals,
    "residual_sums_by_column": lambda both, sample: both.residual_sums_by_column(sample.indicators()),
    "histogram": _probe_histogram,
    "split": _probe_split,
    "rank": _probe_rank,
    "bin_probabilities": _probe_bins,
    "class_losses": _probe_class_losses,
    "loss_total": _probe_losses,
    "deviations": lambda both, sample: both.deviations(_pairs(sample)),
    "trapezoids": lambda both, sample: both.trapezoids(_pairs(sample)),
    "count_indicators": _probe_indicators,
    "row_patterns": lambda both, sample: both.row_patterns(sample.indicators(), np.array([2, 0])),
    "flatten": _probe_flatten,
    "rank_within_rows": _probe_rank_within_rows,
    "rank_carrying": _probe_rank_carrying,
    "price": _probe_price,
    "cross": _probe_cross,
    "group": _grouping,
    "residual_sums_by_segment": _probe_segment_residuals,
    "losses_by_segment": _probe_segment_losses,
    "rank_numbered": _probe_rank_numbered,
    "row_terms": _probe_row_terms,
    "resample_terms": _probe_resample_terms,
    "squared_windows": _probe_windows,
}

"""A small awkward input for each pass. A probe runs it, in the types of the rows that it is shown."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpueval.backends.draws import BLOCK, Draws
from gpueval.backends.keys import key_of
from gpueval.backends.protocol import Backend, Grouping, Loss, RowTerm
from gpueval.inputs.column import Column, Rows
from gpueval.inputs.number_types import BFLOAT16, NumberType
from gpueval.tallies.class_formulas import Counts
from gpueval.tallies.programs import Program, Slot, Term

_PROBE_ROWS = 5003  # several blocks, and a ragged end
_PROBE_SEGMENTS = 40


def _typed(values: np.ndarray, number_type: NumberType) -> Column:
    if number_type is BFLOAT16:
        stored = (values.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)
    else:
        stored = (np.abs(values) if number_type.kind == "u" else values).astype(number_type.storage)
    return Column("probe", stored, number_type)


def _draw(choices: Any, seed: int, shape: Any = _PROBE_ROWS) -> np.ndarray:
    return np.random.default_rng(seed).choice(choices, shape)


def _labels(like: Column, seed: int = 0) -> Column:
    return _typed(_draw([0, 0, 0, 1, 2], seed), like.type)


def _scores(like: Column, seed: int = 1, extra: tuple[float, ...] = ()) -> Column:
    """Ties of every length, both signs and both zeros, and float32 denormals."""
    awkward = [0.0, -0.0, 1e-40, 3e-40, -1e-40, 0.5, *extra] * 40 if like.type.kind == "f" else [0.0]
    return _typed(_draw([*np.linspace(-100, 100, 1500), *awkward], seed), like.type)


def _keep() -> Column:
    return Column.of("probe", _draw([True] * 9 + [False], 2))


def _rows(like: Rows, truth: Column, prediction: Column) -> Rows:
    weights = None if like.weights is None else Column.of("probe", _draw([0.1, 1.0, 7.0, 1e6], 3))
    return Rows(truth, prediction, weights, _keep())


def _probe_survey(both: Backend, like: Rows) -> None:
    both.survey(_scores(like.truth, extra=(np.nan, np.inf)), _keep(), 0.0, 1.0)


def _probe_narrow(both: Backend, like: Rows) -> None:
    for drop_zeros in (False, True):
        both.narrow(_scores(like.truth, extra=(np.nan,)), _keep(), drop_zeros)


def _probe_distinct(both: Backend, like: Rows) -> None:
    both.distinct(_typed(_draw(np.arange(-100, 100), 0), like.truth.type), _keep(), 1000)


def _probe_encode(both: Backend, like: Rows) -> None:
    for dtype in (np.uint8, np.int32, np.float64):
        both.encode(_labels(like.truth), _keep(), np.array([-5, 0, 1]), np.array([2, 1, 3], dtype))


def _probe_residuals(both: Backend, like: Rows) -> None:
    both.residual_sums(_rows(like, _scores(like.truth, 0), _scores(like.prediction)), None)


def _probe_histogram(both: Backend, like: Rows) -> None:
    rows = _rows(like, _labels(like.truth), _labels(like.prediction, 1))
    for classes, dense in ((3, True), (3, False), (120, True)):  # the last does not fit in shared memory
        both.histogram(rows, 0, classes, dense)


def _key_of_one(like: Rows) -> int:
    return key_of(like.prediction.type.readable.type(1), like.prediction.type)


def _probe_split(both: Backend, like: Rows) -> None:
    both.split(_rows(like, _labels(like.truth), _scores(like.prediction)), 1, _key_of_one(like))


def _probe_rank(both: Backend, like: Rows) -> None:
    rows = _rows(like, _labels(like.truth), _scores(like.prediction))
    ranking = both.rank(rows, 1).ranking
    ranking.twice_pairs_won()
    ranking.twice_area_until(0.3 * ranking.negatives)
    ranking.score_reaching(0.3 * ranking.negatives)
    ranking.search(_program(Term.of(0)))


def _program(change: Term) -> Program:
    """Every instruction, in a search whose winner is not at either end."""
    tp, fp, fn, tn = map(Term.of, (Slot.TP, Slot.FP, Slot.FN, Slot.TN))
    merit = (tp * tn - fp * fn) / ((tp + fp) * (tn + fn) * (tp + fn) * (tn + fp)).root() + change + (fn == 0)
    return Program.compiled((0.2 - fn / (tp + fn)).at_least(0), merit, 1.0)


def _probe_rank_carrying(both: Backend, like: Rows) -> None:
    rows = _rows(like, _labels(like.truth), _scores(like.prediction))
    by_segment = both.rank_carrying(rows, 1, _segments()).ranking.by_segment(_PROBE_SEGMENTS, None)
    by_segment.twice_area_until(0.3 * by_segment.negatives)
    changes = Column.of("probe", _draw([-0.25, 0.0, 0.25], 5))
    both.rank_carrying(rows, 1, changes).ranking.search(_program(Term.of(Slot.COST_CHANGE)))


def _segments() -> Column:
    """A large segment, small ones and empty ones."""
    return Column.of("probe", _draw([1] * 40 + list(range(3, _PROBE_SEGMENTS - 1)), 4).astype(np.int32))


def _probe_price(both: Backend, like: Rows) -> None:
    rows, costs = (
        _rows(like, _labels(like.truth), _scores(like.prediction)),
        Counts(-2.0, _segments(), _segments(), 0.5),
    )
    for key in (None, _key_of_one(like)):
        both.price(rows, costs, 1, key)


def _probe_cross(both: Backend, like: Rows) -> None:
    both.cross(_rows(like, _labels(like.truth), _labels(like.prediction, 1)), 3, None)
    both.cross(_rows(like, _labels(like.truth), _scores(like.prediction)), 2, _key_of_one(like))


def _grouping(both: Backend) -> Grouping:
    return both.group(_segments(), _keep(), _PROBE_SEGMENTS)


def _probe_segment_residuals(both: Backend, like: Rows) -> None:
    for pivots in (None, np.ones((2, _PROBE_SEGMENTS))):
        both.residual_sums_by_segment(
            _rows(like, _scores(like.truth, 0), _scores(like.prediction)), _grouping(both), pivots
        )


def _probe_segment_losses(both: Backend, like: Rows) -> None:
    for shape in (_PROBE_ROWS, (_PROBE_ROWS, 3)):
        both.losses_by_segment(_rows(like, *_chances(like, shape)), _grouping(both), 2.0**-23)


def _resampled(like: Rows, truth: Column, prediction: Column) -> tuple[Rows, list[Draws]]:
    """Few rows, since each is drawn many times."""
    weights = None if like.weights is None else Column.of("probe", _draw([1.0, 2.0, 21.0], 3))
    rows = Rows(truth, prediction, weights, Column.of("probe", _draw([True] + [False] * 9, 2)))
    return rows, [Draws(2**40 + 1, BLOCK, BLOCK, digits) for digits in ([0, 5] if weights else [0])]


def _probe_rank_numbered(both: Backend, like: Rows) -> None:
    rows, every_draws = _resampled(like, _labels(like.truth), _scores(like.prediction))
    by_segment = both.rank_numbered(rows, 1).ranking.by_segment(_PROBE_SEGMENTS, _segments())
    by_segment.placements(len(rows))
    for draws, max_fpr in zip(every_draws, (0.3, None)):
        by_segment.resampled(draws, max_fpr).twice_area_until(None)


def _chances(like: Rows, shape: Any = _PROBE_ROWS) -> tuple[Column, Column]:
    return _typed(_draw([0, 1], 0), like.truth.type), _typed(
        _draw(np.linspace(0, 1, 101), 1, shape), like.prediction.type
    )


def _probe_row_terms(both: Backend, like: Rows) -> None:
    for term in RowTerm:
        both.row_terms(_rows(like, *_chances(like)), term, 2.0**-23)
    for term in (RowTerm.LOG_LOSS, RowTerm.BRIER):
        both.row_terms(_rows(like, *_chances(like, (_PROBE_ROWS, 3))), term, 2.0**-23)


def _probe_resample_terms(both: Backend, like: Rows) -> None:
    rows, every_draws = _resampled(like, *_chances(like))
    grouping, pivots = (
        both.group(_segments(), rows.keep, _PROBE_SEGMENTS),
        _draw([0.25, 1], 6, (2, _PROBE_SEGMENTS)),
    )
    terms = [RowTerm.ONE, RowTerm.TRUTH_OFFSET, RowTerm.SQUARED_TRUTH_OFFSET, RowTerm.LOG_LOSS]
    both.resample_terms(
        rows, grouping, [*terms, RowTerm.SQUARED_ERROR_OFFSET], 2.0**-23, pivots, every_draws[-1]
    )


def _probe_windows(both: Backend, like: Rows) -> None:
    rows = _rows(like, _scores(like.truth, 0), _scores(like.prediction))
    both.squared_windows(rows, _grouping(both), _draw([0.25, 1], 6, (2, _PROBE_SEGMENTS)), 3)


def _probe_bins(both: Backend, like: Rows) -> None:
    probabilities = _typed(_draw(np.linspace(0, 1, 101), 1), like.prediction.type)
    both.bin_probabilities(_rows(like, _labels(like.truth), probabilities), 1, 20, 2.0**-23)


def _probe_class_losses(both: Backend, like: Rows) -> None:
    scores = _typed(_draw(np.linspace(0, 1, 17), 1, (_PROBE_ROWS, 11)), like.prediction.type)
    both.class_losses(_rows(like, _labels(like.truth), scores), 2.0**-23, 2)


def _probe_losses(both: Backend, like: Rows) -> None:
    for loss in Loss:
        both.loss_total(_rows(like, _labels(like.truth), _labels(like.prediction, 1)), loss, 0.3)


def _pairs(like: Rows) -> Rows:
    return Rows(_scores(like.truth, 0), _scores(like.prediction))


def _indicators(like: Rows) -> Rows:
    truth, prediction = (_draw([0, 1], seed, (_PROBE_ROWS, 3)) for seed in (0, 1))
    return _rows(like, _typed(truth, like.truth.type), _typed(prediction, like.prediction.type))


def _probe_flatten(both: Backend, like: Rows) -> None:
    rows = _indicators(like)
    for truth in (rows.truth, _labels(like.truth)):
        both.flatten(rows.with_columns(truth, rows.prediction))


def _probe_rank_within_rows(both: Backend, like: Rows) -> None:
    both.rank_within_rows(Rows(*both.flatten(_indicators(like))), 3, 0.7)


PROBES: dict[str, Callable[[Backend, Rows], object]] = {
    "survey": _probe_survey,
    "narrow": _probe_narrow,
    "distinct": _probe_distinct,
    "encode": _probe_encode,
    "residual_sums": _probe_residuals,
    "residual_sums_by_column": lambda both, like: both.residual_sums_by_column(_indicators(like)),
    "histogram": _probe_histogram,
    "split": _probe_split,
    "rank": _probe_rank,
    "bin_probabilities": _probe_bins,
    "class_losses": _probe_class_losses,
    "loss_total": _probe_losses,
    "deviations": lambda both, like: both.deviations(_pairs(like)),
    "trapezoids": lambda both, like: both.trapezoids(_pairs(like)),
    "count_indicators": lambda both, like: both.count_indicators(_indicators(like)),
    "row_patterns": lambda both, like: both.row_patterns(_indicators(like), np.array([2, 0])),
    "flatten": _probe_flatten,
    "rank_within_rows": _probe_rank_within_rows,
    "rank_carrying": _probe_rank_carrying,
    "price": _probe_price,
    "cross": _probe_cross,
    "group": lambda both, _: _grouping(both),
    "residual_sums_by_segment": _probe_segment_residuals,
    "losses_by_segment": _probe_segment_losses,
    "rank_numbered": _probe_rank_numbered,
    "row_terms": _probe_row_terms,
    "resample_terms": _probe_resample_terms,
    "squared_windows": _probe_windows,
}

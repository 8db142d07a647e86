"""Tallies of resamples. Each metric of one is an array, with a value per segment and resample.

Each function does the work that all resamples share, and returns the one that draws a batch of them.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpueval.backends.draws import Draws
from gpueval.backends.protocol import Grouping, RowTerm
from gpueval.inputs.column import Rows
from gpueval.tallies.cells import Cells
from gpueval.tallies.probabilities import DEFAULT_BINS, Bins, Calibration, LossSums
from gpueval.tallies.ranking import Sweep
from gpueval.tallies.residuals import Errors, Moments, ResidualSums
from gpueval.verbs.probabilities import clip_of
from gpueval.verbs.segments import Classified, Segments

Resample = Callable[[Draws], Any]

# Where every drawn row has the same truth, rounding leaves a spread of at most this share of the squares.
_NO_SPREAD = 1e-13


def _sums(
    segments: Segments, rows: Rows, grouping: Grouping, terms: list[RowTerm], draws: Draws, pivots: Any = None
) -> np.ndarray:
    """As [term][segment and resample][class]."""
    pivots = np.zeros((2, len(grouping.sizes))) if pivots is None else pivots
    sums = segments.scope.backend.resample_terms(
        rows, grouping, terms, clip_of(rows.prediction), pivots, draws
    )
    by_class = sums.reshape(len(terms), segments.count, -1, draws.resamples).swapaxes(2, 3)
    return by_class.reshape(len(terms), segments.count * draws.resamples, -1)


def resampling_errors(segments: Segments, rows: Rows, tally: Errors) -> Resample:
    pivots = np.array([tally._sums.truth.pivot, tally._sums.error.pivot], float).reshape(2, -1)
    terms = list(RowTerm)[: RowTerm.PREDICTION]

    def resample(draws: Draws) -> Errors:
        sums: Any = _sums(segments, rows, segments.grouping, terms, draws, pivots)[..., 0]
        weight, (truth_pivot, error_pivot) = sums[0], pivots.repeat(draws.resamples, axis=1)
        truth = Moments(truth_pivot, *sums[6:8])
        varies = truth.spread(weight) > _NO_SPREAD * truth.second
        moments = Moments(truth_pivot, *sums[6:8] * varies), Moments(error_pivot, *sums[8:])
        # Where a truth is zero there is no value, and so no interval; `max_error` never has one.
        return Errors(ResidualSums._make([*sums[:6], 0, 0, *moments]), segments.scope.origin)

    return resample


def resampling_confusion(segments: Segments, classified: Classified) -> Resample:
    rows, classes = segments.scope.rows(classified.predicted, classified.truth), len(classified.labels)
    by_truth = segments.grouping_by(rows.truth, classes)
    by_prediction = None if classes == 2 else segments.grouping_by(rows.prediction, classes)

    def resample(draws: Draws) -> Any:
        tp, fn = _sums(segments, rows, by_truth, [RowTerm.HIT, RowTerm.MISS], draws)
        fp = (
            fn[:, ::-1]
            if by_prediction is None
            else _sums(segments, rows, by_prediction, [RowTerm.MISS], draws)[0]
        )
        return classified.tally(Cells(np.array([tp, fp, fn]), None), segments.scope.origin)

    return resample


def resampling_calibration(segments: Segments, rows: Rows, binned: bool) -> Resample:
    backend, terms, grouping = (
        segments.scope.backend,
        [RowTerm.ONE, RowTerm.LOG_LOSS, RowTerm.BRIER],
        segments.grouping,
    )
    if binned:
        grouping = segments.grouping_by(backend.row_terms(rows, RowTerm.BIN, 0.0), DEFAULT_BINS)
        terms += [RowTerm.ABSOLUTE_TRUTH, RowTerm.PREDICTION]

    def resample(draws: Draws) -> Calibration:
        sums = _sums(segments, rows, grouping, terms, draws)
        bins = Bins(np.empty(0), *sums[3:]) if binned else None
        return Calibration(LossSums(*sums[:3].sum(axis=-1)), bins, None, segments.scope.origin)

    return resample


def resampling_sweep(by_segment: Sweep, max_fpr: float | None) -> Resample:
    """`max_fpr` is that of a partial area; None if only the whole area is wanted."""
    ranking: Any = by_segment._ranking
    return lambda draws: Sweep(ranking.resampled(draws, max_fpr), by_segment._classes, by_segment._origin)

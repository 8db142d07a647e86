"""Makes tallies of resamples. Each metric of such a tally is an array, with a value per segment and resample.

Each function here does the work that all resamples share, and returns a function that tallies a batch.
"""

from collections.abc import Callable

import numpy as np

from gpueval import passes
from gpueval.backends.draws import Draws
from gpueval.backends.protocol import Grouping
from gpueval.columns.column import Rows
from gpueval.compute.segments import Classified, Segments
from gpueval.formulas.elementwise import quotient
from gpueval.formulas.sums import JointMoments, Moments, Sums, Term
from gpueval.tallies.calibration import Calibration
from gpueval.tallies.class_counts import ClassCounts
from gpueval.tallies.class_ranks import ClassRanks
from gpueval.tallies.confusion import Confusion
from gpueval.tallies.errors import TRUTH_MOMENTS, Errors
from gpueval.tallies.ranking import has_segment_rows
from gpueval.tallies.sweep import Sweep
from gpueval.tallies.tally import Tally
from gpueval.type_names import Values

Resample = Callable[[Draws], Tally]

HIT, MISS = Term("hit", lambda y, p: y == p), Term("miss", lambda y, p: y != p)
# Where every drawn row has the same value, rounding leaves a spread of at most this share of the squares.
_NO_SPREAD = 1e-13


def resampling_sums(
    segments: Segments, rows: Rows, terms: tuple[Term, ...], tally: Errors | Calibration | ClassRanks
) -> Resample:
    """Prepare to resample a tally that is made of the sums of terms. Its pivots serve every resample."""
    drawn_terms = tuple(term for term in terms if term.combine != "count")
    moments = Sums({term.name: tally._sums[term.name] for term in drawn_terms}).moments
    pivots = np.reshape([total.pivot for total in moments], (len(moments), segments.count))

    def resample(draws: Draws) -> Tally:
        sums = passes.reduce(segments.scope.backend, rows, drawn_terms, segments.grouping, pivots, draws)

        for name, total in sums.items():  # the spreads that a metric divides by
            if isinstance(total, JointMoments):
                sums[name] = total._replace(
                    left=_without_rounding(total.left, sums.weight),
                    right=_without_rounding(total.right, sums.weight),
                )
            elif name == TRUTH_MOMENTS.name:
                sums[name] = _without_rounding(total, sums.weight)
        # A counted row, such as a zero truth, makes a value undefined, and then it has no interval anyway.
        sums.update({term.name: 0 for term in terms if term.combine == "count"})
        return type(tally)(sums, segments.scope.origin)

    return resample


def _without_rounding(moments: Moments, weight: Values) -> Moments:
    """Return the moments with a spread of exactly zero where rounding alone has left one."""
    varies = moments.spread(weight) > _NO_SPREAD * moments.second
    return Moments(moments.pivot, moments.first * varies, moments.second * varies)


def scaled_to_segments(totals: Values, drawn_weights: Values, weights: Values, draws: Draws) -> Values:
    """Return the totals of resamples as if each had the weight of its segment.

    A resample's size varies by chance, which would add to the variance of a metric that is not a ratio.
    """
    return quotient(totals, drawn_weights) * np.repeat(weights, draws.resamples, axis=0)


def resampling_confusion(segments: Segments, classified: Classified, weights: np.ndarray | None) -> Resample:
    """Prepare to resample the counts of each class.

    If `weights` gives the total weight of each segment, the counts of every resample are scaled to it.
    """
    rows, classes = segments.scope.rows(classified.predicted, classified.truth), len(classified.labels)
    by_truth = segments.grouping_by(rows.truth, classes)
    by_prediction = None if classes == 2 else segments.grouping_by(rows.prediction, classes)

    def counts(grouping: Grouping, terms: tuple[Term, ...], draws: Draws) -> list[np.ndarray]:
        """Return an array for each term, indexed as [segment and resample][class]."""
        sums = passes.reduce(segments.scope.backend, rows, terms, grouping, None, draws)
        return [
            total.reshape(segments.count, classes, -1).swapaxes(1, 2).reshape(-1, classes)
            for total in sums.values()
        ]

    def resample(draws: Draws) -> Confusion:
        tp, fn = counts(by_truth, (HIT, MISS), draws)
        fp = fn[:, ::-1] if by_prediction is None else counts(by_prediction, (MISS,), draws)[0]
        margins = np.array([tp, fp, fn])
        if weights is not None:
            drawn = (tp + fn).sum(axis=1, keepdims=True)
            margins = np.asarray(scaled_to_segments(margins, drawn, np.reshape(weights, (-1, 1)), draws))
        return classified.tally(ClassCounts(margins, None), segments.scope.origin)

    return resample


def resampling_sweep(by_segment: Sweep, max_fpr: float | None) -> Resample:
    """Prepare to resample a sweep. `max_fpr` ends a partial area, and is None if only the AUC is wanted."""
    ranking = by_segment._ranking
    assert has_segment_rows(ranking)
    return lambda draws: Sweep(ranking.resampled(draws, max_fpr), by_segment._classes, by_segment._origin)

"""Tallies of resamples. Each metric of one is an array, with a value per segment and resample.

Each function does the work that all resamples share, and returns the one that draws a batch of them.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpueval import passes
from gpueval.backends.draws import Draws
from gpueval.backends.protocol import Grouping
from gpueval.columns.column import Rows
from gpueval.compute.segments import Classified, Segments
from gpueval.formulas.elementwise import quotient
from gpueval.formulas.sums import JointMoments, Moments, Sums, Term
from gpueval.tallies.class_counts import ClassCounts
from gpueval.tallies.errors import TRUTH_MOMENTS
from gpueval.tallies.sweep import Sweep

Resample = Callable[[Draws], Any]

HIT, MISS = Term("hit", lambda y, p: y == p), Term("miss", lambda y, p: y != p)
# Where every drawn row has the same value, rounding leaves a spread of at most this share of the squares.
_NO_SPREAD = 1e-13


def resampling_sums(segments: Segments, rows: Rows, terms: tuple[Term, ...], tally: Any) -> Resample:
    """For a tally that is made of the sums of terms. Its pivots serve every resample."""
    drawn_terms = tuple(term for term in terms if term.combine != "count")
    moments = Sums({term.name: tally._sums[term.name] for term in drawn_terms}).moments
    pivots = np.reshape([own.pivot for own in moments], (len(moments), segments.count))

    def resample(draws: Draws) -> Any:
        sums = passes.reduce(segments.scope.backend, rows, drawn_terms, segments.grouping, pivots, draws)

        def cleaned(own: Moments) -> Moments:
            varies = own.spread(sums.weight) > _NO_SPREAD * own.second
            return Moments(own.pivot, own.first * varies, own.second * varies)

        for name, total in sums.items():  # the spreads that a metric divides by
            if isinstance(total, JointMoments):
                sums[name] = total._replace(left=cleaned(total.left), right=cleaned(total.right))
            elif name == TRUTH_MOMENTS.name:
                sums[name] = cleaned(total)
        # What is counted makes a value undefined, and then it has no interval.
        sums.update({term.name: 0 for term in terms if term.combine == "count"})
        return type(tally)(sums, segments.scope.origin)

    return resample


def resampling_confusion(segments: Segments, classified: Classified, totals: Any) -> Resample:
    """A resample's size varies by chance, which would add to the variance of a formula that is no ratio.

    For those, `totals` gives each segment's weight, to which its resamples are scaled.
    """
    rows, classes = segments.scope.rows(classified.predicted, classified.truth), len(classified.labels)
    by_truth = segments.grouping_by(rows.truth, classes)
    by_prediction = None if classes == 2 else segments.grouping_by(rows.prediction, classes)

    def counts(grouping: Grouping, terms: tuple[Term, ...], draws: Draws) -> list[np.ndarray]:
        """Each is [segment and resample][class]."""
        sums = passes.reduce(segments.scope.backend, rows, terms, grouping, None, draws)
        return [
            own.reshape(segments.count, classes, -1).swapaxes(1, 2).reshape(-1, classes)
            for own in sums.values()
        ]

    def resample(draws: Draws) -> Any:
        tp, fn = counts(by_truth, (HIT, MISS), draws)
        fp = fn[:, ::-1] if by_prediction is None else counts(by_prediction, (MISS,), draws)[0]
        margins = np.array([tp, fp, fn])
        if totals is not None:
            margins = (
                quotient(margins, (tp + fn).sum(axis=1)[:, None])
                * np.repeat(totals, draws.resamples)[:, None]
            )
        return classified.tally(ClassCounts(margins, None), segments.scope.origin)

    return resample


def resampling_sweep(by_segment: Sweep, max_fpr: float | None) -> Resample:
    """`max_fpr` is that of a partial area; None if only the whole area is wanted."""
    ranking: Any = by_segment._ranking
    return lambda draws: Sweep(ranking.resampled(draws, max_fpr), by_segment._classes, by_segment._origin)

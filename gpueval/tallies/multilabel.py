"""The tallies of a multilabel task, in which each label has a truth of two classes of its own.

They are made from `Sums` whose last axis is the label, and are made only for reports.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from gpueval.formulas.count_ratios import Counts
from gpueval.formulas.elementwise import Measurement, ratio, undefined_where
from gpueval.formulas.sums import Sums, Term
from gpueval.tallies.calibration import Calibration
from gpueval.tallies.class_counts import ClassCounts
from gpueval.tallies.confusion import Confusion
from gpueval.tallies.errors import Errors
from gpueval.tallies.tally import Origin, Tally
from gpueval.type_names import Label


@lru_cache(64)
def count_terms(lowest_flagged: float) -> tuple[Term, ...]:
    """Return the terms of the four counts, where y is 1 or 0 and p is a score."""
    return (
        Term("tp", lambda y, p: np.where(p < lowest_flagged, 0, y)),
        Term("fp", lambda y, p: np.where(p < lowest_flagged, 0, 1 - y)),
        Term("fn", lambda y, p: np.where(p < lowest_flagged, y, 0)),
        Term("tn", lambda y, p: np.where(p < lowest_flagged, 1 - y, 0)),
    )


class MultilabelConfusion(Confusion):
    """The four counts of each label. Only the averages over the labels have a meaning."""

    def __init__(self, by_label: Sums, labels: Sequence[Label], origin: Origin) -> None:
        self.by_label = by_label
        counts = Counts(*(by_label[name] for name in Counts._fields))
        super().__init__(ClassCounts(np.array(counts[:3]), None), labels, None, origin)
        self._per_class = counts

    def mean_over_labels(self, values: np.ndarray, why_not_finite: str) -> Measurement:
        """Return the mean of a value per label. As in a macro average, an absent label is left out."""
        with np.errstate(over="ignore", invalid="ignore"):
            total = np.where(self._occurs, values, 0).sum(axis=-1)
        mean = self._noting_absent(ratio(total, self._occurs.sum(axis=-1), "no label occurs or is predicted"))
        return undefined_where(np.logical_not(np.isfinite(total)), why_not_finite, mean)


class MeanOverLabels:
    """A mixin that makes a tally's metrics the means over the labels of a multilabel task.

    Every label has the same rows, so averaging the labels' sums also averages their metrics.
    """

    def __init__(self, by_label: Sums, origin: Origin) -> None:
        self.by_label = by_label
        sums = by_label.mapped(lambda totals: totals.mean(axis=-1))
        super().__init__(sums, origin)  # type: ignore[call-arg]


class MultilabelCalibration(MeanOverLabels, Calibration):
    """The losses of each label."""


class MultilabelErrors(MeanOverLabels, Errors):
    """The sums of a user's row metrics for each label."""


def multilabel_tally(tally_type: type, by_label: Sums, labels: Sequence[Label], origin: Origin) -> Tally:
    """Return the tally that serves the metrics of a `Confusion`, a `Calibration` or an `Errors`."""
    if tally_type is Confusion:
        return MultilabelConfusion(by_label, labels, origin)
    return (MultilabelErrors if tally_type is Errors else MultilabelCalibration)(by_label, origin)

"""The tallies of a multilabel task, in which each label has a truth of two classes of its own.

They are made from `Sums` whose last axis is the label, and are made only for reports.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from gpueval.formulas.count_ratios import Counts
from gpueval.formulas.sums import Sums, Term
from gpueval.tallies.calibration import Calibration
from gpueval.tallies.class_counts import ClassCounts
from gpueval.tallies.confusion import Confusion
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


class MultilabelCalibration(Calibration):
    """The losses of each label. Every label has the same rows, so the mean of their sums gives their mean."""

    def __init__(self, by_label: Sums, origin: Origin) -> None:
        self.by_label = by_label
        super().__init__(by_label.mapped(lambda totals: totals.mean(axis=-1)), origin)


def multilabel_tally(tally_type: type, by_label: Sums, labels: Sequence[Label], origin: Origin) -> Tally:
    """Return the tally that serves the metrics of a `Confusion` or of a `Calibration`."""
    if tally_type is Confusion:
        return MultilabelConfusion(by_label, labels, origin)
    return MultilabelCalibration(by_label, origin)

"""Lets spans of sorted rows be scanned independently of each other.

A span is a range of consecutive rows. A first scan totals each span, and this module turns those totals into
the counts that each span starts from. A step is the last row of a run of tied scores, and so one point of the
ROC curve. A tie may run across spans, so each span also needs the counts at the step before it. Counts are
float64 here, which is exact up to 2^53 rows.
"""

from typing import NamedTuple

import numpy as np

from gpueval.formulas.bounds import contenders
from gpueval.formulas.programs import Program, Slot
from gpueval.type_names import Values

SPAN_FIELDS = 5
_FEWEST_BOUNDED_SPANS = 8  # with fewer spans, searching them all is faster than bounding them


class Surroundings(NamedTuple):
    """The totals of the rows outside one range of a larger ranking.

    The first three fields total the rows with higher scores, and the last two those with lower scores.
    """

    tp: Values = 0.0
    fp: Values = 0.0
    cost_change: Values = 0.0
    later_positives: Values = 0.0
    later_negatives: Values = 0.0


ALONE = Surroundings()


class SpanStarts(NamedTuple):
    """The counts that each span starts from, and the totals of the whole ranking."""

    # Five rows, a column per span: the tp, fp and steps before it, then the tp and fp at the previous step.
    table: np.ndarray
    positives: float
    negatives: float
    steps: int
    last: tuple[float, float] | None = None  # the tp and fp after the last span, if not the totals

    def steps_before(self, span: int) -> int:
        return int(self.table[2, span]) if span < self.table.shape[1] else self.steps

    def span_reaching(self, weight: float) -> int:
        """Return the span of the first step at which tp + fp is at least `weight`, which is above zero."""
        return int(np.searchsorted(self.table[3] + self.table[4], weight)) - 1

    def spans_to_search(self, program: Program) -> np.ndarray:
        """Return, in ascending order, the spans that have a step which may be the program's best."""
        last = self.last or (self.positives, self.negatives)
        tp, fp, steps = np.c_[self.table[:3], [*last, self.steps]]
        chosen = steps[1:] > steps[:-1]
        # Costs per row do not grow along the rows as counts do, so a span's edges do not bound them.
        if len(chosen) >= _FEWEST_BOUNDED_SPANS and Slot.COST_CHANGE not in program.codes[:, 1]:
            rivals = np.c_[self.table[3:, steps[:-1] > 0], list(last)]
            chosen &= contenders(program, np.r_[tp, self.positives], np.r_[fp, self.negatives], rivals)[:-1]
        return np.flatnonzero(chosen)


def span_starts(totals: np.ndarray, around: Surroundings) -> SpanStarts:
    """Return the counts that each span starts from.

    `totals` has a column for each span: its tp, fp and steps, and then its tp and fp up to its last step.
    """
    starts = np.empty((SPAN_FIELDS, totals.shape[1] + 1))
    starts[:, 0], starts[:3, 1:] = (around.tp, around.fp, 0, around.tp, around.fp), totals[:3]
    # One serial chain, as within a span, keeps weighted counts monotone and ends exactly on the totals.
    with np.errstate(over="ignore"):
        starts[:3].cumsum(axis=1, out=starts[:3])
        if totals.shape[1] > 1:
            starts[3:, 1:] = np.where(totals[2] > 0, starts[:2, :-1] + totals[3:], 0)
            np.maximum.accumulate(starts[3:], axis=1, out=starts[3:])
    tp, fp, steps = starts[:3, -1].tolist()
    later = float(around.later_positives), float(around.later_negatives)
    return SpanStarts(starts[:, :-1], tp + later[0], fp + later[1], int(steps), (tp, fp))

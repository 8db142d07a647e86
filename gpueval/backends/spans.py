"""Lets spans of sorted rows be scanned independently.

A first pass totals each span; this module turns the totals into what each span starts from. A step is
the last row of a run of equal scores. Counts are float64 here, which is exact up to 2^53 rows.
"""

from typing import Any, NamedTuple

import numpy as np

from gpueval.formulas.bounds import contenders
from gpueval.formulas.programs import Program, Slot

SPAN_FIELDS = 5
_FEWEST_BOUNDED_SPANS = 8  # fewer are searched sooner than they are bounded


class Surroundings(NamedTuple):
    """For rows that are one range of a larger ranking: the totals of the higher scores, and of the lower."""

    tp: Any = 0.0
    fp: Any = 0.0
    cost_change: Any = 0.0
    later_positives: Any = 0.0
    later_negatives: Any = 0.0


ALONE = Surroundings()


class SpanStarts(NamedTuple):
    # Five rows, a column per span: the tp, fp and steps before it, then the tp and fp at the previous step.
    table: np.ndarray
    positives: float
    negatives: float
    steps: int
    last: tuple[float, float] | None = None  # the tp and fp after the last span, if not the totals

    def steps_before(self, span: int) -> int:
        return int(self.table[2, span]) if span < self.table.shape[1] else self.steps

    def span_reaching(self, weight: float) -> int:
        """The span with the first step at which tp + fp is at least `weight`, which is above zero."""
        return int(np.searchsorted(self.table[3] + self.table[4], weight)) - 1

    def spans_to_search(self, program: Program) -> np.ndarray:
        """Those with a step that may be the best, ascending."""
        last = self.last or (self.positives, self.negatives)
        tp, fp, steps = np.c_[self.table[:3], [*last, self.steps]]
        chosen = steps[1:] > steps[:-1]
        # Costs per row do not grow along the rows as counts do, so a span's edges do not bound them.
        if len(chosen) >= _FEWEST_BOUNDED_SPANS and Slot.COST_CHANGE not in program.codes[:, 1]:
            rivals = np.c_[self.table[3:, steps[:-1] > 0], list(last)]
            chosen &= contenders(program, np.r_[tp, self.positives], np.r_[fp, self.negatives], rivals)[:-1]
        return np.flatnonzero(chosen)


def span_starts(totals: np.ndarray, around: Surroundings) -> SpanStarts:
    """`totals` has, per span: its tp, fp and steps, and its own tp and fp up to its last step."""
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

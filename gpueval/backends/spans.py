"""Lets spans of sorted rows be scanned independently.

A first pass totals each span; this module turns the totals into what each span starts from. A step is
the last row of a run of equal scores. Counts are float64 here, which is exact up to 2^53 rows.
"""

from typing import NamedTuple

import numpy as np

from gpueval.tallies.bounds import contenders
from gpueval.tallies.programs import Program, Slot

SPAN_FIELDS = 5
_FEWEST_BOUNDED_SPANS = 8  # fewer are searched sooner than they are bounded


class SpanStarts(NamedTuple):
    # Five rows, a column per span: the tp, fp and steps before it, then the tp and fp at the previous step.
    table: np.ndarray
    positives: float
    negatives: float
    steps: int

    def steps_before(self, span: int) -> int:
        return int(self.table[2, span]) if span < self.table.shape[1] else self.steps

    def span_reaching(self, weight: float) -> int:
        """The span with the first step at which tp + fp is at least `weight`, which is above zero."""
        return int(np.searchsorted(self.table[3] + self.table[4], weight)) - 1

    def spans_to_search(self, program: Program) -> np.ndarray:
        """Those with a step that may be the best, ascending."""
        tp, fp, steps = np.c_[self.table[:3], [self.positives, self.negatives, self.steps]]
        chosen = steps[1:] > steps[:-1]
        # Costs per row do not grow along the rows as counts do, so a span's edges do not bound them.
        if len(chosen) >= _FEWEST_BOUNDED_SPANS and Slot.COST_CHANGE not in program.codes[:, 1]:
            rivals = np.c_[self.table[3:, steps[:-1] > 0], [self.positives, self.negatives]]
            chosen &= contenders(program, tp, fp, rivals)
        return np.flatnonzero(chosen)


def span_starts(totals: np.ndarray) -> SpanStarts:
    """`totals` has, per span: its tp, fp and steps, and its own tp and fp up to its last step."""
    starts = np.zeros(totals.shape)
    if totals.shape[1] == 0:
        return SpanStarts(starts, 0.0, 0.0, 0)
    # One serial chain, as within a span, keeps weighted counts monotone and ends exactly on the totals.
    with np.errstate(over="ignore"):
        running = totals[:3].cumsum(axis=1)
        if totals.shape[1] > 1:
            starts[:3, 1:] = running[:, :-1]
            at_last_step = np.where(totals[2] > 0, starts[:2] + totals[3:], 0)
            starts[3:, 1:] = np.maximum.accumulate(at_last_step[:, :-1], axis=1)
    positives, negatives, steps = running[:, -1].tolist()
    return SpanStarts(starts, positives, negatives, int(steps))

"""Finds single points of a ranking's curves: the edge of the top rows, or the best step within a bound.

Each is a threshold search, so it serves all rows, segments and resamples with no kernel of its own. The
programs multiply a bound by its denominator, since a GeForce card is slow at dividing in float64.
"""

from collections.abc import Callable
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from gpueval.exceptions import InputError
from gpueval.formulas.count_ratios import Counts, Fraction
from gpueval.formulas.elementwise import choose, quotient
from gpueval.formulas.expressions import Expression, Operand
from gpueval.formulas.programs import Program
from gpueval.tallies.ranking import Ranking, SegmentScalars
from gpueval.tallies.tally import ROUNDING_SLACK, unit_scale
from gpueval.type_names import Values

COUNTS = Counts(*map(Expression.input, Counts._fields))


class Parameter(NamedTuple):
    """The number that a ranking metric takes, and the values that it may have."""

    name: str
    allowed: str
    is_allowed: Callable[[Any], bool]

    def checked(self, value: float) -> float:
        if not isinstance(value, Real) or not self.is_allowed(value):
            raise InputError(f"{self.name} must be {self.allowed}, not {value!r}", option=self.name)
        return float(value)

    def needs(self, value: float) -> tuple[()]:
        """Serve as `Metric.needs`, which refuses a value before any row is read. A ranking has no terms."""
        self.checked(value)
        return ()


K = Parameter("k", "a whole number of at least 1", lambda k: 1 <= k < 2**1000 and k == int(k))
SHARE, END_OF_AREA = (
    Parameter(name, "above 0 and at most 1", lambda share: 0 < share <= 1) for name in ("share", "max_fpr")
)
MAX_FPR, MIN_PRECISION, MIN_RECALL = (
    Parameter(name, "from 0 to 1", lambda bound: 0 <= bound <= 1)
    for name in ("max_fpr", "min_precision", "min_recall")
)


class Point(NamedTuple):
    """The counts at a step. Where no step qualifies, they are those of flagging nobody."""

    exists: Any
    tp: Values
    fp: Values


def best_point(ranking: Ranking | SegmentScalars, merit: Operand, is_excluded: Operand) -> Point:
    """Return the step with the most merit that is not excluded. Both are formulas of `COUNTS`."""
    found = ranking.search(Program.compiled(is_excluded, merit, 0.0))
    if found is None:
        return Point(False, 0.0, 0.0)
    exists = found.shortfall == 0
    return Point(exists, choose(exists, found.tp, 0.0), choose(exists, found.fp, 0.0))


def is_below(fraction: Fraction, bound: float) -> Operand:
    """Return whether a step misses a lower bound by more than rounding. A bound of 1 allows for none."""
    hits, trials = fraction.terms(*COUNTS)
    missed: Operand = hits < trials * (bound if bound == 1 else bound * (1 - ROUNDING_SLACK))
    return missed


def is_above(fraction: Fraction, bound: float) -> Operand:
    """Return whether a step misses an upper bound by more than rounding."""
    hits, trials = fraction.terms(*COUNTS)
    missed: Operand = trials * (bound * (1 + ROUNDING_SLACK)) < hits
    return missed


def positives_in_top(ranking: Ranking | SegmentScalars, weight: float, is_share: bool) -> Values:
    """Return the positives among the highest rows that have this weight, or this share of all the weight.

    The rows of a tie across the edge are shared in proportion, so the count lies on the line between the last
    step within the edge and the first beyond it.
    """
    tp, fp, fn, tn = COUNTS
    # The slack keeps the back ends on the same two steps where a sum of weights falls on the edge.
    limit = weight * (1 + ROUNDING_SLACK)
    is_beyond = (((tp + fn) + (fp + tn)) * limit if is_share else limit) < tp + fp
    # This grows from each step to the next, even if one class is so light that tp + fp would hide it.
    tp_scale, fp_scale = (
        unit_scale(float(np.max(total, initial=0))) for total in (ranking.positives, ranking.negatives)
    )
    depth = tp * tp_scale + fp * fp_scale
    within, beyond = best_point(ranking, depth, is_beyond), best_point(ranking, -depth, is_beyond == 0)

    edge = weight * (ranking.positives + ranking.negatives) if is_share else weight
    tied_tp, tied_fp = (
        choose(beyond.exists, later - earlier, 0.0) for earlier, later in zip(within[1:], beyond[1:])
    )
    room = np.maximum(edge - (within.tp + within.fp), 0)
    found: Values = within.tp + room * quotient(tied_tp, tied_tp + tied_fp)
    return found

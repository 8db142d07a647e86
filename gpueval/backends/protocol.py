"""What a back end is, and what its passes return."""

from typing import Any, Final, Literal, NamedTuple, Protocol

import numpy as np

from gpueval.columns.column import Column
from gpueval.formulas.count_ratios import Counts
from gpueval.tallies.calibration import Bins, LossSums
from gpueval.tallies.ranking import Ranking

NO_ROW = 2**63 - 1

ROW_NUMBERS: Final = "row numbers"
# What each row takes along through the sort of `rank`: its value in a column, its own number, or nothing.
Carried = Column | Literal["row numbers"] | None


class BadRows(Exception):
    """Some kept row has NaN, infinity, a fractional label or a weight that is not above zero."""


class FirstBadRows(NamedTuple):
    """The first kept row of each kind, or `NO_ROW`."""

    missing: int
    infinite: int
    outside: int  # finite, but below `low` or above `high`
    fractional: int  # finite, but not a whole number within int64
    zero: int


class RowMask(NamedTuple):
    keep: Column
    kept: int


class Encoded(NamedTuple):
    codes: Column
    first_stranger: int  # the first kept row whose label has no code, or `NO_ROW`


class OtherLabels(NamedTuple):
    """The extremes of the labels other than the positive one; low > high if there is none."""

    low: int
    high: int


NO_OTHERS = OtherLabels(2**63 - 1, -(2**63))


class Split(NamedTuple):
    counts: Counts
    others: OtherLabels


class Ranked(NamedTuple):
    ranking: Ranking
    others: OtherLabels


class Binned(NamedTuple):
    sums: LossSums
    bins: Bins
    others: OtherLabels


class ClassLosses(NamedTuple):
    sums: LossSums  # meaningless if any row is `outside`
    top_k_hits: float
    outside: int  # rows with a value outside [0, 1]
    unnormalised: int  # rows whose sum is further from 1 than `tolerance`
    winners: Column  # the first class with the highest score


class Trapezoids(NamedTuple):
    """Twice the areas on either side of the axis, and how often x goes each way."""

    above: float
    below: float
    rises: float
    falls: float


class Flattened(NamedTuple):
    """A row for each cell of a matrix, in the order of `Rows`."""

    flags: Column
    ranks: Column  # unsigned integers in the order of the scores
    weights: Column | None
    keep: Column | None


class RowRankSums(NamedTuple):
    weight: float
    area: float  # under each row's own ROC curve, weighted
    average_precision: float
    without_positive: float  # rows, which add to neither sum
    without_negative: float  # rows, which add no area


class Priced(NamedTuple):
    changes: Column | None  # what flagging each row adds
    charges: float  # the costs above zero
    gains: float  # those below it, negated
    magnitude: float  # Σ |change|


class Grouping(NamedTuple):
    order: Column  # the kept rows' numbers, by segment and then ascending
    sizes: np.ndarray  # [segment][1]


class Backend(Protocol):
    @property
    def name(self) -> str: ...

    def to_device(self, column: Column) -> Column:
        """The column where this back end reads it. Passes adopt for themselves."""

    def to_device_reusing(self, column: Column, spent: Column | None) -> Column:
        """`to_device`, which may overwrite an earlier part of the same column."""

    def run(self, step: Any, arguments: tuple[Any, ...]) -> Any:
        """Run a `passes.record.Pass`."""

"""The `Backend` protocol, and the types of what passes return."""

from typing import Any, Final, Literal, NamedTuple, Protocol

import numpy as np

from gpueval.columns.column import Column
from gpueval.formulas.count_ratios import Counts
from gpueval.formulas.sums import Sums
from gpueval.tallies.calibration import Bins
from gpueval.tallies.ranking import RankedRows

NO_ROW = 2**63 - 1

ROW_NUMBERS: Final = "row numbers"
# What each row takes along through the sort of `rank`: its value in a column, its own number, or nothing.
Carried = Column | Literal["row numbers"] | None


class BadRows(Exception):
    """A kept row has NaN, infinity, a fractional label or a weight that is not above zero."""


class FirstBadRows(NamedTuple):
    """The number of the first kept row that has each kind of value, or `NO_ROW` if there is none."""

    missing: int
    infinite: int
    outside: int  # finite, but below `low` or above `high`
    fractional: int  # finite, but not a whole number within int64
    zero: int
    plus_infinite: int
    all_masked: int  # a row of a matrix whose values are all minus infinity


class RowMask(NamedTuple):
    """A flag for each row that says whether it is kept, and the number of kept rows."""

    keep: Column
    kept: int


class Encoded(NamedTuple):
    """A column whose labels have been replaced with codes."""

    codes: Column
    first_stranger: int  # the first kept row whose label has no code, or `NO_ROW`


class OtherLabels(NamedTuple):
    """The lowest and highest labels other than the positive one. If there is none, low > high."""

    low: int
    high: int


NO_OTHERS = OtherLabels(2**63 - 1, -(2**63))


class Split(NamedTuple):
    """The counts of tp, fp, fn and tn at one threshold."""

    counts: Counts
    others: OtherLabels


class Ranked(NamedTuple):
    """Rows that have been sorted by score."""

    ranking: RankedRows
    others: OtherLabels


class Binned(NamedTuple):
    """The sums of some terms and the calibration bins, for one column of probabilities."""

    sums: Sums
    bins: Bins
    others: OtherLabels


class ClassScores(NamedTuple):
    """What a matrix with a column for each class has scored. The columns are 0 in a row that is not kept."""

    sums: Sums  # the losses are meaningless if `is_outside`
    is_outside: bool  # whether any probability lies outside [0, 1]
    winners: Column  # the first class that has the highest score
    are_right: Column | None = None  # it is there if any term is written
    # The terms that can be written, under their names.
    ranks: Column | None = None  # how many classes come before the true one; of equals, the later is first
    losses: Column | None = None
    briers: Column | None = None
    confidences: Column | None = None  # the probability of the winner


class PairsWon(NamedTuple):
    """For each class against the rest, the counts from which its AUC follows."""

    positives: np.ndarray
    twice_won: (
        np.ndarray
    )  # twice the pairs of a positive and another row that the positive wins, plus the ties


class Trapezoids(NamedTuple):
    """Twice the areas above and below the x axis, and how often x rises and falls between points."""

    above: float
    below: float
    rises: float
    falls: float


class Flattened(NamedTuple):
    """Columns that have a row for each cell of a matrix. The fields are in the order of those of `Rows`."""

    flags: Column
    ranks: Column  # unsigned integers that sort as the scores do
    weights: Column | None
    keep: Column | None


class RowRankSums(NamedTuple):
    """Sums, over the rows of a matrix, of metrics that rank the labels within each row."""

    weight: float
    area: float  # the weighted sum of the area under each row's ROC curve
    average_precision: float
    without_positive: float  # the number of rows with no positive label, which add to neither sum
    without_negative: float  # the number of rows with no negative label, which add no area


class Priced(NamedTuple):
    """The costs of the rows at one threshold."""

    changes: Column | None  # what predicting each row as positive adds to the cost
    charges: float  # the sum of the costs above zero
    gains: float  # the sum of the costs below zero, negated
    magnitude: float  # Σ |change|


class Grouping(NamedTuple):
    """The rows, ordered by segment."""

    order: Column  # the kept rows' numbers, by segment, and ascending within a segment
    sizes: np.ndarray  # the number of rows in each segment, with the shape (segments, 1)


class Backend(Protocol):
    """Something that runs passes: the CPU, a card, or a wrapper around those."""

    @property
    def name(self) -> str: ...

    def to_device(self, column: Column) -> Column:
        """Return the column in the memory that this back end reads.

        Every pass does this itself, so calling it first only saves repeated copies.
        """

    def to_device_reusing(self, column: Column, spent: Column | None) -> Column:
        """Do as `to_device`, but possibly overwrite `spent`, which is an earlier part of the same column."""

    def run(self, pass_: Any, arguments: tuple[Any, ...], /) -> Any:
        """Run a `passes.declaration.Pass` with these arguments, and return its result."""

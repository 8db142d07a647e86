"""The `Backend` protocol, and the types of what passes return."""

from typing import Any, Final, Literal, NamedTuple, Protocol

import numpy as np

from gpueval.columns.column import Column
from gpueval.formulas.count_ratios import Counts
from gpueval.tallies.calibration import Bins, LossSums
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
    """The losses and the calibration bins of one column of probabilities."""

    sums: LossSums
    bins: Bins
    others: OtherLabels


class ScoreRequest(NamedTuple):
    """What the pass `score_classes` is to find out about a matrix, besides each row's predicted class."""

    logits: bool = False  # whether the scores go through a softmax
    losses: bool = True  # whether the losses and the gaps are wanted, which takes a second look at each row
    brier: bool = True
    clip: float = 0.0  # how near to 0 and 1 log loss lets a probability be
    tolerance: float = 0.5  # how far from 1 the probabilities of a row may sum
    top_ks: tuple[int, ...] = ()
    edges: tuple[float, ...] = ()  # the inner edges of the bins of ece, if it is wanted
    per_row: bool = False  # whether the columns that segments and intervals need are wanted

    @property
    def fields(self) -> int:
        """The number of totals, in the order in which `ClassScores.of` reads them."""
        return 5 + len(self.top_ks) + (len(self.edges) + 1 if self.edges else 0)


MOST_TOP_KS = 16  # as in class_scores.cu


class ClassScores(NamedTuple):
    """What a matrix with a column for each class has scored. The columns are 0 in a row that is not kept."""

    sums: LossSums  # meaningless if any row is `outside`
    outside: int  # the number of rows with a probability outside [0, 1]
    unnormalised: int  # the number of rows whose probabilities sum to further from 1 than `tolerance`
    hits: np.ndarray  # for each of `top_ks`, the weight of the rows whose true class is among the top k
    gaps: np.ndarray  # for each bin, the weighted sum of `confidences` less `are_right`
    winners: Column  # the first class that has the highest score
    ranks: Column | None = None  # how many classes come before the true one; of equals, the later is first
    are_right: Column | None = None
    losses: Column | None = None
    briers: Column | None = None
    confidences: Column | None = None  # the probability of the winner

    @classmethod
    def of(cls, totals: np.ndarray, request: ScoreRequest, *columns: Column) -> "ClassScores":
        weight, log_loss, brier, outside, unnormalised = totals[:5].tolist()
        hits, gaps = np.split(totals[5:], [len(request.top_ks)])
        return cls(LossSums(weight, log_loss, brier), int(outside), int(unnormalised), hits, gaps, *columns)


# The types of the columns of `ClassScores`.
PER_ROW_TYPES = np.int32, np.int32, np.uint8, np.float64, np.float64, np.float64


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

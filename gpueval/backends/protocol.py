"""What a back end does. Each pass over the rows is one method, implemented once per back end.

Kernels see labels as int64: whole floats converted, uint64 wrapped, text as its position in `texts`.
They check their rows as they go, but only notice *that* one is unusable and raise `BadRows`;
`survey` then finds which. A weight of zero counts as unusable, to be left out through `keep`.
"""

from enum import IntEnum
from typing import NamedTuple, Protocol

import numpy as np

from gpueval.inputs.column import Column, Rows
from gpueval.tallies.class_formulas import Counts
from gpueval.tallies.probabilities import Bins, LossSums
from gpueval.tallies.ranking import Ranking
from gpueval.tallies.residuals import Moments, ResidualSums

NO_ROW = 2**63 - 1


class BadRows(Exception):
    """Some kept row has NaN, infinity, a fractional label or a weight that is not above zero."""


class Survey(NamedTuple):
    """The first kept row of each kind, or `NO_ROW`."""

    missing: int
    infinite: int
    outside: int  # finite, but below `low` or above `high`
    fractional: int  # finite, but not a whole number within int64
    zero: int


class Narrowed(NamedTuple):
    keep: Column
    kept: int


class Encoded(NamedTuple):
    codes: Column
    first_stranger: int  # the first kept row whose label has no code, or `NO_ROW`


class Others(NamedTuple):
    """The extremes of the labels other than the positive one; low > high if there is none."""

    low: int
    high: int


NO_OTHERS = Others(2**63 - 1, -(2**63))


class Split(NamedTuple):
    counts: Counts
    others: Others


class Ranked(NamedTuple):
    ranking: Ranking
    others: Others


class Binned(NamedTuple):
    sums: LossSums
    bins: Bins
    others: Others


class ClassLosses(NamedTuple):
    sums: LossSums  # meaningless if any row is `outside`
    top_k_hits: float
    outside: int  # rows with a value outside [0, 1]
    unnormalised: int  # rows whose sum is further from 1 than the square root of `clip`
    winners: Column  # the first class with the highest score


class Loss(IntEnum):
    FLOORED_RELATIVE = 0  # |p - y| / max(|y|, parameter)
    SQUARED_LOG = 1  # (log(1 + p) - log(1 + y))²; a value of -1 or less is a bad row
    PINBALL = 2  # of the quantile `parameter`


class LossTotal(NamedTuple):
    weight: float
    totals: np.ndarray  # per column


class Deviations(NamedTuple):
    too_high: Column  # p > y
    sizes: Column  # |p - y|, as float64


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


class Backend(Protocol):
    name: str

    def adopt(self, column: Column) -> Column:
        """The column where this back end reads it. The other methods adopt for themselves."""

    def survey(self, column: Column, keep: Column | None, low: float, high: float) -> Survey: ...

    def narrow(self, column: Column, keep: Column | None, drop_zeros: bool) -> Narrowed:
        """`keep` without the rows where the column is NaN, or else without those where it is zero."""

    def distinct(self, column: Column, keep: Column | None, limit: int) -> np.ndarray | None:
        """The sorted labels; None if there are more than `limit`, or a value is no label."""

    def encode(self, column: Column, keep: Column | None, labels: np.ndarray, codes: np.ndarray) -> Encoded:
        """Replace `labels[i]` (sorted) with `codes[i]` (uint8, int32 or float64), and others with 0."""

    def residual_sums(self, rows: Rows, pivots: tuple[float, float] | None) -> ResidualSums:
        """Without `pivots` for the truth and the error, the first row's are taken if it is kept."""

    def residual_sums_by_column(self, rows: Rows) -> list[ResidualSums]:
        """`residual_sums` without pivots, for each column of two matrices."""

    def histogram(self, rows: Rows, low: int, classes: int, dense: bool) -> np.ndarray | None:
        """The matrix (if `dense`) or `Cells.margins` of the labels from `low` on.

        None if a row has another label or is unusable.
        """

    def split(self, rows: Rows, positive: int, last_flagged_key: int) -> Split:
        """The two-class counts when scores up to a key (see `keys`) are flagged."""

    def rank(self, rows: Rows, positive: int) -> Ranked: ...

    def bin_probabilities(self, rows: Rows, positive: int, bins: int, clip: float) -> Binned:
        """A probability outside [0, 1] is a bad row."""

    def class_losses(self, rows: Rows, clip: float, top_k: int) -> ClassLosses:
        """For a matrix of scores and a truth that holds column numbers."""

    def loss_total(self, rows: Rows, loss: Loss, parameter: float) -> LossTotal: ...

    def deviations(self, rows: Rows) -> Deviations:
        """Of every row, kept or not, and unchecked."""

    def trapezoids(self, rows: Rows) -> Trapezoids:
        """Between all consecutive points (truth, prediction). NaN and infinity reach `above` or `below`."""

    def count_indicators(self, rows: Rows) -> Counts:
        """Per column of two matrices. A value other than 0 and 1 is a bad row."""

    def row_patterns(self, rows: Rows, columns: np.ndarray) -> Column:
        """Every row's tp, fp and fn over these columns, as digits in base `len(columns) + 1`."""

    def flatten(self, rows: Rows) -> Flattened:
        """For a matrix of scores, and a truth of indicators or column numbers. Only scores are checked."""

    def rank_within_rows(self, rows: Rows, width: int, max_fpr: float) -> RowRankSums:
        """For flattened rows, each `width` of which are ranked among themselves."""


RESIDUAL_FIELDS = 12


def residual_sums_of(partials: np.ndarray, pivots: tuple[float, float]) -> ResidualSums:
    """Combine a kernel's results: a row per field, in the order below, and a column per tile."""
    with np.errstate(over="ignore", invalid="ignore"):
        totals = partials.sum(axis=1).tolist()
    *sums, _, truth_first, truth_second, error_first, error_second = totals
    weight, absolute, squared, absolute_relative, squared_relative, absolute_truth, zero_truths = sums
    if not weight + absolute + absolute_truth < np.inf:  # NaN and infinity propagate into these
        raise BadRows
    return ResidualSums(
        weight,
        absolute,
        squared,
        absolute_relative,
        squared_relative,
        absolute_truth,
        zero_truths,
        float(partials[7].max()),
        Moments(pivots[0], truth_first, truth_second),
        Moments(pivots[1], error_first, error_second),
    )

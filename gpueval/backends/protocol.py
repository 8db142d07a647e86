"""What a back end does. Each pass over the rows is one method, implemented once per back end.

Kernels see labels as int64: whole floats converted, uint64 wrapped, text as its position in `texts`.
They check their rows as they go, but only notice *that* one is unusable and raise `BadRows`;
`survey` then finds which. A weight of zero counts as unusable, to be left out through `keep`.
"""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple, Protocol

import numpy as np

from gpueval.backends.draws import Draws
from gpueval.backends.pieces import Pieces
from gpueval.inputs.column import Column, Rows
from gpueval.tallies.class_formulas import Counts
from gpueval.tallies.probabilities import DEFAULT_BINS, Bins, LossSums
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
    unnormalised: int  # rows whose sum is further from 1 than `tolerance`
    winners: Column  # the first class with the highest score


class Loss(IntEnum):
    FLOORED_RELATIVE = 0  # |p - y| / max(|y|, parameter)
    SQUARED_LOG = 1  # (log(1 + p) - log(1 + y))²; a value of -1 or less is a bad row
    PINBALL = 2  # of the quantile `parameter`


class RowTerm(IntEnum):
    """What a row adds to a sum, before its weight. The first ten follow the order of `ResidualSums`."""

    ONE = 0
    ABSOLUTE = 1
    SQUARED = 2
    RELATIVE = 3
    SQUARED_RELATIVE = 4
    ABSOLUTE_TRUTH = 5
    TRUTH_OFFSET = 6  # from its pivot
    SQUARED_TRUTH_OFFSET = 7
    ERROR_OFFSET = 8
    SQUARED_ERROR_OFFSET = 9
    PREDICTION = 10
    HIT = 11  # 1 if the prediction is the truth
    MISS = 12
    LOG_LOSS = 13  # for rows as `losses_by_segment` takes them; the parameter is the clip
    BRIER = 14
    BIN = 15  # of the probability
    SCALED_SQUARE = 16  # (truth * parameter)², kept above zero so that it can serve as a weight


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


class Priced(NamedTuple):
    changes: Column | None  # what flagging each row adds
    charges: float  # the costs above zero
    gains: float  # those below it, negated
    magnitude: float  # Σ |change|


class Grouping(NamedTuple):
    order: Column  # the kept rows' numbers, by segment and then ascending
    sizes: np.ndarray  # [segment][1]


class SegmentLosses(NamedTuple):
    sums: LossSums
    positives: np.ndarray  # [segment][bin]
    probability: np.ndarray

    @classmethod
    def of(cls, totals: np.ndarray) -> "SegmentLosses":
        return cls(LossSums(*totals[:3]), *totals[3:].reshape(2, DEFAULT_BINS, -1).transpose(0, 2, 1))


class Backend(Protocol):
    name: str

    def adopt(self, column: Column) -> Column:
        """The column where this back end reads it. The other methods adopt for themselves."""

    def adopt_into(self, column: Column, spent: Column | None) -> Column:
        """`adopt`, which may overwrite an earlier part of the same column."""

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

    def class_losses(self, rows: Rows, clip: float, tolerance: float, top_k: int) -> ClassLosses:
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

    def rank_carrying(self, rows: Rows, positive: int, carried: Column) -> Ranked:
        """Each row carries a value: its segment for `by_segment`, or its change in cost for `search`."""

    def rank_numbered(self, rows: Rows, positive: int) -> Ranked:
        """Each row carries its number, so that `by_segment` can also place and resample the rows."""

    def price(self, rows: Rows, costs: Counts, positive: int, last_flagged_key: int | None) -> Priced:
        """Each cost is a number or a column. With no key, nobody is flagged and `changes` is made."""

    # The passes by segment follow one over all rows, and so check nothing.

    def cross(self, rows: Rows, classes: int, last_flagged_key: int | None) -> Column:
        """truth * classes + prediction; with a key, the prediction is 1 for a flagged score and else 0."""

    def group(self, column: Column, keep: Column | None, segments: int) -> Grouping: ...

    def residual_sums_by_segment(self, rows: Rows, grouping: Grouping, pivots: Any) -> ResidualSums:
        """Without `pivots`, each segment's first row gives them."""

    def losses_by_segment(self, rows: Rows, grouping: Grouping, clip: float) -> SegmentLosses:
        """For a truth of class numbers, and the probabilities of class 1 or of every class."""

    def row_terms(self, rows: Rows, term: RowTerm, parameter: float) -> Column:
        """As float64, unweighted; 0 for a row that is not kept."""

    def resample_terms(
        self,
        rows: Rows,
        grouping: Grouping,
        terms: Sequence[RowTerm],
        parameter: float,
        pivots: np.ndarray,
        draws: Draws,
    ) -> np.ndarray:
        """The weighted sums, as [term][segment][resample]. `pivots` has a row for the truth and the error."""

    def squared_windows(self, rows: Rows, grouping: Grouping, centres: np.ndarray, lags: int) -> np.ndarray:
        """Per segment, Σ (the sum of u over a window of `lags` + 1 rows)². Windows overhang both ends.

        u = weight * scale * (prediction - truth - mean), and `centres` has a row of means and one of scales.
        """


RESIDUAL_FIELDS = 12  # those of `ResidualSums` in order, with two for each `Moments`
_LARGEST = ResidualSums._fields.index("largest")


def residual_sums_of(partials: np.ndarray, pivots: tuple[float, float]) -> ResidualSums:
    """Combine a kernel's results: a row per field and a column per tile."""
    with np.errstate(over="ignore", invalid="ignore"):
        totals = partials.sum(axis=1).tolist()
    sums = _named(totals, float(partials[_LARGEST].max()), pivots)
    if not sums.weight + sums.absolute + sums.absolute_truth < np.inf:  # NaN and infinity reach these
        raise BadRows
    return sums


def segment_residual_sums_of(partials: np.ndarray, pieces: Pieces) -> ResidualSums:
    """For a column per piece, whose last two fields are the pivots."""
    largest, pivots = pieces.totals(partials[_LARGEST], np.maximum), partials[-2:, pieces.firsts]
    return _named(pieces.totals(partials[:RESIDUAL_FIELDS]), largest, pivots)


def _named(totals: Any, largest: Any, pivots: Any) -> ResidualSums:
    truth, error = Moments(pivots[0], totals[8], totals[9]), Moments(pivots[1], totals[10], totals[11])
    return ResidualSums._make([*totals[:_LARGEST], largest, truth, error])

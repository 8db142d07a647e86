"""The interface of a ranking: rows that a back end has sorted by score.

A step is a distinct score, with the true and false positives at or above it. Rows that tie share a step.

- `RankScalars` is all that the areas under the curves need.
- `SegmentScalars` adds a search in each segment or resample.
- `Ranking` adds the steps themselves, for curves and for the threshold search.
- `RankedRows` is a ranking that still has its rows in memory, as the `rank` pass returns it.
- `RankingBySegment` is what `RankedRows.by_segment` returns.

The last two take `Surroundings` (backends/spans.py) and `Draws` (backends/draws.py). Those belong to a higher
layer, so they are type parameters here: write `RankedRows[Surroundings, Draws]`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeGuard, TypeVar

import numpy as np

from gpueval.columns.column import Column
from gpueval.columns.number_types import NumberType
from gpueval.formulas.programs import Candidate, Candidates, Program

Result = TypeVar("Result")
Total = TypeVar("Total")  # a float for all rows, or an array with a value per segment or resample
SurroundingsT = TypeVar("SurroundingsT", contravariant=True)
DrawsT = TypeVar("DrawsT", contravariant=True)


class StepTable(NamedTuple):
    """The distinct scores, descending, and the positives and negatives at or above each."""

    thresholds: np.ndarray
    tp: np.ndarray
    fp: np.ndarray

    def score_reaching(self, weight: float) -> float:
        """Return the highest score that has at least this weight of rows at or above it."""
        return self.thresholds.item(np.searchsorted(self.tp + self.fp, weight))


class RankSums(NamedTuple):
    """Sums over the steps. tp is multiplied by `unit_scale(positives)`, fp by `unit_scale(negatives)`."""

    twice_area: float  # Σ Δfp · (tp + previous tp): a trapezoid for each step, so a tie counts half
    precision: float  # Σ Δtp · precision
    widest_gap: float  # max |tp · negatives - fp · positives|


class RankScalars(Protocol[Total]):
    """The totals from which the ranking metrics are computed."""

    @property
    def positives(self) -> Total:
        """The total weight of the positive rows. For all rows without weights, it is an integer."""

    @property
    def negatives(self) -> Total:
        """The total weight of the negative rows."""

    def sums(self) -> RankSums: ...

    def twice_pairs_won(self) -> float | None:
        """Return `RankSums.twice_area`, unscaled, if it comes sooner than from `sums`. An int is exact."""

    def twice_area_until(self, fp_limit: Total, /) -> Total:
        """Return `RankSums.twice_area` for the curve up to `fp_limit` (unscaled) false positives."""


class SegmentScalars(RankScalars[np.ndarray], Protocol):
    """The totals of each segment, or of each segment and resample."""

    def search(self, program: Program) -> Candidates:
        """Return the best step of each, the highest among equals."""


class Ranking(RankScalars[float], Protocol):
    """Rows sorted by score, kept wherever the back end that sorted them works."""

    score_type: NumberType

    def table(self) -> StepTable: ...

    def map_tables(self, read: Callable[[StepTable], Result]) -> list[Result]:
        """Call `read` on consecutive parts of the table, so that the table is never held whole."""

    def score_reaching(self, weight: float) -> float:
        """Return the highest score that has at least this weight of rows at or above it."""

    def search(self, program: Program) -> Candidate | None:
        """Return the best step, the highest among equals, or None if the program rules out every step."""

    def by_segment(self, segments: int, codes: Column | None) -> SegmentScalars:
        """Return each segment's totals. The rows must carry their segments, or their positions in `codes`."""

    def joined(self, other: "Ranking") -> "Ranking":
        """Return the ranking of the rows of both."""


class RankingBySegment(SegmentScalars, Protocol[SurroundingsT, DrawsT]):
    """Sorted rows that are grouped by segment. `placements` and `resampled` need rows that carry numbers."""

    def within(self, around: SurroundingsT) -> "RankingBySegment[SurroundingsT, DrawsT]":
        """Return these rows as one range of scores in a larger ranking."""

    def placements(self, rows: int) -> Column:
        """Return, for each row, the share of its segment's other class that it is ranked correctly against.

        A tie counts half.
        """

    def resampled(self, draws: DrawsT, max_fpr: float | None) -> SegmentScalars:
        """Return the totals of each segment and resample. Without `max_fpr`, no partial area is summed."""


class RankedRows(Ranking, Protocol[SurroundingsT, DrawsT]):
    """A ranking that holds its sorted rows in the memory of the host or of a GPU."""

    def within(self, around: SurroundingsT) -> "RankedRows[SurroundingsT, DrawsT]":
        """Return these rows as one range of scores in a larger ranking."""

    def sorted_rows(self) -> tuple[Any, Any, Any, int]:
        """Return the packed rows, their weights, their carried values, and the size of the first half.

        The arrays are the back end's own. The weights and the carried values may be None.
        """

    def by_segment(self, segments: int, codes: Column | None) -> RankingBySegment[SurroundingsT, DrawsT]: ...


def has_steps(ranking: Ranking | RankScalars[np.ndarray]) -> TypeGuard[Ranking]:
    return hasattr(ranking, "table")


def has_segment_rows(ranking: Ranking | RankScalars[np.ndarray]) -> TypeGuard[RankingBySegment]:
    return hasattr(ranking, "placements")

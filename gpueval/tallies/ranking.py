"""What a `Sweep` asks of rows that a back end has sorted by score."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from gpueval.columns.column import Column
from gpueval.columns.number_types import NumberType
from gpueval.formulas.programs import Candidate, Program


class StepTable(NamedTuple):
    """The distinct scores, descending, and the positives and negatives at or above each."""

    thresholds: np.ndarray
    tp: np.ndarray
    fp: np.ndarray

    def score_reaching(self, weight: float) -> float:
        return self.thresholds.item(np.searchsorted(self.tp + self.fp, weight))


class RankSums(NamedTuple):
    """Sums over the steps. tp is multiplied by `unit_scale(positives)`, fp by `unit_scale(negatives)`."""

    twice_area: float  # Σ Δfp · (tp + previous tp)
    precision: float  # Σ Δtp · precision
    widest_gap: float  # max |tp · negatives - fp · positives|


class Ranking(Protocol):
    """Rows sorted by score, kept wherever the back end that sorted them works."""

    score_type: NumberType
    positives: int | float  # integers unless weighted
    negatives: int | float

    def sums(self) -> RankSums: ...

    def twice_pairs_won(self) -> int | None:
        """`RankSums.twice_area`, unscaled, where integers give it sooner than `sums` would."""

    def twice_area_until(self, fp_limit: float) -> float:
        """`RankSums.twice_area` for the curve up to `fp_limit` (unscaled) false positives."""

    def table(self) -> StepTable: ...

    def map_tables(self, read: Callable[[StepTable], Any]) -> list[Any]:
        """Reads the table in consecutive parts, so that it is never held whole."""

    def score_reaching(self, weight: float) -> float:
        """The highest score that has at least this weight of rows at or above it."""

    def search(self, program: Program) -> Candidate | None:
        """The best step, the highest among equals; None if the program rules out every one."""

    def by_segment(self, segments: int, codes: Column | None) -> Any:
        """A `SegmentRanking`, for rows that carry their segments, or their positions in `codes`."""

    def joined(self, other: "Ranking") -> "Ranking": ...

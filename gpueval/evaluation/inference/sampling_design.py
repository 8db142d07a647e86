"""The row work behind intervals and tests. Results have a value per place: all rows, then each segment."""

import math
import sys
from typing import NamedTuple

import numpy as np

from gpueval import passes
from gpueval.backends.draws import BLOCK, MOST_DIGITS, Draws
from gpueval.backends.protocol import NO_ROW, Grouping
from gpueval.columns.column import Column, Rows
from gpueval.columns.segment_columns import GroupColumn
from gpueval.compute.mean_difference import Means, mean_difference
from gpueval.compute.segments import Segments
from gpueval.evaluation.ground_truth import GroundTruth
from gpueval.evaluation.inference.options import InferenceOptions
from gpueval.exceptions import InputError
from gpueval.formulas.elementwise import quotient
from gpueval.formulas.sums import Term
from gpueval.lazy import cached_property
from gpueval.tallies.errors import LARGEST
from gpueval.tallies.tally import unit_scale

MOST_RESAMPLED_BINS = 50_000
MOST_RESAMPLED_VALUES = 200_000_000  # 1.6 GB
_SUMS_PER_BATCH = 1 << 20  # of each term
_MOST_BLOCKS_PER_BATCH = 32


class ClassSizes(NamedTuple):
    """How many independent rows there are, or with sampling weights how many they are worth (Kish)."""

    own: np.ndarray  # [place][class]; a regression has one class
    others: np.ndarray  # of all the other classes together
    total: np.ndarray  # [place]


class SamplingDesign:
    """What the intervals or tests of all models share."""

    def __init__(self, ground_truth: GroundTruth, options: InferenceOptions) -> None:
        self.ground_truth, self.scope, self.options = ground_truth, ground_truth.scope, options
        self.places = 1 + (ground_truth.segments.count if ground_truth.segments else 0)
        weights = self.scope.weights
        self.sampling = weights is not None and options.weight_kind == "sampling"
        self._by_frequency = weights is not None and not self.sampling
        if weights is not None and self._by_frequency:
            if options.lags:
                raise InputError(
                    "lags needs each row to be one step in time, so its weights cannot be frequencies"
                )
            if (
                row := passes.find_bad_rows(
                    self.scope.backend, weights, self.scope.keep, 0.0, math.inf
                ).fractional
            ) != NO_ROW:
                raise InputError(f"frequencies are whole numbers, but {weights.name} is not one at row {row}")

    @cached_property
    def zeros(self) -> Column:
        return self.scope.backend.to_device(Column.of_zeros(len(self.scope.truth)))

    @cached_property
    def levels(self) -> list[Segments]:
        """All rows as one segment, then the caller's segments."""
        return [
            Segments(self.scope, {"all": GroupColumn(self.zeros)}),
            *filter(None, [self.ground_truth.segments]),
        ]

    @cached_property
    def _largest_weight(self) -> float:
        assert self.scope.weights is not None
        rows = Rows(self.zeros, self.scope.weights, None, self.scope.keep)
        return float(passes.summed(self.scope.backend, rows, (LARGEST,))[LARGEST.name].largest)

    @cached_property
    def weight_scale(self) -> float:
        return unit_scale(self._largest_weight)

    @cached_property
    def squared_levels(self) -> list[Segments]:
        """`levels`, with each weight times `weight_scale`, squared."""
        rows = self.scope.rows(self.zeros, self.scope.weights)
        # It is kept above zero, so that it can serve as a weight.
        square = Term("square", lambda y, p: np.maximum((y * self.weight_scale) ** 2, sys.float_info.min))
        squares = passes.write_term(self.scope.backend, rows, square)
        return [level.weighted_by(squares) for level in self.levels]

    @cached_property
    def class_sizes(self) -> ClassSizes:
        is_regression = self.ground_truth.problem.task == "regression"
        codes, classes = (
            (self.zeros, 1) if is_regression else (self.ground_truth.codes, len(self.ground_truth.labels))
        )

        def totals(levels: list[Segments]) -> list[np.ndarray]:
            cells = (level.cells(codes, codes, classes).per_class() for level in levels)
            own, _, _, others = (np.concatenate(field).astype(float) for field in zip(*cells))
            return [own, others, own.sum(axis=1)]

        sizes = totals(self.levels)
        if self.sampling:
            pairs = zip(sizes, totals(self.squared_levels))
            sizes = [quotient((weight * self.weight_scale) ** 2, squares) for weight, squares in pairs]
        return ClassSizes(*sizes)

    def require_room(self, series: int, bins_per_segment: int) -> None:
        """For that many series of resampled values, held at once."""
        segments = max(self.places - 1, 1)
        if segments * bins_per_segment > MOST_RESAMPLED_BINS:
            raise InputError(
                f"the bootstrap is limited to {MOST_RESAMPLED_BINS:,} segments times classes (or bins), "
                f"and there are {segments:,} times {bins_per_segment:,}"
            )
        if (values := series * self.places * self.options.resamples) > MOST_RESAMPLED_VALUES:
            raise InputError(
                f"the bootstrap is limited to {MOST_RESAMPLED_VALUES:,} resampled values; these "
                f"resamples, segments and metrics or models make {values:,}"
            )

    def batches(self, bins: int) -> list[Draws]:
        digits = int(self._largest_weight).bit_length() if self._by_frequency else 0
        if digits > MOST_DIGITS:
            raise InputError(f"the bootstrap is limited to frequencies below {2**MOST_DIGITS:,}")
        total = -(-self.options.resamples // BLOCK) * BLOCK
        size = min(max(_SUMS_PER_BATCH // (bins * BLOCK), 1), _MOST_BLOCKS_PER_BATCH) * BLOCK
        return [
            Draws(self.options.seed, first, min(size, total - first), digits)
            for first in range(0, total, size)
        ]

    def mean_difference(self, first: Column, second: Column) -> Means:
        whole, *by_segment = (level.grouping for level in self.levels)
        series = by_segment[0] if by_segment and self.options.lags else None
        means = [
            self._means(whole, first, second, series),
            *(self._means(own, first, second) for own in by_segment),
        ]
        return Means(*map(np.concatenate, zip(*means)))

    def delong_variance(self, first: list[Column], second: list[Column] | None) -> np.ndarray:
        """Of an AUC or of a difference of two, from the placements at each level."""
        pairs = zip(self._groupings_by_class, first, second or [self.zeros] * len(first))
        means = Means(
            *(np.concatenate(field).reshape(-1, 2) for field in zip(*(self._means(*pair) for pair in pairs)))
        )
        are_identical = (second is not None) & (means.absolute.sum(axis=1) == 0)
        return np.where(are_identical, 0, means.variance.sum(axis=1))

    @cached_property
    def _groupings_by_class(self) -> list[Grouping]:
        return [level.grouping_by(self.ground_truth.is_positive, 2) for level in self.levels]

    def _means(
        self, grouping: Grouping, first: Column, second: Column, series: Grouping | None = None
    ) -> Means:
        return mean_difference(self.scope, grouping, first, second, self.sampling, self.options.lags, series)

"""The passes over the rows that intervals and tests need. Each result has a value per place."""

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
from gpueval.compute.scope import Scope
from gpueval.compute.segments import Segments
from gpueval.evaluation.ground_truth import GroundTruth
from gpueval.evaluation.inference import statistics
from gpueval.evaluation.inference.cluster_errors import ClusterErrors
from gpueval.evaluation.inference.options import InferenceOptions
from gpueval.exceptions import InputError
from gpueval.formulas.elementwise import quotient
from gpueval.formulas.sums import Term
from gpueval.lazy import cached_property
from gpueval.tallies.errors import LARGEST
from gpueval.tallies.tally import unit_scale
from gpueval.type_names import Values
from gpueval.wording import Row

MOST_RESAMPLED_BINS = 50_000
MOST_RESAMPLED_VALUES = 200_000_000  # 1.6 GB
_SUMS_PER_BATCH = 1 << 20  # of each term
_MOST_BLOCKS_PER_BATCH = 32


class ClassSizes(NamedTuple):
    """The numbers of independent rows or, with sampling weights, Kish's effective sample sizes."""

    of_class: np.ndarray  # [place][class]; a regression or a multilabel task has one class
    of_others: np.ndarray  # [place][class]; all the other classes together
    total: np.ndarray  # [place]


class SamplingDesign:
    """How the rows were sampled: weights, segments, classes and clusters. All a call's models share it."""

    def __init__(self, ground_truth: GroundTruth, options: InferenceOptions) -> None:
        self.ground_truth = ground_truth
        self.scope = ground_truth.scope
        self.options = options
        self.places = 1 + (ground_truth.segments.count if ground_truth.segments else 0)
        self.clusters = ClusterErrors(ground_truth, ground_truth.clusters) if ground_truth.clusters else None
        weights = self.scope.weights
        self.has_sampling_weights = weights is not None and options.weight_kind == "sampling"
        self._has_frequencies = weights is not None and options.weight_kind == "frequency"
        if self._has_frequencies:
            self._check_frequencies()

    def _check_frequencies(self) -> None:
        if self.options.lags:
            raise InputError(
                "lags needs each row to be one step in time, so its weights cannot be frequencies",
                option="lags",
            )
        require_whole_frequencies(self.scope)

    def interval_method(self, metric: str) -> str | None:
        task, clustered = self.ground_truth.task, self.clusters is not None
        return self.options.interval_method(metric, task, self.has_sampling_weights, clustered)

    def test_method(self, metric: str) -> str:
        task, clustered = self.ground_truth.task, self.clusters is not None
        return self.options.test_method(metric, task, self.has_sampling_weights, clustered)

    @cached_property
    def zeros(self) -> Column:
        return self.scope.backend.to_device(Column.of_zeros(len(self.scope.truth)))

    @cached_property
    def segmentations(self) -> list[Segments]:
        """All rows as one segment, and then any segments of `by`. End to end, their results are by place."""
        all_rows = Segments(self.scope, {"all": GroupColumn(self.zeros)})
        segments = self.ground_truth.segments
        return [all_rows, segments] if segments else [all_rows]

    @cached_property
    def _largest_weight(self) -> float:
        assert self.scope.weights is not None
        rows = Rows(self.zeros, self.scope.weights, None, self.scope.keep)
        return float(passes.summed(self.scope.backend, rows, (LARGEST,))[LARGEST.name].largest)

    @cached_property
    def weight_scale(self) -> float:
        """The power of two that brings the largest weight near 1, so that squares stay within float64."""
        return unit_scale(self._largest_weight)

    @cached_property
    def squared_segmentations(self) -> list[Segments]:
        """`segmentations` with each weight w replaced by (w * weight_scale)²."""
        rows = self.scope.rows(self.zeros, self.scope.weights)
        # The square is kept above zero, so that it can serve as a weight.
        square = Term("square", lambda y, p: np.maximum((y * self.weight_scale) ** 2, sys.float_info.min))
        squares = passes.write_term(self.scope.backend, rows, square)
        return [segments.weighted_by(squares) for segments in self.segmentations]

    @cached_property
    def class_sizes(self) -> ClassSizes:
        weights = self._class_weights(self.segmentations)
        if not self.has_sampling_weights:
            return weights
        squares = self._class_weights(self.squared_segmentations)
        return ClassSizes(
            *(quotient((weight * self.weight_scale) ** 2, square) for weight, square in zip(weights, squares))
        )

    def sizes_for_ks(self, code: int) -> tuple[np.ndarray, np.ndarray]:
        """Return how many independent rows one class is worth at least, and then the other classes."""
        if self.clusters:
            of_class, of_others = map(self.clusters.worst_case_rows, self.clusters.weights_of_class(code))
            return of_class, of_others
        return self.class_sizes.of_class[:, code], self.class_sizes.of_others[:, code]

    def _class_weights(self, segmentations: list[Segments]) -> ClassSizes:
        if self.ground_truth.task in ("regression", "multilabel"):
            codes, classes = self.zeros, 1
        else:
            codes, classes = self.ground_truth.codes, len(self.ground_truth.labels)
        # With the truth as its own prediction, tp is the weight of a class and tn is that of the others.
        counts = [segments.cells(codes, codes, classes).per_class() for segments in segmentations]
        of_class = np.concatenate([count.tp for count in counts]).astype(float)
        of_others = np.concatenate([count.tn for count in counts]).astype(float)
        return ClassSizes(of_class, of_others, of_class.sum(axis=1))

    def require_room(self, series: int, bins_per_segment: int) -> None:
        """Refuse a bootstrap that is too large. It holds `series` arrays of [place][resample] at once."""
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

    def batches_of_draws(self, bins: int) -> list[Draws]:
        """Split the resamples into batches of whole blocks. More bins make a batch smaller."""
        clusters = self.ground_truth.clusters
        # The repeats that a row stands for share its cluster, so they are drawn together.
        digits = int(self._largest_weight).bit_length() if self._has_frequencies and not clusters else 0
        if digits > MOST_DIGITS:
            raise InputError(
                f"the bootstrap is limited to frequencies below {2**MOST_DIGITS:,}", column="sample_weight"
            )
        total = math.ceil(self.options.resamples / BLOCK) * BLOCK
        size = min(max(_SUMS_PER_BATCH // (bins * BLOCK), 1), _MOST_BLOCKS_PER_BATCH) * BLOCK
        return [
            Draws(
                self.options.seed,
                first,
                min(size, total - first),
                digits,
                clusters.codes if clusters else None,
            )
            for first in range(0, total, size)
        ]

    @cached_property
    def bootstrap_tail(self) -> Values:
        """The share of the resampled values that lies beyond each end of an interval."""
        if self.clusters is None:
            return self.options.tail
        sizes = self.clusters.sizes
        return statistics.expanded_tail(self.options.tail, sizes.degrees, sizes.small_sample_factor)

    def mean_difference(self, first: Column, second: Column) -> Means:
        """Return the mean of `first - second` at each place, with its variance."""
        all_rows, *by_segment = (segments.grouping for segments in self.segmentations)
        # With lags, each segment may be a time series of its own, which the variance of all rows allows for.
        time_series = by_segment[0] if by_segment and self.options.lags else None
        means = [self._means(all_rows, first, second, time_series)]
        means += [self._means(grouping, first, second) for grouping in by_segment]
        return _end_to_end(means)

    def delong_variance(self, first: list[Column], second: list[Column] | None) -> np.ndarray:
        """Return the variance of one AUC, or of the difference of two, from their `placements`."""
        subtracted = second or [self.zeros] * len(first)
        means = _end_to_end(list(map(self._means, self._groupings_by_class, first, subtracted)))
        # Each place has two means, that of its negatives and that of its positives.
        variance = means.variance.reshape(-1, 2).sum(axis=1)
        if second is None:
            return variance
        are_identical = means.absolute.reshape(-1, 2).sum(axis=1) == 0
        return np.where(are_identical, 0, variance)

    @cached_property
    def _groupings_by_class(self) -> list[Grouping]:
        return [segments.grouping_by(self.ground_truth.is_positive, 2) for segments in self.segmentations]

    def _means(
        self, grouping: Grouping, first: Column, second: Column, time_series: Grouping | None = None
    ) -> Means:
        sampling, lags = self.has_sampling_weights, self.options.lags
        return mean_difference(self.scope, grouping, first, second, sampling, lags, time_series)


def require_whole_frequencies(scope: Scope) -> None:
    weights = scope.weights
    assert weights is not None
    if (row := passes.find_bad_rows(scope.backend, weights, scope.keep, 0.0, math.inf).fractional) != NO_ROW:
        raise InputError(
            f"frequencies are whole numbers, but {weights.name} is not one at ", Row(row), column=weights.name
        )


def _end_to_end(means: list[Means]) -> Means:
    return Means(*map(np.concatenate, zip(*means)))

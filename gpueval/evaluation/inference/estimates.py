"""Measures a model, and takes what intervals and tests need from the same tallies, so it is sorted once."""

from collections.abc import Iterator, Mapping, Sequence
from types import EllipsisType

import numpy as np

from gpueval import passes
from gpueval.columns.column import Column
from gpueval.compute import resampling
from gpueval.compute.segments import Segments
from gpueval.evaluation.inference.options import (
    AUC_MULTIPLES,
    BOOTSTRAP,
    BY_PLACEMENTS,
    HIT_TERMS,
    LINEARISED,
    WILSON,
)
from gpueval.evaluation.inference.sampling_design import SamplingDesign
from gpueval.evaluation.inference.statistics import ks_bounds
from gpueval.evaluation.models.model import Model
from gpueval.formulas.registry import NamedMetric
from gpueval.progress import tracked
from gpueval.reports.scoreboard import MetricSeries
from gpueval.tallies.confusion import Confusion
from gpueval.tallies.sweep import Sweep
from gpueval.tallies.tally import Tally

# A function that tallies a batch of resamples, and the metrics to read from its tallies.
_Resampler = tuple[resampling.Resample, list[NamedMetric]]


class _MeanOverClasses:
    """The mean of the defined values that are added at each position.

    A matrix has a sweep for each class, and so adds once per class. Other models add only once.
    """

    def __init__(self, shape: tuple[int, int]) -> None:
        self._sums = np.zeros(shape)
        self._counts = np.zeros(shape, np.int32)

    def add(self, where: tuple[slice, slice] | EllipsisType, values: np.ndarray) -> None:
        is_defined = ~np.isnan(values)
        self._sums[where] += np.where(is_defined, values, 0)
        self._counts[where] += is_defined

    def result(self) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return np.divide(self._sums, self._counts, out=self._sums)


class ModelEstimates:
    """One model's values, and whatever the methods of their intervals or tests need.

    Attributes:
        series: Each metric's values by place, without intervals.
        placements: For DeLong's or Obuchowski's method, a column for each of the design's segmentations. It
            holds each row's share of the other class that it is ranked correctly against.
        confusions: For the intervals of proportions, a tally for each segmentation.
        resampled: For the bootstrap, each metric's values by [place][resample].
        ks_bounds: The lower and the upper distribution-free bounds of KS, each by place.
    """

    def __init__(
        self,
        design: SamplingDesign,
        model: Model,
        metrics: list[NamedMetric],
        methods: Mapping[str, str | None],
    ) -> None:
        """`methods` gives the method of each metric by its name. A metric that it lacks gets only values."""
        self._design, self._model, self._methods = design, model, methods
        self.placements: list[Column] = []
        self.confusions: list[Confusion] = []
        self._resampled: dict[str, _MeanOverClasses] = {}
        self._ks_bounds = _MeanOverClasses((design.places, 2))
        if bootstrapped := self._bootstrapped(metrics):
            design.require_room(len(bootstrapped), max(map(self._bins_of, bootstrapped)))
        measured = model.measure(metrics, on_tallies=self._take_from_tallies)
        self.series = {name: MetricSeries.of(measurements) for name, measurements in measured.items()}
        self.resampled = {name: mean.result() for name, mean in self._resampled.items()}
        self.ks_bounds = self._ks_bounds.result().T
        del self._model, self._resampled  # so that the model's rows can be freed

    def _bootstrapped(self, metrics: list[NamedMetric]) -> list[NamedMetric]:
        return [named for named in metrics if self._methods.get(named.name) == BOOTSTRAP]

    def _bins_of(self, named: NamedMetric) -> int:
        """Return into how many bins a resample of one segment is summed: one per class for counts."""
        is_by_class = named.metric.tally is Confusion or self._model.kind == "multilabel"
        return max(len(self._design.ground_truth.labels), 2) if is_by_class else 1

    def _take_from_tallies(self, tallies: Sequence[Tally], metrics: list[NamedMetric]) -> None:
        """Take what the methods need from tallies of one type, one for each of the design's segmentations."""
        design = self._design
        if design.scope.weightless or not design.scope.origin.rows:
            return
        methods = {self._methods.get(named.name) for named in metrics}
        if sweeps := [tally for tally in tallies if isinstance(tally, Sweep)]:
            sweeps[0] = design.segmentations[0].sweep(sweeps[0], numbered=True)  # all rows, as one segment
            tallies = sweeps
            if methods.intersection(BY_PLACEMENTS):
                self.placements = [
                    sweep._segment_ranking.placements(len(design.scope.truth)) for sweep in sweeps
                ]
            if any(named.name == "ks" for named in metrics):
                self._add_ks_bounds(sweeps)
        if methods & {WILSON, LINEARISED}:
            self.confusions = [tally for tally in tallies if isinstance(tally, Confusion)]
        if bootstrapped := self._bootstrapped(metrics):
            for index in tracked(range(len(tallies))):
                places = slice(1) if index == 0 else slice(1, None)
                self._resample(design.segmentations[index], tallies[index], bootstrapped, places)

    def _add_ks_bounds(self, sweeps: list[Sweep]) -> None:
        # A matrix's sweep names its class by its column. With two classes, either gives the same bounds.
        code = int(sweeps[0]._classes.positive) if self._model.kind == "matrix" else 0
        with np.errstate(all="ignore"):
            ks = np.concatenate([Sweep.ks.measure(sweep).value for sweep in sweeps])
            bounds = ks_bounds(ks, *self._design.sizes_for_ks(code), self._design.options.tail)
        self._ks_bounds.add(..., np.transpose(bounds))

    def _resample(self, segments: Segments, tally: Tally, metrics: list[NamedMetric], places: slice) -> None:
        """Fill in the resampled values of the metrics at `places`, which are those of `segments`."""
        design, resamples = self._design, self._design.options.resamples
        for named in metrics:
            if named.name not in self._resampled:
                self._resampled[named.name] = _MeanOverClasses((design.places, resamples))
        for resample, served in self._resamplers(segments, tally, metrics):
            bins = segments.count * max(map(self._bins_of, served))
            with np.errstate(all="ignore"):
                for draws in tracked(design.batches_of_draws(bins)):
                    resampled_tally = resample(draws)
                    count = min(
                        draws.resamples, resamples - draws.first
                    )  # the last block may have spare ones
                    where = places, slice(draws.first, draws.first + count)
                    for name, metric, arguments in served:
                        values = np.reshape(
                            metric.measure(resampled_tally, *arguments).value, (segments.count, -1)
                        )
                        self._resampled[name].add(where, values[:, :count])

    def _resamplers(
        self, segments: Segments, tally: Tally, metrics: list[NamedMetric]
    ) -> Iterator[_Resampler]:
        if isinstance(tally, Sweep):
            yield from _sweep_resamplers(tally, metrics)
            return
        if isinstance(tally, Confusion):
            self._design.require_room(len(metrics), len(tally._labels))
        yield self._model.resampling_of(segments, tally, metrics), metrics


def loss_of_each_row(design: SamplingDesign, model: Model, named: NamedMetric) -> Column:
    """Return the values whose mean is the metric, which is a mean over the rows, accuracy or error_rate."""
    if named.metric.is_mean:
        rows, term = model.rows_for(named), model.terms_of(named)[0]
    else:
        rows = design.scope.rows(model.classified.predicted, model.classified.truth)
        term = HIT_TERMS[named.name]
    return passes.write_term(design.scope.backend, rows, term)


def _sweep_resamplers(sweep: Sweep, metrics: list[NamedMetric]) -> Iterator[_Resampler]:
    """Yield as few resamplers as can serve the metrics. Each serves at most one partial AUC."""
    partial_aucs = [named for named in metrics if named.metric is Sweep.partial_auc]
    for named in partial_aucs[1:]:
        yield resampling.resampling_sweep(sweep, *named.arguments), [named]
    rest = [named for named in metrics if named not in partial_aucs[1:]]
    max_fpr: float | None
    if partial_aucs:
        max_fpr = partial_aucs[0].arguments[0]
    elif all(named.name in AUC_MULTIPLES or named.arguments for named in rest):
        max_fpr = None  # the others search, so only the totals and the whole area are summed
    else:
        max_fpr = 0.0
    yield resampling.resampling_sweep(sweep, max_fpr), rest

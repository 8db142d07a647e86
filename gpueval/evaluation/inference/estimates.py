"""Measures a model, and takes what intervals and tests need from the same tallies, so it is sorted once."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpueval.columns.column import Column
from gpueval.compute import resampling
from gpueval.compute.segments import Segments
from gpueval.evaluation.inference.options import AUC_MULTIPLES, BOOTSTRAP, DELONG, LINEARISED, WILSON
from gpueval.evaluation.inference.sampling_design import SamplingDesign
from gpueval.evaluation.inference.statistics import ks_bounds
from gpueval.evaluation.models import Model
from gpueval.formulas.registry import NamedMetric
from gpueval.progress import tracked
from gpueval.reports.scoreboard import MetricSeries
from gpueval.tallies.confusion import Confusion
from gpueval.tallies.sweep import Sweep


class _MeanOverClasses:
    """A matrix has a sweep for each class, and other models have one tally. Undefined values are left out."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self._sums, self._counts = np.zeros(shape), np.zeros(shape, np.int32)

    def add(self, where: Any, values: np.ndarray) -> None:
        is_defined = ~np.isnan(values)
        self._sums[where] += np.where(is_defined, values, 0)
        self._counts[where] += is_defined

    def result(self) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return np.divide(self._sums, self._counts, out=self._sums)


class ModelEstimates:
    def __init__(
        self, design: SamplingDesign, model: Model, metrics: list[NamedMetric], methods: dict[str, Any]
    ) -> None:
        self._design, self._model, self._methods = design, model, methods
        self.placements: list[Column] = []  # by level
        self.confusions: list[Any] = []
        self._means: dict[str, _MeanOverClasses] = {}
        self._ks_bounds = _MeanOverClasses((design.places, 2))
        if drawn := [named for named in metrics if methods.get(named.name) == BOOTSTRAP]:
            design.require_room(len(drawn), max(map(self._bins_of, drawn)))
        self.series = {
            name: MetricSeries.of(own) for name, own in model.measure(metrics, self._visit).items()
        }
        self.resampled = {name: mean.result() for name, mean in self._means.items()}  # [place][resample]
        self.ks_bounds = self._ks_bounds.result().T
        del self._model, self._means

    def _bins_of(self, named: NamedMetric) -> int:
        return max(len(self._design.ground_truth.labels), 2) if named.metric.tally is Confusion else 1

    def _visit(self, tallies: list[Any], metrics: list[NamedMetric]) -> None:
        """There is a tally for each level."""
        design, methods = self._design, {self._methods.get(named.name) for named in metrics}
        if design.scope.weightless or not design.scope.origin.rows:
            return
        if isinstance(tallies[0], Sweep):
            tallies = [design.levels[0].sweep(tallies[0], numbered=True), *tallies[1:]]
        if DELONG in methods:
            self.placements = [tally._ranking.placements(len(design.scope.truth)) for tally in tallies]
        if methods & {WILSON, LINEARISED}:
            self.confusions = tallies
        if isinstance(tallies[0], Sweep) and any(named.name == "ks" for named in metrics):
            self._bound_ks(tallies)
        if drawn := [named for named in metrics if self._methods.get(named.name) == BOOTSTRAP]:
            for index in tracked(range(len(tallies))):
                self._resample(
                    design.levels[index], tallies[index], drawn, slice(1, None) if index else slice(1)
                )

    def _bound_ks(self, sweeps: list[Sweep]) -> None:
        sizes = self._design.class_sizes
        code = sweeps[0]._classes.positive if self._model.predictions == "matrix" else 0  # two are symmetric
        with np.errstate(all="ignore"):
            ks = np.concatenate([Sweep.ks.measure(sweep).value for sweep in sweeps])
            bounds = ks_bounds(ks, sizes.own[:, code], sizes.others[:, code], self._design.options.tail)
        self._ks_bounds.add(..., np.transpose(bounds))

    def _resample(self, level: Segments, tally: Any, metrics: list[NamedMetric], places: slice) -> None:
        design, resamples = self._design, self._design.options.resamples
        for named in metrics:
            if named.name not in self._means:
                self._means[named.name] = _MeanOverClasses((design.places, resamples))
        for resample, own in self._resamplings(level, tally, metrics):
            with np.errstate(all="ignore"):
                for draws in tracked(design.batches(level.count * max(map(self._bins_of, own)))):
                    drawn, count = resample(draws), min(draws.resamples, resamples - draws.first)
                    for name, metric, arguments in own:
                        values = metric.measure(drawn, *arguments).value.reshape(level.count, -1)
                        self._means[name].add(
                            (places, slice(draws.first, draws.first + count)), values[:, :count]
                        )

    def _resamplings(
        self, level: Segments, tally: Any, metrics: list[NamedMetric]
    ) -> Iterator[tuple[resampling.Resample, list[NamedMetric]]]:
        model = self._model
        if isinstance(tally, Sweep):
            partial = [named for named in metrics if named.arguments]
            for named in partial[1:]:
                yield resampling.resampling_sweep(tally, *named.arguments), [named]
            rest = [named for named in metrics if named not in partial[1:]]
            area_only = all(named.name in AUC_MULTIPLES for named in rest)
            max_fpr = partial[0].arguments[0] if partial else None if area_only else 0.0
            yield resampling.resampling_sweep(tally, max_fpr), rest
        elif isinstance(tally, Confusion):
            self._design.require_room(len(metrics), len(model.classified.labels))
            counts = tally._per_class
            totals = (counts.tp + counts.fn).sum(axis=-1) if any(named.is_own for named in metrics) else None
            yield resampling.resampling_confusion(level, model.classified, totals), metrics
        else:
            rows, terms = model.rows_of(type(tally)), model.all_terms(metrics)
            yield resampling.resampling_sums(level, rows, terms, tally), metrics

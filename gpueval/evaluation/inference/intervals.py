"""Gives each of a model's values a confidence interval, by the method that suits its metric."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from gpueval.evaluation.inference import cautions, statistics
from gpueval.evaluation.inference.cautions import Causes, with_note
from gpueval.evaluation.inference.estimates import ModelEstimates
from gpueval.evaluation.inference.options import (
    AUC_MULTIPLES,
    BOOTSTRAP,
    CLASS_PROPORTIONS,
    DELONG,
    InferenceOptions,
)
from gpueval.evaluation.inference.sampling_design import SamplingDesign
from gpueval.evaluation.models.model import Model
from gpueval.formulas.registry import NamedMetric, builtin_name
from gpueval.reports.scoreboard import Intervals, MetricSeries
from gpueval.tallies.confusion import Confusion


def measure_with_intervals(
    design: SamplingDesign, model: Model, metrics: list[NamedMetric], values_only: list[NamedMetric]
) -> dict[str, MetricSeries]:
    """Return the model's series of `metrics` with intervals, and those of `values_only` without."""
    task, sampling = design.ground_truth.task, design.has_sampling_weights
    methods = {named.name: design.options.interval_method(named.name, task, sampling) for named in metrics}
    estimates = ModelEstimates(design, model, [*metrics, *values_only], methods)
    intervals = _ModelIntervals(design, model, estimates)
    with np.errstate(all="ignore"):
        return estimates.series | {
            named.name: intervals.series(named, methods[named.name]) for named in metrics
        }


class _RawInterval(NamedTuple):
    """An interval as its method gives it, before it is fitted to the value and to the metric's range."""

    bounds: statistics.Bounds
    notes: np.ndarray
    causes: Causes


class _ModelIntervals:
    """The methods of intervals, and what one model's metrics share among them."""

    def __init__(self, design: SamplingDesign, model: Model, estimates: ModelEstimates) -> None:
        self._design = design
        self._estimates = estimates
        self._tail = design.options.tail
        self._squared_confusions: list[Confusion] = []  # the confusions again, with each weight squared
        if estimates.confusions and design.has_sampling_weights:
            self._squared_confusions = [
                segments.confusion(model.classified) for segments in design.squared_segmentations
            ]
        self._auc_variance = (
            design.delong_variance(estimates.placements, None) if estimates.placements else None
        )

    def series(self, named: NamedMetric, method: str | None) -> MetricSeries:
        values, notes, _ = self._estimates.series[named.name]
        is_defined = ~np.isnan(values)
        if method is None:
            why = f"there is no interval, since {named.metric.why_no_interval}"
            return MetricSeries(values, with_note(notes, is_defined, why))
        if not is_defined.any():
            raw = _RawInterval((values, values), notes, {})
        elif builtin_name(named.name) == "ks":
            raw = self._ks(values, notes)
        elif method == BOOTSTRAP:
            raw = self._bootstrap(named.name, values, notes)
        elif method == DELONG:
            raw = self._delong(named.name, values, notes)
        else:
            raw = self._wilson(named.name, values, notes)
        lower, upper = np.clip(statistics.widened_to_hold(raw.bounds, values), *named.metric.bounds)
        notes = with_note(raw.notes, lower == upper, cautions.NO_WIDTH)
        notes = cautions.with_first_cause(notes, lower < upper, raw.causes)
        return MetricSeries(values, notes, Intervals(lower, upper, method))

    def _ks(self, values: np.ndarray, notes: np.ndarray) -> _RawInterval:
        """Return an interval that covers both the bootstrap's and the distribution-free bounds."""
        # As a maximum, KS is too high in resamples, so their percentiles are mirrored about the value.
        low, high = statistics.percentiles(self._estimates.resampled["ks"], self._tail)
        lowest, highest = self._estimates.ks_bounds
        return _RawInterval(
            (np.fmin(2 * values - high, lowest), np.fmax(2 * values - low, highest)), notes, {}
        )

    def _bootstrap(self, name: str, values: np.ndarray, notes: np.ndarray) -> _RawInterval:
        resampled, is_biased = statistics.without_bias(self._estimates.resampled[name], values)
        notes = cautions.with_undefined_resamples(notes, ~np.isnan(values), resampled)
        notes = with_note(notes, is_biased, cautions.BIASED)
        causes = cautions.few_rows(self._design) | cautions.unreliable_resamples(name, resampled)
        return _RawInterval(statistics.percentiles(resampled, self._tail), notes, causes)

    def _delong(self, name: str, values: np.ndarray, notes: np.ndarray) -> _RawInterval:
        variance, auc = self._auc_variance, self._estimates.series["roc_auc"].values
        assert variance is not None
        margin = statistics.critical_value(self._tail) * AUC_MULTIPLES[name] * np.sqrt(variance)
        notes = with_note(notes, ~np.isnan(values) & np.isnan(variance), cautions.TOO_FEW_FOR_DELONG)
        causes = cautions.few_rows(self._design) | cautions.near_perfect_auc(self._design, auc)
        return _RawInterval((values - margin, values + margin), notes, causes)

    def _wilson(self, name: str, values: np.ndarray, notes: np.ndarray) -> _RawInterval:
        """Return Wilson's interval. With sampling weights, it takes the effective number of trials."""
        _, trials = _hits_and_trials(name, self._estimates.confusions)
        if self._squared_confusions:
            squares = _hits_and_trials(name, self._squared_confusions)
            trials = statistics.effective_trials(values, trials * self._design.weight_scale, *squares)
        causes = cautions.few_outcomes(values, trials)
        if self._squared_confusions:
            causes |= cautions.few_rows(self._design)
        return _RawInterval(statistics.wilson(values, trials, self._tail), notes, causes)


def _hits_and_trials(name: str, confusions: list[Confusion]) -> tuple[np.ndarray, np.ndarray]:
    """Return the numerator and the denominator of a proportion at each place."""
    all_hits, all_trials = [], []
    for confusion in confusions:
        if name in CLASS_PROPORTIONS:
            hits, trials = CLASS_PROPORTIONS[name].terms(*confusion._of_positive(confusion._per_class))
        else:
            right, _, wrong = confusion._cells.margins.sum(axis=-1)
            hits = right if name == "accuracy" else wrong
            trials = right + wrong
        all_hits.append(hits)
        all_trials.append(trials)
    return np.hstack(all_hits).astype(float), np.hstack(all_trials).astype(float)


def method_notes(
    options: InferenceOptions, by_model: Mapping[str, Mapping[str, MetricSeries]]
) -> Iterator[str]:
    """Yield the notes that say which method gave the intervals of each metric."""
    metrics_by_method: dict[str, dict[str, None]] = {}  # the inner dict serves as an ordered set
    for of_model in by_model.values():
        for metric, series in of_model.items():
            if series.intervals:
                metrics_by_method.setdefault(series.intervals.method, {})[metric] = None
    if metrics_by_method:
        listed = "; ".join(f"{method} for {', '.join(names)}" for method, names in metrics_by_method.items())
        yield f"Intervals are {options.level}: {listed}."
    if BOOTSTRAP in metrics_by_method:
        yield from resample_notes(options)
        if "ece" in map(builtin_name, metrics_by_method[BOOTSTRAP]):
            yield "Noise adds to ece, so its interval lies too high for a model that is nearly calibrated."


def resample_notes(options: InferenceOptions) -> Iterator[str]:
    if (options.resamples + 1) * options.tail < 1:
        yield f"{options.resamples:,} resamples cannot reach the tails, so the intervals are too narrow."

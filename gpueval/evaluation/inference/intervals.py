"""Gives each of a model's values a confidence interval, by the method that suits its metric."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from gpueval.evaluation.ground_truth import GroundTruth
from gpueval.evaluation.inference import cautions, statistics
from gpueval.evaluation.inference.cautions import Causes, with_note
from gpueval.evaluation.inference.cluster_errors import ClusterError, ClusterErrors
from gpueval.evaluation.inference.estimates import ModelEstimates, loss_of_each_row
from gpueval.evaluation.inference.options import (
    AUC_MULTIPLES,
    BOOTSTRAP,
    CLASS_PROPORTIONS,
    CLUSTER_ROBUST,
    DELONG,
    HIT_TERMS,
    OBUCHOWSKI,
    InferenceOptions,
)
from gpueval.evaluation.inference.sampling_design import SamplingDesign
from gpueval.evaluation.models.model import Model
from gpueval.formulas.count_ratios import Counts
from gpueval.formulas.registry import NamedMetric, builtin_name
from gpueval.lazy import cached_property
from gpueval.reports.scoreboard import Intervals, MetricSeries
from gpueval.tallies.confusion import Confusion
from gpueval.wording import plural


def measure_with_intervals(
    design: SamplingDesign, model: Model, metrics: list[NamedMetric], values_only: list[NamedMetric]
) -> dict[str, MetricSeries]:
    """Return the model's series of `metrics` with intervals, and those of `values_only` without."""
    methods = {named.name: design.interval_method(named.name) for named in metrics}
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
        self._model = model
        self._estimates = estimates
        self._tail = design.options.tail
        self._squared_confusions: list[Confusion] = []  # the confusions again, with each weight squared
        if estimates.confusions and design.has_sampling_weights:
            self._squared_confusions = [
                segments.confusion(model.classified) for segments in design.squared_segmentations
            ]

    @cached_property
    def _auc_variance(self) -> np.ndarray:
        return self._design.delong_variance(self._estimates.placements, None)

    @property
    def _clusters(self) -> ClusterErrors:
        assert self._design.clusters is not None
        return self._design.clusters

    @cached_property
    def _clustered_auc(self) -> ClusterError:
        return self._clusters.of_auc(self._estimates.placements, None)

    @cached_property
    def _counts_by_cell(self) -> Counts[np.ndarray]:
        return self._clusters.counts_of_positive(self._model.classified)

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
        elif method == OBUCHOWSKI:
            raw = self._obuchowski(named.name, values, notes)
        elif method == CLUSTER_ROBUST and named.metric.is_mean:
            raw = self._clustered_mean(named, values, notes)
        elif method == CLUSTER_ROBUST:
            raw = self._clustered_proportion(named.name, values, notes)
        else:
            raw = self._wilson(named.name, values, notes)
        lower, upper = np.clip(statistics.widened_to_hold(raw.bounds, values), *named.metric.bounds)
        notes = with_note(raw.notes, lower == upper, cautions.NO_WIDTH)
        notes = cautions.with_first_cause(notes, lower < upper, raw.causes)
        return MetricSeries(values, notes, Intervals(lower, upper, method))

    def _ks(self, values: np.ndarray, notes: np.ndarray) -> _RawInterval:
        """Return an interval that covers both the bootstrap's and the distribution-free bounds."""
        # As a maximum, KS is too high in resamples, so their percentiles are mirrored about the value.
        low, high = statistics.percentiles(self._estimates.resampled["ks"], self._design.bootstrap_tail)
        lowest, highest = np.where(np.isnan(self._design.bootstrap_tail), np.nan, self._estimates.ks_bounds)
        bounds = np.fmin(2 * values - high, lowest), np.fmax(2 * values - low, highest)
        notes = cautions.with_lone_clusters(notes, ~np.isnan(values), self._design)
        return _RawInterval(bounds, notes, cautions.few_clusters(self._design))

    def _bootstrap(self, name: str, values: np.ndarray, notes: np.ndarray) -> _RawInterval:
        resampled, is_biased = statistics.without_bias(self._estimates.resampled[name], values)
        notes = cautions.with_undefined_resamples(notes, ~np.isnan(values), resampled)
        notes = with_note(notes, is_biased, cautions.BIASED)
        notes = cautions.with_lone_clusters(notes, ~np.isnan(values), self._design)
        causes = cautions.few_rows(self._design) | cautions.unreliable_resamples(
            self._design, name, resampled
        )
        tail = self._design.bootstrap_tail
        if self._design.clusters is None:
            return _RawInterval(statistics.percentiles(resampled, tail), notes, causes)
        tails = statistics.skewed_tails(tail, statistics.skewness(resampled))
        return _RawInterval(statistics.percentiles(resampled, *tails), notes, causes)

    def _delong(self, name: str, values: np.ndarray, notes: np.ndarray) -> _RawInterval:
        variance, auc = self._auc_variance, self._estimates.series["roc_auc"].values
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

    def _obuchowski(self, name: str, values: np.ndarray, notes: np.ndarray) -> _RawInterval:
        robust, auc = self._clustered_auc, self._estimates.series["roc_auc"].values
        below, above = AUC_MULTIPLES[name] * robust.margins(self._tail)
        notes = with_note(notes, ~np.isnan(values) & np.isnan(robust.error), cautions.TOO_FEW_FOR_OBUCHOWSKI)
        causes = cautions.few_rows(self._design) | cautions.near_perfect_auc(self._design, auc)
        causes |= cautions.few_deciding_clusters(robust)
        return _RawInterval((values - below, values + above), notes, causes)

    def _clustered_mean(self, named: NamedMetric, values: np.ndarray, notes: np.ndarray) -> _RawInterval:
        losses = loss_of_each_row(self._design, self._model, named)
        robust = self._clusters.of_mean_difference(losses, self._design.zeros)
        below, above = robust.margins(self._tail)
        notes = cautions.with_lone_clusters(notes, ~np.isnan(values), self._design)
        causes = cautions.few_rows(self._design) | cautions.few_deciding_clusters(robust)
        return _RawInterval((values - below, values + above), notes, causes)

    def _clustered_proportion(self, name: str, values: np.ndarray, notes: np.ndarray) -> _RawInterval:
        """Return Wilson's interval, for as many independent trials as have the cluster-robust variance."""
        if name in CLASS_PROPORTIONS:
            hits, weights = CLASS_PROPORTIONS[name].terms(*self._counts_by_cell)
        else:
            hits, weights = self._clusters.sums_of_hits(self._model.classified, HIT_TERMS[name])
        robust = self._clusters.of_ratio(hits, weights)
        # If all clusters have one share, such as 100%, the data cannot show how alike a cluster's rows are.
        trials = np.where(
            robust.error == 0,
            self._clusters.worst_case_rows(weights),
            values * (1 - values) / robust.error**2,
        )
        lower, upper = statistics.wilson(values, trials, self._tail, robust.sizes.degrees)
        notes = with_note(notes, ~np.isnan(values) & np.isnan(trials), cautions.TOO_FEW_CLUSTERS)
        causes = cautions.few_clusters(self._design) | cautions.few_deciding_clusters(robust, False)
        causes |= cautions.few_outcomes(values, trials)
        return _RawInterval((lower, np.where(np.isnan(trials), np.nan, upper)), notes, causes)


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


def cluster_notes(ground_truth: GroundTruth, is_resampled: bool) -> Iterator[str]:
    if clusters := ground_truth.clusters:
        drawn = ", and the bootstrap draws whole clusters" if is_resampled else ""
        count = plural(clusters.count, "cluster")
        yield f"The rows are in {count}. Intervals allow for correlation within a cluster{drawn}."


def resample_notes(options: InferenceOptions) -> Iterator[str]:
    if (options.resamples + 1) * options.tail < 1:
        yield f"{options.resamples:,} resamples cannot reach the tails, so the intervals are too narrow."

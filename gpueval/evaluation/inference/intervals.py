"""An interval for each of a model's values."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpueval.evaluation.inference import cautions, statistics
from gpueval.evaluation.inference.cautions import noted, noting_undefined
from gpueval.evaluation.inference.estimates import ModelEstimates
from gpueval.evaluation.inference.options import (
    AUC_MULTIPLES,
    BOOTSTRAP,
    CLASS_PROPORTIONS,
    DELONG,
    InferenceOptions,
)
from gpueval.evaluation.inference.sampling_design import SamplingDesign
from gpueval.evaluation.models import Model
from gpueval.formulas.registry import NamedMetric, builtin_name
from gpueval.reports.scoreboard import Intervals, MetricSeries
from gpueval.tallies.confusion import Confusion


def with_intervals(
    design: SamplingDesign, model: Model, metrics: list[NamedMetric], without: list[NamedMetric]
) -> dict[str, MetricSeries]:
    task, tail = design.ground_truth.problem.task, design.options.tail
    methods = {
        named.name: design.options.interval_method(named.name, task, design.sampling) for named in metrics
    }
    estimates, squared = ModelEstimates(design, model, [*metrics, *without], methods), []
    if estimates.confusions and design.sampling:
        squared = [level.confusion(model.classified) for level in design.squared_levels]
    variance = design.delong_variance(estimates.placements, None) if estimates.placements else None

    def bounded(named: NamedMetric) -> MetricSeries:
        name, method, (values, reasons, _) = named.name, methods[named.name], estimates.series[named.name]
        defined = ~np.isnan(values)
        if method is None:
            return MetricSeries(
                values, noted(reasons, defined, f"there is no interval, since {named.metric.why_no_interval}")
            )
        causes: cautions.Causes = {}
        if not defined.any():
            bounds = values, values
        elif builtin_name(name) == "ks":
            # As a maximum it is too high in resamples, so their percentiles are mirrored about the value.
            low, high = statistics.percentiles(estimates.resampled[name], tail)
            lowest, highest = estimates.ks_bounds
            bounds = np.fmin(2 * values - high, lowest), np.fmax(2 * values - low, highest)
        elif method == BOOTSTRAP:
            resampled, is_biased = statistics.without_bias(estimates.resampled[name], values)
            bounds = statistics.percentiles(resampled, tail)
            reasons = noted(noting_undefined(reasons, defined, resampled), is_biased, cautions.BIASED)
            causes = cautions.few_rows(design) | cautions.of_resamples(name, resampled)
        elif method == DELONG:
            assert variance is not None
            reach = statistics.critical_value(tail) * AUC_MULTIPLES[name] * np.sqrt(variance)
            bounds = values - reach, values + reach
            reasons = noted(reasons, defined & np.isnan(variance), cautions.TOO_FEW_FOR_DELONG)
            causes = cautions.few_rows(design) | cautions.near_perfect(
                design, estimates.series["roc_auc"].values
            )
        else:
            _, trials = _hits_and_trials(name, estimates.confusions)
            if squared:
                squares = _hits_and_trials(name, squared)
                trials = statistics.effective_trials(values, trials * design.weight_scale, *squares)
            bounds = statistics.wilson(values, trials, tail)
            causes = cautions.few_outcomes(values, trials) | (cautions.few_rows(design) if squared else {})
        lower, upper = np.clip(statistics.widened(bounds, values, values), *named.metric.bounds)
        reasons = noted(reasons, lower == upper, cautions.NO_WIDTH)
        return MetricSeries(
            values, cautions.cautioned(reasons, lower < upper, causes), Intervals(lower, upper, method)
        )

    with np.errstate(all="ignore"):
        return estimates.series | {named.name: bounded(named) for named in metrics}


def _hits_and_trials(name: str, tallies: list[Confusion]) -> tuple[np.ndarray, np.ndarray]:
    def terms(tally: Confusion) -> tuple[Any, Any]:
        if name in CLASS_PROPORTIONS:
            return CLASS_PROPORTIONS[name].terms(*tally._of_positive(tally._per_class))
        right, _, wrong = tally._cells.margins.sum(axis=-1)
        return right if name == "accuracy" else wrong, right + wrong

    hits, trials = (np.hstack(parts).astype(float) for parts in zip(*map(terms, tallies)))
    return hits, trials


def method_notes(options: InferenceOptions, series: dict[str, dict[str, MetricSeries]]) -> Iterator[str]:
    metrics: dict[str, dict[str, None]] = {}
    for own in series.values():
        for name, one in own.items():
            if one.intervals:
                metrics.setdefault(one.intervals.method, {})[name] = None
    if metrics:
        listed = "; ".join(f"{method} for {', '.join(names)}" for method, names in metrics.items())
        yield f"Intervals are {options.level}: {listed}."
    if BOOTSTRAP in metrics:
        yield from resample_notes(options)
    if "ece" in map(builtin_name, metrics.get(BOOTSTRAP, ())):
        yield "Noise adds to ece, so its interval lies too high for a model that is nearly calibrated."


def resample_notes(options: InferenceOptions) -> Iterator[str]:
    if (options.resamples + 1) * options.tail < 1:
        yield f"{options.resamples:,} resamples cannot reach the tails, so the intervals are too narrow."

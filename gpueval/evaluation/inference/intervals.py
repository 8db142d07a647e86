"""An interval for each of a model's values."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpueval.evaluation.inference import statistics
from gpueval.evaluation.inference.evidence import Evidence
from gpueval.evaluation.inference.options import (
    AUC_MULTIPLES,
    BOOTSTRAP,
    CLASS_PROPORTIONS,
    DELONG,
    Options,
)
from gpueval.evaluation.inference.study import Study
from gpueval.evaluation.models import Model
from gpueval.evaluation.scoreboard import Intervals, Series
from gpueval.tallies.elementwise import worded
from gpueval.tallies.histogram import Confusion
from gpueval.tallies.registry import NamedMetric

TOO_FEW_FOR_DELONG = "DeLong's variance needs two rows of each class"


def with_intervals(
    study: Study, model: Model, metrics: list[NamedMetric], without: list[NamedMetric]
) -> dict[str, Series]:
    task, tail = study.setting.problem.task, study.options.tail
    methods = {
        named.name: study.options.interval_method(named.name, task, study.sampling) for named in metrics
    }
    evidence, squared = Evidence(study, model, [*metrics, *without], methods), []
    if evidence.confusions and study.sampling:
        squared = [level.confusion(model.classified) for level in study.squared_levels]
    variance = study.delong_variance(evidence.placements, None) if evidence.placements else None

    def bounded(named: NamedMetric) -> Series:
        name, method, (values, reasons, _) = named.name, methods[named.name], evidence.series[named.name]
        defined = ~np.isnan(values)
        if method is None:
            return Series(
                values, noted(reasons, defined, "there is no interval, since no resample can exceed it")
            )
        if not defined.any():
            bounds = values, values
        elif method == BOOTSTRAP:
            resampled = evidence.resampled[name]
            # As a maximum, ks is too high in resamples, so its plain percentiles miss the truth too often.
            levels = statistics.bias_corrected_levels(resampled, values, tail) if name == "ks" else None
            bounds = statistics.percentiles(resampled, tail, levels)
            if levels is not None:  # a large bias would move both ends past the value
                bounds = np.minimum(bounds[0], values), np.maximum(bounds[1], values)
            reasons = noting_undefined(reasons, defined, resampled)
        elif method == DELONG:
            assert variance is not None
            reach = statistics.critical_value(tail) * AUC_MULTIPLES[name] * np.sqrt(variance)
            bounds = values - reach, values + reach
            reasons = noted(reasons, defined & np.isnan(variance), TOO_FEW_FOR_DELONG)
        else:
            _, trials = _hits_and_trials(name, evidence.confusions)
            if squared:
                squares = _hits_and_trials(name, squared)
                trials = statistics.effective_trials(values, trials * study.weight_scale, *squares)
            bounds = statistics.wilson(values, trials, tail)
        lower, upper = np.clip(bounds, *named.metric.bounds)
        reasons = noted(
            reasons, lower == upper, "the interval has no width, and may understate the uncertainty"
        )
        return Series(values, reasons, Intervals(lower, upper, method))

    with np.errstate(all="ignore"):
        return evidence.series | {named.name: bounded(named) for named in metrics}


def _hits_and_trials(name: str, tallies: list[Confusion]) -> tuple[np.ndarray, np.ndarray]:
    def terms(tally: Confusion) -> tuple[Any, Any]:
        if name in CLASS_PROPORTIONS:
            return CLASS_PROPORTIONS[name].terms(*tally._of_positive(tally._per_class))
        right, _, wrong = tally._cells.margins.sum(axis=-1)
        return right if name == "accuracy" else wrong, right + wrong

    hits, trials = (np.hstack(parts).astype(float) for parts in zip(*map(terms, tallies)))
    return hits, trials


def noted(notes: np.ndarray, where: np.ndarray, note: Any) -> np.ndarray:
    """Adds a note, or an array of them, to those that are there."""
    if not where.any():
        return notes
    added, notes = np.broadcast_to(np.array(note, object), notes.shape)[where], notes.copy()
    notes[where] = [new if old is None else f"{old}; {new}" for old, new in zip(notes[where], added)]
    return notes


def noting_undefined(notes: np.ndarray, defined: np.ndarray, resampled: np.ndarray) -> np.ndarray:
    counts, total = np.isnan(resampled).sum(axis=1), resampled.shape[1]
    words = worded(lambda count: f"undefined in {count:,} of {total:,} resamples, which are left out", counts)
    return noted(notes, defined & (counts > 0), words)


def method_notes(options: Options, series: dict[str, dict[str, Series]]) -> Iterator[str]:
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
    if "ece" in metrics.get(BOOTSTRAP, ()):
        yield "Noise adds to ece, so its interval lies too high for a model that is nearly calibrated."


def resample_notes(options: Options) -> Iterator[str]:
    if (options.resamples + 1) * options.tail < 1:
        yield f"{options.resamples:,} resamples cannot reach the tails, so the intervals are too narrow."

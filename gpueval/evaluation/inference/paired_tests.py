"""The test of one pair of models, at each place."""

import numpy as np

from gpueval import passes
from gpueval.columns.column import Column
from gpueval.evaluation.inference import cautions, statistics
from gpueval.evaluation.inference.cautions import TOO_FEW_FOR_DELONG, noted, noting_undefined
from gpueval.evaluation.inference.estimates import ModelEstimates
from gpueval.evaluation.inference.options import (
    AUC_MULTIPLES,
    BOOTSTRAP,
    DELONG,
    HIT_TERMS,
    MCNEMAR,
)
from gpueval.evaluation.inference.sampling_design import SamplingDesign
from gpueval.evaluation.models import Model
from gpueval.formulas.registry import NamedMetric, find_metric
from gpueval.reports.comparison import PairedTest
from gpueval.reports.notes import is_reversed
from gpueval.tallies.confusion import Confusion
from gpueval.tallies.sweep import Sweep
from gpueval.tallies.tally import ROUNDING_SLACK


class ComparedModel:
    """One model's side of every pair that it is in."""

    def __init__(
        self, design: SamplingDesign, name: str, model: Model, metric: NamedMetric, method: str
    ) -> None:
        auc = [find_metric("roc_auc")] * (metric.metric.tally is Sweep and metric.name != "roc_auc")
        estimates = ModelEstimates(design, model, [metric, *auc], {metric.name: method})
        self.auc = estimates.series["roc_auc"].values if metric.metric.tally is Sweep else None
        self.is_reversed = self.auc is not None and bool(is_reversed(self.auc)[0])
        self.name, (self.values, self.reasons, _) = name, estimates.series[metric.name]
        self.placements, self.resampled = (
            estimates.placements,
            estimates.resampled.get(metric.name, np.empty(0)),
        )
        self.losses: Column = design.zeros
        if method not in (DELONG, BOOTSTRAP) and not np.isnan(self.values).all():
            if metric.metric.is_mean:
                rows, term = model.rows_of(metric.metric.tally), model.terms_of(metric)[0]
            else:
                rows = design.scope.rows(model.classified.predicted, model.classified.truth)
                term = HIT_TERMS[metric.name]
            self.losses = passes.write_term(design.scope.backend, rows, term)


@np.errstate(all="ignore")
def paired_test(
    design: SamplingDesign, first: ComparedModel, second: ComparedModel, metric: str, method: str
) -> PairedTest:
    difference, notes = first.values - second.values, np.full(design.places, None)
    is_shared = first.reasons == second.reasons
    for side in (first, second):
        named = [reason and f"{side.name}: {reason}" for reason in side.reasons]
        notes = noted(notes, side.reasons.astype(bool) & ~is_shared, named)
    notes[is_shared] = first.reasons[is_shared]
    notes = noted(notes, np.isinf(first.values) | np.isinf(second.values), "a value is infinite")
    if not (defined := np.isfinite(difference)).any():
        return PairedTest._make([difference, *np.full((4, design.places), np.nan), notes])
    if method == BOOTSTRAP:
        verdict = _by_resamples(design, first, second, difference, notes, metric)
    else:
        verdict = _by_variance(design, first, second, difference, notes, metric, method)
    numbers = np.where(defined, verdict[1:-1], np.nan)
    return PairedTest._make(
        [np.where(defined, verdict.difference, difference), *numbers, np.where(defined, verdict.note, notes)]
    )


def _standardised(difference: np.ndarray, error: np.ndarray) -> np.ndarray:
    return np.where((difference == 0) & (error == 0), 0, difference / error)


def _by_variance(
    design: SamplingDesign,
    first: ComparedModel,
    second: ComparedModel,
    difference: np.ndarray,
    notes: np.ndarray,
    metric: str,
    method: str,
) -> PairedTest:
    causes, is_mean = cautions.few_rows(design), find_metric(metric).metric.is_mean
    if method == DELONG:
        assert first.auc is not None and second.auc is not None
        causes |= cautions.near_perfect(design, np.minimum(first.auc, second.auc))
        error = AUC_MULTIPLES[metric] * np.sqrt(design.delong_variance(first.placements, second.placements))
        degrees, why_not = None, np.array(TOO_FEW_FOR_DELONG)
    else:
        means = design.mean_difference(first.losses, second.losses)
        error = np.sqrt(np.where(means.absolute == 0, 0, means.variance))
        degrees, fewest = (
            None if method == MCNEMAR else np.maximum(means.size - 1, 1),
            max(design.options.lags, 1),
        )
        why_not = np.where(
            means.size > fewest,
            "the losses are too large or too small to be squared",
            f"the variance needs more than {fewest:,} row{'s' * (fewest > 1)}",
        )
        if is_mean:
            difference = means.mean  # it does not cancel as the difference of two means does
    if design.scope.weights is not None and not is_mean:
        difference = _without_rounding(difference, first.values)
    statistic, reach = (
        _standardised(difference, error),
        statistics.critical_value(design.options.tail, degrees) * error,
    )
    p_value = statistics.two_sided_p(statistic, degrees)
    if method == MCNEMAR:
        statistic = np.rint((means.absolute - abs(means.mean) * means.size) / 2)
        p_value = statistics.mcnemar_p(statistic, means.absolute)
    if not is_mean and metric in HIT_TERMS:
        disagreements = np.rint(means.absolute / means.weight * design.class_sizes.total)
        causes = cautions.few_disagreements(disagreements) | (causes if design.sampling else {})
    notes = noted(notes, np.isnan(error), why_not)
    notes = noted(notes, (error == 0) & (difference != 0), "every row differs alike, so the variance is zero")
    low, high = find_metric(metric).metric.bounds
    lower, upper = np.clip([difference - reach, difference + reach], low - high, high - low)
    notes = cautions.cautioned(notes, ~np.isnan(error), causes)
    return PairedTest(difference, lower, upper, statistic, p_value, notes)


def _without_rounding(difference: np.ndarray, size: np.ndarray) -> np.ndarray:
    return np.where(abs(difference) <= ROUNDING_SLACK * abs(size), 0.0, difference)


def _by_resamples(
    design: SamplingDesign,
    first: ComparedModel,
    second: ComparedModel,
    difference: np.ndarray,
    notes: np.ndarray,
    metric: str,
) -> PairedTest:
    # A tie counts for both tails, and rounding must not break one.
    resampled = _without_rounding(first.resampled - second.resampled, first.resampled)
    difference = _without_rounding(difference, first.values)
    resampled, is_biased = statistics.without_bias(resampled, difference)
    count, beyond = (
        (~np.isnan(resampled)).sum(axis=1),
        np.minimum((resampled <= 0).sum(1), (resampled >= 0).sum(1)),
    )
    p_value = np.where(count, np.minimum(2 * (beyond + 1) / (count + 1), 1), np.nan)
    centred = resampled - (np.nansum(resampled, axis=1) / count)[:, None]
    error = np.sqrt(np.nansum(centred**2, axis=1) / (count - 1))
    notes = noting_undefined(notes, np.isfinite(difference), resampled)
    notes = noted(notes, (beyond == 0) & (count > 0), "p is the smallest that this many resamples can give")
    bounds = statistics.widened(
        statistics.percentiles(resampled, design.options.tail), difference, difference
    )
    notes = noted(notes, is_biased, cautions.BIASED)
    notes = noted(notes, bounds[0] == bounds[1], cautions.NO_WIDTH)
    is_of_counts = find_metric(metric).metric.tally is Confusion
    causes = (
        cautions.few_rows(design, cautions.FEWEST_FOR_PAIRED_COUNTS)
        if is_of_counts
        else cautions.few_rows(design)
    )
    notes = cautions.cautioned(
        notes, bounds[0] < bounds[1], causes | cautions.of_resamples(metric, resampled)
    )
    return PairedTest(difference, *bounds, _standardised(difference, error), p_value, notes)

"""Tests the difference between two models at each place, by its variance or by the bootstrap."""

import numpy as np

from gpueval.evaluation.inference import cautions, statistics
from gpueval.evaluation.inference.cautions import Causes, with_note
from gpueval.evaluation.inference.estimates import ModelEstimates, loss_of_each_row
from gpueval.evaluation.inference.options import AUC_MULTIPLES, BOOTSTRAP, BY_PLACEMENTS, MCNEMAR
from gpueval.evaluation.inference.sampling_design import SamplingDesign
from gpueval.evaluation.models.model import Model
from gpueval.formulas.registry import NamedMetric, find_metric
from gpueval.reports.comparison import PairedTest
from gpueval.reports.notes import is_reversed
from gpueval.tallies.confusion import Confusion
from gpueval.tallies.sweep import Sweep
from gpueval.tallies.tally import ROUNDING_SLACK
from gpueval.wording import plural


class ComparedModel:
    """What is kept of one model for the tests of all the pairs that it is in.

    Besides the values, the method needs one of `placements` (for an AUC), `resampled` (the bootstrap) and
    `losses` (the others), which has each row's loss or hit.
    """

    def __init__(
        self, design: SamplingDesign, name: str, model: Model, named: NamedMetric, method: str
    ) -> None:
        metrics, is_ranking_metric = [named], named.metric.tally is Sweep
        if is_ranking_metric and named.name != "roc_auc":
            metrics.append(find_metric("roc_auc"))  # the notes on reversed or near-perfect scores need it
        estimates = ModelEstimates(design, model, metrics, {named.name: method})
        self.name = name
        self.values, self.reasons, _ = estimates.series[named.name]
        self.auc = estimates.series["roc_auc"].values if is_ranking_metric else None
        self.is_reversed = self.auc is not None and bool(is_reversed(self.auc)[0])
        self.placements = estimates.placements
        self.resampled = estimates.resampled.get(named.name, np.empty(0))
        self.losses = design.zeros
        if method not in (*BY_PLACEMENTS, BOOTSTRAP) and not np.isnan(self.values).all():
            self.losses = loss_of_each_row(design, model, named)


@np.errstate(all="ignore")
def paired_test(
    design: SamplingDesign, first: ComparedModel, second: ComparedModel, named: NamedMetric, method: str
) -> PairedTest:
    """Return the test of `first` less `second`. Each field has a value per place."""
    difference = first.values - second.values
    notes = _notes_on_values(first, second)
    is_defined = np.isfinite(difference)
    if not is_defined.any():
        lower, upper, statistic, p_value = np.full((4, design.places), np.nan)
        return PairedTest(difference, lower, upper, statistic, p_value, notes)
    if method == BOOTSTRAP:
        test = _bootstrap_test(design, first, second, named, difference, notes)
    elif method in BY_PLACEMENTS:
        test = _test_of_aucs(design, first, second, named, difference, notes)
    else:
        test = _test_of_losses(design, first, second, named, difference, notes, method)
    lower, upper, statistic, p_value = np.where(
        is_defined, [test.lower, test.upper, test.statistic, test.p_value], np.nan
    )
    difference = np.where(is_defined, test.difference, difference)
    return PairedTest(difference, lower, upper, statistic, p_value, np.where(is_defined, test.note, notes))


def _notes_on_values(first: ComparedModel, second: ComparedModel) -> np.ndarray:
    """Return the reasons that came with the values. A reason that only one model has names that model."""
    notes = np.full(len(first.values), None)
    is_shared = first.reasons == second.reasons
    for model in (first, second):
        with_name = [reason and f"{model.name}: {reason}" for reason in model.reasons]
        notes = with_note(notes, model.reasons.astype(bool) & ~is_shared, with_name)
    notes[is_shared] = first.reasons[is_shared]
    return with_note(notes, np.isinf(first.values) | np.isinf(second.values), "a value is infinite")


def _test_of_aucs(
    design: SamplingDesign,
    first: ComparedModel,
    second: ComparedModel,
    named: NamedMetric,
    difference: np.ndarray,
    notes: np.ndarray,
) -> PairedTest:
    """Return DeLong's test or, with clusters, Obuchowski's."""
    assert first.auc is not None and second.auc is not None
    causes = cautions.few_rows(design) | cautions.near_perfect_auc(design, np.minimum(first.auc, second.auc))
    if design.clusters:
        robust = design.clusters.of_auc(first.placements, second.placements)
        error, degrees, why_no_variance = robust.error, robust.sizes.degrees, cautions.TOO_FEW_FOR_OBUCHOWSKI
        causes |= cautions.few_deciding_clusters(robust)
    else:
        error = np.sqrt(design.delong_variance(first.placements, second.placements))
        degrees, why_no_variance = None, cautions.TOO_FEW_FOR_DELONG
    if design.scope.weights is not None:
        difference = _without_rounding(difference, first.values)
    notes = with_note(notes, np.isnan(error), why_no_variance)
    error = AUC_MULTIPLES[named.name] * error
    return _test_by_standard_error(design, named, difference, error, degrees, notes, causes)


def _test_of_losses(
    design: SamplingDesign,
    first: ComparedModel,
    second: ComparedModel,
    named: NamedMetric,
    difference: np.ndarray,
    notes: np.ndarray,
    method: str,
) -> PairedTest:
    """Return a test of the rows' differences in loss, or in being right, by any method but the bootstrap."""
    causes = cautions.few_rows(design)
    means = design.mean_difference(first.losses, second.losses)
    if named.metric.is_mean:
        difference = means.mean  # it does not cancel as the difference of two means does
    else:  # accuracy or error_rate
        if design.scope.weights is not None:
            difference = _without_rounding(difference, first.values)
        disagreements = np.rint(means.absolute / means.weight * design.class_sizes.total)
        causes = cautions.few_disagreements(disagreements) | (causes if design.has_sampling_weights else {})
    if design.clusters:
        robust = design.clusters.of_mean_difference(first.losses, second.losses)
        notes = cautions.with_lone_clusters(notes, np.isfinite(difference), design)
        causes = cautions.few_clusters(design) | causes | cautions.few_deciding_clusters(robust)
        degrees = robust.sizes.degrees
        return _test_by_standard_error(design, named, difference, robust.error, degrees, notes, causes)
    error = np.sqrt(np.where(means.absolute == 0, 0, means.variance))
    too_few_rows = max(design.options.lags, 1)
    why_no_variance = np.where(
        means.size > too_few_rows,
        "the losses are too large or too small to be squared",
        f"the variance needs more than {plural(too_few_rows, 'row')}",
    )
    notes = with_note(notes, np.isnan(error), why_no_variance)
    of_rows = None if method == MCNEMAR else np.maximum(means.size - 1, 1)
    test = _test_by_standard_error(design, named, difference, error, of_rows, notes, causes)
    if method != MCNEMAR:
        return test
    # Of the rows on which only one model is right, the statistic is the smaller model's count.
    fewer = np.rint((means.absolute - abs(means.mean) * means.size) / 2)
    return test._replace(statistic=fewer, p_value=statistics.mcnemar_p(fewer, means.absolute))


def _test_by_standard_error(
    design: SamplingDesign,
    named: NamedMetric,
    difference: np.ndarray,
    error: np.ndarray,
    degrees: np.ndarray | None,
    notes: np.ndarray,
    causes: Causes,
) -> PairedTest:
    """Return a test on the normal distribution or, with degrees of freedom, on Student's."""
    statistic = _standardised(difference, error)
    margin = statistics.critical_value(design.options.tail, degrees) * error
    low, high = named.metric.bounds
    lower, upper = np.clip([difference - margin, difference + margin], low - high, high - low)
    is_constant = (error == 0) & (difference != 0)
    unit = "cluster" if design.clusters else "row"
    notes = with_note(notes, is_constant, f"every {unit} differs alike, so the variance is zero")
    notes = cautions.with_first_cause(notes, ~np.isnan(error), causes)
    return PairedTest(difference, lower, upper, statistic, statistics.two_sided_p(statistic, degrees), notes)


def _bootstrap_test(
    design: SamplingDesign,
    first: ComparedModel,
    second: ComparedModel,
    named: NamedMetric,
    difference: np.ndarray,
    notes: np.ndarray,
) -> PairedTest:
    # A tie counts for both tails, and rounding must not break one.
    resampled = _without_rounding(first.resampled - second.resampled, first.resampled)
    difference = _without_rounding(difference, first.values)
    resampled, is_biased = statistics.without_bias(resampled, difference)

    count = (~np.isnan(resampled)).sum(axis=1)
    on_rarer_side = np.minimum((resampled <= 0).sum(axis=1), (resampled >= 0).sum(axis=1))
    p_value = np.where(count, np.minimum(2 * (on_rarer_side + 1) / (count + 1), 1), np.nan)
    centred = resampled - (np.nansum(resampled, axis=1) / count)[:, None]
    error = np.sqrt(np.nansum(centred**2, axis=1) / (count - 1))
    if design.clusters:
        sizes = design.clusters.sizes
        error *= np.sqrt(sizes.small_sample_factor)
        p_value = statistics.expanded_p(p_value, sizes.degrees, sizes.small_sample_factor)
    bounds = statistics.percentiles(resampled, design.bootstrap_tail)
    lower, upper = statistics.widened_to_hold(bounds, difference)

    notes = cautions.with_undefined_resamples(notes, np.isfinite(difference), resampled)
    notes = cautions.with_lone_clusters(notes, np.isfinite(difference), design)
    is_least_p = (on_rarer_side == 0) & ~np.isnan(p_value)
    notes = with_note(notes, is_least_p, "p is the smallest that this many resamples can give")
    notes = with_note(notes, is_biased, cautions.BIASED)
    notes = with_note(notes, lower == upper, cautions.NO_WIDTH)
    if named.metric.tally is Confusion:
        causes = cautions.few_rows(design, cautions.FEWEST_FOR_PAIRED_COUNTS)
    else:
        causes = cautions.few_rows(design)
    causes |= cautions.unreliable_resamples(design, named.name, resampled)
    notes = cautions.with_first_cause(notes, lower < upper, causes)
    return PairedTest(difference, lower, upper, _standardised(difference, error), p_value, notes)


def _standardised(difference: np.ndarray, error: np.ndarray) -> np.ndarray:
    """Return the difference in standard errors. It is 0 for identical models, which have neither."""
    return np.where((difference == 0) & (error == 0), 0, difference / error)


def _without_rounding(difference: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the difference, or 0 where it is no larger than the rounding error of the values."""
    return np.where(abs(difference) <= ROUNDING_SLACK * abs(values), 0.0, difference)

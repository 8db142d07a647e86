"""`compare`, which tests whether one model is really better than another."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import combinations
from typing import SupportsFloat

import numpy as np

from gpueval.evaluation.evaluation_options import EvaluationOptions
from gpueval.evaluation.ground_truth import GroundTruth
from gpueval.evaluation.inference.intervals import cluster_notes, resample_notes
from gpueval.evaluation.inference.options import BOOTSTRAP, InferenceOptions
from gpueval.evaluation.inference.paired_tests import ComparedModel, paired_test
from gpueval.evaluation.inference.sampling_design import SamplingDesign
from gpueval.evaluation.inference.statistics import holm
from gpueval.evaluation.inputs import Inputs
from gpueval.evaluation.models.model import Model, lacks_metric
from gpueval.evaluation.option_notes import option_remarks, unused_option_notes
from gpueval.evaluation.per_class import per_class_form
from gpueval.evaluation.prediction_kinds import model_of
from gpueval.evaluation.thresholds import ThresholdLike
from gpueval.exceptions import InputError
from gpueval.formulas.count_ratios import Counts
from gpueval.formulas.registry import MetricLike, NamedMetric
from gpueval.progress import tracked
from gpueval.reports.comparison import ClassTests, Comparison, PairedTest
from gpueval.reports.notes import REVERSED, remark_notes
from gpueval.reports.tables import dropped_note
from gpueval.tallies.labels import show_labels
from gpueval.type_names import ArrayLike, LabelLike
from gpueval.wording import Option

_NOTE_BY_DIRECTION = {
    "higher": "A difference above zero favours model_a.",
    "lower": "A difference below zero favours model_a.",
}


def compare(
    y_true: ArrayLike,
    predictions: Mapping[str, ArrayLike] | ArrayLike,
    *,
    task: str | None = None,
    metric: MetricLike | None = None,
    baseline: str | None = None,
    by: Mapping[str, ArrayLike] | ArrayLike | None = None,
    threshold: ThresholdLike = None,
    pos_label: LabelLike | None = None,
    labels: ArrayLike | Iterable[LabelLike] | None = None,
    ci: float = 0.95,
    method: str = "auto",
    resamples: int = 1000,
    seed: int = 0,
    lags: int = 0,
    weight_kind: str = "sampling",
    sample_weight: ArrayLike | None = None,
    missing: str = "raise",
    backend: str | None = None,
    logits: bool = False,
    class_axis: int | None = None,
    ignore_label: LabelLike | None = None,
    per_class: bool = False,
    fp_cost: SupportsFloat | ArrayLike = 0,
    fn_cost: SupportsFloat | ArrayLike = 0,
    tp_cost: SupportsFloat | ArrayLike = 0,
    tn_cost: SupportsFloat | ArrayLike = 0,
    cluster_by: ArrayLike | None = None,
) -> Comparison:
    """Test whether models differ in one metric on the same rows, and return a `Comparison` of the tests.

    The tests are paired and two-sided. Rows are taken to be independent, unless `lags` or `cluster_by` is
    given.

    Args:
        y_true: The true amount or class of each row.
        predictions: Two or more models, as a mapping of names to arrays or as a data frame with one model
            per column. Each model is as in `evaluate`.
        task: "regression", "binary", "multiclass" or "multilabel". By default it is inferred, as in
            `evaluate`.
        metric: The name of one metric, or your own metric. By default it is the first of the task's default
            metrics that all the models have. max_error and median_absolute_error have no test.
        baseline: The name of the model that each other model is tested against. By default every pair is
            tested, in the order given.
        by: An array, or a mapping or frame of columns, that splits the rows into segments. Each pair is
            tested on all rows and in each segment.
        threshold: In a binary task, a row is predicted positive when `score >= threshold`. The default is
            0.5 for scores within [0, 1]. Each model may have its own, as in `evaluate`.
        pos_label: The positive class. The default is 1 for {0, 1} and {-1, 1}, and True for booleans.
        labels: The classes, in the order of a matrix's columns. By default they are those that occur, sorted.
        ci: The confidence level of the interval around each difference.
        method: With "auto", a binary roc_auc or gini gets DeLong's test, accuracy and error_rate get
            McNemar's (or a linearised test, with sampling weights), a mean over the rows such as mse or
            log_loss gets the paired t-test, and other metrics get a bootstrap. "bootstrap" resamples any
            metric.
        resamples: How many resamples the bootstrap draws, from 2 to 1,000,000. Its p-value cannot go below
            2 / (resamples + 1).
        seed: The seed of the resamples. All models see the same resamples.
        lags: For forecasts in time order, the number of rows over which the losses are correlated, up to
            10,000. It turns the t-test into Diebold and Mariano's, and applies only to a mean over the rows.
            For forecasts h steps ahead, give at least h - 1. Each segment is a series of its own.
        weight_kind: A "sampling" weight says how much a row counts. A "frequency" is a whole number of
            identical rows, and cannot be combined with `lags`.
        sample_weight: A weight of zero or more for each row.
        missing: "raise" refuses a row that has a NaN, null or masked value. "drop" leaves it out for all
            models alike.
        backend: "auto", "cpu", "cuda" or "both", as in `evaluate`.
        logits: Whether the scores are logits, as in `evaluate`.
        class_axis: The axis of the classes in a model, as in `evaluate`.
        ignore_label: Rows with this truth are left out, whatever their predictions hold.
        per_class: Whether each pair is also tested in each class, by the per-class form of the metric, such
            as f1 for f1_macro. Records then have a field "label".
        fp_cost, fn_cost, tp_cost, tn_cost: The cost of each kind of row, for the metric "cost", as in
            `evaluate`.
        cluster_by: Each row's patient, user or document, if one of those has several rows. Only the clusters
            are then taken to be independent. Obuchowski's test replaces DeLong's, a cluster-robust t-test
            replaces McNemar's and the paired t-test, and the bootstrap draws whole clusters. It cannot be
            combined with `lags`.

    Returns:
        A `Comparison` with a record for each pair and group. Its "difference" is model_a's value less
        model_b's, and a baseline is model_b. Its "p_adjusted" is the p-value after Holm's correction for all
        the tests of the call. The intervals are not corrected.

    Raises:
        InputError: The data or an option cannot be evaluated, or the models share no metric.

    Here only the old model is wrong, on 7 of 20 rows, so the p-value is 2 * 0.5**7:

    >>> truth = [1] * 10 + [0] * 10
    >>> [test] = compare(truth, {"new": truth, "old": [1] * 17 + [0] * 3}).to_records()
    >>> test["metric"], test["difference"], test["method"], test["p_value"]
    ('accuracy', 0.35, 'mcnemar', 0.015625)
    """
    if ci is None:
        raise InputError("ci must be a level between 0 and 1, such as 0.95, not None", option="ci")
    inference = InferenceOptions(ci, method, resamples, seed, weight_kind, lags)
    metrics = None if metric is None else [metric]
    options = EvaluationOptions.checked(
        task=task,
        metrics=metrics,
        threshold=threshold,
        pos_label=pos_label,
        labels=labels,
        missing=missing,
        backend=backend,
        logits=logits,
        class_axis=class_axis,
        ignore_label=ignore_label,
        per_class=per_class,
        costs=Counts(tp_cost, fp_cost, fn_cost, tn_cost),
    )
    inputs = Inputs(options, y_true, predictions, by, sample_weight, cluster_by)
    pairs = _pairs(list(inputs.models), baseline)
    attempts = inputs.attempts(for_inference=True, resamples=_expected_resamples(inputs, inference))
    while True:
        with attempts as scope:
            return comparison_of(inputs.ground_truth(scope, for_inference=True), inputs, inference, pairs)


def _pairs(names: list[str], baseline: str | None) -> list[tuple[str, str]]:
    if len(names) < 2:
        raise InputError("a comparison needs at least two models, but there is one")
    if baseline is None:
        return list(combinations(names, 2))
    if str(baseline) not in names:
        raise InputError(
            f"the baseline must be one of the models, {show_labels(names)}, not {baseline!r}",
            option="baseline",
        )
    return [(name, str(baseline)) for name in names if name != str(baseline)]


def _expected_resamples(inputs: Inputs, inference: InferenceOptions) -> int:
    """Return how many resamples the choice of a back end should allow for, before the task is known."""
    if (metrics := inputs.options.metrics) is None:
        return 0
    method = inference.test_method(metrics[0].name, "binary", False, inputs.cluster_ids is not None)
    return inference.resamples if method == BOOTSTRAP else 0


def comparison_of(
    ground_truth: GroundTruth,
    inputs: Inputs,
    inference: InferenceOptions,
    pairs: list[tuple[str, str]],
    tests_segments: bool = True,
) -> Comparison:
    """Without `tests_segments`, the segments serve only thresholds that differ by segment."""
    design = SamplingDesign(ground_truth, inference)
    options, origin = inputs.options, ground_truth.scope.origin
    models = {
        name: model_of(ground_truth, column, options.for_model(name))
        for name, column in inputs.models.items()
    }
    named = _common_metric(models, options, ground_truth.task)
    method = design.test_method(named.name)
    if method == BOOTSTRAP:
        design.require_room(series=len(models), bins_per_segment=1)
    form = _per_class_form(models, named) if options.per_class else None

    compared, remarks = {}, {}
    for name in tracked(list(models)):
        model = models[name] if form else models.pop(name)  # so that its rows are freed
        compared[name] = ComparedModel(design, name, model, named, method)
        remarks[name] = [*model.remarks, *option_remarks(model.kind, [named], options.for_model(name))]
        if compared[name].is_reversed:
            remarks[name].append(REVERSED)
    tests = [paired_test(design, compared[a], compared[b], named, method) for a, b in tracked(pairs)]
    by_class = None
    if form:
        by_class = ClassTests(
            [label for label in ground_truth.labels for _ in pairs],
            form.name,
            design.test_method(form.name),
        )
        for label in tracked(ground_truth.labels):
            compared = {
                name: ComparedModel(design, name, model.of_class(label), form, by_class.method)
                for name, model in models.items()
            }
            tests += [paired_test(design, compared[a], compared[b], form, by_class.method) for a, b in pairs]
    table = PairedTest(*map(np.array, zip(*tests)))  # each field is [pair][place]
    if not tests_segments:
        table = PairedTest(*(field[:, :1] for field in table))

    notes = [*inputs.notes, *([dropped_note(origin.dropped, origin.rows)] if origin.dropped else [])]
    notes += remark_notes(remarks)
    notes += _test_notes(design, named, method, int(np.count_nonzero(~np.isnan(table.p_value))))
    if by_class:
        notes.append(f"In each class, the test is of {by_class.metric}, by {by_class.method}.")
    is_resampled = BOOTSTRAP in (method, by_class and by_class.method)
    notes += cluster_notes(ground_truth, is_resampled)
    notes += unused_option_notes(inference, inputs.weights is not None, is_resampled)
    all_pairs = pairs * (len(tests) // len(pairs))
    return Comparison(
        all_pairs,
        ground_truth.groups if tests_segments else None,
        named.name,
        method,
        table,
        holm(table.p_value),
        origin,
        notes,
        by_class,
    )


def _per_class_form(models: dict[str, Model], named: NamedMetric) -> NamedMetric:
    first, *rest = (per_class_form(named, model.kind) for model in models.values())
    if first is None or None in rest:
        raise InputError(f"{named.name} has no value per class, so it has no test with ", Option("per_class"))
    return first


def _common_metric(models: dict[str, Model], options: EvaluationOptions, task: str) -> NamedMetric:
    """Return the metric that was asked for, or else the task's first default that every model has."""
    refusals = []
    for named in options.metrics_for(task):
        reasons = {name: model.why_unavailable(named.metric.tally) for name, model in models.items()}
        lacking = [(name, reason) for name, reason in reasons.items() if reason]
        if not lacking:
            return named
        name, reason = lacking[0]
        if options.metrics:
            raise InputError(lacks_metric(name, named, reason), column=f"model {name!r}")
        refusals.append(lacks_metric(name, named, reason))
    raise InputError("the models share no metric: ", refusals[0], "; ", refusals[-1])


def _test_notes(design: SamplingDesign, named: NamedMetric, method: str, defined_tests: int) -> Iterator[str]:
    inference = design.options
    yield f"The test of {named.name} is {method}, and intervals are {inference.level}."
    if named.metric.direction in _NOTE_BY_DIRECTION:
        yield _NOTE_BY_DIRECTION[named.metric.direction]
    if defined_tests > 1:
        yield f"p_adjusted allows for all {defined_tests:,} tests, by Holm's method; the intervals do not."
    if method == BOOTSTRAP:
        least_p = 2 / (inference.resamples + 1)
        note = f"With {inference.resamples:,} resamples, p cannot go below {least_p:.2g}"
        if defined_tests > 1:
            note += f", nor p_adjusted below {min(least_p * defined_tests, 1):.2g}"
        yield f"{note}."
        yield from resample_notes(inference)
    if inference.lags and design.ground_truth.segments:
        yield "On all rows, lags run within each group or across groups, whichever is more cautious."

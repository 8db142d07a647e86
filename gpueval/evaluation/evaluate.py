"""`evaluate`, which scores several models by several metrics in one call."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import SupportsFloat

from gpueval.compute.attempts import Attempts
from gpueval.evaluation.evaluation_options import EvaluationOptions
from gpueval.evaluation.ground_truth import GroundTruth
from gpueval.evaluation.inference.intervals import cluster_notes, method_notes
from gpueval.evaluation.inference.options import BOOTSTRAP, InferenceOptions
from gpueval.evaluation.inference.sampling_design import SamplingDesign
from gpueval.evaluation.inputs import Inputs
from gpueval.evaluation.model_results import (
    class_scoreboard_of,
    measure_model,
    report_notes,
    scoreboard_of,
    thresholds_of,
    weights_of_segments,
)
from gpueval.evaluation.option_notes import unused_option_notes
from gpueval.evaluation.page_tests import tests_for_page
from gpueval.evaluation.plot_preparation import plot_data_of, plot_data_of_copy
from gpueval.evaluation.thresholds import ThresholdLike
from gpueval.formulas.count_ratios import Counts
from gpueval.formulas.registry import MetricLike
from gpueval.progress import tracked
from gpueval.reports.report import Report
from gpueval.type_names import ArrayLike, LabelLike


def evaluate(
    y_true: ArrayLike,
    predictions: Mapping[str, ArrayLike] | ArrayLike,
    *,
    task: str | None = None,
    metrics: MetricLike | Iterable[MetricLike] | None = None,
    by: Mapping[str, ArrayLike] | ArrayLike | None = None,
    threshold: ThresholdLike = None,
    pos_label: LabelLike | None = None,
    labels: ArrayLike | Iterable[LabelLike] | None = None,
    ci: float | None = None,
    method: str = "auto",
    resamples: int = 1000,
    seed: int = 0,
    weight_kind: str = "sampling",
    plots: bool = False,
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
) -> Report:
    """Score one or more models on the same rows, and return a `Report` of the values.

    Args:
        y_true: The true amount or class of each row. It may have any shape, and each element is then a row.
            For a multilabel task, it is a matrix of 0 and 1 with a column for each label.
        predictions: A mapping of model names to arrays, a data frame with one model per column, or one
            array, which is named "model". A regression model is a number per row. A binary model is labels,
            the score of the positive class, or the two columns of `predict_proba`. A multiclass model is
            labels, or a matrix with a column of probabilities for each class. A multilabel model has a score,
            or 0 or 1, for each element of the truth.
        task: "regression", "binary", "multiclass" or "multilabel". The first three are by default inferred
            from two labels, more than two text labels, fractional numbers, `labels`, `logits` or `metrics`.
            If those leave a doubt, it is required.
        metrics: One metric or several. Each is a name, such as "roc_auc" or "fbeta(2)", or your own metric
            from `row_metric` or `count_metric`. The defaults for regression are mse, rmse, mae, mape and r2.
            For a binary task they are roc_auc, average_precision, ks, accuracy, precision, recall,
            specificity and f1. For a multiclass task they are accuracy, precision_macro, recall_macro,
            f1_macro, roc_auc and log_loss. For a multilabel task they are precision_macro, recall_macro,
            f1_macro, f1_micro, roc_auc and average_precision. A default that a model cannot have is left
            out, whereas a metric that you name is refused.
        by: Splits the rows into segments, each of which is also scored by itself. It is an array, or a
            mapping or frame of columns, whose values are crossed. A record names its segment under the key
            "group", which is None for all rows together.
        threshold: In a binary or multilabel task, a row is predicted positive when `score >= threshold`. The
            default is 0.5 for scores within [0, 1]. Other scores get no metric that needs a threshold unless
            you give one. It is a number, a `Cutoff`, a mapping of each model's name to either, or the result
            of `best_thresholds`. If that has segments, `by` must have its columns, and each row is decided
            by its segment's cut-off. A model or a segment that has none is an error.
        pos_label: The positive class. The default is 1 for {0, 1} and {-1, 1}, and True for booleans. Among
            more than two classes, it picks the class that precision, roc_auc and the like refer to.
        labels: The classes, in the order of a matrix's columns. By default they are those that occur,
            sorted. A data frame's columns are matched to the classes by name if each name holds one, as
            "low" or "p_low" does.
        ci: A confidence level, such as 0.95, which gives each value an interval. Rows are taken to be
            independent, unless `cluster_by` is given.
        method: With "auto", a binary roc_auc or gini gets DeLong's interval, a proportion such as accuracy or
            recall gets Wilson's, and other metrics get a bootstrap's. "bootstrap" resamples every metric.
        resamples: How many resamples the bootstrap draws, from 2 to 1,000,000.
        seed: The seed of the resamples. All models, metrics and back ends see the same resamples.
        weight_kind: What a weight means for an interval. A "sampling" weight says how much a row counts, so
            rescaling all weights changes nothing. A "frequency" is a whole number of identical rows.
        plots: Whether to prepare the curves, confusion matrices and paired tests of `Report.to_html`. A call
            with at most 100,000 values in host memory gets them without this.
        sample_weight: A weight of zero or more for each row. A row of weight zero adds nothing.
        missing: "raise" refuses a row that has a NaN, null or masked value. "drop" leaves it out for all
            models alike.
        backend: "auto", "cpu", "cuda", or "both", which checks one against the other. None takes the setting
            of `config`, then the variable GPUEVAL_BACKEND, and then "auto".
        logits: Whether the scores are logits. A matrix of classes then goes through the softmax, and a
            binary or multilabel score through the sigmoid, with no clipping. `threshold` stays a probability.
        class_axis: The axis of the classes in a model that has one more axis than the truth, such as 1 for
            (batch, classes, height, width). The default is the last. With this or `logits`, and no `labels`,
            the classes of a numeric truth are 0 to K - 1.
        ignore_label: Rows with this truth are left out, whatever their predictions hold.
        per_class: Whether each class also gets the per-class form of each metric, such as f1 for f1_macro
            and recall for accuracy. Records then have a field "label".
        fp_cost, fn_cost, tp_cost, tn_cost: The cost of each kind of row, for the metric "cost", which is
            their weighted total. Each is a number or has a value per row, as in `best_threshold`.
        cluster_by: Each row's patient, user or document, if one of those has several rows. Intervals then
            take only the clusters to be independent, and the values stay as they are. A binary roc_auc or
            gini gets Obuchowski's interval, a proportion or a mean over the rows gets a cluster-robust one,
            and the bootstrap draws whole clusters. Below 50 clusters, each interval has a note.

    Returns:
        A `Report` with a value for each model, group and metric. It prints as a table. An undefined value
        is NaN, and its record's "note" gives the reason.

    Raises:
        InputError: The data or an option cannot be evaluated.

    >>> truth = [0, 0, 1, 1]
    >>> report = evaluate(truth, {"a": [0.1, 0.6, 0.4, 0.9], "b": [0.1, 0.2, 0.8, 0.9]})
    >>> report.value("roc_auc", model="a"), report.best("f1")
    (0.75, 'b')

    With `by`, each segment has its own value:

    >>> report = evaluate([1, 2, 3, 4], [1, 2, 5, 8], metrics="mae", by=["train", "train", "test", "test"])
    >>> report.value("mae"), report.value("mae", group="test")
    (1.5, 3.0)
    """
    inference = InferenceOptions(ci, method, resamples, seed, weight_kind)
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
    has_intervals = ci is not None
    attempts = inputs.attempts(has_intervals, _expected_resamples(inputs, inference))
    report = _measured(attempts, inputs, inference, plots)
    if plots:  # only now, since the tests have attempts of their own
        report._prepare_tests()
    return report


def _measured(attempts: Attempts, inputs: Inputs, inference: InferenceOptions, plots: bool) -> Report:
    while True:
        with attempts as scope:
            return _report(inputs.ground_truth(scope, inference.ci is not None), inputs, inference, plots)


def _expected_resamples(inputs: Inputs, inference: InferenceOptions) -> int:
    """Return how many resamples the choice of a back end should allow for, before the task is known."""
    if inference.ci is None:
        return 0
    metrics, clustered = inputs.options.metrics, inputs.cluster_ids is not None
    if not metrics:  # each task has a default metric that is resampled
        return inference.resamples
    methods = [inference.interval_method(named.name, "binary", False, clustered) for named in metrics]
    return inference.resamples if BOOTSTRAP in methods else 0


def _report(ground_truth: GroundTruth, inputs: Inputs, inference: InferenceOptions, plots: bool) -> Report:
    options = inputs.options
    design = None if inference.ci is None else SamplingDesign(ground_truth, inference)
    results = {
        name: measure_model(ground_truth, name, column, options, design)
        for name, column in tracked(list(inputs.models.items()))
    }
    board = scoreboard_of(results, ground_truth.groups, ground_truth.scope.origin)

    is_resampled = any(
        series.intervals and series.intervals.method == BOOTSTRAP
        for of_model in board.series.values()
        for series in of_model.values()
    )
    inference_notes = [
        *method_notes(inference, board.series),
        *cluster_notes(ground_truth, is_resampled),
        *unused_option_notes(inference, inputs.weights is not None, is_resampled),
    ]
    if inputs.cluster_ids and design is None:
        inference_notes.append("The option cluster_by changes no value, and no intervals (ci) are asked for.")
    notes = [*inputs.notes, *report_notes(board, results, inference_notes)]

    board.weights = weights_of_segments(ground_truth)
    plot_data = make_plot_data = make_tests = None
    has_plots, has_tests = ground_truth.task not in ("regression", "multilabel"), len(results) > 1
    kept = inputs if plots else inputs.copy_if_small() if has_plots or has_tests else None
    if plots or not has_plots:
        plot_data = plot_data_of(ground_truth, inputs, board.standings())
    elif kept:
        make_plot_data = partial(plot_data_of_copy, kept, board)
    if kept and has_tests:
        make_tests = partial(tests_for_page, kept, inference, board, ground_truth.task)
    return Report(
        board,
        notes,
        by_class=class_scoreboard_of(results, board),
        made_with=_described_options(ground_truth.task, inputs, inference),
        wanted=[named.name for named in options.metrics_for(ground_truth.task)],
        plot_data=plot_data,
        make_plot_data=make_plot_data,
        make_tests=make_tests,
        thresholds=thresholds_of(results),
    )


def _described_options(task: str, inputs: Inputs, inference: InferenceOptions) -> list[tuple[str, str]]:
    """Return the topics and texts with which the HTML page says how the report was made."""
    options = inputs.options
    described = [("task", str(task))]
    if options.pos_label is not None:
        described.append(("positive class", str(options.pos_label)))
    if options.threshold is not None:
        is_by_model = isinstance(options.threshold, Mapping)
        described.append(("threshold", "each model's own" if is_by_model else str(options.threshold)))
    if options.logits:
        described.append(("scores", "logits"))
    if options.ignore_label is not None:
        described.append(("ignored label", str(options.ignore_label)))
    if inputs.weights is not None:
        meaning = "" if inference.ci is None else f", as {inference.weight_kind} weights"
        described.append(("weights", inputs.weights.name + meaning))
    if inputs.cluster_ids:
        described.append(("clusters", inputs.cluster_ids.column.name))
    if inference.ci is not None:
        resampling = f"{inference.resamples:,} resamples, seed {inference.seed}"
        described.append(("intervals", f"{inference.level}; {resampling}"))
    return described

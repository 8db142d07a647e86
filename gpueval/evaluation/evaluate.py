"""`evaluate`: several models and metrics in one call."""

from functools import partial
from typing import Any, NamedTuple

from gpueval.columns.column import Column
from gpueval.columns.segment_columns import Groups
from gpueval.evaluation.ground_truth import GroundTruth
from gpueval.evaluation.inference.intervals import method_notes, with_intervals
from gpueval.evaluation.inference.options import BOOTSTRAP, InferenceOptions
from gpueval.evaluation.inference.sampling_design import SamplingDesign
from gpueval.evaluation.inputs import EvaluationOptions, Inputs
from gpueval.evaluation.models import MatrixModel, Model, ScoreModel
from gpueval.evaluation.option_notes import remarks_on, unused_inference
from gpueval.evaluation.plot_data import plot_data_of, plot_data_of_copy
from gpueval.evaluation.prediction_kinds import model_of
from gpueval.evaluation.tasks import DEFAULT_METRICS
from gpueval.exceptions import InputError
from gpueval.formulas.registry import NamedMetric, find_metric
from gpueval.progress import tracked
from gpueval.reports.notes import metrics_for_notes, observations, remark_notes
from gpueval.reports.report import Report
from gpueval.reports.scoreboard import MetricSeries, Scoreboard
from gpueval.reports.tables import dropped_note
from gpueval.tallies.tally import Origin


def evaluate(
    y_true: Any,
    predictions: Any,
    *,
    task: str | None = None,
    metrics: Any = None,
    by: Any = None,
    threshold: float | None = None,
    pos_label: Any = None,
    labels: Any = None,
    ci: float | None = None,
    method: str = "auto",
    resamples: int = 1000,
    seed: int = 0,
    weight_kind: str = "sampling",
    plots: bool = False,
    sample_weight: Any = None,
    missing: str = "raise",
    backend: str | None = None,
) -> Report:
    """Score one or more models on the same rows.

    `predictions` is a mapping of names to arrays, a data frame with a model per column, or one array.
    `task` is "regression", "binary" or "multiclass", and is inferred where the truth leaves no doubt.
    `metrics` names metrics, such as "roc_auc" or "fbeta(2)", and may hold your own, from `row_metric` or
    `count_metric`. Each task has defaults.
    `by` is an array, or a mapping or frame of columns, which are crossed. All rows appear as group None too.
    A binary score is flagged when `score >= threshold`, which is 0.5 for scores within [0, 1].
    `ci`, such as 0.95, adds intervals: DeLong's, Wilson's or a bootstrap's, or with `method="bootstrap"` only
    the last. For them, `weight_kind="frequency"` says that a weight is a number of identical rows.
    `plots` prepares the curves that `to_html` draws. A small call needs no such notice.

    >>> report = evaluate([0, 0, 1, 1], {"a": [0.1, 0.6, 0.4, 0.9], "b": [0.1, 0.2, 0.8, 0.9]})
    >>> report.value("roc_auc", model="a"), report.best("f1")
    (0.75, 'b')
    """
    options = InferenceOptions(ci, method, resamples, seed, weight_kind)
    question = EvaluationOptions.checked(task, metrics, threshold, pos_label, labels, missing, backend)
    call = Inputs(question, y_true, predictions, by, sample_weight)
    names = [named.name for named in question.metrics or []] or [
        "f1"
    ]  # each task's defaults resample something
    resampling = ci is not None and any(
        options.interval_method(name, "binary", False) == BOOTSTRAP for name in names
    )
    attempts = call.attempts(ci is not None, options.resamples * resampling)
    while True:
        with attempts as scope:
            return _report(call.ground_truth(scope, ci is not None), call, options, plots)


class Measured(NamedTuple):
    series: dict[str, MetricSeries]
    for_notes: dict[str, MetricSeries]  # what `metrics_for_notes` names
    remarks: list[str]


def _report(ground_truth: GroundTruth, call: Inputs, options: InferenceOptions, plots: bool) -> Report:
    design, scope = None if options.ci is None else SamplingDesign(ground_truth, options), ground_truth.scope
    measured = {
        name: measure_model(ground_truth, name, column, call.question, design)
        for name, column in tracked(list(call.models.items()))
    }
    notes = list(method_notes(options, {name: one.series for name, one in measured.items()}))
    intervals = [series.intervals for one in measured.values() for series in one.series.values()]
    is_resampled = any(found and found.method == BOOTSTRAP for found in intervals)
    notes += unused_inference(options, call.weights is not None, is_resampled)
    groups = ground_truth.segments.groups if ground_truth.segments else None
    report = report_of(measured, groups, scope.origin, notes)
    report._made_with = _described(ground_truth, call, options)
    report._wanted = [named.name for named in call.question.metrics or []] or DEFAULT_METRICS[
        ground_truth.problem.task
    ]
    if plots or ground_truth.problem.task == "regression":
        report._sketches = plot_data_of(call, report._board.standings(), ground_truth)
    elif copied := call.copy_if_small():
        report._own_rows = partial(plot_data_of_copy, copied, report._board.standings)
    return report


def _described(ground_truth: GroundTruth, call: Inputs, options: InferenceOptions) -> list[tuple[str, str]]:
    question, has_intervals = call.question, options.ci is not None
    facts = {
        "task": ground_truth.problem.task,
        "positive class": question.pos_label,
        "threshold": question.threshold,
        "weights": None
        if call.weights is None
        else call.weights.name + f", as {options.weight_kind} weights" * has_intervals,
        "intervals": f"{options.level}; {options.resamples:,} resamples, seed {options.seed}"
        if has_intervals
        else None,
    }
    return [(topic, str(fact)) for topic, fact in facts.items() if fact is not None]


def measure_model(
    ground_truth: GroundTruth,
    name: str,
    column: Column,
    question: EvaluationOptions,
    design: SamplingDesign | None,
) -> Measured:
    model = model_of(ground_truth, column, question.threshold)
    wanted = question.metrics or [find_metric(name) for name in DEFAULT_METRICS[ground_truth.problem.task]]
    own = _measurable(model, name, wanted, question.metrics is not None)
    for_notes = metrics_for_notes(own)
    extra = [named for named in for_notes if named not in own]
    if design:
        series = with_intervals(design, model, own, extra)
    else:
        series = {metric: MetricSeries.of(one) for metric, one in model.measure([*own, *extra]).items()}
    remarks = [*model.remarks, *remarks_on(model.predictions, own, question.threshold, question.pos_label)]
    reported, noted = ({named.name: series[named.name] for named in some} for some in (own, for_notes))
    return Measured(reported, noted, remarks)


def report_of(
    measured: dict[str, Measured],
    groups: Groups | None,
    origin: Origin,
    on_methods: list[str],
) -> Report:
    board = Scoreboard({name: one.series for name, one in measured.items()}, groups, origin)
    notes = [dropped_note(origin.dropped, origin.rows)] if origin.dropped else []
    notes += remark_notes({name: one.remarks for name, one in measured.items()})
    for_notes = {name: one.for_notes for name, one in measured.items()}
    return Report(board, [*notes, *on_methods, *observations(board, for_notes)])


def _measurable(model: Model, name: str, wanted: list[NamedMetric], by_name: bool) -> list[NamedMetric]:
    left_out: dict[str, list[str]] = {}
    for named in wanted:
        if obstacle := model.obstacle(named.metric.tally):
            if by_name:
                raise InputError(f"model {name!r} has no {named.name}: {obstacle}")
            left_out.setdefault(obstacle, []).append(named.name)
    if isinstance(model, ScoreModel | MatrixModel):  # nobody expects ranking metrics of labels
        model.remarks += [f"{', '.join(names)} left out, since {why}" for why, names in left_out.items()]
    return [named for named in wanted if not any(named.name in names for names in left_out.values())]

"""`evaluate`: several models and metrics in one call."""

from collections import defaultdict
from typing import Any

from gpueval.evaluation.calls import Call, Question
from gpueval.evaluation.inference.intervals import method_notes, with_intervals
from gpueval.evaluation.inference.options import BOOTSTRAP, Options
from gpueval.evaluation.inference.study import Study
from gpueval.evaluation.kinds import model_of
from gpueval.evaluation.models import MatrixModel, Model, ScoreModel, Setting
from gpueval.evaluation.notes import observations
from gpueval.evaluation.report import Report
from gpueval.evaluation.scoreboard import Scoreboard, Series
from gpueval.evaluation.tasks import DEFAULT_METRICS
from gpueval.evaluation.text import dropped_note
from gpueval.exceptions import InputError
from gpueval.progress import tracked
from gpueval.tallies.registry import NamedMetric, find_metric

_BASELINE = find_metric("majority_baseline")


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
    sample_weight: Any = None,
    missing: str = "raise",
    backend: str | None = None,
) -> Report:
    """Score one or more models on the same rows.

    `predictions` is a mapping of names to arrays, a data frame with a model per column, or one array.
    `task` is "regression", "binary" or "multiclass", and is inferred where the truth leaves no doubt.
    `metrics` names metrics, such as "roc_auc" or "fbeta(2)"; each task has defaults.
    `by` is an array, or a mapping or frame of columns, which are crossed. All rows appear as group None too.
    A binary score is flagged when `score >= threshold`, which is 0.5 for scores within [0, 1].
    `ci`, such as 0.95, adds intervals: DeLong's, Wilson's or a bootstrap's, or with `method="bootstrap"` only
    the last. For them, `weight_kind="frequency"` says that a weight is a number of identical rows.

    >>> report = evaluate([0, 0, 1, 1], {"a": [0.1, 0.6, 0.4, 0.9], "b": [0.1, 0.2, 0.8, 0.9]})
    >>> report.value("roc_auc", model="a"), report.best("f1")
    (0.75, 'b')
    """
    options = Options(ci, method, resamples, seed, weight_kind)
    question = Question.checked(task, metrics, threshold, pos_label, labels, missing, backend)
    call = Call(question, y_true, predictions, by, sample_weight)
    names = [named.name for named in question.metrics or []] or [
        "f1"
    ]  # each task's defaults resample something
    resampling = ci is not None and any(
        options.interval_method(name, "binary", False) == BOOTSTRAP for name in names
    )
    return call.run(lambda setting: _report(setting, call, options), ci is not None, resampling)


def _report(setting: Setting, call: Call, options: Options) -> Report:
    asked, study = call.question.metrics, None if options.ci is None else Study(setting, options)
    wanted = asked or [find_metric(name) for name in DEFAULT_METRICS[setting.problem.task]]
    series, baselines, remarked_on = {}, {}, defaultdict(list)
    for name, column in tracked(list(call.models.items())):
        model = model_of(setting, column, call.question.threshold)
        own = _measurable(model, name, wanted, asked is not None)
        has_accuracy = any(named.name == "accuracy" for named in own)
        extra = [_BASELINE] * (has_accuracy and _BASELINE not in own)
        if study:
            measured = with_intervals(study, model, own, extra)
        else:
            measured = {metric: Series.of(one) for metric, one in model.measure([*own, *extra]).items()}
        series[name] = {named.name: measured[named.name] for named in own}
        if has_accuracy:
            baselines[name] = measured[_BASELINE.name].values
        for remark in model.remarks:
            remarked_on[remark].append(name)
        del model  # frees its rows before the next model's are made
    origin = setting.scope.origin
    board = Scoreboard(
        series,
        setting.segments.groups if setting.segments else None,
        origin,
        setting.scope.weights is not None,
    )
    notes = [dropped_note(origin.dropped, origin.rows)] if origin.dropped else []
    notes += [f"{', '.join(names)}: {remark}." for remark, names in remarked_on.items()]
    return Report(board, [*notes, *method_notes(options, series), *observations(board, baselines)])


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

"""`evaluate`: several models and metrics in one call."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from gpueval.backends.crossovers import Operation
from gpueval.evaluation.kinds import model_of
from gpueval.evaluation.models import MatrixModel, Model, ScoreModel, Setting
from gpueval.evaluation.notes import observations
from gpueval.evaluation.report import Report
from gpueval.evaluation.scoreboard import Scoreboard, Series
from gpueval.evaluation.tasks import DEFAULT_METRICS, check_task, named_metrics, pose_problem, require_suited
from gpueval.evaluation.text import dropped_note
from gpueval.exceptions import InputError
from gpueval.inputs.arrays import as_column, frame_columns
from gpueval.inputs.column import Column
from gpueval.inputs.groups import GroupColumn, as_group_column
from gpueval.tallies.labels import given_labels
from gpueval.tallies.ranking import Sweep
from gpueval.tallies.registry import NamedMetric, find_metric
from gpueval.verbs.intake import Scope, run
from gpueval.verbs.segments import Segments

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

    >>> report = evaluate([0, 0, 1, 1], {"a": [0.1, 0.6, 0.4, 0.9], "b": [0.1, 0.2, 0.8, 0.9]})
    >>> report.value("roc_auc", model="a"), report.best("f1")
    (0.75, 'b')
    """
    check_task(task)
    asked, classes = named_metrics(metrics), None if labels is None else given_labels(labels)
    truth, columns = as_column(y_true, "y_true"), _model_columns(predictions, ranked=task != "regression")
    by_columns = _by_columns(by)

    def job(scope: Scope) -> Report:
        if scope.dropped and not scope.origin.rows:
            raise InputError(
                f"all {scope.dropped:,} rows were dropped, since each has a missing value in some column"
            )
        problem = pose_problem(scope, task, classes, pos_label)
        if threshold is not None and problem.task != "binary":
            raise InputError(f"threshold applies to a binary task, but the task is {problem.task}")
        wanted = asked or [find_metric(name) for name in DEFAULT_METRICS[problem.task]]
        require_suited(wanted, problem.task)
        # With no rows there is no segment either.
        segments = Segments(scope, by_columns) if by_columns and scope.origin.rows else None
        return _report(Setting(scope, problem, segments), columns, threshold, wanted, asked is not None)

    operation = _heaviest_operation(truth, columns, task, asked)
    return run(
        operation,
        truth,
        [*columns.values(), *(one.column for one in by_columns.values())],
        job,
        sample_weight,
        missing,
        backend,
    )


def _report(
    setting: Setting, columns: dict[str, Column], threshold: Any, wanted: list[NamedMetric], by_name: bool
) -> Report:
    series, baselines, remarked_on = {}, {}, defaultdict(list)
    for name, column in columns.items():
        model = model_of(setting, column, threshold)
        own = _measurable(model, name, wanted, by_name)
        has_accuracy = any(named.name == "accuracy" for named in own)
        measured = model.measure([*own, *[_BASELINE] * has_accuracy])
        series[name] = {named.name: Series.of(measured[named.name]) for named in own}
        if has_accuracy:
            baselines[name] = Series.of(measured[_BASELINE.name]).values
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
    return Report(board, [*notes, *observations(board, baselines)])


def _named_columns(data: Any, argument: str) -> dict[str, Any] | None:
    """The columns of a mapping or frame, by their names as text; None for an array."""
    named = list(data.items()) if isinstance(data, Mapping) else frame_columns(data)
    if named is None:
        return None
    names = [str(name) for name, _ in named]
    if len(set(names)) < len(names):
        raise InputError(
            f"{argument} has two columns named {next(name for name in names if names.count(name) > 1)!r}"
        )
    return {str(name): values for name, values in named}


def _by_columns(by: Any) -> dict[str, GroupColumn]:
    if by is None:
        return {}
    if (named := _named_columns(by, "by")) is None:
        own_name = getattr(by, "name", None)
        return {own_name if isinstance(own_name, str) and own_name else "group": as_group_column(by, "by")}
    if not named:
        raise InputError("by holds no column")
    return {name: as_group_column(values, f"by {name!r}") for name, values in named.items()}


def _model_columns(predictions: Any, ranked: bool) -> dict[str, Column]:
    if (named := _named_columns(predictions, "predictions")) is None:
        return {"model": as_column(predictions, "predictions", matrix=True, ranked=ranked)}
    if not named:
        raise InputError("predictions holds no model")
    return {
        name: as_column(values, f"model {name!r}", matrix=True, ranked=ranked)
        for name, values in named.items()
    }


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


def _heaviest_operation(
    truth: Column, columns: dict[str, Column], task: str | None, asked: list[NamedMetric] | None
) -> Operation:
    """What the dispatcher should go by, judged before any row is read."""
    if asked is not None:
        return "sweep" if any(named.metric.tally is Sweep for named in asked) else "confusion"
    if task == "regression" or (task is None and truth.type.kind == "f" and _starts_with_fractions(truth)):
        return "errors"
    return "sweep" if any(column.type.kind == "f" for column in columns.values()) else "confusion"


def _starts_with_fractions(truth: Column) -> bool:
    return truth.device is None and any(
        not float(value).is_integer() for value in truth.values[:100].tolist()
    )

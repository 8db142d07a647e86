"""`evaluate`: several models and metrics in one call."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from gpueval.backends.dispatch import Operation
from gpueval.evaluation.models import ClassCodes, MatrixModel, Model, ScoreModel, model_of
from gpueval.evaluation.report import Report
from gpueval.evaluation.tasks import DEFAULT_METRICS, check_task, named_metrics, pose_problem, require_suited
from gpueval.exceptions import InputError
from gpueval.inputs.arrays import as_column, frame_columns
from gpueval.inputs.column import Column
from gpueval.tallies.labels import given_labels
from gpueval.tallies.ranking import Sweep
from gpueval.tallies.registry import NamedMetric, find_metric
from gpueval.verbs.intake import Scope, run


def evaluate(
    y_true: Any,
    predictions: Any,
    *,
    task: str | None = None,
    metrics: Any = None,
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
    A binary score is flagged when `score >= threshold`, which is 0.5 for scores within [0, 1].

    >>> report = evaluate([0, 0, 1, 1], {"a": [0.1, 0.6, 0.4, 0.9], "b": [0.1, 0.2, 0.8, 0.9]})
    >>> report.value("roc_auc", model="a"), report.best("f1")
    (0.75, 'b')
    """
    check_task(task)
    asked, classes = named_metrics(metrics), None if labels is None else given_labels(labels)
    truth, columns = as_column(y_true, "y_true"), _model_columns(predictions, ranked=task != "regression")

    def job(scope: Scope) -> Report:
        problem = pose_problem(scope, task, classes, pos_label)
        if threshold is not None and problem.task != "binary":
            raise InputError(f"threshold applies to a binary task, but the task is {problem.task}")
        wanted = asked or [find_metric(name) for name in DEFAULT_METRICS[problem.task]]
        require_suited(wanted, problem.task)
        codes, outcomes = ClassCodes(scope, classes), {}
        dropped = f"{scope.dropped:,} of {len(truth):,} rows had a missing value and were dropped."
        notes, remarked_on = [dropped] if scope.dropped else [], defaultdict(list)
        for name, column in columns.items():
            model = model_of(scope, problem, column, threshold, codes)
            outcomes[name] = model.measure(_measurable(model, name, wanted, asked is not None))
            for remark in model.remarks:
                remarked_on[remark].append(name)
            del model  # frees its sorted rows before the next model's are made
        notes += [f"{', '.join(names)}: {remark}." for remark, names in remarked_on.items()]
        return Report(outcomes, notes, scope.origin)

    operation = _heaviest_operation(truth, columns, task, asked)
    return run(operation, truth, list(columns.values()), job, sample_weight, missing, backend)


def _model_columns(predictions: Any, ranked: bool) -> dict[str, Column]:
    named = list(predictions.items()) if isinstance(predictions, Mapping) else frame_columns(predictions)
    if named is None:
        return {"model": as_column(predictions, "predictions", matrix=True, ranked=ranked)}
    columns = {
        str(name): as_column(values, f"model {name!r}", matrix=True, ranked=ranked) for name, values in named
    }
    if len(columns) < len(named):
        names = [str(name) for name, _ in named]
        raise InputError(
            f"two models are both named {next(name for name in names if names.count(name) > 1)!r}"
        )
    if not columns:
        raise InputError("predictions holds no model")
    return columns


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

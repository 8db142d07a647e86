"""Decides what kind of problem a truth poses, and which metrics suit it."""

import math
from typing import Any, NamedTuple

from gpueval import passes
from gpueval.backends.protocol import NO_ROW, BadRows
from gpueval.compute.labels import encode, find_labels, labels_of, rarest_label
from gpueval.compute.scope import Scope
from gpueval.exceptions import InputError
from gpueval.formulas.registry import NamedMetric
from gpueval.tallies.confusion import Confusion
from gpueval.tallies.errors import Errors
from gpueval.tallies.labels import TwoClasses, show_labels, sorted_labels

DEFAULT_METRICS = {
    "regression": ["mse", "rmse", "mae", "mape", "r2"],
    "binary": ["roc_auc", "average_precision", "ks", "accuracy", "precision", "recall", "specificity", "f1"],
    "multiclass": ["accuracy", "precision_macro", "recall_macro", "f1_macro", "roc_auc", "log_loss"],
}
_ASK_FOR_TASK = 'say which task this is: task="regression", "binary" or "multiclass"'


class Problem(NamedTuple):
    task: str
    labels: list[Any] | None  # the caller's
    seen: list[Any]  # the truth's labels; for a binary task only
    pos_label: Any


def check_task(task: str | None) -> None:
    if task is not None and task not in list(DEFAULT_METRICS):
        raise InputError(f'task must be "regression", "binary" or "multiclass", not {task!r}')


def suits_any_task(named: NamedMetric) -> bool:
    """A user's formula on rows takes scores and labels as well as amounts."""
    return named.is_own and named.metric.tally is Errors


def task_for_classes(metrics: list[NamedMetric] | None, has_matrix: bool) -> str | None:
    """The task that the metrics imply for a truth of more than two values, if all are for classes."""
    if not metrics:
        return None
    metrics = [named for named in metrics if not suits_any_task(named)]
    if any(named.metric.tally is Errors for named in metrics):
        return None
    return (
        "multiclass" if has_matrix or all(named.metric.tally is Confusion for named in metrics) else "binary"
    )


def pose_problem(
    scope: Scope, task: str | None, labels: list[Any] | None, pos_label: Any, implied: str | None
) -> Problem:
    """`implied` is what `task_for_classes` returned."""
    truth = scope.truth
    if task is None and labels is not None and len(labels) >= 2:
        task = "binary" if len(labels) == 2 else "multiclass"
    seen: list[Any] = []
    if task is None:
        task, seen = _infer_task(scope, implied)
    if task == "binary" and not seen:
        found = find_labels(scope, truth, 2)
        if found is None:
            listed = find_labels(scope, truth, 1000)
            classes = show_labels(listed) if listed else "over 1,000"
            rarest = rarest_label(scope, listed or [])
            raise InputError(f"a binary task has two classes, but {truth.name} has {classes}{rarest}")
        seen = found
    if task == "regression" and (labels is not None or pos_label is not None):
        raise InputError("labels and pos_label apply to classification, but the task is regression")
    if task == "binary" and labels is not None:
        if not set(seen) <= set(labels):
            encode(scope, truth, labels)  # names the row
        if len(labels) != 2:
            raise InputError(f"a binary task has two classes, but labels has {len(labels)}")
        if pos_label is not None:
            TwoClasses.among(labels, pos_label)
    return Problem(task, labels, seen, pos_label)


def _infer_task(scope: Scope, implied: str | None) -> tuple[str, list[Any]]:
    truth = scope.truth
    raw = passes.distinct(scope.backend, truth, scope.keep, 2)
    if raw is not None:
        seen = sorted_labels(labels_of(truth, raw))
        if len(seen) == 2:
            return "binary", seen
        raise InputError(
            f"{truth.name} has {f'the one value {seen[0]!r}' if seen else 'no rows'}; {_ASK_FOR_TASK}"
        )
    if truth.texts is not None:
        return implied or "multiclass", []
    if truth.type.kind == "f":
        found = passes.find_bad_rows(scope.backend, truth, scope.keep, -math.inf, math.inf)
        if min(found.missing, found.infinite) != NO_ROW:
            raise BadRows
        if found.fractional != NO_ROW:
            return "binary" if implied == "binary" else "regression", []
    if implied:
        return implied, []
    raise InputError(f"{truth.name} holds whole numbers, which may be classes or amounts; {_ASK_FOR_TASK}")


def require_suited(metrics: list[NamedMetric], task: str) -> None:
    for named in metrics:
        if (named.metric.tally is Errors) != (task == "regression") and not suits_any_task(named):
            raise InputError(f"{named.name} is not a metric for a {task} task")

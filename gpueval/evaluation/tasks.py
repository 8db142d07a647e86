"""Decides the task of a call (regression, binary, multiclass or multilabel), and which metrics suit it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from gpueval import passes
from gpueval.backends.protocol import NO_ROW, BadRows
from gpueval.compute.labels import encode, find_labels, labels_of, rarest_label
from gpueval.compute.scope import Scope
from gpueval.exceptions import InputError
from gpueval.formulas.registry import NamedMetric, builtin_name
from gpueval.tallies.confusion import Confusion
from gpueval.tallies.errors import Errors
from gpueval.tallies.labels import TwoClasses, show_labels, sorted_labels
from gpueval.type_names import Label, LabelLike
from gpueval.wording import Message, Option, Row

DEFAULT_METRICS = {
    "regression": ["mse", "rmse", "mae", "mape", "r2"],
    "binary": ["roc_auc", "average_precision", "ks", "accuracy", "precision", "recall", "specificity", "f1"],
    "multiclass": ["accuracy", "precision_macro", "recall_macro", "f1_macro", "roc_auc", "log_loss"],
    "multilabel": ["precision_macro", "recall_macro", "f1_macro", "f1_micro", "roc_auc", "average_precision"],
}
_MEANS_OVER_LABELS = ("roc_auc", "average_precision", "log_loss", "brier")
AVERAGES = ("_macro", "_micro", "_weighted")
_ASK_FOR_TASK = Message("; say which task this is: ", Option("task", "regression", "binary", "multiclass"))


class ResolvedTask(NamedTuple):
    """The task of a call, with what is known of its classes."""

    task: str
    given_labels: Sequence[Label] | None  # the option `labels`
    binary_labels: Sequence[Label]  # those that occur in the truth of a binary task; empty for other tasks
    pos_label: LabelLike | None


def check_task(task: str | None) -> None:
    if task is not None and task not in list(DEFAULT_METRICS):  # a list, since `task` may be unhashable
        raise InputError(
            f'task must be "regression", "binary", "multiclass" or "multilabel", not {task!r}', option="task"
        )


def suits_any_task(named: NamedMetric) -> bool:
    """Return whether this is a user's `row_metric`, which takes scores and labels as well as amounts."""
    return named.is_own and named.metric.tally is Errors


def require_suited(metrics: list[NamedMetric], task: str) -> None:
    for named in metrics:
        name = builtin_name(named.name)
        is_mean_over_labels = named.is_own or name.endswith(AVERAGES) or name in _MEANS_OVER_LABELS
        if task == "multilabel" and not is_mean_over_labels:
            raise InputError(
                f"{named.name} is not a metric for a multilabel task, which has the macro, micro and "
                f"weighted averages, such as f1_macro, and {', '.join(_MEANS_OVER_LABELS)}",
                option="metrics",
            )
        is_for_regression = named.metric.tally is Errors
        if is_for_regression != (task == "regression") and not suits_any_task(named):
            raise InputError(f"{named.name} is not a metric for a {task} task", option="metrics")


def task_implied_by(metrics: list[NamedMetric] | None, has_matrix: bool) -> str | None:
    """Return the task that metrics of classes imply for a truth of more than two values.

    The result is None if no metric is named, or if one is for regression.
    """
    if not metrics:
        return None
    tallies = {named.metric.tally for named in metrics if not suits_any_task(named)}
    if Errors in tallies:
        return None
    return "multiclass" if has_matrix or tallies <= {Confusion} else "binary"


def resolve_task(
    scope: Scope,
    task: str | None,
    labels: Sequence[Label] | None,
    pos_label: LabelLike | None,
    implied: str | None,
) -> ResolvedTask:
    """Infer the task if it is not given, and check the truth and the options against it.

    `implied` is what `task_implied_by` returned.
    """
    if task == "multilabel":
        require_indicators(scope)
    if task is None and labels is not None and len(labels) >= 2:
        task = "binary" if len(labels) == 2 else "multiclass"
    binary_labels: Sequence[Label] = []
    if task is None:
        task, binary_labels = _infer_task(scope, implied)
    if task == "binary" and not binary_labels:
        binary_labels = _find_binary_labels(scope)
    if task == "regression" and (labels is not None or pos_label is not None):
        raise InputError(
            Option("labels"),
            " and ",
            Option("pos_label"),
            " apply to classification, but the task is regression",
            option="pos_label" if labels is None else "labels",
        )
    if task == "binary" and labels is not None:
        if not set(binary_labels) <= set(labels):
            encode(scope, scope.truth, labels)  # raises an error that names the row
        if len(labels) != 2:
            raise InputError("a binary task has two classes, but ", Option("labels"), f" has {len(labels)}")
        if pos_label is not None:
            TwoClasses.among(labels, pos_label)  # raises if it is not one of them
    return ResolvedTask(task, labels, binary_labels, pos_label)


def require_indicators(scope: Scope) -> None:
    truth = scope.truth
    found = passes.find_bad_rows(scope.backend, truth, scope.keep, 0.0, 1.0)
    if min(found.missing, found.infinite) != NO_ROW:
        raise BadRows
    if (row := min(found.outside, found.fractional)) != NO_ROW:
        raise InputError(
            f"a multilabel truth holds only 0 and 1, but {truth.name} has another value at ",
            Row(row),
            column=truth.name,
        )


def _find_binary_labels(scope: Scope) -> Sequence[Label]:
    truth = scope.truth
    labels = find_labels(scope, truth, 2)
    if labels is not None:
        return labels
    labels = find_labels(scope, truth, 1000) or []
    listed = show_labels(labels) if labels else "over 1,000"
    raise InputError(
        f"a binary task has two classes, but {truth.name} has {listed}",
        rarest_label(scope, labels),
        column=truth.name,
    )


def _infer_task(scope: Scope, implied: str | None) -> tuple[str, Sequence[Label]]:
    """Return the task that the truth's values point to, and the truth's labels if it has exactly two."""
    truth = scope.truth
    distinct = passes.distinct(scope.backend, truth, scope.keep, 2)
    if distinct is not None:
        labels = sorted_labels(labels_of(truth, distinct))
        if len(labels) == 2:
            return "binary", labels
        contents = f"the one value {labels[0]!r}" if labels else "no rows"
        raise InputError(f"{truth.name} has {contents}", _ASK_FOR_TASK, column=truth.name)
    if truth.texts is not None:
        return implied or "multiclass", []
    if truth.type.kind == "f":
        first_rows = passes.find_bad_rows(scope.backend, truth, scope.keep, -math.inf, math.inf)
        if min(first_rows.missing, first_rows.infinite) != NO_ROW:
            raise BadRows
        if first_rows.fractional != NO_ROW:
            return ("binary" if implied == "binary" else "regression"), []
    if implied:
        return implied, []
    raise InputError(
        f"{truth.name} holds whole numbers, which may be classes or amounts", _ASK_FOR_TASK, column=truth.name
    )

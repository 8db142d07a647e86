"""What every function here does around its passes over the rows."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from gpueval import passes
from gpueval.backends.protocol import NO_ROW, BadRows
from gpueval.columns.column import Column
from gpueval.compute.attempts import Attempts
from gpueval.compute.labels import find_labels
from gpueval.compute.scope import Scope
from gpueval.exceptions import InputError, UndefinedMetricWarning, warn_caller
from gpueval.execution.workload import Operation
from gpueval.tallies.labels import given_labels, show_labels

Result = TypeVar("Result")


def measure(
    operation: Operation,
    truth: Column,
    prediction: Column,
    job: Callable[[Scope], Result],
    sample_weight: Any,
    backend: str | None,
) -> Result:
    """`job` may run twice, so it must leave warnings to its caller."""

    def on_some_rows(scope: Scope) -> Result:
        if not len(truth):
            raise InputError(f"{truth.name} has no rows")
        if scope.weightless:
            raise InputError("sample_weight is zero in every row")
        return job(scope)

    attempts = Attempts(operation, truth, [prediction], sample_weight, "raise", backend, can_drop=False)
    while True:
        with attempts as scope:
            return on_some_rows(scope)


def require_choice(name: str, value: Any, choices: tuple[Any, ...]) -> None:
    if not (value is None or isinstance(value, str)) or value not in choices:
        raise InputError(f"{name} must be one of {show_labels(choices)}, not {value!r}")


def require_same_width(truth: Column, prediction: Column) -> None:
    if truth.width != prediction.width:
        shapes = [f"{column.name} has shape {tuple(column.values.shape)}" for column in (truth, prediction)]
        raise InputError(" but ".join(shapes))


def require_indicators(scope: Scope, *matrices: Column) -> None:
    for matrix in matrices:
        found = passes.find_bad_rows(scope.backend, matrix.require_numbers(), None, 0.0, 1.0)
        if (row := min(found.outside, found.fractional)) != NO_ROW:
            raise InputError(
                f"{matrix.name} has several columns, so it must hold 0 and 1, but row {row} does not"
            )
        if min(found.missing, found.infinite) != NO_ROW:
            raise BadRows


def labels_in(scope: Scope, column: Column) -> list[Any]:
    """As in scikit-learn, a label counts as seen even if its rows weigh nothing."""
    labels = find_labels(scope if scope.keep is None else replace(scope, keep=None), column, len(column))
    if labels is None:
        raise BadRows
    return labels


def optional_labels(labels: Any) -> list[Any] | None:
    listed = None if labels is None else given_labels(labels)
    if listed == []:
        raise InputError("labels is empty")
    return listed


def warn_undefined(message: str) -> None:
    warn_caller(message, UndefinedMetricWarning)


def mean_of(values: np.ndarray, shares: np.ndarray | None = None) -> float:
    """A plain mean where there are no shares, or all are zero."""
    if shares is None or not (total := shares.sum()):
        return float(values.sum() / len(values))
    with np.errstate(invalid="ignore"):
        return float((values * shares).sum() / total)

"""The checks of input and options, and the small helpers, that the functions of `gpueval.metrics` share."""

from collections.abc import Iterable
from dataclasses import replace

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
from gpueval.type_names import ArrayLike, Label, LabelLike
from gpueval.wording import Option, Row


class StrictAttempts(Attempts):
    """`Attempts` by scikit-learn's rules: no row is ever dropped, and at least one row must count."""

    def __init__(
        self,
        operation: Operation,
        truth: Column,
        prediction: Column,
        sample_weight: ArrayLike | None,
        backend: str | None,
    ) -> None:
        super().__init__(operation, truth, [prediction], sample_weight, "raise", backend, can_drop=False)

    def prepare_scope(self) -> Scope:
        scope = super().prepare_scope()
        if not len(scope.truth):
            raise InputError(f"{scope.truth.name} has no rows", column=scope.truth.name)
        if scope.weightless:
            raise InputError("sample_weight is zero in every row", column="sample_weight")
        return scope


def require_choice(name: str, value: str | None, choices: tuple[str | None, ...]) -> None:
    if not (value is None or isinstance(value, str)) or value not in choices:
        raise InputError(f"{name} must be one of {show_labels(choices)}, not {value!r}", option=name)


def require_same_width(truth: Column, prediction: Column) -> None:
    if truth.width != prediction.width:
        shapes = [f"{column.name} has shape {tuple(column.values.shape)}" for column in (truth, prediction)]
        raise InputError(" but ".join(shapes), column=prediction.name)


def require_indicators(scope: Scope, *matrices: Column) -> None:
    for matrix in matrices:
        found = passes.find_bad_rows(scope.backend, matrix.require_numbers(), None, 0.0, 1.0)
        if (row := min(found.outside, found.fractional)) != NO_ROW:
            raise InputError(
                f"{matrix.name} has several columns, so it must hold 0 and 1, but ",
                Row(row),
                " does not",
                column=matrix.name,
            )
        if min(found.missing, found.infinite) != NO_ROW:
            raise BadRows


def labels_in(scope: Scope, column: Column) -> list[Label]:
    """Return the column's sorted labels. As in scikit-learn, those whose rows weigh nothing are included."""
    labels = find_labels(scope if scope.keep is None else replace(scope, keep=None), column, len(column))
    if labels is None:
        raise BadRows
    return labels


def optional_labels(labels: Iterable[LabelLike] | None) -> list[Label] | None:
    listed = None if labels is None else given_labels(labels)
    if listed == []:
        raise InputError(Option("labels"), " is empty")
    return listed


def warn_undefined(message: str) -> None:
    warn_caller(message, UndefinedMetricWarning)


def mean_of(values: np.ndarray, shares: np.ndarray | None = None) -> float:
    """Return the mean weighted by `shares`, or the plain mean if there are none or all are zero."""
    if shares is None or not (total := shares.sum()):
        return float(values.sum() / len(values))
    with np.errstate(invalid="ignore"):
        return float((values * shares).sum() / total)

"""Takes a call's inputs to a back end, and refuses or drops the rows that cannot count.

Kernels only notice that some row is unusable. Clean input therefore costs one pass, and the passes
that name or drop a row are made here, once something was noticed.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from gpueval.backends.crossovers import Operation
from gpueval.backends.dispatch import dispatch
from gpueval.backends.protocol import NO_ROW, Backend, BadRows
from gpueval.exceptions import InputError
from gpueval.inputs.arrays import as_column
from gpueval.inputs.column import Column, Rows
from gpueval.tallies.tally import Origin

Result = TypeVar("Result")

_DROP_HINT = '; missing="drop" leaves such rows out'


@dataclass(slots=True)
class Scope:
    """The back end of one call, and what all its passes share."""

    backend: Backend
    truth: Column
    weights: Column | None
    keep: Column | None = None
    dropped: int = 0
    present: Column | None = None  # `keep`, but with the rows of weight zero
    weightless: bool = False  # every row that is not dropped weighs nothing

    def rows(self, prediction: Column, truth: Column | None = None) -> Rows:
        return Rows(
            self.truth if truth is None else truth, self.backend.adopt(prediction), self.weights, self.keep
        )

    @property
    def origin(self) -> Origin:
        return Origin(self.backend.name, len(self.truth) - self.dropped, self.dropped)


def run(
    operation: Operation,
    truth: Column,
    predictions: Sequence[Column],
    job: Callable[[Scope], Result],
    sample_weight: Any,
    missing: str,
    backend: str | None,
    can_drop: bool = True,
) -> Result:
    """`job` may be run again: with fewer rows kept, or on the CPU."""
    if missing not in ("raise", "drop"):
        raise InputError(f'missing must be "raise" or "drop", not {missing!r}')
    weights = None if sample_weight is None else as_column(sample_weight, "sample_weight").require_numbers()
    columns = [truth, *predictions] if weights is None else [truth, *predictions, weights]
    rows, screen_first = len(truth), missing == "drop"
    for column in columns:
        if len(column) != rows:
            raise InputError(f"{truth.name} has {rows:,} rows but {column.name} has {len(column):,}")
        screen_first |= column.nulls is not None

    def attempt(chosen: Backend) -> Result:
        scope = Scope(chosen, chosen.adopt(truth), None if weights is None else chosen.adopt(weights))
        if screen_first:
            return _run_screened(job, _screen(scope, predictions, missing, can_drop))
        try:
            return job(scope)
        except (BadRows, InputError) as error:
            # An error about labels may be owed to a row that is unusable, or that weighs nothing.
            screened = _screen(scope, predictions, missing, can_drop)
            if screened.keep is None and isinstance(error, InputError):
                raise
        return _run_screened(job, screened)

    return dispatch(operation, backend, columns, attempt)


def _run_screened(job: Callable[[Scope], Result], scope: Scope) -> Result:
    try:
        return job(scope)
    except BadRows:
        raise InputError("the values or weights are too large: their sums overflow float64") from None


def require_finite_total(total: float) -> None:
    if not math.isfinite(total):
        raise BadRows


def _screen(scope: Scope, predictions: Sequence[Column], missing: str, can_drop: bool) -> Scope:
    """Raises for the first row that is refused; otherwise keeps the rows that count."""
    backend, weights, rows = scope.backend, scope.weights, len(scope.truth)
    columns = [scope.truth, *predictions] if weights is None else [scope.truth, *predictions, weights]
    with_nan, has_zero_weight = [], False
    for column in columns:
        is_weights, first_null = (
            column is weights,
            NO_ROW if column.nulls is None else int(column.nulls.argmax()),
        )
        first_nan = NO_ROW
        if column.type.kind == "f" or is_weights:
            not_null = None if column.nulls is None else Column.of("keep", ~column.nulls)
            found = backend.survey(column, not_null, 0.0 if is_weights else -math.inf, math.inf)
            for row, fault in ((found.infinite, "infinite"), (found.outside, "negative")):
                if row != NO_ROW:
                    raise InputError(f"{column.name} is {fault} at row {row}")
            first_nan, has_zero_weight = found.missing, is_weights and found.zero != NO_ROW
        if missing == "raise" and (row := min(first_nan, first_null)) != NO_ROW:
            fault = "NaN" if row == first_nan else "null or masked"
            raise InputError(f"{column.name} is {fault} at row {row}{_DROP_HINT * can_drop}")
        if first_nan != NO_ROW:
            with_nan.append(column)

    keep, kept = None, rows
    if nulls := [column.nulls for column in columns if column.nulls is not None]:
        flags = ~np.logical_or.reduce(nulls)
        keep, kept = backend.adopt(Column.of("keep", flags)), int(np.count_nonzero(flags))
    for column in with_nan:
        keep, kept = backend.narrow(column, keep, False)
    dropped, present = rows - kept, keep
    if weights is not None and has_zero_weight:
        keep, kept = backend.narrow(weights, keep, True)
    return replace(scope, keep=keep, dropped=dropped, present=present, weightless=not kept)

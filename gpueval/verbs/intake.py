"""Takes a call's inputs to a back end, and refuses or drops the rows that cannot count.

Kernels only notice that some row is unusable. Clean input therefore costs one pass, and the passes
that name or drop a row are made here, once something was noticed.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from gpueval.backends import passes
from gpueval.backends.crossovers import Operation
from gpueval.backends.protocol import NO_ROW, Backend, BadRows
from gpueval.backends.startup import Workload
from gpueval.exceptions import InputError
from gpueval.inputs.arrays import as_column
from gpueval.inputs.column import Column, Rows
from gpueval.inputs.number_types import BY_NAME
from gpueval.progress import showing_progress
from gpueval.scale.execution import execute
from gpueval.tallies.tally import Origin

Result = TypeVar("Result")

_FEWEST_SLOW_ROWS = 10_000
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
    needing_all_rows: str | None = None,
    resamples: int = 0,
) -> Result:
    """`job` may be run again: with fewer rows kept, in parts, or on the CPU."""
    columns, weights = checked_columns(truth, predictions, sample_weight, missing)
    screen_first = missing == "drop"
    for column in columns:
        screen_first |= column.nulls is not None

    def attempt(chosen: Backend) -> Result:
        scope = Scope(chosen, chosen.adopt(truth), None if weights is None else chosen.adopt(weights))
        if screen_first:
            return _run_screened(job, screen(scope, predictions, missing, can_drop))
        try:
            return job(scope)
        except (BadRows, InputError) as error:
            # An error about labels may be owed to a row that is unusable, or that weighs nothing.
            screened = screen(scope, predictions, missing, can_drop)
            if screened.keep is None and isinstance(error, InputError):
                raise
        return _run_screened(job, screened)

    workload = Workload.of(operation, columns, resamples)
    if len(truth) < _FEWEST_SLOW_ROWS and not needing_all_rows:  # even asking for a terminal takes time
        return execute(workload, backend, attempt, None)
    with showing_progress("Evaluating"):
        return execute(workload, backend, attempt, needing_all_rows)


def check_missing(missing: str) -> None:
    if missing not in ("raise", "drop"):
        raise InputError(f'missing must be "raise" or "drop", not {missing!r}')


def checked_columns(
    truth: Column, predictions: Sequence[Column], sample_weight: Any, missing: str
) -> tuple[list[Column], Column | None]:
    """All the columns, and the weights."""
    check_missing(missing)
    weights = None if sample_weight is None else as_column(sample_weight, "sample_weight").require_numbers()
    columns, rows = [truth, *predictions] if weights is None else [truth, *predictions, weights], len(truth)
    for column in columns:
        if len(column) != rows:
            raise InputError(f"{truth.name} has {rows:,} rows but {column.name} has {len(column):,}")
    return columns, weights


def _run_screened(job: Callable[[Scope], Result], scope: Scope) -> Result:
    try:
        return job(scope)
    except BadRows:
        raise InputError(
            "the values or weights are too large: their sums overflow float64 "
            "(or another thread changed them during the call)"
        ) from None


def require_finite_total(total: float) -> None:
    if not math.isfinite(total):
        raise BadRows


def screen(scope: Scope, predictions: Sequence[Column], missing: str, can_drop: bool) -> Scope:
    """Raises for the first row that is refused; otherwise keeps the rows that count."""
    backend, weights, rows = scope.backend, scope.weights, len(scope.truth)
    columns = [scope.truth, *predictions] if weights is None else [scope.truth, *predictions, weights]
    with_nulls, with_nan, has_zero_weight = [], [], False
    for column in columns:
        is_weights, first_nan, first_null, not_null = column is weights, NO_ROW, NO_ROW, None
        if column.nulls is not None:
            not_null = Column("keep", ~column.nulls, BY_NAME["bool"])
            with_nulls.append(not_null)
            if missing == "raise":
                first_null = passes.survey(backend, not_null, None, 0.0, 1.0).zero
        if column.type.kind == "f" or is_weights:
            found = passes.survey(backend, column, not_null, 0.0 if is_weights else -math.inf, math.inf)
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
    for not_null in with_nulls:
        keep, kept = passes.narrow(backend, not_null, keep, True)
    for column in with_nan:
        keep, kept = passes.narrow(backend, column, keep, False)
    dropped, present = rows - kept, keep
    if weights is not None and has_zero_weight:
        keep, kept = passes.narrow(backend, weights, keep, True)
    return replace(scope, keep=keep, dropped=dropped, present=present, weightless=not kept)

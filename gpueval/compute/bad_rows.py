"""Refuses or drops the rows that cannot count.

Kernels only notice that some row is unusable. Clean input therefore costs one pass, and the passes
that name or drop a row are made here, once something was noticed.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from gpueval import passes
from gpueval.backends.protocol import NO_ROW, BadRows
from gpueval.columns.column import Column
from gpueval.columns.number_types import BY_NAME
from gpueval.compute.scope import Scope
from gpueval.exceptions import InputError
from gpueval.wording import Message, Option, Row

_DROP_HINT = Message("; ", Option("missing", "drop"), " leaves such rows out")


def require_finite_total(total: float) -> None:
    """Have the rows screened if a total shows that one of them held NaN or infinity."""
    if not math.isfinite(total):
        raise BadRows


def screen(scope: Scope, predictions: Sequence[Column], missing: str, can_drop: bool) -> Scope:
    """Return the scope with a mask of the rows that count, or raise for the first row that is refused."""
    backend, weights, rows = scope.backend, scope.weights, len(scope.truth)
    columns = [scope.truth, *predictions] if weights is None else [scope.truth, *predictions, weights]
    not_null_masks, columns_with_nan = [], []
    has_zero_weight = False
    for column in columns:
        is_weights = column is weights
        first_nan = first_null = NO_ROW
        not_null = None
        if column.nulls is not None:
            not_null = Column("keep", ~column.nulls, BY_NAME["bool"])
            not_null_masks.append(not_null)
            if missing == "raise":
                first_null = passes.find_bad_rows(backend, not_null, None, 0.0, 1.0).zero
        if column.type.kind == "f" or is_weights:
            found = passes.find_bad_rows(
                backend, column, not_null, 0.0 if is_weights else -math.inf, math.inf
            )
            for row, fault in ((found.infinite, "infinite"), (found.outside, "negative")):
                if row != NO_ROW:
                    raise InputError(f"{column.name} is {fault} at ", Row(row), column=column.name)
            first_nan = found.missing
            has_zero_weight = is_weights and found.zero != NO_ROW
        if missing == "raise" and (row := min(first_nan, first_null)) != NO_ROW:
            fault = "NaN" if row == first_nan else "null or masked"
            raise InputError(
                f"{column.name} is {fault} at ", Row(row), _DROP_HINT if can_drop else "", column=column.name
            )
        if first_nan != NO_ROW:
            columns_with_nan.append(column)

    keep, kept = None, rows
    for not_null in not_null_masks:
        keep, kept = passes.drop_rows(backend, not_null, keep, True)
    for column in columns_with_nan:
        keep, kept = passes.drop_rows(backend, column, keep, False)
    dropped, present = rows - kept, keep
    if weights is not None and has_zero_weight:
        keep, kept = passes.drop_rows(backend, weights, keep, True)
    return replace(scope, keep=keep, dropped=dropped, present=present, weightless=not kept)

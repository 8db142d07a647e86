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
from gpueval.type_names import Label
from gpueval.wording import Message, Option, Row

_DROP_HINT = Message("; ", Option("missing", "drop"), " leaves such rows out")


def require_finite_total(total: float) -> None:
    """Have the rows screened if a total shows that one of them held NaN or infinity."""
    if not math.isfinite(total):
        raise BadRows


def without_ignored(scope: Scope, label: Label | None) -> Scope:
    """Return the scope with a mask that leaves out the rows whose truth is this label."""
    backend, truth = scope.backend, scope.truth
    if label is None:
        return scope
    if len(truth) and truth.texts != [] and isinstance(label, str | bytes) != (truth.texts is not None):
        kind = "numbers" if truth.texts is None else "text"
        raise InputError(Option("ignore_label"), f" is {label!r}, but {truth.name} holds {kind}")
    if isinstance(label, str | bytes):
        if label not in (truth.texts or []):
            return scope
        label = (truth.texts or []).index(label)
    keep, kept = passes.drop_rows(backend, truth, None, float(label))
    if truth.nulls is not None:  # a null row may hold any value, and must not pass for an ignored one
        is_ignored = passes.drop_rows(backend, keep, _not_null(truth), 1.0).keep
        keep, kept = passes.drop_rows(backend, is_ignored, None, 1.0)
    if kept == len(truth):
        return scope
    return replace(scope, keep=keep, present=keep, ignored=len(truth) - kept, weightless=not kept)


def _not_null(column: Column) -> Column:
    return Column("keep", ~column.nulls, BY_NAME["bool"])


def screen(
    scope: Scope, predictions: Sequence[Column], missing: str, can_drop: bool, may_mask: bool = False
) -> Scope:
    """Return the scope with a mask of the rows that count, or raise for the first row that is refused.

    `may_mask` lets a matrix of predictions hold minus infinity, as the logit of a masked class does. A row
    that counts must have a class left.
    """
    backend, weights, rows = scope.backend, scope.weights, len(scope.truth) - scope.ignored
    columns = [scope.truth, *predictions] if weights is None else [scope.truth, *predictions, weights]
    not_null_masks, columns_with_nan, with_masked_rows = [], [], []
    has_zero_weight = False
    for column in columns:
        is_weights = column is weights
        first_nan = first_null = NO_ROW
        checked = scope.keep
        if column.nulls is not None:
            not_null_masks.append(not_null := _not_null(column))
            if missing == "raise":
                first_null = passes.find_bad_rows(backend, not_null, checked, 0.0, 1.0).zero
            checked = not_null if checked is None else passes.drop_rows(backend, not_null, checked, 0.0).keep
        if column.type.kind == "f" or is_weights:
            found = passes.find_bad_rows(backend, column, checked, 0.0 if is_weights else -math.inf, math.inf)
            infinite = found.plus_infinite if may_mask and column.is_matrix else found.infinite
            for row, fault in ((infinite, "infinite"), (found.outside, "negative")):
                if row != NO_ROW:
                    raise InputError(f"{column.name} is {fault} at ", Row(row), column=column.name)
            if found.all_masked != NO_ROW:
                with_masked_rows.append(column)
            first_nan = found.missing
            has_zero_weight = is_weights and found.zero != NO_ROW
        if missing == "raise" and (row := min(first_nan, first_null)) != NO_ROW:
            fault = "NaN" if row == first_nan else "null or masked"
            raise InputError(
                f"{column.name} is {fault} at ", Row(row), _DROP_HINT if can_drop else "", column=column.name
            )
        if first_nan != NO_ROW:
            columns_with_nan.append(column)

    keep, kept = scope.keep, rows
    for not_null in not_null_masks:
        keep, kept = passes.drop_rows(backend, not_null, keep, 0.0)
    for column in columns_with_nan:
        keep, kept = passes.drop_rows(backend, column, keep, math.nan)
    dropped, present = rows - kept, keep
    if weights is not None and has_zero_weight:
        keep, kept = passes.drop_rows(backend, weights, keep, 0.0)
    for column in with_masked_rows:
        if (row := passes.find_bad_rows(backend, column, keep, -math.inf, math.inf).all_masked) != NO_ROW:
            raise InputError(
                f"{column.name} is minus infinity for every class at ", Row(row), column=column.name
            )
    return replace(scope, keep=keep, dropped=dropped, present=present, weightless=not kept)

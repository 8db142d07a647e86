"""Looks at a column's labels ahead of the evaluation, through the same passes, wherever its rows are."""

import math
from collections.abc import Callable
from typing import TypeVar

from gpueval import passes
from gpueval.backends.protocol import NO_ROW
from gpueval.columns.column import Column, Rows
from gpueval.compute.attempts import Attempts
from gpueval.compute.labels import encode, find_labels
from gpueval.compute.scope import Scope
from gpueval.type_names import Label

_Found = TypeVar("_Found")


def _on_present_rows(column: Column, backend: str | None, look: Callable[[Scope], _Found]) -> _Found:
    attempts = Attempts("confusion", column, [], None, "drop", backend, may_mask=True)
    while True:
        with attempts as scope:
            return look(scope)


def labels_in(column: Column, most: int, backend: str | None) -> list[Label] | None:
    """Return the column's labels in order, or None if there are more than `most`. Fractions are refused."""
    return _on_present_rows(column, backend, lambda scope: find_labels(scope, scope.truth, most))


def has_fractions(column: Column, backend: str | None) -> bool:
    def look(scope: Scope) -> bool:
        found = passes.find_bad_rows(scope.backend, scope.truth, scope.keep, -math.inf, math.inf)
        return found.fractional != NO_ROW

    return column.type.kind == "f" and _on_present_rows(column, backend, look)


def count_missing(column: Column, backend: str | None) -> int:
    return _on_present_rows(column, backend, lambda scope: scope.dropped)


def count_labels(column: Column, labels: list[Label], backend: str | None) -> list[int]:
    """Return the number of rows with each label. The column must have no other label."""

    def look(scope: Scope) -> list[int]:
        codes = encode(scope, scope.truth, labels)
        counts = passes.histogram(scope.backend, Rows(codes, codes, None, scope.keep), 0, len(labels), False)
        assert counts is not None
        return list(counts[0].tolist())

    return _on_present_rows(column, backend, look)

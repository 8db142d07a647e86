"""Translates between a user's labels and the int64 values that kernels see."""

import math
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any, Protocol, TypeVar

import numpy as np

from gpueval import passes
from gpueval.backends.protocol import NO_ROW, BadRows, Encoded, OtherLabels
from gpueval.columns.column import Column, Rows
from gpueval.compute.scope import Scope
from gpueval.exceptions import InputError
from gpueval.tallies.labels import TwoClasses, plain_label, show_labels, sorted_labels

_LABELS_LISTED_IN_ERRORS = 1000
_USUAL_LABELS = (0, 1, "0", "1")


class _HasOthers(Protocol):
    @property
    def others(self) -> OtherLabels: ...


Result = TypeVar("Result", bound=_HasOthers)


def labels_of(column: Column, raw: np.ndarray) -> list[Any]:
    if column.texts is not None:
        return [column.texts[code] for code in raw.tolist()]
    return raw.astype(
        {"b": np.bool_, "f": np.float64, "u": np.uint64, "i": np.int64}[column.type.kind]
    ).tolist()


def raw_labels(column: Column, labels: Sequence[Any]) -> list[int | None]:
    """None for a label that the column cannot hold."""
    if column.texts is not None:
        code_of = {text: code for code, text in enumerate(column.texts)}
        return [code_of.get(label) for label in labels]
    low = 0 if column.type.name == "uint64" else -(2**63)

    def raw(label: Any) -> int | None:
        is_number = isinstance(label, Real)
        if not is_number or not low <= label < low + 2**64 or label != int(label):
            return None
        return (int(label) + 2**63) % 2**64 - 2**63

    return [raw(label) for label in labels]


def require_whole(scope: Scope, column: Column) -> None:
    """Name the row that made a kernel refuse a column of labels, if the cause is a fraction."""
    if column.type.kind == "f":
        found = passes.find_bad_rows(scope.backend, column, scope.keep, -math.inf, math.inf)
        if found.fractional != NO_ROW:
            raise InputError(
                f"{column.name} must hold class labels, but row {found.fractional} is not a whole number; "
                "scores become labels only through a threshold"
            )
        if min(found.missing, found.infinite) != NO_ROW:
            raise BadRows


def find_labels(scope: Scope, column: Column, limit: int) -> list[Any] | None:
    """The column's sorted labels; None if there are more than `limit`."""
    raw = passes.distinct(scope.backend, column, scope.keep, limit)
    if raw is None:
        require_whole(scope, column)
        return None
    return sorted_labels(labels_of(column, raw))


def _encoded(scope: Scope, column: Column, labels: Sequence[Any], others_first: bool) -> Encoded:
    numbered = enumerate(raw_labels(column, labels), start=others_first)
    pairs = sorted((raw, code) for code, raw in numbered if raw is not None)
    raw, codes = np.array(pairs, np.int64).reshape(-1, 2).T
    try:
        return passes.encode(
            scope.backend,
            column,
            scope.keep,
            raw.copy(),
            codes.astype(np.uint8 if len(labels) < 256 else np.int32),
        )
    except BadRows:
        require_whole(scope, column)
        raise


def encode(scope: Scope, column: Column, labels: Sequence[Any], others_first: bool = False) -> Column:
    """Each row's position in `labels`. Others are refused, or with `others_first` make a class 0."""
    encoded = _encoded(scope, column, labels, others_first)
    if encoded.first_stranger != NO_ROW and not others_first:
        known = set(labels)
        seen = find_labels(scope, column, len(labels) + _LABELS_LISTED_IN_ERRORS)
        strangers = f": {show_labels([label for label in seen if label not in known])}" if seen else ""
        raise InputError(
            f"{column.name} has labels outside labels= ({show_labels(labels)}), "
            f"first at row {encoded.first_stranger}{strangers}"
        )
    return encoded.codes


def against_positive(
    scope: Scope, pos_label: Any, count: Callable[[int], Result], has_positive: Callable[[Result], Any]
) -> tuple[Result, TwoClasses]:
    """Run `count(raw positive label)` on a truth of two classes, which the same pass verifies."""
    truth, pos_label = scope.truth, plain_label(pos_label)
    if not isinstance(pos_label, str | bytes | int | float | Real | None):
        raise InputError(f"pos_label must be one label, not {pos_label!r}")
    [positive] = raw_labels(truth, [1 if pos_label is None else pos_label])
    if positive is None:  # no row can be positive, so any value that no row has will do
        taken = raw_labels(truth, [_two_classes(scope, pos_label).negative])
        positive = 1 if 0 in taken else 0
    try:
        result = count(positive)
    except BadRows:
        require_whole(scope, truth)
        raise
    low, high = result.others
    if low < high:
        _two_classes(scope, pos_label)
    raw = [low] * (low == high) + [positive] * bool(has_positive(result))
    return result, TwoClasses.among(sorted_labels(labels_of(truth, np.array(raw, np.int64))), pos_label)


def _two_classes(scope: Scope, pos_label: Any) -> TwoClasses:
    labels = find_labels(scope, scope.truth, _LABELS_LISTED_IN_ERRORS)
    if labels is None:
        raise InputError(
            "scores need a truth of two classes, "
            f"but {scope.truth.name} has over {_LABELS_LISTED_IN_ERRORS:,}"
        )
    if len(labels) > 2:
        raise InputError(
            f"scores need a truth of two classes, but the labels are {show_labels(labels)}"
            + rarest_label(scope, labels)
        )
    return TwoClasses.among(labels, pos_label)


def rarest_label(scope: Scope, labels: list[Any]) -> str:
    """The end of a message on a truth with too many labels. The usual cause is a misspelling or a total."""
    if not 2 < len(labels) <= _LABELS_LISTED_IN_ERRORS:
        return ""
    codes = encode(scope, scope.truth, labels)
    counts = passes.histogram(scope.backend, Rows(codes, codes, None, scope.keep), 0, len(labels), False)
    assert counts is not None
    *_, rarest = min(zip(counts[0].tolist(), (label in _USUAL_LABELS for label in labels), labels))
    others = [label for label in labels if label != rarest]
    row = _encoded(scope, scope.truth, others, False).first_stranger
    return f"; the rarest, {rarest!r}, is first at row {row}"

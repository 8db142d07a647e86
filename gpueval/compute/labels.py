"""Translates between a user's labels and the raw labels, the int64 values that kernels see."""

import math
from collections.abc import Sequence
from numbers import Real
from types import TracebackType

import numpy as np

from gpueval import passes
from gpueval.backends.protocol import NO_ROW, BadRows, Encoded, OtherLabels
from gpueval.columns.column import Column, Rows
from gpueval.compute.scope import Scope
from gpueval.exceptions import InputError
from gpueval.tallies.labels import TwoClasses, plain_label, show_labels, sorted_labels
from gpueval.type_names import Label, LabelLike
from gpueval.wording import Message, Option, Row

_LABELS_LISTED_IN_ERRORS = 1000
_USUAL_LABELS = (0, 1, "0", "1")


def labels_of(column: Column, raw: np.ndarray) -> list[Label]:
    """Return the label that each raw label stands for in this column."""
    if column.texts is not None:
        return [column.texts[code] for code in raw.tolist()]
    return raw.astype(
        {"b": np.bool_, "f": np.float64, "u": np.uint64, "i": np.int64}[column.type.kind]
    ).tolist()


def raw_labels(column: Column, labels: Sequence[Label | None]) -> list[int | None]:
    """Return the raw form of each label, or None for a label that the column cannot hold."""
    if column.texts is not None:
        code_of: dict[Label | None, int] = {text: code for code, text in enumerate(column.texts)}
        return [code_of.get(label) for label in labels]
    low = 0 if column.type.name == "uint64" else -(2**63)

    def raw(label: Label | None) -> int | None:
        if not isinstance(label, int | float | Real) or not low <= label < low + 2**64 or label != int(label):
            return None
        return (int(label) + 2**63) % 2**64 - 2**63

    return [raw(label) for label in labels]


def require_whole(scope: Scope, column: Column) -> None:
    """Name the row that made a kernel refuse a column of labels, if the cause is a fraction."""
    if column.type.kind == "f":
        found = passes.find_bad_rows(scope.backend, column, scope.keep, -math.inf, math.inf)
        if found.fractional != NO_ROW:
            raise InputError(
                f"{column.name} must hold class labels, but ",
                Row(found.fractional),
                " is not a whole number; scores become labels only through a threshold",
                column=column.name,
            )
        if min(found.missing, found.infinite) != NO_ROW:
            raise BadRows


def find_labels(scope: Scope, column: Column, limit: int) -> list[Label] | None:
    """Return the column's distinct labels in order, or None if there are more than `limit`."""
    raw = passes.distinct(scope.backend, column, scope.keep, limit)
    if raw is None:
        require_whole(scope, column)
        return None
    return sorted_labels(labels_of(column, raw))


def _encoded(scope: Scope, column: Column, labels: Sequence[Label], others_first: bool) -> Encoded:
    if column.texts is None and isinstance(labels, range):  # a vocabulary is too long for a loop
        raw = np.arange(len(labels))
        codes = raw + others_first
    else:
        numbered = enumerate(raw_labels(column, labels), start=1 if others_first else 0)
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


def encode(scope: Scope, column: Column, labels: Sequence[Label], others_first: bool = False) -> Column:
    """Return each row's position in `labels`, and refuse a row that has any other label.

    With `others_first`, such rows get the code 0 instead, and the positions count from 1.
    """
    encoded = _encoded(scope, column, labels, others_first)
    if encoded.first_stranger != NO_ROW and not others_first:
        known = set(labels)
        seen = find_labels(scope, column, len(labels) + _LABELS_LISTED_IN_ERRORS)
        classes, hint = Message(Option("labels", ""), f" ({show_labels(labels)})"), Message()
        if isinstance(labels, range):  # the user has not named them
            classes = Message(f"the classes of the columns (0 to {len(labels) - 1:,})")
            hint = Message("; see ", Option("labels"), " and ", Option("ignore_label"))
        raise InputError(
            f"{column.name} has labels outside ",
            classes,
            ", first at ",
            Row(encoded.first_stranger),
            f": {show_labels([label for label in seen if label not in known])}" if seen else "",
            hint,
            column=column.name,
        )
    return encoded.codes


class PositiveClass:
    """The positive class of a truth that must have two classes. It surrounds the pass that reads the truth:

        with PositiveClass(scope, pos_label) as positive:
            counts, others = passes.split(scope.backend, rows, positive.raw, key)
        classes = positive.both_classes(others, has_positive=counts.tp + counts.fn > 0)

    The pass notes the other labels that it meets, so checking for two classes needs no pass of its own.
    If it refuses a label that is a fraction, the error names that row.
    """

    def __init__(self, scope: Scope, pos_label: LabelLike | None) -> None:
        label: Label | None = plain_label(pos_label)
        if not isinstance(label, str | bytes | int | float | Real | None):
            raise InputError(Option("pos_label"), f" must be one label, not {label!r}")
        [raw] = raw_labels(scope.truth, [1 if label is None else label])
        if raw is None:  # no row can be positive, so any value that no row has will do
            taken = raw_labels(scope.truth, [_find_two_classes(scope, label).negative])
            raw = 1 if 0 in taken else 0
        self._scope, self._label = scope, label
        self.raw: int = raw

    def __enter__(self) -> "PositiveClass":
        return self

    def __exit__(
        self, _kind: type[BaseException] | None, error: BaseException | None, _trace: TracebackType | None
    ) -> None:
        if isinstance(error, BadRows):
            require_whole(self._scope, self._scope.truth)

    def both_classes(self, others: OtherLabels, has_positive: bool) -> TwoClasses:
        """Return the two classes, given the other labels that the pass met. Refuse more than two."""
        if others.low < others.high:
            _find_two_classes(self._scope, self._label)  # raises, with a list of the labels
        raw = [others.low] if others.low == others.high else []
        if has_positive:
            raw.append(self.raw)
        labels = sorted_labels(labels_of(self._scope.truth, np.array(raw, np.int64)))
        return TwoClasses.among(labels, self._label)


def _find_two_classes(scope: Scope, pos_label: Label | None) -> TwoClasses:
    name = scope.truth.name
    labels = find_labels(scope, scope.truth, _LABELS_LISTED_IN_ERRORS)
    if labels is None:
        raise InputError(
            f"scores need a truth of two classes, but {name} has over {_LABELS_LISTED_IN_ERRORS:,}",
            column=name,
        )
    if len(labels) > 2:
        raise InputError(
            f"scores need a truth of two classes, but the labels are {show_labels(labels)}",
            rarest_label(scope, labels),
            column=name,
        )
    return TwoClasses.among(labels, pos_label)


def rarest_label(scope: Scope, labels: Sequence[Label]) -> Message:
    """Return the end of a message about a truth with too many labels, which points to the rarest of them.

    The usual cause is a misspelling or a row of totals.
    """
    if not 2 < len(labels) <= _LABELS_LISTED_IN_ERRORS:
        return Message()
    codes = encode(scope, scope.truth, labels)
    counts = passes.histogram(scope.backend, Rows(codes, codes, None, scope.keep), 0, len(labels), False)
    assert counts is not None
    is_usual = (label in _USUAL_LABELS for label in labels)  # among equally rare labels, these come last
    *_, rarest = min(zip(counts[0].tolist(), is_usual, labels))
    others = [label for label in labels if label != rarest]
    row = _encoded(scope, scope.truth, others, others_first=False).first_stranger
    return Message(f"; the rarest, {rarest!r}, is first at ", Row(row))

"""Rules about class labels: their order, and which one is positive."""

from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from gpueval.exceptions import InputError

_LABELS_SHOWN = 8


def plain_label(label: Any) -> Any:
    """A Python scalar in place of a numpy one, so that labels compare and print by value."""
    return label.item() if isinstance(label, np.generic | np.ndarray) and label.size == 1 else label


def given_labels(labels: Any) -> list[Any]:
    """Check a caller's `labels=`."""
    if isinstance(labels, str | bytes) or not isinstance(labels, Iterable):
        raise InputError(f"labels must be a list of classes, not {labels!r}")
    listed = [plain_label(label) for label in (labels.tolist() if hasattr(labels, "tolist") else labels)]
    for label in listed:
        if not isinstance(label, str | bytes | Real) or label != label:
            raise InputError(f"labels must be numbers or text, but one is {label!r}")
    if len(sorted_labels(listed)) < len(listed):
        raise InputError(f"labels names a class twice: {show_labels(listed)}")
    return listed


def sorted_labels(*groups: Iterable[Any]) -> list[Any]:
    """The union by value, so that True, 1 and 1.0 are one label, of the widest of those types."""
    labels = [label for group in groups for label in group]
    if len(types := set(map(type, labels))) > 1 and types <= {bool, int, float}:
        widest = float if float in types else int
        labels = [widest(label) if abs(label) <= 2**53 else label for label in labels]
    labels = list(dict.fromkeys(labels))
    try:
        return sorted(labels)
    except TypeError:
        raise InputError(f"the labels mix text and numbers: {show_labels(labels)}") from None


def label_array(labels: Sequence[Any]) -> np.ndarray:
    array = np.array(labels)
    return array if array.tolist() == list(labels) else np.array(labels, dtype=object)


def show_labels(labels: Sequence[Any]) -> str:
    more = f" and {len(labels) - _LABELS_SHOWN:,} more" if len(labels) > _LABELS_SHOWN else ""
    return ", ".join(map(repr, labels[:_LABELS_SHOWN])) + more


def has_default_positive(labels: Sequence[Any]) -> bool:
    return len(labels) <= 2 and (set(labels) <= {0, 1} or set(labels) <= {-1, 1})


def positive_label(labels: Sequence[Any], pos_label: Any) -> Any:
    """The positive class: `pos_label`, or else 1 for {0, 1} and {-1, 1} and True for booleans."""
    if pos_label is None:
        if not has_default_positive(labels):
            raise InputError(
                f"say which class is positive with pos_label: the labels are {show_labels(labels)}"
            )
        return type(labels[0])(1) if labels else 1
    pos_label = plain_label(pos_label)
    if not isinstance(pos_label, str | bytes | Real):
        raise InputError(f"pos_label must be one label, not {pos_label!r}")
    if pos_label in labels:
        return labels[labels.index(pos_label)]
    is_text = isinstance(pos_label, str | bytes)
    could_be_the_other = not labels or (len(labels) == 1 and is_text == isinstance(labels[0], str | bytes))
    if not could_be_the_other:
        raise InputError(f"pos_label {pos_label!r} is not one of the labels: {show_labels(labels)}")
    return pos_label


class TwoClasses(NamedTuple):
    positive: Any
    negative: Any  # None while no negative row has been seen

    @classmethod
    def among(cls, labels: Sequence[Any], pos_label: Any) -> "TwoClasses":
        if len(labels) > 2:
            raise InputError(f"scores need a truth of two classes, but the labels are {show_labels(labels)}")
        positive = positive_label(labels, pos_label)
        return cls(positive, next((label for label in labels if label != positive), None))

    def joined(self, other: "TwoClasses") -> "TwoClasses":
        require_same_positive(self.positive, other.positive)
        seen = [label for label in (self.positive, self.negative, other.negative) if label is not None]
        return TwoClasses.among(sorted_labels(seen), self.positive)


def require_same_positive(ours: Any, theirs: Any) -> None:
    if ours != theirs:
        raise InputError(
            f"cannot add tallies with different positive classes: pos_label {ours!r} and {theirs!r}"
        )

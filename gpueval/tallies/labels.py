"""Rules about class labels: their order, and which one is positive."""

from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from gpueval.exceptions import InputError
from gpueval.type_names import ArrayLike, Label, LabelLike
from gpueval.wording import Option

_LABELS_SHOWN = 8


def plain_label(label: Any) -> Any:
    """Return a Python scalar for a numpy one, so that labels compare and print by value."""
    return label.item() if isinstance(label, np.generic | np.ndarray) and label.size == 1 else label


def given_labels(labels: ArrayLike | Iterable[LabelLike]) -> list[Label]:
    """Check a caller's `labels` option, and return it as a list of Python values."""
    if isinstance(labels, str | bytes) or not isinstance(labels, Iterable):
        raise InputError(Option("labels"), f" must be a list of classes, not {labels!r}")
    listed = [plain_label(label) for label in (labels.tolist() if hasattr(labels, "tolist") else labels)]
    for label in listed:
        if not isinstance(label, str | bytes | Real) or label != label:
            raise InputError(Option("labels"), f" must be numbers or text, but one is {label!r}")
    if len(sorted_labels(listed)) < len(listed):
        raise InputError(Option("labels"), f" names a class twice: {show_labels(listed)}")
    return listed


def sorted_labels(*groups: Iterable[Any]) -> list[Label]:
    """Return the sorted union of the labels. True, 1 and 1.0 are one label, of the widest of their types."""
    labels = [label for group in groups for label in group]
    if len(types := set(map(type, labels))) > 1 and types <= {bool, int, float}:
        widest = float if float in types else int
        labels = [widest(label) if abs(label) <= 2**53 else label for label in labels]
    labels = list(dict.fromkeys(labels))
    try:
        return sorted(labels)
    except TypeError:
        raise InputError(f"the labels mix text and numbers: {show_labels(labels)}") from None


def label_array(labels: Sequence[Label | None]) -> np.ndarray:
    """Return an array of the labels, of type object if no other type would keep their values."""
    array = np.array(labels)
    return array if array.tolist() == list(labels) else np.array(labels, dtype=object)


def show_labels(labels: Sequence[LabelLike | None]) -> str:
    """Return the first few labels as text for a message."""
    more = f" and {len(labels) - _LABELS_SHOWN:,} more" if len(labels) > _LABELS_SHOWN else ""
    return ", ".join(map(repr, labels[:_LABELS_SHOWN])) + more


def has_default_positive(labels: Sequence[Label | None]) -> bool:
    return len(labels) <= 2 and (set(labels) <= {0, 1} or set(labels) <= {-1, 1})


def positive_label(labels: Sequence[Label], pos_label: LabelLike | None) -> Label:
    """Return the positive class: `pos_label`, or else 1 for {0, 1} and {-1, 1}, and True for booleans."""
    if pos_label is None:
        if not has_default_positive(labels):
            raise InputError(
                "say which class is positive with ",
                Option("pos_label"),
                f": the labels are {show_labels(labels)}",
            )
        return type(labels[0])(1) if labels else 1
    positive: Label = plain_label(pos_label)
    if not isinstance(positive, str | bytes | Real):
        raise InputError(Option("pos_label"), f" must be one label, not {positive!r}")
    if positive in labels:
        return labels[labels.index(positive)]
    is_text = isinstance(positive, str | bytes)
    could_be_the_other = not labels or (len(labels) == 1 and is_text == isinstance(labels[0], str | bytes))
    if not could_be_the_other:
        raise InputError(
            Option("pos_label"), f" {positive!r} is not one of the labels: {show_labels(labels)}"
        )
    return positive


class TwoClasses(NamedTuple):
    """The labels of a binary truth."""

    positive: Label
    negative: Label | None  # None while no negative row has been seen

    @classmethod
    def among(cls, labels: Sequence[Label], pos_label: LabelLike | None) -> "TwoClasses":
        if len(labels) > 2:
            raise InputError(f"scores need a truth of two classes, but the labels are {show_labels(labels)}")
        positive = positive_label(labels, pos_label)
        return cls(positive, next((label for label in labels if label != positive), None))

    def joined(self, other: "TwoClasses") -> "TwoClasses":
        require_same_positive(self.positive, other.positive)
        seen = [label for label in (self.positive, self.negative, other.negative) if label is not None]
        return TwoClasses.among(sorted_labels(seen), self.positive)


def require_same_positive(ours: Label | None, theirs: Label | None) -> None:
    if ours != theirs:
        raise InputError(
            "cannot add tallies with different positive classes: ",
            Option("pos_label"),
            f" {ours!r} and {theirs!r}",
        )

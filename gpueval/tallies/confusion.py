"""The `Confusion` tally: classification metrics from counts per true and predicted class."""

from typing import Any

import numpy as np

from gpueval.archive import State
from gpueval.columns.arrays import as_column
from gpueval.exceptions import InputError
from gpueval.formulas import count_ratios
from gpueval.formulas.count_ratios import Counts, Fraction
from gpueval.formulas.elementwise import (
    Measurement,
    also_explained_where,
    quotient,
    ratio,
    root,
    undefined_where,
    worded,
)
from gpueval.formulas.quotients import Quotients
from gpueval.formulas.registry import (
    NO_ROWS,
    NON_NEGATIVE,
    SIGNED_UNIT,
    UNIT,
    Direction,
    Metric,
    Range,
    metric,
)
from gpueval.lazy import cached_property
from gpueval.tallies.class_counts import ClassCounts
from gpueval.tallies.labels import (
    TwoClasses,
    given_labels,
    has_default_positive,
    label_array,
    plain_label,
    positive_label,
    require_same_positive,
    show_labels,
    sorted_labels,
)
from gpueval.tallies.tally import Origin, Tally, read_only, unit_scale


def _of_positive_class(fraction: Fraction, direction: Direction = "higher", bounds: Range = UNIT) -> Metric:
    return Metric(lambda tally: tally._positive_fraction(fraction), direction, bounds, of_positive=True)


def _averages(fraction: Fraction) -> tuple[Metric, Metric, Metric]:
    """The macro, micro and weighted averages over the classes."""
    return (
        Metric(lambda tally: tally._class_mean(fraction, by_support=False), "higher", UNIT),
        Metric(lambda tally: tally._pooled_fraction(fraction), "higher", UNIT),
        Metric(lambda tally: tally._class_mean(fraction, by_support=True), "higher", UNIT),
    )


class Confusion(Tally):
    """Counts of true against predicted classes, as `confusion` returns them.

    `tp`, `precision` and their like describe the positive class against all the others.
    """

    # With cells by segment, each metric is an array with the value of each segment's rows.

    def __init__(self, cells: ClassCounts, labels: list[Any], pos_label: Any, origin: Origin) -> None:
        # A label of None is the negative class of a two-class tally that has not met it by name.
        self._cells, self._labels, self._origin = cells, labels, origin
        named = [label for label in labels if label is not None]
        self._pos_label = None if pos_label is None else positive_label(named, pos_label)

    @classmethod
    def from_matrix(cls, matrix: Any, labels: Any = None, *, pos_label: Any = None) -> "Confusion":
        """The tally of a square table: rows true, columns predicted, labels 0, 1, ... by default."""
        column = as_column(matrix, "matrix", matrix=True).require_numbers().on_host()
        if len(column) != column.width:
            raise InputError(f"matrix must be square, but has {len(column)} rows and {column.width} columns")
        is_weighted = column.type.kind == "f"
        counts = column.values.astype(np.float64 if is_weighted else np.int64, order="C").reshape(
            len(column), -1
        )
        if column.nulls is not None or not (np.isfinite(counts) & (counts >= 0)).all():
            raise InputError("matrix must hold counts, none of them negative, missing or infinite")
        names = list(range(len(counts))) if labels is None else given_labels(labels)
        if len(names) != len(counts):
            raise InputError(f"matrix has {len(counts)} classes, but labels has {len(names)}")
        return cls(ClassCounts.of_matrix(counts), names, pos_label, Origin("cpu", round(counts.sum().item())))

    @classmethod
    def _of_two_classes(
        cls, counts: Counts, classes: TwoClasses, origin: Origin, order: list[Any] | None = None
    ) -> "Confusion":
        matrix = np.array([[counts.tn, counts.fp], [counts.fn, counts.tp]])
        labels = [classes.negative, classes.positive]
        if classes.negative is not None and labels != (order or sorted(labels)):
            matrix, labels = matrix[::-1, ::-1].copy(), labels[::-1]
        return cls(ClassCounts.of_matrix(matrix), labels, classes.positive, origin)

    @property
    def labels(self) -> np.ndarray:
        """The classes, in the order of the matrix."""
        unnamed = type(self._pos_label)(0) if self._pos_label == 1 else None
        return label_array([unnamed if label is None else label for label in self._labels])

    @property
    def matrix(self) -> np.ndarray:
        """Rows are true classes, columns predicted ones. Integers, or floats when weighted."""
        assert self._cells.matrix is not None, "tallies without a matrix are not handed out"
        return read_only(self._cells.matrix)

    def for_class(self, label: Any) -> "Confusion":
        """The two-class tally of this class against all the others."""
        label, labels = plain_label(label), self.labels.tolist()
        if label not in labels:
            raise InputError(f"{label!r} is not one of the labels: {show_labels(labels)}")
        index = labels.index(label)
        other = self._labels[1 - index] if len(labels) == 2 and label is not None else None
        counts = Counts(*(values[index] for values in self._per_class))
        return Confusion._of_two_classes(counts, TwoClasses(labels[index], other), self._origin)

    def _joined(self, other: "Confusion", origin: Origin) -> "Confusion":
        positives = [tally._known_positive() for tally in (self, other)]
        pos_label = other._pos_label if self._pos_label is None else self._pos_label
        if pos_label is not None and None not in positives:
            require_same_positive(*positives)
        ours, theirs = (
            _name_negative(self._labels, other._labels),
            _name_negative(other._labels, self._labels),
        )
        if None in ours or None in theirs:
            labels = [None, pos_label]
        else:
            labels = _united_order([self._labels, other._labels], sorted_labels(ours, theirs))
        position = {label: index for index, label in enumerate(labels)}
        left = self._cells.spread([position[label] for label in ours], len(labels))
        right = other._cells.spread([position[label] for label in theirs], len(labels))
        return Confusion(left.joined(right), labels, pos_label, origin)

    def plot(self, *, ax: Any = None, label: str | None = None) -> Any:
        """The matrix, with counts and their shares of each true class. Returns the matplotlib axes."""
        from gpueval.plots.charts import plot_confusion

        return plot_confusion(self, ax, label)

    def _state(self) -> State:
        return {"labels": self._labels, "pos_label": self._pos_label} | self._cells._asdict()

    def _known_positive(self) -> Any:
        if self._pos_label is None and self._labels and has_default_positive(self._labels):
            return 1
        return self._pos_label

    @cached_property
    def _per_class(self) -> Counts:
        return self._cells.per_class()

    @cached_property
    def _terms(self) -> Counts:
        """The per-class counts in a form whose products cannot overflow."""
        if self._cells.margins.dtype.kind == "i":
            return Counts(*(values.astype(object) for values in self._per_class))
        scale = unit_scale(self._cells.margins.max(axis=(0, -1), initial=0)[..., None])
        return Counts(*(values * scale for values in self._per_class))

    def _of_positive(self, per_class: Counts) -> Counts:
        positive = positive_label(self._labels, None) if self._pos_label is None else self._pos_label
        if positive in self._labels:
            index = self._labels.index(positive)
            return Counts(*(values.T[index] for values in per_class))
        total = per_class.tp.sum(axis=-1)  # at most one class, so every row is on the diagonal
        return Counts(total * 0, total * 0, total * 0, total)

    def _positive_fraction(self, fraction: Fraction) -> Measurement:
        return ratio(*fraction.terms(*self._of_positive(self._terms)), fraction.undefined_when)

    def _pooled_fraction(self, fraction: Fraction) -> Measurement:
        pooled = ((values * self._occurs).sum(axis=-1) for values in self._terms)
        return ratio(*fraction.terms(*pooled), fraction.undefined_when)

    def _class_mean(self, fraction: Fraction, by_support: bool) -> Measurement:
        support = self._terms.tp + self._terms.fn
        shares = support if by_support else self._occurs
        numerators, denominators = fraction.terms(*self._terms)
        mean = ratio((quotient(numerators, denominators) * shares).sum(axis=-1), shares.sum(axis=-1), NO_ROWS)
        mean = self._noting_classes(
            (denominators == 0) * shares, "counted as 0", fraction.undefined_when, mean
        )
        if not by_support:  # a class with no rows has no weight there anyway
            mean = self._noting_classes(1 - shares, "left out", "no row has it or is predicted to", mean)
        return undefined_where(support.sum(axis=-1) == 0, NO_ROWS, mean)

    @cached_property
    def _occurs(self) -> Any:
        """1 for each class that is in the truth or in the predictions. An average counts only those."""
        tp, fp, fn, _ = self._terms
        return 1 - (tp + fp + fn == 0)

    def _noting_classes(self, chosen: Any, treatment: str, reason: str, mean: Measurement) -> Measurement:
        return noting_classes(self.labels, chosen != 0, treatment, reason, mean) if chosen.any() else mean

    @property
    def tp(self) -> int | float:
        """Positive rows predicted positive."""
        return self._of_positive(self._per_class).tp.item()

    @property
    def fp(self) -> int | float:
        """Negative rows predicted positive: type I errors."""
        return self._of_positive(self._per_class).fp.item()

    @property
    def fn(self) -> int | float:
        """Positive rows predicted negative: type II errors."""
        return self._of_positive(self._per_class).fn.item()

    @property
    def tn(self) -> int | float:
        """Negative rows predicted negative."""
        return self._of_positive(self._per_class).tn.item()

    @metric("higher", UNIT)
    def accuracy(self) -> Measurement:
        """The share of rows predicted correctly."""
        right, wrong = self._terms.tp.sum(axis=-1), self._terms.fn.sum(axis=-1)
        return ratio(right, right + wrong, NO_ROWS)

    @metric("lower", UNIT)
    def error_rate(self) -> Measurement:
        """The share of rows predicted wrongly."""
        right, wrong = self._terms.tp.sum(axis=-1), self._terms.fn.sum(axis=-1)
        return ratio(wrong, right + wrong, NO_ROWS)

    @metric("higher", UNIT)
    def balanced_accuracy(self) -> Measurement:
        """The mean recall of the classes that occur in the truth."""
        found, support = count_ratios.RECALL.terms(*self._terms)
        return ratio(quotient(found, support).sum(axis=-1), (1 - (support == 0)).sum(axis=-1), NO_ROWS)

    @metric("none", UNIT)
    def majority_baseline(self) -> Measurement:
        """The accuracy of always predicting the largest class."""
        support = self._terms.tp + self._terms.fn
        return ratio(support.max(axis=-1, initial=0), support.sum(axis=-1), NO_ROWS)

    @metric("higher", SIGNED_UNIT)
    def mcc(self) -> Measurement:
        """Matthews' correlation between the true and the predicted classes."""
        tp, fp, fn, tn = self._terms
        variances = ((tp + fp) * (fn + tn)).sum(axis=-1) * ((tp + fn) * (fp + tn)).sum(axis=-1)
        reason = "the truth or the predictions have one class"
        return ratio((tp * tn - fp * fn).sum(axis=-1), root(variances), reason)

    @metric("higher", SIGNED_UNIT)
    def kappa(self) -> Measurement:
        """Cohen's agreement beyond chance."""
        tp, fp, fn, tn = self._terms
        reason = "the truth and the predictions are all the same class"
        return ratio((tp * tn - fp * fn).sum(axis=-1), ((tp + fp) * (fp + tn)).sum(axis=-1), reason)

    precision = _of_positive_class(count_ratios.PRECISION)
    recall = _of_positive_class(count_ratios.RECALL)
    sensitivity = _of_positive_class(count_ratios.RECALL)
    specificity = _of_positive_class(count_ratios.SPECIFICITY)
    npv = _of_positive_class(count_ratios.NPV)
    fpr = _of_positive_class(count_ratios.FPR, "lower")
    fnr = _of_positive_class(count_ratios.FNR, "lower")
    f1 = _of_positive_class(count_ratios.F1)
    jaccard = _of_positive_class(count_ratios.JACCARD)
    youden = _of_positive_class(count_ratios.YOUDEN, bounds=SIGNED_UNIT)
    lift = _of_positive_class(count_ratios.LIFT, bounds=NON_NEGATIVE)
    predicted_positive_rate = _of_positive_class(count_ratios.PREDICTED_POSITIVE_RATE, "none")

    @metric("higher", UNIT, parameter="beta", of_positive=True)
    def fbeta(self, beta: float) -> Measurement:
        """The F score in which recall counts `beta` times as much as precision."""
        return self._positive_fraction(count_ratios.fbeta(beta))

    precision_macro, precision_micro, precision_weighted = _averages(count_ratios.PRECISION)
    recall_macro, recall_micro, recall_weighted = _averages(count_ratios.RECALL)
    specificity_macro, specificity_micro, specificity_weighted = _averages(count_ratios.SPECIFICITY)
    f1_macro, f1_micro, f1_weighted = _averages(count_ratios.F1)
    jaccard_macro, jaccard_micro, jaccard_weighted = _averages(count_ratios.JACCARD)


class TracedConfusion(Confusion):
    """Two classes whose counts are `Quotients`, so that each metric's formula gives one."""

    def __init__(self, counts: Counts) -> None:
        self._labels, self._pos_label = [0, 1], 1
        self._terms = Counts(*map(Quotients.of, reversed(counts), counts))

    def _noting_classes(self, chosen: Any, treatment: str, reason: str, mean: Measurement) -> Measurement:
        return mean


def noting_classes(
    labels: np.ndarray, chosen: np.ndarray, treatment: str, reason: str, mean: Measurement
) -> Measurement:
    """Adds to a mean's reason what was done with some of its classes. By segment, it names the first."""

    def sentence(count: int, named: str) -> str:
        subject = f"class {named} is" if count == 1 else f"{count:,} classes ({named}) are"
        return f"{subject} {treatment}, where {reason}"

    def of_segment(key: int) -> str:
        count, first = divmod(key, len(labels))
        return sentence(count, repr(labels.item(first)) + " and others" * (count > 1))

    if chosen.ndim == 1:
        note = sentence(int(chosen.sum()), show_labels(labels[chosen].tolist()))
    else:
        note = worded(of_segment, chosen.sum(axis=1) * len(labels) + chosen.argmax(axis=1))
    return also_explained_where(chosen.any(axis=-1), note, mean)


def _name_negative(labels: list[Any], others: list[Any]) -> list[Any]:
    """Give an unnamed negative class the name that the other tally knows it by."""
    if None not in labels:
        return labels
    names = [label for label in others if label is not None and label not in labels]
    if len(names) > 1:
        raise InputError(f"cannot add a two-class tally to one with the classes {show_labels(others)}")
    return [names[0] if names and label is None else label for label in labels]


def _united_order(orders: list[list[Any]], united: list[Any]) -> list[Any]:
    """An order that a caller chose is kept if it covers all the labels; otherwise they are sorted."""
    return next((order for order in orders if order != united and set(order) == set(united)), united)

"""The `Confusion` tally: classification metrics from counts per true and predicted class."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gpueval.archive import State
from gpueval.columns.arrays import as_column
from gpueval.exceptions import InputError
from gpueval.formulas import count_ratios
from gpueval.formulas.count_ratios import Counts, Fraction
from gpueval.formulas.display import shown_value
from gpueval.formulas.elementwise import (
    Measurement,
    Reason,
    also_explained_where,
    quotient,
    ratio,
    root,
    undefined_where,
    worded,
)
from gpueval.formulas.expressions import Expression
from gpueval.formulas.quotients import Quotients
from gpueval.formulas.registry import (
    NO_ROWS,
    NON_NEGATIVE,
    SIGNED_UNIT,
    UNIT,
    BuiltinMetric,
    metric,
)
from gpueval.lazy import cached_property
from gpueval.plots.charts import plot_confusion
from gpueval.plots.grids import Grid, as_html, as_plain
from gpueval.tallies.class_counts import ClassCounts
from gpueval.tallies.confusion_tables import MOST_LISTED_CLASSES, RATES, class_grid, matrix_grid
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
from gpueval.type_names import ArrayLike, Label, LabelLike
from gpueval.wording import Option, plural

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _averages(
    fraction: Fraction, name: str, formula: str
) -> tuple[BuiltinMetric[float], BuiltinMetric[float], BuiltinMetric[float]]:
    """Return the macro, micro and weighted averages of a fraction over the classes, with their docstrings."""

    def macro(tally: "Confusion") -> Measurement:
        return tally._class_mean(fraction, by_support=False)

    def micro(tally: "Confusion") -> Measurement:
        return tally._pooled_fraction(fraction)

    def weighted(tally: "Confusion") -> Measurement:
        return tally._class_mean(fraction, by_support=True)

    macro.__doc__ = (
        f"The plain mean of each class's {name} against the rest, which is {formula}.\n\n"
        "A class that is in neither the truth nor the predictions is left out. Any other class whose value\n"
        "is undefined counts as 0. A warning names the classes of either kind."
    )
    micro.__doc__ = f"The pooled {name}: {formula}, where each count is summed over the classes."
    weighted.__doc__ = (
        f"The mean of each class's {name} against the rest, {formula}, weighted by its true rows.\n\n"
        "A class whose value is undefined counts as 0, and a warning names it."
    )
    declare = metric("higher", UNIT)
    return declare(macro), declare(micro), declare(weighted)


class Confusion(Tally):
    """The counts of true against predicted classes, as `confusion` returns them.

    Each metric is an attribute that gives a float, or a method if it takes a parameter. `tp`, `precision`
    and their like describe the positive class against all the others. That class is `pos_label`, which may be
    left out for the labels {0, 1} and {-1, 1} and for booleans; `for_class` picks any other. With weights,
    every count is a sum of weights. A metric that is undefined is NaN, and reading it gives an
    `UndefinedMetricWarning` with the reason. `a + b` returns the tally of the rows of both, and unites their
    labels by value. `print` shows the matrix and a table of the classes, and so does a notebook.

    >>> tally = confusion([0, 0, 1, 1], [0, 0, 0, 1])
    >>> tally.matrix.tolist()
    [[2, 0], [1, 1]]
    >>> tally.accuracy, tally.precision, tally.recall
    (0.75, 1.0, 0.5)
    """

    _no_answer: Label | None = None  # an earlier pickle has none

    def __init__(
        self,
        cells: ClassCounts,
        labels: Sequence[Label | None],
        pos_label: LabelLike | None,
        origin: Origin,
        no_answer: Label | None = None,
    ) -> None:
        # With counts by segment, each metric is an array with a value per segment.
        self._cells = cells
        # A label of None is the negative class of a two-class tally that has not met it by name.
        self._labels = labels
        self._no_answer = no_answer  # a label that is always wrong, and is no class in a macro average
        self._origin = origin
        self._pos_label = None if pos_label is None else positive_label(_named(labels), pos_label)

    @classmethod
    def from_matrix(
        cls,
        matrix: ArrayLike,
        labels: ArrayLike | Iterable[LabelLike] | None = None,
        *,
        pos_label: LabelLike | None = None,
    ) -> "Confusion":
        """Return the `Confusion` of a table of counts that you already have.

        Args:
            matrix: A square table whose rows are the true classes and whose columns are the predicted ones.
                Floats are taken as sums of weights. No count may be negative, missing or infinite.
            labels: The classes, in the order of the table. The default is 0, 1, 2 and so on.
            pos_label: The positive class. It may be left out for {0, 1}, {-1, 1} and booleans.

        >>> Confusion.from_matrix([[8, 2], [1, 9]], ["ham", "spam"], pos_label="spam").recall
        0.9
        """
        column = as_column(matrix, "matrix", matrix=True).require_numbers().on_host()
        if len(column) != column.width:
            raise InputError(
                f"matrix must be square, but has {len(column)} rows and {column.width} columns",
                column="matrix",
            )
        count_type = np.float64 if column.type.kind == "f" else np.int64
        counts = column.values.astype(count_type, order="C").reshape(len(column), -1)
        if column.nulls is not None or not (np.isfinite(counts) & (counts >= 0)).all():
            raise InputError(
                "matrix must hold counts, none of them negative, missing or infinite", column="matrix"
            )
        names = list(range(len(counts))) if labels is None else given_labels(labels)
        if len(names) != len(counts):
            raise InputError(
                f"matrix has {len(counts)} classes, but ",
                Option("labels"),
                f" has {len(names)}",
                column="matrix",
            )
        return cls(ClassCounts.of_matrix(counts), names, pos_label, Origin("cpu", round(counts.sum().item())))

    @classmethod
    def _of_two_classes(
        cls, counts: Counts, classes: TwoClasses, origin: Origin, order: Sequence[Label] | None = None
    ) -> "Confusion":
        """Return the tally of four counts. Its classes are in this order, or else sorted."""
        matrix = np.array([[counts.tn, counts.fp], [counts.fn, counts.tp]])
        labels = [classes.negative, classes.positive]
        if classes.negative is not None and labels != (order or sorted(_named(labels))):
            matrix, labels = matrix[::-1, ::-1].copy(), labels[::-1]
        return cls(ClassCounts.of_matrix(matrix), labels, classes.positive, origin)

    @property
    def labels(self) -> np.ndarray:
        """An array of the classes, in the order of the matrix.

        An unnamed negative class, such as the rest in `for_class`, is None, or 0 if the positive class is 1.
        """
        positive = self._pos_label
        unnamed = type(positive)(0) if positive is not None and positive == 1 else None
        return label_array([unnamed if label is None else label for label in self._labels])

    @property
    def matrix(self) -> np.ndarray:
        """The confusion matrix, as a read-only array of integers, or of floats if the rows are weighted.

        Its rows are the true classes and its columns the predicted ones, both in the order of `labels`.
        """
        assert self._cells.matrix is not None, "tallies without a matrix are not handed out"
        return read_only(self._cells.matrix)

    def for_class(self, label: LabelLike | None) -> "Confusion":
        """Return the two-class `Confusion` of one class against all the others.

        Args:
            label: The class that becomes the positive one. It must be one of `labels`.

        >>> confusion(["a", "b", "b", "c"], ["a", "b", "c", "c"]).for_class("b").recall
        0.5
        """
        label = plain_label(label)
        labels = self.labels.tolist()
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
        ours = _name_negative(self._labels, other._labels)
        theirs = _name_negative(other._labels, self._labels)
        labels: Sequence[Label | None]
        if None in ours or None in theirs:
            labels = [None, pos_label]
        else:
            labels = _united_order([self._labels, other._labels], sorted_labels(ours, theirs))
        position = {label: index for index, label in enumerate(labels)}
        left = self._cells.spread([position[label] for label in ours], len(labels))
        right = other._cells.spread([position[label] for label in theirs], len(labels))
        return Confusion(left.joined(right), labels, pos_label, origin)

    def plot(self, *, ax: "Axes | None" = None, label: str | None = None) -> "Axes":
        """Draw the matrix, shaded by each cell's share of its true class. This needs the `plot` extra.

        Counts and shares are written out for up to 10 classes, and labels for up to 30. More than 2,000
        classes are refused.

        Args:
            ax: The matplotlib axes to draw on. By default, a new figure is made.
            label: The model's name, for the title.

        Returns:
            The matplotlib axes.
        """
        return plot_confusion(self.matrix, self.labels.tolist(), ax, label)

    def to_records(self) -> list[dict[str, Any]]:
        """Return a dict for each class against the rest, in the order of `labels`.

        Its fields are `label`, `support` (the class's true rows), `tp`, `fp`, `fn`, `tn`, `precision`,
        `recall`, `specificity` and `f1`. A rate that is undefined is NaN.

        >>> record = confusion(["a", "b", "b"], ["a", "a", "b"]).to_records()[1]
        >>> record["label"], record["support"], record["precision"], record["recall"]
        ('b', 2, 1.0, 0.5)
        """
        counts = self._per_class
        fields = {"label": self.labels, "support": counts.tp + counts.fn} | counts._asdict()
        for rate in RATES:
            above, below = getattr(count_ratios, rate.upper()).terms(*self._terms)
            fields[rate] = np.asarray(ratio(above, below, None).value, float)
        return [dict(zip(fields, values)) for values in zip(*(field.tolist() for field in fields.values()))]

    def _grids(self, complete: bool = False) -> tuple[Grid, Grid]:
        """Return the tables of the matrix and of the classes. The second is shortened unless `complete`."""
        classes = class_grid(self.to_records(), None if complete else MOST_LISTED_CLASSES)
        accuracy = shown_value("accuracy", float(Confusion.accuracy.measure(self).value))
        classes.footnotes.insert(0, f"{plural(self.rows, 'row')}. The accuracy is {accuracy}.")
        return matrix_grid(self.matrix, self.labels.tolist()), classes

    def __str__(self) -> str:
        return "\n\n".join(as_plain(grid).rstrip() for grid in self._grids())

    def _repr_html_(self) -> str:
        return "".join(map(as_html, self._grids()))

    def _state(self) -> State:
        return {"labels": self._labels, "pos_label": self._pos_label} | self._cells._asdict()

    def _known_positive(self) -> Label | None:
        if self._pos_label is None and self._labels and has_default_positive(self._labels):
            return 1
        return self._pos_label

    @cached_property
    def _per_class(self) -> Counts[np.ndarray]:
        return self._cells.per_class()

    @cached_property
    def _terms(self) -> Counts:
        """The per-class counts in a form whose products cannot overflow."""
        if self._cells.margins.dtype.kind == "i":
            return Counts(*(values.astype(object) for values in self._per_class))
        scale = unit_scale(self._cells.margins.max(axis=(0, -1), initial=0)[..., None])
        return Counts(*(values * scale for values in self._per_class))

    def _of_positive(self, per_class: Counts) -> Counts:
        """Pick the positive class's counts from those of every class."""
        positive = positive_label(_named(self._labels), None) if self._pos_label is None else self._pos_label
        if positive in self._labels:
            index = self._labels.index(positive)
            return Counts(*(values.T[index] for values in per_class))
        total = per_class.tp.sum(axis=-1)  # at most one class, so every row is on the diagonal
        return Counts(total * 0, total * 0, total * 0, total)

    def _positive_fraction(self, fraction: Fraction) -> Measurement:
        return ratio(*fraction.terms(*self._of_positive(self._terms)), fraction.undefined_when)

    def _pooled_fraction(self, fraction: Fraction) -> Measurement:
        tp, fp, fn, tn = self._terms
        if self._no_answer is not None:  # it pools as a wrong answer does, whose fp takes the place of a tn
            tn = self._of_real_classes(tn + fp) - fp
        pooled = ((values * self._occurs).sum(axis=-1) for values in (tp, fp, fn, tn))
        return ratio(*fraction.terms(*pooled), fraction.undefined_when)

    def _class_mean(self, fraction: Fraction, by_support: bool) -> Measurement:
        support = self._terms.tp + self._terms.fn
        shares = support if by_support else self._of_real_classes(self._occurs)
        numerators, denominators = fraction.terms(*self._terms)
        mean = ratio((quotient(numerators, denominators) * shares).sum(axis=-1), shares.sum(axis=-1), NO_ROWS)
        mean = self._noting_classes(
            (denominators == 0) * shares, "counted as 0", fraction.undefined_when, mean
        )
        if not by_support:  # a class with no rows has no weight there anyway
            mean = self._noting_absent(mean)
        return undefined_where(support.sum(axis=-1) == 0, NO_ROWS, mean)

    def _noting_absent(self, mean: Measurement) -> Measurement:
        absent = self._of_real_classes(1 - self._occurs)
        return self._noting_classes(absent, "left out", "no row has it or is predicted to", mean)

    def _of_real_classes(self, per_class: np.ndarray) -> np.ndarray:
        """Return the values with 0 for the label that stands for no answer."""
        return per_class if self._no_answer is None else per_class * (self.labels != self._no_answer)

    @cached_property
    def _occurs(self) -> np.ndarray:
        """1 for each class in the truth or the predictions, and else 0. Averages count only the former."""
        tp, fp, fn, _ = self._terms
        return 1 - (tp + fp + fn == 0)

    def _noting_classes(
        self, chosen: np.ndarray, treatment: str, reason: str, mean: Measurement
    ) -> Measurement:
        return noting_classes(self.labels, chosen != 0, treatment, reason, mean) if chosen.any() else mean

    @property
    def tp(self) -> int | float:
        """The true positives: the number, or the weight, of positive rows that are predicted positive."""
        return self._of_positive(self._per_class).tp.item()

    @property
    def fp(self) -> int | float:
        """The false positives (type I errors): the number, or weight, of negatives predicted positive."""
        return self._of_positive(self._per_class).fp.item()

    @property
    def fn(self) -> int | float:
        """The false negatives (type II errors): the number, or weight, of positives predicted negative."""
        return self._of_positive(self._per_class).fn.item()

    @property
    def tn(self) -> int | float:
        """The true negatives: the number, or the weight, of negative rows that are predicted negative."""
        return self._of_positive(self._per_class).tn.item()

    @metric("higher", UNIT)
    def accuracy(self) -> Measurement:
        """The share of rows that are predicted correctly: Σ TP over the classes / all rows."""
        right, wrong = self._terms.tp.sum(axis=-1), self._terms.fn.sum(axis=-1)
        return ratio(right, right + wrong, NO_ROWS)

    @metric("lower", UNIT)
    def error_rate(self) -> Measurement:
        """The share of rows that are predicted wrongly: 1 - accuracy."""
        right, wrong = self._terms.tp.sum(axis=-1), self._terms.fn.sum(axis=-1)
        return ratio(wrong, right + wrong, NO_ROWS)

    @metric("higher", UNIT)
    def balanced_accuracy(self) -> Measurement:
        """The plain mean of the recall, TP / (TP + FN), of each class that occurs in the truth."""
        found, support = count_ratios.RECALL.terms(*self._terms)
        return ratio(quotient(found, support).sum(axis=-1), (1 - (support == 0)).sum(axis=-1), NO_ROWS)

    @metric("none", UNIT)
    def majority_baseline(self) -> Measurement:
        """The accuracy of always predicting the largest class: the rows of that class / all rows."""
        support = self._terms.tp + self._terms.fn
        return ratio(support.max(axis=-1, initial=0), support.sum(axis=-1), NO_ROWS)

    @metric("higher", SIGNED_UNIT)
    def mcc(self) -> Measurement:
        """Matthews' correlation between the true and the predicted classes, from -1 to 1.

        It is Σ (TP TN - FP FN) / √(Σ (TP + FP)(TN + FN) · Σ (TP + FN)(TN + FP)), with sums over the classes.
        It is NaN if the truth or the predictions have only one class.
        """
        tp, fp, fn, tn = self._terms
        variances = ((tp + fp) * (fn + tn)).sum(axis=-1) * ((tp + fn) * (fp + tn)).sum(axis=-1)
        reason = "the truth or the predictions have one class"
        return ratio((tp * tn - fp * fn).sum(axis=-1), root(variances), reason)

    @metric("higher", SIGNED_UNIT)
    def kappa(self) -> Measurement:
        """Cohen's kappa: (accuracy - chance) / (1 - chance), from -1 to 1.

        Chance is the accuracy of independent guesses with the same shares of the classes. The value is NaN
        if the truth and the predictions are all the same class.
        """
        tp, fp, fn, tn = self._terms
        reason = "the truth and the predictions are all the same class"
        return ratio((tp * tn - fp * fn).sum(axis=-1), ((tp + fp) * (fp + tn)).sum(axis=-1), reason)

    @metric("higher", UNIT, of_positive=True)
    def precision(self) -> Measurement:
        """The share of predicted positives that are positive: TP / (TP + FP).

        It is NaN if no row is predicted positive.
        """
        return self._positive_fraction(count_ratios.PRECISION)

    @metric("higher", UNIT, of_positive=True)
    def recall(self) -> Measurement:
        """The share of positives that are predicted positive: TP / (TP + FN).

        It is NaN if no row is positive.
        """
        return self._positive_fraction(count_ratios.RECALL)

    @metric("higher", UNIT, of_positive=True)
    def sensitivity(self) -> Measurement:
        """The same value as `recall`: TP / (TP + FN).

        It is NaN if no row is positive.
        """
        return self._positive_fraction(count_ratios.RECALL)

    @metric("higher", UNIT, of_positive=True)
    def specificity(self) -> Measurement:
        """The share of negatives that are predicted negative: TN / (TN + FP).

        It is NaN if no row is negative.
        """
        return self._positive_fraction(count_ratios.SPECIFICITY)

    @metric("higher", UNIT, of_positive=True)
    def npv(self) -> Measurement:
        """The negative predictive value: TN / (TN + FN).

        It is the share of predicted negatives that are negative, and is NaN if there are none.
        """
        return self._positive_fraction(count_ratios.NPV)

    @metric("lower", UNIT, of_positive=True)
    def fpr(self) -> Measurement:
        """The false positive rate: FP / (FP + TN). Lower is better.

        It is NaN if no row is negative.
        """
        return self._positive_fraction(count_ratios.FPR)

    @metric("lower", UNIT, of_positive=True)
    def fnr(self) -> Measurement:
        """The false negative rate: FN / (FN + TP). Lower is better.

        It is NaN if no row is positive.
        """
        return self._positive_fraction(count_ratios.FNR)

    @metric("higher", UNIT, of_positive=True)
    def f1(self) -> Measurement:
        """The harmonic mean of precision and recall: 2 TP / (2 TP + FP + FN).

        It is NaN if no row is positive or predicted positive.
        """
        return self._positive_fraction(count_ratios.F1)

    @metric("higher", UNIT, of_positive=True)
    def jaccard(self) -> Measurement:
        """The intersection over the union of true and predicted positives: TP / (TP + FP + FN).

        It is NaN if no row is positive or predicted positive.
        """
        return self._positive_fraction(count_ratios.JACCARD)

    @metric("higher", SIGNED_UNIT, of_positive=True)
    def youden(self) -> Measurement:
        """Youden's J statistic: recall - fpr, from -1 to 1.

        It is NaN if the truth has only one class.
        """
        return self._positive_fraction(count_ratios.YOUDEN)

    @metric("higher", NON_NEGATIVE, of_positive=True)
    def lift(self) -> Measurement:
        """How many times better than chance a positive prediction is: precision / the share of positives.

        It is NaN if no row is positive, or if none is predicted positive.
        """
        return self._positive_fraction(count_ratios.LIFT)

    @metric("none", UNIT, of_positive=True)
    def predicted_positive_rate(self) -> Measurement:
        """The share of rows that are predicted positive: (TP + FP) / all rows.

        No value is better than another, so a threshold search can bound it but not optimise it.
        """
        return self._positive_fraction(count_ratios.PREDICTED_POSITIVE_RATE)

    @metric("higher", UNIT, parameter="beta", of_positive=True)
    def fbeta(self, beta: float) -> Measurement:
        """Return the F score (1 + β²) TP / ((1 + β²) TP + β² FN + FP).

        It is NaN if no row is positive or predicted positive.

        Args:
            beta: How many times as much recall counts as precision. 0 gives precision, and `inf` recall.
        """
        return self._positive_fraction(count_ratios.fbeta(beta))

    precision_macro, precision_micro, precision_weighted = _averages(
        count_ratios.PRECISION, "precision", "TP / (TP + FP)"
    )
    recall_macro, recall_micro, recall_weighted = _averages(count_ratios.RECALL, "recall", "TP / (TP + FN)")
    specificity_macro, specificity_micro, specificity_weighted = _averages(
        count_ratios.SPECIFICITY, "specificity", "TN / (TN + FP)"
    )
    f1_macro, f1_micro, f1_weighted = _averages(count_ratios.F1, "F1", "2 TP / (2 TP + FP + FN)")
    jaccard_macro, jaccard_micro, jaccard_weighted = _averages(
        count_ratios.JACCARD, "Jaccard index", "TP / (TP + FP + FN)"
    )


class TracedConfusion(Confusion):
    """A two-class tally whose counts are `Quotients`. Running a metric on it traces the metric's formula."""

    def __init__(self, counts: Counts[Expression]) -> None:
        self._labels, self._pos_label = [0, 1], 1
        # The negative class's tp, fp, fn and tn are the positive class's in reverse.
        self._terms = Counts(*map(Quotients.of, reversed(counts), counts))

    def _noting_classes(
        self, chosen: np.ndarray, treatment: str, reason: str, mean: Measurement
    ) -> Measurement:
        return mean


def noting_classes(
    labels: np.ndarray, chosen: np.ndarray, treatment: str, reason: str, mean: Measurement
) -> Measurement:
    """Add to a mean's reason what was done with the chosen classes. By segment, only the first is named."""

    def sentence(count: int, named: str) -> str:
        subject = f"class {named} is" if count == 1 else f"{count:,} classes ({named}) are"
        return f"{subject} {treatment}, where {reason}"

    def of_segment(key: int) -> str:
        count, first = divmod(key, len(labels))
        named = repr(labels.item(first))
        return sentence(count, f"{named} and others" if count > 1 else named)

    note: Reason
    if chosen.ndim == 1:
        note = sentence(int(chosen.sum()), show_labels(labels[chosen].tolist()))
    else:
        note = worded(of_segment, chosen.sum(axis=1) * len(labels) + chosen.argmax(axis=1))
    return also_explained_where(chosen.any(axis=-1), note, mean)


def _named(labels: Sequence[Label | None]) -> list[Label]:
    return [label for label in labels if label is not None]


def _name_negative(labels: Sequence[Label | None], others: Sequence[Label | None]) -> Sequence[Label | None]:
    """Give an unnamed negative class the name that the other tally knows it by."""
    if None not in labels:
        return labels
    names = [label for label in others if label is not None and label not in labels]
    if len(names) > 1:
        raise InputError(f"cannot add a two-class tally to one with the classes {show_labels(others)}")
    return [names[0] if names and label is None else label for label in labels]


def _united_order(orders: list[Sequence[Label | None]], united: list[Label]) -> Sequence[Label | None]:
    """Return an order that a caller chose if it covers all the labels, and otherwise the sorted labels."""
    return next((order for order in orders if order != united and set(order) == set(united)), united)

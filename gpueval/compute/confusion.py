"""`confusion`, which counts predicted labels, or scores at a threshold, against the true labels."""

from collections.abc import Iterable, Sequence
from typing import SupportsFloat

import numpy as np

from gpueval import passes
from gpueval.backends.keys import key_of
from gpueval.backends.protocol import BadRows
from gpueval.columns.arrays import as_column
from gpueval.columns.column import Column, Rows
from gpueval.columns.number_types import lowest_flagged
from gpueval.compute.attempts import Attempts
from gpueval.compute.bad_rows import require_finite_total
from gpueval.compute.labels import PositiveClass, encode, find_labels, labels_of
from gpueval.compute.scope import Scope
from gpueval.exceptions import InputError
from gpueval.formulas.count_ratios import Counts
from gpueval.tallies.class_counts import MOST_MATRIX_CLASSES, ClassCounts, refuse_large_matrix
from gpueval.tallies.confusion import Confusion
from gpueval.tallies.labels import TwoClasses, given_labels, show_labels, sorted_labels
from gpueval.type_names import ArrayLike, Label, LabelLike
from gpueval.wording import Option

# Most labels are small integers, so these ranges (from -1) are tried before any search for the labels.
# A wrong guess ends at the first row outside it. The larger matrix still fits a GPU block's shared memory.
_GUESSED_CLASSES = (16, 104)
_MOST_CLASSES = 2**30


def confusion(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: Iterable[LabelLike] | None = None,
    pos_label: LabelLike | None = None,
    threshold: SupportsFloat | None = None,
    sample_weight: ArrayLike | None = None,
    missing: str = "raise",
    backend: str | None = None,
) -> Confusion:
    """Count the rows of each true class that were predicted as each class.

    Args:
        y_true: The true labels: text, booleans, integers or whole floats.
        y_pred: The predicted labels or, with `threshold`, the scores of the positive class.
        labels: The classes and their order. A row with any other label is an error. By default they are the
            labels that occur, sorted. There may be at most 30,000.
        pos_label: The class that `precision`, `recall` and their like describe. It is 1 by default for the
            labels {0, 1} and {-1, 1}, and True for booleans.
        threshold: For a truth of two classes, a row is predicted positive when `score >= threshold`. The
            threshold is first rounded to the type of the scores, so a float32 0.7 passes 0.7.
        sample_weight: A weight of at least 0 for each row. A row of weight zero adds nothing.
        missing: "raise" refuses a row that has a NaN, null or masked value, and "drop" leaves it out.
        backend: "auto", "cpu", "cuda", or "both" to run on each and compare. None takes the setting of
            `config`, then the variable GPUEVAL_BACKEND, then "auto".

    Returns:
        A `Confusion`. It has the `matrix`, with a row per true class and a column per predicted class, and
        the metrics of labels, such as `accuracy`, `f1` and `mcc`.

    >>> confusion(["cat", "dog", "dog", "owl"], ["cat", "dog", "owl", "owl"]).accuracy
    0.75
    >>> counts = confusion([0, 0, 1, 1], [0.2, 0.5, 0.7, 0.9], threshold=0.5)
    >>> counts.matrix.tolist(), counts.recall, counts.specificity
    ([[1, 1], [0, 2]], 1.0, 0.5)
    """
    truth = as_column(y_true, "y_true")
    prediction = as_column(y_pred, "y_pred", ranked=threshold is not None)
    classes = None if labels is None else given_labels(labels)

    attempts = Attempts("confusion", truth, [prediction], sample_weight, missing, backend)
    while True:
        with attempts as scope:
            if threshold is None:
                return tally_labels(scope, prediction, classes, pos_label, dense=True)
            return tally_threshold(scope, prediction, threshold, classes, pos_label)


def tally_labels(
    scope: Scope, prediction: Column, labels: Sequence[Label] | None, pos_label: LabelLike | None, dense: bool
) -> Confusion:
    """Return the tally of a column of predicted labels.

    Without `dense` it has no matrix, so memory grows with the classes and not with their square.
    """
    if labels is not None and dense:
        refuse_large_matrix(len(labels))
    rows = scope.rows(prediction)
    counts, seen = count_classes(scope, rows, dense)
    if labels is not None:
        position = {label: index for index, label in enumerate(labels)}
        if not position.keys() >= set(seen):
            for column in (rows.truth, rows.prediction):
                encode(scope, column, labels)  # raises, and names the row
        counts = counts.spread([position[label] for label in seen], len(labels))
    return Confusion(counts, seen if labels is None else labels, pos_label, scope.origin)


def count_classes(scope: Scope, rows: Rows, dense: bool) -> tuple[ClassCounts, list[Label]]:
    """Return the counts of the labels that occur, and those labels in order."""
    truth, prediction = rows.truth, rows.prediction
    if truth.texts is None and prediction.texts is None:
        low = 0 if "uint64" in (truth.type.name, prediction.type.name) else -1
        for classes in _GUESSED_CLASSES:
            if (counts := passes.histogram(scope.backend, rows, low, classes, dense)) is not None:
                return _occurring(rows, counts, low, dense)

    limit = MOST_MATRIX_CLASSES if dense else _MOST_CLASSES
    true, predicted = find_labels(scope, truth, limit), find_labels(scope, prediction, limit)
    if true is None or predicted is None:
        refuse_large_matrix(limit + 1)
    require_same_kind(truth, true or [], prediction, predicted or [])
    labels = sorted_labels(true or [], predicted or [])
    if dense:
        refuse_large_matrix(len(labels))
    if labels and truth.texts is None:
        lowest, highest = int(labels[0]), int(labels[-1])
        if highest - lowest < len(labels) and lowest >= 0 and highest < 2**63:  # consecutive, so no encoding
            return count_range(scope, rows, lowest, len(labels), dense), labels
    coded = rows.with_columns(encode(scope, truth, labels), encode(scope, prediction, labels))
    return count_codes(scope, coded, len(labels), dense), labels


def require_same_kind(
    truth: Column, true: Sequence[Label], prediction: Column, predicted: Sequence[Label]
) -> None:
    """Refuse two columns if the labels found in one are text, and those in the other are numbers."""
    if true and predicted and (truth.texts is None) != (prediction.texts is None):
        with_text = truth if truth.texts else prediction
        raise InputError(
            f"{truth.name} ({show_labels(true)}) and {prediction.name} ({show_labels(predicted)}) "
            "mix text and numbers, such as ",
            with_text.first_word(),
            column=with_text.name,
        )


def count_codes(scope: Scope, rows: Rows, classes: int, dense: bool) -> ClassCounts:
    """Return the counts of two columns that hold class numbers, from 0 to `classes` - 1."""
    counts = count_range(scope, rows, 0, max(classes, 1), dense)
    return counts if classes else counts.select(np.arange(0))


def count_range(scope: Scope, rows: Rows, low: int, classes: int, dense: bool) -> ClassCounts:
    """Return the counts of two columns whose labels are that many consecutive numbers, from `low` on."""
    counts = passes.histogram(scope.backend, rows, low, classes, dense)
    if counts is None:
        raise BadRows
    return _class_counts(counts, dense)


def _class_counts(counts: np.ndarray, dense: bool) -> ClassCounts:
    if counts.dtype.kind == "f":
        with np.errstate(over="ignore"):
            require_finite_total(counts.sum())
    return ClassCounts.of_matrix(counts) if dense else ClassCounts(counts, None)


def _occurring(rows: Rows, counts: np.ndarray, low: int, dense: bool) -> tuple[ClassCounts, list[Label]]:
    class_counts = _class_counts(counts, dense)
    occurring = np.flatnonzero(class_counts.margins.any(axis=0))
    # The labels take the wider of the two types: booleans, then integers, then floats.
    typed = max(rows.truth, rows.prediction, key=lambda column: "buif".index(column.type.kind))
    return class_counts.select(occurring), labels_of(typed, occurring + low)


def tally_threshold(
    scope: Scope,
    scores: Column,
    threshold: SupportsFloat,
    labels: Sequence[Label] | None,
    pos_label: LabelLike | None,
) -> Confusion:
    """Return the tally of a truth of two classes when a row is flagged at `score >= threshold`."""
    rows = scope.rows(scores.require_numbers())
    lowest = lowest_flagged(threshold, scores.type)
    last_key = 0 if lowest is None else key_of(lowest, scores.type)
    if labels is not None:
        pos_label = TwoClasses.among(labels, pos_label).positive
    with PositiveClass(scope, pos_label) as positive:
        counts, others = passes.split(scope.backend, rows, positive.raw, last_key)
    tp, fp, fn, tn = counts
    classes = positive.both_classes(others, has_positive=bool(tp + fn))
    require_finite_total(sum(counts))
    if lowest is None:  # the threshold is above every integer of this type, so nobody is flagged
        counts = Counts(tp * 0, fp * 0, tp + fn, fp + tn)
    if labels is None:
        return Confusion._of_two_classes(counts, classes, scope.origin)
    if classes.negative not in (None, *labels) or (classes.positive not in labels and tp + fn):
        encode(scope, scope.truth, labels)  # raises, and names the row
    if len(labels) != 2:
        raise InputError(
            "with a threshold, ", Option("labels"), f" must name both classes, not only {show_labels(labels)}"
        )
    return Confusion._of_two_classes(counts, TwoClasses.among(labels, pos_label), scope.origin, labels)

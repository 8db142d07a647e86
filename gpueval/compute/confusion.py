"""`confusion`: labels, or scores and a threshold, in; `Confusion` out."""

from typing import Any

import numpy as np

from gpueval import passes
from gpueval.backends.keys import key_of
from gpueval.backends.protocol import BadRows
from gpueval.columns.arrays import as_column
from gpueval.columns.column import Column, Rows
from gpueval.columns.number_types import lowest_flagged
from gpueval.compute.attempts import Attempts
from gpueval.compute.bad_rows import require_finite_total
from gpueval.compute.labels import against_positive, encode, find_labels, labels_of
from gpueval.compute.scope import Scope
from gpueval.exceptions import InputError
from gpueval.formulas.count_ratios import Counts
from gpueval.tallies.class_counts import MOST_MATRIX_CLASSES, ClassCounts, refuse_large_matrix
from gpueval.tallies.confusion import Confusion
from gpueval.tallies.labels import TwoClasses, given_labels, show_labels, sorted_labels

# Most labels are small integers, so these ranges (from -1) are tried before any search for the labels.
# A wrong guess ends at the first row outside it. The larger matrix still fits a GPU block's shared memory.
_GUESSED_CLASSES = (16, 104)
_MOST_CLASSES = 2**30


def confusion(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    pos_label: Any = None,
    threshold: float | None = None,
    sample_weight: Any = None,
    missing: str = "raise",
    backend: str | None = None,
) -> Confusion:
    """Count true against predicted classes.

    With `threshold`, `y_pred` holds scores, and a row is predicted positive when `score >= threshold`.
    `labels` fixes the classes and their order; a row with any other label is an error.

    >>> c = confusion([0, 0, 1, 1], [0.2, 0.5, 0.7, 0.9], threshold=0.5)
    >>> c.matrix.tolist(), c.recall, c.specificity
    ([[1, 1], [0, 2]], 1.0, 0.5)
    """
    truth, prediction = as_column(y_true, "y_true"), as_column(y_pred, "y_pred", ranked=threshold is not None)
    classes = None if labels is None else given_labels(labels)

    attempts = Attempts("confusion", truth, [prediction], sample_weight, missing, backend)
    while True:
        with attempts as scope:
            if threshold is None:
                return tally_labels(scope, prediction, classes, pos_label, dense=True)
            return tally_threshold(scope, prediction, threshold, classes, pos_label)


def tally_labels(
    scope: Scope, prediction: Column, labels: list[Any] | None, pos_label: Any, dense: bool
) -> Confusion:
    """Without `dense` there is no matrix, and memory grows with the classes rather than their square."""
    if labels is not None and dense:
        refuse_large_matrix(len(labels))
    rows = scope.rows(prediction)
    cells, seen = count_classes(scope, rows, dense)
    if labels is not None:
        position = {label: index for index, label in enumerate(labels)}
        if not position.keys() >= set(seen):
            for column in (rows.truth, rows.prediction):
                encode(scope, column, labels)  # names the row
        cells, seen = cells.spread([position[label] for label in seen], len(labels)), labels
    return Confusion(cells, seen, pos_label, scope.origin)


def count_classes(scope: Scope, rows: Rows, dense: bool) -> tuple[ClassCounts, list[Any]]:
    """The counts of the labels that occur, and those labels, sorted."""
    truth, prediction = rows.truth, rows.prediction
    if truth.texts is None and prediction.texts is None:
        low = 0 if "uint64" in (truth.type.name, prediction.type.name) else -1
        for classes in _GUESSED_CLASSES:
            if (counts := passes.histogram(scope.backend, rows, low, classes, dense)) is not None:
                return _occurring(rows, counts, low, dense)

    limit = MOST_MATRIX_CLASSES if dense else _MOST_CLASSES
    found = [find_labels(scope, column, limit) for column in (truth, prediction)]
    if found[0] is None or found[1] is None:
        refuse_large_matrix(limit + 1)
    require_same_kind(truth, found[0] or [], prediction, found[1] or [])
    labels = sorted_labels(found[0] or [], found[1] or [])
    if dense:
        refuse_large_matrix(len(labels))
    is_range = labels and truth.texts is None and labels[-1] - labels[0] < len(labels) and labels[-1] < 2**63
    if is_range and labels[0] >= 0:
        return _counted(scope, rows, int(labels[0]), len(labels), dense), labels
    coded = rows.with_columns(encode(scope, truth, labels), encode(scope, prediction, labels))
    return count_codes(scope, coded, len(labels), dense), labels


def require_same_kind(truth: Column, true: list[Any], prediction: Column, predicted: list[Any]) -> None:
    if true and predicted and (truth.texts is None) != (prediction.texts is None):
        raise InputError(
            f"{truth.name} ({show_labels(true)}) and {prediction.name} ({show_labels(predicted)}) "
            f"mix text and numbers, such as {(truth if truth.texts else prediction).first_word()}"
        )


def count_codes(scope: Scope, rows: Rows, classes: int, dense: bool) -> ClassCounts:
    """For columns that hold class numbers."""
    cells = _counted(scope, rows, 0, max(classes, 1), dense)
    return cells if classes else cells.select(np.arange(0))


def _counted(scope: Scope, rows: Rows, low: int, classes: int, dense: bool) -> ClassCounts:
    counts = passes.histogram(scope.backend, rows, low, classes, dense)
    if counts is None:
        raise BadRows
    return _cells(counts, dense)


def _cells(counts: np.ndarray, dense: bool) -> ClassCounts:
    if counts.dtype.kind == "f":
        with np.errstate(over="ignore"):
            require_finite_total(counts.sum())
    return ClassCounts.of_matrix(counts) if dense else ClassCounts(counts, None)


def _occurring(rows: Rows, counts: np.ndarray, low: int, dense: bool) -> tuple[ClassCounts, list[Any]]:
    cells = _cells(counts, dense)
    occurring = np.flatnonzero(cells.margins.any(axis=0))
    # The labels take the wider of the two types: booleans, then integers, then floats.
    typed = max(rows.truth, rows.prediction, key=lambda column: "buif".index(column.type.kind))
    return cells.select(occurring), labels_of(typed, occurring + low)


def tally_threshold(
    scope: Scope, scores: Column, threshold: Any, labels: list[Any] | None, pos_label: Any
) -> Confusion:
    rows = scope.rows(scores.require_numbers())
    lowest = lowest_flagged(threshold, scores.type)
    last_key = 0 if lowest is None else key_of(lowest, scores.type)
    if labels is not None:
        pos_label = TwoClasses.among(labels, pos_label).positive
    split, classes = against_positive(
        scope,
        pos_label,
        lambda positive: passes.split(scope.backend, rows, positive, last_key),
        lambda it: it.counts.tp + it.counts.fn,
    )
    tp, fp, fn, tn = counts = split.counts
    require_finite_total(sum(counts))
    if lowest is None:  # above every integer of this type
        counts = Counts(tp * 0, fp * 0, tp + fn, fp + tn)
    if labels is None:
        return Confusion._of_two_classes(counts, classes, scope.origin)
    if classes.negative not in (None, *labels) or (classes.positive not in labels and tp + fn):
        encode(scope, scope.truth, labels)  # names the row
    if len(labels) != 2:
        raise InputError(f"with a threshold, labels must name both classes, not only {show_labels(labels)}")
    return Confusion._of_two_classes(counts, TwoClasses.among(labels, pos_label), scope.origin, labels)

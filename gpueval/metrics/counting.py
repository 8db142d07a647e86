"""The counts behind the metrics of predicted labels: per class, and for multilabel input per kind of row."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpueval import passes
from gpueval.backends.protocol import BadRows
from gpueval.columns.arrays import as_column
from gpueval.columns.column import Column, Rows
from gpueval.compute.bad_rows import require_finite_total
from gpueval.compute.confusion import count_classes, count_codes, count_range
from gpueval.compute.labels import encode
from gpueval.compute.scope import Scope
from gpueval.exceptions import InputError
from gpueval.formulas.count_ratios import Counts
from gpueval.metrics.checks import StrictAttempts, labels_in, require_indicators, require_same_width
from gpueval.metrics.sparse import are_sparse_indicators, count_stored_cells, joined_indicators
from gpueval.tallies.class_counts import ClassCounts, refuse_large_matrix
from gpueval.tallies.confusion import Confusion
from gpueval.tallies.labels import show_labels, sorted_labels
from gpueval.type_names import ArrayLike, Label
from gpueval.wording import Option

# With more, masking the rows of other labels is cheaper than cutting them from a matrix.
_FEW_LABELS = 256


class Counted(NamedTuple):
    """The counts of each class against the rest. Multilabel rows with equal counts are of one kind."""

    seen: list[Label]  # the labels in the data; for multilabel input, the column numbers
    per_class: Counts[np.ndarray]  # of the chosen labels, or else of those seen
    multilabel: bool
    per_row: Counts[np.ndarray] | None = None  # of each distinct kind of row
    row_weights: np.ndarray | None = None  # the total weight of each kind


def label_columns(y_true: ArrayLike, y_pred: ArrayLike) -> tuple[Column, Column]:
    truth, prediction = as_column(y_true, "y_true", matrix=True), as_column(y_pred, "y_pred", matrix=True)
    require_same_width(truth, prediction)
    return truth, prediction


def count(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    labels: list[Label] | None,
    sample_weight: ArrayLike | None,
    backend: str | None,
    by_row: bool = False,
) -> Counted:
    """Count each class against the rest. `by_row` asks for `per_row`, which only multilabel input has."""
    if sample_weight is None and are_sparse_indicators(y_true, y_pred):
        return _count_sparse(y_true, y_pred, labels, backend, by_row)
    truth, prediction = label_columns(y_true, y_pred)
    attempts = StrictAttempts("confusion", truth, prediction, sample_weight, backend)
    while True:
        with attempts as scope:
            if truth.is_matrix:
                return _count_matrices(scope, scope.rows(prediction), labels, by_row)
            counts, seen = _count_labels(scope, scope.rows(prediction), dense=False)
            return Counted(seen, _of_chosen_labels(counts, seen, labels), multilabel=False)


def _of_chosen_labels(
    counts: ClassCounts, seen: list[Label], labels: list[Label] | None
) -> Counts[np.ndarray]:
    """Return the counts of each of `labels`, in their order. Rows of other labels are among the negatives."""
    if labels is None:
        return counts.per_class()
    position = {label: index for index, label in enumerate(sorted_labels(seen, labels))}
    per_class = counts.spread([position[label] for label in seen], len(position)).per_class()
    chosen = [position[label] for label in labels]
    return Counts(*(values[chosen] for values in per_class))


def count_each_row(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    labels: list[Label] | None,
    sample_weight: ArrayLike | None,
    backend: str | None,
) -> Counts[np.ndarray]:
    """Return the counts of each row of multilabel input over the chosen columns, times the row's weight."""
    truth, prediction = label_columns(y_true, y_pred)
    if not truth.is_matrix:
        raise InputError(
            "samplewise needs multilabel input: a matrix with a column per label", option="samplewise"
        )
    columns = _column_numbers(labels, truth.width)
    attempts = StrictAttempts("confusion", truth, prediction, sample_weight, backend)
    while True:
        with attempts as scope:
            patterns = _checked_patterns(scope, prediction, columns)
            break
    counts = _decoded(patterns, len(columns))
    if sample_weight is None:
        return counts
    weights = as_column(sample_weight, "sample_weight").host_numbers()
    return Counts(
        *(values * weights.astype(float if weights.dtype.kind == "f" else np.int64) for values in counts)
    )


def _checked_patterns(scope: Scope, prediction: Column, columns: np.ndarray) -> np.ndarray:
    rows = scope.rows(prediction)
    _count_matrices(scope, rows, None, by_row=False)  # checks every value and weight
    return _patterns(scope, rows, columns).on_host().values


def confusion_of(
    truth: Column,
    prediction: Column,
    labels: list[Label] | None,
    sample_weight: ArrayLike | None,
    backend: str | None,
    dense: bool,
) -> Confusion:
    """Return the tally of two columns of labels. Rows with a label outside `labels` are left out."""
    if labels is not None:
        refuse_large_matrix(len(labels))
    attempts = StrictAttempts("confusion", truth, prediction, sample_weight, backend)
    while True:
        with attempts as scope:
            if labels is not None:
                return _confusion_among(scope, scope.rows(prediction), labels, dense)
            counts, seen = _count_labels(scope, scope.rows(prediction), dense)
            return Confusion(counts, seen, None, scope.origin)


def _confusion_among(scope: Scope, rows: Rows, labels: list[Label], dense: bool) -> Confusion:
    """Count all other labels as one more class, whose rows are then left out."""
    truth, prediction = rows.truth, rows.prediction
    if (truth.texts is None) != (prediction.texts is None):
        raise InputError(
            f"{truth.name} and {prediction.name} mix text and numbers",
            column=(truth if truth.texts else prediction).name,
        )
    codes = (encode(scope, column, labels, others_first=True) for column in (truth, prediction))
    coded = rows.with_columns(*codes)
    counts = count_codes(scope, coded, len(labels) + 1, dense=len(labels) <= _FEW_LABELS)
    tp, _, fn = counts.margins
    if not (tp[1:].any() or fn[1:].any()) and set(labels).isdisjoint(labels_in(scope, truth)):
        raise InputError(
            f"{truth.name} has none of the labels {show_labels(labels)}", column=truth.name, option="labels"
        )
    if counts.matrix is not None:
        return Confusion(ClassCounts.of_matrix(counts.matrix[1:, 1:]), labels, None, scope.origin)
    if counts.margins[:, 0].any():
        for column in (coded.truth, coded.prediction):
            coded = replace(coded, keep=passes.drop_rows(scope.backend, column, coded.keep, 0.0)[0])
    counts = count_range(scope, coded, 1, len(labels), dense=False)
    if dense:  # the margins come from the rows, since summing them from the matrix would read every cell
        counts = counts._replace(matrix=passes.histogram(scope.backend, coded, 1, len(labels), True))
    return Confusion(counts, labels, None, scope.origin)


def _count_labels(scope: Scope, rows: Rows, dense: bool) -> tuple[ClassCounts, list[Label]]:
    """Return the counts and the sorted labels, which include those whose rows all weigh nothing."""
    counts, weighed = count_classes(scope, rows, dense)
    if scope.keep is None:
        return counts, weighed
    seen = sorted_labels(labels_in(scope, rows.truth), labels_in(scope, rows.prediction))
    position = {label: index for index, label in enumerate(seen)}
    return counts.spread([position[label] for label in weighed], len(seen)), seen


def _count_matrices(scope: Scope, rows: Rows, labels: list[Label] | None, by_row: bool) -> Counted:
    columns = _column_numbers(labels, rows.truth.require_numbers().width)
    try:
        counts = passes.count_indicators(
            scope.backend, rows.with_columns(rows.truth, rows.prediction.require_numbers())
        )
    except BadRows:
        require_indicators(scope, rows.truth, rows.prediction)
        raise
    require_finite_total(sum(values.item(0) for values in counts))
    counted = Counted(list(range(rows.truth.width)), Counts(*(values[columns] for values in counts)), True)
    if not by_row:
        return counted
    # Rows with the same counts have the same metrics, so each such pattern is counted as a class.
    patterns = _patterns(scope, rows, columns)
    by_kind, kinds = count_classes(
        replace(scope, truth=patterns), rows.with_columns(patterns, patterns), dense=False
    )
    return counted._replace(per_row=_decoded(np.array(kinds), len(columns)), row_weights=by_kind.margins[0])


def _count_sparse(
    truth: Any, prediction: Any, labels: list[Label] | None, backend: str | None, by_row: bool
) -> Counted:
    """Do as `_count_matrices` does for two SciPy matrices, in memory that grows only with their ones."""
    width = truth.shape[1]
    columns = _column_numbers(labels, width)
    cells = joined_indicators(truth, prediction)
    per_column = count_stored_cells(cells, 1, backend)
    counted = Counted(list(range(width)), Counts(*(values[columns] for values in per_column)), True)
    if not by_row:
        return counted
    _require_few_enough(columns)
    tp, fp, fn, _ = count_stored_cells(cells if labels is None else cells[:, columns], 0, backend)
    base = len(columns) + 1
    kinds, rows = np.unique((tp * base + fp) * base + fn, return_counts=True)
    return counted._replace(per_row=_decoded(kinds, len(columns)), row_weights=rows)


def _require_few_enough(columns: np.ndarray) -> None:
    if len(columns) >= 2**21:
        raise InputError(f"metrics by row are limited to {2**21 - 1:,} labels")


def _patterns(scope: Scope, rows: Rows, columns: np.ndarray) -> Column:
    """Return each row's TP, FP and FN over these columns, packed into one int64 that `_decoded` unpacks."""
    _require_few_enough(columns)
    try:
        return passes.row_patterns(scope.backend, rows, columns)
    except BadRows:
        require_indicators(scope, rows.truth, rows.prediction)
        raise


def _decoded(patterns: np.ndarray, labels: int) -> Counts[np.ndarray]:
    rest, fn = np.divmod(patterns, labels + 1)
    tp, fp = np.divmod(rest, labels + 1)
    return Counts(tp, fp, fn, labels - tp - fp - fn)


def _column_numbers(labels: list[Label] | None, width: int) -> np.ndarray:
    if labels is None:
        return np.arange(width)
    if strangers := [label for label in labels if label not in range(width)]:
        raise InputError(
            Option("labels"),
            f" of multilabel input are column numbers below {width}, not {show_labels(strangers)}",
        )
    return np.array(labels, np.int64)

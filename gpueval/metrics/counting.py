"""The counts behind the metrics of predicted labels: per class, and for multilabel input per kind of row."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpueval import passes
from gpueval.backends.protocol import BadRows
from gpueval.columns.arrays import as_column
from gpueval.columns.column import Column, Rows
from gpueval.compute.bad_rows import require_finite_total
from gpueval.compute.confusion import count_classes, count_codes
from gpueval.compute.labels import encode
from gpueval.compute.scope import Scope
from gpueval.exceptions import InputError
from gpueval.formulas.count_ratios import Counts
from gpueval.metrics.checks import labels_in, measure, require_indicators, require_same_width
from gpueval.tallies.class_counts import ClassCounts, refuse_large_matrix
from gpueval.tallies.confusion import Confusion
from gpueval.tallies.labels import show_labels, sorted_labels


class Counted(NamedTuple):
    seen: list[Any]  # the labels in the data; for multilabel input, the column numbers
    per_class: Counts  # of the chosen labels, or else of those seen
    multilabel: bool
    per_row: Counts | None = None  # of each distinct kind of row
    row_weights: np.ndarray | None = None


def label_columns(y_true: Any, y_pred: Any) -> tuple[Column, Column]:
    truth, prediction = as_column(y_true, "y_true", matrix=True), as_column(y_pred, "y_pred", matrix=True)
    require_same_width(truth, prediction)
    return truth, prediction


def count(
    y_true: Any,
    y_pred: Any,
    labels: list[Any] | None,
    sample_weight: Any,
    backend: str | None,
    by_row: bool = False,
) -> Counted:
    """`by_row` asks for `per_row`, which only multilabel input has."""
    truth, prediction = label_columns(y_true, y_pred)

    def job(scope: Scope) -> Counted:
        rows = scope.rows(prediction)
        if truth.is_matrix:
            return _count_matrices(scope, rows, labels, by_row)
        cells, seen = _count_labels(scope, rows, dense=False)
        if labels is None:
            return Counted(seen, cells.per_class(), False)
        position = {label: index for index, label in enumerate(sorted_labels(seen, labels))}
        counts = cells.spread([position[label] for label in seen], len(position)).per_class()
        chosen = [position[label] for label in labels]
        return Counted(seen, Counts(*(values[chosen] for values in counts)), False)

    return measure("confusion", truth, prediction, job, sample_weight, backend)


def count_each_row(
    y_true: Any, y_pred: Any, labels: list[Any] | None, sample_weight: Any, backend: str | None
) -> Counts:
    truth, prediction = label_columns(y_true, y_pred)
    if not truth.is_matrix:
        raise InputError("samplewise needs multilabel input: a matrix with a column per label")
    columns = _column_numbers(labels, truth.width)

    def job(scope: Scope) -> np.ndarray:
        rows = scope.rows(prediction)
        _count_matrices(scope, rows, None, False)  # checks every value and weight
        return _patterns(scope, rows, columns).on_host().values

    counts = _decoded(measure("confusion", truth, prediction, job, sample_weight, backend), len(columns))
    if sample_weight is None:
        return counts
    weights = as_column(sample_weight, "sample_weight").host_numbers()
    return Counts(
        *(values * weights.astype(float if weights.dtype.kind == "f" else np.int64) for values in counts)
    )


def confusion_of(
    truth: Column,
    prediction: Column,
    labels: list[Any] | None,
    sample_weight: Any,
    backend: str | None,
    dense: bool,
) -> Confusion:
    """Rows with a label outside `labels` are left out."""
    if labels is not None:
        refuse_large_matrix(len(labels))

    def job(scope: Scope) -> Confusion:
        rows = scope.rows(prediction)
        if labels is None:
            return Confusion(*_count_labels(scope, rows, dense), None, scope.origin)
        if (truth.texts is None) != (prediction.texts is None):
            raise InputError(f"{truth.name} and {prediction.name} mix text and numbers")
        codes = (encode(scope, column, labels, others_first=True) for column in (rows.truth, rows.prediction))
        cells = count_codes(scope, rows.with_columns(*codes), len(labels) + 1, dense=True)
        assert cells.matrix is not None
        if not cells.matrix[1:].any() and set(labels).isdisjoint(labels_in(scope, rows.truth)):
            raise InputError(f"{truth.name} has none of the labels {show_labels(labels)}")
        return Confusion(ClassCounts.of_matrix(cells.matrix[1:, 1:]), labels, None, scope.origin)

    return measure("confusion", truth, prediction, job, sample_weight, backend)


def _count_labels(scope: Scope, rows: Rows, dense: bool) -> tuple[ClassCounts, list[Any]]:
    cells, weighed = count_classes(scope, rows, dense)
    if scope.keep is None:
        return cells, weighed
    seen = sorted_labels(labels_in(scope, rows.truth), labels_in(scope, rows.prediction))
    position = {label: index for index, label in enumerate(seen)}
    return cells.spread([position[label] for label in weighed], len(seen)), seen


def _count_matrices(scope: Scope, rows: Rows, labels: list[Any] | None, by_row: bool) -> Counted:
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
    cells, kinds = count_classes(
        replace(scope, truth=patterns), rows.with_columns(patterns, patterns), dense=False
    )
    return counted._replace(per_row=_decoded(np.array(kinds), len(columns)), row_weights=cells.margins[0])


def _patterns(scope: Scope, rows: Rows, columns: np.ndarray) -> Column:
    if len(columns) >= 2**21:
        raise InputError(f"metrics by row are limited to {2**21 - 1:,} labels")
    try:
        return passes.row_patterns(scope.backend, rows, columns)
    except BadRows:
        require_indicators(scope, rows.truth, rows.prediction)
        raise


def _decoded(patterns: np.ndarray, labels: int) -> Counts:
    rest, fn = np.divmod(patterns, labels + 1)
    tp, fp = np.divmod(rest, labels + 1)
    return Counts(tp, fp, fn, labels - tp - fp - fn)


def _column_numbers(labels: list[Any] | None, width: int) -> np.ndarray:
    if labels is None:
        return np.arange(width)
    if strangers := [label for label in labels if label not in range(width)]:
        raise InputError(
            f"labels of multilabel input are column numbers below {width}, not {show_labels(strangers)}"
        )
    return np.array(labels, np.int64)

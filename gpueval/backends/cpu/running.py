"""Running totals in host memory. A batch is checked here, and then goes through the usual passes."""

import math
import sys

import numpy as np

from gpueval.backends.cpu import terms, tiles
from gpueval.backends.cpu.class_scores import score_classes
from gpueval.backends.cpu.compiling import Index, inlined, interpretable
from gpueval.backends.cpu.threads import map_rows
from gpueval.backends.protocol import BadRows
from gpueval.backends.running import BatchKind, BatchPlan, Cause, Collected, Fault, Status
from gpueval.columns.column import Column, Rows
from gpueval.formulas.sums import Sums, centred

# What a row's truth, weight or prediction may turn out to be. A strange value is refused only if its row
# counts.
_MISSING, _REFUSED, _STRANGE = 1, 2, 4
_NO_FAULT = 2**63 - 1
_AMOUNTS, _SCORES, _LABELS, _MATRIX, _INDICATORS = map(int, BatchKind)
_BAD_TRUTH, _BAD_WEIGHT, _BAD_PREDICTION, _NO_PROBABILITY = map(int, Cause)


def running_totals(rows: Rows, plan: BatchPlan) -> "HostTotals":
    return HostTotals(plan)


class HostTotals:
    """The `RunningTotals` of the CPU."""

    def __init__(self, plan: BatchPlan) -> None:
        self._plan, self._label_table = plan, plan.label_table()
        self._batches = self._rows = self._dropped = 0
        self._sums = Sums()
        self._counts = np.zeros((3, plan.classes if plan.counts_classes else 0))
        self._kept: list[Rows] = []
        self._status = Status(None, False)
        self._pending: tuple[Rows, Sums, np.ndarray] | None = None

    def check(self, rows: Rows) -> None:
        plan, rows = self._plan, tiles.on_host(rows)
        scans = plan.scans_prediction or (rows.weights is not None and not rows.weights.host_numbers().all())
        staged, row_counts = self._staged(rows, scans)
        totals = Sums()
        if plan.keeps == "rows":
            staged = rows.mapped(_copy_of)
        elif plan.kind == BatchKind.MATRIX:
            try:
                totals, is_outside, winners, *_ = score_classes(staged, plan.logits, plan.terms, ())
                if self._status.fault or (plan.probabilities_only and is_outside):
                    raise BadRows
            except BadRows:
                self._staged(rows, scans=True)  # this finds the first row
                return
            staged = staged.with_columns(staged.truth, winners)
            if not self._sums:  # the wider type keeps the rounding of a million batches below that of one
                totals = Sums({name: np.longdouble(total) for name, total in totals.items()})
        elif plan.kind != BatchKind.LABELS:
            totals = centred(lambda pivots: terms.reduce(staged, plan.terms, None, pivots, None))
        self._pending = staged, totals, row_counts

    def status(self) -> Status:
        return self._status

    def add(self) -> None:
        assert self._pending is not None
        (staged, totals, row_counts), self._pending = self._pending, None
        self._batches += 1
        if self._plan.keeps == "rows":
            self._kept.append(staged)
            return
        self._rows, self._dropped = self._rows + int(row_counts[0]), self._dropped + int(row_counts[1])
        self._sums = self._sums.joined(totals) if self._sums else totals
        if self._plan.counts_classes:
            truth, predicted, weights, keep = staged.columns()
            assert keep is not None
            row_weights = None if weights is None else weights.host_numbers().astype(float)
            _count(truth.values, predicted.values, row_weights, keep.values, self._counts)
            if self._plan.keeps == "classes":
                self._kept.append(
                    Rows(truth, predicted, None if weights is None else _copy_of(weights), keep)
                )

    def collect(self) -> Collected:
        totals = self._sums.mapped(np.float64), self._counts.copy()
        return Collected(self._status.fault, self._rows, self._dropped, *totals, list(self._kept))

    def _staged(self, source: Rows, scans: bool) -> tuple[Rows, np.ndarray]:
        """Check the rows and set the status. Return them as the next pass reads them, and their counts."""
        plan, size, (truth, prediction, weights, _) = self._plan, len(source), source.columns()
        keep, codes = np.empty(size, bool), np.empty(size, np.int32)
        predicted = np.empty(size if plan.kind == BatchKind.LABELS else 0, np.int32)
        has_two_columns = plan.kind == BatchKind.SCORES and prediction.is_matrix
        scores = np.empty(size if has_two_columns else 0)
        rules = (
            int(plan.kind),
            plan.classes,
            math.nan if plan.ignored is None else float(plan.ignored),
            min(plan.largest, sys.float_info.max),
            plan.drops,
            plan.probabilities_only,
            plan.logits,
            plan.positive_column,
        )

        def cells(column: Column | None, rows: slice) -> np.ndarray:
            if column is None:
                return np.empty((rows.stop - rows.start, 0))
            return np.array(tiles.reals(column, None, rows), float).reshape(-1, column.width)

        def stage_tile(rows: slice) -> tuple[int, ...]:
            inputs = cells(truth, rows), cells(prediction if scans else None, rows), cells(weights, rows)
            outputs = keep[rows], codes[rows], predicted[rows], scores[rows]
            return tuple(_stage(rows.start, *inputs, *rules, *self._label_table, *outputs))

        width = prediction.width if scans else 1
        results = np.array(map_rows(stage_tile, size, max(tiles.TILE_ROWS // width, 1)))
        first, row_counts = int(results[:, 0].min()), results[:, 1:].sum(axis=0)
        fault = None if first == _NO_FAULT else Fault(self._batches, first >> 3, Cause(first & 7))
        self._status = Status(fault, not self._batches and bool(0 < row_counts[3] < row_counts[2]))
        if plan.kind not in (BatchKind.AMOUNTS, BatchKind.INDICATORS):
            truth = Column.of(truth.name, codes)
        if plan.kind == BatchKind.LABELS or has_two_columns:
            prediction = Column.of(prediction.name, scores if has_two_columns else predicted)
        return Rows(truth, prediction, weights, Column.of("keep", keep)), row_counts


def _copy_of(column: Column) -> Column:
    return column.with_values(np.array(column.values, column.type.storage, order="C"), None)


@inlined
def _flags_of(value: float, largest: float) -> int:
    return _MISSING * (value != value) | _REFUSED * (abs(value) > largest)


@inlined
def _class_of(value: float, classes: int, labels: np.ndarray, label_codes: np.ndarray) -> int:
    """Return the number of the class that has this label, or -1."""
    if not len(labels):
        return int(value) if 0 <= value < classes and value == int(value) else -1
    low, high = 0, len(labels) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if labels[middle] < value else (low, middle)
    return label_codes[low] if labels[low] == value else -1


@interpretable(12, size=lambda _, truth, prediction, *_others: truth.size + prediction.size)
def _stage(
    first_row: int,
    truth: np.ndarray,
    prediction: np.ndarray,
    weights: np.ndarray,
    kind: int,
    classes: int,
    ignored: float,
    largest: float,
    drops: bool,
    probabilities_only: bool,
    logits: bool,
    positive_column: int,
    labels: np.ndarray,
    label_codes: np.ndarray,
    keep: np.ndarray,
    codes: np.ndarray,
    predicted: np.ndarray,
    scores: np.ndarray,
) -> tuple[int, int, int, int, int]:
    """Return the first fault, and how many rows count, are dropped, are kept and are of class 1."""
    fault, rows, dropped, kept, positives = _NO_FAULT, 0, 0, 0, 0
    largest_score = largest if kind == _AMOUNTS else 1.7976931348623157e308
    for i in range(len(truth)):
        of_truth = of_prediction = of_weight = code = predicted_code = 0
        for j in range(truth.shape[1]):
            value = truth[i, j]
            of_truth |= _flags_of(value, largest) | _STRANGE * (
                (kind == _INDICATORS) & (value != 0) & (value != 1)
            )
        if classes:
            code = _class_of(truth[i, 0], classes, labels, label_codes)
            of_truth |= _STRANGE * (code < 0)
        has_a_class = not prediction.shape[1]
        for j in range(prediction.shape[1]):
            value = prediction[i, j]
            if not (kind == _MATRIX and logits and value == -np.inf):
                of_prediction |= _flags_of(value, largest_score)
                has_a_class = True
            of_prediction |= _STRANGE * (probabilities_only & ((value < 0) | (value > 1)))
        of_prediction |= _STRANGE * (not has_a_class)
        if kind == _LABELS:
            predicted_code = _class_of(prediction[i, 0], classes, labels, label_codes)
            of_prediction |= _STRANGE * (predicted_code < 0)
        weight = weights[i, 0] if weights.shape[1] else 1.0
        of_weight = _flags_of(weight, largest) | _REFUSED * (weight < 0)

        is_ignored = truth[i, 0] == ignored
        is_dropped = not is_ignored and drops and bool((of_truth | of_weight | of_prediction) & _MISSING)
        counts = not is_ignored and not is_dropped and weight > 0
        refused = 0 if is_ignored else _REFUSED | _MISSING * (not drops) | _STRANGE * counts
        is_faulty = bool((of_truth | of_weight | of_prediction) & refused)
        if is_faulty:
            is_outside = kind != _LABELS and not logits and of_prediction & refused == _STRANGE
            cause = _NO_PROBABILITY if is_outside else _BAD_PREDICTION
            cause = _BAD_TRUTH if of_truth & refused else _BAD_WEIGHT if of_weight & refused else cause
            fault = min(fault, (first_row + i) << 3 | cause)
        keep[i] = is_kept = counts and not is_faulty
        codes[i] = code * is_kept
        if len(predicted):
            predicted[i] = predicted_code * is_kept
        if len(scores):
            scores[i] = prediction[i, positive_column] - (
                prediction[i, 1 - positive_column] if logits else 0.0
            )
        rows += not is_ignored and not is_dropped
        dropped += is_dropped
        kept += is_kept
        positives += is_kept and code == 1
    return fault, rows, dropped, kept, positives


@interpretable(3)
def _count(
    truth: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None, keep: np.ndarray, counts: np.ndarray
) -> None:
    """Add to tp, fp and fn in place, since a vocabulary may have far more classes than a batch has rows."""
    for i in range(len(truth)):
        weight, is_missed = (
            keep[i] * 1.0 if weights is None else weights[i] if keep[i] else 0.0,
            truth[i] != predicted[i],
        )
        counts[Index(is_missed), Index(predicted[i])] += weight
        counts[2, Index(truth[i])] += weight * is_missed

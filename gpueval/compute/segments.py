"""Tallies by segment: each metric of one is an array, with a value per segment."""

from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpueval import passes
from gpueval.backends.protocol import BadRows, Grouping
from gpueval.columns.column import Column, Rows
from gpueval.columns.number_types import BY_NAME
from gpueval.columns.segment_columns import GroupColumn, Groups, named_fractions
from gpueval.compute.confusion import count_codes
from gpueval.compute.labels import labels_of, require_whole
from gpueval.compute.scope import Scope
from gpueval.exceptions import InputError
from gpueval.formulas.sums import Sums, Term
from gpueval.lazy import cached_property
from gpueval.tallies.class_counts import ClassCounts
from gpueval.tallies.confusion import Confusion
from gpueval.tallies.sweep import Sweep
from gpueval.tallies.tally import Origin

MOST_SEGMENTS = 1_000_000
_MOST_SEGMENT_CLASSES = 20_000_000


class Classified(NamedTuple):
    """The true and the predicted classes, as positions in `labels`."""

    truth: Column
    predicted: Column
    labels: list[Any]
    pos_label: Any

    def whole(self, scope: Scope) -> Confusion:
        cells = count_codes(scope, scope.rows(self.predicted, self.truth), len(self.labels), dense=False)
        return Confusion(cells, self.labels, self.pos_label, scope.origin)

    def tally(self, cells: ClassCounts, origin: Origin) -> Confusion:
        return Confusion(cells, self.labels, self.pos_label, origin)


class Segments:
    """A call's rows by segment, encoded once for all its models. Each tally follows one of all the rows."""

    def __init__(self, scope: Scope, columns: dict[str, GroupColumn], limit: int = 0) -> None:
        limit = limit or MOST_SEGMENTS
        self.scope, backend = scope, scope.backend
        present = replace(scope, weights=None, keep=scope.present)  # rows of weight zero have a segment too
        values: dict[str, np.ndarray] = {}
        for name, (column, listed) in columns.items():
            if column.type.kind == "f" and column.device is not None:
                codes, labels = _numbered_fractions(present, column, limit)
            else:
                codes, labels = _numbered(present, backend.to_device(column), limit)
            if listed is not None:
                labels = np.array(listed, object)[labels.astype(np.intp)]
            if values:
                pairs = passes.cross(backend, Rows(self.codes, codes, None, present.keep), len(labels), None)
                codes, occurring = _numbered(
                    present, replace(pairs, name=" by ".join(map(repr, columns))), limit
                )
                earlier, own = np.divmod(occurring.astype(np.int64), max(len(labels), 1))
                values, labels = {key: held[earlier] for key, held in values.items()}, labels[own]
            self.codes: Column = codes
            values[name], self.count = labels, len(labels)
        sizes = count_codes(present, present.rows(self.codes, self.codes), self.count, dense=False).margins[0]
        self.groups = Groups(values, sizes)
        self._crossed_truth: tuple[Column, int, Column] | None = None

    @cached_property
    def grouping(self) -> Grouping:
        return passes.group(self.scope.backend, self.codes, self.scope.keep, self.count)

    def grouping_by(self, column: Column, classes: int) -> Grouping:
        """Each class of each segment as a segment of its own."""
        backend = self.scope.backend
        crossed = passes.cross(backend, self.scope.rows(column, self.codes), classes, None)
        return passes.group(backend, crossed, self.scope.keep, self.count * classes)

    def weighted_by(self, weights: Column) -> "Segments":
        other = copy(self)
        other.scope = replace(self.scope, weights=weights)
        return other

    def sweep(self, whole: Sweep, numbered: bool) -> Sweep:
        """From a sweep whose rows carry `codes`, or their numbers."""
        return Sweep(
            whole._ranking.by_segment(self.count, self.codes if numbered else None),
            whole._classes,
            self.scope.origin,
        )

    def sums(self, rows: Rows, terms: tuple[Term, ...]) -> Sums:
        return passes.summed(self.scope.backend, rows, terms, self.grouping)

    def confusion(self, classified: Classified) -> Confusion:
        cells = self.cells(classified.truth, classified.predicted, len(classified.labels))
        return classified.tally(cells, self.scope.origin)

    def cells(
        self, true_classes: Column, prediction: Column, classes: int, last_flagged_key: int | None = None
    ) -> ClassCounts:
        """Each class of each segment is counted as a class of its own."""
        if self.count * classes > _MOST_SEGMENT_CLASSES:
            raise InputError(
                f"{self.count:,} segments of {classes:,} classes are more than "
                f"the limit of {_MOST_SEGMENT_CLASSES:,} pairs"
            )
        scope, held = self.scope, self._crossed_truth
        if held is None or held[0] is not true_classes or held[1] != classes:
            truth = passes.cross(scope.backend, scope.rows(true_classes, self.codes), classes, None)
            held = self._crossed_truth = true_classes, classes, truth
        crossed = passes.cross(scope.backend, scope.rows(prediction, self.codes), classes, last_flagged_key)
        margins = count_codes(scope, scope.rows(crossed, held[2]), self.count * classes, dense=False).margins
        return ClassCounts(margins.reshape(3, self.count, classes), None)


def _numbered(scope: Scope, column: Column, limit: int) -> tuple[Column, np.ndarray]:
    """Each row's position among the column's sorted values, and those values."""
    raw = passes.distinct(scope.backend, column, scope.keep, limit)
    if raw is None:
        require_whole(scope, column)
        raise _too_many_segments(column, limit)
    labels: Any = np.array(labels_of(column, raw), object)
    codes = np.arange(len(raw), dtype=np.int32)
    if column.texts is not None or column.type.name == "uint64":  # then `raw` is in another order
        order = labels.argsort(kind="stable")
        codes[order], labels = codes.copy(), labels[order]
    return passes.encode(scope.backend, column, scope.keep, raw, codes).codes, labels


def _numbered_fractions(scope: Scope, column: Column, limit: int) -> tuple[Column, np.ndarray]:
    """`_numbered` for floats on a card. Their bits serve as labels, so only the distinct ones come down."""
    bits = scope.backend.to_device(replace(column, type=BY_NAME[f"int{8 * column.type.storage.itemsize}"]))
    raw = passes.distinct(scope.backend, bits, scope.keep, limit + 1)  # zero has two bit patterns
    if raw is None:
        raise _too_many_segments(column, limit)
    values = column.with_values(raw.astype(bits.type.storage).view(column.type.storage), None).host_numbers()
    if not np.isfinite(values).all():
        raise BadRows
    distinct, codes = np.unique(values, return_inverse=True)
    if len(distinct) > limit:
        raise _too_many_segments(column, limit)
    encoded = passes.encode(scope.backend, bits, scope.keep, raw, codes.astype(np.int32))
    return encoded.codes, np.array(named_fractions(distinct), object)


def _too_many_segments(column: Column, limit: int) -> InputError:
    return InputError(f"{column.name} makes more than the limit of {limit:,} segments")

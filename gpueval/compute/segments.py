"""Makes tallies by segment. Each metric of such a tally is an array, with a value per segment."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import NamedTuple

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
from gpueval.tallies.labels import positive_label
from gpueval.tallies.sweep import Sweep
from gpueval.tallies.tally import Origin
from gpueval.type_names import Label, LabelLike

MOST_SEGMENTS = 1_000_000
_MOST_SEGMENT_CLASSES = 20_000_000


class Classified(NamedTuple):
    """The true and the predicted classes, as positions in `labels`."""

    truth: Column
    predicted: Column
    labels: Sequence[Label]
    pos_label: LabelLike | None
    no_answer: Label | None = None  # the one among `labels` that stands for a missing prediction

    @property
    def positive_code(self) -> int:
        """The position of the positive class. If no row has it, this is past the last label."""
        positive = positive_label([label for label in self.labels if label is not None], self.pos_label)
        return self.labels.index(positive) if positive in self.labels else len(self.labels)

    def whole(self, scope: Scope) -> Confusion:
        """Return the tally of all the rows."""
        counts = count_codes(scope, scope.rows(self.predicted, self.truth), len(self.labels), dense=False)
        return self.tally(counts, scope.origin)

    def tally(self, counts: ClassCounts, origin: Origin) -> Confusion:
        return Confusion(counts, self.labels, self.pos_label, origin, self.no_answer)


class _CrossedTruth(NamedTuple):
    """The code of each row's pair of segment and true class, which all models share."""

    source: Column
    classes: int
    codes: Column


class Segments:
    """The segment of each row of a call, which is encoded once for all its models.

    A tally by segment is made after the tally of all the rows, which has checked their values.
    """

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
                earlier_codes, column_codes = np.divmod(occurring.astype(np.int64), max(len(labels), 1))
                values = {key: earlier[earlier_codes] for key, earlier in values.items()}
                labels = labels[column_codes]
            self.codes: Column = codes
            self.count: int = len(labels)
            values[name] = labels
        sizes = count_codes(present, present.rows(self.codes, self.codes), self.count, dense=False).margins[0]
        self.groups = Groups(values, sizes)
        self._crossed_truth: _CrossedTruth | None = None

    @cached_property
    def grouping(self) -> Grouping:
        return passes.group(self.scope.backend, self.codes, self.scope.keep, self.count)

    def grouping_by(self, column: Column, classes: int) -> Grouping:
        """Return a grouping in which each class of each segment is a segment of its own."""
        backend = self.scope.backend
        crossed = passes.cross(backend, self.scope.rows(column, self.codes), classes, None)
        return passes.group(backend, crossed, self.scope.keep, self.count * classes)

    def weighted_by(self, weights: Column) -> "Segments":
        other = copy(self)
        other.scope = replace(self.scope, weights=weights)
        return other

    def sweep(self, whole: Sweep, numbered: bool) -> Sweep:
        """Split a sweep by segment. Its rows carry `codes`, or if `numbered` their row numbers."""
        return Sweep(
            whole._whole_ranking.by_segment(self.count, self.codes if numbered else None),
            whole._classes,
            self.scope.origin,
        )

    def sums(self, rows: Rows, terms: tuple[Term, ...]) -> Sums:
        return passes.summed(self.scope.backend, rows, terms, self.grouping)

    def confusion(self, classified: Classified) -> Confusion:
        counts = self.cells(classified.truth, classified.predicted, len(classified.labels))
        return classified.tally(counts, self.scope.origin)

    def cells(
        self, true_classes: Column, prediction: Column, classes: int, last_flagged_key: int | None = None
    ) -> ClassCounts:
        """Return the counts of each class in each segment. A kernel counts each such pair as one class.

        `prediction` holds class numbers, or with `last_flagged_key` the scores that are cut at that key.
        """
        if self.count * classes > _MOST_SEGMENT_CLASSES:
            raise InputError(
                f"{self.count:,} segments of {classes:,} classes are more than "
                f"the limit of {_MOST_SEGMENT_CLASSES:,} pairs",
                option="by",
            )
        scope, cached = self.scope, self._crossed_truth
        if cached is None or cached.source is not true_classes or cached.classes != classes:
            truth = passes.cross(scope.backend, scope.rows(true_classes, self.codes), classes, None)
            cached = self._crossed_truth = _CrossedTruth(true_classes, classes, truth)
        crossed = passes.cross(scope.backend, scope.rows(prediction, self.codes), classes, last_flagged_key)
        margins = count_codes(
            scope, scope.rows(crossed, cached.codes), self.count * classes, dense=False
        ).margins
        return ClassCounts(margins.reshape(3, self.count, classes), None)


def _numbered(scope: Scope, column: Column, limit: int) -> tuple[Column, np.ndarray]:
    """Return each row's position among the column's sorted distinct values, and those values."""
    raw = passes.distinct(scope.backend, column, scope.keep, limit)
    if raw is None:
        require_whole(scope, column)
        raise _too_many_segments(column, limit)
    labels: np.ndarray = np.array(labels_of(column, raw), object)
    codes = np.arange(len(raw), dtype=np.int32)
    if column.texts is not None or column.type.name == "uint64":  # then `raw` is in another order
        order = labels.argsort(kind="stable")
        codes[order], labels = codes.copy(), labels[order]
    return passes.encode(scope.backend, column, scope.keep, raw, codes).codes, labels


def _numbered_fractions(scope: Scope, column: Column, limit: int) -> tuple[Column, np.ndarray]:
    """Do as `_numbered` for floats on a card.

    Their bits serve as labels, so that only the distinct values are copied to the host.
    """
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
    return InputError(f"{column.name} makes more than the limit of {limit:,} segments", column=column.name)

"""Tallies by segment: each metric of one is an array, with a value per segment."""

from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gpueval.backends.protocol import Grouping
from gpueval.exceptions import InputError
from gpueval.inputs.column import Column, Rows
from gpueval.inputs.groups import GroupColumn
from gpueval.tallies.cells import Cells
from gpueval.tallies.probabilities import Bins, Calibration
from gpueval.tallies.ranking import Sweep
from gpueval.tallies.residuals import Errors
from gpueval.verbs.histogram import count_codes
from gpueval.verbs.intake import Scope
from gpueval.verbs.labels import labels_of, require_whole
from gpueval.verbs.probabilities import clip_of
from gpueval.verbs.residuals import centred

MOST_SEGMENTS = 1_000_000
_MOST_SEGMENT_CLASSES = 20_000_000


class Groups(NamedTuple):
    """The segments that occur, sorted by their values."""

    values: dict[str, np.ndarray]  # by column, an object per segment
    rows: np.ndarray


class Segments:
    """A call's rows by segment, encoded once for all its models. Each tally follows one of all the rows."""

    def __init__(self, scope: Scope, columns: dict[str, GroupColumn]) -> None:
        self._scope, backend = scope, scope.backend
        present = replace(scope, weights=None, keep=scope.present)  # rows of weight zero have a segment too
        values: dict[str, np.ndarray] = {}
        for name, (column, listed) in columns.items():
            codes, labels = _numbered(present, backend.adopt(column))
            if listed is not None:
                labels = np.array(listed, object)[labels.astype(np.intp)]
            if values:
                pairs = backend.cross(Rows(self.codes, codes, None, present.keep), len(labels), None)
                codes, occurring = _numbered(present, replace(pairs, name=" by ".join(map(repr, columns))))
                earlier, own = np.divmod(occurring.astype(np.int64), max(len(labels), 1))
                values, labels = {key: held[earlier] for key, held in values.items()}, labels[own]
            self.codes: Column = codes
            values[name], self.count = labels, len(labels)
        sizes = count_codes(present, present.rows(self.codes, self.codes), self.count, dense=False).margins[0]
        self.groups = Groups(values, sizes)
        self._crossed_truth: tuple[Column, int, Column] | None = None

    @cached_property
    def _grouping(self) -> Grouping:
        return self._scope.backend.group(self.codes, self._scope.keep, self.count)

    def sweep(self, whole: Sweep) -> Sweep:
        """From a sweep whose rows carry `codes`."""
        return Sweep(whole._ranking.by_segment(self.count), whole._classes, self._scope.origin)

    def errors(self, prediction: Column) -> Errors:
        rows, passes = self._scope.rows(prediction), self._scope.backend.residual_sums_by_segment
        with np.errstate(over="ignore", invalid="ignore"):
            sums = centred(
                passes(rows, self._grouping, None), lambda pivots: passes(rows, self._grouping, pivots)
            )
        return Errors(sums, self._scope.origin)

    def calibration(self, true_classes: Column, probabilities: Column) -> Calibration:
        rows = self._scope.rows(probabilities, true_classes)
        sums, positives, probability = self._scope.backend.losses_by_segment(
            rows, self._grouping, clip_of(probabilities)
        )
        # No metric needs the bins' negatives.
        bins = None if probabilities.is_matrix else Bins(np.empty(0), positives, probability)
        return Calibration(sums, bins, None, self._scope.origin)

    def cells(
        self, true_classes: Column, prediction: Column, classes: int, last_flagged_key: int | None = None
    ) -> Cells:
        """Each class of each segment is counted as a class of its own."""
        if self.count * classes > _MOST_SEGMENT_CLASSES:
            raise InputError(
                f"{self.count:,} segments of {classes:,} classes are more than "
                f"the limit of {_MOST_SEGMENT_CLASSES:,} pairs"
            )
        scope, held = self._scope, self._crossed_truth
        if held is None or held[0] is not true_classes or held[1] != classes:
            truth = scope.backend.cross(scope.rows(true_classes, self.codes), classes, None)
            held = self._crossed_truth = true_classes, classes, truth
        crossed = scope.backend.cross(scope.rows(prediction, self.codes), classes, last_flagged_key)
        margins = count_codes(scope, scope.rows(crossed, held[2]), self.count * classes, dense=False).margins
        return Cells(margins.reshape(3, self.count, classes), None)


def _numbered(scope: Scope, column: Column) -> tuple[Column, np.ndarray]:
    """Each row's position among the column's sorted values, and those values."""
    raw = scope.backend.distinct(column, scope.keep, MOST_SEGMENTS)
    if raw is None:
        require_whole(scope, column)
        raise InputError(f"{column.name} makes more than the limit of {MOST_SEGMENTS:,} segments")
    labels: Any = np.array(labels_of(column, raw), object)
    codes = np.arange(len(raw), dtype=np.int32)
    if column.texts is not None or column.type.name == "uint64":  # then `raw` is in another order
        order = labels.argsort(kind="stable")
        codes[order], labels = codes.copy(), labels[order]
    return scope.backend.encode(column, scope.keep, raw, codes).codes, labels

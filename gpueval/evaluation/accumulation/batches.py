"""Rows that an accumulator holds: checked, in host memory, and its own."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpueval import passes
from gpueval.backends.cpu.backend import CPU
from gpueval.backends.keys import scores_of
from gpueval.columns.column import Column, Rows
from gpueval.columns.number_types import BFLOAT16, BY_NAME
from gpueval.columns.segment_columns import GroupColumn
from gpueval.columns.stacking import stacked
from gpueval.compute.scope import Scope
from gpueval.compute.segments import Segments
from gpueval.evaluation.inputs import EvaluationOptions, Inputs

# A merged row gains a weight, so merging pays only if it leaves this share of the rows or less.
_WORTH_MERGING = 1 / 3


def _may_repeat_enough(values: np.ndarray) -> bool:
    """Judged by a sample, in which values that each come three times would repeat about 144 times."""
    size = min(12 * math.isqrt(len(values)), len(values))
    sample = np.sort(values[np.random.default_rng(0).choice(len(values), size, replace=False)])
    return bool(np.count_nonzero(sample[1:] == sample[:-1]) > min(90, size / 2))


class Batch(NamedTuple):
    truth: Column
    weights: Column | None
    models: dict[str, Column]
    by: dict[str, Column]

    @classmethod
    def joined(cls, batches: Sequence["Batch"]) -> "Batch":
        weights = None
        if any(one.weights is not None for one in batches):
            weights = stacked(
                [one.weights if one.weights is not None else one.unit_weights() for one in batches]
            )
        return cls(
            stacked([one.truth for one in batches]),
            weights,
            {name: stacked([one.models[name] for one in batches]) for name in batches[0].models},
            {name: stacked([one.by[name] for one in batches]) for name in batches[0].by},
        )

    def unit_weights(self) -> Column:
        return Column.of("sample_weight", np.ones(self.rows))

    @property
    def rows(self) -> int:
        return len(self.truth)

    def columns(self) -> list[Column]:
        weights = [] if self.weights is None else [self.weights]
        return [self.truth, *self.models.values(), *self.by.values(), *weights]

    def mapped(self, change: Callable[[Column], Column]) -> "Batch":
        models, by = ({name: change(one) for name, one in own.items()} for own in (self.models, self.by))
        return Batch(change(self.truth), None if self.weights is None else change(self.weights), models, by)

    def taken(self, rows: np.ndarray | None) -> "Batch":
        """A copy of the rows that a mask or their numbers select; None for all."""

        def take(column: Column) -> Column:
            values = column.values if rows is None else column.values[rows]
            own = np.array(values, column.type.storage, order="C", copy=rows is None or None)
            return Column(column.name, own, column.type, None, column.texts, None, column.headings)

        return self.mapped(take)

    def call(self, question: EvaluationOptions) -> Inputs:
        by = {name: GroupColumn(column) for name, column in self.by.items()}
        return Inputs(question, self.truth, self.models, by or None, self.weights)

    def merged(self) -> "Batch":
        """Equal rows of one model as one, with their total weight. Itself, if that would save little."""
        [model], backend = self.models.values(), CPU
        if model.is_matrix or not _may_repeat_enough(model.values):
            return self
        rows = Rows(Column.of("none", np.zeros(self.rows, np.uint8)), model, self.weights)
        # A plain sort is ten times cheaper than the merge, and shows whether that can pay.
        if passes.rank(backend, replace(rows, weights=None), 1).ranking.steps > self.rows * _WORTH_MERGING:  # type: ignore[attr-defined]
            return self
        scope = Scope(backend, self.truth, None)
        cells = Segments(scope, {"truth": GroupColumn(self.truth)}, limit=self.rows)
        if self.by:
            segments = Segments(scope, {name: GroupColumn(column) for name, column in self.by.items()})
            crossed = passes.cross(backend, Rows(segments.codes, cells.codes), cells.count, None)
            cells = Segments(scope, {"cell": GroupColumn(crossed)}, limit=self.rows)
        ranking: Any = passes.rank_carrying(backend, rows, 1, cells.codes).ranking
        packed, weights, codes, first_half = ranking.sorted_rows()
        order = passes.group(backend, Column.of("cell", codes), None, cells.count).order.values
        grouped, codes, is_second = packed[order], codes[order], order >= first_half
        changes = (
            (grouped[1:] != grouped[:-1]) | (codes[1:] != codes[:-1]) | (is_second[1:] != is_second[:-1])
        )
        if len(firsts := np.flatnonzero(np.r_[True, changes])) > self.rows * _WORTH_MERGING:
            return self
        totals = (
            np.diff(firsts, append=self.rows).astype(float)
            if weights is None
            else np.add.reduceat(weights[order], firsts)
        )
        packed >>= 1
        packed[first_half:] |= packed.dtype.type(1 << (8 * packed.itemsize - 1))
        scores, a_row = scores_of(packed, model.type)[order[firsts]], np.empty(cells.count, np.intp)
        if model.type is BFLOAT16:
            scores = (scores.view(np.uint32) >> 16).astype(np.uint16)
        a_row[cells.codes.values] = np.arange(self.rows)
        merged = self._replace(models={}, weights=None).taken(a_row[codes[firsts]])
        return merged._replace(
            models=dict.fromkeys(self.models, model.with_values(scores, None)),
            weights=Column.of("sample_weight", totals),
        )

    def narrowed(self) -> "Batch":
        """With labels and segments in the narrowest type that holds them."""

        def narrow(column: Column) -> Column:
            if column.type.kind not in "iu" or not self.rows or column.values.min() < 0:
                return column
            values = column.values.astype(np.min_scalar_type(min(column.values.max(), 2**32)))
            if values.itemsize >= column.values.itemsize:
                return column
            return replace(column, values=values, type=BY_NAME[values.dtype.name])

        return self._replace(
            truth=narrow(self.truth), by={name: narrow(one) for name, one in self.by.items()}
        )

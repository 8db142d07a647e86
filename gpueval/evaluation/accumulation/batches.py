"""`Batch`, the columns of the rows that an accumulator receives and keeps."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gpueval import passes
from gpueval.backends.cpu.backend import CPU
from gpueval.backends.keys import scores_of
from gpueval.columns.column import Column, Rows
from gpueval.columns.number_types import BFLOAT16, BY_NAME, NumberType
from gpueval.columns.segment_columns import GroupColumn
from gpueval.columns.stacking import stacked
from gpueval.compute.scope import Scope
from gpueval.compute.segments import Segments
from gpueval.evaluation.evaluation_options import EvaluationOptions
from gpueval.evaluation.inputs import Inputs

if TYPE_CHECKING:
    from gpueval.backends.cpu.ranking import SortedRanking

# A merged row gains a weight, so merging pays only if it leaves this share of the rows or less.
_WORTH_MERGING = 1 / 3


class Batch(NamedTuple):
    """Some rows, by column. A batch that an accumulator keeps is a checked copy in host memory."""

    truth: Column
    weights: Column | None
    models: dict[str, Column]
    by: dict[str, Column]

    @classmethod
    def joined(cls, batches: Sequence["Batch"]) -> "Batch":
        """Return the batches end to end. If only some have weights, the rows of the others weigh 1."""
        weights = None
        if any(batch.weights is not None for batch in batches):
            weights = stacked([batch._weights_or_ones() for batch in batches])
        return cls(
            stacked([batch.truth for batch in batches]),
            weights,
            {name: stacked([batch.models[name] for batch in batches]) for name in batches[0].models},
            {name: stacked([batch.by[name] for batch in batches]) for name in batches[0].by},
        )

    @property
    def rows(self) -> int:
        return len(self.truth)

    @property
    def bytes(self) -> int:
        return self.rows * sum([column.width * column.type.storage.itemsize for column in self.columns()])

    def columns(self) -> list[Column]:
        """Return the truth, the models, the columns of `by` and any weights, in that order."""
        weights = [] if self.weights is None else [self.weights]
        return [self.truth, *self.models.values(), *self.by.values(), *weights]

    def mapped(self, change: Callable[[Column], Column]) -> "Batch":
        return Batch(
            change(self.truth),
            None if self.weights is None else change(self.weights),
            {name: change(column) for name, column in self.models.items()},
            {name: change(column) for name, column in self.by.items()},
        )

    def copied(self, rows: np.ndarray | None) -> "Batch":
        """Return a copy of the rows that a mask or an array of row numbers selects. None selects all."""

        def copy_column(column: Column) -> Column:
            if rows is None:
                values = np.array(column.values, column.type.storage, order="C")
            else:  # indexing has made a copy already
                values = np.asarray(column.values[rows], column.type.storage, order="C")
            return Column(column.name, values, column.type, texts=column.texts, headings=column.headings)

        return self.mapped(copy_column)

    def with_gaps(self, gaps: np.ndarray) -> "Batch":
        """Return the batch with a missing row at each of these row numbers, and its own rows between them."""
        is_gap = np.zeros(self.rows + len(gaps), bool)
        is_gap[gaps] = True
        spread = self.copied(np.maximum(np.cumsum(~is_gap) - 1, 0))
        return spread._replace(truth=replace(spread.truth, nulls=is_gap))

    def as_inputs(self, options: EvaluationOptions) -> Inputs:
        return Inputs(options, self.truth, self.models, self._group_columns() or None, self.weights)

    def with_narrow_integers(self) -> "Batch":
        """Return the batch with the truth and the segments in the narrowest integer type that holds them."""
        by = {name: narrowest(column) for name, column in self.by.items()}
        return self._replace(truth=narrowest(self.truth), by=by)

    def with_equal_rows_merged(self) -> "Batch":
        """Return a batch of one model in which equal rows are one row, with their total weight.

        Rows are equal if they have the same prediction and the same cell, which is the pair of a true class
        and a segment. The batch itself is returned if merging would save little.
        """
        [prediction] = self.models.values()
        if prediction.is_matrix or not _may_repeat_enough(prediction.values):
            return self
        most_rows = self.rows * _WORTH_MERGING
        rows = Rows(Column.of("none", np.zeros(self.rows, np.uint8)), prediction, self.weights)
        # A plain sort is ten times cheaper than the merge, and shows whether that can pay.
        if _rank_on_cpu(replace(rows, weights=None), None).steps > most_rows:
            return self

        # Sorting by score and then, stably, by cell puts equal rows next to each other.
        cells = self._cells()
        packed_keys, weights, cell_codes, first_half = _rank_on_cpu(rows, cells.codes).sorted_rows()
        assert cell_codes is not None
        order = passes.group(CPU, Column.of("cell", cell_codes), None, cells.count).order.values
        keys, cell_codes, in_second_half = packed_keys[order], cell_codes[order], order >= first_half
        differs_from_last = (
            (keys[1:] != keys[:-1])
            | (cell_codes[1:] != cell_codes[:-1])
            | (in_second_half[1:] != in_second_half[:-1])
        )
        run_starts = np.flatnonzero(np.r_[True, differs_from_last])
        if len(run_starts) > most_rows:
            return self

        if weights is None:
            run_weights = np.diff(run_starts, append=self.rows).astype(float)
        else:
            run_weights = np.add.reduceat(weights[order], run_starts)
        scores = _unpacked_scores(packed_keys, first_half, prediction.type)[order[run_starts]]
        if prediction.type is BFLOAT16:
            scores = (scores.view(np.uint32) >> 16).astype(np.uint16)
        # Any row of a cell can supply its truth and its segment.
        row_of_cell = np.empty(cells.count, np.intp)
        row_of_cell[cells.codes.values] = np.arange(self.rows)
        merged = self._replace(models={}, weights=None).copied(row_of_cell[cell_codes[run_starts]])
        return merged._replace(
            models=dict.fromkeys(self.models, prediction.with_values(scores, None)),
            weights=Column.of("sample_weight", run_weights),
        )

    def _cells(self) -> Segments:
        """Number the pairs of a true class and a segment that occur."""
        scope = Scope(CPU, self.truth, None)
        classes = Segments(scope, {"truth": GroupColumn(self.truth)}, limit=self.rows)
        if not self.by:
            return classes
        segments = Segments(scope, self._group_columns())
        pairs = passes.cross(CPU, Rows(segments.codes, classes.codes), classes.count, None)
        return Segments(scope, {"cell": GroupColumn(pairs)}, limit=self.rows)

    def _group_columns(self) -> dict[str, GroupColumn]:
        return {name: GroupColumn(column) for name, column in self.by.items()}

    def _weights_or_ones(self) -> Column:
        return Column.of("sample_weight", np.ones(self.rows)) if self.weights is None else self.weights


def _may_repeat_enough(values: np.ndarray) -> bool:
    """Guess from a random sample whether merging can pay.

    If each value came three times, a sample of this size would hold about 144 repeats.
    """
    size = min(12 * math.isqrt(len(values)), len(values))
    sample = np.sort(values[np.random.default_rng(0).choice(len(values), size, replace=False)])
    return bool(np.count_nonzero(sample[1:] == sample[:-1]) > min(90, size / 2))


def _rank_on_cpu(rows: Rows, carried: Column | None) -> "SortedRanking":
    from gpueval.backends.cpu.ranking import SortedRanking  # late, to keep start-up short

    ranking = passes.rank(CPU, rows, 1, carried).ranking
    assert isinstance(ranking, SortedRanking)
    return ranking


def _unpacked_scores(packed_keys: np.ndarray, first_half: int, score_type: NumberType) -> np.ndarray:
    """Return the scores of a ranking's sorted rows. It overwrites `packed_keys`.

    Packing shifts a key left to make room for the truth. The top bit that this loses is set in the rows from
    `first_half` on.
    """
    packed_keys >>= 1
    packed_keys[first_half:] |= packed_keys.dtype.type(1 << (8 * packed_keys.itemsize - 1))
    return scores_of(packed_keys, score_type)


def narrowest(column: Column) -> Column:
    if column.type.kind not in "iu" or not len(column) or column.values.min() < 0:
        return column
    values = column.values.astype(np.min_scalar_type(min(column.values.max(), 2**32)))
    if values.itemsize >= column.values.itemsize:
        return column
    return replace(column, values=values, type=BY_NAME[values.dtype.name])

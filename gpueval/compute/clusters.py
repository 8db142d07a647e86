"""Numbers the clusters of `cluster_by`, and sums terms over the rows of each."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpueval import passes
from gpueval.backends.protocol import Grouping
from gpueval.columns.column import Column, Rows
from gpueval.columns.segment_columns import GroupColumn
from gpueval.compute.scope import Scope
from gpueval.compute.segments import Segments
from gpueval.formulas.sums import Term
from gpueval.lazy import cached_property

_MOST_CLUSTERS = 2**31 - 1  # their numbers are int32


class _Cells(NamedTuple):
    """The cells of all rows, or those of the segments."""

    codes: Column  # each row's cell
    places: np.ndarray  # each cell's place, in ascending order


class Clusters:
    """The cluster of each row of a call.

    A cell is the rows of one cluster at one place. The cells of all rows come first, and then those of each
    segment. Only cells that have a row exist, so there are at most twice as many as rows.

    Attributes:
        codes: Each row's position among the sorted ids. Neither the order of the rows nor a row that is left
            out can change it, so neither changes what the bootstrap draws.
        count: The number of clusters that have a row which counts.
    """

    def __init__(self, scope: Scope, ids: GroupColumn, segments: Segments | None) -> None:
        numbered = Segments(replace(scope, present=scope.keep), {"cluster": ids}, _MOST_CLUSTERS)
        self.codes, self.count = numbered.codes, numbered.count
        self.places = 1 + (segments.count if segments else 0)
        self._scope, self._segments = scope, segments

    @cached_property
    def place_of_cell(self) -> np.ndarray:
        return np.concatenate([cells.places for cells in self._cells])

    def sums(self, rows: Rows | Sequence[Rows], terms: tuple[Term, ...]) -> np.ndarray:
        """Return the weighted sums of the terms as [term][cell].

        If a row has another value within its segment, `rows` lists those for all rows and for the segments.
        """
        each = [rows] * len(self._cells) if isinstance(rows, Rows) else rows
        sums = (
            passes.reduce(self._scope.backend, summed, terms, grouping, None, None)
            for summed, grouping in zip(each, self._groupings, strict=True)
        )
        return np.hstack([[totals[term.name] for term in terms] for totals in sums])

    def count_by_class(self, codes: Column, classes: int) -> np.ndarray:
        """Return how many clusters have a row of each class, as [place][class]."""
        counts = np.zeros(self.places * classes, np.int64)
        for cells in self._cells:
            cell, code = np.divmod(self._pairs(cells.codes, codes, classes)[1], classes)
            counts += np.bincount(cells.places[cell] * classes + code, minlength=len(counts))
        return counts.reshape(self.places, classes)

    @cached_property
    def _cells(self) -> list[_Cells]:
        of_all_rows = _Cells(self.codes, np.zeros(self.count, np.int64))
        if self._segments is None:
            return [of_all_rows]
        pairs, occurring = self._pairs(self._segments.codes, self.codes, self.count)
        numbers = np.arange(len(occurring), dtype=np.int32)
        codes = passes.encode(self._scope.backend, pairs, self._scope.keep, occurring, numbers).codes
        return [of_all_rows, _Cells(codes, 1 + occurring // self.count)]

    @cached_property
    def _groupings(self) -> list[Grouping]:
        backend, keep = self._scope.backend, self._scope.keep
        return [passes.group(backend, cells.codes, keep, len(cells.places)) for cells in self._cells]

    def _pairs(self, outer: Column, inner: Column, inner_count: int) -> tuple[Column, np.ndarray]:
        """Return outer * inner_count + inner for each row, and the sorted values of that which occur."""
        backend, keep = self._scope.backend, self._scope.keep
        pairs = passes.cross(backend, Rows(outer, inner, None, keep), inner_count, None)
        occurring = passes.distinct(backend, pairs, keep, len(pairs))
        assert occurring is not None
        return pairs, occurring

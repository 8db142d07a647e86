"""Cuts rows that lie grouped by segment into pieces, for a warp or a loop each, and adds the pieces up."""

from abc import ABC, abstractmethod
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from gpueval.backends.draws import Draws
from gpueval.backends.spans import ALONE, Surroundings
from gpueval.columns.column import Column
from gpueval.tallies.ranking import RankSums
from gpueval.tallies.tally import unit_scale


class Pieces(NamedTuple):
    """A bin is a segment's rows; or, if they are sorted, one half of them (see `keys`)."""

    table: np.ndarray  # a column per piece: its start, its stop, its bin's start and stop, and its segment
    firsts: np.ndarray  # each segment's first piece

    @classmethod
    def of(cls, sizes: np.ndarray, most_rows: int, alignment: int = 1) -> "Pieces":
        """`sizes` is [segment][bin]. Every segment gets a piece, even if it has no row."""
        counts = -(-sizes // most_rows)
        counts[:, 0] = np.maximum(counts[:, 0], ~counts.any(axis=1))
        counts = counts.ravel()
        of_piece, firsts = np.repeat(np.arange(len(counts)), counts), counts.cumsum() - counts
        bin_start = bin_edges(sizes, alignment)[of_piece]
        bin_stop = bin_start + sizes.ravel()[of_piece]
        start = bin_start + (np.arange(len(of_piece)) - firsts[of_piece]) * most_rows
        table = (
            start,
            np.minimum(start + most_rows, bin_stop),
            bin_start,
            bin_stop,
            of_piece // sizes.shape[1],
        )
        return cls(np.array(table), firsts[:: sizes.shape[1]])

    @property
    def size(self) -> int:
        return int(self.table.shape[1])

    def totals(self, per_piece: np.ndarray, combine: np.ufunc = np.add) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):
            return combine.reduceat(per_piece, self.firsts, axis=-1)


def bin_edges(sizes: np.ndarray, alignment: int = 1) -> np.ndarray:
    return np.concatenate([[0], (-(-sizes.ravel() // alignment) * alignment).cumsum()])


class SegmentRanking(ABC):
    """The scalars of a `Ranking`, as arrays with a value per segment. A back end scans the pieces."""

    def __init__(self, pieces: Pieces, span_totals: np.ndarray) -> None:
        self._pieces, self._span_totals = pieces, span_totals
        self._link(ALONE)

    def within(self, around: Surroundings) -> "SegmentRanking":
        other = copy(self)
        other._link(around)
        return other

    def _link(self, around: Surroundings) -> None:
        from gpueval.backends.cpu.segments import link_pieces

        pieces, span_totals = self._pieces, self._span_totals
        self._starts, totals = np.empty(span_totals.shape), np.empty((2, len(pieces.firsts)))
        totals[0], totals[1] = around.tp, around.fp
        link_pieces(span_totals, pieces.table[-1], self._starts, totals)
        self.positives, self.negatives = (
            totals[0] + around.later_positives,
            totals[1] + around.later_negatives,
        )
        # In a table of all steps, each segment's come after a zero.
        self._starts[2] = span_totals[2].cumsum() - span_totals[2] + pieces.table[-1]
        self._table_size = int(span_totals[2].sum()) + len(pieces.firsts)

    @abstractmethod
    def _scan(self, of_segment: np.ndarray) -> np.ndarray:
        """Per piece, `RankSums` and the area until the limit.

        `of_segment` has rows of positives, negatives, their two scales, and the limit on false positives.
        """

    def _scanned(self, fp_limits: np.ndarray) -> np.ndarray:
        totals = self.positives, self.negatives
        return self._scan(np.array([*totals, *map(unit_scale, totals), fp_limits]))

    def sums(self) -> RankSums:
        areas, precisions, gaps, _ = self._scanned(np.zeros(len(self.positives)))
        total: Any = self._pieces.totals
        return RankSums(total(areas), total(precisions), total(gaps, np.maximum))

    def twice_pairs_won(self) -> None:
        return None

    def twice_area_until(self, fp_limits: np.ndarray) -> np.ndarray:
        return self._pieces.totals(self._scanned(fp_limits)[-1])

    # The rest needs rows that carry their numbers.

    @abstractmethod
    def placements(self, rows: int) -> Column:
        """Each row's share of the other class in its segment that it is in order with; a tie is half."""

    @abstractmethod
    def _resample(self, scales: np.ndarray, draws: Draws, max_fpr: float | None) -> np.ndarray:
        """As [field][segment][resample]: positives, negatives, `RankSums` and the area until `max_fpr`."""

    def resampled(self, draws: Draws, max_fpr: float | None) -> "ResampledRanking":
        """Without `max_fpr`, only the whole area is summed."""
        scales = unit_scale(np.array([self.positives, self.negatives]))
        return ResampledRanking(self._resample(scales, draws, max_fpr), scales)


class ResampledRanking:
    """The scalars of a `Ranking`, as arrays with a value per segment and resample."""

    def __init__(self, fields: np.ndarray, scales: np.ndarray) -> None:
        self.positives, self.negatives, area, precision, gap, area_until = fields.reshape(len(fields), -1)
        tp_ratio, fp_ratio = (unit_scale(fields[:2]) / scales[..., None]).reshape(2, -1)
        self._sums: Any = RankSums(
            area * tp_ratio * fp_ratio, precision * tp_ratio, gap * tp_ratio * fp_ratio
        )
        self._area_until = area_until * tp_ratio * fp_ratio

    def sums(self) -> RankSums:
        return self._sums

    def twice_pairs_won(self) -> None:
        return None

    def twice_area_until(self, _fp_limits: np.ndarray) -> np.ndarray:
        return self._area_until

"""Cuts rows that are grouped by segment into pieces, each for one warp or loop, and adds the pieces up."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpueval.backends.draws import Draws
from gpueval.backends.keys import key_dtype, scores_of
from gpueval.backends.spans import ALONE, Surroundings
from gpueval.columns.column import Column
from gpueval.columns.number_types import NumberType
from gpueval.formulas.programs import Candidates, Program
from gpueval.tallies.ranking import RankSums
from gpueval.tallies.tally import unit_scale


class Pieces(NamedTuple):
    """Consecutive ranges of rows, none of which crosses the edge of a bin.

    A bin is the rows of one segment or, if the rows are sorted, one half of them (see `backends.keys`).
    """

    table: np.ndarray  # a column per piece: its start, its stop, its bin's start and stop, and its segment
    firsts: np.ndarray  # each segment's first piece
    halves: np.ndarray  # which of its segment's bins each piece lies in

    @classmethod
    def of(cls, sizes: np.ndarray, most_rows: int, alignment: int = 1) -> "Pieces":
        """Cut up bins whose sizes are [segment][bin]. Every segment gets a piece, even if it has no row."""
        counts = -(-sizes // most_rows)
        counts[:, 0] = np.maximum(counts[:, 0], ~counts.any(axis=1))
        counts = counts.ravel()
        bin_of_piece, firsts = np.repeat(np.arange(len(counts)), counts), counts.cumsum() - counts
        bin_start = bin_edges(sizes, alignment)[bin_of_piece]
        bin_stop = bin_start + sizes.ravel()[bin_of_piece]
        start = bin_start + (np.arange(len(bin_of_piece)) - firsts[bin_of_piece]) * most_rows
        stop = np.minimum(start + most_rows, bin_stop)
        segment, half = np.divmod(bin_of_piece, sizes.shape[1])
        return cls(np.array([start, stop, bin_start, bin_stop, segment]), firsts[:: sizes.shape[1]], half)

    @property
    def size(self) -> int:
        return int(self.table.shape[1])

    def totals(self, per_piece: np.ndarray, combine: np.ufunc = np.add) -> np.ndarray:
        """Combine the values of each segment's pieces, which lie along the last axis."""
        with np.errstate(over="ignore", invalid="ignore"):
            return combine.reduceat(per_piece, self.firsts, axis=-1)

    def leaders(self, shortfalls: np.ndarray, merits: np.ndarray) -> np.ndarray:
        """Return each segment's first piece with the least shortfall, and among those the most merit.

        A piece whose shortfall is NaN has no candidate. A segment without any gets its first piece.
        """
        segment_of = self.table[-1]
        is_nearest = shortfalls == self.totals(shortfalls, np.fmin)[..., segment_of]
        merits = np.where(is_nearest, merits, np.nan)
        leads = merits == self.totals(merits, np.fmax)[..., segment_of]
        first = self.totals(np.where(leads, np.arange(self.size), self.size), np.minimum)
        return np.where(first < self.size, first, self.firsts)


def bin_edges(sizes: np.ndarray, alignment: int = 1) -> np.ndarray:
    """Return where each bin starts, which is a multiple of `alignment`, and then where the last ends."""
    return np.concatenate([[0], (-(-sizes.ravel() // alignment) * alignment).cumsum()])


class SegmentRanking(ABC):
    """Gives the numbers that a `Ranking` gives, but as arrays with a value for each segment.

    Each back end has a subclass that scans the pieces, in its `segment_ranking` module.
    """

    def __init__(self, pieces: Pieces, span_totals: np.ndarray, score_type: NumberType) -> None:
        self._pieces, self._span_totals, self._score_type = pieces, span_totals, score_type
        self._link(ALONE)

    def within(self, around: Surroundings) -> "SegmentRanking":
        """Return a copy that counts these rows as one range of a larger ranking."""
        other = copy(self)
        other._link(around)
        return other

    def _link(self, around: Surroundings) -> None:
        from gpueval.backends.cpu.spans import link_pieces  # late, to keep start-up short

        pieces, span_totals = self._pieces, self._span_totals
        self._starts, totals = np.empty(span_totals.shape), np.empty((2, len(pieces.firsts)))
        totals[0], totals[1] = around.tp, around.fp
        link_pieces(span_totals, pieces.table[-1], self._starts, totals)
        self.positives = totals[0] + around.later_positives
        self.negatives = totals[1] + around.later_negatives
        # In the table of all steps, each segment's steps come after an entry of zero.
        self._starts[2] = span_totals[2].cumsum() - span_totals[2] + pieces.table[-1]
        self._table_size = int(span_totals[2].sum()) + len(pieces.firsts)

    @abstractmethod
    def _scan(self, of_segment: np.ndarray) -> np.ndarray:
        """Return, as [field][piece], the fields of `RankSums` and then twice the area up to the limit.

        `of_segment` has a column for each segment. Its rows are the positives, the negatives, the scales of
        those two, and the limit on false positives.
        """

    def _scanned(self, fp_limits: np.ndarray) -> np.ndarray:
        totals = self.positives, self.negatives
        return self._scan(np.array([*totals, *map(unit_scale, totals), fp_limits]))

    def sums(self) -> RankSums:
        areas, precisions, gaps, _ = self._scanned(np.zeros(len(self.positives)))
        total: Callable[..., Any] = self._pieces.totals  # `RankSums` declares floats, and these are arrays
        return RankSums(total(areas), total(precisions), total(gaps, np.maximum))

    def twice_pairs_won(self) -> None:
        return None

    def twice_area_until(self, fp_limits: np.ndarray) -> np.ndarray:
        return self._pieces.totals(self._scanned(fp_limits)[-1])

    @abstractmethod
    def _search(self, program: Program, totals: np.ndarray) -> np.ndarray:
        """Return each piece's best step as [field][piece]. `totals` is [positives, negatives][segment].

        The fields are those of `Candidate`, but in place of the threshold come the bits of a uint64: the
        step's key without its top bit. The shortfall is NaN if the piece has no step that is not ruled out.
        """

    def search(self, program: Program) -> Candidates:
        """Return each segment's best step, the highest among equals."""
        by_piece = self._search(program, np.array([self.positives, self.negatives]))
        leaders = self._pieces.leaders(*by_piece[:2])
        shortfalls, merits, bits, tp, fp = np.ascontiguousarray(by_piece[:, leaders])
        dtype = key_dtype(self._score_type)
        top_bits = self._pieces.halves[leaders].astype(dtype) << dtype.type(8 * dtype.itemsize - 1)
        keys, of_segment = np.unique(bits.view(np.uint64).astype(dtype) | top_bits, return_inverse=True)
        with np.errstate(all="ignore"):  # a segment without a step has a key that may be no score's
            return Candidates(shortfalls, merits, scores_of(keys, self._score_type)[of_segment], tp, fp)

    # The methods below need rows that were ranked with `ROW_NUMBERS`.

    @abstractmethod
    def placements(self, rows: int) -> Column:
        """Return each row's placement value, from which DeLong's method finds the variance of the AUC.

        It is the share of the other class in the row's segment that the row is correctly ordered with. A tie
        counts as half.
        """

    @abstractmethod
    def _resample(self, scales: np.ndarray, draws: Draws, max_fpr: float | None) -> np.ndarray:
        """Return the sums of each resample as [field][segment][resample].

        The fields are the positives, the negatives, those of `RankSums`, and twice the area up to `max_fpr`.
        """

    @abstractmethod
    def _search_resamples(self, draws: Draws, totals: np.ndarray, program: Program) -> np.ndarray:
        """Return the best step of each resample as [shortfall, merit, tp, fp][segment][resample].

        `totals` holds the first two fields of `_resample`.
        """

    def resampled(self, draws: Draws, max_fpr: float | None) -> "ResampledRanking":
        """Return the sums of bootstrap resamples. Without `max_fpr`, only the whole area is summed."""
        scales = unit_scale(np.array([self.positives, self.negatives]))
        fields = self._resample(scales, draws, max_fpr)
        return ResampledRanking(fields, scales, partial(self._search_resamples, draws, fields[:2]))


class ResampledRanking:
    """Gives the numbers that a `Ranking` gives, as flat arrays with a value per segment and resample."""

    def __init__(
        self, fields: np.ndarray, scales: np.ndarray, search: Callable[[Program], np.ndarray]
    ) -> None:
        self._search = search
        self.positives, self.negatives, area, precision, gap, area_until = fields.reshape(len(fields), -1)
        tp_ratio, fp_ratio = (unit_scale(fields[:2]) / scales[..., None]).reshape(2, -1)
        self._sums = RankSums(area * tp_ratio * fp_ratio, precision * tp_ratio, gap * tp_ratio * fp_ratio)
        self._area_until = area_until * tp_ratio * fp_ratio

    def sums(self) -> RankSums:
        return self._sums

    def twice_pairs_won(self) -> None:
        return None

    def twice_area_until(self, _fp_limits: np.ndarray) -> np.ndarray:
        return self._area_until

    def search(self, program: Program) -> Candidates:
        """Return each resample's best step. No metric reads its threshold, which is left as NaN."""
        shortfalls, merits, tp, fp = self._search(program).reshape(4, -1)
        return Candidates(shortfalls, merits, np.full(len(tp), np.nan), tp, fp)

"""Compares what a pass gave on the CPU with what it gave on a card."""

import math
import operator
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from gpueval.backends.draws import Draws
from gpueval.backends.protocol import Backend, Ranked
from gpueval.backends.spans import Surroundings
from gpueval.columns.column import Column
from gpueval.exceptions import BackendMismatch
from gpueval.formulas.programs import Candidate, Candidates, Program
from gpueval.formulas.sums import Sums
from gpueval.tallies.ranking import RankedRows, Ranking, RankSums, StepTable
from gpueval.tallies.tally import unit_scale
from gpueval.type_names import Values

Result = TypeVar("Result")
Total = TypeVar("Total", float, np.ndarray)

# Relative to the sum of the terms' magnitudes. Where no term is negative, that is the sum itself.
TOLERANCE = 1e-12
_EXACT_FLOATS = ("pivot", "thresholds")


class Results(NamedTuple, Generic[Result]):
    """What one pass gave on each back end."""

    name: str
    cpu: Result
    cuda: Result
    arguments: tuple[Any, ...]
    cpu_backend: Backend


def compare_plainly(results: Results[Result]) -> Result:
    compare(results.name, results.cpu, results.cuda)
    return results.cpu


def compare_rankings(results: Results[Ranked]) -> Ranked:
    """Return a ranking that also compares whatever is read from it later."""
    cpu, cuda, (_, _, *options) = results.cpu, results.cuda, results.arguments
    carries, every_step = bool(options) and options[0] is not None, all(options[1:])
    compare("rank.others", cpu.others, cuda.others)
    return Ranked(_BothRankings(cpu.ranking, cuda.ranking, carries, every_step), cpu.others)


class _BothScalars:
    """The scalars of two rankings, or their arrays by segment."""

    def __init__(self, cpu: Any, cuda: Any) -> None:
        self._cpu, self._cuda = cpu, cuda
        self.positives, self.negatives = cpu.positives, cpu.negatives
        compare("rank.positives", cpu.positives, cuda.positives)
        compare("rank.negatives", cpu.negatives, cuda.negatives)
        self._sums = cpu.sums()
        if not np.isfinite(self.positives + self.negatives).all():
            return  # the weights overflow, which the caller refuses
        # These terms are differences of running totals, so the totals set their magnitude.
        positives, negatives = (total * unit_scale(total) for total in (self.positives, self.negatives))
        self._magnitudes = RankSums(2 * positives * negatives, positives, positives * negatives)
        # Totals that round to either side of a power of two get different scales.
        tp_ratio = unit_scale(self.positives) / unit_scale(cuda.positives)
        self._area_ratio = tp_ratio * (unit_scale(self.negatives) / unit_scale(cuda.negatives))
        rescaled = map(operator.mul, cuda.sums(), (self._area_ratio, tp_ratio, self._area_ratio))
        for field, ours, theirs, magnitude in zip(RankSums._fields, self._sums, rescaled, self._magnitudes):
            compare(f"rank.{field}", ours, theirs, magnitude=magnitude)

    def sums(self) -> RankSums:
        return self._sums

    def twice_pairs_won(self) -> float | None:
        on_cpu, on_cuda = self._cpu.twice_pairs_won(), self._cuda.twice_pairs_won()
        if isinstance(on_cuda, float):  # the CPU has no such shortcut for weights
            area = on_cuda * unit_scale(self.positives) * unit_scale(self.negatives)
            compare(
                "rank.twice_pairs_won", self._sums.twice_area, area, magnitude=self._magnitudes.twice_area
            )
        elif None not in (on_cpu, on_cuda):  # a table never counts pairs
            compare("rank.twice_pairs_won", on_cpu, on_cuda)
        return on_cpu

    def twice_area_until(self, fp_limit: Total) -> Total:
        on_cpu, on_cuda = self._cpu.twice_area_until(fp_limit), self._cuda.twice_area_until(fp_limit)
        compare(
            "rank.twice_area_until", on_cpu, on_cuda * self._area_ratio, magnitude=self._magnitudes.twice_area
        )
        return on_cpu

    def search(self, program: Program) -> Any:
        """Compare the winners by their ratings, since sums that round differently may prefer other steps."""
        on_cpu, on_cuda = self._cpu.search(program), self._cuda.search(program)
        _compare_ratings(on_cpu, on_cuda, program)
        return on_cpu

    def within(self, around: Surroundings) -> "_BothScalars":
        return _BothScalars(self._cpu.within(around), self._cuda.within(around))

    def placements(self, rows: int) -> Column:
        on_cpu = self._cpu.placements(rows)
        compare("rank.placements", on_cpu, self._cuda.placements(rows), magnitude=1)
        return on_cpu

    def resampled(self, draws: Draws, max_fpr: float | None) -> "_BothScalars":
        return _BothScalars(self._cpu.resampled(draws, max_fpr), self._cuda.resampled(draws, max_fpr))


class _BothRankings(_BothScalars):
    def __init__(self, cpu: RankedRows, cuda: RankedRows, carries: bool, every_step: bool = True) -> None:
        super().__init__(cpu, cuda)
        self.score_type, self._table = cpu.score_type, cpu.table()
        self._is_exact = isinstance(self.positives, int) and not carries
        if every_step and math.isfinite(self.positives + self.negatives):
            compare("rank", self._table, cuda.table())

    def table(self) -> StepTable:
        return self._table

    def map_tables(self, read: Callable[[StepTable], Result]) -> list[Result]:
        return [read(self._table)]

    def sorted_rows(self) -> Any:
        return self._cpu.sorted_rows()

    def within(self, around: Surroundings) -> "_BothRankings":
        return _BothRankings(self._cpu.within(around), self._cuda.within(around), not self._is_exact)

    def search(self, program: Program) -> Candidate | None:
        on_cpu, on_cuda = self._cpu.search(program), self._cuda.search(program)
        compare("search: finding a threshold", on_cpu is not None, on_cuda is not None)
        if on_cpu is not None and self._is_exact and program.is_exact:
            compare("search", on_cpu, on_cuda, 0)
        elif on_cpu is not None:  # sums round differently, so thresholds agree when their values do
            _compare_ratings(on_cpu, on_cuda, program)
        return on_cpu

    def by_segment(self, segments: int, codes: Column | None) -> _BothScalars:
        return _BothScalars(self._cpu.by_segment(segments, codes), self._cuda.by_segment(segments, codes))

    def score_reaching(self, weight: float) -> float:
        on_cpu = self._cpu.score_reaching(weight)
        compare("rank.score_reaching", on_cpu, self._cuda.score_reaching(weight), 0)
        return on_cpu

    def joined(self, other: Ranking) -> Ranking:
        return self._cpu.joined(other)


def _compare_ratings(cpu: Candidate | Candidates, cuda: Candidate | Candidates, program: Program) -> None:
    """Compare the shortfalls, and the merits wherever the bounds are met."""
    compare("search.shortfall", cpu.shortfall, cuda.shortfall, magnitude=np.maximum(cpu.shortfall, 1))
    ours, theirs = (np.where(cpu.shortfall == 0, side.merit, 0.0) for side in (cpu, cuda))
    compare("search.merit", ours, theirs, magnitude=np.maximum(abs(ours), program.merit_scale))


def compare(
    field: str, cpu: Any, cuda: Any, tolerance: float = TOLERANCE, magnitude: Values | None = None
) -> None:
    """Raise `BackendMismatch` unless two numbers, arrays, columns, `Sums` or named tuples of them agree.

    Floats may differ by `tolerance` times `magnitude`, which by default is their own size.
    """
    if hasattr(cpu, "_fields"):
        for name, ours, theirs in zip(cpu._fields, cpu, cuda):
            compare(f"{field}.{name}", ours, theirs, 0 if name in _EXACT_FLOATS else tolerance)
        return
    if isinstance(cpu, Sums):
        for name, ours in cpu.items():
            compare(f"{field}.{name}", ours, cuda[name], tolerance)
        return
    if isinstance(cpu, Column):
        cpu, cuda = cpu.on_host().values, cuda.on_host().values
    ours, theirs = np.asarray(cpu), np.asarray(cuda)
    if ours.shape != theirs.shape or (cpu is None) != (cuda is None):
        raise BackendMismatch(
            f"{field} is {ours} (shape {ours.shape}) on the CPU but {theirs} ({theirs.shape}) on the GPU"
        )
    agrees = ours == theirs
    if ours.dtype.kind == "f":
        with np.errstate(invalid="ignore", over="ignore"):
            allowed = tolerance * (np.minimum(abs(ours), abs(theirs)) if magnitude is None else magnitude)
            agrees |= (abs(ours - theirs) <= allowed) | (np.isnan(ours) & np.isnan(theirs))
    if not np.all(agrees):
        at = tuple(np.argwhere(~agrees)[0].tolist()) if ours.ndim else ()
        where = f"{field}{list(at)}" if at else field
        raise BackendMismatch(
            f"{where} is {ours[at].item()!r} on the CPU but {theirs[at].item()!r} on the GPU"
        )

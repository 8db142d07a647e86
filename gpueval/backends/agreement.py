"""Runs each pass on both back ends and compares the results."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gpueval.backends.draws import Draws
from gpueval.backends.protocol import Backend, BadRows, Ranked, RowTerm
from gpueval.backends.spans import Surroundings
from gpueval.exceptions import BackendMismatch
from gpueval.inputs.column import Column
from gpueval.tallies.programs import Candidate, Program
from gpueval.tallies.ranking import Ranking, RankSums, StepTable
from gpueval.tallies.residuals import ResidualSums
from gpueval.tallies.tally import unit_scale

# Relative to the sum of the terms' magnitudes. Where no term is negative, that is the sum itself.
TOLERANCE = 1e-12
_EXACT_FLOATS = ("largest", "zero_truths", "pivot", "thresholds")


class Both:
    """A `Backend` that returns the CPU's results once the GPU has given the same."""

    name = "both"

    def __init__(self, cpu: Backend, cuda: Backend) -> None:
        self._cpu, self._cuda = cpu, cuda

    def adopt(self, column: Column) -> Column:
        return column  # each side adopts for itself

    def adopt_into(self, column: Column, _spent: Column | None) -> Column:
        return column

    def __getattr__(self, operation: str) -> Callable[..., Any]:
        return lambda *arguments: self._run(operation, arguments)

    def _run(self, operation: str, arguments: tuple[Any, ...]) -> Any:
        on_cuda, on_cpu = (_attempt(getattr(side, operation), arguments) for side in (self._cuda, self._cpu))
        if on_cpu is BadRows or on_cuda is BadRows:
            _compare(f"{operation}: finding a bad row", on_cpu is BadRows, on_cuda is BadRows)
            raise BadRows
        if isinstance(on_cpu, Ranked):
            _compare("rank.others", on_cpu.others, on_cuda.others)
            return Ranked(_BothRankings(on_cpu.ranking, on_cuda.ranking, operation != "rank"), on_cpu.others)
        if isinstance(on_cpu, ResidualSums):
            _compare_residuals(on_cpu, on_cuda)
        elif isinstance(on_cpu, list):
            for pair in zip(on_cpu, on_cuda, strict=True):
                _compare_residuals(*pair)
        elif operation == "resample_terms":
            _compare_terms(arguments[2], on_cpu, on_cuda)
        else:
            # Atomics add weighted cells one row at a time, so their rounding can grow with the rows.
            by_atomics = len(arguments[0]) * 2.0**-53 if operation == "histogram" else 0
            _compare(operation, on_cpu, on_cuda, max(TOLERANCE, by_atomics))
        return on_cpu


def _attempt(method: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    try:
        return method(*arguments)
    except BadRows:
        return BadRows


class _BothScalars:
    """The scalars of two rankings, or their arrays by segment."""

    def __init__(self, cpu: Any, cuda: Any) -> None:
        self._cpu, self._cuda = cpu, cuda
        self.positives, self.negatives = cpu.positives, cpu.negatives
        _compare("rank.positives", cpu.positives, cuda.positives)
        _compare("rank.negatives", cpu.negatives, cuda.negatives)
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
            _compare(f"rank.{field}", ours, theirs, magnitude=magnitude)

    def sums(self) -> RankSums:
        return self._sums

    def twice_pairs_won(self) -> int | None:
        on_cpu, on_cuda = self._cpu.twice_pairs_won(), self._cuda.twice_pairs_won()
        if on_cuda is not None:  # a card counts in 32 bits or not at all
            _compare("rank.twice_pairs_won", on_cpu, on_cuda)
        return on_cpu

    def twice_area_until(self, fp_limit: float) -> float:
        on_cpu, on_cuda = self._cpu.twice_area_until(fp_limit), self._cuda.twice_area_until(fp_limit)
        _compare(
            "rank.twice_area_until", on_cpu, on_cuda * self._area_ratio, magnitude=self._magnitudes.twice_area
        )
        return on_cpu

    def within(self, around: Surroundings) -> "_BothScalars":
        return _BothScalars(self._cpu.within(around), self._cuda.within(around))

    def placements(self, rows: int) -> Column:
        on_cpu = self._cpu.placements(rows)
        _compare("rank.placements", on_cpu, self._cuda.placements(rows), magnitude=1)
        return on_cpu

    def resampled(self, draws: Draws, max_fpr: float | None) -> "_BothScalars":
        return _BothScalars(self._cpu.resampled(draws, max_fpr), self._cuda.resampled(draws, max_fpr))


class _BothRankings(_BothScalars):
    def __init__(self, cpu: Ranking, cuda: Ranking, carries: bool) -> None:
        super().__init__(cpu, cuda)
        self.score_type, self._table = cpu.score_type, cpu.table()
        self._is_exact = isinstance(self.positives, int) and not carries
        if math.isfinite(self.positives + self.negatives):
            _compare("rank", self._table, cuda.table())

    def table(self) -> StepTable:
        return self._table

    def map_tables(self, read: Callable[[StepTable], Any]) -> list[Any]:
        return [read(self._table)]

    def sorted_rows(self) -> Any:
        return self._cpu.sorted_rows()

    def within(self, around: Surroundings) -> "_BothRankings":
        return _BothRankings(self._cpu.within(around), self._cuda.within(around), not self._is_exact)

    def search(self, program: Program) -> Candidate | None:
        on_cpu, on_cuda = self._cpu.search(program), self._cuda.search(program)
        _compare("search: finding a threshold", on_cpu is not None, on_cuda is not None)
        if on_cpu is not None and self._is_exact:
            _compare("search", on_cpu, on_cuda, 0)
        elif on_cpu is not None:  # sums round differently, so thresholds agree when their values do
            _compare(
                "search.shortfall", on_cpu.shortfall, on_cuda.shortfall, magnitude=max(on_cpu.shortfall, 1)
            )
            if not on_cpu.shortfall:
                _compare(
                    "search.merit",
                    on_cpu.merit,
                    on_cuda.merit,
                    magnitude=max(abs(on_cpu.merit), program.merit_scale),
                )
        return on_cpu

    def by_segment(self, segments: int, codes: Column | None) -> _BothScalars:
        return _BothScalars(self._cpu.by_segment(segments, codes), self._cuda.by_segment(segments, codes))

    def score_reaching(self, weight: float) -> float:
        on_cpu = self._cpu.score_reaching(weight)
        _compare("rank.score_reaching", on_cpu, self._cuda.score_reaching(weight), 0)
        return on_cpu

    def joined(self, other: Ranking) -> Ranking:
        return self._cpu.joined(other)

    def __reduce__(self) -> tuple[Any, ...]:
        from gpueval.backends.cpu.steps import TableRanking

        return TableRanking, (self._table, self.score_type)


def _compare_residuals(cpu: ResidualSums, cuda: ResidualSums) -> None:
    for field, total in (("truth", cpu.absolute_truth), ("error", cpu.absolute)):
        ours, theirs = getattr(cpu, field), getattr(cuda, field)
        # Σ w|x - pivot| is not kept; both of these bound it.
        with np.errstate(over="ignore", invalid="ignore"):
            by_squares = np.sqrt(cpu.weight) * np.sqrt(ours.second)
            magnitude = np.fmin(
                np.where(by_squares, by_squares, np.inf), total + cpu.weight * abs(ours.pivot)
            )
        _compare(f"residual_sums.{field}.first", ours.first, theirs.first, magnitude=magnitude)
        cuda = cuda._replace(**{field: theirs._replace(first=ours.first)})
    _compare("residual_sums", cpu, cuda)


def _compare_terms(terms: Sequence[RowTerm], cpu: np.ndarray, cuda: np.ndarray) -> None:
    sums = dict(zip(terms, cpu))
    for (term, ours), theirs in zip(sums.items(), cuda):
        is_signed = term in (RowTerm.TRUTH_OFFSET, RowTerm.ERROR_OFFSET)
        magnitude = np.sqrt(sums[RowTerm.ONE]) * np.sqrt(sums[RowTerm(term + 1)]) if is_signed else None
        _compare(f"resample_terms.{term.name.lower()}", ours, theirs, magnitude=magnitude)


def _compare(field: str, cpu: Any, cuda: Any, tolerance: float = TOLERANCE, magnitude: Any = None) -> None:
    if isinstance(cpu, tuple):
        for name, ours, theirs in zip(cpu._fields, cpu, cuda):  # type: ignore[attr-defined]
            _compare(f"{field}.{name}", ours, theirs, 0 if name in _EXACT_FLOATS else tolerance)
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

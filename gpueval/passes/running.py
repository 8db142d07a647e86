"""The pass that keeps an accumulator's totals on its back end from one batch to the next."""

from dataclasses import replace

import numpy as np

from gpueval.backends.protocol import Backend
from gpueval.backends.running import BatchKind, BatchPlan, Collected, RunningTotals, Status
from gpueval.backends.term_code import COUNT_TERMS, every_matrix_term
from gpueval.columns.column import Rows
from gpueval.formulas.sums import JointMoments, Moments, Sums, Term
from gpueval.passes.agreement import Results, compare
from gpueval.passes.declaration import declare
from gpueval.passes.probe_data import ProbeData
from gpueval.tallies.errors import USUAL_TERMS


def _probe_cases(data: ProbeData, kind: BatchKind, logits: bool) -> list[tuple[ProbeData, Rows]]:
    """Return batches of this kind, each with the source that can spoil it."""
    if kind == BatchKind.MATRIX:
        sources = (4, data), (70, data.shrunk(10))
        return [
            (source, source.logits(width) if logits else source.probabilities(width))
            for width, source in sources
        ]
    batches = {
        BatchKind.AMOUNTS: [data.positive_amounts()],
        BatchKind.SCORES: [data.probabilities(), data.probabilities(2)],
        BatchKind.LABELS: [data.classes(100)],
        BatchKind.INDICATORS: [data.indicators()],
    }
    return [(data, rows) for rows in batches[kind]]


def _probe(
    both: Backend,
    data: ProbeData,
    kind: BatchKind | None = None,
    terms: tuple[Term, ...] = USUAL_TERMS,
    logits: bool = False,
) -> None:
    """Probe one variant. Without `kind`, take every kind through its kernels."""
    if kind is None:
        terms_by_kind = {BatchKind.AMOUNTS: USUAL_TERMS, BatchKind.MATRIX: every_matrix_term(False)[0]}
        for each_kind in BatchKind:
            _probe(both, data, each_kind, terms_by_kind.get(each_kind, COUNT_TERMS))
        return
    data = data.shrunk(4)._replace(masked=False)
    for source, rows in _probe_cases(data, kind, logits):
        classes = {BatchKind.SCORES: 2, BatchKind.LABELS: 100, BatchKind.MATRIX: rows.prediction.width}.get(
            kind, 0
        )
        ignored = 2 if kind in (BatchKind.AMOUNTS, BatchKind.MATRIX) else None
        probabilities_only = not logits and kind != BatchKind.AMOUNTS
        plan = BatchPlan(kind, classes, (), ignored, False, 1e140, probabilities_only, logits, 1, terms)
        spoilt = [*source.spoilt(rows), replace(rows, truth=source.with_cell(rows.truth, 120))]
        reversed_labels = tuple(range(classes))[::-1]
        _run(both, plan, [rows, rows])
        _run(both, plan._replace(drops=True, labels=reversed_labels), spoilt[:-1] or [rows])
        _run(both, plan._replace(keeps="rows"), [rows])
        if plan.counts_classes:
            _run(both, plan._replace(keeps="classes"), [rows])
        for bad in spoilt:
            _run(both, plan, [bad])


def _run(both: Backend, plan: BatchPlan, batches: list[Rows]) -> None:
    totals = running_totals(both, batches[0], plan)
    for rows in batches:
        totals.check(rows)
        if totals.status().fault:
            return
        totals.add()
    totals.collect()


class _BothTotals:
    """The totals of both back ends, which compare whatever is read from them."""

    def __init__(self, cpu: RunningTotals, cuda: RunningTotals, plan: BatchPlan) -> None:
        self._sides = cpu, cuda
        # Some terms cancel. This is about the largest size of any such term in the probe.
        self._largest_term = 1 if plan.kind == BatchKind.MATRIX else 100

    def check(self, rows: Rows) -> None:
        for side in self._sides:
            side.check(rows)

    def status(self) -> Status:
        cpu, cuda = (side.status() for side in self._sides)
        compare("running_totals.fault", tuple(cpu.fault or ()), tuple(cuda.fault or ()))
        if not cpu.fault:
            compare("running_totals.has_both_classes", cpu.has_both_classes, cuda.has_both_classes)
        return cpu

    def add(self) -> None:
        for side in self._sides:
            side.add()

    def collect(self) -> Collected:
        cpu, cuda = (side.collect() for side in self._sides)
        for field in ("rows", "dropped", "counts"):
            compare(f"running_totals.{field}", getattr(cpu, field), getattr(cuda, field))
        ours, theirs = _without_pivots(cpu.sums), _without_pivots(cuda.sums)
        for name, total in ours.items():
            magnitude = np.fmax(np.abs(total), self._largest_term * cpu.sums.weight)
            compare(f"running_totals.{name}", total, theirs[name], magnitude=magnitude)
        for our_rows, their_rows in zip(cpu.kept, cuda.kept, strict=True):
            for our_column, their_column in zip(our_rows.columns(), their_rows.columns()):
                compare("running_totals.kept", our_column, their_column, 0)
        return cpu


def _without_pivots(sums: Sums) -> dict[str, np.ndarray]:
    """Return the totals with their moments about zero, since the back ends choose their own pivots."""

    def plain(total: Moments | JointMoments | float) -> np.ndarray:
        if isinstance(total, JointMoments):
            return np.r_[plain(total.left), plain(total.right), total.product_about(0, 0, sums.weight)]
        return np.array(total.about(0, sums.weight) if isinstance(total, Moments) else total)

    return {name: plain(total) for name, total in sums.items()}


def _compare(results: Results[RunningTotals]) -> RunningTotals:
    return _BothTotals(results.cpu, results.cuda, results.arguments[1])


@declare(
    _probe,
    variant=lambda rows, plan: (plan.kind, plan.terms, plan.logits),
    compare=_compare,
    in_parts="running totals",
)
def running_totals(rows: Rows, plan: BatchPlan) -> RunningTotals:
    """Return empty totals for batches that have the types and widths of these rows, which are not read."""

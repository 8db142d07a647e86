"""A `Backend` that runs each pass on parts of the rows and adds the results.

Everything above it decides on all the rows, so labels, tasks and the rows named in errors are as in memory.
"""

from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import Any

import numpy as np

from gpueval.backends.protocol import (
    NO_ROW,
    Backend,
    BadRows,
    ClassLosses,
    Encoded,
    Narrowed,
    Others,
    Priced,
    Ranked,
    Survey,
)
from gpueval.inputs.column import Column, Rows
from gpueval.inputs.number_types import BY_DTYPE
from gpueval.scale.plans import Derived, Plan
from gpueval.scale.ranges import RangedRanking
from gpueval.scale.runners import Runner
from gpueval.scale.runs import sort_part
from gpueval.tallies.class_formulas import Counts
from gpueval.tallies.residuals import ResidualSums, centred

_ADDITIVE = ("split", "bin_probabilities", "losses_by_segment", "loss_total", "count_indicators")
_NAMES = {"deviations": "a median error", "trapezoids": "the area under given points"}


class NeedsAllRows(Exception):
    """Names what cannot be had from parts."""


def _without_rows(operation: str, backend: Backend, *arguments: Any) -> Any:
    result = getattr(backend, operation)(*arguments)
    if isinstance(result, tuple):
        return result._make(None if isinstance(one, Column) else one for one in result)  # type: ignore[attr-defined]
    return result


def _centred(operation: str, backend: Backend, *arguments: Any) -> ResidualSums:
    sum_about = partial(getattr(backend, operation), *arguments)
    with np.errstate(over="ignore", invalid="ignore"):
        return centred(sum_about(None), sum_about)


def _added(left: Any, right: Any) -> Any:
    if isinstance(left, Others):
        return Others(min(left.low, right.low), max(left.high, right.high))
    if isinstance(left, ResidualSums):
        return left.joined(right)
    if isinstance(left, tuple):
        return left._make(map(_added, left, right))  # type: ignore[attr-defined]
    return None if left is None else left + right


class Parted:
    def __init__(self, runner: Runner, rows: int, part_rows: int) -> None:
        self._runner, self._rows, self._part_rows = runner, rows, part_rows

    @property
    def name(self) -> str:
        return self._runner.name

    def adopt(self, column: Column) -> Column:
        return column

    def __getattr__(self, operation: str) -> Callable[..., Any]:
        if operation not in _ADDITIVE:
            raise NeedsAllRows(_NAMES.get(operation, "micro and per-sample averages over a matrix"))
        return partial(self._total, operation)

    def _each(self, operation: str, *arguments: Any, run: Any = _without_rows) -> Iterator[tuple[int, Any]]:
        sources: list[Any] = []
        plan = Plan(partial(run, operation), arguments, sources)
        return self._runner.map_parts(plan, sources, self._rows, self._part_rows)

    def _total(self, operation: str, *arguments: Any, run: Any = _without_rows) -> Any:
        results = self._each(operation, *arguments, run=run)
        with np.errstate(over="ignore", invalid="ignore"):
            return reduce(_added, (result for _, result in results))

    def _derived(self, name: str, dtype: Any, field: str | None, operation: str, *arguments: Any) -> Column:
        return Column(name, Derived((self._rows,), operation, arguments, field), BY_DTYPE[np.dtype(dtype)])

    def survey(self, *arguments: Any) -> Survey:
        firsts = [
            [min(start + row, NO_ROW) for row in found] for start, found in self._each("survey", *arguments)
        ]
        return Survey(*map(min, zip(*firsts)))

    def narrow(self, *arguments: Any) -> Narrowed:
        return self._total("narrow", *arguments)._replace(
            keep=self._derived("keep", bool, "keep", "narrow", *arguments)
        )

    def distinct(self, column: Column, keep: Column | None, limit: int) -> np.ndarray | None:
        labels = np.empty(0, np.int64)
        for _, own in self._each("distinct", column, keep, limit):
            if own is None or len(labels := np.union1d(labels, own)) > limit:
                return None
        return labels

    def encode(self, column: Column, keep: Column | None, labels: np.ndarray, codes: np.ndarray) -> Encoded:
        call = "encode", column, keep, labels, codes
        stranger = min(start + found.first_stranger for start, found in self._each(*call))
        return Encoded(self._derived(column.name, codes.dtype, "codes", *call), min(stranger, NO_ROW))

    def residual_sums(self, rows: Rows, _pivots: Any) -> ResidualSums:
        """Each part finds its own pivots, and adding them moves to the mean."""
        sums: ResidualSums = self._total("residual_sums", rows, run=_centred)
        if not sums.weight + sums.absolute + sums.absolute_truth < np.inf:
            raise BadRows
        return sums

    def residual_sums_by_column(self, rows: Rows) -> list[ResidualSums]:
        return [self.residual_sums(rows.part(index), None) for index in range(rows.truth.width)]

    def residual_sums_by_segment(self, rows: Rows, grouping: Any, _pivots: Any) -> ResidualSums:
        return self._total("residual_sums_by_segment", rows, grouping, run=_centred)

    def histogram(self, *arguments: Any) -> np.ndarray | None:
        total: Any = 0
        for _, counts in self._each("histogram", *arguments):
            if counts is None:
                return None
            with np.errstate(over="ignore"):
                total += counts
        return total

    def class_losses(self, rows: Rows, *options: Any) -> ClassLosses:
        winners = self._derived(rows.prediction.name, np.int32, "winners", "class_losses", rows, *options)
        return self._total("class_losses", rows, *options)._replace(winners=winners)

    def price(self, rows: Rows, costs: Counts, positive: int, last_flagged_key: int | None) -> Priced:
        call = "price", rows, costs, positive, last_flagged_key
        changes = self._derived("changes", float, "changes", *call) if last_flagged_key is None else None
        return self._total(*call)._replace(changes=changes)

    def cross(self, *arguments: Any) -> Column:
        return self._derived("crossed", np.int64, None, "cross", *arguments)

    def group(self, *arguments: Any) -> Derived:
        return Derived((self._rows,), "group", arguments)

    def rank(self, rows: Rows, positive: int) -> Ranked:
        return self.rank_carrying(rows, positive, None)

    def rank_carrying(self, rows: Rows, positive: int, carried: Column | None) -> Ranked:
        sources: list[Any] = []
        plan = Plan(sort_part, (rows, positive, carried), sources)
        runs = self._runner.keep_runs(plan, sources, self._rows, self._part_rows)
        others = reduce(_added, (outline.others for _, outline in runs))
        return Ranked(RangedRanking(self._runner, runs, rows.prediction.type, self._part_rows), others)

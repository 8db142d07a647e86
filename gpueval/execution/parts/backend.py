"""A `Backend` that runs each pass on parts of the rows and adds the results.

Everything above it decides on all the rows, so labels, tasks and the rows named in errors are as in memory.
"""

from functools import partial, reduce
from typing import Any

from gpueval.backends.protocol import Backend, Carried, Ranked
from gpueval.columns.column import Column, Rows
from gpueval.columns.number_types import BY_NAME
from gpueval.execution.parts.plans import Derived, Plan
from gpueval.execution.parts.ranged_ranking import RangedRanking
from gpueval.execution.parts.runners import Runner
from gpueval.execution.parts.sorted_runs import sort_part
from gpueval.passes.declaration import InParts, Pass, added


class NeedsAllRows(Exception):
    """Names what cannot be had from parts."""


def _columns_in(result: Any) -> dict[str, Column]:
    fields = result._asdict() if isinstance(result, tuple) else {}  # type: ignore[attr-defined]
    return {field: value for field, value in fields.items() if isinstance(value, Column)}


def _on_part(step: Pass[..., Any], backend: Backend, *arguments: Any) -> Any:
    """Any column in the result is left without its values."""
    result = (step.on_part or step)(backend, *arguments)
    emptied = {field: column.with_values(None, None) for field, column in _columns_in(result).items()}
    return result._replace(**emptied) if emptied else result


class PartwiseBackend:
    def __init__(self, runner: Runner, rows: int, part_rows: int) -> None:
        self._runner, self._rows, self._part_rows = runner, rows, part_rows

    @property
    def name(self) -> str:
        return self._runner.name

    def to_device(self, column: Column) -> Column:
        return column

    def to_device_reusing(self, column: Column, _spent: Column | None) -> Column:
        return column

    def run(self, step: Pass[..., Any], arguments: tuple[Any, ...]) -> Any:
        if isinstance(step.in_parts, str):
            raise NeedsAllRows(step.in_parts)
        if step.in_parts is InParts.SORTED:
            return self._ranked(*arguments)
        derived = partial(Derived, (self._rows,), step, arguments)
        if step.in_parts is InParts.PER_ROW:
            return Column(step.name, derived(), BY_NAME["int64"])
        sources: list[Any] = []
        plan = Plan(partial(_on_part, step), arguments, sources)
        result = step.in_parts(self._runner.map_parts(plan, sources, self._rows, self._part_rows), arguments)
        columns = {
            field: column.with_values(derived(field), None) for field, column in _columns_in(result).items()
        }
        return result._replace(**columns) if columns else result

    def _ranked(self, rows: Rows, positive: int, carried: Carried = None) -> Ranked:
        if isinstance(carried, str):
            raise NeedsAllRows("intervals and tests")  # only they ask for the row numbers
        sources: list[Any] = []
        plan = Plan(sort_part, (rows, positive, carried), sources)
        runs = self._runner.keep_runs(plan, sources, self._rows, self._part_rows)
        others = reduce(added, (outline.others for _, outline in runs))
        return Ranked(RangedRanking(self._runner, runs, rows.prediction.type, self._part_rows), others)

"""A `Backend` that runs each pass on parts of the rows and combines the results.

Everything above it decides on all the rows, so labels, tasks and the rows named in errors are as in memory.
"""

from functools import partial, reduce
from typing import Any, cast

from gpueval.backends.protocol import Backend, Carried, Ranked
from gpueval.columns.column import Column, Rows
from gpueval.columns.number_types import BY_NAME
from gpueval.execution.parts.plans import DerivedValues, Plan
from gpueval.execution.parts.ranged_ranking import RangedRanking
from gpueval.execution.parts.runners import Runner
from gpueval.execution.parts.sorted_runs import sort_part
from gpueval.passes.declaration import Arguments, InParts, Pass, added
from gpueval.tallies.ranking import RankedRows


class NeedsAllRows(Exception):
    """Its message names what cannot be had from parts."""


def _columns_in(result: object) -> dict[str, Column]:
    fields = result._asdict() if hasattr(result, "_asdict") else {}
    return {field: value for field, value in fields.items() if isinstance(value, Column)}


def _on_part(definition: Pass, backend: Backend, *arguments: object) -> object:
    """Run a pass on one part. Any column in the result is returned without its values."""
    result = (definition.on_part or definition)(backend, *arguments)
    emptied = {field: column.with_values(None, None) for field, column in _columns_in(result).items()}
    return result._replace(**emptied) if emptied else result


class PartwiseBackend:
    def __init__(self, runner: Runner, rows: int, part_rows: int) -> None:
        self._runner, self._rows, self._part_rows = runner, rows, part_rows

    @property
    def name(self) -> str:
        return self._runner.name

    def to_device(self, column: Column) -> Column:
        return column  # each part is moved when its turn comes

    def to_device_reusing(self, column: Column, _spent: Column | None) -> Column:
        return column

    def run(self, definition: Pass, arguments: Arguments) -> Any:
        if isinstance(definition.in_parts, str):
            raise NeedsAllRows(definition.in_parts)
        if definition.in_parts is InParts.SORTED:
            return self._ranked(*arguments)
        derived = partial(DerivedValues, (self._rows,), definition, arguments)
        if isinstance(definition.in_parts, InParts):
            is_real = definition.in_parts is InParts.REAL_PER_ROW
            return Column(definition.name, derived(), BY_NAME["float64" if is_real else "int64"])
        plan, sources = Plan.of(partial(_on_part, definition), arguments)
        result = definition.in_parts(
            self._runner.map_parts(plan, sources, self._rows, self._part_rows), arguments
        )
        columns = {
            field: column.with_values(derived(field), None) for field, column in _columns_in(result).items()
        }
        return result._replace(**columns) if columns else result

    def _ranked(self, rows: Rows, positive: int, carried: Carried = None, _every_step: bool = True) -> Ranked:
        if isinstance(carried, str):
            raise NeedsAllRows("intervals and tests")  # only they ask for the row numbers
        plan, sources = Plan.of(sort_part, (rows, positive, carried))
        runs = self._runner.keep_runs(plan, sources, self._rows, self._part_rows)
        others = reduce(added, (summary.others for _, summary in runs))
        ranking = RangedRanking(self._runner, runs, rows.prediction.type, self._part_rows)
        # It lacks the methods that need all rows in memory, but only what was refused above calls those.
        return Ranked(cast(RankedRows, ranking), others)

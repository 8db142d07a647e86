"""Where the parts of a pass run, and where sorted runs wait."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, Protocol, TypeVar
from weakref import WeakSet

from gpueval.backends.cpu.threads import map_tasks
from gpueval.backends.protocol import Backend
from gpueval.columns.column import Column
from gpueval.columns.deferred import is_dask, release_pages
from gpueval.disk import SpillFile
from gpueval.execution.parts.plans import Plan, Sources
from gpueval.execution.parts.sorted_runs import KeyRange, Run, RunSummary, cut_out
from gpueval.progress import tracked
from gpueval.settings import memory_limit

FEWEST_PART_ROWS = 1024

Result = TypeVar("Result")
# A range of scores, and the work to do on the piece of each run that lies in it.
RangeTask = tuple[KeyRange, Callable[[Backend, list[Run]], Result]]


class Runner(Protocol):
    is_remote: bool

    @property
    def name(self) -> str:
        """The name of the back end that has run the parts."""

    def map_parts(
        self, plan: Plan[Result], sources: Sources, rows: int, part_rows: int
    ) -> Iterator[tuple[int, Result]]:
        """Yield each part's first row and its result, in order."""

    def keep_runs(
        self, plan: Plan[tuple[Run, RunSummary]], sources: Sources, rows: int, part_rows: int
    ) -> list[tuple[Any, RunSummary]]:
        """Sort each part and keep it. Return a handle for each run, with the run's summary."""

    def map_ranges(self, runs: list[Any], tasks: Sequence[RangeTask[Result]]) -> Iterator[Result]:
        """Yield the result of each task on the runs that have these handles."""

    def discard_runs(self) -> None:
        """Free the runs after a failure, whose traceback might keep them for long."""


def part_edges(sources: Sources, rows: int, part_rows: int) -> list[int]:
    """Return where the parts begin and end. They lie within the partitions of the first Dask source."""
    sizes = next((source.chunks[0] for source in sources if is_dask(source)), [rows])
    edges = [0]
    for size in filter(None, sizes):
        count, start = -(-size // part_rows), edges[-1]
        edges += [start + size * (index + 1) // count for index in range(count)]
    return edges if rows else [0, 0]


class LocalRunner:
    """Runs one part at a time, in this process."""

    is_remote = False

    def __init__(self, backend: Backend) -> None:
        self._backend, self.name = backend, backend.name
        self._spills: WeakSet[SpillFile] = WeakSet()

    def discard_runs(self) -> None:
        for spill in self._spills:
            spill.file.close()

    def map_parts(
        self, plan: Plan[Result], sources: Sources, rows: int, part_rows: int
    ) -> Iterator[tuple[int, Result]]:
        previous: dict[int, Column] = {}
        for start, stop in tracked(list(pairwise(part_edges(sources, rows, part_rows)))):
            result = plan(self._backend, previous, *(source[start:stop] for source in sources))
            for source in sources:
                release_pages(source)
            yield start, result

    def keep_runs(
        self, plan: Plan[tuple[Run, RunSummary]], sources: Sources, rows: int, part_rows: int
    ) -> list[tuple[Run, RunSummary]]:
        results = self.map_parts(plan, sources, rows, part_rows)
        if not memory_limit():
            return [result for _, result in results]
        self._spills.add(spill := SpillFile())
        return [(run.spilled_to(spill), summary) for _, (run, summary) in results]

    def map_ranges(self, runs: list[Run], tasks: Sequence[RangeTask[Result]]) -> Iterator[Result]:
        for keys, work in tracked(tasks):
            yield work(self._backend, map_tasks(partial(cut_out, keys=keys), runs))

"""Where the parts of a pass run, and where sorted runs wait."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, Protocol
from weakref import WeakSet

from gpueval.backends.cpu.threads import map_tasks
from gpueval.backends.protocol import Backend
from gpueval.columns.deferred import is_dask, release_pages
from gpueval.disk import SpillFile
from gpueval.execution.parts.plans import Plan
from gpueval.execution.parts.sorted_runs import KeyRange, Run, RunSummary, cut_out
from gpueval.progress import tracked
from gpueval.settings import memory_limit

FEWEST_PART_ROWS = 1024

RangeWork = Callable[..., Any]  # of a back end and a range's pieces


class Runner(Protocol):
    is_remote: bool

    @property
    def name(self) -> str:
        """Of the back end that has run the parts."""

    def map_parts(
        self, plan: Plan, sources: list[Any], rows: int, part_rows: int
    ) -> Iterator[tuple[int, Any]]:
        """Each part's first row and result, in order."""

    def keep_runs(
        self, plan: Plan, sources: list[Any], rows: int, part_rows: int
    ) -> list[tuple[Any, RunSummary]]:
        """For a plan that gives a `Run` and its outline. Returns a handle in place of each run."""

    def map_ranges(self, runs: list[Any], tasks: Sequence[tuple[KeyRange, RangeWork]]) -> Iterator[Any]: ...

    def discard_runs(self) -> None:
        """After a failure, whose traceback may keep them for long."""


def part_edges(sources: list[Any], rows: int, part_rows: int) -> list[int]:
    """Parts lie within the partitions of the first input that has any."""
    sizes = next((one.chunks[0] for one in sources if is_dask(one)), [rows])
    edges = [0]
    for size in filter(None, sizes):
        count, start = -(-size // part_rows), edges[-1]
        edges += [start + size * (index + 1) // count for index in range(count)]
    return edges if rows else [0, 0]


class LocalRunner:
    """One part at a time, in this process."""

    is_remote = False

    def __init__(self, backend: Backend) -> None:
        self._backend, self.name = backend, backend.name
        self._spills: WeakSet[SpillFile] = WeakSet()

    def discard_runs(self) -> None:
        for spill in self._spills:
            spill.file.close()

    def map_parts(
        self, plan: Plan, sources: list[Any], rows: int, part_rows: int
    ) -> Iterator[tuple[int, Any]]:
        edges, held = part_edges(sources, rows, part_rows), {}  # type: ignore[var-annotated]
        for start, stop in tracked(list(pairwise(edges))):
            result = plan(self._backend, held, *(one[start:stop] for one in sources))
            for one in sources:
                release_pages(one)
            yield start, result

    def keep_runs(
        self, plan: Plan, sources: list[Any], rows: int, part_rows: int
    ) -> list[tuple[Any, RunSummary]]:
        spill, results = (
            SpillFile() if memory_limit() else None,
            self.map_parts(plan, sources, rows, part_rows),
        )
        self._spills.update([spill] if spill else [])
        return [(run if spill is None else run.spilled_to(spill), outline) for _, (run, outline) in results]

    def map_ranges(self, runs: list[Run], tasks: Sequence[tuple[KeyRange, RangeWork]]) -> Iterator[Any]:
        for keys, work in tracked(tasks):
            yield work(self._backend, map_tasks(partial(cut_out, keys=keys), runs))

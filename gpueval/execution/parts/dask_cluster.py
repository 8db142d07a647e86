"""Runs parts as tasks on a Dask cluster. Each uses its worker's back end, and runs again if that dies."""

import sys
from collections.abc import Callable, Iterator, Sequence, Sized
from itertools import pairwise
from operator import itemgetter
from typing import Any, TypeVar

import dask
import dask.array
import numpy as np
from dask.delayed import Delayed

from gpueval.columns.arrays import device_of
from gpueval.columns.deferred import CHANGED_PARTITION, LazyArray, is_dask
from gpueval.exceptions import InputError
from gpueval.execution.dispatch import Dispatch
from gpueval.execution.parts.plans import Plan, Sources
from gpueval.execution.parts.runners import RangeTask, part_edges
from gpueval.execution.parts.sorted_runs import KeyRange, Run, RunSummary, cut_out
from gpueval.execution.workload import Operation, Workload
from gpueval.settings import chosen_backend

Result = TypeVar("Result")


def current_client() -> Any:
    try:
        return "distributed" in sys.modules and sys.modules["distributed"].get_client()
    except ValueError:
        return None


class _OnWorker:
    """A task that returns the name of the back end that ran, and the result.

    It is an object because Dask would look inside a tuple or a partial function.
    """

    def __init__(self, operation: Operation, backend: str | None, work: Callable[..., object]) -> None:
        self._operation, self._backend, self._work = operation, backend, work

    def part(self, *inputs: Sized) -> tuple[str, object]:
        if len(set(map(len, inputs))) > 1:
            raise InputError(CHANGED_PARTITION)
        device = next((index for index in map(device_of, inputs) if index is not None), None)
        return self._run(len(inputs[0]), device, {}, *inputs)

    def range(self, *pieces: Run) -> tuple[str, object]:
        return self._run(sum(len(piece.rows) for piece in pieces), None, list(pieces))

    def _run(self, rows: int, device: int | None, *arguments: object) -> tuple[str, object]:
        dispatch = Dispatch(Workload(self._operation, rows, device), self._backend)
        while True:
            try:
                result = self._work(dispatch.backend, *arguments)
            except Exception as error:
                if (failure := dispatch.recover(error)) is error:
                    raise
            else:
                dispatch.note_success()
                return dispatch.backend.name, result
            if failure is not None:
                raise failure  # outside `except`, which lets go of the buffers that the traceback holds


def _summary_of(result: tuple[str, tuple[Run, RunSummary]]) -> tuple[str, RunSummary]:
    return result[0], result[1][1]


def _piece_of(result: tuple[str, tuple[Run, RunSummary]], *keys: int) -> Run:
    return cut_out(result[1][0], KeyRange(*keys))


class ClusterRunner:
    is_remote = True

    def __init__(self, client: Any, operation: Operation, backend: str | None) -> None:
        self._client, self._choice = client, (operation, chosen_backend(backend))
        self._names: set[str] = set()

    @property
    def name(self) -> str:
        return next(iter(self._names)) if len(self._names) == 1 else "mixed"

    def discard_runs(self) -> None:
        """Dask frees them when their handles go."""

    def _gathered(self, tasks: list[Delayed]) -> list[Any]:
        results = self._client.gather(self._client.compute(tasks))
        self._names.update(map(itemgetter(0), results))
        return list(map(itemgetter(1), results))

    def _tasks(self, plan: Plan, sources: Sources, edges: list[int]) -> list[Delayed]:
        chunks, work = tuple(np.diff(edges).tolist()), dask.delayed(_OnWorker(*self._choice, plan).part)

        def blocks(source: Any) -> Sequence[Delayed]:
            if is_dask(source):
                return source.rechunk({0: chunks}).to_delayed(optimize_graph=False).ravel()
            assert not isinstance(source, LazyArray)
            return [dask.delayed(source[start:stop]) for start, stop in pairwise(edges)]

        return [work(*inputs) for inputs in zip(*map(blocks, sources))]

    def map_parts(
        self, plan: Plan[Result], sources: Sources, rows: int, part_rows: int
    ) -> Iterator[tuple[int, Result]]:
        edges = part_edges(sources, rows, part_rows)
        return zip(edges, self._gathered(self._tasks(plan, sources, edges)))

    def keep_runs(
        self, plan: Plan[tuple[Run, RunSummary]], sources: Sources, rows: int, part_rows: int
    ) -> list[tuple[Delayed, RunSummary]]:
        runs = self._client.persist(self._tasks(plan, sources, part_edges(sources, rows, part_rows)))
        return list(zip(runs, self._gathered(list(map(dask.delayed(_summary_of), runs)))))

    def map_ranges(self, runs: list[Delayed], tasks: Sequence[RangeTask[Result]]) -> Iterator[Result]:
        def delayed(keys: KeyRange, work: Callable[..., Result]) -> Delayed:
            pieces = [dask.delayed(_piece_of)(run, *keys) for run in runs]
            return dask.delayed(_OnWorker(*self._choice, work).range)(*pieces)

        return iter(self._gathered([delayed(*task) for task in tasks]))

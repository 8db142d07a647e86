"""Decides where a call runs: on which back end, and on all its rows at once or in parts."""

import logging

from gpueval.backends.cuda.failures import NoRoom, no_room
from gpueval.backends.protocol import Backend
from gpueval.columns.deferred import is_dask, is_deferred
from gpueval.exceptions import InputError
from gpueval.execution.dispatch import Dispatch
from gpueval.execution.parts.backend import NeedsAllRows, PartwiseBackend
from gpueval.execution.parts.runners import FEWEST_PART_ROWS, LocalRunner, Runner
from gpueval.execution.workload import Workload
from gpueval.settings import memory_limit
from gpueval.wording import Message, Option

log = logging.getLogger("gpueval")

# Besides the inputs: a weighted sort by segment, its second copy and the codes of labels, with room to spare.
_WORKING_BYTES_PER_ROW = 80
_MOST_PART_ROWS = 1 << 24  # larger parts are no faster


class Placement:
    """Where a call runs now, and where it goes next if that fails.

    When a card has no room, the rows are cut into parts, and then into smaller ones. The CPU comes last.
    """

    def __init__(self, workload: Workload, backend: str | None, needing_all_rows: str | None) -> None:
        """`needing_all_rows` names what the call does that cannot be done in parts, if anything."""
        self._rows, self._needing_all_rows = workload.rows, needing_all_rows
        self._dispatch: Dispatch | None = None  # on a cluster, each worker has its own
        self._runner: Runner | None = None  # None while all rows are taken at once
        self._shortage = ""  # why the card had no room for all rows
        self._why_in_parts, self._planned_part_rows = _plan_parts(workload)
        self._part_rows = self._planned_part_rows
        if self._why_in_parts:
            if needing_all_rows:
                raise self._refusal_of(needing_all_rows)
            log.debug(
                "%s of %d rows: in parts, since %s", workload.operation, workload.rows, self._why_in_parts
            )
            self._runner = _on_cluster_or_spilled(workload, backend)
        if self._runner is None:
            self._dispatch = Dispatch(workload, backend)
            self._start_on(self._dispatch.backend)

    def _start_on(self, backend: Backend) -> None:
        self._runner = LocalRunner(backend) if self._why_in_parts else None
        self._part_rows = self._planned_part_rows

    @property
    def backend(self) -> Backend:
        """The back end to run the call's passes on."""
        if self._runner is not None:
            return PartwiseBackend(self._runner, self._rows, self._part_rows)
        assert self._dispatch is not None
        return self._dispatch.backend

    def recover(self, error: BaseException) -> BaseException | None:
        """Move on after a failure and return None. If there is nowhere to go, return the error to raise."""
        if self._runner is not None:
            self._runner.discard_runs()
        if isinstance(error, MemoryError | NoRoom) and self._cut_smaller(error):
            return None
        if isinstance(error, NeedsAllRows):
            if self._why_in_parts:
                return self._refusal_of(str(error))
            error = no_room(self._shortage)
        if self._dispatch is None:
            return error
        if (failure := self._dispatch.recover(error)) is None:
            self._start_on(self._dispatch.backend)
        return failure

    def note_success(self) -> None:
        if self._dispatch is not None:
            self._dispatch.note_success()

    def _cut_smaller(self, shortage: Exception) -> bool:
        """Return whether the rows could be cut into parts, or into smaller ones."""
        backend, is_whole = self.backend, self._runner is None
        largest = self._rows if is_whole else self._part_rows
        if backend.name == "cpu" or self._needing_all_rows or largest <= FEWEST_PART_ROWS:
            return False
        if is_whole:
            self._runner, self._shortage = LocalRunner(backend), str(shortage)
            log.info("%d rows: in parts, since the GPU has no room for them (%s)", self._rows, self._shortage)
        self._part_rows = min(max(min(largest, self._rows) // 4, FEWEST_PART_ROWS), _MOST_PART_ROWS)
        return True

    def _refusal_of(self, result: str) -> InputError:
        return InputError(
            f"{result} cannot be had without all {self._rows:,} rows in memory, but ", self._why_in_parts
        )


def _plan_parts(workload: Workload) -> tuple[str, int]:
    """Return why the rows must be taken in parts ("" if they need not), and the most rows of a part."""
    deferred = [column.values for column in workload.columns if is_deferred(column.values)]
    fitting = workload.rows
    part_rows = _MOST_PART_ROWS
    if limit := memory_limit():
        input_bytes = sum(column.width * column.type.storage.itemsize for column in workload.columns)
        fitting = max(limit // (_WORKING_BYTES_PER_ROW + input_bytes), FEWEST_PART_ROWS)
        part_rows = min(fitting, part_rows)
    if not deferred and workload.rows <= fitting:
        return "", part_rows
    if any(map(is_dask, deferred)):
        return "they are in Dask", part_rows
    return Message("they do not fit in ", Option("memory_limit")), part_rows


def _on_cluster_or_spilled(workload: Workload, backend: str | None) -> Runner | None:
    """Return the cluster's runner if the rows are in Dask. With no cluster, they are spilled to disk."""
    if not any(is_dask(column.values) for column in workload.columns):
        return None
    from gpueval.execution.parts.dask_cluster import ClusterRunner, current_client
    from gpueval.execution.parts.dask_spill import spill_columns

    if client := current_client():
        return ClusterRunner(client, workload.operation, backend)
    spill_columns(workload.columns)
    return None

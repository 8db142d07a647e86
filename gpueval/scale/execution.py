"""Runs a call on all its rows at once if they fit, and otherwise in parts."""

import logging
from collections.abc import Callable
from typing import TypeVar

from gpueval.backends.cuda.failures import NoRoom, no_room
from gpueval.backends.dispatch import dispatch
from gpueval.backends.protocol import Backend
from gpueval.backends.startup import Workload
from gpueval.exceptions import InputError
from gpueval.inputs.deferred import is_dask, is_deferred
from gpueval.scale.parted import NeedsAllRows, Parted
from gpueval.scale.runners import FEWEST_PART_ROWS, LocalRunner, Runner
from gpueval.settings import memory_limit

Result = TypeVar("Result")

log = logging.getLogger("gpueval")

# Besides the inputs: a weighted sort by segment, its second copy and the codes of labels, with room to spare.
_WORKING_BYTES_PER_ROW = 80
_MOST_PART_ROWS = 1 << 24  # larger parts are no faster


def execute(
    workload: Workload,
    backend: str | None,
    job: Callable[[Backend], Result],
    needing_all_rows: str | None,
) -> Result:
    """`needing_all_rows` names what the job does that cannot be done in parts."""
    operation, rows, columns, limit = workload.operation, workload.rows, workload.columns, memory_limit()
    deferred, part_rows = [one.values for one in columns if is_deferred(one.values)], _MOST_PART_ROWS
    if limit:
        fitting = limit // (
            _WORKING_BYTES_PER_ROW + sum(one.width * one.type.storage.itemsize for one in columns)
        )
        part_rows = max(min(fitting, part_rows), FEWEST_PART_ROWS)
    if not deferred and (not limit or rows <= max(fitting, FEWEST_PART_ROWS)):
        return dispatch(workload, backend, lambda chosen: _whole(chosen, rows, job, needing_all_rows))
    cause = "they are in Dask" if any(map(is_dask, deferred)) else "they do not fit in memory_limit"
    try:
        if needing_all_rows:
            raise NeedsAllRows(needing_all_rows)
        log.debug("%s of %d rows: in parts, since %s", operation, rows, cause)
        if any(map(is_dask, deferred)):
            from gpueval.scale.cluster import ClusterRunner, current_client
            from gpueval.scale.staging import stage

            if client := current_client():
                return _in_parts(ClusterRunner(client, operation, backend), rows, part_rows, job)
            stage(columns)
        return dispatch(workload, backend, lambda one: _in_parts(LocalRunner(one), rows, part_rows, job))
    except NeedsAllRows as error:
        raise InputError(f"{error} cannot be had without all {rows:,} rows in memory, but {cause}") from None


def _whole(
    chosen: Backend, rows: int, job: Callable[[Backend], Result], needing_all_rows: str | None
) -> Result:
    try:
        return job(chosen)
    except (MemoryError, NoRoom) as error:
        if chosen.name == "cpu" or needing_all_rows or rows <= FEWEST_PART_ROWS:
            raise
        cause = str(error)  # leaving this block lets go of the buffers that the traceback holds
    log.info("%d rows: in parts, since the GPU has no room for them (%s)", rows, cause)
    try:
        return _in_parts(
            LocalRunner(chosen), rows, min(max(rows // 4, FEWEST_PART_ROWS), _MOST_PART_ROWS), job
        )
    except NeedsAllRows:
        raise no_room(cause) from None


def _in_parts(runner: Runner, rows: int, part_rows: int, job: Callable[[Backend], Result]) -> Result:
    while True:
        try:
            return job(Parted(runner, rows, part_rows))
        except BaseException as error:
            runner.discard_runs()
            if (
                not isinstance(error, MemoryError | NoRoom)
                or runner.name == "cpu"
                or part_rows <= FEWEST_PART_ROWS
            ):
                raise
        part_rows = max(min(part_rows, rows) // 4, FEWEST_PART_ROWS)

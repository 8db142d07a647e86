"""One thread pool for all CPU kernels."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from gpueval.settings import thread_count

Task = TypeVar("Task")
Result = TypeVar("Result")

_MOST_THREADS = 256  # the pool starts threads only as they are needed
_pool: ThreadPoolExecutor


def _new_pool() -> None:
    global _pool
    _pool = ThreadPoolExecutor(_MOST_THREADS, thread_name_prefix="gpueval")


_new_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_new_pool)  # a child inherits the pool but none of its threads


def map_tasks(work: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
    """Return `work(task)` for each task, in the tasks' order. The calling thread takes tasks too."""
    threads = min(thread_count(), len(tasks)) if len(tasks) > 1 else 1
    if threads == 1:
        return [work(task) for task in tasks]
    results: dict[int, Result] = {}
    waiting = list(reversed(range(len(tasks))))

    def drain() -> None:
        try:
            while True:
                try:
                    index = waiting.pop()
                except IndexError:
                    return
                results[index] = work(tasks[index])
        finally:
            waiting.clear()  # after an error or Ctrl-C, the others stop at their current task

    helpers = [_pool.submit(drain) for _ in range(threads - 1)]
    try:
        drain()
    finally:
        errors = [helper.exception() for helper in helpers if not helper.cancel()]
    for error in errors:
        if error is not None:
            raise error
    return [results[index] for index in range(len(tasks))]


def cut(start: int, stop: int, size: int) -> list[slice]:
    return [slice(at, min(at + size, stop)) for at in range(start, stop, size)]


def map_rows(work: Callable[[slice], Result], rows: int, rows_per_task: int) -> list[Result]:
    """Return the results of `work` on consecutive slices of the rows. Even no rows make one slice."""
    if rows <= rows_per_task:
        return [work(slice(0, rows))]
    return map_tasks(work, cut(0, rows, rows_per_task))


def sum_rows(
    work: Callable[[slice], np.ndarray | tuple[float, ...]], rows: int, rows_per_task: int
) -> np.ndarray:
    """Add up the results of `map_rows` pairwise, which numpy does only along a contiguous axis."""
    with np.errstate(over="ignore", invalid="ignore"):
        return np.asarray(np.array(map_rows(work, rows, rows_per_task), order="F").sum(axis=0))


def rows_per_part(rows: int, at_least: int) -> int:
    """Return a part size that gives each thread a few parts.

    Use it only for work whose result does not depend on where the rows are cut.
    """
    return at_least if rows <= at_least else max(at_least, -(-rows // (4 * thread_count())))

"""Settings that hold for a block of code: the back end and the number of threads."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Integral

from gpueval.exceptions import InputError

BACKENDS = ("auto", "cpu", "cuda", "both")

_backend: ContextVar[str | None] = ContextVar("backend", default=None)
_threads: ContextVar[int | None] = ContextVar("threads", default=None)


@contextmanager
def config(*, backend: str | None = None, threads: int | None = None) -> Iterator[None]:
    """Set the back end and the most CPU threads for the calls in a `with` block.

    A setting left out keeps its outer value. The block affects only its own thread or task.
    """
    if backend is not None:
        _check_backend(backend, "backend")
    if threads is not None and (not isinstance(threads, Integral) or threads < 1):
        raise InputError(f"threads must be a whole number of at least 1, not {threads!r}")
    outer_backend = _backend.set(backend or _backend.get())
    outer_threads = _threads.set(threads or _threads.get())
    try:
        yield
    finally:
        _backend.reset(outer_backend)
        _threads.reset(outer_threads)


def requested_backend(argument: str | None) -> str:
    """The call's own choice, else the enclosing `config`'s, else the environment's, else "auto"."""
    if argument is not None:
        return _check_backend(argument, "backend")
    return _backend.get() or _check_backend(os.environ.get("GPUEVAL_BACKEND") or "auto", "GPUEVAL_BACKEND")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_count() -> int:
    return _threads.get() or usable_cores()


def _check_backend(name: str, origin: str) -> str:
    if name not in BACKENDS:
        raise InputError(f"{origin} must be one of {', '.join(map(repr, BACKENDS))}, not {name!r}")
    return name

"""Settings that hold for a block of code: the back end, the threads and the memory."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Integral, Real

from gpueval.exceptions import InputError
from gpueval.wording import Option

BACKENDS = ("auto", "cpu", "cuda", "both")

_backend: ContextVar[str | None] = ContextVar("backend", default=None)
_threads: ContextVar[int | None] = ContextVar("threads", default=None)
_memory_limit: ContextVar[int | None] = ContextVar("memory_limit", default=None)


@contextmanager
def config(
    *, backend: str | None = None, threads: int | None = None, memory_limit: float | str | None = None
) -> Iterator[None]:
    """Set the back end, the number of CPU threads and the memory limit for the calls in a `with` block.

    A setting that is left out keeps the value that it has outside the block. The block affects only the
    thread or asyncio task that enters it.

    Args:
        backend: Where calls run: "auto", "cpu", "cuda", or "both", which runs on the CPU and on the GPU
            and checks that they agree. A call's own `backend` overrides it. If neither is given, the
            environment variable `GPUEVAL_BACKEND` decides, and without that the back end is "auto".
        threads: The most CPU threads that a call may use. The default is every core that the process may use.
        memory_limit: The most working memory for rows, as a number of bytes or as text such as "2GB" or
            "512MiB". Inputs that would need more are taken in batches, and may be spilled to temporary
            files. By default there is no limit.

    Returns:
        A context manager. Entering it raises `InputError` if a setting is invalid.

    >>> with config(backend="cpu", threads=2, memory_limit="1GB"):
    ...     errors([1, 2, 3], [1, 2, 5]).backend
    'cpu'
    """
    if backend is not None:
        _check_backend(backend, "backend")
    if threads is not None and (not isinstance(threads, Integral) or threads < 1):
        raise InputError(f"threads must be a whole number of at least 1, not {threads!r}", option="threads")
    outer_limit = _memory_limit.set(_memory_limit.get() if memory_limit is None else _as_bytes(memory_limit))
    outer_backend = _backend.set(backend or _backend.get())
    outer_threads = _threads.set(threads or _threads.get())
    try:
        yield
    finally:
        _backend.reset(outer_backend)
        _threads.reset(outer_threads)
        _memory_limit.reset(outer_limit)


def _as_bytes(limit: float | str) -> int:
    size: object = limit
    if isinstance(limit, str) and (
        found := re.fullmatch(r"\s*(\d+\.?\d*)\s*(?:([kmgt])(i?))?b?\s*", limit.lower())
    ):
        size = float(found[1]) * (1024 if found[3] else 1000) ** " kmgt".index(found[2] or " ")
    if not isinstance(size, Real) or isinstance(size, bool) or not 1 <= float(size) < 2**63:
        raise InputError(
            Option("memory_limit"), f' must be a number of bytes, or a size such as "2GB", not {limit!r}'
        )
    return int(float(size))


def memory_limit() -> int | None:
    """Return the limit of the enclosing `config` in bytes, or None if there is no limit."""
    return _memory_limit.get()


def chosen_backend(argument: str | None) -> str | None:
    """Return the back end that the call names, or else that of the enclosing `config`, or else None."""
    return _backend.get() if argument is None else _check_backend(argument, "backend")


def requested_backend(argument: str | None) -> str:
    """Return `chosen_backend`, or else the back end in `GPUEVAL_BACKEND`, or else "auto"."""
    return chosen_backend(argument) or _check_backend(
        os.environ.get("GPUEVAL_BACKEND") or "auto", "GPUEVAL_BACKEND"
    )


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_count() -> int:
    return _threads.get() or usable_cores()


def _check_backend(name: str, source: str) -> str:
    if name not in BACKENDS:
        raise InputError(
            f"{source} must be one of {', '.join(map(repr, BACKENDS))}, not {name!r}", option="backend"
        )
    return name

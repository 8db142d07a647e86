"""The memory and the cluster that a command works with."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from gpueval.cli.failures import reported
from gpueval.exceptions import BackendUnavailable
from gpueval.settings import config

_CONNECTING_SECONDS = 10


@contextmanager
def resources(memory_limit: str | None, scheduler: str | None) -> Iterator[Any]:
    """Gives the cluster's client, or None."""
    with reported(), config(memory_limit=memory_limit), ExitStack() as stack:
        yield None if scheduler is None else stack.enter_context(_connected(scheduler))


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    try:
        from distributed import Client, KilledWorker
        from distributed.client import FutureCancelledError
    except ImportError:
        raise BackendUnavailable(
            '--scheduler needs Dask; install the extra, as in pip install ".[dask]"'
        ) from None
    try:
        client = Client(address, timeout=_CONNECTING_SECONDS)
    except (OSError, ValueError) as error:
        raise BackendUnavailable(f"no Dask scheduler answers at {address!r}: {error}") from None
    with client:
        try:
            yield client
        except (KilledWorker, FutureCancelledError, ImportError) as error:
            raise BackendUnavailable(f"the cluster could not finish: {error}") from None

"""Opens a command's files, under the memory limit and on the cluster that its flags name."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from gpueval.cli.failures import in_terms_of_files
from gpueval.cli.output import say
from gpueval.exceptions import BackendUnavailable
from gpueval.io.request import Request
from gpueval.progress import showing_progress
from gpueval.settings import config

if TYPE_CHECKING:
    from distributed import Client

    from gpueval.io.dataset import DataSet

_CONNECTING_SECONDS = 10


@contextmanager
def reading(request: Request, other_columns: list[str] | None = None) -> Iterator["DataSet"]:
    """Read the request's files and yield them. An error in the block names its row as a row of a file."""
    from gpueval.io.dataset import DataSet  # pyarrow would slow down --help
    from gpueval.io.suggestions import suggesting_flags

    request.check()
    with config(memory_limit=request.memory_limit), ExitStack() as stack:
        client = None if request.scheduler is None else stack.enter_context(_connected(request.scheduler))
        with showing_progress("Reading"):
            data = DataSet(request, client, other_columns or [])
        for warning in data.warnings():
            say(f"gpueval: warning: {warning}")
        with in_terms_of_files(data.files.describe_row), suggesting_flags(request, data.files):
            yield data


@contextmanager
def _connected(address: str) -> Iterator["Client"]:
    try:
        from distributed import Client, KilledWorker
        from distributed.client import FutureCancelledError
    except ImportError:
        raise BackendUnavailable(
            '--scheduler needs Dask; install the extra, as in pip install ".[dask]"'
        ) from None
    try:
        # As Dask's default client, a client that failed to connect would go on taking work.
        client = Client(address, timeout=_CONNECTING_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise BackendUnavailable(f"no Dask scheduler answers at {address!r}: {error}") from None
    with client, client.as_current():
        try:
            yield client
        except (KilledWorker, FutureCancelledError, ImportError) as error:
            raise BackendUnavailable(f"the cluster could not finish: {error}") from None

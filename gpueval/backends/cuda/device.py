"""The few operations that launch code needs from a card. CuPy provides them; so does the tests' stand-in."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import DTypeLike

NVRTC_OPTIONS = ("--std=c++17", "--fmad=false")  # with contraction, results would differ from the CPU's
# This is the expected time to compile a call's kernels and check them. There is no way to know beforehand
# whether they are in CuPy's cache.
COMPILING_SECONDS = 15.0


class Buffer:
    """Memory on a card. It is opaque on purpose, so that only a kernel can compute on it."""

    __slots__ = ("address", "dtype", "handle", "size")

    def __init__(self, handle: Any, address: int, dtype: np.dtype, size: int) -> None:
        self.handle, self.address, self.dtype, self.size = handle, address, dtype, size


class Struct(NamedTuple):
    """A C struct passed by value, and the buffers that it points into and the kernel only reads."""

    data: bytes
    buffers: list[Buffer]


# An argument of a kernel. A scalar must have exactly the parameter's type, and None is a null pointer.
Argument = Buffer | Struct | np.generic | None


class Device(Protocol):
    """One card's memory, sorting and kernel launches."""

    index: int
    multiprocessors: int
    compiling_seconds: float  # how long the dispatcher expects the first call of each kind to wait

    def describe(self) -> str: ...

    def empty(self, size: int, dtype: DTypeLike) -> Buffer: ...

    def zeros(self, size: int, dtype: DTypeLike) -> Buffer: ...

    def view(self, buffer: Buffer, start: int, stop: int) -> Buffer: ...

    def write(self, buffer: Buffer, values: np.ndarray) -> None:
        """Copy a contiguous host array, which has the buffer's type and size, into the buffer."""

    def download(self, buffer: Buffer, out: np.ndarray | None = None) -> np.ndarray: ...

    def adopt(self, array: Any) -> tuple[Buffer, tuple[int, ...]]:
        """Wrap another library's array on this card without a copy. Also return its strides in bytes."""

    def stream_of(self, arrays: list[Any]) -> Any:
        """Return the stream on which these arrays' library works now."""

    def on_stream(self, stream: Any, after: Any, /) -> AbstractContextManager[Callable[[], Any]]:
        """Send a block's work to this stream, to begin once the mark `after` is reached, if there is one.

        The context gives a function that marks the work so far. The host waits only if the arrays' library
        keeps its stream to itself.
        """

    def sort(self, keys: Buffer) -> None: ...

    def argsort(self, keys: Buffer) -> Buffer:
        """Return the int64 indices that sort the keys stably."""

    def compile(self, source: str, name: str) -> Any: ...

    def resident_blocks(self, function: Any, threads: int, shared_bytes: int) -> int:
        """Return how many blocks one multiprocessor runs at a time."""

    def launch(
        self, function: Any, blocks: int, threads: int, shared_bytes: int, arguments: tuple[Argument, ...]
    ) -> None:
        """Launch a function that `compile` returned."""

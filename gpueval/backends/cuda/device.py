"""The few operations that launch code needs from a card. CuPy provides them; so does the tests' stand-in."""

from typing import Any, NamedTuple, Protocol

import numpy as np

NVRTC_OPTIONS = ("--std=c++17", "--fmad=false")  # with contraction, results would differ from the CPU's
# To compile a call's kernels and check them. Nothing says beforehand whether they are in CuPy's cache.
COMPILING_SECONDS = 15.0


class Buffer:
    """Device memory. It is opaque on purpose: nothing can be computed on it but by a launch."""

    __slots__ = ("address", "dtype", "handle", "size")

    def __init__(self, handle: Any, address: int, dtype: np.dtype, size: int) -> None:
        self.handle, self.address, self.dtype, self.size = handle, address, dtype, size


class Struct(NamedTuple):
    """A C struct passed by value, and the buffers that it points into and the kernel only reads."""

    data: bytes
    buffers: list[Buffer]


class Device(Protocol):
    index: int
    multiprocessors: int
    compiling_seconds: float  # what the dispatcher expects the first call of each kind to wait

    def describe(self) -> str: ...

    def empty(self, size: int, dtype: Any) -> Buffer: ...

    def zeros(self, size: int, dtype: Any) -> Buffer: ...

    def view(self, buffer: Buffer, start: int, stop: int) -> Buffer: ...

    def write(self, buffer: Buffer, values: np.ndarray) -> None:
        """Copy a contiguous host array of the buffer's type and size."""

    def download(self, buffer: Buffer, out: np.ndarray | None = None) -> np.ndarray: ...

    def adopt(self, array: Any) -> tuple[Buffer, tuple[int, ...]]:
        """Another library's array on this card, without a copy, and its strides in bytes."""

    def sort(self, keys: Buffer) -> None: ...

    def argsort(self, keys: Buffer) -> Buffer:
        """Stable, as int64."""

    def compile(self, source: str, name: str) -> Any: ...

    def resident_blocks(self, function: Any, threads: int, shared_bytes: int) -> int:
        """How many blocks one multiprocessor runs at a time."""

    def launch(
        self, function: Any, blocks: int, threads: int, shared_bytes: int, arguments: tuple[Any, ...]
    ) -> None:
        """Arguments are buffers, structs, None or numpy scalars of exactly the parameter's type."""

"""The `Device` protocol for a real card, through CuPy. By default it works on CuPy's current stream."""

import os
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from types import SimpleNamespace
from typing import Any, NamedTuple

import cupy
import numpy as np
from numpy.typing import DTypeLike

from gpueval.backends.cuda.card import DeviceArray
from gpueval.backends.cuda.device import COMPILING_SECONDS, NVRTC_OPTIONS, Argument, Buffer, Struct
from gpueval.backends.cuda.failures import OUT_OF_MEMORY
from gpueval.columns.cupy_arrays import on_card
from gpueval.lazy import if_imported

POOL_BYTES = 64 << 20
ALWAYS_POOLED_BYTES = 1 << 20  # so that results which a user keeps cannot crowd small calls out of the pool


def _buffer(array: cupy.ndarray) -> Buffer:
    return Buffer(array, array.data.ptr, array.dtype, array.size)


class _Block:
    """Memory straight from the driver, which is freed as soon as the last array on it is dropped."""

    def __init__(self, index: int, size: int) -> None:
        try:
            self.address = cupy.cuda.runtime.malloc(size)
        except cupy.cuda.runtime.CUDARuntimeError as error:
            if error.status != OUT_OF_MEMORY:
                raise
            raise MemoryError(f"cannot allocate {size:,} bytes") from None
        weakref.finalize(self, _free, index, self.address, os.getpid()).atexit = False


def _free(index: int, address: int, process: int) -> None:
    if process == os.getpid():  # a forked child must not call into CUDA
        with on_card(index):
            cupy.cuda.runtime.free(address)


class _Stream(NamedTuple):
    stream: "cupy.cuda.Stream"
    is_shared: bool  # whether the library of the arrays works on it too


class CupyDevice:
    compiling_seconds = COMPILING_SECONDS

    def __init__(self, index: int) -> None:
        self.index, self._device = index, cupy.cuda.Device(index)
        with on_card(index):  # makes the context, so that a busy card says so here
            self.multiprocessors = self._device.attributes["MultiProcessorCount"]
            self._pool = cupy.cuda.MemoryPool()

    @staticmethod
    def current_index() -> int:
        return int(cupy.cuda.runtime.getDevice())

    def describe(self) -> str:
        card = cupy.cuda.runtime.getDeviceProperties(self.index)
        name, memory = card["name"].decode(), f"{card['totalGlobalMem'] / 2**30:.0f} GiB"
        return f"{name}, sm_{self._device.compute_capability}, {memory}, CuPy {cupy.__version__}"

    def allocate(self, size: int) -> cupy.cuda.MemoryPointer:
        """Take a small buffer from gpueval's pool, and a large one straight from the driver.

        A pool spares a loop of small calls its allocations, but torch cannot have what lies idle in one.
        The user's CuPy pool is left alone.
        """
        if self._pool.free_bytes() > POOL_BYTES:
            self._pool.free_all_blocks()
        if size <= ALWAYS_POOLED_BYTES or self._pool.used_bytes() + size <= POOL_BYTES:
            return self._pool.malloc(size)
        try:
            block = _Block(self.index, size)
        except MemoryError:
            self._pool.free_all_blocks()
            block = _Block(self.index, size)
        return cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(block.address, size, block, self.index), 0)

    def empty(self, size: int, dtype: DTypeLike) -> Buffer:
        with on_card(self.index):
            return _buffer(cupy.ndarray(size, dtype, self.allocate(size * np.dtype(dtype).itemsize)))

    def zeros(self, size: int, dtype: DTypeLike) -> Buffer:
        with self._with_own_memory():
            return _buffer(cupy.zeros(size, dtype))

    def view(self, buffer: Buffer, start: int, stop: int) -> Buffer:
        return _buffer(buffer.handle[start:stop])

    def write(self, buffer: Buffer, values: np.ndarray) -> None:
        with on_card(self.index):
            buffer.handle.set(values)

    def download(self, buffer: Buffer, out: np.ndarray | None = None) -> np.ndarray:
        with on_card(self.index):
            return buffer.handle.get(out=out)

    def adopt(self, array: Any) -> tuple[Buffer, tuple[int, ...]]:
        if not isinstance(array, cupy.ndarray):
            # torch keeps its own record of the current card, and exports a tensor from that card only.
            torch = if_imported("torch")
            is_tensor = torch is not None and isinstance(array, torch.Tensor)
            with on_card(self.index), torch.cuda.device(self.index) if torch and is_tensor else nullcontext():
                array = cupy.from_dlpack(array)  # makes our stream wait for the producer's
        return _buffer(array), array.strides

    def stream_of(self, arrays: list[Any]) -> _Stream:
        """On a library's own stream, our kernels finish reading an array before it can be refilled."""
        torch = if_imported("torch")
        with on_card(self.index):
            if torch is None or not any(isinstance(array, torch.Tensor) for array in arrays):
                is_shared = all(
                    isinstance(array, cupy.ndarray | np.ndarray | DeviceArray) for array in arrays
                )
                return _Stream(cupy.cuda.get_current_stream(), is_shared)
            stream = torch.cuda.current_stream(self.index)
            # Older releases of torch do not have the protocol themselves.
            holder = SimpleNamespace(stream=stream, __cuda_stream__=lambda: (0, stream.cuda_stream))
            return _Stream(cupy.cuda.Stream.from_external(holder), is_shared=True)

    @contextmanager
    def on_stream(
        self, chosen: _Stream, after: "cupy.cuda.Event | None"
    ) -> Iterator[Callable[[], "cupy.cuda.Event"]]:
        stream = chosen.stream
        with on_card(self.index), stream:
            if after is not None:
                stream.wait_event(after)
            yield lambda: stream.record(cupy.cuda.Event(disable_timing=True))
            if (
                not chosen.is_shared
            ):  # JAX, for one, could give the array's memory away while a kernel reads it
                stream.synchronize()

    def sort(self, keys: Buffer) -> None:
        with self._with_own_memory():
            keys.handle.sort()

    def argsort(self, keys: Buffer) -> Buffer:
        with self._with_own_memory():
            return _buffer(keys.handle.argsort())

    @contextmanager
    def _with_own_memory(self) -> Iterator[None]:
        """Send CuPy's allocations to `allocate`, for this thread and this block only."""
        try:
            with on_card(self.index), cupy.cuda.using_allocator(self.allocate):
                yield
        except RuntimeError as error:  # Thrust raises this when there is no room to load its kernels
            if "cudaErrorMemoryAllocation" not in str(error):
                raise
            raise MemoryError(str(error)) from None

    def compile(self, source: str, name: str) -> "cupy.cuda.Function":
        with on_card(self.index):
            with suppress(OSError):  # CuPy's cache is on a disk that is full or cannot be used
                module = cupy.RawModule(code=source, options=NVRTC_OPTIONS, name_expressions=[name])
                return module.get_function(name).kernel
            machine_code, symbols = cupy.cuda.compiler.compile_using_nvrtc(
                source, (*NVRTC_OPTIONS, "-ftz=true"), name_expressions=[name], cache_in_memory=True
            )
            module = cupy.cuda.Module()
            module.load(machine_code)
            return module.get_function(symbols[name])

    def resident_blocks(self, function: "cupy.cuda.Function", threads: int, shared_bytes: int) -> int:
        with on_card(self.index):
            return cupy.cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor(
                function.ptr, threads, shared_bytes
            )

    def launch(
        self,
        function: "cupy.cuda.Function",
        blocks: int,
        threads: int,
        shared_bytes: int,
        arguments: tuple[Argument, ...],
    ) -> None:
        with on_card(self.index):
            function((blocks,), (threads,), tuple(map(_argument, arguments)), shared_bytes)


def _argument(value: Argument) -> "cupy.ndarray | np.ndarray | np.generic | None":
    if type(value) is Struct:
        return np.frombuffer(value.data, f"V{len(value.data)}")  # an array of one element passes by value
    return value.handle if type(value) is Buffer else value

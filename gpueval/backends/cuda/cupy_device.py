"""The only module that touches CuPy. Everything runs on the caller's current stream."""

from typing import Any

import cupy
import numpy as np

from gpueval.backends.cuda.device import NVRTC_OPTIONS, Buffer, Struct


def _buffer(array: Any) -> Buffer:
    return Buffer(array, array.data.ptr, array.dtype, array.size)


class CupyDevice:
    def __init__(self, index: int) -> None:
        self.index, self._device = index, cupy.cuda.Device(index)
        self.multiprocessors = self._device.attributes["MultiProcessorCount"]

    @staticmethod
    def current_index() -> int:
        return int(cupy.cuda.runtime.getDevice())

    def describe(self) -> str:
        card = cupy.cuda.runtime.getDeviceProperties(self.index)
        name, memory = card["name"].decode(), f"{card['totalGlobalMem'] / 2**30:.0f} GiB"
        return f"{name}, sm_{self._device.compute_capability}, {memory}, CuPy {cupy.__version__}"

    def empty(self, size: int, dtype: Any) -> Buffer:
        with self._device:
            return _buffer(cupy.ndarray(size, dtype))

    def zeros(self, size: int, dtype: Any) -> Buffer:
        with self._device:
            return _buffer(cupy.zeros(size, dtype))

    def view(self, buffer: Buffer, start: int, stop: int) -> Buffer:
        return _buffer(buffer.handle[start:stop])

    def write(self, buffer: Buffer, values: np.ndarray) -> None:
        with self._device:
            buffer.handle.set(values)

    def download(self, buffer: Buffer, out: np.ndarray | None = None) -> np.ndarray:
        with self._device:
            return buffer.handle.get(out=out)

    def adopt(self, array: Any) -> tuple[Buffer, tuple[int, ...]]:
        if not isinstance(array, cupy.ndarray):
            with self._device:
                array = cupy.from_dlpack(array)  # makes our stream wait for the producer's
        return _buffer(array), array.strides

    def sort(self, keys: Buffer) -> None:
        with self._device:
            keys.handle.sort()

    def argsort(self, keys: Buffer) -> Buffer:
        with self._device:
            return _buffer(keys.handle.argsort())

    def compile(self, source: str, name: str) -> Any:
        with self._device:
            module = cupy.RawModule(code=source, options=NVRTC_OPTIONS, name_expressions=[name])
            return module.get_function(name).kernel

    def resident_blocks(self, function: Any, threads: int, shared_bytes: int) -> int:
        with self._device:
            return cupy.cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor(
                function.ptr, threads, shared_bytes
            )

    def launch(
        self, function: Any, blocks: int, threads: int, shared_bytes: int, arguments: tuple[Any, ...]
    ) -> None:
        with self._device:
            function((blocks,), (threads,), tuple(map(_argument, arguments)), shared_bytes)


def _argument(value: Any) -> Any:
    if type(value) is Struct:
        return np.frombuffer(value.data, f"V{len(value.data)}")  # an array of one element passes by value
    return value.handle if type(value) is Buffer else value

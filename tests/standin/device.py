"""The `Device` protocol on host memory, stricter than a card: it also checks each argument's type."""

import ctypes
import threading
import weakref
from contextlib import nullcontext
from copy import copy
from typing import NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from gpueval.backends.cuda.device import Buffer, Struct
from tests.standin.building import kernel_library, runtime

_LAUNCH_LOCK = threading.Lock()
_GUARD_BYTES = 512  # on either side, so that an overrun cannot land in another buffer


class KernelFault(BaseException):
    """A fault that the stand-in found in a kernel.

    It is not an Exception, so that no fallback in the package can swallow it.
    """


class _Region(ctypes.Structure):
    _fields_ = [
        ("start", ctypes.c_void_p),
        *((name, ctypes.c_int64) for name in ("bytes", "element_bytes", "writable", "argument")),
        ("written", ctypes.c_void_p),
    ]


class _Memory(NamedTuple):
    data: np.ndarray  # bytes
    written: np.ndarray
    start: int  # an empty slice of a numpy array does not keep its address


class _Function(NamedTuple):
    name: str
    library: ctypes.CDLL
    parameters: list


class StandInArray:
    """Plays a CuPy array: it says that it is on a card, and numpy cannot read it."""

    def __init__(self, values, index=0):
        self._values, self._index, self.shape, self.dtype = values, index, values.shape, values.dtype

    def __dlpack_device__(self):
        return 2, self._index

    def __array__(self, *arguments, **options):
        raise TypeError("this array is on a card")

    def __getitem__(self, key):
        return StandInArray(self._values[key], self._index)

    def _holding(self, values):
        array = copy(self)
        array._values, array.shape = values, values.shape
        return array

    def reshape(self, shape):
        return self._holding(self._values.reshape(shape))

    def swapaxes(self, first, second):
        return self._holding(self._values.swapaxes(first, second))

    def get(self):
        return self._values.copy()


class StandInDevice:
    multiprocessors = 1
    compiling_seconds = 0.0  # so that "auto" brings the few rows of a test here

    def __init__(self, index=0, memory_bytes=None):
        self.index, self.memory_bytes = index, memory_bytes
        self.used_bytes = self._seed = 0
        self.reset_counts()

    def reset_counts(self):
        self.launches, self.sorted_rows = [], 0
        self.downloads = self.downloaded_bytes = self.uploaded_bytes = 0
        self.peak_bytes = self.used_bytes

    def describe(self):
        return "the host stand-in"

    def _reserve(self, size):
        if self.memory_bytes is not None and self.used_bytes + size > self.memory_bytes:
            raise MemoryError(f"cannot allocate {size} bytes")
        self.used_bytes += size
        self.peak_bytes = max(self.peak_bytes, self.used_bytes)

    def _release(self, size):
        self.used_bytes -= size

    def empty(self, size, dtype):
        dtype = np.dtype(dtype)
        size_bytes = size * dtype.itemsize
        self._reserve(size_bytes)
        block = np.full(size_bytes + 2 * _GUARD_BYTES + 256, 0xA5, np.uint8)
        weakref.finalize(block, self._release, size_bytes)
        offset = _GUARD_BYTES + -block.ctypes.data % 256  # aligned as cudaMalloc's are
        memory = _Memory(
            block[offset : offset + size_bytes], np.zeros(size_bytes, np.uint8), block.ctypes.data + offset
        )
        return Buffer(memory, memory.start, dtype, size)

    def zeros(self, size, dtype):
        buffer = self.empty(size, dtype)
        buffer.handle.data[:], buffer.handle.written[:] = 0, 1
        return buffer

    def view(self, buffer, start, stop):
        assert 0 <= start <= stop <= buffer.size
        part = slice(start * buffer.dtype.itemsize, stop * buffer.dtype.itemsize)
        memory = _Memory(buffer.handle.data[part], buffer.handle.written[part], buffer.address + part.start)
        return Buffer(memory, memory.start, buffer.dtype, stop - start)

    def write(self, buffer, values):
        assert (values.dtype, values.shape, values.flags.c_contiguous) == (buffer.dtype, (buffer.size,), True)
        buffer.handle.data[:], buffer.handle.written[:] = values.view(np.uint8), 1
        self.uploaded_bytes += values.nbytes

    def _contents(self, buffer):
        if not buffer.handle.written.all():
            raise KernelFault(f"byte {buffer.handle.written.argmin()} of a buffer was never written")
        return buffer.handle.data.view(buffer.dtype)

    def download(self, buffer, out=None):
        out = np.empty(buffer.size, buffer.dtype) if out is None else out
        assert (out.dtype, out.shape) == (buffer.dtype, (buffer.size,))
        out[:] = self._contents(buffer)
        self.downloads += 1
        self.downloaded_bytes += out.nbytes
        return out

    def adopt(self, array):
        values = array._values
        low, high = byte_bounds(values) if values.size else (values.ctypes.data,) * 2
        memory = _Memory(values, np.ones(high - low, np.uint8), low)
        return Buffer(memory, values.ctypes.data, values.dtype, values.size), values.strides

    def stream_of(self, arrays):
        return None  # every launch has ended by the time that it returns

    def on_stream(self, stream, after):
        return nullcontext(lambda: None)

    def _sorting(self, keys, scratch_bytes_per_row):
        assert keys.dtype.kind == "u", "only unsigned keys are sure to get CuPy's radix sort"
        self._reserve(keys.size * scratch_bytes_per_row)
        self._release(keys.size * scratch_bytes_per_row)
        self.sorted_rows += keys.size
        return self._contents(keys)

    def sort(self, keys):
        self._sorting(keys, keys.dtype.itemsize).sort()

    def argsort(self, keys):
        order = self.zeros(keys.size, np.int64)
        self._contents(order)[:] = self._sorting(keys, 2 * keys.dtype.itemsize + 8).argsort(kind="stable")
        return order

    def compile(self, source, name):
        with _LAUNCH_LOCK:  # instrumented code, which would be taken for a part of another thread's launch
            library, described = kernel_library(source, name), (ctypes.c_int * 128)()
            count = library.kernel_parameters(described)
        parameters = [
            (np.dtype(f"{chr(kind)}{size}"), bool(is_pointer), bool(is_const))
            for kind, size, is_pointer, is_const in np.reshape(described, (-1, 4))[:count].tolist()
        ]
        return _Function(name, library, parameters)

    def resident_blocks(self, function, threads, shared_bytes):
        return 3  # so that a few thousand rows span several blocks and several turns of a grid-stride loop

    def launch(self, function, blocks, threads, shared_bytes, arguments):
        assert 1 <= blocks < 2**31
        assert threads in range(32, 1025, 32)
        assert 0 <= shared_bytes <= 48 * 1024
        if len(arguments) != len(function.parameters):
            raise KernelFault(
                f"{function.name} takes {len(function.parameters)} arguments, not {len(arguments)}"
            )
        values, regions = [], []
        for index, (argument, (dtype, is_pointer, is_const)) in enumerate(
            zip(arguments, function.parameters)
        ):
            value, buffers = _marshalled(argument, dtype, is_pointer)
            if value is None:
                expected = f"{dtype}*" if is_pointer else dtype
                raise KernelFault(f"argument {index} of {function.name} must be {expected}")
            values.append(value)
            for buffer in buffers:
                memory, writable = buffer.handle, is_pointer and not is_const
                layout = memory.start, len(memory.written), buffer.dtype.itemsize
                regions.append(_Region(*layout, writable, index, memory.written.ctypes.data))
        with _LAUNCH_LOCK:
            self.launches.append(function.name)
            self._seed += 1
            pointers = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
            launch = runtime().standin_launch
            launch.restype = ctypes.c_bool
            grid = blocks, threads, shared_bytes
            memory = (_Region * len(regions))(*regions), len(regions)
            if not launch(function.library.kernel_entry, pointers, *grid, *memory, self._seed):
                message = (ctypes.c_char * 300).in_dll(runtime(), "standin_error").value.decode()
                raise KernelFault(f"{function.name}: {message}")


def _marshalled(argument, dtype, is_pointer):
    """Return the argument's bytes (None if its type is wrong), and the buffers that the kernel may use."""
    if is_pointer and argument is None:
        return np.zeros(1, np.uint64), []
    if is_pointer and isinstance(argument, Buffer) and argument.dtype == dtype:
        return np.array([argument.address], np.uint64), [argument]
    if not is_pointer and isinstance(argument, Struct) and dtype == f"V{len(argument.data)}":
        return np.frombuffer(argument.data, np.uint8).copy(), argument.buffers
    if not is_pointer and isinstance(argument, np.generic) and argument.dtype == dtype:
        return np.array([argument]), []
    return None, []

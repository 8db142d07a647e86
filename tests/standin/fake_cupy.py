"""Imitates, on the stand-in, the part of CuPy that gpueval calls, as it behaves on a shared machine.

As in CUDA 12, making a card current makes its context. Memory is counted as the driver would count it, so a
block that lies idle in a pool is still taken. A launch fails if an argument is on another card.
Work runs at once, but `Machine.work` records its stream, and whether a card would have kept it in order.
"""

import importlib.util
import sys
import weakref
from collections import defaultdict
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
from typing import NamedTuple

import numpy as np

from gpueval.backends.cuda.device import Buffer, Struct
from tests.standin.device import KernelFault, StandInArray, StandInDevice

OUT_OF_MEMORY, UNAVAILABLE, ILLEGAL_ADDRESS = 2, 46, 700
_NAMES = {
    OUT_OF_MEMORY: "cudaErrorMemoryAllocation: out of memory",
    UNAVAILABLE: "cudaErrorDevicesUnavailable: CUDA-capable device(s) is/are busy or unavailable",
    ILLEGAL_ADDRESS: "cudaErrorIllegalAddress: an illegal memory access was encountered",
}


class _CudaError(RuntimeError):
    def __init__(self, status):
        super().__init__(_NAMES[status])
        self.status = status


class CUDARuntimeError(_CudaError):
    pass


class CUDADriverError(_CudaError):
    pass


class Work(NamedTuple):
    kind: str  # "launch", "upload" or "download"
    stream: int
    is_in_order: bool  # whether it waits for the work that was queued just before it, on whichever stream


class Machine:
    """Two idle cards and their driver. A test sets one of the errors to make that step fail."""

    def __init__(self):
        self.cards, self.current, self.contexts = [StandInDevice(0), StandInDevice(1)], 0, set()
        self.context_error = self.module_error = self.launch_error = self.cache_error = None
        self.blocks, self.mallocs, self.default_pool, self.allocator = {}, 0, MemoryPool(), None
        self.streams_awaited, self.work = [], []
        self.current_streams = [[Stream(0)], [Stream(0)]]  # a stack for each card
        self.work_awaited = defaultdict(int)  # by stream: it waits for this entry of `work`, counted from 1


_machine = None  # set by `install`


def _card():
    """Return the current card, after making its context."""
    if _machine.current not in _machine.contexts and _machine.context_error:
        raise _machine.context_error
    _machine.contexts.add(_machine.current)
    return _machine.cards[_machine.current]


class Event:
    def __init__(self, disable_timing=False):
        self.work_awaited = 0


class Stream:
    """A test chooses the number `ptr`. The default stream is 0, and no other waits for it unasked."""

    def __init__(self, ptr):
        self.ptr = ptr

    @classmethod
    def from_external(cls, holder):
        version, ptr = holder.__cuda_stream__()
        assert version == 0
        return cls(ptr)

    def __enter__(self):
        _machine.current_streams[_machine.current].append(self)
        return self

    def __exit__(self, *_):
        assert _machine.current_streams[_machine.current].pop() is self

    def record(self, event):
        event.work_awaited = _machine.work_awaited[self.ptr]
        return event

    def synchronize(self):
        _machine.streams_awaited.append(self.ptr)

    def wait_event(self, event):
        _machine.work_awaited[self.ptr] = max(_machine.work_awaited[self.ptr], event.work_awaited)


def _current_stream():
    return _machine.current_streams[_machine.current][-1]


def _queue(kind):
    stream = _current_stream().ptr
    _machine.work.append(Work(kind, stream, _machine.work_awaited[stream] == len(_machine.work)))
    _machine.work_awaited[stream] = len(_machine.work)


def _set_device(index):
    previous, _machine.current = _machine.current, index
    try:
        _card()
    except CUDARuntimeError:
        _machine.current = previous
        raise


def _malloc(size):
    try:
        block = _card().empty(size, np.uint8)
    except MemoryError:
        raise CUDARuntimeError(OUT_OF_MEMORY) from None
    _machine.mallocs += 1
    _machine.blocks[block.address] = _machine.current, block
    return block.address


def _free(address):
    _card()
    _machine.blocks.pop(address, None)  # it may belong to an earlier test's machine


def _block_at(address):
    for index, block in list(_machine.blocks.values()):
        if block.address <= address <= block.address + block.size:
            return index, block
    return None, None


class MemoryPointer:
    def __init__(self, memory, offset):
        self.mem, self.ptr = memory, memory.ptr + offset


class UnownedMemory:
    def __init__(self, ptr, size, owner, device_id=-1):
        self.ptr, self.size, self._owner = ptr, size, owner


class MemoryPool:
    def __init__(self):
        self._idle, self._used = defaultdict(list), 0

    def malloc(self, size):
        size = max(-(-size // 512), 1) * 512
        idle = self._idle[_machine.current, size]
        try:
            memory = UnownedMemory(idle.pop() if idle else _malloc(size), size, None)
        except CUDARuntimeError as error:
            raise MemoryError(f"Out of memory allocating {size:,} bytes") from error
        self._used += size
        weakref.finalize(memory, self._take_back, idle, memory.ptr, size)
        return MemoryPointer(memory, 0)

    def _take_back(self, idle, address, size):
        idle.append(address)
        self._used -= size

    def used_bytes(self):
        return self._used

    def free_bytes(self):
        return sum(size * len(idle) for (_, size), idle in self._idle.items())

    def free_all_blocks(self):
        for idle in self._idle.values():
            while idle:
                _free(idle.pop())


def _allocate(size):
    return (_machine.allocator or _machine.default_pool.malloc)(size)


@contextmanager
def _using_allocator(allocator):
    previous, _machine.allocator = _machine.allocator, allocator
    try:
        yield
    finally:
        _machine.allocator = previous


class ndarray(StandInArray):
    __module__ = "cupy"

    def __init__(self, shape, dtype, memptr=None, strides=None):
        size_bytes = int(np.prod(shape)) * np.dtype(dtype).itemsize
        self.data = memptr or _allocate(size_bytes)
        index, self._block = _block_at(self.data.ptr)
        offset = self.data.ptr - self._block.address
        super().__init__(np.ndarray(shape, dtype, self._block.handle.data, offset, strides), index)
        self.size, self.strides, self.nbytes = self._values.size, self._values.strides, size_bytes
        self.device = SimpleNamespace(id=index)

    def __getitem__(self, key):
        return self._holding(self._values[key])

    def _holding(self, part):
        if part.size and not np.may_share_memory(part, self._values):  # a reshape that had to copy
            return asarray(part)
        offset = part.ctypes.data - self.data.mem.ptr if part.size else 0
        return ndarray(part.shape, self.dtype, MemoryPointer(self.data.mem, offset), part.strides)

    def _as_buffer(self):
        if self._index != _card().index:
            raise KernelFault(f"an array on card {self._index} is used from card {_machine.current}")
        start = self.data.ptr - self._block.address
        view = _card().view(self._block, start, start + self.nbytes)
        return Buffer(view.handle, view.address, self.dtype, self.size)

    def set(self, values):
        _queue("upload")
        _card().write(self._as_buffer(), values)

    def get(self, out=None):
        _queue("download")
        if out is None and not (self._values.ndim == 1 and self._values.flags.c_contiguous):
            _card()
            return self._values.copy()
        return _card().download(self._as_buffer(), out)

    def sort(self):
        _scratch = _allocate(self.nbytes)
        _card().sort(self._as_buffer())

    def argsort(self):
        _scratch = _allocate(2 * self.nbytes)
        return asarray(self.get().argsort(kind="stable"))


def asarray(values):
    if interface := getattr(values, "__cuda_array_interface__", None):
        if "mask" in interface:
            raise ValueError("CuPy currently does not support masked arrays.")
        if interface.get("stream") is not None:
            _machine.streams_awaited.append(interface["stream"])
        pointer = MemoryPointer(UnownedMemory(interface["data"][0], 0, values), 0)
        _card()
        return ndarray(interface["shape"], interface["typestr"], pointer, interface.get("strides"))
    values = np.asarray(values)
    flat = ndarray(values.size, values.dtype)
    flat.set(values.ravel("A"))
    strides = values.strides if values.flags.f_contiguous and values.size else None
    return ndarray(values.shape, values.dtype, flat.data, strides)


def _from_dlpack(tensor):
    """Take an imitation of a tensor, whose `__dlpack__` returns the array in place of a capsule."""
    return tensor.__dlpack__(stream=_current_stream().ptr)


class _Function:
    ptr = 1

    def __init__(self, source, name):
        card = _card()
        if _machine.module_error:
            raise _machine.module_error
        self.kernel, self._compiled = self, card.compile(source, name)

    def __call__(self, grid, block, arguments, shared_bytes):
        if _machine.launch_error:
            raise _machine.launch_error
        _queue("launch")
        _card().launch(self._compiled, *grid, *block, shared_bytes, tuple(map(_argument, arguments)))


def _argument(value):
    if isinstance(value, ndarray):
        return value._as_buffer()
    if not isinstance(value, np.ndarray):
        return value
    # A struct, which opens to the kernel each block that one of its words points into.
    words = np.frombuffer(value.tobytes()[: value.nbytes // 8 * 8], np.uint64).tolist()
    return Struct(value.tobytes(), [block for _, block in map(_block_at, words) if block])


def _raw_module(code, options, name_expressions):
    def get_function(name):
        if _machine.cache_error:
            raise _machine.cache_error
        return _Function(code, name)

    return SimpleNamespace(get_function=get_function)


class _Module:
    def load(self, machine_code):
        self._source = machine_code

    def get_function(self, symbol):
        return _Function(self._source, symbol)


def _context_state(index, _flags, active):
    active.contents.value = index in _machine.contexts


def _pointer_attribute(index, _attribute, address):
    found, _ = _block_at(address.value)
    index.contents.value = found or 0
    return found is None


def _cuda_namespace():
    runtime = SimpleNamespace(
        CUDARuntimeError=CUDARuntimeError,
        free=_free,
        getDevice=lambda: _machine.current,
        getDeviceProperties=lambda _: {"name": b"the host stand-in", "totalGlobalMem": 2**30},
        malloc=_malloc,
        setDevice=_set_device,
    )
    return SimpleNamespace(
        Device=lambda _: SimpleNamespace(attributes={"MultiProcessorCount": 1}, compute_capability="00"),
        Event=Event,
        MemoryPointer=MemoryPointer,
        MemoryPool=MemoryPool,
        Module=_Module,
        Stream=Stream,
        UnownedMemory=UnownedMemory,
        compiler=SimpleNamespace(
            compile_using_nvrtc=lambda source, _options, name_expressions, cache_in_memory: (
                source,
                {name: name for name in name_expressions},
            )
        ),
        driver=SimpleNamespace(occupancyMaxActiveBlocksPerMultiprocessor=lambda *_: 3),
        get_current_stream=_current_stream,
        runtime=runtime,
        using_allocator=_using_allocator,
    )


def install(monkeypatch):
    """Put this in CuPy's place, and return the `Machine` under it."""
    global _machine
    _machine = Machine()
    cupy = _machine.cupy = ModuleType("cupy")
    cupy.__spec__, cupy.__version__, cupy.cuda = ModuleSpec("cupy", None), "0", _cuda_namespace()
    cupy.ndarray, cupy.asarray, cupy.RawModule = ndarray, asarray, _raw_module
    cupy.from_dlpack = _from_dlpack
    cupy.zeros = lambda size, dtype: asarray(np.zeros(size, dtype))
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    driver = SimpleNamespace(
        cuDevicePrimaryCtxGetState=_context_state, cuPointerGetAttribute=_pointer_attribute
    )
    _import_anew(monkeypatch, "gpueval.columns.cupy_arrays")._driver = lambda: driver
    _machine.device_module = _import_anew(monkeypatch, "gpueval.backends.cuda.cupy_device")
    return _machine


def _import_anew(monkeypatch, name):
    spec = importlib.util.spec_from_file_location(name, importlib.util.find_spec(name).origin)
    module = importlib.util.module_from_spec(spec)
    monkeypatch.setitem(sys.modules, name, module)
    spec.loader.exec_module(module)
    return module

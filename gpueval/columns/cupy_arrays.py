"""Reads arrays on a GPU through CuPy, without creating a CUDA context on any other GPU.

A context takes hundreds of megabytes, and on a shared machine the other cards belong to other jobs.
"""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from types import SimpleNamespace
from typing import Any

import cupy
import numpy as np

_DEVICE_ORDINAL = 9  # CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL


@cache
def _driver() -> ctypes.CDLL:
    """Load the CUDA driver, for two queries that CuPy cannot make without creating a context."""
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


def _has_context(index: int) -> bool:
    flags, active = ctypes.c_uint(), ctypes.c_int()
    _driver().cuDevicePrimaryCtxGetState(index, ctypes.pointer(flags), ctypes.pointer(active))
    return bool(active.value)


def _card_holding(address: int) -> int:
    index = ctypes.c_int()
    if _driver().cuPointerGetAttribute(ctypes.pointer(index), _DEVICE_ORDINAL, ctypes.c_uint64(address)):
        raise ValueError("its __cuda_array_interface__ points to memory that no card holds")
    return index.value


@contextmanager
def on_card(index: int) -> Iterator[None]:
    """Make a card current for a block.

    Since CUDA 12, making a card current makes its context. So, like torch and unlike `cupy.cuda.Device`,
    this returns to the previous card only if that one has a context already.
    """
    runtime = cupy.cuda.runtime
    previous = runtime.getDevice()
    runtime.setDevice(index)
    try:
        yield
    finally:
        if previous != index and _has_context(previous):
            runtime.setDevice(previous)


def download(array: "cupy.ndarray") -> np.ndarray:
    with on_card(array.device.id):
        return np.asarray(array.get())


def from_interface(holder: Any) -> tuple["cupy.ndarray | np.ndarray", np.ndarray | None]:
    """Return a CuPy view of an object with `__cuda_array_interface__`, and which of its rows are null."""
    interface = holder.__cuda_array_interface__
    shape, mask = tuple(interface["shape"]), interface.get("mask")
    if 0 in shape:  # an empty array has no address, and so no card
        return np.empty(shape, interface["typestr"]), None
    values = _view(holder, interface)
    if mask is None or not shape:
        return values, None
    valid = np.broadcast_to(_valid_cells(mask), shape).reshape(shape[0], -1)
    return values, None if valid.all() else ~np.asarray(valid.all(axis=1))


def _view(owner: Any, interface: dict[str, Any]) -> "cupy.ndarray":
    """Return a CuPy view that keeps `owner` alive. CuPy waits for the stream that the interface names."""
    # CuPy refuses an interface that has a mask.
    unmasked = {key: value for key, value in interface.items() if key != "mask"}
    with on_card(_card_holding(interface["data"][0])):
        return cupy.asarray(SimpleNamespace(__cuda_array_interface__=unmasked, owner=owner))


def _valid_cells(mask: Any) -> np.ndarray:
    interface = mask.__cuda_array_interface__
    if interface["typestr"][1] != "t":
        return download(_view(mask, interface)) != 0
    # cuDF gives Arrow's bitmap, with the first row in the lowest bit, and counts the shape in bits.
    [rows] = interface["shape"]
    as_bytes = interface | {"shape": (-(-rows // 8),), "typestr": "|u1", "strides": None}
    return np.unpackbits(download(_view(mask, as_bytes)), count=rows, bitorder="little") != 0

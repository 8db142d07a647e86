"""Opens each card once, on first need. Nothing touches CUDA before that, so forking stays safe."""

import os
import threading
from functools import cache
from typing import NamedTuple, cast

from gpueval.backends.agreement import Both
from gpueval.backends.cuda.backend import CudaBackend
from gpueval.backends.cuda.device import Device
from gpueval.backends.protocol import Backend
from gpueval.backends.self_check import SelfChecked
from gpueval.exceptions import BackendUnavailable

INSTALL_HINT = (
    'install the extra that matches the driver, as in pip install ".[cuda13]" (or cuda12) in a checkout'
)


class OpenCard(NamedTuple):
    device: Device
    checked: SelfChecked
    unchecked: CudaBackend


_cards: dict[int, OpenCard | str] = {}  # text says why a card cannot be used
_lock = threading.Lock()


@cache
def cpu_backend() -> Backend:
    from gpueval.backends.cpu.backend import CpuBackend  # importing numba takes a quarter of a second

    return CpuBackend()


def both_backends(cuda: Backend) -> Backend:
    return cast(Backend, Both(cpu_backend(), cuda))


def open_card(index: int | None = None) -> OpenCard:
    """The given card, or CuPy's current one. Raises `BackendUnavailable` with the cause and the cure."""
    if index is None:
        index = 0 if isinstance(_cards.get(0), str) and len(_cards) == 1 else current_index()
    if index not in _cards:
        with _lock:
            if index not in _cards:
                _cards[index] = _open(index)
    card = _cards[index]
    if isinstance(card, str):
        raise BackendUnavailable(card)
    return card


def current_index() -> int:
    try:
        from gpueval.backends.cuda.cupy_device import CupyDevice

        return CupyDevice.current_index()
    except Exception:  # opening card 0 then fails in the same way, and says why
        return 0


def open_device(index: int) -> Device:
    from gpueval.backends.cuda.cupy_device import CupyDevice

    return CupyDevice(index)


def _open(index: int) -> OpenCard | str:
    try:
        device = open_device(index)
    except ImportError as error:
        return f"CuPy cannot be imported ({error}); {INSTALL_HINT}"
    except Exception as error:  # the runtime, the driver and CuPy's library search each raise their own kind
        return f"no usable NVIDIA card or driver was found ({error}); check that nvidia-smi lists a card"
    cuda = CudaBackend(device)
    return OpenCard(device, SelfChecked(cuda, lambda: both_backends(cuda)), cuda)


def _forget_after_fork() -> None:
    global _lock
    _lock = threading.Lock()
    for index, card in _cards.items():
        if not isinstance(card, str):
            _inherited.append(card)
            _cards[index] = "CUDA does not survive a fork; start workers with the spawn method"


_inherited: list[OpenCard] = []  # freeing these in a child would call into CUDA
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_after_fork)

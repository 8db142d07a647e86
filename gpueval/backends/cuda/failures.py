"""Turns CUDA's errors into gpueval's, whose messages give the cause and the cure."""

from collections.abc import Iterator
from contextlib import contextmanager

from gpueval.exceptions import INSTALL_CUDA, BackendUnavailable
from gpueval.wording import Message, Option

# The runtime and the driver number their errors alike.
_STUB_DRIVER, _OLD_DRIVER, _NO_DEVICE, _INVALID_DEVICE, _MIXED_DRIVER, _OLD_CARD = 34, 35, 100, 101, 803, 804
_NO_CARD = (_STUB_DRIVER, _OLD_DRIVER, _NO_DEVICE, _INVALID_DEVICE, _MIXED_DRIVER, _OLD_CARD)
OUT_OF_MEMORY, _UNAVAILABLE, _CONTEXT_IN_USE = 2, 46, 216
_TAKEN = (OUT_OF_MEMORY, _UNAVAILABLE, _CONTEXT_IN_USE)


class CardBusy(BackendUnavailable):
    """The card exists but refuses work, which may change when another job ends."""

    def __init__(self, cause: object) -> None:
        super().__init__(
            Message(
                f"the GPU cannot take work now ({cause}); it may be full, or held by another process in "
                "exclusive mode, which nvidia-smi shows; try later or use ",
                Option("backend", "cpu"),
            )
        )
        self._cause = cause

    def __reduce__(self) -> tuple[type, tuple[object]]:
        return CardBusy, (self._cause,)  # an error on a Dask worker is pickled


class NoRoom(BackendUnavailable):
    """The card works, but the buffers of this call do not fit."""


def no_room(cause: object) -> NoRoom:
    return NoRoom(
        Message(f"there is no room on the GPU ({cause}); free some memory or use ", Option("backend", "cpu"))
    )


def _is_from_cuda(error: Exception) -> bool:
    """Recognise an error of CUDA's runtime or driver by its name, since CuPy may not be importable."""
    return type(error).__name__ in ("CUDARuntimeError", "CUDADriverError")


def failure_to_open(error: Exception) -> BackendUnavailable:
    if isinstance(error, ImportError):
        return BackendUnavailable(f"CuPy cannot be imported ({error}); {INSTALL_CUDA}")
    if isinstance(error, OSError) and error.filename:  # importing CuPy makes the folder of its cache
        return BackendUnavailable(f"CuPy cannot start ({error}); name a writable folder in CUPY_CACHE_DIR")
    if isinstance(error, MemoryError) or (_is_from_cuda(error) and _status(error) not in _NO_CARD):
        return CardBusy(str(error))
    return BackendUnavailable(
        f"no usable NVIDIA card or driver was found ({error}); check that nvidia-smi lists a card"
    )


def failure_to_compile(error: Exception) -> BackendUnavailable:
    if _is_from_cuda(error):  # NVRTC succeeded, and the driver would not load the result
        return CardBusy(str(error))
    return BackendUnavailable(
        f"CUDA kernels cannot be compiled ({error}). Install NVRTC and the runtime headers with "
        "gpueval's cuda12 or cuda13 extra, whichever the driver supports"
    )


def failure_to_run(error: Exception) -> BackendUnavailable | None:
    """Return the error to raise if the card is busy or full, and otherwise None.

    Any other error, such as an illegal address, is a fault that no fallback may hide.
    """
    if isinstance(error, MemoryError):
        return no_room(error)
    return CardBusy(str(error)) if _is_from_cuda(error) and _status(error) in _TAKEN else None


def _status(error: Exception) -> int | None:
    return getattr(error, "status", None)


@contextmanager
def needing_room() -> Iterator[None]:
    """Translate the errors of a busy or full card, for work outside the dispatcher such as a tally's."""
    try:
        yield
    except Exception as error:
        if (failure := failure_to_run(error)) is None:
            raise
        raise failure from None

"""Chooses the back end for a call, and falls back to the CPU where "auto" may."""

import logging
from collections.abc import Callable, Iterable
from typing import TypeVar, cast

from gpueval.backends import cards
from gpueval.backends.crossovers import Operation, gpu_from_rows
from gpueval.backends.cuda.card import no_room
from gpueval.backends.protocol import Backend
from gpueval.exceptions import BackendMismatch, BackendUnavailable, InputError, warn_caller
from gpueval.inputs.column import Column
from gpueval.settings import requested_backend

Result = TypeVar("Result")

log = logging.getLogger("gpueval")


def dispatch(
    operation: Operation, backend: str | None, columns: Iterable[Column], job: Callable[[Backend], Result]
) -> Result:
    if (requested := requested_backend(backend)) == "cpu":
        return job(cards.cpu_backend())
    return dispatch_rows(operation, requested, *_extent(columns), job)


def dispatch_rows(
    operation: Operation, backend: str | None, rows: int, device: int | None, job: Callable[[Backend], Result]
) -> Result:
    requested = requested_backend(backend)
    if requested == "cpu":
        return job(cards.cpu_backend())
    if requested != "auto":
        return _on_card(device, requested, job)
    smallest = gpu_from_rows(operation)
    if device is None and (smallest is None or rows < smallest):
        log.debug("%s of %d rows: on the CPU, since uploading them would not pay", operation, rows)
        return job(cards.cpu_backend())
    why = "the data is there" if device is not None else "they are enough to pay for the upload"
    log.debug("%s of %d rows: on the GPU, since %s", operation, rows, why)
    try:
        if cards.open_card(device).checked.failure is None:
            return _on_card(device, "cuda", job)
        log.info("%s: on the CPU, since the GPU failed its first-use check", operation)
    except BackendUnavailable as error:
        log.info("%s: on the CPU, since %s", operation, error)
    except BackendMismatch as error:
        warn_caller(f"{error}. gpueval stays on the CPU", RuntimeWarning)
    return job(cards.cpu_backend())


def _extent(columns: Iterable[Column]) -> tuple[int, int | None]:
    """The number of rows, and the card that holds any of the columns."""
    resident = None
    for column in columns:
        if column.device is not None:
            if resident is not None and resident.device != column.device:
                raise InputError(
                    f"{resident.name} is on GPU {resident.device} but {column.name} is on GPU {column.device}"
                )
            resident = column
    return len(column), None if resident is None else resident.device


def _on_card(device: int | None, requested: str, job: Callable[[Backend], Result]) -> Result:
    card = cards.open_card(device)
    try:
        return job(
            cards.both_backends(card.unchecked) if requested == "both" else cast(Backend, card.checked)
        )
    except MemoryError as error:
        cause = str(error)  # raising outside this block lets go of the buffers that the traceback holds
    raise no_room(cause)

"""Chooses the back end for a call, and falls back to the CPU where "auto" may."""

import logging
from collections.abc import Callable
from time import monotonic
from typing import TypeVar

from gpueval.backends import cards, startup
from gpueval.backends.crossovers import gpu_from_rows
from gpueval.backends.cuda.failures import CardBusy, NoRoom, failure_to_run
from gpueval.backends.protocol import Backend
from gpueval.backends.startup import Workload
from gpueval.exceptions import BackendMismatch, BackendUnavailable, warn_caller
from gpueval.settings import requested_backend

Result = TypeVar("Result")

log = logging.getLogger("gpueval")

RETRY_SECONDS = 30  # a refused context can take a second, which no call in a loop should pay


def dispatch(workload: Workload, backend: str | None, job: Callable[[Backend], Result]) -> Result:
    requested = requested_backend(backend)
    if requested == "cpu":
        return job(cards.cpu_backend())
    if workload.device is not None:
        workload.require_one_card()
    if requested != "auto":
        return _on_card(workload, requested, job)
    operation, rows, device = workload[:3]
    if device is None and (why := _reason_not_to_upload(workload)):
        log.debug("%s of %d rows: on the CPU, since %s", operation, rows, why)
        return job(cards.cpu_backend())
    why = "the data is there" if device is not None else "they are enough to pay for the upload"
    log.debug("%s of %d rows: on the GPU, since %s", operation, rows, why)
    try:
        if cards.open_card(device).checked.failure is None:
            return _on_card(workload, "cuda", job)
        log.info("%s: on the CPU, since the GPU failed its first-use check", operation)
    except BackendUnavailable as error:
        log.info("%s: on the CPU, since %s", operation, error)
        if isinstance(error, CardBusy | NoRoom):
            _note_shortage(cards.state_of(device), error)
    except BackendMismatch as error:
        warn_caller(f"{error}. gpueval stays on the CPU", RuntimeWarning)
    return job(cards.cpu_backend())


def _reason_not_to_upload(workload: Workload) -> str | None:
    smallest = gpu_from_rows(workload.operation)
    if smallest is None or workload.rows < smallest:
        return "uploading them would not pay"
    if (card := cards.card_if_open()) is None:
        startup_seconds = startup.OPENING_SECONDS + startup.COMPILING_SECONDS
    else:
        startup_seconds = 0.0 if workload.kind in card.kinds_run else card.device.compiling_seconds
    if not startup.repays(workload, startup_seconds):
        return "starting the GPU would take longer than it saves"
    return "the GPU was busy a moment ago" if monotonic() < cards.state_of(None).busy_until else None


def _note_shortage(state: cards.CardState, error: BackendUnavailable) -> None:
    if isinstance(error, CardBusy):  # with no room for this call, there may still be room for the next
        state.busy_until = monotonic() + RETRY_SECONDS
    if not state.has_warned:
        state.has_warned = True
        warn_caller(f"gpueval uses the CPU for now, and tries the GPU again later: {error}", RuntimeWarning)


def _on_card(workload: Workload, requested: str, job: Callable[[Backend], Result]) -> Result:
    card = cards.open_card(workload.device)
    try:
        result = job(cards.both_backends(card.unchecked) if requested == "both" else card.checked)
    except Exception as error:
        if (failure := failure_to_run(error)) is None:
            raise
    else:
        card.kinds_run.add(workload.kind)
        return result
    raise failure  # outside the block above, which lets go of the buffers that the traceback holds

"""Chooses the back end for a call, and falls back to the CPU where "auto" may."""

import logging
from time import monotonic

from gpueval.backends import cards
from gpueval.backends.cpu.backend import CPU
from gpueval.backends.cuda.failures import CardBusy, NoRoom, failure_to_run
from gpueval.backends.protocol import Backend
from gpueval.exceptions import BackendMismatch, BackendUnavailable, warn_caller
from gpueval.execution import startup
from gpueval.execution.both import BothBackends
from gpueval.execution.crossovers import gpu_from_rows
from gpueval.execution.first_use_check import FirstUseChecked
from gpueval.execution.workload import Workload
from gpueval.settings import requested_backend
from gpueval.wording import Message

log = logging.getLogger("gpueval")

RETRY_SECONDS = 30  # a refused context can take a second, which no call in a loop should pay


class Dispatch:
    """The choice between the CPU and a card. `backend` is the one to run the call on."""

    def __init__(self, workload: Workload, backend: str | None) -> None:
        self._workload, self._requested = workload, requested_backend(backend)
        self._card: cards.OpenCard | None = None
        self.backend: Backend = CPU
        if self._requested == "cpu":
            return
        if workload.device is not None:
            workload.require_one_card()
        if self._requested == "auto":
            self._choose()
        else:
            self._use(cards.open_card(workload.device))

    def _use(self, card: cards.OpenCard) -> None:
        self._card = card
        self.backend = BothBackends(card.backend) if self._requested == "both" else FirstUseChecked(card)

    def _choose(self) -> None:
        operation, rows, device = self._workload[:3]
        if device is None and (why := _reason_not_to_upload(self._workload)):
            log.debug("%s of %d rows: on the CPU, since %s", operation, rows, why)
            return
        why = "the data is there" if device is not None else "they are enough to pay for the upload"
        log.debug("%s of %d rows: on the GPU, since %s", operation, rows, why)
        try:
            card = cards.open_card(device)
        except BackendUnavailable as error:
            self._fall_back(error)
            return
        if card.failed_check is None:
            self._use(card)
        else:
            log.info("%s: on the CPU, since the GPU failed its first-use check", operation)

    def _fall_back(self, error: BackendUnavailable | BackendMismatch) -> None:
        self._card, self.backend = None, CPU
        if isinstance(error, BackendMismatch):
            warn_caller(f"{error}. gpueval stays on the CPU", RuntimeWarning)
            return
        log.info("%s: on the CPU, since %s", self._workload.operation, error)
        if isinstance(error, CardBusy | NoRoom):
            _note_shortage(cards.state_of(self._workload.device), error)

    def recover(self, error: BaseException) -> BaseException | None:
        """Move to the CPU after a failure on the card and return None, or else return the error to raise."""
        if self._card is None or not isinstance(error, Exception):
            return error
        failure = failure_to_run(error) or error
        if self._requested != "auto" or not isinstance(failure, BackendUnavailable | BackendMismatch):
            return failure
        self._fall_back(failure)
        return None

    def forget_columns(self) -> None:
        """Let go of the caller's arrays, for a dispatch that outlives its call."""
        self._workload = self._workload._replace(columns=())

    def note_success(self) -> None:
        """Remember that the card has compiled the kernels for this kind of call."""
        if self._card is not None:
            self._card.kinds_run.add(self._workload.kind)


def _reason_not_to_upload(workload: Workload) -> str | None:
    smallest = gpu_from_rows(workload.operation)
    if smallest is None or workload.rows < smallest:
        return "uploading them would not pay"
    if (card := cards.card_if_open()) is None:
        startup_seconds = startup.seconds_to_start()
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
        warn_caller(
            Message("gpueval uses the CPU for now, and tries the GPU again later: ", Message.of(error)),
            RuntimeWarning,
        )

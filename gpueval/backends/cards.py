"""Opens each card when it is first needed. Nothing touches CUDA before that, so forking stays safe."""

import os
import threading
from collections.abc import Hashable
from dataclasses import dataclass, field

from gpueval.backends.cuda.card import Card
from gpueval.backends.cuda.device import Device
from gpueval.backends.cuda.failures import CardBusy, failure_to_open
from gpueval.exceptions import BackendUnavailable


@dataclass
class OpenCard:
    """A card that has a CUDA context, and a record of what has run on it."""

    device: Device
    backend: Card
    kinds_run: set[Hashable] = field(default_factory=set)  # the kinds of call whose kernels are compiled
    checks_passed: set[Hashable] = field(default_factory=set)
    failed_check: str | None = None


@dataclass
class CardState:
    """What this process has learnt of one card."""

    card: OpenCard | None = None
    unusable: str | None = None  # the reason, if the card can never be used
    busy_until: float = 0.0  # by `time.monotonic`; until then, "auto" keeps host arrays off it
    has_warned: bool = False


_cards: dict[int, CardState] = {}
_lock = threading.Lock()


def open_card(index: int | None = None) -> OpenCard:
    """Return the given card, or CuPy's current one.

    If the card cannot be used, this raises `BackendUnavailable` with the cause and the cure.
    """
    index = _chosen(index)
    state = state_of(index)
    if state.card is None and state.unusable is None:
        with _lock:
            _open(index, state)
    if state.card is None:
        raise BackendUnavailable(state.unusable)
    return state.card


def state_of(index: int | None) -> CardState:
    index = _chosen(index)
    return _cards.get(index) or _cards.setdefault(index, CardState())


def card_if_open() -> OpenCard | None:
    """Return CuPy's current card if it is open. While no card is open, this does not even import CuPy."""
    return state_of(None).card if any(state.card for state in list(_cards.values())) else None


def _chosen(index: int | None) -> int:
    if index is not None:
        return index
    # Asking for the current card would repeat a failed import of CuPy in every call.
    return 0 if list(_cards) == [0] and _cards[0].unusable else current_index()


def current_index() -> int:
    try:
        from gpueval.backends.cuda.cupy_device import CupyDevice

        return CupyDevice.current_index()
    except Exception:  # opening card 0 then fails in the same way, and says why
        return 0


def open_device(index: int) -> Device:
    from gpueval.backends.cuda.cupy_device import CupyDevice

    return CupyDevice(index)


def _open(index: int, state: CardState) -> None:
    if state.card or state.unusable:  # another thread was first
        return
    try:
        device = open_device(index)
    except Exception as error:  # the runtime, the driver and CuPy's library search each raise their own kind
        if isinstance(failure := failure_to_open(error), CardBusy):
            raise failure from error
        state.unusable = str(failure)
        return
    state.card = OpenCard(device, Card(device))


def _forget_after_fork() -> None:
    global _lock
    _lock = threading.Lock()
    for index, state in _cards.items():
        if state.unusable is None:
            _inherited.append(state)
            _cards[index] = CardState(
                unusable="CUDA does not survive a fork; start workers with the spawn method"
            )


_inherited: list[CardState] = []  # freeing these in a child would call into CUDA
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_after_fork)

"""Checks each CUDA pass against the CPU before its first real use on a given kind of input."""

from gpueval.backends.cards import OpenCard
from gpueval.backends.cuda.card import Card
from gpueval.backends.protocol import Backend
from gpueval.columns.column import Rows
from gpueval.exceptions import BackendMismatch
from gpueval.execution.both import BothBackends
from gpueval.passes.declaration import Arguments, Pass, Result
from gpueval.passes.probe_data import ProbeData

# With so few blocks, the few thousand rows of a check take every loop of a kernel through several rounds.
CHECKED_BLOCKS = 2


def backend_for_probes(card: Card) -> Backend:
    """Return the back end that compares the card with the CPU on a probe's rows."""
    return BothBackends(card.limited_to(CHECKED_BLOCKS))


class FirstUseChecked:
    """The CUDA back end as calls use it. After one failed check, it raises on every call."""

    name = "cuda"

    def __init__(self, card: OpenCard) -> None:
        self._card = card
        self.to_device, self.to_device_reusing = card.backend.to_device, card.backend.to_device_reusing

    def run(self, definition: Pass[..., Result], arguments: Arguments) -> Result:
        card, first = self._card, arguments[0]
        data = ProbeData.like(first if type(first) is Rows else Rows(first, first, None, arguments[1]))
        variant = definition.variant(*arguments)
        if card.failed_check is None and (definition, data, variant) not in card.checks_passed:
            try:
                definition.probe(backend_for_probes(card.backend), data, *variant)
            except BackendMismatch as mismatch:
                card.failed_check = f"the GPU failed its first-use check: {mismatch}"
            card.checks_passed.add((definition, data, variant))
        if card.failed_check is not None:
            raise BackendMismatch(card.failed_check)
        return card.backend.run(definition, arguments)

"""The back end "both": each pass runs on the CPU and on a card, and the results must agree."""

from typing import Any

from gpueval.backends.cpu.backend import CPU
from gpueval.backends.protocol import Backend, BadRows
from gpueval.columns.column import Column
from gpueval.passes.agreement import Results, compare


class BothBackends:
    """A `Backend` that returns the CPU's results once the GPU has given the same."""

    name = "both"

    def __init__(self, cuda: Backend) -> None:
        self._cuda = cuda

    def to_device(self, column: Column) -> Column:
        return column  # each side adopts for itself

    def to_device_reusing(self, column: Column, _spent: Column | None) -> Column:
        return column

    def run(self, step: Any, arguments: tuple[Any, ...]) -> Any:
        on_cuda, on_cpu = (_attempt(side, step, arguments) for side in (self._cuda, CPU))
        if on_cpu is BadRows or on_cuda is BadRows:
            compare(f"{step.name}: finding a bad row", on_cpu is BadRows, on_cuda is BadRows)
            raise BadRows
        return step.compare(Results(step.name, on_cpu, on_cuda, arguments, CPU))


def _attempt(side: Backend, step: Any, arguments: tuple[Any, ...]) -> Any:
    try:
        return side.run(step, arguments)
    except BadRows:
        return BadRows

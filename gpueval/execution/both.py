"""The back end "both": each pass runs on the CPU and on a card, and the results must agree."""

from gpueval.backends.cpu.backend import CPU
from gpueval.backends.protocol import Backend, BadRows
from gpueval.columns.column import Column
from gpueval.passes.agreement import Results, compare
from gpueval.passes.declaration import Arguments, Pass, Result


class BothBackends:
    """A `Backend` that returns the CPU's results once the GPU has given the same."""

    name = "both"

    def __init__(self, cuda: Backend) -> None:
        self._cuda = cuda

    def to_device(self, column: Column) -> Column:
        return column  # each side moves the column for itself

    def to_device_reusing(self, column: Column, _spent: Column | None) -> Column:
        return column

    def run(self, definition: Pass[..., Result], arguments: Arguments) -> Result:
        on_cuda, on_cpu = (_result_or_bad_rows(side, definition, arguments) for side in (self._cuda, CPU))
        if isinstance(on_cpu, BadRows) or isinstance(on_cuda, BadRows):
            compare(
                f"{definition.name}: finding a bad row",
                isinstance(on_cpu, BadRows),
                isinstance(on_cuda, BadRows),
            )
            raise BadRows
        return definition.compare(Results(definition.name, on_cpu, on_cuda, arguments, CPU))


def _result_or_bad_rows(
    side: Backend, definition: Pass[..., Result], arguments: Arguments
) -> Result | BadRows:
    try:
        return definition(side, *arguments)
    except BadRows:
        return BadRows()

"""The CPU as a `Backend`."""

from typing import Any

from gpueval.inputs.column import Column


class CpuBackend:
    name = "cpu"

    def adopt(self, column: Column) -> Column:
        return column.on_host()

    def adopt_into(self, column: Column, _spent: Column | None) -> Column:
        return column.on_host()

    def run(self, step: Any, arguments: tuple[Any, ...]) -> Any:
        return step.on_cpu(*arguments)

"""The CPU as a `Backend`."""

from typing import Any

from gpueval.columns.column import Column


class CpuBackend:
    name = "cpu"

    def to_device(self, column: Column) -> Column:
        return column.on_host()

    def to_device_reusing(self, column: Column, _spent: Column | None) -> Column:
        return column.on_host()

    def run(self, pass_: Any, arguments: tuple[Any, ...]) -> Any:
        return pass_.on_cpu(*arguments)


CPU = CpuBackend()

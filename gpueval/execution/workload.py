"""`Workload`: what is known of a call before any row is read."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from gpueval.columns.column import Column
from gpueval.exceptions import InputError

# The heaviest thing that a call does, by which its cost is judged.
Operation = Literal["errors", "confusion", "sweep", "calibration"]


class Kind(NamedTuple):
    """Calls of one kind run mostly the same compiled kernels."""

    operation: Operation
    types: frozenset[str]
    is_resampled: bool


class Workload(NamedTuple):
    """What the dispatcher knows of a call before any row is read."""

    operation: Operation
    rows: int
    device: int | None  # the card that holds any of the columns
    columns: Sequence[Column] = ()
    resamples: int = 0

    @classmethod
    def of(cls, operation: Operation, columns: Sequence[Column], resamples: int = 0) -> "Workload":
        device = next((column.device for column in columns if column.device is not None), None)
        return cls(operation, len(columns[0]), device, columns, resamples)

    def require_one_card(self) -> None:
        resident = [column for column in self.columns if column.device is not None]
        for column in resident:
            if column.device != self.device:
                raise InputError(
                    f"{resident[0].name} is on GPU {self.device} but {column.name} is on GPU {column.device}"
                )

    @property
    def kind(self) -> Kind:
        return Kind(
            self.operation, frozenset(column.type.name for column in self.columns), self.resamples > 0
        )

"""`Plan`: a pass's arguments with their rows left out, so that one plan serves every part."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from gpueval.backends.protocol import Backend
from gpueval.columns.arrays import device_of
from gpueval.columns.column import Column, Rows
from gpueval.formulas.count_ratios import Counts
from gpueval.passes.declaration import Arguments, Pass

Result = TypeVar("Result")
# The values of the columns that a plan reads: arrays of any library, lazy arrays or Dask arrays.
Sources = list[Any]


@dataclass(eq=False)
class DerivedValues:
    """What a pass gives for each row. It is never stored, but made again for each part that needs it."""

    shape: tuple[int, ...]
    definition: Pass
    arguments: Arguments
    field: str | None = None  # which field of the pass's result it is, if not the whole


def _with_columns_changed(
    arguments: Iterable[object], change: Callable[[Column | DerivedValues], object]
) -> Arguments:
    """Return the arguments with `change` applied to every column, even those inside `Rows` and `Counts`."""

    def changed(argument: object) -> object:
        if isinstance(argument, Column | DerivedValues):
            return change(argument)
        if isinstance(argument, Rows):
            return Rows(*_with_columns_changed(argument.columns(), change))
        return Counts(*_with_columns_changed(argument, change)) if isinstance(argument, Counts) else argument

    return tuple(map(changed, arguments))


@dataclass(eq=False)
class Plan(Generic[Result]):
    """Stands for `work(backend, *arguments)`. In place of its values, each column has a source's position."""

    work: Callable[..., Result]
    arguments: Arguments

    @classmethod
    def of(cls, work: Callable[..., Result], arguments: Arguments) -> "tuple[Plan[Result], Sources]":
        """Return the plan, and the values that were taken out of the arguments."""
        sources: Sources = []
        placeholders: dict[int, int | DerivedValues] = {}  # by identity, so that shared values are read once

        def emptied(argument: Column | DerivedValues) -> Column | DerivedValues | int:
            if isinstance(argument, Column):
                return replace(argument, values=placeholder(argument.values), nulls=None, texts=None)
            return placeholder(argument)

        def placeholder(values: object) -> int | DerivedValues:
            if id(values) in placeholders:
                return placeholders[id(values)]
            if isinstance(values, DerivedValues):
                placeholders[id(values)] = replace(
                    values, arguments=_with_columns_changed(values.arguments, emptied)
                )
            else:
                placeholders[id(values)] = len(sources)
                sources.append(values)
            return placeholders[id(values)]

        return cls(work, _with_columns_changed(arguments, emptied)), sources

    def __call__(self, backend: Backend, previous: dict[int, Column], *inputs: Any) -> Result:
        """Run on one part of each source. On a card, it takes the room of the `previous` part's columns."""
        return self.work(backend, *_Part(backend, previous, inputs).filled(self.arguments))


class _Part:
    """Puts one part's rows into a plan's arguments."""

    def __init__(self, backend: Backend, previous: dict[int, Column], inputs: Arguments) -> None:
        self._backend, self._previous, self._inputs = backend, previous, inputs
        self._made: dict[int | DerivedValues, object] = {}

    def filled(self, arguments: Arguments) -> Arguments:
        return _with_columns_changed(arguments, self._filled)

    def _filled(self, argument: Column | DerivedValues) -> object:
        key = argument.values if isinstance(argument, Column) else argument
        if key in self._made:
            return self._made[key]
        if isinstance(key, DerivedValues):
            result = key.definition(self._backend, *self.filled(key.arguments))
            self._made[key] = result if key.field is None else getattr(result, key.field)
        else:
            assert isinstance(argument, Column)
            values = self._inputs[key]
            column = argument.with_values(values, device_of(values))
            self._made[key] = self._previous[key] = self._backend.to_device_reusing(
                column, self._previous.get(key)
            )
        return self._made[key]

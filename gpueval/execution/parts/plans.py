"""A pass's arguments with their rows left out, so that one plan serves every part."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from gpueval.backends.protocol import Backend
from gpueval.columns.arrays import device_of
from gpueval.columns.column import Column, Rows
from gpueval.formulas.count_ratios import Counts
from gpueval.passes.declaration import Pass


@dataclass(eq=False)
class Derived:
    """What a pass gives for each row. It is never stored, but made again for each part that needs it."""

    shape: tuple[int, ...]
    step: Pass[..., Any]
    arguments: tuple[Any, ...]
    field: str | None = None  # of the pass's result


def _mapped(argument: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(argument, Column | Derived):
        return change(argument)
    if isinstance(argument, Rows):
        return Rows(*(_mapped(one, change) for one in argument.columns()))
    return Counts(*(_mapped(one, change) for one in argument)) if isinstance(argument, Counts) else argument


class Plan:
    """`work(backend, *arguments)`, where a column's values are a position in a list of inputs."""

    def __init__(self, work: Callable[..., Any], arguments: tuple[Any, ...], sources: list[Any]) -> None:
        """Adds the inputs' values to `sources`."""
        known: dict[int, Any] = {}

        def emptied(argument: Column | Derived) -> Any:
            if isinstance(argument, Column):
                return replace(argument, values=emptied_values(argument.values), nulls=None, texts=None)
            return emptied_values(argument)

        def emptied_values(values: Any) -> Any:
            if id(values) not in known and isinstance(values, Derived):
                known[id(values)] = replace(
                    values, arguments=tuple(_mapped(one, emptied) for one in values.arguments)
                )
            elif id(values) not in known:
                known[id(values)] = len(sources)
                sources.append(values)
            return known[id(values)]

        self._work, self._arguments = work, [_mapped(one, emptied) for one in arguments]

    def __call__(self, backend: Backend, held: dict[int, Column], *inputs: Any) -> Any:
        """`held` has the previous part's columns, whose room on a card is used again."""
        return self._work(backend, *_Part(backend, held, inputs).filled(self._arguments))


class _Part:
    def __init__(self, backend: Backend, held: dict[int, Column], inputs: tuple[Any, ...]) -> None:
        self._backend, self._held, self._inputs = backend, held, inputs
        self._made: dict[Any, Any] = {}

    def filled(self, arguments: Any) -> list[Any]:
        return [_mapped(one, self._filled) for one in arguments]

    def _filled(self, argument: Column | Derived) -> Any:
        key = argument.values if isinstance(argument, Column) else argument
        if key in self._made:
            return self._made[key]
        if isinstance(key, Derived):
            made = key.step(self._backend, *self.filled(key.arguments))
            self._made[key] = made if key.field is None else getattr(made, key.field)
        else:
            assert isinstance(argument, Column)
            values = self._inputs[key]
            column = argument.with_values(values, device_of(values))
            self._made[key] = self._held[key] = self._backend.to_device_reusing(column, self._held.get(key))
        return self._made[key]

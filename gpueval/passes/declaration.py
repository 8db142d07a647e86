"""`Pass`: all that is known of one pass over the rows."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import Enum
from functools import reduce
from importlib import import_module
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np

from gpueval.backends.protocol import Backend, OtherLabels
from gpueval.columns.column import Column
from gpueval.lazy import cached_property
from gpueval.passes.agreement import Results, compare_plainly

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# Each part's first row and its result, in order.
PartResults = Iterable[tuple[int, Any]]

PASSES: dict[str, "Pass[..., Any]"] = {}


class InParts(Enum):
    """How a pass runs on parts of the rows, if their results cannot just be combined."""

    PER_ROW = "its result has a value for each row, and is made again for each part that needs it"
    SORTED = "each part is sorted, and then ranges of scores are merged"


def added(left: Any, right: Any) -> Any:
    """Return the sum of two parts' results. A column stands for one of all rows, which is never stored."""
    if isinstance(left, OtherLabels):
        return OtherLabels(min(left.low, right.low), max(left.high, right.high))
    if isinstance(left, tuple):
        return left._make(map(added, left, right))  # type: ignore[attr-defined]
    return left if left is None or isinstance(left, Column) else left + right


def add_parts(results: PartResults, *_arguments: Any) -> Any:
    with np.errstate(over="ignore", invalid="ignore"):
        return reduce(added, (result for _, result in results))


@dataclass(eq=False)
class Pass(Generic[Arguments, Result]):
    """Call it with a back end and its arguments. Those start with `Rows`, or with a column and its mask."""

    name: str
    module: str  # in `backends.cpu` and in `backends.cuda`, whose function also takes the card
    # Takes a back end, `ProbeData` and any variant, and runs the kernels through every branch that a call can
    # choose. It asserts nothing, since it is given the back end that runs both sides and compares them.
    probe: Callable[..., object]
    compare: Callable[[Results], Any] = compare_plainly  # raises if they differ, and returns the one to use
    # A function that combines `PartResults`, given the arguments too; or the words for what cannot be had.
    in_parts: Callable[..., Any] | InParts | str = add_parts
    on_part: Callable[..., Any] | None = None  # what a part runs, if that is more than the pass
    variant: Callable[..., tuple[Any, ...]] = (
        lambda *_: ()
    )  # what picks its kernels, besides the columns' types

    def __call__(self, backend: Backend, /, *arguments: Arguments.args, **_: Arguments.kwargs) -> Result:
        result: Result = backend.run(self, arguments)
        return result

    @cached_property
    def on_cpu(self) -> Any:
        """Imported on first use, since importing numba takes a quarter of a second."""
        return getattr(import_module(f"gpueval.backends.cpu.{self.module}"), self.name)

    @cached_property
    def on_cuda(self) -> Any:
        return getattr(import_module(f"gpueval.backends.cuda.{self.module}"), self.name)

    def __reduce__(self) -> tuple[Any, ...]:
        return _named, (self.name,)  # for Dask's workers


def _named(name: str) -> Pass[..., Any]:
    return PASSES[name]


def declare(
    module: str, probe: Callable[..., object], **options: Any
) -> Callable[[Callable[Arguments, Result]], Pass[Arguments, Result]]:
    """Make a pass of a function without a body, which gives its name, its signature and its description."""

    def declared(signature: Callable[Arguments, Result]) -> Pass[Arguments, Result]:
        step: Pass[Arguments, Result] = Pass(signature.__name__, module, probe, **options)
        PASSES[step.name] = step
        return step

    return declared


def declared_kernels() -> list[Any]:
    """Return every CUDA kernel that the probes launch. Launch code declares its own as it is imported."""
    from gpueval.backends.cuda.sources import KERNELS

    for step in PASSES.values():
        import_module(f"gpueval.backends.cuda.{step.module}")
    return KERNELS

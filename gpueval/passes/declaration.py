"""`Pass`: all that is known of one pass over the rows."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from enum import Enum
from functools import reduce
from importlib import import_module
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

import numpy as np

from gpueval.backends.cuda.sources import KERNELS, Kernel
from gpueval.backends.protocol import Backend, OtherLabels
from gpueval.columns.column import Column
from gpueval.formulas.sums import Sums
from gpueval.lazy import cached_property
from gpueval.passes.agreement import Results, compare_plainly
from gpueval.passes.probe_data import ProbeData

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")
Probe = Callable[Concatenate[Backend, ProbeData, ...], object]
# The arguments of one call of a pass, which differ from pass to pass.
Arguments = tuple[Any, ...]
# Each part's first row and its result, in order.
PartResults = Iterable[tuple[int, Result]]


class InParts(Enum):
    """How a pass runs on parts of the rows, if their results cannot just be combined."""

    PER_ROW = "its result has a value for each row, and is made again for each part that needs it"
    REAL_PER_ROW = "the same, where that value is a float64 and not a whole number"
    SORTED = "each part is sorted, and then ranges of scores are merged"


def added(left: Any, right: Any) -> Any:
    """Return the sum of two parts' results. A column stands for one of all rows, which is never stored."""
    if isinstance(left, OtherLabels):
        return OtherLabels(min(left.low, right.low), max(left.high, right.high))
    if isinstance(left, Sums):
        return left.joined(right)
    if hasattr(left, "_make"):
        return left._make(map(added, left, right))
    return left if left is None or isinstance(left, Column) else left + right


def add_parts(results: PartResults[Result], _arguments: Arguments) -> Result:
    with np.errstate(over="ignore", invalid="ignore"):
        return reduce(added, (result for _, result in results))


def _no_variant(*_arguments: object) -> tuple[Hashable, ...]:
    return ()


@dataclass(eq=False)
class Pass(Generic[Parameters, Result]):
    """One pass. Call it with a back end and its arguments, which start with `Rows` or a column and its mask.

    Attributes:
        name: The name of its function in both back ends. The CUDA one takes the card first.
        module: The module of that function, in `backends.cpu` and in `backends.cuda`.
        probe: Runs the kernels through every branch that a call can choose. It asserts nothing, since it is
            given the back end that runs both sides and compares them.
        variant: Takes a call's arguments, and returns whatever picks its kernels besides the columns' types.
            The first-use check passes that on to the probe.
        compare: Raises if the two back ends' results differ, and returns the one to use.
        in_parts: Combines the results of parts of the rows. If nothing can, this is the words for what
            cannot be had.
        on_part: What each part runs, if that is more than the pass.
    """

    name: str
    module: str
    probe: Probe
    variant: Callable[..., tuple[Hashable, ...]] = _no_variant
    compare: Callable[[Results[Result]], Result] = compare_plainly
    in_parts: Callable[[PartResults[Result], Arguments], Result] | InParts | str = add_parts
    on_part: Callable[Concatenate[Backend, Parameters], Result] | None = None

    def __call__(self, backend: Backend, /, *arguments: Parameters.args, **_: Parameters.kwargs) -> Result:
        result: Result = backend.run(self, arguments)
        return result

    @cached_property
    def on_cpu(self) -> Callable[..., Result]:
        """It is imported on first use, to keep start-up short."""
        return getattr(import_module(f"gpueval.backends.cpu.{self.module}"), self.name)

    @cached_property
    def on_cuda(self) -> Callable[..., Result]:
        return getattr(import_module(f"gpueval.backends.cuda.{self.module}"), self.name)

    def __reduce__(self) -> tuple[Callable[[str], "Pass"], tuple[str]]:
        return _named, (self.name,)  # for Dask's workers


PASSES: dict[str, Pass] = {}


def _named(name: str) -> Pass:
    return PASSES[name]


def declare(
    probe: Probe, **options: Any
) -> Callable[[Callable[Parameters, Result]], Pass[Parameters, Result]]:
    """Make a pass of a function without a body, which gives its name, its module and its signature.

    The options are the other fields of `Pass`.
    """

    def declared(signature: Callable[Parameters, Result]) -> Pass[Parameters, Result]:
        name, module = signature.__name__, signature.__module__.rpartition(".")[2]
        PASSES[name] = Pass(name, module, probe, **options)
        return PASSES[name]

    return declared


def declared_kernels() -> list[Kernel]:
    """Return every CUDA kernel that the probes launch. Launch code declares its own as it is imported."""
    for definition in PASSES.values():
        import_module(f"gpueval.backends.cuda.{definition.module}")
    return KERNELS

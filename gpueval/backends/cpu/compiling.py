"""What CPU kernels are written with: their decorators, and a few machine-level operations that numba lacks.

Each operation is defined here in plain Python, and in `machine_code` under the same name for the compiler.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpueval.backends.cpu.forms import Primitive
from gpueval.backends.cpu.kernel import Kernel
from gpueval.backends.cpu.patience import Cost

Function = Callable[..., Any]


def kernel(function: Function, **options: bool | set[str]) -> Kernel:
    """Compile a function on its first use with each set of argument types. It runs without the GIL.

    The branches that test an argument for None are compiled out. Kernels are serial, because numba's thread
    pools break under fork and under concurrent calls.
    """
    return Kernel(function, options)


def inlined(function: Function) -> Kernel:
    """Compile a kernel that always becomes part of its caller, so that the caller's loop can vectorise."""
    return kernel(function, forceinline=True)


def _length_of_first(first: np.ndarray, *_others: object) -> int:
    return len(first)


def interpretable(
    microseconds: float | Callable[..., float], size: Callable[..., int] = _length_of_first, up_to: int = 4096
) -> Callable[[Function], Kernel]:
    """Make a `kernel` whose small calls run as plain Python, for as long as that is quicker than compiling.

    The kernel, and each one that it calls, must give the same bits both ways. CONTRIBUTING.md lists where
    numpy's scalars differ from numba's.

    Args:
        microseconds: About how long Python takes for each unit of size, or a function of the kernel's
            arguments that says so.
        size: A function of the kernel's arguments. By default it is the length of the first.
        up_to: The size of the largest small call.
    """
    return lambda function: Kernel(function, {}, Cost(microseconds, size, up_to))


@Primitive
def Index(value: Any) -> Any:
    """Return the number as a uint64. Unsigned indices spare numba's test for a negative one."""
    return np.uint64(value % 2**64 if type(value) is int else value)


@Primitive
def each_lane(count: int) -> tuple[np.ndarray]:
    """Do what `range` does, for a loop whose rounds do not depend on each other.

    Python takes all the rounds at once, with an array for the index. So the body must use `select` for `if`.
    """
    return (np.arange(count, dtype=type(count)),)


@Primitive
def each_row(start: int, stop: int) -> tuple[np.ndarray]:
    """Do what `each_lane` does, for a loop around one over the lanes."""
    return (np.arange(start, stop)[:, None],)


def _add(total: float, term: float) -> float:
    return total + term


# Returns `total + term` for two float64, which the compiler may regroup into vector lanes unless the call is
# small. `fastmath` would also let it regroup the subtractions that form the term, and delete NaN checks.
add_unordered = Primitive(_add, fastest="add_unordered", in_order="add_in_order")


@Primitive
def prefetch_for_writing(array: np.ndarray, index: int) -> None:
    """Ask the CPU to fetch `array[index]`. This is only a hint, so the index may be out of bounds."""


@Primitive
def select(condition: Any, if_true: Any, if_false: Any) -> Any:
    """Choose between two numbers without a branch, which would be mispredicted."""
    if type(condition) is np.ndarray:
        return np.where(condition, if_true, if_false)
    return if_true if condition else if_false


@Primitive
def shift_right(value: Any, bits: Any) -> Any:
    """Shift in the value's own width. numba's `>>` widens to 64 bits, which halves the vector lanes."""
    return value >> type(value)(bits)

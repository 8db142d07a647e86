"""How CPU kernels are compiled."""

from collections.abc import Callable
from typing import Any

import numba
from numba.extending import intrinsic

# Unsigned indices spare numba's test for a negative one.
Index = numba.uint64


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, per argument types, without the GIL. An argument of None is compiled out.

    Kernels are serial: numba's own thread pools break under fork and under concurrent calls.
    """
    try:
        return numba.njit(nogil=True, error_model="numpy", cache=True)(function)
    except RuntimeError:  # nowhere to write the cache
        return numba.njit(nogil=True, error_model="numpy")(function)


@intrinsic
def add_unordered(_typing_context: Any, total: Any, term: Any) -> Any:
    """`total + term`, which the compiler may regroup into vector lanes.

    `fastmath` would also let it regroup the subtractions that form the term, and delete NaN checks.
    """

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.fadd(*arguments, flags=("reassoc",))

    return numba.float64(numba.float64, numba.float64), generate

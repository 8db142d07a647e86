"""How CPU kernels are compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic

from gpueval.backends.cpu.caching import KernelCache

# Unsigned indices spare numba's test for a negative one.
Index = numba.uint64


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile on first use, per argument types, without the GIL. An argument of None is compiled out.

    Kernels are serial: numba's own thread pools break under fork and under concurrent calls.
    """
    compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
    if not numba.config.DISABLE_JIT:
        with suppress(RuntimeError):  # there is nowhere to write the cache
            compiled._cache = KernelCache(function)
    return compiled


def inlined(function: Callable[..., Any]) -> Any:
    """A kernel that always becomes part of its caller, so that the caller's loop can vectorise."""
    return kernel(function, forceinline=True)


@intrinsic
def add_unordered(_typing_context: Any, total: Any, term: Any) -> Any:
    """`total + term`, which the compiler may regroup into vector lanes.

    `fastmath` would also let it regroup the subtractions that form the term, and delete NaN checks.
    """

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.fadd(*arguments, flags=("reassoc",))

    return numba.float64(numba.float64, numba.float64), generate


@intrinsic
def prefetch_for_writing(_typing_context: Any, array: Any, index: Any) -> Any:
    """Only a hint, so the index may be out of bounds."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        address = builder.gep(context.make_array(array)(context, builder, arguments[0]).data, [arguments[1]])
        pointer, word = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        prefetch = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        for_writing, into_every_cache, as_data = word(1), word(3), word(1)
        builder.call(prefetch, [builder.bitcast(address, pointer), for_writing, into_every_cache, as_data])

    return numba.void(array, index), generate


@intrinsic
def select(_typing_context: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """A choice of numbers that the compiler must not turn into a branch, which would be mispredicted."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        chosen = builder.select(*arguments)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    kind = numba.float64 if isinstance(if_true, numba.types.Float) else numba.int64
    return kind(numba.boolean, kind, kind), generate


@intrinsic
def shift_right(_typing_context: Any, value: Any, bits: Any) -> Any:
    """In the value's own width. numba's `>>` widens to 64 bits, which halves the vector lanes."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.lshr(*arguments)

    return value(value, value), generate

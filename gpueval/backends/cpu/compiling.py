"""The decorators that compile CPU kernels, and a few machine-level operations that numba lacks."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numba
from llvmlite import ir
from numba.core.base import BaseContext
from numba.core.dispatcher import Dispatcher
from numba.core.types import Type
from numba.core.typing import Context, Signature
from numba.extending import intrinsic

from gpueval.backends.cpu.caching import KernelCache

# Unsigned indices spare numba's test for a negative one.
Index = numba.uint64

# What an intrinsic returns: its signature, and the function that generates its instructions.
_Lowering = tuple[Signature, Callable[[BaseContext, ir.IRBuilder, Signature, Sequence[ir.Value]], ir.Value]]


def kernel(function: Callable[..., Any], **options: bool | set[str]) -> Dispatcher:
    """Compile a function on its first use with each set of argument types. It runs without the GIL.

    The branches that test an argument for None are compiled out. Kernels are serial, because numba's thread
    pools break under fork and under concurrent calls.
    """
    compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
    if not numba.config.DISABLE_JIT:
        with suppress(RuntimeError):  # there is nowhere to write the cache
            compiled._cache = KernelCache(function)
    return compiled


def inlined(function: Callable[..., Any]) -> Dispatcher:
    """Compile a kernel that always becomes part of its caller, so that the caller's loop can vectorise."""
    return kernel(function, forceinline=True)


@intrinsic
def add_unordered(_typing_context: Context, total: Type, term: Type) -> _Lowering:
    """Return `total + term`, which the compiler may regroup into vector lanes.

    `fastmath` would also let it regroup the subtractions that form the term, and delete NaN checks.
    """

    def generate(
        _context: BaseContext, builder: ir.IRBuilder, _signature: Signature, arguments: Sequence[ir.Value]
    ) -> ir.Value:
        return builder.fadd(*arguments, flags=("reassoc",))

    return numba.float64(numba.float64, numba.float64), generate


@intrinsic
def prefetch_for_writing(_typing_context: Context, array: Type, index: Type) -> _Lowering:
    """Ask the CPU to fetch `array[index]`. This is only a hint, so the index may be out of bounds."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, _signature: Signature, arguments: Sequence[ir.Value]
    ) -> None:
        address = builder.gep(context.make_array(array)(context, builder, arguments[0]).data, [arguments[1]])
        pointer, word = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        prefetch = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        for_writing, into_every_cache, as_data = word(1), word(3), word(1)
        builder.call(prefetch, [builder.bitcast(address, pointer), for_writing, into_every_cache, as_data])

    return numba.void(array, index), generate


@intrinsic
def select(_typing_context: Context, condition: Type, if_true: Type, if_false: Type) -> _Lowering:
    """Choose between two numbers without a branch, which would be mispredicted."""

    def generate(
        _context: BaseContext, builder: ir.IRBuilder, _signature: Signature, arguments: Sequence[ir.Value]
    ) -> ir.Value:
        chosen = builder.select(*arguments)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    kind = numba.float64 if isinstance(if_true, numba.types.Float) else numba.int64
    return kind(numba.boolean, kind, kind), generate


@intrinsic
def shift_right(_typing_context: Context, value: Type, bits: Type) -> _Lowering:
    """Shift in the value's own width. numba's `>>` widens to 64 bits, which halves the vector lanes."""

    def generate(
        _context: BaseContext, builder: ir.IRBuilder, _signature: Signature, arguments: Sequence[ir.Value]
    ) -> ir.Value:
        return builder.lshr(*arguments)

    return value(value, value), generate

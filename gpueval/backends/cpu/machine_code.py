"""All that needs numba: its dispatchers, and the instructions behind the operations of `compiling`.

Importing numba takes a quarter of a second, so this module is imported only once a kernel needs machine code.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numba
from llvmlite import ir
from numba.core.base import BaseContext
from numba.core.dispatcher import Dispatcher
from numba.core.types import Type
from numba.core.typing import Context, Signature
from numba.extending import intrinsic, overload

from gpueval.backends.cpu.caching import KernelCache

# What an intrinsic returns: its signature, and the function that generates its instructions.
_Lowering = tuple[Signature, Callable[[BaseContext, ir.IRBuilder, Signature, Sequence[ir.Value]], ir.Value]]

Index = numba.uint64
each_lane = each_row = range


def dispatcher_of(function: Callable[..., Any], options: Mapping[str, object]) -> Dispatcher:
    """Return what compiles the function on its first use with each set of argument types."""
    compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
    with suppress(RuntimeError):  # there is nowhere to write the cache
        compiled._cache = KernelCache(function)
    return compiled


def is_compiled_for(compiled: Any, arguments: Sequence[object]) -> bool:
    """Return whether machine code for these arguments is in memory or on disk."""
    signature, cache = tuple(map(numba.typeof, arguments)), compiled._cache
    return signature in compiled.overloads or (
        isinstance(cache, KernelCache) and cache.holds(signature, compiled.targetctx)
    )


def chosen_by_type(functions: Mapping[type, Callable[[Any], Any]]) -> Callable[[Any], Any]:
    """Return a name that kernels can call, which stands for the function for its argument's type."""
    by_numba_type = {numba.from_dtype(scalar): function for scalar, function in functions.items()}

    def chosen(stored: Any) -> Any: ...

    @overload(chosen, jit_options={"forceinline": True})
    def choose(stored: Any) -> Callable[[Any], Any]:
        return by_numba_type[stored]

    return chosen


@intrinsic
def add_in_order(_typing_context: Context, total: Type, term: Type) -> _Lowering:
    def generate(
        _context: BaseContext, builder: ir.IRBuilder, _signature: Signature, arguments: Sequence[ir.Value]
    ) -> ir.Value:
        return builder.fadd(*arguments)

    return numba.float64(numba.float64, numba.float64), generate


@intrinsic
def add_unordered(_typing_context: Context, total: Type, term: Type) -> _Lowering:
    def generate(
        _context: BaseContext, builder: ir.IRBuilder, _signature: Signature, arguments: Sequence[ir.Value]
    ) -> ir.Value:
        return builder.fadd(*arguments, flags=("reassoc",))

    return numba.float64(numba.float64, numba.float64), generate


@intrinsic
def prefetch_for_writing(_typing_context: Context, array: Type, index: Type) -> _Lowering:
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
    def generate(
        _context: BaseContext, builder: ir.IRBuilder, _signature: Signature, arguments: Sequence[ir.Value]
    ) -> ir.Value:
        return builder.lshr(*arguments)

    return value(value, value), generate

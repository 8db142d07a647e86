"""Generates and compiles the loops around a `TermCode`'s statements. kernels/terms.cu has their twins."""

import hashlib
from collections.abc import Callable, Iterable
from functools import cache
from itertools import chain
from typing import Any

import numpy as np

from gpueval.backends.cpu import operations
from gpueval.backends.cpu.compiling import Index, add_unordered, inlined, interpretable
from gpueval.backends.cpu.kernel import Kernel
from gpueval.backends.term_code import KernelSpec, function_of

# `bounds` has the start and the stop of each piece of the rows, and `pivots` a column for each piece.
# The loop returns whether every p - y is finite, which it is not if y or p is NaN or infinite.
_LOOP = """
def {name}(truth, prediction, rests, weights, bounds, constants, pivots, results):
    has_rests, y_rest, p_rest, usable = rests is not None, 0.0, 0.0, True
    {constants}
    for piece in range(bounds.shape[1]):
        {before}
        for i in range(Index(bounds[0, piece]), Index(bounds[1, piece])):
            y, p, w = np.float64(truth[i]), np.float64(prediction[i]), 1.0 if weights is None else weights[i]
            usable &= abs(p - y) < np.inf
            if rests is not None:
                y_rest, p_rest = rests[0, i], rests[1, i]
            {each_row}
        {after}
    return usable
"""
# For each kind of field: its start, how a row changes it, and its result. An integer maximum vectorises.
_SUMMING = {
    "weight": ("0.0", "add_unordered({total}, w)", "{total}"),
    "sum": ("0.0", "add_unordered({total}, w * {0})", "{total}"),
    "product": ("0.0", "add_unordered({total}, w * {0} * {1})", "{total}"),
    "count": ("0", "{total} + ({0} != 0)", "{total}"),
    "largest": (
        "0",
        "max({total}, np.float64(abs({0})).view(np.int64))",
        "np.int64({total}).view(np.float64)",
    ),
}
_MOST_SMALL_STATEMENTS = 1 << 16  # over all the rows of a call


@cache
def summing_loop(spec: KernelSpec) -> Kernel:
    """Return the kernel that fills results[field][piece]."""
    before, each_row, after = [], [], []
    for index, (kind, operands) in enumerate(spec.fields):
        start, changed, result = (text.format(*operands, total=f"total{index}") for text in _SUMMING[kind])
        before.append(f"total{index} = {start}")
        each_row.append(f"total{index} = {changed}")
        after.append(f"results[{index}, piece] = {result}")
    return _compiled(spec, before, each_row, after)


@cache
def writing_loop(spec: KernelSpec) -> Kernel:
    """Return the kernel that fills results[field][row], unweighted."""
    values = (" * ".join(operands) or "1.0" for _, operands in spec.fields)
    return _compiled(spec, [], [f"results[{index}, i] = {value}" for index, value in enumerate(values)], [])


def _compiled(spec: KernelSpec, before: list[str], each_row: list[str], after: list[str]) -> Kernel:
    def block(depth: int, *lines: Iterable[str]) -> str:
        return ("\n" + "    " * depth).join(chain(*lines))

    source = _LOOP.format(
        name="{name}",
        constants=block(1, (f"c{index} = constants[{index}]" for index in range(spec.constants))),
        before=block(2, (f"pivot{at} = pivots[{at}, piece]" for at in range(len(spec.pivots))), before),
        each_row=block(3, map(" = ".join, spec.statements), each_row),
        after=block(2, after),
    )
    statements = len(spec.fields) + len(spec.statements)
    statements += sum(len(function_of(name)[1]) for name in spec.functions)
    # A loop that adds in order does not vectorise, so the longer it is, the fewer calls count as small.
    up_to = min(_MOST_SMALL_STATEMENTS // statements, 2048)
    loop = _defined(source, {name: written_out(name) for name in spec.functions})
    return interpretable(2 + 0.5 * statements, up_to=up_to)(loop)


@cache
def written_out(operation: str) -> Kernel:
    """Compile a function of `backends.elementary` once, to be inlined. numba is slow to type long loops."""
    parameters, statements, result = function_of(operation)
    lines = [f"def {{name}}({', '.join(parameters)}):", *map(" = ".join, statements), f"return {result}"]
    return inlined(_defined("\n    ".join(lines), {"inf": np.inf, "nan": np.nan}))


def _defined(source: str, names: dict[str, Any]) -> Callable[..., float]:
    """Run the source, and return the function that it defines.

    The cache on disk goes by a function's file and name, so the function takes this module's file, and a name
    made from the hash of its source.
    """
    name = f"terms_{hashlib.sha256(source.encode()).hexdigest()[:32]}"
    names |= vars(operations) | {
        "__name__": __name__,
        "np": np,
        "Index": Index,
        "add_unordered": add_unordered,
    }
    exec(compile(source.format(name=name), __file__, "exec"), names)
    return names[name]

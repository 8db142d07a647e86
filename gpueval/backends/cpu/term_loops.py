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
from gpueval.backends.term_code import KernelSpec, TermCode, function_of

# `bounds` has the start and the stop of each piece of the rows, and `pivots` a column for each piece.
# An array for each of the spec's `findings` comes last.
# The loop returns whether every p - y is finite, which it is not if y or p is NaN or infinite.
_LOOP = """
def {name}(truth, prediction, rests, weights, bounds, constants, pivots, results{findings}):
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
# A kind of field has three pieces of source: its start, how a row changes it, and its result.
# The largest value is kept as an integer, whose maximum vectorises.
_WEIGHTED_SUM = "0.0", "add_unordered({total}, w * {value})", "{total}"
_NOT_WEIGHTED = {
    "count": ("0", "{total} + ({value} != 0)", "{total}"),
    "largest": (
        "0",
        "max({total}, np.float64(abs({value})).view(np.int64))",
        "np.int64({total}).view(np.float64)",
    ),
}
_NO_PIVOTS = np.empty((0, 1))
_MOST_SMALL_STATEMENTS = 1 << 16  # over all the rows of a call

# y, p, what converting them to float64 rounded away (see `tiles.rests`), and the weights.
Tile = tuple[np.ndarray, np.ndarray, np.ndarray | None, np.ndarray | None]


def sum_pieces(
    code: TermCode, tile: Tile, bounds: np.ndarray, pivots: np.ndarray, results: np.ndarray
) -> bool:
    """Fill results[field][piece], and return whether every row is usable."""
    return _run(_summing_loop, code, tile, bounds, pivots, results, {})


def write_pieces(
    code: TermCode, tile: Tile, bounds: np.ndarray, pivots: np.ndarray, results: np.ndarray
) -> None:
    """Fill results[field][row], unweighted."""
    _run(_writing_loop, code, tile, bounds, pivots, results, {})


def sum_of_tile(code: TermCode, tile: Tile, **findings: np.ndarray) -> np.ndarray:
    """Return the fields as one column, for a pass that checks its own rows and takes no moments."""
    results = np.empty((len(code.spec.fields), 1))
    _run(_summing_loop, code, tile, np.array([[0], [len(tile[0])]]), _NO_PIVOTS, results, findings)
    return results


def write_tile(code: TermCode, tile: Tile, **findings: np.ndarray) -> np.ndarray:
    """Return each row's value of each term, as [term][row]."""
    results = np.empty((len(code.spec.fields), len(tile[0])))
    _run(_writing_loop, code, tile, np.array([[0], [len(tile[0])]]), _NO_PIVOTS, results, findings)
    return results


def _run(
    loop_for: Callable[[KernelSpec], Kernel],
    code: TermCode,
    tile: Tile,
    bounds: np.ndarray,
    pivots: np.ndarray,
    results: np.ndarray,
    findings: dict[str, np.ndarray],
) -> bool:
    for group in code.groups:
        read = [findings[name] for name in group.spec.findings]
        usable: bool = loop_for(group.spec)(*tile, bounds, group.constants, pivots, results, *read)
        pivots, results = pivots[len(group.centred) :], results[len(group.spec.fields) :]
    return usable


@cache
def _summing_loop(spec: KernelSpec) -> Kernel:
    before, each_row, after = [], [], []
    for index, field in enumerate(spec.fields):
        texts = _NOT_WEIGHTED.get(field.kind, _WEIGHTED_SUM)
        start, changed, result = (text.format(value=field.value, total=f"total{index}") for text in texts)
        before.append(f"total{index} = {start}")
        each_row.append(f"total{index} = {changed}")
        after.append(f"results[{index}, piece] = {result}")
    return _compiled(spec, before, each_row, after)


@cache
def _writing_loop(spec: KernelSpec) -> Kernel:
    return _compiled(
        spec, [], [f"results[{at}, i] = {field.value}" for at, field in enumerate(spec.fields)], []
    )


def _compiled(spec: KernelSpec, before: list[str], each_row: list[str], after: list[str]) -> Kernel:
    def block(depth: int, *lines: Iterable[str]) -> str:
        return ("\n" + "    " * depth).join(chain(*lines))

    source = _LOOP.format(
        name="{name}",
        findings="".join(f", each_{name}" for name in spec.findings),
        constants=block(1, (f"c{index} = constants[{index}]" for index in range(spec.constants))),
        before=block(2, (f"pivot{at} = pivots[{at}, piece]" for at in range(len(spec.pivots))), before),
        each_row=block(
            3,
            (f"{name} = each_{name}[i]" for name in spec.findings),
            map(" = ".join, spec.statements),
            each_row,
        ),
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

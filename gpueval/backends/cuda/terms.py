"""Generates a recipe's C++, and launches terms.cu with it."""

from functools import cache
from typing import Any

import numpy as np

from gpueval.backends.cuda.card import QUAD, Card
from gpueval.backends.cuda.device import Buffer
from gpueval.backends.cuda.draws import DrawnPieces
from gpueval.backends.cuda.segments import pieces_for, reduce_pieces
from gpueval.backends.cuda.sources import KERNELS, Kernel
from gpueval.backends.draws import Draws
from gpueval.backends.protocol import BadRows, Grouping
from gpueval.backends.term_code import EVERY_OPERATION, MATRIX_TERMS, Code, Recipe, function_of, recipe_of
from gpueval.columns.column import Column, Rows
from gpueval.formulas.sums import WEIGHT, Sums, Term
from gpueval.progress import tracked
from gpueval.tallies.errors import USUAL_TERMS

_COMPILED_TYPES = {"float32": "Float32", "float64": "Float64"}
_RECIPE = """#line 1 "recipe"
struct Generated : Operations {{
  static constexpr int FIELDS = {fields}, PIVOTS = {pivots};
  static __device__ constexpr bool is_largest(int field) {{ return {is_largest}; }}
{functions}
  static __device__ __forceinline__ void find_pivots(Row row, bool has_rests, const double* constants, double* pivots) {{
    {find_pivots}
  }}

  template <class Out>
  static __device__ __forceinline__ void add(Row row, bool has_rests, const double* constants, const double* pivots, Out& out) {{
    {add}
  }}
}};
"""  # noqa: E501


def _written_out(operation: str) -> str:
    parameters, statements, result = function_of(operation)
    lines = [
        f"  static __device__ __forceinline__ double {operation}(double {', double '.join(parameters)}) {{",
        "[[maybe_unused]] const double inf = two_to(1024), nan = __longlong_as_double(I64_MAX);",
        *(f"const double {name} = {text};" for name, text in statements),
    ]
    return "\n    ".join([*lines, f"return {result};\n  }}\n"])


@cache
def kernel_for(code: Code, name: str, *options: str) -> Kernel:
    def body(statements: list[tuple[str, str]], results: list[str]) -> str:
        inputs = [(name, f"row.{name}") for name in ("y", "p", "y_rest", "p_rest")]
        inputs += [(f"c{index}", f"__ldg(constants + {index})") for index in range(code.constants)]
        lines = [f"[[maybe_unused]] const double {name} = {text};" for name, text in inputs + statements]
        return "\n    ".join(lines + results)

    largest = [f"field == {index}" for index, field in enumerate(code.fields) if field.kind == "largest"]
    given = [(f"pivot{index}", f"pivots[{index}]") for index in range(len(code.pivots))]
    calls = [
        f"out.{kind}({', '.join([str(at), *operands])});" for at, (kind, operands) in enumerate(code.fields)
    ]
    recipe = _RECIPE.format(
        functions="".join(map(_written_out, code.functions)),
        fields=len(code.fields),
        pivots=len(code.pivots),
        is_largest=" || ".join(largest) or "false",
        find_pivots=body(
            [*code.pivot_statements], [f"pivots[{at}] = {own};" for at, own in enumerate(code.pivots)]
        ),
        add=body([*given, *code.statements], calls),
    )
    return Kernel("terms.cu", f"{name}<{', '.join(['Generated', *options])}>", 256, recipe)


# There is a kernel for every set of terms. These are the ones that the pass's own probe launches.
KERNELS += [
    *(
        kernel_for(recipe_of(USUAL_TERMS).code, "sum_terms", values, is_weighted)
        for values in (*_COMPILED_TYPES.values(), "AnyType")
        for is_weighted in ("false", "true")
    ),
    *(kernel_for(recipe_of(terms).code, "sum_term_pieces") for terms in (USUAL_TERMS, MATRIX_TERMS)),
    kernel_for(recipe_of((WEIGHT, *EVERY_OPERATION)).code, "resample_terms"),
    kernel_for(recipe_of(EVERY_OPERATION[:1]).code, "write_term"),
]


def reduce(
    card: Card,
    rows: Rows,
    terms: tuple[Term, ...],
    grouping: Grouping | None,
    pivots: Any,
    draws: Draws | None,
) -> Sums:
    recipe = recipe_of(terms)
    if grouping is None:
        return _sum_columns(card, rows, recipe, pivots)
    fields, order = len(recipe.code.fields), card.to_device(grouping.order).values.buffer
    arguments = (
        card.rows_argument(rows),
        np.int64(rows.prediction.width),
        order,
        _uploaded(card, recipe.constants),
    )
    given = None if pivots is None else _uploaded(card, np.transpose(pivots))
    if draws is None:
        pieces, kernel = pieces_for(card, grouping.sizes), kernel_for(recipe.code, "sum_term_pieces")
        partials = reduce_pieces(card, kernel, pieces, fields + len(recipe.centred), *arguments, given)
        return recipe.sums(partials[:fields], list(partials[fields:, pieces.firsts]), pieces.totals)
    drawn, kernel = DrawnPieces(card, grouping.sizes, draws), kernel_for(recipe.code, "resample_terms")
    totals = [
        drawn.pieces.totals(
            drawn.reduce(kernel, min(fields - first, QUAD), *arguments, given, np.int32(first))
        )
        for first in tracked(range(0, fields, QUAD))
    ]
    centres = np.reshape([] if pivots is None else pivots, (len(recipe.centred), len(grouping.sizes), 1))
    return recipe.sums(np.concatenate(totals).swapaxes(1, 2)[..., None], list(centres))


def _sum_columns(card: Card, rows: Rows, recipe: Recipe, pivots: Any) -> Sums:
    same_type = rows.truth.type is rows.prediction.type
    values = _COMPILED_TYPES.get(rows.truth.type.name, "AnyType") if same_type else "AnyType"
    kernel = kernel_for(recipe.code, "sum_terms", values, "false" if rows.weights is None else "true")
    fields, blocks = len(recipe.code.fields), card.blocks_for(kernel, len(rows))
    constants, by_column = _uploaded(card, recipe.constants), []
    for index, part in enumerate(card.parts_of(rows) if rows.truth.is_matrix else [rows]):
        given = None if pivots is None else _uploaded(card, np.reshape(pivots, (len(pivots), -1))[:, index])
        results = fields + len(recipe.centred) + 1
        partials = card.reduce(kernel, blocks, results, card.rows_argument(part), constants, given)
        if partials[-1].any():
            raise BadRows
        by_column.append(partials[:-1].view(np.float64))
    if not rows.truth.is_matrix:
        return recipe.sums(by_column[0][:fields], by_column[0][fields:, 0].tolist())
    stacked = np.stack(by_column, axis=1)
    return recipe.sums(stacked[:fields], list(stacked[fields:, :, 0]))


def write_term(card: Card, rows: Rows, term: Term) -> Column:
    recipe, values = recipe_of((term,)), card.device.empty(len(rows), np.float64)
    kernel = kernel_for(recipe.code, "write_term")
    arguments = card.rows_argument(rows), np.int64(rows.prediction.width), _uploaded(card, recipe.constants)
    card.launch(kernel, card.blocks_for(kernel, len(rows)), *arguments, values)
    return card.column_of(rows.prediction.name, values)


def _uploaded(card: Card, numbers: np.ndarray) -> Buffer | None:
    return card.upload(numbers.astype(float)) if numbers.size else None

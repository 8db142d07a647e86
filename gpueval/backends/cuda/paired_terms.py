"""Translates the statements of a `TermCode` into pairs of float32, for the kernel of paired_terms.cu.

A pair has fewer bits than a float64. That does no harm in a product or a quotient, but a difference or a
comparison of rounded values could come out otherwise than on the CPU. So each value carries how faithful it
is, and terms that would need more than pairs can give are left to the float64 kernel.
"""

import ast
from enum import IntEnum
from typing import NamedTuple

from gpueval.backends.cuda.term_classes import is_of_kind
from gpueval.backends.term_code import Field, KernelSpec

# Errors are relative, in units of 2^-45. With the rounding of a total, a field's stays under 1e-12.
_MOST_ERROR = 12
_QUOTIENT_ERROR = 3
# Each field and each constant takes registers in both forms, and more than these would spill.
_MOST_FIELDS_AND_CONSTANTS = 14
_OPERATORS = {ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide"}
_PAIRED_CLASS = """
struct Paired : PairOperations {{
  static constexpr int FIELDS = {fields};
  static __device__ constexpr bool is_sum(int field) {{ return {is_sum}; }}
  static __device__ constexpr bool is_count(int field) {{ return {is_count}; }}

  {members}
  __device__ __forceinline__ Paired(const double* constants, const double* pivots) {{
    {constants}
  }}

  __device__ __forceinline__ void compute(Pair y, Pair p, Pair* fields) const {{
    {statements}
  }}
}};
"""


class _BeyondPairs(Exception):
    """Pairs could not be relied on to give what float64 gives."""


class _Fidelity(IntEnum):
    """How a pair relates to the value that float64 computes, from the closest to the loosest."""

    SINGLE = 0  # its high part alone is that value
    UNROUNDED = 1  # it is the exact sum of two floats, which rounds to that value
    CLOSE = 2  # it has that value's sign, and is within its `error` of it


class _Value(NamedTuple):
    pair: str  # in C++
    fidelity: _Fidelity
    error: int = 0
    rest: str = ""  # a constant's third float, with which it is exact


_ZERO = _Value("single(0.0f)", _Fidelity.SINGLE)


def paired_class(spec: KernelSpec) -> str | None:
    """Return the C++ of the `PairCode` for these statements, or None if they need float64."""
    constants = {f"c{at}": f"__ldg(constants + {at})" for at in range(spec.constants)}
    constants |= {f"pivot{at}": f"pivots[{at}]" for at in range(len(spec.pivots))}
    if len(spec.fields) + len(constants) > _MOST_FIELDS_AND_CONSTANTS:
        return None
    known = {name: _Value(name, _Fidelity.SINGLE) for name in ("y", "p")}
    known |= {name: _Value(f"{name}.pair", _Fidelity.CLOSE, 1, f"{name}.rest") for name in constants}
    lines = []
    try:
        for name, text in spec.statements:
            value = _translated(text, known)
            lines.append(f"const Pair {name} = {value.pair};")
            known[name] = value._replace(pair=name)
        lines += [f"fields[{at}] = {_of_field(field, known).pair};" for at, field in enumerate(spec.fields)]
    except _BeyondPairs:
        return None
    return _PAIRED_CLASS.format(
        fields=len(spec.fields),
        is_sum=is_of_kind(spec, "sum", "product"),
        is_count=is_of_kind(spec, "weight", "count"),
        members=" ".join(f"Constant {name};" for name in constants),
        constants="\n    ".join(f"{name} = Constant::of({text});" for name, text in constants.items()),
        statements="\n    ".join(lines),
    )


def _of_field(field: Field, known: dict[str, _Value]) -> _Value:
    value = _translated(field.value, known)
    # The largest value must have the same bits on both back ends.
    if value.error > _MOST_ERROR or (field.kind == "largest" and value.fidelity is _Fidelity.CLOSE):
        raise _BeyondPairs
    return value


def _translated(text: str, known: dict[str, _Value]) -> _Value:
    """Return the value of a statement's text, which reads the same in Python as in C++."""

    def value_of(node: ast.expr) -> _Value:
        match node:
            case ast.Name(name):
                return known[name]
            case ast.Constant(float(literal)):
                return _Value(f"single({literal}f)", _Fidelity.SINGLE)
            case ast.Call(ast.Name("where"), [ast.Name("has_rests"), _, without_rests]):
                return value_of(without_rests)  # only wide integers have rests
            case ast.Call(ast.Name(operation), operands):
                return _applied(operation, [value_of(operand) for operand in operands])
            case ast.BinOp(left, operator, right):
                return _applied(_OPERATORS[type(operator)], [value_of(left), value_of(right)])
        raise _BeyondPairs

    return value_of(ast.parse(text, mode="eval").body)


def _applied(operation: str, operands: list[_Value]) -> _Value:
    pairs = ", ".join(operand.pair for operand in operands)
    match operation, operands:
        case "add", [left, right]:
            return _sum(left, right)
        case "subtract", [left, right]:
            return _sum(left, _negative(right))
        case "multiply", [left, right]:
            return _Value(f"product_of({pairs})", _Fidelity.CLOSE, left.error + right.error + 1)
        case "divide", [left, right]:
            error = left.error + right.error + _QUOTIENT_ERROR
            return _Value(f"quotient_of({pairs})", _Fidelity.CLOSE, error)
        case "is_zero", _:
            return _Value(f"equal({pairs})", _Fidelity.SINGLE)
        case "less" | "less_equal" | "equal", [left, right]:
            return _Value(f"{operation}({_sum(left, _negative(right)).pair})", _Fidelity.SINGLE)
        case ("negative" | "absolute" | "maximum" | "minimum", choices) | ("where", [_, *choices]):
            fidelity, error = max(each.fidelity for each in choices), max(each.error for each in choices)
            return _Value(f"{operation}({pairs})", fidelity, error)
    raise _BeyondPairs


def _negative(value: _Value) -> _Value:
    if value == _ZERO:
        return value
    return value._replace(pair=f"negative({value.pair})", rest=value.rest and f"-{value.rest}")


def _sum(left: _Value, right: _Value) -> _Value:
    if _ZERO in (left, right):
        return (right if left == _ZERO else left)._replace(rest="")
    if left.fidelity is right.fidelity is _Fidelity.SINGLE:
        return _Value(f"two_sum({left.pair}.high, {right.pair}.high)", _Fidelity.UNROUNDED)
    if left.rest and right.rest:
        raise _BeyondPairs
    return _Value(
        f"sum_of({_exact(left)}, {_exact(right)}, {left.rest or right.rest or 0})", _Fidelity.CLOSE, 1
    )


def _exact(value: _Value) -> str:
    """Return a pair that, with the value's rest, is exactly what float64 holds. A sum may cancel all else."""
    if value.fidelity is _Fidelity.CLOSE and not value.rest:
        raise _BeyondPairs
    return f"as_in_float64({value.pair})" if value.fidelity is _Fidelity.UNROUNDED else value.pair

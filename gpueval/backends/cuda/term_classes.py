"""Writes the C++ class of a `TermCode`, which a kernel takes as a template argument (see terms.cuh)."""

from gpueval.backends.term_code import KernelSpec, function_of

_CLASS = """#line 1 "generated"
struct {name} : Operations {{
  static constexpr int FIELDS = {fields}, PIVOTS = {pivots};
  static __device__ constexpr bool is_largest(int field) {{ return {is_largest}; }}
  static __device__ constexpr bool is_negative_log(int field) {{ return {is_negative_log}; }}
{functions}
  static __device__ __forceinline__ void find_pivots(Row row, bool has_rests, const double* constants, double* pivots) {{
    {find_pivots}
  }}

  template <class Inputs, class Out>
  static __device__ __forceinline__ void add(Inputs row, bool has_rests, const double* constants, const double* pivots, Out& out) {{
    {add}
  }}
}};
"""  # noqa: E501


def term_class(spec: KernelSpec, name: str = "Generated", *, same_bits: bool = True) -> str:
    """Return the source. With `same_bits`, exp and log round as on the CPU; CUDA's own are quicker."""

    def body(more_inputs: tuple[str, ...], statements: list[tuple[str, str]], results: list[str]) -> str:
        inputs = [(name, f"row.{name}") for name in ("y", "p", "y_rest", "p_rest", *more_inputs)]
        inputs += [(f"c{index}", f"__ldg(constants + {index})") for index in range(spec.constants)]
        lines = [f"[[maybe_unused]] const double {name} = {text};" for name, text in inputs + statements]
        return "\n    ".join(lines + results)

    given = [(f"pivot{index}", f"pivots[{index}]") for index in range(len(spec.pivots))]
    found = [f"pivots[{at}] = {variable};" for at, variable in enumerate(spec.pivots)]
    calls = [
        f"out.{kind}({', '.join([str(at), *operands])});" for at, (kind, operands) in enumerate(spec.fields)
    ]
    return _CLASS.format(
        name=name,
        functions="".join(map(_written_out, spec.functions if same_bits else [])),
        fields=len(spec.fields),
        pivots=len(spec.pivots),
        is_largest=is_of_kind(spec, "largest"),
        is_negative_log=is_of_kind(spec, "negative_log"),
        find_pivots=body((), [*spec.pivot_statements], found),
        add=body(spec.findings, [*given, *spec.statements], calls),
    )


def is_of_kind(spec: KernelSpec, *kinds: str) -> str:
    """Return the C++ that tests whether the variable `field` is the position of one of these kinds."""
    return (
        " || ".join(f"field == {at}" for at, field in enumerate(spec.fields) if field.kind in kinds)
        or "false"
    )


def _written_out(operation: str) -> str:
    parameters, statements, result = function_of(operation)
    lines = [
        f"  static __device__ __forceinline__ double {operation}(double {', double '.join(parameters)}) {{",
        "[[maybe_unused]] const double inf = two_to(1024), nan = __longlong_as_double(I64_MAX);",
        *(f"const double {name} = {text};" for name, text in statements),
    ]
    return "\n    ".join([*lines, f"return {result};\n  }}\n"])

"""Turns terms into the statements of a kernel, which read the same in Python and in C++.

The statements hold only names and numbers that gpueval chose. The numbers in a user's formula reach the
kernel as arguments.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import chain
from typing import NamedTuple

import numpy as np

from gpueval.backends.elementary import WRITTEN_OUT
from gpueval.columns.number_types import BY_NAME
from gpueval.formulas.expressions import INPUT, OPERATIONS, Expression, steps_of
from gpueval.formulas.sums import WEIGHT, JointMoments, Largest, Moments, Sums, Term, with_weight
from gpueval.lazy import cached_property
from gpueval.tallies.calibration_terms import FINDINGS, matrix_terms, terms_to_write, unnormalised_term
from gpueval.tallies.class_ranks import RANK, top_k_term
from gpueval.tallies.errors import JOINT_MOMENTS
from gpueval.tallies.multilabel import count_terms
from gpueval.type_names import Values

_OPERATORS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/"}
# The compilers make faster code when they know these constants. Any other can change without a new kernel.
_LITERALS = ("0.0", "1.0", "2.0")
# From this many columns on, a card sums them all in one launch. Below it, a launch for each is quicker.
MANY_COLUMNS = 16
# The time to compile a loop grows with the square of its length, and a long one outgrows a card's registers.
_GROUP_TERMS = 24

Statements = tuple[tuple[str, str], ...]  # each is a variable and the text of its value
# The values that moments are taken about. Each is a number, or an array by segment or by column.
Pivots = Sequence[Values] | np.ndarray


def _every_operation(y: Expression, p: Expression) -> Expression:
    size = np.sqrt(abs(y)) + np.log1p(np.maximum(p, 0.25)) + np.exp(np.minimum(-p, 3)) + (y == p) + (y <= 0.5)
    return Expression.of(np.where(y < p, size / 3, np.log(2 + y * y) + size**1.5))


# The probe of the `reduce` pass runs these terms, and the CUDA back end declares their kernels.
EVERY_OPERATION = Term("every operation", _every_operation), JOINT_MOMENTS
# The probe of running totals runs these.
COUNT_TERMS = with_weight(count_terms(0.5))


def every_matrix_term(logits: bool) -> tuple[tuple[Term, ...], tuple[Term, ...]]:
    """Return the terms that the probe of `score_classes` sums, and those that it writes."""
    scores = None if logits else BY_NAME["float32"]
    summed = [*chain(*matrix_terms(scores).values()), top_k_term(2), top_k_term(5)]
    written = *dict.fromkeys(terms_to_write(scores).values()), RANK
    return with_weight(summed if logits else [*summed, unnormalised_term(0.125)]), written


class Field(NamedTuple):
    """One running total of a kernel. Each back end has a statement that updates each kind of field."""

    kind: str  # weight, sum, product or negative_log (a weighted sum of those), count or largest
    operands: tuple[str, ...]

    @property
    def value(self) -> str:
        """The text of one row's value, before it is weighted."""
        product = " * ".join(self.operands) or "1.0"
        return f"-log({product})" if self.kind == "negative_log" else product


class KernelSpec(NamedTuple):
    """Everything that decides a kernel's source. Terms with equal specs share one compiled kernel."""

    statements: Statements
    fields: tuple[Field, ...]
    pivot_statements: Statements  # they compute the values that moments are taken of
    pivots: tuple[str, ...]  # the variables that hold those values
    constants: int  # how many numbers the kernel takes as arguments
    findings: tuple[str, ...]  # the inputs besides y and p, which only the pass `score_classes` has

    @property
    def functions(self) -> list[str]:
        """The names of the functions of `backends.elementary` that the statements call."""
        texts = [text for _, text in self.statements] + [field.value.lstrip("-") for field in self.fields]
        return [name for name in WRITTEN_OUT if any(text.startswith(f"{name}(") for text in texts)]


def _along_last_axis(partials: np.ndarray, combine: np.ufunc) -> np.ndarray:
    return combine.reduce(partials, axis=-1)


class TermCode:
    """The code that computes some terms, the constants that it takes, and how its results become `Sums`."""

    def __init__(self, terms: tuple[Term, ...]) -> None:
        self._terms = terms
        self._constants: dict[str, str] = {}  # the variable for each number
        self.centred = [value for term in terms if term.combine == "moments" for value in term.expressions]
        pivots = (Expression.input(f"pivot{index}") for index in range(len(self.centred)))
        fields = [field for term in terms for field in _fields_of(term, pivots)]
        statements, names = _statements([value for _, values in fields for value in values], self._constant)
        operands = iter(names)
        named = tuple(Field(kind, tuple(next(operands) for _ in values)) for kind, values in fields)
        pivot_statements, pivot_names = _statements(self.centred, self._constant)
        inputs = {step.value for term in terms for value in term.expressions for step in value.steps}
        findings = tuple(name for name in FINDINGS if name in inputs)
        self.spec = KernelSpec(
            statements, named, pivot_statements, pivot_names, len(self._constants), findings
        )
        self.constants = np.array(list(map(float, self._constants)))

    def _constant(self, spelt: str) -> str:
        return spelt if spelt in _LITERALS else self._constants.setdefault(spelt, f"c{len(self._constants)}")

    @cached_property
    def groups(self) -> list["TermCode"]:
        """The code for a few of the terms at a time. Groups that differ only in numbers share a kernel."""
        terms = self._terms
        return [code_for(terms[at : at + _GROUP_TERMS]) for at in range(0, len(terms), _GROUP_TERMS)]

    def moment_fields(self) -> list[tuple[int, int, int]]:
        """For each pivot, return the field of its first moment.

        In joint moments, the fields of the product and of the other value's first moment follow. Otherwise
        those are -1.
        """
        found, field = [], 0
        for term in self._terms:
            if term.combine != "moments":
                field += 1
            elif len(term.expressions) == 1:
                found.append((field, -1, -1))
                field += 2
            else:
                found += [(field, field + 4, field + 2), (field + 2, field + 4, field)]
                field += 5
        return found

    def sums(
        self,
        partials: np.ndarray,
        pivots: Pivots,
        total: Callable[[np.ndarray, np.ufunc], np.ndarray] = _along_last_axis,
    ) -> Sums:
        """Add up a kernel's results. The first axis has the fields, and the last the parts of the rows."""
        with np.errstate(over="ignore", invalid="ignore"):
            totals = total(partials, np.add)
            for index, field in enumerate(self.spec.fields):
                if field.kind == "largest":
                    totals[index] = total(partials[index], np.maximum)
        fields = iter(totals.tolist() if totals.ndim == 1 else totals)
        centres = iter(pivots)
        sums = Sums()
        for term in self._terms:
            if term.combine == "moments":
                left, *right = (Moments(next(centres), next(fields), next(fields)) for _ in term.expressions)
                sums[term.name] = JointMoments(left, right[0], next(fields)) if right else left
            else:
                sums[term.name] = Largest(next(fields)) if term.combine == "largest" else next(fields)
        return sums


code_for = lru_cache(256)(TermCode)


@cache
def function_of(operation: str) -> tuple[tuple[str, ...], Statements, str]:
    """Return the parameters, the statements and the result of a function of `elementary`."""
    parameters = ("a", "b")[: OPERATIONS[operation]]
    statements, [result] = _statements([WRITTEN_OUT[operation](*map(Expression.input, parameters))], str)
    return parameters, statements, result


def _statements(results: list[Expression], spell: Callable[[str], str]) -> tuple[Statements, tuple[str, ...]]:
    """Return the statements, and the variable of each result. `spell` gives the text for a constant."""
    steps, positions = steps_of(results)
    names: list[str] = []
    statements: list[tuple[str, str]] = []
    for operation, operands, value in steps:
        if operands:
            statements.append((f"v{len(statements)}", _text(operation, [names[at] for at in operands])))
            names.append(statements[-1][0])
        else:
            names.append(value if operation == INPUT else spell(repr(value)))
    return tuple(statements), tuple(names[at] for at in positions)


def _fields_of(term: Term, pivots: Iterator[Expression]) -> Iterator[tuple[str, Sequence[Expression]]]:
    value = term.expressions[0]
    if term == WEIGHT:
        yield "weight", ()
    elif term.combine == "moments":
        offsets = [expression - next(pivots) for expression in term.expressions]
        for offset in offsets:
            yield "sum", [offset]
            yield "product", [offset, offset]
        if len(offsets) > 1:
            yield "product", offsets
    elif term.combine == "sum" and value.operation == "multiply":
        yield "product", value.operands  # a card then multiplies and adds in one instruction
    elif term.combine == "sum" and value.operation == "negative" and value.operands[0].operation == "log":
        # A card then takes one logarithm of many rows' product.
        yield "negative_log", value.operands[0].operands
    else:
        yield term.combine, [value]


def _text(operation: str, operands: list[str]) -> str:
    if operation == "equal" and operands[1] == "0.0":
        return f"is_zero({operands[0]})"  # a card tests the bits, which costs it no float64 instruction
    if operation in ("subtract", "less", "less_equal", "equal") and {"y", "p"} & set(operands):
        # Timestamps in nanoseconds do not fit float64, but their differences do. A value's rest is what
        # converting it to float64 rounded away.
        left, right = operands
        left_rest, right_rest = (f"{name}_rest" if name in ("y", "p") else "0.0" for name in operands)
        exact = f"({left} - {right}) + ({left_rest} - {right_rest})"
        if operation == "subtract":
            return f"where(has_rests, {exact}, {left} - {right})"
        return f"where(has_rests, {operation}({exact}, 0.0), {operation}({left}, {right}))"
    if operation in _OPERATORS:
        return f" {_OPERATORS[operation]} ".join(operands)
    return f"{operation}({', '.join(operands)})"

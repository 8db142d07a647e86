"""Traces a formula: calls it once on `Expression`s, which record its arithmetic in place of doing it.

The record is then turned into a kernel's source, into the instructions of a threshold search, or into data
for a saved file. Every value in it is a float64, and a condition is 1 or 0.
"""

import inspect
import operator
import struct
from collections.abc import Callable, Collection, Mapping, Sequence, Sized
from functools import partial, reduce
from hashlib import blake2b
from numbers import Real
from typing import Any, NamedTuple, NoReturn, TypeAlias

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike

from gpueval.exceptions import InputError

MOST_STEPS = 200
INPUT, CONSTANT = "input", "constant"
# Each operation, with the number of its operands. It has the name and the meaning of a numpy function.
OPERATIONS = (
    dict.fromkeys(["negative", "absolute", "sqrt", "exp", "log", "log1p"], 1)
    | dict.fromkeys(["add", "subtract", "multiply", "divide", "power", "maximum", "minimum"], 2)
    | dict.fromkeys(["less", "less_equal", "equal"], 2)
    | {"where": 3}
)
_MOST_FACTORS = 8

_ALLOWED = (
    "a formula may use numbers, + - * / **, comparisons, & | ~, abs, and numpy's where, abs, minimum, "
    "maximum, clip, sqrt, square, exp, log, log1p and sign"
)


class Expression(NDArrayOperatorsMixin):
    """A value that is not known yet. Expressions that record the same arithmetic have the same `digest`."""

    __slots__ = ("_steps", "digest", "is_condition", "operands", "operation", "value")

    def __init__(
        self, operation: str, *operands: "Expression", value: Any = None, is_condition: bool = False
    ) -> None:
        self.operation, self.operands, self.value = operation, operands, value
        self._steps: list[Step] = []
        self.is_condition = is_condition or operation in ("less", "less_equal", "equal")
        head = struct.pack("d", value) if operation == CONSTANT else f"{operation} {value}".encode()
        content = b"".join([head, *(operand.digest for operand in operands)])
        self.digest: bytes = blake2b(content, digest_size=16).digest()

    @property
    def steps(self) -> "list[Step]":
        """The steps that compute this expression. The last is the expression itself."""
        self._steps = self._steps or steps_of([self])[0]
        return self._steps

    @classmethod
    def input(cls, name: str) -> "Expression":
        return cls(INPUT, value=name)

    @classmethod
    def of(cls, value: "Operand") -> "Expression":
        """Return an expression as it is, and a single number as a constant."""
        if isinstance(value, Expression):
            return value
        if isinstance(value, np.ndarray) and value.ndim == 0:
            value = value[()]
        if not isinstance(value, Real | np.bool_):
            raise InputError(f"it has a {type(value).__name__} where one number belongs")
        return cls(CONSTANT, value=float(value), is_condition=isinstance(value, bool | np.bool_))

    def __array_ufunc__(
        self, function: np.ufunc, method: str, *operands: "Operand", **options: "Operand"
    ) -> "Expression":
        if method != "__call__" or options:
            raise InputError(
                f"it uses np.{function.__name__} with an option such as out=, or over several rows"
            )
        return _applied(function.__name__, *map(Expression.of, operands))

    def __array_function__(
        self,
        function: Callable[..., np.ndarray],
        _types: Collection[type],
        operands: Sequence["Operand"],
        options: Mapping[str, "Operand"],
    ) -> "Operand":
        if function is np.clip:
            return _clipped(*operands, **options)
        if function is not np.where or len(operands) != 3:
            raise InputError(f"it uses np.{function.__name__}; {_ALLOWED}")
        return _applied("where", *map(Expression.of, operands))

    def __iadd__(self, _other: Any) -> "Expression":
        return NotImplemented  # so that `x += 1` makes a new value, as it does for a number

    __isub__ = __imul__ = __itruediv__ = __ipow__ = __iand__ = __ior__ = __iadd__

    def __reduce__(self) -> tuple[Callable[..., "Expression"], tuple[list["Step"]]]:
        return rebuilt, (self.steps,)  # Dask pickles it, and nested objects could exceed the recursion limit

    def __bool__(self) -> NoReturn:
        raise InputError(
            "it branches on a value. Write np.where(condition, a, b) for `if`, & | ~ for `and`, `or` and "
            "`not`, (a < b) & (b < c) for a < b < c, and np.minimum or np.maximum for min or max"
        )

    def __float__(self) -> NoReturn:
        raise InputError("it needs a plain number; write np.log in place of math.log, and leave out float()")

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise InputError(f"it needs an array; {_ALLOWED}")


# What a formula computes with. numpy's functions are declared to return arrays, though they return an
# `Expression` when they are given one.
Operand: TypeAlias = Expression | float | np.ndarray | np.generic


def _applied(operation: str, *operands: Expression) -> Expression:
    if operation == "power":
        return _power(*operands)
    if operation in OPERATIONS:
        is_condition = operation == "where" and operands[1].is_condition and operands[2].is_condition
        return Expression(operation, *operands, is_condition=is_condition)
    if operation not in _REWRITTEN:
        raise InputError(f"it uses np.{operation}; {_ALLOWED}")
    if operation.startswith(("bitwise", "invert")) and not all(operand.is_condition for operand in operands):
        raise InputError("& | ~ join comparisons, each in its own brackets, as in (y > 0) & (p > 0)")
    return Expression.of(_REWRITTEN[operation](*operands))


# The numpy functions that are written in terms of `OPERATIONS`.
_REWRITTEN: dict[str, Callable[..., Operand]] = {
    "positive": lambda x: x,
    "fabs": abs,
    "square": lambda x: x * x,
    "sign": lambda x: np.where(x > 0, 1, np.where(x < 0, -1, x)),
    "greater": lambda a, b: b < a,
    "greater_equal": lambda a, b: b <= a,
    "not_equal": lambda a, b: (a == b) == 0,
    "invert": lambda x: x == 0,
    "bitwise_and": lambda a, b: np.where(a, b, False),
    "bitwise_or": lambda a, b: np.where(a, True, b),
    "logical_not": lambda x: x == 0,
    "logical_and": lambda a, b: (a != 0) & (b != 0),
    "logical_or": lambda a, b: (a != 0) | (b != 0),
}


def _power(base: Expression, exponent: Expression) -> Expression:
    """Return the power. A small whole power becomes a product, which is many times faster."""
    times = exponent.value if exponent.operation == CONSTANT else np.nan
    if times == 0.5:
        return Expression("sqrt", base)
    if not (times.is_integer() and 0 < abs(times) <= _MOST_FACTORS):
        return Expression("power", base, exponent)
    product = reduce(operator.mul, [base] * int(abs(times)))
    return product if times > 0 else Expression("divide", Expression.of(1), product)


def _clipped(
    value: Operand,
    a_min: Operand | None = None,
    a_max: Operand | None = None,
    *,
    min: Operand | None = None,
    max: Operand | None = None,
) -> Operand:
    """Trace `np.clip`, which has two names for each limit."""
    for limit, keep in ((a_min, np.maximum), (min, np.maximum), (a_max, np.minimum), (max, np.minimum)):
        value = value if limit is None else keep(value, limit)
    return value


class Step(NamedTuple):
    """One operation of a formula."""

    operation: str
    operands: tuple[int, ...]  # the positions of earlier steps
    value: Any  # an input's name, or a constant


def steps_of(results: Sequence[Expression]) -> tuple[list[Step], list[int]]:
    """Return the steps that compute the results, each shared one once, and the position of each result."""
    steps: list[Step] = []
    position: dict[bytes, int] = {}
    waiting = list(reversed(results))
    while waiting:
        if needed := [operand for operand in waiting[-1].operands if operand.digest not in position]:
            waiting += reversed(needed)
        elif (ready := waiting.pop()).digest not in position:
            position[ready.digest] = len(steps)
            operands = tuple(position[operand.digest] for operand in ready.operands)
            steps.append(Step(ready.operation, operands, ready.value))
    return steps, [position[result.digest] for result in results]


def rebuilt(
    steps: list[Step], replacements: Mapping[str, Callable[..., Expression]] | None = None
) -> Expression:
    """Return the last step's expression, with any operation in `replacements` built by its function."""
    values: list[Expression] = []
    for operation, operands, value in steps:
        make = (replacements or {}).get(operation) or partial(Expression, operation, value=value)
        values.append(make(*(values[at] for at in operands)))
    return values[-1]


def substituted(expression: Expression, inputs: Mapping[str, Operand]) -> Expression:
    """Return the expression with each input replaced by the value of its name."""
    values: list[Expression] = []
    for operation, operands, value in expression.steps:
        if operands:
            value = _applied(operation, *(values[at] for at in operands))
        values.append(Expression.of(inputs[value] if operation == INPUT else value))
    return values[-1]


def parameters_of(formula: Callable[..., object], inputs: Sequence[str]) -> dict[str, str]:
    """Return the input that each of a user's parameters stands for, in the parameters' order.

    It is the one in the same position, unless the parameters are the inputs' own names in another order,
    as in the (tn, fp, fn, tp) of scikit-learn.
    """
    try:
        own = inspect.signature(formula, follow_wrapped=False).parameters
        # A wrapper that takes *args passes them on, while one that names them may reorder them itself.
        passes_on = any(parameter.kind is parameter.VAR_POSITIONAL for parameter in own.values())
        wrapped = getattr(formula, "__wrapped__", None) if passes_on else None
        names = list(parameters_of(wrapped, inputs) if wrapped else own)[: len(inputs)]
    except ValueError:  # a compiled function may have no signature
        names = []
    if len(names) < len(inputs):
        names = list(inputs)
    return dict(zip(names, names if set(names) == set(inputs) else inputs))


def evaluated(expression: Expression, inputs: Mapping[str, ArrayLike]) -> Any:
    """Compute the expression with numpy. The result is a number or an array, as the inputs are."""
    values: list[np.ndarray] = []
    with np.errstate(all="ignore"):
        for operation, operands, value in expression.steps:
            if operands:
                value = getattr(np, operation)(*(values[at] for at in operands))
            values.append(np.asarray(inputs[value] if operation == INPUT else value, float))
    return values[-1][()]


def as_data(expression: Expression) -> list[list[str | float]]:
    """Return a list for each step: its operation, and then its value or the positions of its operands."""
    require_short(steps := expression.steps)
    return [[operation, *(operands or [value])] for operation, operands, value in steps]


def from_data(steps: Sequence[Sequence[Any]], inputs: Sequence[str]) -> Expression:
    """Reverse `as_data`. Only numbers and known names are admitted, so no text from a file is compiled."""
    require_short(steps)
    built: list[Expression] = []
    for step in steps:
        match step:
            case ["input", str(name)] if name in inputs:
                built.append(Expression.input(inputs[inputs.index(name)]))
            case ["constant", int() | float() as number]:
                built.append(Expression.of(number))
            case [str(operation), *operands] if OPERATIONS.get(operation) == len(operands) and all(
                type(at) is int and 0 <= at < len(built) for at in operands
            ):
                built.append(Expression(operation, *(built[at] for at in operands)))
            case _:
                raise InputError(f"step {len(built)} of its formula is not one that gpueval knows")
    return built[-1]


def require_short(steps: Sized) -> None:
    if len(steps) > MOST_STEPS:
        raise InputError(f"its formula has {len(steps):,} steps, and the limit is {MOST_STEPS}")

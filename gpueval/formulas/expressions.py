"""Traces a formula: calls it once on `Expression`s, which record its arithmetic in place of doing it.

The record is then turned into a kernel's source, into the instructions of a threshold search, or into data
for a saved file. Every value in it is a float64, and a condition is 1 or 0.
"""

import operator
import struct
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from hashlib import blake2b
from numbers import Real
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from gpueval.exceptions import InputError

MOST_STEPS = 200
INPUT, CONSTANT = "input", "constant"
# Each operation has the name and the meaning of a function of numpy's. The number is of its operands.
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
    """A value that is not known yet. Two that record the same arithmetic have the same `digest`."""

    __slots__ = ("_steps", "digest", "is_condition", "operands", "operation", "value")

    def __init__(
        self, operation: str, *operands: "Expression", value: Any = None, is_condition: bool = False
    ) -> None:
        self.operation, self.operands, self.value = operation, operands, value
        self._steps: list[Step] = []
        self.is_condition = is_condition or operation in ("less", "less_equal", "equal")
        own = struct.pack("d", value) if operation == CONSTANT else f"{operation} {value}".encode()
        self.digest: bytes = blake2b(
            b"".join([own, *(own.digest for own in operands)]), digest_size=16
        ).digest()

    @property
    def steps(self) -> "list[Step]":
        """Those that compute it, which end with its own."""
        self._steps = self._steps or steps_of([self])[0]
        return self._steps

    @classmethod
    def input(cls, name: str) -> "Expression":
        return cls(INPUT, value=name)

    @classmethod
    def of(cls, value: Any) -> "Expression":
        if isinstance(value, Expression):
            return value
        if isinstance(value, np.ndarray) and value.ndim == 0:
            value = value[()]
        if not isinstance(value, Real | np.bool_):
            raise InputError(f"it has a {type(value).__name__} where one number belongs")
        return cls(CONSTANT, value=float(value), is_condition=isinstance(value, bool | np.bool_))

    def __array_ufunc__(
        self, function: np.ufunc, method: str, *operands: Any, **options: Any
    ) -> "Expression":
        if method != "__call__" or options:
            raise InputError(
                f"it uses np.{function.__name__} with an option such as out=, or over several rows"
            )
        return _applied(function.__name__, *map(Expression.of, operands))

    def __array_function__(self, function: Any, _types: Any, operands: Any, options: Any) -> "Expression":
        if function is np.clip:
            return _clipped(*operands, **options)
        if function is not np.where or len(operands) != 3:
            raise InputError(f"it uses np.{function.__name__}; {_ALLOWED}")
        return _applied("where", *map(Expression.of, operands))

    def __iadd__(self, _other: Any) -> Any:
        return NotImplemented  # so that `x += 1` makes a new value, as it does of a number

    __isub__ = __imul__ = __itruediv__ = __ipow__ = __iand__ = __ior__ = __iadd__

    def __reduce__(self) -> tuple[Any, ...]:
        return rebuilt, (self.steps,)  # for Dask; nested objects could pass the limit of recursion

    def __bool__(self) -> NoReturn:
        raise InputError(
            "it branches on a value. Write np.where(condition, a, b) for `if`, & | ~ for `and`, `or` and "
            "`not`, (a < b) & (b < c) for a < b < c, and np.minimum or np.maximum for min or max"
        )

    def __float__(self) -> NoReturn:
        raise InputError("it needs a plain number; write np.log in place of math.log, and leave out float()")

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise InputError(f"it needs an array; {_ALLOWED}")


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
    result: Expression = _REWRITTEN[operation](*operands)
    return result


_REWRITTEN: dict[str, Callable[..., Any]] = {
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
    """Small whole powers are products, which are many times faster."""
    times = exponent.value if exponent.operation == CONSTANT else np.nan
    if times == 0.5:
        return Expression("sqrt", base)
    if not (times.is_integer() and 0 < abs(times) <= _MOST_FACTORS):
        return Expression("power", base, exponent)
    product = reduce(operator.mul, [base] * int(abs(times)))
    return product if times > 0 else Expression("divide", Expression.of(1), product)


def _clipped(value: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    for limit, keep in ((a_min, np.maximum), (min, np.maximum), (a_max, np.minimum), (max, np.minimum)):
        value = value if limit is None else keep(value, limit)
    return value


class Step(NamedTuple):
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


def rebuilt(steps: list[Step], replacements: Mapping[str, Callable[..., Any]] | None = None) -> Expression:
    """Return the last step's expression, with the functions in `replacements` for those operations."""
    values: list[Expression] = []
    for operation, operands, value in steps:
        make = (replacements or {}).get(operation) or partial(Expression, operation, value=value)
        values.append(make(*(values[at] for at in operands)))
    return values[-1]


def evaluated(expression: Expression, inputs: Mapping[str, Any]) -> Any:
    """Compute it with numpy, for numbers or arrays."""
    values: list[Any] = []
    with np.errstate(all="ignore"):
        for operation, operands, value in expression.steps:
            if operands:
                value = getattr(np, operation)(*(values[at] for at in operands))
            values.append(np.asarray(inputs[value] if operation == INPUT else value, float))
    return values[-1][()]


def as_data(expression: Expression) -> list[list[Any]]:
    """A list for each step: its operation, and then its value or the positions of its operands."""
    require_short(steps := expression.steps)
    return [[operation, *(operands or [value])] for operation, operands, value in steps]


def from_data(steps: Any, inputs: Sequence[str]) -> Expression:
    """The reverse of `as_data`. It admits only numbers and our own words, so no other text is compiled."""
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


def require_short(steps: Sequence[Any]) -> None:
    if len(steps) > MOST_STEPS:
        raise InputError(f"its formula has {len(steps):,} steps, and the limit is {MOST_STEPS}")

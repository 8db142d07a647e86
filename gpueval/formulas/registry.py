"""The registry of metrics. Declaring a metric in a tally's class body adds it to `METRICS`.

Use `@mean_metric` for the mean of a formula on one row, and `@metric` for anything else.
"""

import difflib
import math
import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from numbers import Real
from typing import (
    Any,
    Generic,
    Literal,
    NamedTuple,
    Protocol,
    Self,
    TypeAlias,
    TypedDict,
    TypeVar,
    Unpack,
    overload,
)

import numpy as np

from gpueval.archive import State
from gpueval.exceptions import InputError, UndefinedMetricWarning, warn_caller
from gpueval.formulas.aliases import ALIASES, canonical_name
from gpueval.formulas.elementwise import Measurement, explained_where, ratio, undefined, undefined_where
from gpueval.formulas.expressions import Expression, Operand
from gpueval.formulas.sums import MissingSum, Sums, Term, with_weight
from gpueval.type_names import ArrayLike

Direction = Literal["higher", "lower", "nearest zero", "none"]
Range = tuple[float, float]
Formula: TypeAlias = Callable[..., Measurement]  # of a tally, and of the parameter if there is one
RowFormula: TypeAlias = Callable[..., Operand]  # of y and p, and of the parameter if there is one
Rated = TypeVar("Rated", float, np.ndarray, Expression)

UNIT: Range = (0, 1)
SIGNED_UNIT: Range = (-1, 1)
NON_NEGATIVE: Range = (0, math.inf)
AT_MOST_ONE: Range = (-math.inf, 1)
UNBOUNDED: Range = (-math.inf, math.inf)

NO_ROWS = "no rows count"
_OVERFLOW = "its sums overflow float64"
_MERIT_SIGNS = {"higher": 1, "lower": -1, "none": math.nan}

COST = "cost"  # the options of a call give it its formula

METRICS: dict[str, "Metric"] = {}
# The metrics that a name finds, but that no tally has as an attribute.
UNLISTED: dict[str, "NamedMetric"] = {}


class Metric:
    """A formula on a tally, with what reports need to know about it.

    Args:
        formula: Takes the tally, and the parameter if there is one. Its docstring becomes the metric's.
        direction: Which values are the best.
        bounds: The lowest and the highest value that the metric can have.
        percent: Whether tables show the value as a percentage.
        parameter: The name of the number that the metric takes, such as "beta".
        of_positive: Whether a metric of labels depends on which class is positive.
        needs: The terms whose sums the formula reads, or a function that gives them for a parameter.
        is_mean: Whether the metric is the mean of its first term, so that two models can be paired by row.
        why_no_interval: The reason why the metric has no confidence interval, if it has none.
        why_lacking: The reason that is given when a tally lacks a sum that the formula reads.
    """

    name: str
    tally: type

    def __init__(
        self,
        formula: Formula,
        direction: Direction,
        bounds: Range,
        *,
        percent: bool = False,
        parameter: str | None = None,
        of_positive: bool = False,
        needs: Sequence[Term] | Callable[..., Sequence[Term]] = (),
        is_mean: bool = False,
        why_no_interval: str | None = None,
        why_lacking: str = "its sums were not taken for all these rows; name it in metrics=",
    ) -> None:
        self.formula = formula
        self.direction = direction
        self.bounds = bounds
        self.percent = percent
        self.parameter = parameter
        self.of_positive = of_positive
        self.needs: Callable[..., Sequence[Term]] = needs if callable(needs) else lambda *_: needs
        self.is_mean = is_mean
        self.why_no_interval = why_no_interval
        self._why_lacking = why_lacking
        self.__doc__ = formula.__doc__

    def state(self) -> str | State:
        """Return what a saved file holds of this metric."""
        return self.name

    def merit(self, value: Rated) -> Rated:
        """Return the value on a scale where higher is better, or NaN if no value is better than another."""
        if self.direction == "nearest zero":
            return -abs(value)
        return value * _MERIT_SIGNS[self.direction]

    def measure(self, tally: Any, *arguments: float, **options: float) -> Measurement:
        """Return the value on a tally of the class `self.tally`, and any reason why it is undefined."""
        try:
            value, reason = self.formula(tally, *arguments, **options)
        except MissingSum:
            return Measurement(tally._sums.weight * math.nan, self._why_lacking)
        # Rounding may overshoot the bounds by a last bit.
        if isinstance(value, np.ndarray):
            unexplained = np.isnan(value) & np.equal(reason, None)  # type: ignore[call-overload]
            return explained_where(unexplained, _OVERFLOW, Measurement(value.clip(*self.bounds), reason))
        if math.isnan(value):
            return undefined(reason or _OVERFLOW)
        low, high = self.bounds
        return Measurement(float(min(max(value, low), high)), reason)

    def read(self, tally: Any, *arguments: float, **options: float) -> float:
        """Return the value on a tally, and turn any reason into a warning."""
        value, reason = self.measure(tally, *arguments, **options)
        if reason is not None:
            verdict = " is undefined (NaN)" if math.isnan(value) else ""
            warn_caller(f"{self.name}{verdict}: {reason}", UndefinedMetricWarning)
        return value


# A metric as a user passes it: a name such as "f1" or "fbeta(2)", or what `row_metric` and its like return.
MetricLike: TypeAlias = str | Metric
# What a threshold search optimises: a metric, "cost", or a plain function of the arrays (tp, fp, fn, tn).
Objective: TypeAlias = MetricLike | Callable[..., ArrayLike]

Reading = TypeVar("Reading")
AnyTally = TypeVar("AnyTally")


class OfParameter(Protocol):
    """A metric such as `fbeta`, read from a tally. It takes its one number by position or by name."""

    @overload
    def __call__(self, parameter: float, /) -> float: ...
    @overload
    def __call__(self, **parameter: float) -> float: ...


class BuiltinMetric(Metric, Generic[Reading]):
    """A metric that is an attribute of a tally. Reading it gives a float, or an `OfParameter`."""

    def __set_name__(self, tally: type, name: str) -> None:
        self.name, self.tally = name, tally
        METRICS[name] = self

    @overload
    def __get__(self, tally: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(self, tally: AnyTally, owner: type[AnyTally] | None = None) -> Reading: ...
    def __get__(self, tally: Any, owner: type | None = None) -> Any:
        if tally is None:
            return self
        if namesake := vars(tally).get("_own_metrics", {}).get(self.name):  # a user's metric comes first
            return namesake.read(tally)
        if self.parameter is None:
            return self.read(tally)
        return lambda *arguments, **options: self.read(tally, *arguments, **options)


class MetricOptions(TypedDict, total=False):
    """The options of `Metric` that `@metric` passes on."""

    percent: bool
    of_positive: bool
    needs: Sequence[Term] | Callable[..., Sequence[Term]]
    is_mean: bool
    why_no_interval: str
    why_lacking: str


@overload
def metric(
    direction: Direction, bounds: Range, *, parameter: None = None, **options: Unpack[MetricOptions]
) -> Callable[[Formula], BuiltinMetric[float]]: ...
@overload
def metric(
    direction: Direction, bounds: Range, *, parameter: str, **options: Unpack[MetricOptions]
) -> Callable[[Formula], BuiltinMetric[OfParameter]]: ...
def metric(
    direction: Direction, bounds: Range, *, parameter: str | None = None, **options: Unpack[MetricOptions]
) -> Callable[[Formula], BuiltinMetric]:
    """Declare a tally's method, which returns a `Measurement`, as a metric. `Metric` lists the options."""
    return lambda formula: BuiltinMetric(formula, direction, bounds, parameter=parameter, **options)


class _HasSums(Protocol):
    _sums: Sums


@overload
def mean_metric(
    direction: Direction,
    bounds: Range,
    undefined_when: str | None = None,
    *,
    percent: bool = False,
    parameter: None = None,
) -> Callable[[RowFormula], BuiltinMetric[float]]: ...
@overload
def mean_metric(
    direction: Direction,
    bounds: Range,
    undefined_when: str | None = None,
    *,
    percent: bool = False,
    parameter: str,
) -> Callable[[RowFormula], BuiltinMetric[OfParameter]]: ...
def mean_metric(
    direction: Direction,
    bounds: Range,
    undefined_when: str | None = None,
    *,
    percent: bool = False,
    parameter: str | None = None,
) -> Callable[[RowFormula], BuiltinMetric]:
    """Declare the weighted mean of a formula on one row as a metric.

    The formula takes the truth y, the prediction p, and the parameter if there is one. It gives NaN for a
    row outside its domain, and `undefined_when` tells the user which rows those are.
    """

    def declared(formula: RowFormula) -> BuiltinMetric:
        @lru_cache(256)
        def traced(*arguments: float) -> Term:
            name = formula.__name__ + "".join(f"({argument!r})" for argument in arguments)
            return Term(name, lambda y, p: formula(y, p, *arguments))

        def needs(*arguments: float | str) -> list[Term]:
            expected = 0 if parameter is None else 1
            if len(arguments) != expected or not all(isinstance(argument, Real) for argument in arguments):
                raise InputError(f"{formula.__name__} takes one number, {parameter}", option=parameter)
            return [traced(*map(float, arguments))]

        def mean(tally: _HasSums, *arguments: float | str, **named: float) -> Measurement:
            if named:  # a wrong keyword is passed on as text, which `needs` refuses
                arguments += tuple(value if key == parameter else key for key, value in named.items())
            return mean_of_term(tally, needs(*arguments)[0], undefined_when)

        mean.__doc__ = formula.__doc__
        return BuiltinMetric(
            mean, direction, bounds, needs=needs, is_mean=True, percent=percent, parameter=parameter
        )

    return declared


def mean_of_term(tally: _HasSums, term: Term, undefined_when: str | None) -> Measurement:
    total = tally._sums[term.name]
    mean = ratio(total, tally._sums.weight, NO_ROWS)
    if undefined_when is None:
        return mean
    return undefined_where(np.logical_not(np.isfinite(total)), f"{undefined_when}, or {_OVERFLOW}", mean)


class OwnName(str):
    """The name of a user's metric. It leads back to that metric, even if a built-in one has the same name."""

    metric: Metric

    def __new__(cls, name: str, metric: Metric) -> "OwnName":
        named = super().__new__(cls, name)
        named.metric = metric
        return named

    def __reduce__(self) -> tuple[Callable[[Metric, str], str], tuple[Metric, str]]:
        return getattr, (self.metric, "name")


def builtin_name(name: str) -> str:
    """Return the name of a built-in metric, and "" for a user's, which gets no special treatment."""
    return "" if isinstance(name, OwnName) else name


def is_cost(objective: Objective) -> bool:
    """Return whether this is the total cost of a search. A user's metric that is named "cost" is not."""
    return isinstance(objective, str) and builtin_name(objective) == COST


class NamedMetric(NamedTuple):
    """A metric with the value of its parameter, under the name that reports give it, such as "fbeta(2)"."""

    name: str
    metric: Metric
    arguments: tuple[float, ...]

    @property
    def is_own(self) -> bool:
        """Whether a user defined the metric."""
        return isinstance(self.name, OwnName)

    @property
    def identity(self) -> str:
        """A key that tells apart two of a user's metrics that share a name."""
        return repr(self.metric) if self.is_own else self.name

    def state(self) -> str | State:
        return self.metric.state() if self.is_own else self.name


def terms_of(metrics: Iterable[NamedMetric]) -> tuple[Term, ...]:
    """Return the terms that a pass must sum for these metrics."""
    return with_weight(term for _, metric, arguments in metrics for term in metric.needs(*arguments))


def find_metrics(metrics: MetricLike | Iterable[MetricLike] | None) -> list[NamedMetric] | None:
    """Look up one metric or several, and drop any repeats. Return None for None."""
    if metrics is None:
        return None
    given = list(metrics) if isinstance(metrics, Iterable) and not isinstance(metrics, str) else [metrics]
    if not given:
        raise InputError("metrics is empty; leave it out for the defaults", option="metrics")
    found: dict[str, NamedMetric] = {}
    for named in map(find_metric, given):
        if found.setdefault(named.name, named).identity != named.identity:
            raise InputError(
                f"two different metrics are named {named.name!r}; give one another name", option="metrics"
            )
    return list(found.values())


def find_metric(name: MetricLike) -> NamedMetric:
    """Look up a user's metric, or a built-in one by any of its usual names, in upper or lower case.

    The result carries the metric's name in the registry.
    """
    name = name.name if isinstance(name, Metric) else name
    if isinstance(name, OwnName):
        return NamedMetric(name, name.metric, ())
    if callable(name):
        raise InputError("a function becomes a metric through gpueval.row_metric or gpueval.count_metric")
    if isinstance(name, str) and (unlisted := UNLISTED.get(name.strip().lower())):
        return unlisted
    match = re.fullmatch(r"([\w\s-]+)(?:\((.*)\))?", name.strip()) if isinstance(name, str) else None
    found = match and (METRICS.get(match[1]) or METRICS.get(canonical_name(match[1].strip())))
    if match is None or found is None:
        near = difflib.get_close_matches(str(name).lower(), [*METRICS, *UNLISTED, *ALIASES], cutoff=0.5)
        hint = f"did you mean {' or '.join(near)}?" if near else f"the metrics are {', '.join(METRICS)}"
        raise InputError(f"there is no metric {name!r}; {hint}")
    if found.parameter is None:
        if match[2] is not None:
            raise InputError(f"{found.name} takes no parameter, so {name!r} is not a metric")
        return NamedMetric(found.name, found, ())
    try:
        argument = float(match[2] or "")
    except ValueError:
        example = 10 if found.parameter == "k" else 0.5
        raise InputError(
            f"{found.name} needs a number for {found.parameter}, as in '{found.name}({example})'"
        ) from None
    found.needs(argument)  # refuses a value out of range before any row is read
    return NamedMetric(f"{found.name}({match[2]})", found, (argument,))


def warn_if_always_met(name: str, bound: float, is_floor: bool) -> None:
    """Warn of a bound past the end of a metric's range, which is most often meant as a percentage."""
    low, high = find_metric(name).metric.bounds
    if math.isfinite(bound) and (bound < low if is_floor else bound > high):
        hint = f"; {bound:g}% is {bound / 100:g}" if abs(bound) <= 100 else ""
        warn_caller(
            f"{name} at {'least' if is_floor else 'most'} {bound:g} always holds, since it lies between "
            f"{low:g} and {high:g}{hint}",
            UserWarning,
        )

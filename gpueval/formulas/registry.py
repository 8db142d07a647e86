"""The one list of metrics. Declaring a `Metric` in a tally's class body registers it."""

import difflib
import math
import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from numbers import Real
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from gpueval.exceptions import InputError, UndefinedMetricWarning, warn_caller
from gpueval.formulas.aliases import ALIASES, own_name
from gpueval.formulas.elementwise import Measurement, explained_where, ratio, undefined, undefined_where
from gpueval.formulas.sums import MissingSum, Term, with_weight

Direction = Literal["higher", "lower", "nearest zero", "none"]
Range = tuple[float, float]

UNIT: Range = (0, 1)
SIGNED_UNIT: Range = (-1, 1)
NON_NEGATIVE: Range = (0, math.inf)
AT_MOST_ONE: Range = (-math.inf, 1)
ANY: Range = (-math.inf, math.inf)

NO_ROWS = "no rows count"
_OVERFLOW = "its sums overflow float64"


METRICS: dict[str, "Metric"] = {}


class Metric:
    """A formula on a tally. Read as an attribute, it gives the value and warns of the reason."""

    name: str
    tally: type

    def __init__(
        self,
        formula: Callable[..., Measurement],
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
        """`needs` has the terms whose sums the formula reads, or gives them for a value of the parameter.

        `is_mean` says that the metric is the mean of its first term, so that two models can be paired by row.
        """
        self.needs: Callable[..., Sequence[Term]] = needs if callable(needs) else lambda *_: needs
        self.is_mean, self.why_no_interval, self._why_lacking = is_mean, why_no_interval, why_lacking
        self.formula, self.direction, self.bounds = formula, direction, bounds
        self.percent, self.parameter = percent, parameter
        self.of_positive = of_positive  # whether a metric of labels depends on which class is positive
        self.__doc__ = formula.__doc__

    def __set_name__(self, tally: type, name: str) -> None:
        self.name, self.tally = name, tally
        METRICS[name] = self

    def __get__(self, tally: Any, owner: type | None = None) -> Any:
        if tally is None:
            return self
        if own := vars(tally).get("_own_metrics", {}).get(self.name):
            return own.read(tally)
        if self.parameter is None:
            return self.read(tally)
        return lambda *arguments, **options: self.read(tally, *arguments, **options)

    def state(self) -> Any:
        """Return what a saved file holds of it."""
        return self.name

    def merit(self, value: Any) -> Any:
        """The higher the better; NaN if no value is better than another."""
        if self.direction == "nearest zero":
            return -abs(value)
        return value * {"higher": 1, "lower": -1, "none": math.nan}[self.direction]

    def measure(self, tally: Any, *arguments: float, **options: float) -> Measurement:
        try:
            value, reason = self.formula(tally, *arguments, **options)
        except MissingSum:
            return Measurement(tally._sums.weight * math.nan, self._why_lacking)
        if isinstance(value, np.ndarray):
            unexplained = np.isnan(value) & np.equal(reason, None)  # type: ignore[call-overload]
            return explained_where(unexplained, _OVERFLOW, Measurement(value.clip(*self.bounds), reason))
        if math.isnan(value):
            return undefined(reason or _OVERFLOW)
        low, high = self.bounds
        return Measurement(float(min(max(value, low), high)), reason)  # rounding may overshoot by a last bit

    def read(self, tally: Any, *arguments: float, **options: float) -> float:
        value, reason = self.measure(tally, *arguments, **options)
        if reason is not None:
            verdict = " is undefined (NaN)" if math.isnan(value) else ""
            warn_caller(f"{self.name}{verdict}: {reason}", UndefinedMetricWarning)
        return value


# A metric as a user passes it: a name such as "f1" or "fbeta(2)", or the result of `row_metric` or `count_metric`.
MetricLike: TypeAlias = str | Metric


def metric(
    direction: Direction, bounds: Range, **options: Any
) -> Callable[[Callable[..., Measurement]], Metric]:
    return lambda formula: Metric(formula, direction, bounds, **options)


def mean_metric(
    direction: Direction, bounds: Range, undefined_when: str | None = None, **options: Any
) -> Callable[[Callable[..., Any]], Metric]:
    """Declare the mean of a formula on (y, p) and any parameter. The formula is NaN where undefined."""

    def declared(formula: Callable[..., Any]) -> Metric:
        @lru_cache(256)
        def traced(*arguments: float) -> Term:
            name = formula.__name__ + "".join(f"({argument!r})" for argument in arguments)
            return Term(name, lambda y, p: formula(y, p, *arguments))

        def needs(*arguments: Any) -> list[Term]:
            if len(arguments) != ("parameter" in options) or not all(
                isinstance(own, Real) for own in arguments
            ):
                raise InputError(f"{formula.__name__} takes one number, {options['parameter']}")
            return [traced(*map(float, arguments))]

        def mean(tally: Any, *arguments: Any, **named: float) -> Measurement:
            if named:
                arguments += tuple(
                    value if key == options.get("parameter") else key for key, value in named.items()
                )
            return mean_of_term(tally, needs(*arguments)[0], undefined_when)

        mean.__doc__ = formula.__doc__
        return Metric(mean, direction, bounds, needs=needs, is_mean=True, **options)

    return declared


def mean_of_term(tally: Any, term: Term, undefined_when: str | None) -> Measurement:
    total = tally._sums[term.name]
    mean = ratio(total, tally._sums.weight, NO_ROWS)
    if undefined_when is None:
        return mean
    return undefined_where(np.logical_not(np.isfinite(total)), f"{undefined_when}, or {_OVERFLOW}", mean)


class OwnName(str):
    """The name of a user's metric. It leads back to that metric, even if one of ours has the same name."""

    metric: Metric

    def __new__(cls, name: str, metric: Metric) -> "OwnName":
        named = super().__new__(cls, name)
        named.metric = metric
        return named

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self.metric, "name")


def builtin_name(name: str) -> str:
    """Return the name of one of our metrics, and "" for a user's, which gets no special treatment."""
    return "" if isinstance(name, OwnName) else name


class NamedMetric(NamedTuple):
    """A metric as a user names it, such as "f1" or "fbeta(2)"."""

    name: str
    metric: Metric
    arguments: tuple[float, ...]

    @property
    def is_own(self) -> bool:
        return isinstance(self.name, OwnName)

    @property
    def identity(self) -> str:
        """It tells apart two of a user's metrics that share a name."""
        return repr(self.metric) if self.is_own else self.name

    def state(self) -> Any:
        return self.metric.state() if self.is_own else self.name


def terms_of(metrics: Iterable[NamedMetric]) -> tuple[Term, ...]:
    return with_weight(term for _, metric, arguments in metrics for term in metric.needs(*arguments))


def find_metrics(metrics: Any) -> list[NamedMetric] | None:
    """Return each of one metric or several once, or None for None."""
    if metrics is None:
        return None
    given = list(metrics) if isinstance(metrics, Iterable) and not isinstance(metrics, str) else [metrics]
    if not given:
        raise InputError("metrics is empty; leave it out for the defaults")
    found: dict[str, NamedMetric] = {}
    for named in map(find_metric, given):
        if found.setdefault(named.name, named).identity != named.identity:
            raise InputError(f"two different metrics are named {named.name!r}; give one another name")
    return list(found.values())


def find_metric(name: Any) -> NamedMetric:
    """Takes a user's own metric, or one of the usual names in any case. The result then has our name."""
    if isinstance(own := name.name if isinstance(name, Metric) else name, OwnName):
        return NamedMetric(own, own.metric, ())
    if callable(name):
        raise InputError("a function becomes a metric through gpueval.row_metric or gpueval.count_metric")
    match = re.fullmatch(r"([\w\s-]+)(?:\((.*)\))?", name.strip()) if isinstance(name, str) else None
    if match is None or (found := METRICS.get(match[1]) or METRICS.get(own_name(match[1].strip()))) is None:
        near = difflib.get_close_matches(str(name).lower(), [*METRICS, *ALIASES], cutoff=0.5)
        hint = f"did you mean {' or '.join(near)}?" if near else f"the metrics are {', '.join(METRICS)}"
        raise InputError(f"there is no metric {name!r}; {hint}")
    if found.parameter is None:
        if match[2] is not None:
            raise InputError(f"{found.name} takes no parameter, so {name!r} is not a metric")
        return NamedMetric(found.name, found, ())
    try:
        argument = float(match[2] or "")
    except ValueError:
        raise InputError(
            f"{found.name} needs a number for {found.parameter}, as in '{found.name}(0.5)'"
        ) from None
    found.needs(argument)  # refuses a value out of range before any row is read
    return NamedMetric(f"{found.name}({match[2]})", found, (argument,))


def warn_if_always_met(name: str, bound: float, is_floor: bool) -> None:
    """A bound past the end of a metric's range is most often a percentage."""
    low, high = find_metric(name).metric.bounds
    if math.isfinite(bound) and (bound < low if is_floor else bound > high):
        hint = f"; {bound:g}% is {bound / 100:g}" if abs(bound) <= 100 else ""
        warn_caller(
            f"{name} at {'least' if is_floor else 'most'} {bound:g} always holds, since it lies between "
            f"{low:g} and {high:g}{hint}",
            UserWarning,
        )

"""The one list of metrics. Declaring a `Metric` in a tally's class body registers it."""

import difflib
import math
import re
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

from gpueval.exceptions import InputError, UndefinedMetricWarning, warn_caller
from gpueval.tallies.aliases import ALIASES, own_name
from gpueval.tallies.elementwise import Outcome, explained_where, undefined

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
        formula: Callable[..., Outcome],
        direction: Direction,
        bounds: Range,
        *,
        percent: bool = False,
        parameter: str | None = None,
        of_positive: bool = False,
    ) -> None:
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
        if self.parameter is None:
            return self._read(tally)
        return lambda *arguments, **options: self._read(tally, *arguments, **options)

    def merit(self, value: Any) -> Any:
        """The higher the better; NaN if no value is better than another."""
        if self.direction == "nearest zero":
            return -abs(value)
        return value * {"higher": 1, "lower": -1, "none": math.nan}[self.direction]

    def measure(self, tally: Any, *arguments: float, **options: float) -> Outcome:
        value, reason = self.formula(tally, *arguments, **options)
        if isinstance(value, np.ndarray):
            unexplained = np.isnan(value) & np.equal(reason, None)  # type: ignore[call-overload]
            return explained_where(unexplained, _OVERFLOW, Outcome(value.clip(*self.bounds), reason))
        if math.isnan(value):
            return undefined(reason or _OVERFLOW)
        low, high = self.bounds
        return Outcome(float(min(max(value, low), high)), reason)  # rounding may overshoot by a last bit

    def _read(self, tally: Any, *arguments: float, **options: float) -> float:
        value, reason = self.measure(tally, *arguments, **options)
        if reason is not None:
            verdict = " is undefined (NaN)" if math.isnan(value) else ""
            warn_caller(f"{self.name}{verdict}: {reason}", UndefinedMetricWarning)
        return value


def metric(direction: Direction, bounds: Range, **options: Any) -> Callable[[Callable[..., Outcome]], Metric]:
    return lambda formula: Metric(formula, direction, bounds, **options)


class NamedMetric(NamedTuple):
    """A metric as a user names it, such as "f1" or "fbeta(2)"."""

    name: str
    metric: Metric
    arguments: tuple[float, ...]


def find_metric(name: str) -> NamedMetric:
    """Takes the usual names too, in any case. The result has our name."""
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
        return NamedMetric(f"{found.name}({match[2]})", found, (float(match[2] or ""),))
    except ValueError:
        raise InputError(
            f"{found.name} needs a number for {found.parameter}, as in '{found.name}(0.5)'"
        ) from None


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

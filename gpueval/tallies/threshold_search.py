"""The search for the best threshold: what a caller's objective and constraints mean, and which one won."""

import math
import sys
from collections.abc import Callable, Mapping
from functools import lru_cache
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from gpueval.exceptions import InputError
from gpueval.formulas.count_ratios import Counts
from gpueval.formulas.expressions import Expression
from gpueval.formulas.programs import Candidate, Program, best_index
from gpueval.formulas.quotients import Quotients
from gpueval.formulas.registry import Metric, builtin_name, find_metric, warn_if_always_met
from gpueval.tallies.confusion import Confusion, TracedConfusion
from gpueval.tallies.cutoff import Cutoff
from gpueval.tallies.own_metrics import OwnMetric
from gpueval.tallies.tally import ROUNDING_SLACK, unit_scale

COST = "cost"
COST_NAMES = Counts("tp_cost", "fp_cost", "fn_cost", "tn_cost")


class RowCosts(NamedTuple):
    """For a ranking whose rows carry the change in cost that flagging them makes."""

    of_flagging_nobody: float
    magnitude: float  # Σ |change|
    total_at: Callable[[float], float]  # summed afresh, since adding the changes to the first would cancel


class _Constraint(NamedTuple):
    name: str
    is_floor: bool
    bound: float

    def __str__(self) -> str:
        return f"{self.name} at {'least' if self.is_floor else 'most'} {self.bound:g}"


def goal_name(name: Any) -> str:
    """Our name for an objective, or for what a constraint bounds."""
    return (
        COST
        if isinstance(name, str) and is_cost(builtin_name(name).strip().lower())
        else find_metric(name).name
    )


def is_cost(name: Any) -> bool:
    """A user's own metric may be named "cost" too."""
    return isinstance(name, str) and builtin_name(name) == COST


def objective_of(given: Any) -> Any:
    """Return a plain function as it is, and otherwise the name of the metric."""
    return given if callable(given) and not isinstance(given, Metric) else goal_name(given)


class ThresholdSearch:
    """A search's options, checked before any row is read."""

    def __init__(self, objective: Any, at_least: Any, at_most: Any, costs: Counts) -> None:
        """A cost of None is given per row."""
        objective = objective_of(objective)
        self._objective, self._costs = objective, costs
        self._constraints = [*_constraints(at_least, "at_least"), *_constraints(at_most, "at_most")]
        names = [one.name for one in self._constraints] + ([] if callable(objective) else [objective])
        for name in names:
            if not is_cost(name):
                _traced_metric(name, 1.0)
        for name, is_floor, bound in self._constraints:
            if not is_cost(name):
                warn_if_always_met(name, bound, is_floor)
        if (
            not callable(objective)
            and not is_cost(objective)
            and find_metric(objective).metric.direction == "none"
        ):
            raise InputError(
                f"no value of {objective} is better than another; constrain it, or pass a function"
            )
        for name, cost in zip(COST_NAMES, costs):
            if cost is not None and not (isinstance(cost, Real) and _fits_float(cost)):
                raise InputError(
                    f"{name} must be a finite number (or, in best_threshold, one per row), not {cost!r}"
                )
        has_costs, uses_costs = any(cost != 0 for cost in costs), any(map(is_cost, names))
        if has_costs and not uses_costs:
            raise InputError('costs are given, but "cost" is neither the objective nor constrained')
        if uses_costs and not has_costs:
            raise InputError(f'"cost" needs at least one of {", ".join(COST_NAMES)} to be other than 0')
        if callable(objective) and None in costs:
            raise InputError("a function cannot be the objective when costs are given per row")

    def best(self, sweep: Any, row_costs: RowCosts | None = None) -> Cutoff:
        ranking = sweep._ranking
        if not ranking.positives + ranking.negatives:
            raise InputError("there is no threshold to choose, since no rows count")
        program = self._program(ranking.positives + ranking.negatives, row_costs)
        winner = (
            self._by_function(sweep, program) if callable(self._objective) else _by_kernel(sweep, program)
        )
        if winner is None:
            names = " or ".join(
                [
                    str(getattr(self._objective, "__name__", self._objective)),
                    *(one.name for one in self._constraints),
                ]
            )
            raise InputError(f"{names} is undefined at every threshold{_why(sweep)}")
        count = type(ranking.positives)
        confusion = sweep._confusion(count(winner.tp), count(winner.fp))

        def value_of(name: str) -> float:
            if not is_cost(name):
                named = find_metric(name)
                return float(named.metric.measure(confusion, *named.arguments).value)
            if row_costs:
                return row_costs.total_at(winner.threshold)
            counts = confusion.tp, confusion.fp, confusion.fn, confusion.tn
            return math.fsum(float(cost) * rows for cost, rows in zip(self._costs, counts))

        if winner.shortfall:
            reached = ", ".join(f"{one.name} {value_of(one.name):.6g}" for one in self._constraints)
            raise InputError(
                f"no threshold has {' and '.join(map(str, self._constraints))}; "
                f"the closest, {winner.threshold:.6g}, has {reached}"
            )
        value = winner.merit if callable(self._objective) else value_of(self._objective)
        return Cutoff(winner.threshold, value, confusion)

    def _program(self, weight: float, row_costs: RowCosts | None) -> Program:
        if row_costs:
            change, cost_scale = Expression.input("cost_change"), row_costs.magnitude
            cost = change + row_costs.of_flagging_nobody
        else:
            cost_scale = weight * max(abs(float(one)) for one in self._costs)
            charges = [count * float(price) for count, price in zip(_COUNTS, self._costs) if price]
            cost = change = sum(charges[1:], charges[0]) if charges else Expression.of(0)
        if not math.isfinite(cost_scale):
            raise InputError("the costs are too large: their sums overflow float64")
        # Whole counts need no scale, and it would cost instructions.
        scale = 1.0 if isinstance(weight, int) else unit_scale(weight)

        def value(name: str) -> Any:
            return cost if is_cost(name) else _traced_metric(name, scale)

        def slack(name: str, bound: float) -> float:
            """So that rounding does not decide a bound that is met exactly. It spares a range's ends."""
            if is_cost(name):
                return (
                    ROUNDING_SLACK * (cost_scale if row_costs else abs(bound)) if math.isfinite(bound) else 0
                )
            is_exact = isinstance(weight, int) or bound in find_metric(name).metric.bounds
            return 0 if is_exact or math.isinf(bound) else ROUNDING_SLACK * abs(bound)

        shortfall: Any = 0
        for index, (name, is_floor, bound) in enumerate(self._constraints):
            limit = bound - slack(name, bound) if is_floor else bound + slack(name, bound)
            missed = np.maximum(limit - value(name) if is_floor else value(name) - limit, 0)
            missed = missed / (abs(bound) or 1.0) if is_cost(name) and math.isfinite(bound) else missed
            shortfall = missed + shortfall if index else missed
        if callable(self._objective):
            return Program.compiled(shortfall, 0, 1.0)
        if is_cost(self._objective):
            return Program.compiled(shortfall, -change, cost_scale)
        metric, merit_scale = find_metric(self._objective).metric, 1.0
        if isinstance(metric, OwnMetric):
            sizes = abs(metric(*(np.eye(4) * 0.8 + 0.05) * weight))  # with most rows in each cell in turn
            merit_scale = float(np.max(sizes, where=sizes < math.inf, initial=0))
        return Program.compiled(shortfall, metric.merit(value(self._objective)), merit_scale)

    def _by_function(self, sweep: Any, program: Program) -> Candidate | None:
        counts = Counts(*(values.astype(float) for values in sweep._curve_points()[0]))
        shortfalls = np.broadcast_to(program.rate(*counts)[0], counts.tp.shape)
        with np.errstate(divide="ignore", invalid="ignore"):  # flagging nobody is 0 / 0 for many a formula
            merits = np.asarray(self._objective(*(values.copy() for values in counts)))
        if merits.shape != counts.tp.shape or merits.dtype.kind not in "biuf":
            raise InputError(
                f"the objective must return a number for each of the {len(counts.tp):,} thresholds, "
                f"but gave {merits.dtype} of shape {merits.shape}"
            )
        if (at := best_index(shortfalls, merits.astype(float))) is None:
            return None
        threshold = sweep.thresholds.item(at - 1) if at else math.inf
        return Candidate(shortfalls[at], float(merits[at]), threshold, counts.tp[at], counts.fp[at])


_COUNTS = Counts._make(map(Expression.input, Counts._fields))


def _by_kernel(sweep: Any, program: Program) -> Candidate | None:
    nobody = Candidate(*program.rate(*map(np.float64, sweep._counts(0, 0))), math.inf, 0, 0)
    candidates = [one for one in (nobody, sweep._ranking.search(program)) if one is not None]
    at = best_index(*np.array([one[:2] for one in candidates]).T)
    return None if at is None else candidates[at]


def _why(sweep: Any) -> str:
    ranking = sweep._ranking
    return "" if ranking.positives and ranking.negatives else f", since {sweep._lacking_class()}"


def _traced_metric(name: Any, scale: float) -> Expression:
    _, metric, arguments = find_metric(name)
    if metric.tally is not Confusion:
        raise InputError(f"{name} does not depend on a threshold")
    return _traced(metric, arguments, scale)


@lru_cache(256)
def _traced(metric: Metric, arguments: tuple[float, ...], scale: float) -> Expression:
    if isinstance(metric, OwnMetric):  # it is taken as written, and infinity is as undefined as NaN
        return Expression.of(metric.expression + metric.expression * 0)
    counts = _COUNTS if scale == 1 else Counts._make(count * scale for count in _COUNTS)
    return Quotients.of(metric.formula(TracedConfusion(counts), *arguments).value).value


def _constraints(bounds: Any, option: str) -> list[_Constraint]:
    if bounds is None:
        return []
    if not isinstance(bounds, Mapping):
        raise InputError(f'{option} must map metrics to numbers, as in {{"precision": 0.9}}, not {bounds!r}')
    for name, bound in bounds.items():
        if not isinstance(bound, Real) or math.isnan(bound):
            raise InputError(f"{option} needs a number for {name}, not {bound!r}")
    return [
        _Constraint(goal_name(name), option == "at_least", float(bound)) for name, bound in bounds.items()
    ]


def _fits_float(number: Any) -> bool:
    return bool(abs(number) <= sys.float_info.max)  # math.isfinite raises on a vast integer

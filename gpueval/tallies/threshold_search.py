"""The search for the best threshold: it checks the objective and the constraints, and picks the winner."""

import math
import operator
import reprlib
import sys
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from numbers import Real
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from gpueval.exceptions import InputError
from gpueval.formulas.count_ratios import Counts
from gpueval.formulas.expressions import Expression, Operand, parameters_of
from gpueval.formulas.programs import Candidate, Candidates, Program, best_index
from gpueval.formulas.quotients import Quotients
from gpueval.formulas.registry import (
    COST,
    Metric,
    MetricLike,
    Objective,
    builtin_name,
    find_metric,
    is_cost,
    warn_if_always_met,
)
from gpueval.lazy import cached_property
from gpueval.tallies.confusion import Confusion, TracedConfusion
from gpueval.tallies.cutoff import Cutoff, CutoffSeries, confusions_of
from gpueval.tallies.operating_points import COUNTS
from gpueval.tallies.own_metrics import OwnMetric
from gpueval.tallies.ranking import Ranking, SegmentScalars
from gpueval.tallies.tally import ROUNDING_SLACK, unit_scale
from gpueval.type_names import ArrayLike, Values
from gpueval.wording import Message, Option

COST_NAMES = Counts("tp_cost", "fp_cost", "fn_cost", "tn_cost")
_NO_ROWS = "there is no threshold to choose, since no rows count"

# `at_least` or `at_most`. A key is a `MetricLike`, but declaring that would reject a dict[str, float].
Bounds: TypeAlias = Mapping[Any, float]
CountFunction: TypeAlias = Callable[..., ArrayLike]


class SweepLike(Protocol):
    """What the search and the thinning of curves use of a `Sweep`, whose module imports them."""

    @property
    def _whole_ranking(self) -> Ranking: ...

    @property
    def thresholds(self) -> np.ndarray: ...

    def _confusion(self, tp: float, fp: float) -> Confusion: ...

    def _curve_points(self) -> tuple[Counts[np.ndarray], np.ndarray]: ...


_NEVER_HELPED_BY_A_FALSE_POSITIVE = (
    "f1",
    "fbeta",
    "jaccard",
    "youden",
    "accuracy",
    "balanced_accuracy",
    "precision",
)


class RowCosts(NamedTuple):
    """Costs that differ by row. Each row of the ranking carries the change in cost that flagging it makes."""

    of_flagging_nobody: float
    magnitude: float  # Σ |change|
    # The total at a threshold. It is summed afresh, since adding the changes to the first field would cancel.
    total_at: Callable[[float], float]


class _Constraint(NamedTuple):
    name: str
    is_floor: bool
    bound: float

    def __str__(self) -> str:
        return f"{self.name} at {'least' if self.is_floor else 'most'} {self.bound:g}"


def goal_name(name: MetricLike) -> str:
    """Return the registry's name for a metric that is optimised or bounded, or else "cost"."""
    if isinstance(name, str) and is_cost(builtin_name(name).strip().lower()):
        return COST
    return find_metric(name).name


def objective_of(given: Objective) -> str | CountFunction:
    """Return a plain function as it is, and otherwise the name of the metric."""
    return given if callable(given) and not isinstance(given, Metric) else goal_name(given)


class ThresholdSearch:
    """The options of a search, checked before any row is read. A cost is None if it is given per row."""

    def __init__(
        self,
        objective: Objective,
        at_least: Bounds | None,
        at_most: Bounds | None,
        costs: Counts[float | None],
    ) -> None:
        self.objective = objective_of(objective)
        self._constraints = [*_constraints(at_least, "at_least"), *_constraints(at_most, "at_most")]
        self._costs = costs
        names = [constraint.name for constraint in self._constraints]
        if not callable(self.objective):
            names.append(self.objective)
        self._check_metrics(names)
        self._check_costs(uses_costs=any(map(is_cost, names)))

    @property
    def objective_name(self) -> str:
        return str(getattr(self.objective, "__name__", self.objective))

    def merit(self, values: np.ndarray) -> np.ndarray:
        """Return values of the objective on a scale where higher is better."""
        if callable(self.objective):
            return values
        return -values if is_cost(self.objective) else find_metric(self.objective).metric.merit(values)

    @property
    def needs_every_step(self) -> bool:
        """Whether the best threshold might be a score that only negative rows have."""
        if self._constraints or callable(self.objective):
            return True
        if is_cost(self.objective):
            _, fp_cost, _, tn_cost = self._costs
            return fp_cost is None or tn_cost is None or fp_cost < tn_cost
        return builtin_name(self.objective).partition("(")[0] not in _NEVER_HELPED_BY_A_FALSE_POSITIVE

    def _check_metrics(self, names: list[str]) -> None:
        for name in names:
            if not is_cost(name):
                _traced_metric(name, 1.0)  # refuses a metric that does not depend on a threshold
        for name, is_floor, bound in self._constraints:
            if not is_cost(name):
                warn_if_always_met(name, bound, is_floor)
        objective = self.objective
        if callable(objective) or is_cost(objective):
            return
        if find_metric(objective).metric.direction == "none":
            raise InputError(
                f"no value of {objective} is better than another; constrain it, or pass a function",
                option="objective",
            )

    def _check_costs(self, uses_costs: bool) -> None:
        for name, cost in zip(COST_NAMES, self._costs):
            if cost is not None and not _is_finite_number(cost):
                raise InputError(
                    Option(name),
                    " must be a finite number (only gpueval.best_threshold takes one per row), not "
                    f"{reprlib.repr(cost)}",
                )
        has_costs = any(cost != 0 for cost in self._costs)
        if has_costs and not uses_costs:
            raise InputError(
                'costs are given, but "cost" is neither the objective nor constrained', option="objective"
            )
        if uses_costs and not has_costs:
            raise InputError(
                '"cost" needs at least one of ', listed_options(COST_NAMES), " to be other than 0"
            )
        if callable(self.objective) and None in self._costs:
            raise InputError(
                "a function cannot be the objective when costs are given per row", option="objective"
            )

    @cached_property
    def _prices(self) -> list[float]:
        """The four costs, for a search where none is given per row."""
        return [float(cost or 0) for cost in self._costs]

    def best(self, sweep: SweepLike, row_costs: RowCosts | None = None) -> Cutoff:
        """Return the best threshold, or raise an `InputError` that says why there is none."""
        if isinstance(found := self.find(sweep, row_costs), str):
            raise InputError(found)
        return found

    def find(self, sweep: SweepLike, row_costs: RowCosts | None = None) -> Cutoff | str:
        """Return the best threshold, or the reason why there is none."""
        ranking, objective = sweep._whole_ranking, self.objective
        weight = ranking.positives + ranking.negatives
        if not weight:
            return _NO_ROWS
        program = self._program(weight, row_costs)
        winner = (
            _by_function(sweep, program, objective) if callable(objective) else _by_kernel(sweep, program)
        )
        if winner is None:
            return self._why_undefined(ranking.positives, ranking.negatives)
        as_count = type(ranking.positives)  # int, unless the rows are weighted
        confusion = sweep._confusion(as_count(winner.tp), as_count(winner.fp))

        def value_of(name: str) -> float:
            if not is_cost(name):
                return float(_measured(name, confusion))
            if row_costs:
                return row_costs.total_at(winner.threshold)
            return self._total_cost([confusion.tp, confusion.fp, confusion.fn, confusion.tn])

        if winner.shortfall:
            return self._why_unmet(winner.threshold, [value_of(name) for name, _, _ in self._constraints])
        value = winner.merit if callable(objective) else value_of(objective)
        return Cutoff(winner.threshold, value, confusion)

    def find_by_segment(self, ranking: SegmentScalars, weight: float) -> CutoffSeries:
        """Do what `find` does, in every segment at once. `weight` is that of all rows.

        The objective must not be a plain function, and no cost may be given per row.
        """
        assert not callable(self.objective)
        program, positives, negatives = self._program(weight, None), ranking.positives, ranking.negatives
        steps, zeros = ranking.search(program), np.zeros(len(positives))
        shortfalls, merits, _ = np.broadcast_arrays(*program.rate(zeros, zeros, positives, negatives), zeros)
        shortfalls = np.where(np.isnan(merits), np.nan, shortfalls)
        none_flagged = Candidates(shortfalls, merits, np.full(len(zeros), math.inf, object), zeros, zeros)
        shortfalls, _, thresholds, tp, fp = none_flagged.or_better(steps)
        counts = np.array([tp, fp, positives - tp, negatives - fp]).astype(type(weight))
        confusions = confusions_of(counts)

        def values_of(name: str) -> np.ndarray:
            if is_cost(name):
                return np.array(list(map(self._total_cost, counts.T.tolist())))
            with np.errstate(all="ignore"):
                return np.array(_measured(name, confusions), float)

        series = CutoffSeries(thresholds, values_of(self.objective), counts, np.full(len(zeros), None))
        lacking = np.flatnonzero((shortfalls != 0) | (positives + negatives == 0))
        reached = [values_of(name).tolist() for name, _, _ in self._constraints] if len(lacking) else []
        for at in lacking.tolist():
            if not positives[at] + negatives[at]:
                series.put(at, _NO_ROWS)
            elif math.isnan(shortfalls[at]):
                series.put(at, self._why_undefined(positives[at], negatives[at]))
            else:
                series.put(at, self._why_unmet(thresholds[at], [values[at] for values in reached]))
        return series

    def _total_cost(self, counts: Iterable[float]) -> float:
        return math.fsum(map(operator.mul, self._prices, counts))

    def _why_undefined(self, positives: float, negatives: float) -> str:
        names = [self.objective_name, *(constraint.name for constraint in self._constraints)]
        lacking = "negative" if positives else "positive"
        why = "" if positives and negatives else f", since no row is {lacking}"
        return f"{' or '.join(names)} is undefined at every threshold{why}"

    @cached_property
    def _bounds(self) -> str:
        return " and ".join(map(str, self._constraints))

    def _why_unmet(self, closest: float, values: list[float]) -> str:
        reached = ", ".join(f"{name} {value:.6g}" for (name, _, _), value in zip(self._constraints, values))
        return f"no threshold has {self._bounds}; the closest, {closest:.6g}, has {reached}"

    def _program(self, weight: float, row_costs: RowCosts | None) -> Program:
        """Compile the shortfall and the merit of a threshold, for rows of this total weight."""
        if row_costs:
            cost_scale = row_costs.magnitude
            change = Expression.input("cost_change")
            cost = change + row_costs.of_flagging_nobody
        else:
            cost_scale = weight * max(map(abs, self._prices))
            charges = [count * price for count, price in zip(COUNTS, self._prices) if price]
            cost = change = sum(charges[1:], charges[0]) if charges else Expression.of(0)
        if not math.isfinite(cost_scale):
            raise InputError("the costs are too large: their sums overflow float64")
        # Whole counts need no scale, and it would cost instructions.
        scale = 1.0 if isinstance(weight, int) else unit_scale(weight)

        def value(name: str) -> Expression:
            return cost if is_cost(name) else _traced_metric(name, scale)

        def slack(name: str, bound: float) -> float:
            """Return the tolerance that keeps rounding from deciding a bound that is met exactly.

            A bound at an end of the metric's range gets none.
            """
            if math.isinf(bound):
                return 0
            if is_cost(name):
                return ROUNDING_SLACK * (cost_scale if row_costs else abs(bound))
            is_exact = isinstance(weight, int) or bound in find_metric(name).metric.bounds
            return 0 if is_exact else ROUNDING_SLACK * abs(bound)

        shortfall: Operand = 0
        for index, (name, is_floor, bound) in enumerate(self._constraints):
            limit = bound - slack(name, bound) if is_floor else bound + slack(name, bound)
            missed = np.maximum(limit - value(name) if is_floor else value(name) - limit, 0)
            if is_cost(name) and math.isfinite(bound):  # relative, so that it can be added to those of shares
                missed = missed / (abs(bound) or 1.0)
            shortfall = missed + shortfall if index else missed
        if callable(self.objective):
            return Program.compiled(shortfall, 0, 1.0)
        if is_cost(self.objective):
            return Program.compiled(shortfall, -change, cost_scale)
        metric, merit_scale = find_metric(self.objective).metric, 1.0
        if isinstance(metric, OwnMetric):
            sizes = abs(metric(*(np.eye(4) * 0.8 + 0.05) * weight))  # with most rows in each cell in turn
            merit_scale = float(np.max(sizes, where=sizes < math.inf, initial=0))
        return Program.compiled(shortfall, metric.merit(value(self.objective)), merit_scale)


def _by_kernel(sweep: SweepLike, program: Program) -> Candidate | None:
    """Let the back end rate every step, and set its winner against flagging nobody."""
    ranking = sweep._whole_ranking
    none_flagged = map(np.float64, (0, 0, ranking.positives, ranking.negatives))
    candidates = [Candidate(*program.rate(*none_flagged), math.inf, 0, 0)]
    if (best_step := ranking.search(program)) is not None:
        candidates.append(best_step)
    shortfalls, merits = np.array([(candidate.shortfall, candidate.merit) for candidate in candidates]).T
    at = best_index(shortfalls, merits)
    return None if at is None else candidates[at]


def _by_function(sweep: SweepLike, program: Program, objective: CountFunction) -> Candidate | None:
    """Call a plain function on the host, with the counts at every threshold. The program gives shortfalls."""
    counts = Counts(*(values.astype(float) for values in sweep._curve_points()[0]))
    shortfalls = np.broadcast_to(program.rate(*counts)[0], counts.tp.shape)
    names = parameters_of(objective, Counts._fields).values()
    with np.errstate(divide="ignore", invalid="ignore"):  # flagging nobody is 0 / 0 in many formulas
        merits = np.asarray(objective(*(getattr(counts, name).copy() for name in names)))
    if merits.shape != counts.tp.shape or merits.dtype.kind not in "biuf":
        raise InputError(
            f"the objective must return a number for each of the {len(counts.tp):,} thresholds, "
            f"but gave {merits.dtype} of shape {merits.shape}",
            option="objective",
        )
    if (at := best_index(shortfalls, merits.astype(float))) is None:
        return None
    threshold = sweep.thresholds.item(at - 1) if at else math.inf
    return Candidate(shortfalls[at], float(merits[at]), threshold, counts.tp[at], counts.fp[at])


def _measured(name: str, confusion: Confusion) -> Values:
    _, metric, arguments = find_metric(name)
    value: Values = metric.measure(confusion, *arguments).value
    return value


def _traced_metric(name: str, scale: float) -> Expression:
    """Return a metric as an expression of the four counts. A built-in one multiplies them by `scale`."""
    _, metric, arguments = find_metric(name)
    if metric.tally is not Confusion:
        raise InputError(f"{name} does not depend on a threshold")
    return _traced(metric, arguments, scale)


@lru_cache(256)
def _traced(metric: Metric, arguments: tuple[float, ...], scale: float) -> Expression:
    if isinstance(metric, OwnMetric):  # it is taken as written; x + x * 0 turns an infinite x into NaN
        return Expression.of(metric.expression + metric.expression * 0)
    counts = COUNTS if scale == 1 else Counts(*(count * scale for count in COUNTS))
    return Quotients.of(metric.formula(TracedConfusion(counts), *arguments).value).value


def _constraints(bounds: Bounds | None, option: str) -> list[_Constraint]:
    if bounds is None:
        return []
    if not isinstance(bounds, Mapping):
        raise InputError(
            Option(option), f' must map metrics to numbers, as in {{"precision": 0.9}}, not {bounds!r}'
        )
    for name, bound in bounds.items():
        if not isinstance(bound, Real) or math.isnan(bound):
            raise InputError(Option(option), f" needs a number for {name}, not {bound!r}")
    return [
        _Constraint(goal_name(name), option == "at_least", float(bound)) for name, bound in bounds.items()
    ]


def listed_options(names: Iterable[str]) -> Message:
    """Return the options' names with commas between them, as a part of a message."""
    parts: list[str | Option] = []
    for name in names:
        parts += [", ", Option(name)]
    return Message(*parts[1:])


def _is_finite_number(number: float) -> bool:
    # math.isfinite raises on a vast integer.
    return isinstance(number, Real) and bool(abs(number) <= sys.float_info.max)

"""Checks the options `tp_cost`, `fp_cost`, `fn_cost` and `tn_cost`, which define the metric `cost`."""

import sys
from typing import Any

from gpueval.columns.column import Column
from gpueval.compute.best_threshold import number_or_column
from gpueval.exceptions import InputError
from gpueval.formulas.count_ratios import Counts
from gpueval.formulas.registry import NamedMetric
from gpueval.tallies.costs import COST_BY_ROW, cost_of_counts
from gpueval.tallies.threshold_search import COST_NAMES, listed_options
from gpueval.wording import Option

NO_COSTS = Counts(0, 0, 0, 0)
CostsByRow = Counts[float | Column]  # at least one of them is a column


def priced(
    metrics: list[NamedMetric] | None, given: Counts
) -> tuple[list[NamedMetric] | None, CostsByRow | None]:
    """Return the metrics with these costs in the formula of `cost`, and the costs if any differs by row."""
    is_asked_for = COST_BY_ROW in (metrics or [])
    costs: Counts = Counts(*map(_checked, COST_NAMES, given))
    has_costs = any(isinstance(cost, Column) or cost != 0 for cost in costs)
    if has_costs and not is_asked_for:
        raise InputError('costs are given, but the metric "cost" is not asked for', option="metrics")
    if is_asked_for and not has_costs:
        raise InputError('"cost" needs at least one of ', listed_options(COST_NAMES), " to be other than 0")
    if any(isinstance(cost, Column) for cost in costs):
        return metrics, costs
    if metrics and has_costs:
        metrics = [cost_of_counts(costs) if named == COST_BY_ROW else named for named in metrics]
    return metrics, None


def _checked(name: str, cost: Any) -> float | Column:
    if isinstance(cost := number_or_column(name, cost), Column):
        return cost
    if not abs(cost) <= sys.float_info.max:
        raise InputError(Option(name), f" must be a finite number, not {cost!r:.40}")
    return float(cost)

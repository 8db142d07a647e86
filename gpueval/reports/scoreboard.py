"""Every value of a report as arrays, and which are best."""

from typing import Any, NamedTuple

import numpy as np

from gpueval.columns.segment_columns import Groups
from gpueval.formulas.elementwise import Measurement
from gpueval.formulas.registry import find_metric
from gpueval.lazy import cached_property
from gpueval.tallies.tally import ROUNDING_SLACK, Origin


def reaches(values: Any, bound: Any) -> Any:
    """`values >= bound`, unless only the rounding of sums says otherwise."""
    return values >= bound - ROUNDING_SLACK * abs(np.nan_to_num(bound, posinf=0, neginf=0))


class Intervals(NamedTuple):
    lower: np.ndarray
    upper: np.ndarray
    method: str


class MetricSeries(NamedTuple):
    """One model's values of one metric, by place: all rows, then each segment."""

    values: np.ndarray
    reasons: np.ndarray
    intervals: Intervals | None = None

    @classmethod
    def of(cls, outcomes: list[Measurement]) -> "MetricSeries":
        values = np.concatenate([np.atleast_1d(outcome.value) for outcome in outcomes], dtype=float)
        reasons = np.empty(len(values), object)
        reasons[0], reasons[1:] = outcomes[0].reason, outcomes[-1].reason
        return cls(values, reasons)

    def listed(self, places: int) -> list[list[Any]]:
        """The values, reasons, lower and upper ends, and methods of the first places."""
        lower, upper, method = self.intervals or (None, None, None)
        columns = self.values, self.reasons, lower, upper, np.array(method, object)
        return [np.broadcast_to(column, len(self.values))[:places].tolist() for column in columns]  # type: ignore[arg-type]


class Scoreboard:
    def __init__(
        self, series: dict[str, dict[str, MetricSeries]], groups: Groups | None, origin: Origin
    ) -> None:
        self.series, self.groups, self.origin = series, groups, origin  # by model, then by metric
        self.metrics = list(dict.fromkeys(metric for of_model in series.values() for metric in of_model))
        self.columns = [] if groups is None else list(groups.values)
        self.rows = np.array([origin.rows]) if groups is None else np.r_[origin.rows, groups.rows]
        self._leaders: dict[str, dict[str, np.ndarray]] = {}

    def leaders(self, metric: str) -> dict[str, np.ndarray]:
        """For each model that has the metric, the places where no other is better."""
        if metric not in self._leaders:
            values = {model: own[metric].values for model, own in self.series.items() if metric in own}
            merits = find_metric(metric).metric.merit(np.array(list(values.values())))
            self._leaders[metric] = dict(zip(values, reaches(merits, np.fmax.reduce(merits))))
        return self._leaders[metric]

    @property
    def ranking_metric(self) -> str | None:
        """The first metric by which one model can be better than another."""
        return next((name for name in self.metrics if find_metric(name).metric.direction != "none"), None)

    def standings(self) -> list[str]:
        """The models by that metric on all rows, the best first. Those with no value come last."""
        metric = self.ranking_metric

        def shortfall(model: str) -> float:
            if metric is None or metric not in self.series[model]:
                return np.inf
            merit = find_metric(metric).metric.merit(self.series[model][metric].values[0])
            return np.inf if np.isnan(merit) else -merit

        return sorted(self.series, key=shortfall)

    def group_at(self, place: int) -> dict[str, Any] | None:
        if not place or self.groups is None:
            return None
        return {name: values[place - 1] for name, values in self.groups.values.items()}

    @cached_property
    def places(self) -> dict[tuple[Any, ...], int]:
        values = [] if self.groups is None else self.groups.values.values()
        return {group: place for place, group in enumerate(zip(*values), 1)}

"""Holds the values of a report as arrays, and finds the best models.

Each array has an element for each place. Place 0 is all rows, and the later places are the segments.
"""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from gpueval.columns.segment_columns import Groups
from gpueval.formulas.elementwise import Measurement
from gpueval.formulas.registry import NamedMetric, find_metric
from gpueval.lazy import cached_property
from gpueval.reports.records import Group
from gpueval.tallies.tally import ROUNDING_SLACK, Origin, Tally
from gpueval.type_names import Values


def reaches(values: Values, bound: Values) -> np.ndarray:
    """Return `values >= bound`, also where a value falls short by no more than the rounding of a sum."""
    return np.greater_equal(values, bound - ROUNDING_SLACK * abs(np.nan_to_num(bound, posinf=0, neginf=0)))


class Intervals(NamedTuple):
    lower: np.ndarray
    upper: np.ndarray
    method: str


class ListedSeries(NamedTuple):
    """A `MetricSeries` in Python's own types, as records hold them."""

    values: list[float]
    reasons: list[str | None]
    lower: list[float | None]
    upper: list[float | None]
    methods: list[str | None]


class MetricSeries(NamedTuple):
    """One model's values of one metric, by place, with the reason for each value that is undefined."""

    values: np.ndarray
    reasons: np.ndarray
    intervals: Intervals | None = None

    @classmethod
    def of(cls, measurements: list[Measurement]) -> "MetricSeries":
        """Join the measurement of all rows and, if there are segments, the measurement of those."""
        values = np.concatenate([np.atleast_1d(measured.value) for measured in measurements], dtype=float)
        reasons = np.empty(len(values), object)
        reasons[0], reasons[1:] = measurements[0].reason, measurements[-1].reason
        return cls(values, reasons)

    @classmethod
    def read(cls, named: NamedMetric, tally: Tally) -> "MetricSeries":
        """Read a metric from a tally that has a value for each place."""
        with np.errstate(over="ignore", invalid="ignore"):  # an overflow is reported as a reason
            value, reason = named.metric.measure(tally, *named.arguments)
        values = np.asarray(value)
        return cls(values, np.broadcast_to(np.array(reason, object), values.shape))

    @classmethod
    def interleaved(cls, by_class: list["MetricSeries"]) -> "MetricSeries":
        """Join the series of several classes into one that runs by place, and then by class."""

        def joined(arrays: list[np.ndarray]) -> np.ndarray:
            return np.stack(arrays, axis=1).ravel()

        intervals = None
        if each := [series.intervals for series in by_class if series.intervals]:
            lower, upper, methods = zip(*each)
            intervals = Intervals(joined(list(lower)), joined(list(upper)), methods[0])
        values, reasons = [series.values for series in by_class], [series.reasons for series in by_class]
        return cls(joined(values), joined(reasons), intervals)

    def spread(self, positions: np.ndarray, size: int, why_undefined: str) -> "MetricSeries":
        """Return a series of that size with these values at `positions`, and undefined ones elsewhere."""

        def moved(values: np.ndarray, fill: float | str) -> np.ndarray:
            result = np.full(size, fill, values.dtype)
            result[positions] = values
            return result

        intervals = self.intervals
        if intervals:
            intervals = intervals._replace(
                lower=moved(intervals.lower, np.nan), upper=moved(intervals.upper, np.nan)
            )
        return MetricSeries(moved(self.values, np.nan), moved(self.reasons, why_undefined), intervals)

    def listed(self, places: int) -> ListedSeries:
        """Return the first places as lists."""
        if self.intervals is None:
            lower = upper = method = np.array(None)
        else:
            lower, upper = self.intervals.lower, self.intervals.upper
            method = np.array(self.intervals.method, object)
        fields = self.values, self.reasons, lower, upper, method
        return ListedSeries(*(np.broadcast_to(field, len(self.values))[:places].tolist() for field in fields))


class Scoreboard:
    """The series of a report, by model and then by metric. A model may lack some of the metrics."""

    weights: np.ndarray | None = None  # of each segment's rows; an earlier pickle has none

    def __init__(
        self, series: dict[str, dict[str, MetricSeries]], groups: Groups | None, origin: Origin
    ) -> None:
        self.series, self.groups, self.origin = series, groups, origin
        self.metrics = list(dict.fromkeys(metric for of_model in series.values() for metric in of_model))
        self.columns = [] if groups is None else list(groups.values)
        self.rows = np.array([origin.rows]) if groups is None else np.r_[origin.rows, groups.rows]
        self._leaders: dict[str, dict[str, np.ndarray]] = {}

    def leaders(self, metric: str) -> dict[str, np.ndarray]:
        """Return, for each model that has the metric, a mask of the places where no other is better."""
        if metric not in self._leaders:
            values = {
                model: of_model[metric].values
                for model, of_model in self.series.items()
                if metric in of_model
            }
            merits = find_metric(metric).metric.merit(np.array(list(values.values())))
            self._leaders[metric] = dict(zip(values, reaches(merits, np.fmax.reduce(merits))))
        return self._leaders[metric]

    @property
    def ranking_metric(self) -> str | None:
        """The first metric by which one model can be better than another."""
        return next((name for name in self.metrics if find_metric(name).metric.direction != "none"), None)

    def standings(self) -> list[str]:
        """Return the models, best first by `ranking_metric` on all rows. Those with no value come last."""
        metric = self.ranking_metric

        def shortfall(model: str) -> float:
            if metric is None or metric not in self.series[model]:
                return np.inf
            merit = find_metric(metric).metric.merit(self.series[model][metric].values[0])
            return np.inf if np.isnan(merit) else -merit

        return sorted(self.series, key=shortfall)

    def group_at(self, place: int) -> Group:
        if not place or self.groups is None:
            return None
        return {name: values[place - 1] for name, values in self.groups.values.items()}

    @cached_property
    def places(self) -> dict[tuple[Hashable, ...], int]:
        """The place of each segment, by its values in the columns of `by`."""
        values = [] if self.groups is None else self.groups.values.values()
        return {group: place for place, group in enumerate(zip(*values), 1)}

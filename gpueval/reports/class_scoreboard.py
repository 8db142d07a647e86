"""Holds the values that the option `per_class` adds to a report."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpueval.lazy import cached_property
from gpueval.reports.scoreboard import MetricSeries, Scoreboard
from gpueval.tallies.tally import Origin
from gpueval.type_names import Label

_NO_SUCH_CLASS = "no row has this class or is predicted to"


class ClassSeries(NamedTuple):
    """One model's values per class. Each series runs by place, and within a place by class."""

    labels: Sequence[Label]
    series: dict[str, MetricSeries]

    def spread(
        self, places: np.ndarray, place_count: int, labels: Sequence[Label], why: str
    ) -> "ClassSeries":
        """Return the series with their places at `places` among that many, and with these labels."""
        if len(places) == place_count and (places == np.arange(place_count)).all() and labels == self.labels:
            return self
        column_of = {label: index for index, label in enumerate(labels)}
        positions = np.add.outer(places * len(labels), [column_of[label] for label in self.labels]).ravel()
        size = place_count * len(labels)
        return ClassSeries(
            labels, {name: series.spread(positions, size, why) for name, series in self.series.items()}
        )


class ClassScoreboard:
    """The values per class of all models. In its `board`, each class of each place counts as a place."""

    def __init__(self, by_model: dict[str, ClassSeries], places: int, origin: Origin) -> None:
        # A model of labels may predict a class that the truth and the other models lack.
        self.labels = list(dict.fromkeys(label for classes in by_model.values() for label in classes.labels))
        series = {
            model: classes.spread(np.arange(places), places, self.labels, _NO_SUCH_CLASS).series
            for model, classes in by_model.items()
        }
        self.board = Scoreboard(series, None, origin)

    @cached_property
    def column_of(self) -> dict[Label, int]:
        return {label: index for index, label in enumerate(self.labels)}

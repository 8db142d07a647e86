"""The result of `evaluate`: a value per model and metric."""

import math
from collections.abc import Iterable
from typing import Any

from gpueval.exceptions import InputError
from gpueval.tallies.registry import Direction, Outcome, find_metric
from gpueval.tallies.tally import Origin

_MERIT = {
    "higher": lambda value: value,
    "lower": lambda value: -value,
    "nearest zero": lambda value: -abs(value),
}


class Report:
    """Metrics of one or more models on the same rows, as `evaluate` returns them."""

    def __init__(self, outcomes: dict[str, dict[str, Outcome]], notes: list[str], origin: Origin) -> None:
        self._outcomes, self._notes, self._origin = outcomes, notes, origin  # by model, then by metric
        self._metrics = list(dict.fromkeys(metric for of_model in outcomes.values() for metric in of_model))

    @property
    def notes(self) -> list[str]:
        """Sentences on the report as a whole. The reason for an undefined value is in its record."""
        return list(self._notes)

    @property
    def backend(self) -> str:
        """Which back end ran: "cpu", "cuda" or "both"."""
        return self._origin.backend

    def value(self, metric: str, *, model: str | None = None, group: Any = None) -> float:
        """One value; NaN if it is undefined. `model` may be left out if there is only one."""
        _require_all_rows(group)
        if model is None and len(self._outcomes) == 1:
            [model] = self._outcomes
        if str(model) not in self._outcomes or model is None:
            raise InputError(f"model must be one of {_listed(self._outcomes)}, not {model!r}")
        of_model = self._outcomes[str(model)]
        if metric not in of_model:
            raise InputError(f"the report has no {metric!r} for {model!r}; it has {_listed(of_model)}")
        return of_model[metric].value

    def best(self, metric: str, *, group: Any = None) -> str:
        """The name of the best model by the metric's direction; the first, if several tie."""
        _require_all_rows(group)
        if metric not in self._metrics:
            raise InputError(f"the report has no {metric!r}; it has {_listed(self._metrics)}")
        if _direction(metric) == "none":
            raise InputError(f"no value of {metric} is better than another")
        if not (leaders := self._leaders(metric)):
            raise InputError(f"{metric} is undefined for every model")
        return leaders[0]

    def to_records(self) -> list[dict[str, Any]]:
        """A dict per model and metric. Every model that ties for best is marked."""
        leaders = {metric: set(self._leaders(metric)) for metric in self._metrics}
        return [
            {
                "model": model,
                "group": None,
                "metric": metric,
                "value": value,
                "lower": None,
                "upper": None,
                "method": None,
                "rows": self._origin.rows,
                "best": model in leaders[metric],
                "note": reason,
            }
            for model, of_model in self._outcomes.items()
            for metric, (value, reason) in of_model.items()
        ]

    def _leaders(self, metric: str) -> list[str]:
        if (direction := _direction(metric)) == "none":
            return []
        values = {
            model: of_model[metric].value for model, of_model in self._outcomes.items() if metric in of_model
        }
        merits = {model: _MERIT[direction](value) for model, value in values.items() if not math.isnan(value)}
        top = max(merits.values(), default=None)
        return [model for model, merit in merits.items() if merit == top]

    def __str__(self) -> str:
        from gpueval.evaluation.text import plain_table

        return plain_table(self.to_records(), self.notes)

    __repr__ = __str__


def _direction(metric: str) -> Direction:
    return find_metric(metric).metric.direction


def _require_all_rows(group: Any) -> None:
    if group is not None:
        raise InputError(f"the report has no group {group!r}; group None is all rows")


def _listed(names: Iterable[str]) -> str:
    return ", ".join(map(repr, names))

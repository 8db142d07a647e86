"""The result of `evaluate`: a value per model, group and metric."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import product
from numbers import Real
from typing import Any

import numpy as np

from gpueval.evaluation import exports, text
from gpueval.evaluation.scoreboard import Scoreboard
from gpueval.evaluation.tabular import Tabular
from gpueval.exceptions import InputError
from gpueval.tallies.labels import plain_label, show_labels
from gpueval.tallies.registry import find_metric

_NOT_GIVEN: Any = type("NotGiven", (), {"__repr__": lambda _: "<all rows, if there are no groups>"})()
_TYPES = (
    dict.fromkeys(["model", "group", "metric"], "string")
    | dict.fromkeys(["value", "lower", "upper"], "float64")
    | {"method": "string", "rows": "int64", "best": "bool", "note": "string"}
)


class Report(Tabular):
    """Metrics of one or more models on the same rows, as `evaluate` returns them.

    A `group` is None for all rows, `{column: value}`, or the bare value if `by` has one column.
    """

    def __init__(self, board: Scoreboard, notes: list[str]) -> None:
        super().__init__(board.origin, notes)
        self._board = board

    def value(self, metric: str, *, model: str | None = None, group: Any = None) -> float:
        """One value; NaN if it is undefined. `model` may be left out if there is only one."""
        series = self._board.series
        if model is None and len(series) == 1:
            [model] = series
        if str(model) not in series or model is None:
            raise InputError(f"model must be one of {_listed(series)}, not {model!r}")
        of_model = series[str(model)]
        if metric not in list(of_model):
            raise InputError(f"the report has no {metric!r} for {model!r}; it has {_listed(of_model)}")
        return float(of_model[metric].values[self._place(group)])

    def best(self, metric: str, *, group: Any = _NOT_GIVEN) -> str:
        """The name of the best model by the metric's direction; the first, if several tie.

        With `by`, `group` is required, so that training and test rows are never pooled by accident.
        """
        board = self._board
        if group is _NOT_GIVEN and board.groups:
            raise InputError(
                "the report has groups, so say which one: group=..., or group=None for all rows together"
            )
        place = self._place(None if group is _NOT_GIVEN else group)
        if metric not in board.metrics:
            raise InputError(f"the report has no {metric!r}; it has {_listed(board.metrics)}")
        if find_metric(metric).metric.direction == "none":
            raise InputError(f"no value of {metric} is better than another")
        for model, is_best in board.leaders(metric).items():
            if is_best[place]:
                return model
        raise InputError(f"{metric} is undefined for every model")

    def to_records(self) -> list[dict[str, Any]]:
        """A dict per model, group and metric. Every model that ties for best is marked."""
        return self._records(len(self._board.rows))

    def _place(self, group: Any) -> int:
        if group is None:
            return 0
        board = self._board
        if not board.groups:
            raise InputError(f"the report has no group {group!r}; group None is all rows")
        if not isinstance(group, Mapping) and len(board.columns) == 1:
            group = {board.columns[0]: group}
        if not isinstance(group, Mapping) or set(map(str, group)) != set(board.columns):
            raise InputError(f"group must give a value for each of {_listed(board.columns)}, not {group!r}")
        by_name = {str(name): value for name, value in group.items()}
        given = [by_name[name] for name in board.columns]
        for key in product(*map(_spellings, given)):
            with suppress(KeyError, TypeError):
                return board.places[key]
        known = [one[0] if len(one) == 1 else one for one in board.places]
        raise InputError(f"the report has no group {group!r}; it has {show_labels(known)}")

    def _records(self, places: int) -> list[dict[str, Any]]:
        board, records = self._board, []
        groups = [board.group_at(place) for place in range(places)]
        for model, of_model in board.series.items():
            fields = {
                metric: [*series.listed(places), board.leaders(metric)[model][:places].tolist()]
                for metric, series in of_model.items()
            }
            records += [
                {
                    "model": model,
                    "group": group and dict(group),
                    "metric": metric,
                    "value": values[place],
                    "lower": lower[place],
                    "upper": upper[place],
                    "method": methods[place],
                    "rows": rows,
                    "best": is_best[place],
                    "note": reasons[place],
                }
                for place, (group, rows) in enumerate(zip(groups, board.rows.tolist()))
                for metric, (values, reasons, lower, upper, methods, is_best) in fields.items()
            ]
        return records

    def _columns(self) -> exports.Columns:
        return exports.flattened(self.to_records(), self._board.columns, _TYPES)

    def _grid(self, most_lines: int | None = None) -> text.Grid:
        board, places = self._board, len(self._board.rows)
        if most_lines is not None:
            counts = len(board.series), len(board.metrics)
            lines_per_place = counts[0] if text.has_models_down(*counts) else counts[1]
            places = min(places, max(most_lines // max(lines_per_place, 1), 3))
        notes = [*text.more_groups(len(board.rows) - places), *self.notes]
        return text.grid_of(self._records(places), board.columns, board.origin.rows, notes)


def _listed(names: Iterable[str]) -> str:
    return ", ".join(map(repr, names))


def _spellings(value: Any) -> list[Any]:
    """Dates and ranges are known by their text, and a narrow float by the number that its text spells."""
    if isinstance(value, np.floating):
        return [float(str(value))]
    return [plain_label(value)] if isinstance(value, Real | np.bool_) else [value, str(value)]

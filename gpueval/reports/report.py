"""The result of `evaluate`: a value per model, group and metric."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import product
from numbers import Real
from typing import Any, cast

import numpy as np

from gpueval.disk import written_atomically
from gpueval.exceptions import InputError
from gpueval.formulas.registry import find_metric
from gpueval.reports import exports, tables
from gpueval.reports.plot_data import PlotData
from gpueval.reports.scoreboard import Scoreboard
from gpueval.reports.tabular import Tabular
from gpueval.tallies.labels import plain_label, show_labels
from gpueval.tallies.tally import Origin
from gpueval.wording import printable

_NOT_GIVEN: Any = type("NotGiven", (), {"__repr__": lambda _: "<all rows, if there are no groups>"})()
RECORD_TYPES = (
    dict.fromkeys(["model", "group", "metric"], "string")
    | dict.fromkeys(["value", "lower", "upper"], "float64")
    | {"method": "string", "rows": "int64", "best": "bool", "note": "string"}
)


class Report(Tabular):
    """Metrics of one or more models on the same rows, as `evaluate` returns them.

    A `group` is None for all rows, `{column: value}`, or the bare value if `by` has one column.
    """

    _made_with: Sequence[tuple[str, str]] = ()
    _wanted: Sequence[str] = ()  # the metrics asked for, or the defaults, which a model may lack
    _sketches: dict[str, PlotData] | None = None
    _own_rows: Callable[[], dict[str, PlotData]] | None = (
        None  # makes them from a copy of a small call's rows
    )

    def __init__(
        self,
        board: Scoreboard,
        notes: list[str],
        *,
        made_with: Sequence[tuple[str, str]] = (),
        wanted: Sequence[str] = (),
        plot_data: dict[str, PlotData] | None = None,
        make_plot_data: Callable[[], dict[str, PlotData]] | None = None,
    ) -> None:
        self._board, self._notes = board, notes
        self._made_with, self._wanted = made_with, wanted
        self._sketches, self._own_rows = plot_data, make_plot_data

    @property
    def _origin(self) -> Origin:
        return self._board.origin

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_own_rows": None}  # whoever is sent a report should not get the rows

    def value(self, metric: Any, *, model: str | None = None, group: Any = None) -> float:
        """One value; NaN if it is undefined. `model` may be left out if there is only one."""
        series = self._board.series
        if model is None and len(series) == 1:
            [model] = series
        if str(model) not in series or model is None:
            raise InputError(f"model must be one of {_listed(series)}, not {model!r}")
        of_model = series[str(model)]
        if (metric := self._name_of(metric)) not in list(of_model):
            raise InputError(f"the report has no {metric!r} for {model!r}; it has {_listed(of_model)}")
        return float(of_model[metric].values[self._place(group)])

    def best(self, metric: Any, *, group: Any = _NOT_GIVEN) -> str:
        """The name of the best model by the metric's direction; the first, if several tie.

        With `by`, `group` is required, so that training and test rows are never pooled by accident.
        """
        board = self._board
        if group is _NOT_GIVEN and board.groups:
            raise InputError(
                "the report has groups, so say which one: group=..., or group=None for all rows together"
            )
        place = self._place(None if group is _NOT_GIVEN else group)
        metric = self._held_metric(metric)
        if find_metric(metric).metric.direction == "none":
            raise InputError(f"no value of {metric} is better than another")
        for model, is_best in board.leaders(metric).items():
            if is_best[place]:
                return model
        raise InputError(f"{metric} is undefined for every model")

    def to_records(self) -> list[dict[str, Any]]:
        """A dict per model, group and metric. Every model that ties for best is marked."""
        return exports.with_plain_names(self._records(len(self._board.rows)))

    def plot(self, metric: Any = None, *, group: Any = None, ax: Any = None) -> Any:
        """The models by one metric, by default the first, with intervals. Returns the matplotlib axes."""
        return self._plot(
            self._board.metrics[0] if metric is None and self._board.metrics else metric, group, ax, None
        )

    def to_html(self, path: str | os.PathLike[str] | None = None) -> str:
        """One page that needs nothing else. It is also written, atomically, to `path`."""
        return self._page(path, [], [])

    def _plot(self, metric: Any, group: Any, ax: Any, most_models: int | None) -> Any:
        from gpueval.plots.charts import plot_values

        metric = self._held_metric(metric)
        place, merit = self._place(group), find_metric(metric).metric.merit
        at_place = self._board.group_at(place)
        records = [
            one for one in self._records(place + 1) if (one["metric"], one["group"]) == (metric, at_place)
        ]
        records = sorted(records, key=lambda one: np.nan_to_num(-merit(one["value"]), nan=np.inf))[
            :most_models
        ]
        title = f"Models by {metric}" + f" in {printable(tables.group_name(at_place))}" * bool(place)
        return plot_values(ax, [[one["model"]] for one in records], records, "value", title, metric)

    def _page(self, path: Any, provenance: list[tuple[str, str]], warnings: list[str]) -> str:
        from gpueval.reports.page import page_of

        page = page_of(self, provenance, warnings)
        if path is not None:
            with written_atomically(path) as file:
                file.write(page.encode())
        return page

    def _sketched(self) -> tuple[dict[str, PlotData], str]:
        """And a remark if there are none."""
        if self._sketches is None and self._own_rows is not None:
            self._sketches = self._own_rows()
        if self._sketches is None:
            return {}, "Curves and confusion matrices come from evaluate(..., plots=True)."
        return self._sketches, ""

    def _name_of(self, metric: Any) -> Any:
        """A name that is no metric's stays as it is, so that an error can list those that the report has."""
        if metric in self._board.metrics:
            return self._board.metrics[self._board.metrics.index(metric)]  # it may be a user's own
        with suppress(InputError):
            return find_metric(metric).name
        return metric

    def _held_metric(self, metric: Any) -> str:
        if (name := self._name_of(metric)) not in self._board.metrics:
            raise InputError(f"the report has no {metric!r}; it has {_listed(self._board.metrics)}")
        return cast(str, name)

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
        return exports.flattened(self.to_records(), self._board.columns, RECORD_TYPES)

    def _grid(self, most_lines: int | None = None) -> tables.Grid:
        board, places = self._board, len(self._board.rows)
        if most_lines is not None:
            counts = len(board.series), len(board.metrics)
            lines_per_place = counts[0] if tables.has_models_down(*counts) else counts[1]
            places = min(places, max(most_lines // max(lines_per_place, 1), 3))
        notes = [*tables.more_groups(len(board.rows) - places), *self.notes]
        return tables.grid_of(self._records(places), board.columns, board.origin.rows, notes)


def _listed(names: Iterable[str]) -> str:
    return ", ".join(map(repr, names))


def _spellings(value: Any) -> list[Any]:
    """Dates and ranges are known by their text, and a narrow float by the number that its text spells."""
    if isinstance(value, np.floating):
        return [float(str(value))]
    return [plain_label(value)] if isinstance(value, Real | np.bool_) else [value, str(value)]

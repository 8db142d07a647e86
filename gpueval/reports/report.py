"""The result of `evaluate`: a value for each model and metric, on all rows and in each segment."""

import os
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from types import MappingProxyType
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from gpueval import legacy
from gpueval.archive import State
from gpueval.disk import written_atomically
from gpueval.exceptions import InputError
from gpueval.formulas.registry import Metric, MetricLike, find_metric
from gpueval.reports import exports, tables
from gpueval.reports.class_scoreboard import ClassScoreboard
from gpueval.reports.comparison import Comparison
from gpueval.reports.group_lookup import GroupLike, place_of
from gpueval.reports.over_groups import OverGroups, summarised
from gpueval.reports.plot_data import PlotData
from gpueval.reports.records import ReportRecord
from gpueval.reports.report_columns import flat_table
from gpueval.reports.scoreboard import ListedSeries, MetricSeries, Scoreboard
from gpueval.reports.tabular import Tabular
from gpueval.tallies.labels import plain_label, show_labels
from gpueval.tallies.tally import Origin
from gpueval.type_names import Label, LabelLike
from gpueval.wording import Option, printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Each metric's series, and whether the model is the best at each place.
_ListedByMetric: TypeAlias = dict[str, tuple[ListedSeries, list[bool]]]


class _NotGiven:
    def __repr__(self) -> str:
        return "<all rows, if there are no groups>"


_NOT_GIVEN = _NotGiven()
# The fields of a record, in order, with their Arrow types.
RECORD_TYPES = (
    dict.fromkeys(["model", "group", "metric"], "string")
    | dict.fromkeys(["value", "lower", "upper"], "float64")
    | {"method": "string", "rows": "int64", "best": "bool", "note": "string"}
)


class Report(Tabular):
    """The metrics of one or more models on the same rows, as `evaluate` returns them.

    A report prints as a table. `value` and `best` answer single questions, and `to_records` and the other
    conversions give everything.

    Where a method takes a `group`, None means all rows, and `{column: value}` names a segment of `by`.
    If `by` has one column, the bare value will do.

    >>> models = {"old": [0, 1, 1, 1], "new": [0, 0, 1, 1]}
    >>> report = evaluate([0, 0, 1, 1], models, metrics=["accuracy", "recall"])
    >>> report.value("accuracy", model="old")
    0.75
    >>> report.best("accuracy")
    'new'
    """

    # An earlier pickle has none of these.
    _tests: Comparison | str | None = None  # the page's paired tests, or a sentence on why there are none
    _make_tests: Callable[[], Comparison | str] | None = None
    _thresholds: Mapping[str, float | Mapping[str, float]] = MappingProxyType({})

    def __init__(
        self,
        board: Scoreboard,
        notes: list[str],
        *,
        by_class: ClassScoreboard | None = None,
        made_with: Sequence[tuple[str, str]] = (),
        wanted: Sequence[str] = (),
        plot_data: dict[str, PlotData] | None = None,
        make_plot_data: Callable[[], dict[str, PlotData]] | None = None,
        make_tests: Callable[[], Comparison | str] | None = None,
        thresholds: Mapping[str, float | Mapping[str, float]] | None = None,
    ) -> None:
        # Pickles hold these attributes by name.
        self._board = board
        self._notes = notes
        self._by_class = by_class
        self._made_with = made_with  # the options that the page lists, as (topic, text)
        self._wanted = wanted  # the metrics asked for, or the defaults; a model may lack some of them
        self._plot_data = plot_data
        self._make_plot_data = make_plot_data  # holds a copy of the rows, so only small inputs have it
        self._make_tests = make_tests  # this holds rows too
        self._thresholds = thresholds or {}  # by model, and for some then by segment

    @property
    def _origin(self) -> Origin:
        return self._board.origin

    def __getstate__(self) -> State:
        # Whoever is sent a report should not get the rows.
        return vars(self) | {"_make_plot_data": None, "_make_tests": None}

    def __setstate__(self, attributes: State) -> None:
        vars(self).update(legacy.report_attributes(attributes))

    def value(
        self,
        metric: MetricLike,
        *,
        model: str | None = None,
        group: GroupLike = None,
        label: LabelLike | None = None,
    ) -> float:
        """Return one model's value of one metric, or NaN if it is undefined.

        Args:
            metric: A metric of the report, by its name or as the object that defines it.
            model: The name of the model. It may be left out if the report has only one.
            group: The segment, as `{column: value}` or as a bare value. The default is all rows.
            label: A class, in a report that was made with `per_class`. The metric is then a per-class form,
                such as "f1".

        Raises:
            InputError: The report has no such metric, model, group or class.

        >>> report = evaluate([0, 1, 0, 1], [0, 1, 1, 1], by={"split": ["train", "train", "test", "test"]})
        >>> report.value("accuracy"), report.value("accuracy", group="test")
        (0.75, 0.5)
        """
        board, position = (self._board, self._place(group)) if label is None else self._of_class(label, group)
        return float(self._series(board, metric, model, label).values[position])

    def over_groups(self, metric: MetricLike, model: str | None = None, weighted: bool = False) -> OverGroups:
        """Return the mean and the spread of a metric over the segments, such as folds, series or queries.

        A segment whose value is undefined is left out, and counted.

        Args:
            metric: A metric of the report, by its name or as the object that defines it.
            model: The name of the model. It may be left out if the report has only one.
            weighted: Whether each segment counts by its rows, or by their weight if they have any.

        Returns:
            A named tuple of `mean`, `std` (with n - 1), `min`, `max`, `groups` (how many have a value) and
            `undefined` (how many have none).

        Raises:
            InputError: The report has no segments, or no such metric or model.

        >>> report = evaluate([1, 2, 3, 4], [1, 4, 6, 7], metrics="mae", by=["a", "a", "b", "b"])
        >>> spread = report.over_groups("mae")
        >>> spread.mean, spread.min, spread.max, spread.groups
        (2.0, 1.0, 3.0, 2)
        """
        board = self._board
        if not board.groups:
            raise InputError("the report has no groups; name them with ", Option("by"))
        if weighted and board.weights is None:
            raise InputError("an earlier release pickled this report without the weights of its groups")
        return summarised(
            self._series(board, metric, model, None).values[1:], board.weights if weighted else None
        )

    def _series(
        self, board: Scoreboard, metric: MetricLike, model: str | None, label: LabelLike | None
    ) -> MetricSeries:
        series = board.series
        if model is None and len(series) == 1:
            [model] = series
        if str(model) not in series or model is None:
            raise InputError(f"model must be one of {_listed(series)}, not {model!r}", option="model")
        of_model = series[str(model)]
        name = self._name_of(metric)
        if not isinstance(name, str) or name not in of_model:
            scope = "" if label is None else " per class"
            is_per_class = label is None and self._by_class and name in self._by_class.board.metrics
            raise InputError(
                f"the report has no {name!r}{scope} for {model!r}; it has {_listed(of_model)}",
                f", and {name!r} for each class if you give label" if is_per_class else "",
                option="metric",
            )
        return of_model[name]

    def to_dict(self) -> dict[str, float]:
        """Return the values as a flat dict, such as an experiment tracker logs.

        A key is the metric, then `/model` if there are several models, `/column=value` for each column that
        names a segment, and `/label` for a class. An undefined value is NaN.

        Raises:
            InputError: Slashes in the names would give two values the same key.

        >>> evaluate([0, 0, 1, 1], [0, 1, 1, 1], metrics=["accuracy", "f1"]).to_dict()
        {'accuracy': 0.75, 'f1': 0.8}
        >>> evaluate([0, 0, 1, 1], [0, 1, 1, 1], metrics="accuracy", per_class=True).to_dict()
        {'accuracy': 0.75, 'recall/0': 0.5, 'recall/1': 1.0}
        """
        values: dict[str, float] = {}
        for record in self._records(len(self._board.rows), classes=None):
            parts = [record["metric"], *([record["model"]] if len(self._board.series) > 1 else [])]
            parts += [f"{column}={value!s}" for column, value in (record["group"] or {}).items()]
            if (label := record.get("label")) is not None:
                parts.append(str(label))
            if (key := "/".join(parts)) in values:
                raise InputError(f"two values would have the key {key!r}; use to_records()")
            values[key] = record["value"]
        return values

    def best(self, metric: MetricLike, *, group: GroupLike = _NOT_GIVEN) -> str:
        """Return the name of the best model by one metric. If several tie, the first of them is returned.

        The metric's direction decides what is best: for example, the highest accuracy or the lowest error.

        Args:
            metric: A metric of the report, by its name or as the object that defines it.
            group: The segment, as `{column: value}` or as a bare value, or None for all rows. It is required
                if the report has groups, so that training and test rows are never pooled by accident.

        Raises:
            InputError: The report has no such metric or group, the metric has no direction, or it is
                undefined for every model.

        >>> evaluate([1.5, 2.5], {"near": [1.5, 3.0], "far": [3.5, 4.5]}).best("mae")
        'near'
        """
        board = self._board
        if group is _NOT_GIVEN and board.groups:
            raise InputError(
                "the report has groups, so say which one: group=..., or group=None for all rows together",
                option="group",
            )
        place = self._place(None if group is _NOT_GIVEN else group)
        name = self._required_name(metric)
        if find_metric(name).metric.direction == "none":
            raise InputError(f"no value of {name} is better than another", option="metric")
        for model, is_best in board.leaders(name).items():
            if is_best[place]:
                return model
        raise InputError(f"{name} is undefined for every model")

    def to_records(self) -> exports.Records:
        """Return a list with a dict for each model, group and metric, in that order.

        Each model's records for all rows come before those of its segments. A record has these fields:

        - `model`: the name of the model.
        - `group`: None for all rows, or a dict with the segment's value in each column of `by`.
        - `label`: only with `per_class`. It is the class, or None for a value of all classes together. A
          group's records per class follow its other records.
        - `metric`: the name of the metric.
        - `value`: the value, or NaN if it is undefined.
        - `lower`, `upper`: the confidence interval, or None if no interval was computed.
        - `method`: how the interval was computed, such as "wilson" or "bootstrap", or None.
        - `rows`: the number of rows in the group.
        - `best`: whether no other model is better by this metric in this group. Every model that ties for
          best, to within a relative 1e-13, is marked.
        - `note`: why the value or its interval is undefined or should be read with care, or None.

        >>> [record] = evaluate([0, 0, 1, 1], [0, 1, 1, 1], metrics="accuracy").to_records()
        >>> record["model"], record["group"], record["metric"], record["value"], record["rows"]
        ('model', None, 'accuracy', 0.75, 4)
        """
        return exports.with_plain_names(self._records(len(self._board.rows), classes=None))

    def plot(
        self, metric: MetricLike | None = None, *, group: GroupLike = None, ax: "Axes | None" = None
    ) -> "Axes":
        """Draw each model's value of one metric, with any interval, and return the matplotlib axes.

        The best model is at the top.

        Args:
            metric: A metric of the report. The default is its first.
            group: The segment, as `{column: value}` or as a bare value. The default is all rows.
            ax: The axes to draw on. By default, a new figure is made.
        """
        if metric is None and self._board.metrics:
            metric = self._board.metrics[0]
        return self._plot(metric, group=group, ax=ax)

    def to_html(self, path: str | os.PathLike[str] | None = None, *, title: str | None = None) -> str:
        """Return the text of one HTML page with the leaderboard, the notes, the plots and the segments.

        The page loads nothing else and has no script. It stays under 2 MB, and says what it leaves out for
        that. It has curves, confusion matrices and paired tests if `evaluate` was given `plots=True`, or
        inputs small enough for the report to keep a copy of them. It needs the `plot` extra.

        Args:
            path: A file to write the page to as well. An existing file is replaced only once the new one
                is complete.
            title: The title of the page. The default is "Model evaluation".
        """
        return self._page(path, [], [], title)

    def _prepare_tests(self) -> None:
        """Run the page's paired tests if they are still to be run, and let go of their rows."""
        if self._make_tests is not None:
            self._tests, self._make_tests = self._make_tests(), None

    def _plot(
        self,
        metric: MetricLike | None,
        *,
        ax: "Axes | None",
        group: GroupLike = None,
        most_models: int | None = None,
    ) -> "Axes":
        from gpueval.plots.charts import plot_values

        name = self._required_name(metric)
        place = self._place(group)
        segment = self._board.group_at(place)
        merit = find_metric(name).metric.merit
        records = [
            record
            for record in self._records(place + 1)
            if (record["metric"], record["group"]) == (name, segment)
        ]
        records.sort(key=lambda record: float(np.nan_to_num(-merit(record["value"]), nan=np.inf)))
        records = records[:most_models]
        title = f"Models by {name}"
        if place:
            title += f" in {printable(tables.group_name(segment))}"
        return plot_values(ax, [[record["model"]] for record in records], records, "value", title, name)

    def _page(
        self,
        path: str | os.PathLike[str] | None,
        provenance: list[tuple[str, str]],
        warnings: list[str],
        title: str | None = None,
        over_groups: bool = False,
    ) -> str:
        """Do as `to_html` does, with more facts on how the report was made and with warnings to show."""
        from gpueval.plots.canvas import require_plotting
        from gpueval.reports.page import PageContent, page_of

        require_plotting()
        if self._plot_data is None and self._make_plot_data is not None:
            self._plot_data = self._make_plot_data()
        self._prepare_tests()
        content = PageContent(
            title="Model evaluation" if title is None else str(title),
            over_groups=over_groups,
            tests=self._tests,
            thresholds=self._thresholds,
            board=self._board,
            records=self._records(1),
            notes=self.notes,
            warnings=warnings,
            provenance=[*provenance, *self._made_with],
            plot_data=self._plot_data,
            segment_grid=partial(self._grid, with_classes=False),
            plot_models=self._plot,
        )
        page = page_of(content)
        if path is not None:
            with written_atomically(path) as file:
                file.write(page.encode())
        return page

    def _name_of(self, metric: MetricLike | None) -> MetricLike | None:
        """Return the name under which the report would have a metric.

        Anything that is not a metric is returned as it is, so that an error can show it.
        """
        if isinstance(metric, Metric):
            for name in (*self._board.metrics, *(self._by_class.board.metrics if self._by_class else ())):
                if name == metric.name and find_metric(name).identity != find_metric(metric).identity:
                    raise InputError(f"the report's {name!r} is another metric of that name", option="metric")
        for name in self._board.metrics:
            if name == metric:
                return name  # unlike an equal string, the report's name leads back to a user's metric
        if metric is not None:
            with suppress(InputError):
                return find_metric(metric).name
        return metric

    def _required_name(self, metric: MetricLike | None) -> str:
        name = self._name_of(metric)
        if not isinstance(name, str) or name not in self._board.metrics:
            raise InputError(
                f"the report has no {metric!r}; it has {_listed(self._board.metrics)}", option="metric"
            )
        return name

    def _place(self, group: GroupLike) -> int:
        return place_of(self._board, group, "the report")

    def _of_class(self, label: LabelLike, group: GroupLike) -> tuple[Scoreboard, int]:
        """Return the scoreboard of the classes, and the position in it of this class in this group."""
        if (by_class := self._by_class) is None:
            raise InputError("the report has no values per class; ask for them with ", Option("per_class"))
        plain = plain_label(label)
        if not isinstance(plain, Hashable) or plain not in by_class.column_of:
            raise InputError(
                f"the report has no class {label!r}; it has {show_labels(by_class.labels)}", option="label"
            )
        return by_class.board, self._place(group) * len(by_class.labels) + by_class.column_of[plain]

    def _records(self, places: int, classes: int | None = 0) -> list[ReportRecord]:
        """Return the records of the first places, each with its first classes, or with all for None."""
        board, by_class = self._board, self._by_class
        labels = by_class.labels if by_class else []
        records: list[ReportRecord] = []
        groups = [board.group_at(place) for place in range(places)]
        for model in board.series:
            overall = _listed_series(board, model, places)
            of_classes = (
                _listed_series(by_class.board, model, places * len(labels))
                if by_class and classes != 0
                else {}
            )
            for place, (group, rows) in enumerate(zip(groups, board.rows.tolist())):
                sources: list[tuple[Label | None, _ListedByMetric, int]] = [(None, overall, place)]
                sources += [
                    (label, of_classes, at) for at, label in enumerate(labels[:classes], place * len(labels))
                ]
                records += [
                    {
                        "model": model,
                        "group": group and dict(group),
                        "label": label,
                        "metric": metric,
                        "value": values[at],
                        "lower": lower[at],
                        "upper": upper[at],
                        "method": methods[at],
                        "rows": rows,
                        "best": is_best[at],
                        "note": reasons[at],
                    }
                    for label, listed, at in sources
                    for metric, ((values, reasons, lower, upper, methods), is_best) in listed.items()
                ]
        for record in () if by_class else records:
            del record["label"]
        return records

    def _flat_table(self) -> exports.FlatTable:
        types = exports.with_label_field(RECORD_TYPES) if self._by_class else RECORD_TYPES
        return flat_table(self._board, self._by_class, types)

    def _grid(self, most_lines: int | None = None, with_classes: bool = True) -> tables.Grid:
        board, places = self._board, len(self._board.rows)
        by_class = self._by_class if with_classes else None
        classes, forms = (len(by_class.labels), len(by_class.board.metrics)) if by_class else (0, 0)
        shown_classes = classes
        if most_lines is not None:
            shown_classes = min(classes, most_lines // 2 // max(forms, 1))
            models, metrics = len(board.series), len(board.metrics) + shown_classes * forms
            lines_per_place = models if tables.has_models_down(models, metrics) else metrics
            places = min(places, max(most_lines // max(lines_per_place, 1), tables.FEWEST_PLACES))
        notes = [*tables.more_groups(len(board.rows) - places), *self.notes]
        if forms and shown_classes < classes:
            notes.insert(0, f"{classes - shown_classes:,} more classes are in to_records() and to_dict().")
        return tables.grid_of(self._records(places, shown_classes), board.columns, board.origin.rows, notes)


def _listed_series(board: Scoreboard, model: str, places: int) -> _ListedByMetric:
    return {
        metric: (series.listed(places), board.leaders(metric)[model][:places].tolist())
        for metric, series in board.series[model].items()
    }


def _listed(names: Iterable[str]) -> str:
    return ", ".join(map(repr, names))

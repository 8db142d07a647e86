"""The result of `best_thresholds`: a threshold for each model, on all rows and in each segment."""

from typing import Any

import numpy as np

from gpueval.columns.segment_columns import Groups
from gpueval.exceptions import InputError
from gpueval.formulas.count_ratios import Counts
from gpueval.reports import exports, tables
from gpueval.reports.group_lookup import GroupLike, place_of
from gpueval.reports.scoreboard import Scoreboard, reaches
from gpueval.reports.tabular import Tabular
from gpueval.tallies.confusion import Confusion
from gpueval.tallies.cutoff import Cutoff, CutoffSeries, confusions_of
from gpueval.tallies.labels import TwoClasses
from gpueval.tallies.tally import Origin
from gpueval.tallies.threshold_search import ThresholdSearch

_RATES = ("precision", "recall", "predicted_positive_rate")


class Cutoffs(Tabular):
    """The best thresholds of one or more models on the same rows, as `best_thresholds` returns them.

    It prints as a table. `cutoff` gives one model's threshold in one group, and `to_records` and the other
    conversions give everything.

    >>> cuts = best_thresholds([0, 1, 0, 1], {"old": [0.1, 0.4, 0.6, 0.9], "new": [0.2, 0.7, 0.3, 0.8]})
    >>> cuts.cutoff("new").threshold, cuts.cutoff("new").value
    (0.7, 1.0)
    """

    def __init__(
        self,
        by_model: dict[str, CutoffSeries],
        search: ThresholdSearch,
        groups: Groups | None,
        classes: TwoClasses,
        origin: Origin,
    ) -> None:
        # Each series is by place: all rows come first, and then the segments.
        self._by_model = by_model
        self._objective = search.objective_name
        self._board = Scoreboard({}, groups, origin)
        self._classes = classes
        merits = search.merit(np.array([series.values for series in by_model.values()]))
        self._is_best = dict(zip(by_model, reaches(merits, np.fmax.reduce(merits))))
        self._notes = [tables.dropped_note(origin.dropped, origin.rows)] if origin.dropped else []

    @property
    def _origin(self) -> Origin:
        return self._board.origin

    def cutoff(self, model: str | None = None, group: GroupLike = None) -> Cutoff:
        """Return one model's `Cutoff`: its `threshold`, the objective's `value`, and the `confusion` there.

        Args:
            model: The name of the model. It may be left out if there is only one.
            group: The segment, as `{column: value}`, or as a bare value if `by` has one column. The default
                is all rows.

        Raises:
            InputError: There is no such model or group, or no threshold meets the bounds in that group.
        """
        if model is None and len(self._by_model) == 1:
            [model] = self._by_model
        if model is None or str(model) not in self._by_model:
            known = ", ".join(map(repr, self._by_model))
            raise InputError(f"model must be one of {known}, not {model!r}", option="model")
        series, place = self._by_model[str(model)], place_of(self._board, group, "the search")
        if reason := series.reasons[place]:
            where = tables.group_name(self._board.group_at(place))
            raise InputError(f"model {model!r} has no cut-off in {where}: {reason}", option="group")
        origin = Origin(self.backend, self._board.rows.item(place)) if place else self._origin
        counts = Counts(*series.counts[:, place].tolist())
        confusion = Confusion._of_two_classes(counts, self._classes, origin)
        return Cutoff(series.thresholds[place], series.values.item(place), confusion)

    def to_records(self) -> exports.Records:
        """Return a list with a dict for each model and group, in that order.

        Each model's record for all rows comes before those of its segments. A record has these fields:

        - `model`: the name of the model.
        - `group`: only with `by`. It is None for all rows, or a dict with the segment's value in each column.
        - `objective`: the name of the objective.
        - `threshold`: an observed score, `inf` if it is best to flag no row, or NaN if there is no cut-off.
        - `value`: the objective's value at that threshold.
        - `tp`, `fp`, `fn`, `tn`: the counts at that threshold, or None if there is no cut-off.
        - `precision`, `recall`, `predicted_positive_rate`: those metrics there, or NaN if undefined.
        - `rows`: the number of rows in the group.
        - `best`: whether no other model has a better value in this group.
        - `note`: only with `by`. It says why the group has no cut-off, or is None.

        >>> [record] = best_thresholds([0, 1, 0, 1], [0.1, 0.4, 0.6, 0.9]).to_records()
        >>> record["model"], record["threshold"], record["value"], record["fp"]
        ('model', 0.4, 0.8, 1)
        """
        return self._records(len(self._board.rows))

    def to_csv(self) -> str:
        """Return CSV text with a header, a line for each record and the columns of `to_arrow`.

        An undefined value is an empty cell. Text that a spreadsheet would run as a formula, such as a model
        named "=1+1", gets an apostrophe before it.
        """
        return exports.to_csv(self._flattened(self.to_records()).values)  # integer scores stay exact

    @property
    def _types(self) -> dict[str, str]:
        """The fields of a record, in order, with their Arrow types."""
        count_type = next(iter(self._by_model.values())).counts.dtype.name
        types = (
            dict.fromkeys(["model", "group", "objective"], "string")
            | dict.fromkeys(["threshold", "value"], "float64")
            | dict.fromkeys(Counts._fields, count_type)
            | dict.fromkeys(_RATES, "float64")
            | {"rows": "int64", "best": "bool", "note": "string"}
        )
        if not self._board.groups:
            del types["group"], types["note"]
        return types

    def _records(self, places: int) -> exports.Records:
        """Return the records of the first places."""
        board, fields = self._board, list(self._types)
        records: exports.Records = []
        for model, series in self._by_model.items():
            thresholds, values, counts, reasons = (array[..., :places] for array in series)
            has_cutoff, confusions = ~reasons.astype(bool), confusions_of(counts)
            columns: dict[str, Any] = {
                "model": [model] * places,
                "group": map(board.group_at, range(places)),
                "objective": [str(self._objective)] * places,
                "threshold": thresholds.tolist(),
                "value": values.tolist(),
                "rows": board.rows[:places].tolist(),
                "best": self._is_best[model][:places].tolist(),
                "note": reasons.tolist(),
            }
            columns |= zip(
                Counts._fields, np.where(has_cutoff, counts.astype(object), np.array(None)).tolist()
            )
            for rate in _RATES:
                rates = getattr(Confusion, rate).measure(confusions).value
                columns[rate] = np.where(has_cutoff, rates, np.nan).tolist()
            records += [dict(zip(fields, cells)) for cells in zip(*(columns[field] for field in fields))]
        return records

    def _flattened(self, records: exports.Records) -> exports.FlatTable:
        types = self._types
        if self._board.groups:
            return exports.flattened(records, self._board.columns, types)
        return exports.FlatTable({field: [record[field] for record in records] for field in types}, types)

    def _flat_table(self) -> exports.FlatTable:
        records = self.to_records()
        for record in records:  # Arrow would refuse an integer that a float cannot hold
            record["threshold"] = float(record["threshold"])
        return self._flattened(records)

    def _grid(self, most_lines: int | None = None) -> tables.Grid:
        board, models = self._board, len(self._by_model)
        places = len(board.rows)
        if most_lines is not None:
            places = min(places, max(most_lines // models, tables.FEWEST_PLACES))
        records, rates = self._records(places), [rate for rate in _RATES if rate != self._objective]
        group_headings = [*board.columns, "rows"] if board.groups else []
        lines, reasons = [], []
        for place in range(places):
            group = board.group_at(place)
            leading = [*tables.group_cells(group, board.columns), f"{board.rows[place]:,}"]
            for record in records[place::places]:
                lines.append([*leading[: len(group_headings)], record["model"], *self._cells(record, rates)])
                leading = [""] * len(leading)
                if record.get("note"):
                    reasons.append(f"{record['model']} in {tables.group_name(group)}: {record['note']}.")
        summary = f"{board.origin.rows:,} rows. A score at or above the threshold is flagged."
        if models > 1:
            summary += f" {tables.BEST_MARK} marks the best model."
        notes = [summary, *tables.more_groups(len(board.rows) - places), *self.notes]
        headings = [*group_headings, "model", "threshold", self._objective, *Counts._fields, *rates]
        return tables.Grid(headings, lines, len(group_headings) + 1, notes + tables.some_reasons(reasons))

    def _cells(self, record: dict[str, Any], rates: list[str]) -> list[str]:
        if record.get("note"):
            return ["none"] + [""] * (1 + len(Counts._fields) + len(rates))
        value = tables.shown_value(None, record["value"])
        if len(self._by_model) > 1:
            value += f" {tables.BEST_MARK if record['best'] else ' '}"
        return [
            repr(record["threshold"]),  # in full, so that it flags the same rows when it is typed in
            value,
            *(f"{record[cell]:,.10g}" for cell in Counts._fields),
            *(tables.shown_value(rate, record[rate]) for rate in rates),
        ]

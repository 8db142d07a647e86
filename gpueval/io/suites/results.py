"""A suite's values, mean ranks and gates, as tables, JSON or CSV."""

import math

from gpueval.io.suites.gates import Gate, measured_by
from gpueval.io.suites.ranks import mean_ranks
from gpueval.reports import exports, tables
from gpueval.reports.exports import Records
from gpueval.reports.over_groups import OverGroups, grid_over_groups, records_over_groups, with_summaries
from gpueval.reports.report import RECORD_TYPES, Report


class SuiteResults:
    def __init__(
        self, reports: dict[str, Report], failures: dict[str, str], gates: list[Gate], over_groups: list[str]
    ) -> None:
        """Rank the models and check the gates.

        `failures` has a message for each data set with no report. `over_groups` names the data sets whose
        segments are summarised.
        """
        self._reports = reports
        self.records: Records = [
            {"dataset": name} | record for name, report in reports.items() for record in report.to_records()
        ]
        self.notes = [f"{name}: {note}" for name, report in reports.items() for note in report.notes]
        self.errors: Records = [{"dataset": name, "message": message} for name, message in failures.items()]
        self.over_groups: Records = [
            {"dataset": name} | record
            for name in over_groups
            for record in records_over_groups(reports[name]._board)
        ]
        of_all_classes = [record for record in self.records if record.get("label") is None]
        self.leaderboard = mean_ranks(of_all_classes)
        self.gates: Records = []
        self._gate_notes: list[str] = []
        checkable = of_all_classes + _left_out(reports) if gates else []
        for number, gate in enumerate(gates, 1):
            outcome, title = gate.check(checkable), f"[[gate]] {number}"
            self.gates += outcome.results
            self._gate_notes += [f"{title}: {note}." for note in outcome.notes]
            self.errors += [
                {"dataset": gate.dataset, "message": f"{title}: {problem}"} for problem in outcome.problems
            ]
        self.notes += self._gate_notes

    def to_json(self) -> str:
        sections = {"leaderboard": self.leaderboard, "gates": self.gates, "errors": self.errors}
        if self.over_groups:
            sections["over_groups"] = self.over_groups
        return exports.to_json(self.records, self.notes, **sections)

    def to_csv(self) -> str:
        by = list(dict.fromkeys(name for record in self.records for name in record["group"] or ()))
        # Data sets may differ in their segment columns, so each segment's record gets all of them.
        records = [
            record | {"group": dict.fromkeys(by) | record["group"]} if record["group"] else record
            for record in self.records
        ]
        types = {"dataset": "string"} | RECORD_TYPES
        if any("label" in record for record in records):
            records, types = [{"label": None} | record for record in records], exports.with_label_field(types)
        if self.over_groups:
            records = with_summaries(records, self.over_groups)
            types |= dict.fromkeys(OverGroups._fields, "float64")
        return exports.to_csv(exports.flattened(records, by, types).values)

    def grids(self) -> dict[str, tables.Grid]:
        """Return the tables to print, by their headings."""
        grids = {f"Data set {name}": report._grid() for name, report in self._reports.items()}
        for name in dict.fromkeys(record["dataset"] for record in self.over_groups):
            of_dataset = [record for record in self.over_groups if record["dataset"] == name]
            grids[f"Over the groups of {name}"] = grid_over_groups(of_dataset)
        if self.leaderboard:
            grids["Leaderboard"] = self._leaderboard_grid()
        if self.gates:
            grids["Gates"] = self._gates_grid()
        return grids

    def _leaderboard_grid(self) -> tables.Grid:
        metrics = list(dict.fromkeys(metric for entry in self.leaderboard for metric in entry["by_metric"]))
        lines = []
        for entry in self.leaderboard:
            means = entry["by_metric"]
            cells = [f"{means[metric]:.2f}" if metric in means else "" for metric in metrics]
            lines.append([entry["model"], f"{entry['mean_rank']:.2f}", str(entry["contests"]), *cells])
        note = "Mean ranks, where 1 is best. A contest is one metric on all rows of one data set."
        return tables.Grid(["model", "mean rank", "contests", *metrics], lines, 1, [note])

    def _gates_grid(self) -> tables.Grid:
        segment = ["group"] if any("group" in gate for gate in self.gates) else []
        lines = [
            [
                "passed" if gate["passed"] else "FAILED",
                gate["dataset"],
                gate["model"],
                *(tables.group_name(gate.get("group")) for _ in segment),
                measured_by(gate),
                gate["condition"],
                f"{gate['value']:.6g}",
            ]
            for gate in self.gates
        ]
        naming = ["gate", "dataset", "model", *segment, "metric", "condition"]
        note = f"{sum(gate['passed'] for gate in self.gates):,} of {len(self.gates):,} passed."
        return tables.Grid([*naming, "value"], lines, len(naming), [note, *self._gate_notes])


def _left_out(reports: dict[str, Report]) -> Records:
    """Return an undefined value for each default metric that a model lacks, so that it escapes no gate."""
    return [
        {"dataset": dataset, "model": model, "metric": metric, "value": math.nan}
        | {"group": report._board.group_at(place), "rows": rows}
        for dataset, report in reports.items()
        for model, series in report._board.series.items()
        for metric in report._wanted
        if metric not in series
        for place, rows in enumerate(report._board.rows.tolist())
    ]

"""A suite's values, mean ranks and gates, as tables, JSON or CSV."""

import math

from gpueval.io.suites.gates import Gate
from gpueval.io.suites.ranks import mean_ranks
from gpueval.reports import exports, tables
from gpueval.reports.exports import Records
from gpueval.reports.report import RECORD_TYPES, Report


class SuiteResults:
    def __init__(self, reports: dict[str, Report], failures: dict[str, str], gates: list[Gate]) -> None:
        """Rank the models and check the gates. `failures` has a message for each data set with no report."""
        self._reports = reports
        self.records: Records = [
            {"dataset": name} | record for name, report in reports.items() for record in report.to_records()
        ]
        self.notes = [f"{name}: {note}" for name, report in reports.items() for note in report.notes]
        self.errors: Records = [{"dataset": name, "message": message} for name, message in failures.items()]
        self.leaderboard = mean_ranks(self.records)
        self.gates: Records = []
        checkable = [record for record in self.records if record["group"] is None] + _left_out(reports)
        for number, gate in enumerate(gates, 1):
            results, problems = gate.check(checkable)
            self.gates += results
            self.errors += [
                {"dataset": gate.dataset, "message": f"[[gate]] {number}: {problem}"} for problem in problems
            ]

    def to_json(self) -> str:
        return exports.to_json(
            self.records, self.notes, leaderboard=self.leaderboard, gates=self.gates, errors=self.errors
        )

    def to_csv(self) -> str:
        by = list(dict.fromkeys(name for record in self.records for name in record["group"] or ()))
        # Data sets may differ in their segment columns, so each segment's record gets all of them.
        records = [
            record | {"group": dict.fromkeys(by) | record["group"]} if record["group"] else record
            for record in self.records
        ]
        return exports.to_csv(exports.flattened(records, by, {"dataset": "string"} | RECORD_TYPES).values)

    def grids(self) -> dict[str, tables.Grid]:
        """Return the tables to print, by their headings."""
        grids = {f"Data set {name}": report._grid() for name, report in self._reports.items()}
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
        keys = "dataset", "model", "metric", "condition"
        lines = [
            ["passed" if gate["passed"] else "FAILED", *(gate[key] for key in keys), f"{gate['value']:.6g}"]
            for gate in self.gates
        ]
        note = f"{sum(gate['passed'] for gate in self.gates):,} of {len(self.gates):,} passed."
        return tables.Grid(["gate", *keys, "value"], lines, 5, [note])


def _left_out(reports: dict[str, Report]) -> Records:
    """Return an undefined value for each default metric that a model lacks, so that it escapes no gate."""
    return [
        {"dataset": dataset, "model": model, "metric": metric, "value": math.nan}
        for dataset, report in reports.items()
        for model, series in report._board.series.items()
        for metric in report._wanted
        if metric not in series
    ]

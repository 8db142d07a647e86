"""A suite's values, mean ranks and gates, for people and for programs."""

import math

from gpueval.io.suites.gates import Gate
from gpueval.io.suites.ranks import mean_ranks
from gpueval.reports import exports, tables
from gpueval.reports.exports import Records
from gpueval.reports.report import RECORD_TYPES, Report


class SuiteResults:
    def __init__(self, reports: dict[str, Report], failures: dict[str, str], gates: list[Gate]) -> None:
        self.records: Records = [
            {"dataset": name} | one for name, report in reports.items() for one in report.to_records()
        ]
        self.notes = [f"{name}: {note}" for name, report in reports.items() for note in report.notes]
        self.errors: Records = [{"dataset": name, "message": message} for name, message in failures.items()]
        self._reports, self.leaderboard, self.gates = reports, mean_ranks(self.records), []
        checkable = [one for one in self.records if one["group"] is None] + _left_out(reports)
        for number, gate in enumerate(gates, 1):
            results, problems = gate.check(checkable)
            self.gates += results
            self.errors += [
                {"dataset": gate.dataset, "message": f"[[gate]] {number}: {one}"} for one in problems
            ]

    def to_json(self) -> str:
        return exports.to_json(
            self.records, self.notes, leaderboard=self.leaderboard, gates=self.gates, errors=self.errors
        )

    def to_csv(self) -> str:
        by = list(dict.fromkeys(name for one in self.records for name in one["group"] or ()))
        records = [one | {"group": one["group"] and dict.fromkeys(by) | one["group"]} for one in self.records]
        return exports.to_csv(exports.flattened(records, by, {"dataset": "string"} | RECORD_TYPES).values)

    def grids(self) -> dict[str, tables.Grid]:
        """By their headings."""
        grids = {f"Data set {name}": report._grid() for name, report in self._reports.items()}
        metrics = list(dict.fromkeys(metric for one in self.leaderboard for metric in one["by_metric"]))
        if self.leaderboard:
            lines = [
                [one["model"], f"{one['mean_rank']:.2f}", str(one["contests"])]
                + [
                    f"{one['by_metric'][metric]:.2f}" if metric in one["by_metric"] else ""
                    for metric in metrics
                ]
                for one in self.leaderboard
            ]
            note = "Mean ranks, where 1 is best. A contest is one metric on all rows of one data set."
            grids["Leaderboard"] = tables.Grid(["model", "mean rank", "contests", *metrics], lines, 1, [note])
        if self.gates:
            lines = [
                [
                    "passed" if one["passed"] else "FAILED",
                    *(one[key] for key in ("dataset", "model", "metric", "condition")),
                    f"{one['value']:.6g}",
                ]
                for one in self.gates
            ]
            note = f"{sum(one['passed'] for one in self.gates):,} of {len(self.gates):,} passed."
            grids["Gates"] = tables.Grid(
                ["gate", "dataset", "model", "metric", "condition", "value"], lines, 5, [note]
            )
        return grids


def _left_out(reports: dict[str, Report]) -> Records:
    """As undefined values, so that a model which lacks a default metric does not escape its gate."""
    return [
        {"dataset": dataset, "model": model, "metric": metric, "value": math.nan}
        for dataset, report in reports.items()
        for model, own in report._board.series.items()
        for metric in report._wanted
        if metric not in own
    ]

"""A suite's values, mean ranks and gates, for people and for programs."""

from collections import defaultdict
from statistics import fmean
from typing import Any

import numpy as np

from gpueval.evaluation import exports, text
from gpueval.evaluation.exports import Records
from gpueval.evaluation.report import RECORD_TYPES, Report
from gpueval.evaluation.scoreboard import reaches
from gpueval.evaluation.suites.gates import Gate
from gpueval.exceptions import InputError
from gpueval.tallies.registry import find_metric


class SuiteResults:
    def __init__(self, reports: dict[str, Report], failures: dict[str, str], gates: list[Gate]) -> None:
        self.records: Records = [
            {"dataset": name} | one for name, report in reports.items() for one in report.to_records()
        ]
        self.notes = [f"{name}: {note}" for name, report in reports.items() for note in report.notes]
        self.errors: Records = [{"dataset": name, "message": message} for name, message in failures.items()]
        self._reports, self.leaderboard, self.gates = reports, _mean_ranks(self.records), []
        for number, gate in enumerate(gates, 1):
            try:
                if not (checked := gate.check(self.records)):
                    may_be_lost = gate.dataset in failures or (gate.dataset is None and failures)
                    raise InputError(
                        "its data set failed"
                        if may_be_lost
                        else f"no result that it covers has {gate.metric}"
                    )
                self.gates += checked
            except InputError as error:
                self.errors.append(
                    {"dataset": gate.dataset, "message": f"[[gate]] {number} was not checked: {error}"}
                )

    def to_json(self) -> str:
        return exports.to_json(
            self.records, self.notes, leaderboard=self.leaderboard, gates=self.gates, errors=self.errors
        )

    def to_csv(self) -> str:
        by = list(dict.fromkeys(name for one in self.records for name in one["group"] or ()))
        records = [one | {"group": one["group"] and dict.fromkeys(by) | one["group"]} for one in self.records]
        return exports.to_csv(exports.flattened(records, by, {"dataset": "string"} | RECORD_TYPES).values)

    def grids(self) -> dict[str, text.Grid]:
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
            grids["Leaderboard"] = text.Grid(["model", "mean rank", "contests", *metrics], lines, 1, [note])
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
            grids["Gates"] = text.Grid(
                ["gate", "dataset", "model", "metric", "condition", "value"], lines, 5, [note]
            )
        return grids


def _mean_ranks(records: Records) -> Records:
    """Models that tie share their ranks, and an undefined value comes last."""
    contests: dict[tuple[str, str], dict[str, float]] = defaultdict(dict)
    for one in records:
        if one["group"] is None and (metric := find_metric(one["metric"]).metric).direction != "none":
            contests[one["dataset"], one["metric"]][one["model"]] = metric.merit(one["value"])
    ranks: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    has_rivals = len({model for models in contests.values() for model in models}) > 1
    for (_, name), models in contests.items():
        merits = np.array(list(models.values()))
        if np.isnan(merits).all() or (has_rivals and len(models) == 1):  # coming first alone shows nothing
            continue
        merits[np.isnan(merits)] = -np.inf
        for model, merit in zip(models, merits):
            better, not_worse = (
                np.count_nonzero(~reaches(merit, merits)),
                np.count_nonzero(reaches(merits, merit)),
            )
            ranks[model][name].append(float(better + 1 + not_worse) / 2)

    def entry(model: str, by_metric: dict[str, list[float]]) -> dict[str, Any]:
        every = [rank for own in by_metric.values() for rank in own]
        means = {name: fmean(own) for name, own in by_metric.items()}
        return {"model": model, "mean_rank": fmean(every), "contests": len(every), "by_metric": means}

    return sorted((entry(*one) for one in ranks.items()), key=lambda one: one["mean_rank"])

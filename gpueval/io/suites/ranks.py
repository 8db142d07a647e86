"""Each model's mean rank over a suite's contests."""

from collections import defaultdict
from statistics import fmean
from typing import Any

import numpy as np

from gpueval.formulas.registry import find_metric
from gpueval.reports.exports import Records
from gpueval.reports.scoreboard import reaches


def mean_ranks(records: Records) -> Records:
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

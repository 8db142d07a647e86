"""Each model's mean rank over a suite's contests. A contest is one metric on all rows of one data set."""

from collections import defaultdict
from statistics import fmean

import numpy as np

from gpueval.formulas.registry import find_metric
from gpueval.reports.exports import Records
from gpueval.reports.scoreboard import reaches


def mean_ranks(records: Records) -> Records:
    """Return a record for each model, best first. Tied models share ranks, and an undefined value is last."""
    leaderboard: Records = []
    for model, by_metric in _ranks(records).items():
        all_ranks = [rank for ranks in by_metric.values() for rank in ranks]
        leaderboard.append(
            {
                "model": model,
                "mean_rank": fmean(all_ranks),
                "contests": len(all_ranks),
                "by_metric": {name: fmean(ranks) for name, ranks in by_metric.items()},
            }
        )
    return sorted(leaderboard, key=lambda entry: entry["mean_rank"])


def _ranks(records: Records) -> dict[str, dict[str, list[float]]]:
    """Return the rank in each contest, by model and then by metric."""
    contests: dict[tuple[str, str], dict[str, float]] = defaultdict(dict)
    for record in records:
        if record["group"] is None and (metric := find_metric(record["metric"]).metric).direction != "none":
            contests[record["dataset"], record["metric"]][record["model"]] = metric.merit(record["value"])
    ranks: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    has_rivals = len({model for models in contests.values() for model in models}) > 1
    for (_, name), models in contests.items():
        merits = np.array(list(models.values()))
        if np.isnan(merits).all() or (has_rivals and len(models) == 1):  # coming first alone shows nothing
            continue
        merits[np.isnan(merits)] = -np.inf
        for model, merit in zip(models, merits):
            better = np.count_nonzero(~reaches(merit, merits))
            not_worse = np.count_nonzero(reaches(merits, merit))
            ranks[model][name].append(float(better + 1 + not_worse) / 2)
    return ranks

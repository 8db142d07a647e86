"""Sentences on what a reader of a report might overlook."""

from collections.abc import Iterator

import numpy as np

from gpueval.formulas.registry import NamedMetric, builtin_name, find_metric
from gpueval.reports.scoreboard import MetricSeries, Scoreboard, reaches
from gpueval.reports.tables import group_name
from gpueval.tallies.sweep import Sweep
from gpueval.tallies.tally import ROUNDING_SLACK

_MODELS_NAMED = 5
REVERSED = "roc_auc is under 0.5, so the scores rank the classes the wrong way round"


def metrics_for_notes(metrics: list[NamedMetric]) -> list[NamedMetric]:
    """What `observations` needs of a model, whether or not it is reported."""
    names = ["majority_baseline"] * any(builtin_name(named.name) == "accuracy" for named in metrics)
    names += ["roc_auc"] * any(named.metric.tally is Sweep for named in metrics)
    taken = [named.name for named in metrics if named.is_own]
    return [find_metric(name) for name in names if name not in taken]


def remark_notes(remarks: dict[str, list[str]]) -> list[str]:
    """One sentence for all the models that share a remark."""
    models: dict[str, list[str]] = {}
    for name, own in remarks.items():
        for remark in own:
            models.setdefault(remark, []).append(name)
    return [
        f"{'All models' if len(names) == len(remarks) > _MODELS_NAMED else ', '.join(names)}: {remark}."
        for remark, names in models.items()
    ]


def is_reversed(auc: np.ndarray) -> np.ndarray:
    return auc < 0.5 - ROUNDING_SLACK


def observations(board: Scoreboard, for_notes: dict[str, dict[str, MetricSeries]]) -> Iterator[str]:
    yield from _disagreement(board)
    no_better = {
        model: reaches(own["majority_baseline"].values, board.series[model]["accuracy"].values)
        for model, own in for_notes.items()
        if "majority_baseline" in own
    }
    yield from _where(board, no_better, "accuracy does not beat always guessing the largest class")
    reversed_ = {
        model: is_reversed(own["roc_auc"].values) for model, own in for_notes.items() if "roc_auc" in own
    }
    yield from _where(board, reversed_, REVERSED)


def _disagreement(board: Scoreboard) -> Iterator[str]:
    contests = {metric: leaders for metric in board.metrics if len(leaders := board.leaders(metric)) > 1}
    if len(contests) < 2:
        return
    # A model is unbeaten unless it has a metric in which another leads.
    unbeaten, leads = (
        {model: np.full(len(board.rows), start) for model in board.series} for start in (True, False)
    )
    for leaders in contests.values():
        undecided = ~np.any(list(leaders.values()), axis=0)
        for model, is_best in leaders.items():
            unbeaten[model] &= is_best | undecided
            leads[model] |= is_best
    split = np.any(list(leads.values()), axis=0) & ~np.any(
        [unbeaten[model] & leads[model] for model in leads], axis=0
    )
    if not split.any():
        return
    place, winners = int(split.argmax()), {}
    for model in board.series:
        if won := [
            metric for metric, leaders in contests.items() if model in leaders and leaders[model][place]
        ]:
            winners[model] = f"{model} by {', '.join(won)}"
    example = f". In {group_name(board.group_at(place))}" if board.groups else ""
    listed = _some(list(winners.values()), "; ")
    yield f"The metrics disagree on the best model{_in_places(board, split, False)}{example}: {listed}."


def _where(board: Scoreboard, found: dict[str, np.ndarray], remark: str) -> Iterator[str]:
    by_places: dict[str, list[str]] = {}
    for model, places in found.items():
        if places.any():
            by_places.setdefault(_in_places(board, places), []).append(model)
    for places_named, models in by_places.items():
        yield f"{_some(models, ', ')}: {remark}{places_named}."


def _in_places(board: Scoreboard, places: np.ndarray, with_example: bool = True) -> str:
    if board.groups is None:
        return ""
    segments = np.flatnonzero(places[1:]) + 1
    parts = ["all rows together"] * bool(places[0])
    if len(segments):
        example = (
            f", {'such as' if len(segments) > 1 else 'namely'} {group_name(board.group_at(segments[0]))}"
        )
        parts.append(f"{len(segments):,} of {len(places) - 1:,} groups{example * with_example}")
    return f" (in {' and in '.join(parts)})"


def _some(items: list[str], separator: str) -> str:
    more = f" and {len(items) - _MODELS_NAMED:,} more" if len(items) > _MODELS_NAMED else ""
    return separator.join(items[:_MODELS_NAMED]) + more

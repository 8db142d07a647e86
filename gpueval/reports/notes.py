"""Writes a report's notes: sentences on what its reader might overlook."""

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
    """Return the metrics that `observations` needs, whether or not they are reported."""
    names = []
    if any(builtin_name(named.name) == "accuracy" for named in metrics):
        names.append("majority_baseline")
    if any(named.metric.tally is Sweep for named in metrics):
        names.append("roc_auc")
    taken = [named.name for named in metrics if named.is_own]
    return [find_metric(name) for name in names if name not in taken]


def remark_notes(remarks: dict[str, list[str]]) -> list[str]:
    """Return each model's remarks as sentences, with one sentence for the models that share a remark."""
    models: dict[str, list[str]] = {}
    for name, of_model in remarks.items():
        for remark in of_model:
            models.setdefault(remark, []).append(name)
    return [
        f"{'All models' if len(names) == len(remarks) > _MODELS_NAMED else ', '.join(names)}: {remark}."
        for remark, names in models.items()
    ]


def is_reversed(auc: np.ndarray) -> np.ndarray:
    return auc < 0.5 - ROUNDING_SLACK


def observations(board: Scoreboard, for_notes: dict[str, dict[str, MetricSeries]]) -> Iterator[str]:
    """Yield notes on the values. `for_notes` has each model's series of `metrics_for_notes`."""
    yield from _disagreement(board)
    no_better = {
        model: reaches(series["majority_baseline"].values, board.series[model]["accuracy"].values)
        for model, series in for_notes.items()
        if "majority_baseline" in series
    }
    yield from _notes_where(board, no_better, "accuracy does not beat always guessing the largest class")
    wrong_way_round = {
        model: is_reversed(series["roc_auc"].values)
        for model, series in for_notes.items()
        if "roc_auc" in series
    }
    yield from _notes_where(board, wrong_way_round, REVERSED)


def _disagreement(board: Scoreboard) -> Iterator[str]:
    """Yield a note if there is a place where no model leads by all its metrics."""
    contests = {metric: leaders for metric in board.metrics if len(leaders := board.leaders(metric)) > 1}
    if len(contests) < 2:
        return
    # A model is unbeaten unless it has a metric in which another leads.
    unbeaten = {model: np.full(len(board.rows), True) for model in board.series}
    leads = {model: np.full(len(board.rows), False) for model in board.series}
    for leaders in contests.values():
        undecided = ~np.any(list(leaders.values()), axis=0)
        for model, is_best in leaders.items():
            unbeaten[model] &= is_best | undecided
            leads[model] |= is_best
    has_leader = np.any(list(leads.values()), axis=0)
    has_overall_winner = np.any([unbeaten[model] & leads[model] for model in leads], axis=0)
    split = has_leader & ~has_overall_winner
    if not split.any():
        return
    place = int(split.argmax())
    winners = []
    for model in board.series:
        won = [metric for metric, leaders in contests.items() if model in leaders and leaders[model][place]]
        if won:
            winners.append(f"{model} by {', '.join(won)}")
    where = _in_places(board, split, with_example=False)
    example = f". In {group_name(board.group_at(place))}" if board.groups else ""
    yield f"The metrics disagree on the best model{where}{example}: {_some(winners, '; ')}."


def _notes_where(board: Scoreboard, found: dict[str, np.ndarray], remark: str) -> Iterator[str]:
    """Yield the remark with the models and places that it applies to. `found` has a mask for each model."""
    by_places: dict[str, list[str]] = {}
    for model, places in found.items():
        if places.any():
            by_places.setdefault(_in_places(board, places), []).append(model)
    for places_named, models in by_places.items():
        yield f"{_some(models, ', ')}: {remark}{places_named}."


def _in_places(board: Scoreboard, places: np.ndarray, with_example: bool = True) -> str:
    """Return a mask of places in words, such as " (in 1 of 2 groups, namely split=test)"."""
    if board.groups is None:
        return ""
    segments = np.flatnonzero(places[1:]) + 1
    phrases = ["all rows together"] if places[0] else []
    if len(segments):
        phrase = f"{len(segments):,} of {len(places) - 1:,} groups"
        if with_example:
            lead_in = "such as" if len(segments) > 1 else "namely"
            phrase += f", {lead_in} {group_name(board.group_at(segments[0]))}"
        phrases.append(phrase)
    return f" (in {' and in '.join(phrases)})"


def _some(items: list[str], separator: str) -> str:
    more = f" and {len(items) - _MODELS_NAMED:,} more" if len(items) > _MODELS_NAMED else ""
    return separator.join(items[:_MODELS_NAMED]) + more

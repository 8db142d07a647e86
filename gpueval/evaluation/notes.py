"""Sentences on what a reader of a report might overlook."""

from collections.abc import Iterator

import numpy as np

from gpueval.evaluation.scoreboard import Scoreboard, reaches
from gpueval.evaluation.text import group_name
from gpueval.tallies.tally import ROUNDING_SLACK

_MODELS_NAMED = 5


def observations(board: Scoreboard, baselines: dict[str, np.ndarray]) -> Iterator[str]:
    """`baselines` has the majority baseline of each model that has an accuracy."""
    yield from _disagreement(board)
    no_better = {
        model: reaches(baseline, board.series[model]["accuracy"].values)
        for model, baseline in baselines.items()
    }
    yield from _where(board, no_better, "accuracy does not beat always guessing the largest class")
    reversed_ = {
        model: own["roc_auc"].values < 0.5 - ROUNDING_SLACK
        for model, own in board.series.items()
        if "roc_auc" in own
    }
    yield from _where(
        board, reversed_, "roc_auc is under 0.5, so the scores rank the classes the wrong way round"
    )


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

"""Lays a report out by column, straight from its arrays, since a dict for each record is slow and large."""

from typing import NamedTuple

import numpy as np

from gpueval.reports.class_scoreboard import ClassScoreboard
from gpueval.reports.exports import FlatTable, Picked
from gpueval.reports.scoreboard import MetricSeries, Scoreboard
from gpueval.type_names import Label


class _Line(NamedTuple):
    """A record that each place has. Its value is at `start + place * step` among all series end to end."""

    model: str
    label: Label | None
    metric: str
    method: str | None
    start: int
    step: int


def flat_table(board: Scoreboard, by_class: ClassScoreboard | None, types: dict[str, str]) -> FlatTable:
    """Return the records of `Report.to_records`, in the same order, by column."""
    boards: list[tuple[Scoreboard, list[Label | None]]] = [(board, [None])]
    if by_class:
        boards.append((by_class.board, [*by_class.labels]))
    all_series: list[MetricSeries] = []
    lines: list[_Line] = []
    leaders, grids, start = [], [], 0
    for model in board.series:
        first_line = len(lines)
        for source, labels in boards:
            firsts = []  # each metric's line for the first label
            for metric, series in source.series[model].items():
                method = series.intervals.method if series.intervals else None
                firsts.append(_Line(model, None, str(metric), method, start, len(labels)))
                all_series.append(series)
                leaders.append(source.leaders(metric)[model])
                start += len(series.values)
            lines += [
                line._replace(label=label, start=line.start + index)
                for index, label in enumerate(labels)
                for line in firsts
            ]
        grids.append(np.mgrid[: len(board.rows), first_line : len(lines)].reshape(2, -1))

    place, line = np.hstack(grids)
    models, classes, metrics, methods, starts, steps = zip(*lines)
    at = np.take(starts, line) + place * np.take(steps, line)
    fields = {
        "model": Picked(models, line),
        "label": Picked(classes, line),
        "metric": Picked(metrics, line),
        "value": Picked(np.concatenate([series.values for series in all_series]), at),
        "lower": Picked(np.ma.concatenate([_bounds(series, "lower") for series in all_series]), at),
        "upper": Picked(np.ma.concatenate([_bounds(series, "upper") for series in all_series]), at),
        "method": Picked(methods, line),
        "rows": Picked(board.rows, place),
        "best": Picked(np.concatenate(leaders), at),
        "note": Picked(np.concatenate([series.reasons for series in all_series]), at),
    }
    by = {} if board.groups is None else board.groups.values
    groups = {name: Picked([None, *values], place) for name, values in by.items()}
    return FlatTable.of(fields, groups or {"group": Picked([None], place)}, types)


def _bounds(series: MetricSeries, side: str) -> np.ndarray:
    """Return the "lower" or the "upper" ends of the intervals, which are masked if there are none."""
    if series.intervals is None:
        return np.ma.masked_array(np.zeros(len(series.values)), True)
    return np.broadcast_to(getattr(series.intervals, side), len(series.values))

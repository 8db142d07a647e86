"""`OverGroups`: the mean and the spread of a metric over the segments of a report."""

import math
from typing import NamedTuple

import numpy as np

from gpueval.formulas.display import shown_value
from gpueval.plots.grids import Grid
from gpueval.reports.exports import Records
from gpueval.reports.scoreboard import Scoreboard

_VALUES = "mean", "std", "min", "max"


class OverGroups(NamedTuple):
    """A metric over folds, series or queries, as `Report.over_groups` returns it. It is a named tuple.

    Attributes:
        mean: The mean of the segments' values.
        std: Their standard deviation, with n - 1 in the denominator. It is NaN for fewer than two values.
        min: The lowest value.
        max: The highest value.
        groups: The number of segments that have a value.
        undefined: The number of segments that have none, and are left out.
    """

    mean: float
    std: float
    min: float
    max: float
    groups: int
    undefined: int


def summarised(values: np.ndarray, weights: np.ndarray | None) -> OverGroups:
    """Summarise the segments' values. Only the ratios of the weights matter."""
    is_defined = ~np.isnan(values)
    defined, undefined = values[is_defined], int(np.count_nonzero(~is_defined))
    if not len(defined):
        return OverGroups(math.nan, math.nan, math.nan, math.nan, 0, undefined)
    low, high = float(defined.min()), float(defined.max())
    shares = np.ones(len(defined)) if weights is None else weights[is_defined] / weights[is_defined].max()
    with np.errstate(all="ignore"):
        mean = min(max(float(shares @ defined / shares.sum()), low), high)
        # This denominator makes the variance unbiased, and is n - 1 for equal weights.
        freedom = shares.sum() - shares @ shares / shares.sum()
        std = float(np.sqrt(shares @ (defined - mean) ** 2 / freedom)) if len(defined) > 1 else math.nan
    return OverGroups(mean, std, low, high, len(defined), undefined)


def records_over_groups(board: Scoreboard) -> Records:
    """Return a record for each model and metric, in which every segment counts alike."""
    return [
        {"model": model, "metric": str(metric)} | summarised(series.values[1:], None)._asdict()
        for model, of_model in board.series.items()
        for metric, series in of_model.items()
    ]


def grid_over_groups(records: Records) -> Grid:
    lines = [
        [
            record["model"],
            record["metric"],
            *(shown_value(record["metric"], record[field]) for field in _VALUES),
            f"{record['groups']:,}",
            f"{record['undefined']:,}",
        ]
        for record in records
    ]
    note = "Each group counts alike, and one whose value is undefined is left out."
    return Grid(["model", "metric", *OverGroups._fields], lines, 2, [note])


def with_summaries(records: Records, summaries: Records) -> Records:
    """Return the records with the fields of `OverGroups`, which are filled in the records of all rows."""

    def key(record: dict[str, str]) -> tuple[str | None, ...]:
        return record.get("dataset"), record["model"], record["metric"]

    empty, by_key = dict.fromkeys(OverGroups._fields), {key(summary): summary for summary in summaries}
    return [
        record
        | empty
        | ({} if record["group"] or record.get("label") is not None else by_key.get(key(record), {}))
        for record in records
    ]

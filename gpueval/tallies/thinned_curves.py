"""A sweep's curves with only the points that a drawing can show."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpueval.formulas import count_ratios
from gpueval.formulas.count_ratios import Counts
from gpueval.formulas.registry import METRICS, builtin_name, find_metric
from gpueval.tallies.class_counts import ClassCounts
from gpueval.tallies.confusion import Confusion
from gpueval.tallies.tally import Origin
from gpueval.tallies.threshold_search import is_cost

Line = tuple[np.ndarray, np.ndarray]

THRESHOLD_METRICS = {
    "precision": count_ratios.PRECISION,
    "recall": count_ratios.RECALL,
    "f1": count_ratios.F1,
}
_FURTHEST_DRAWN = 1e300  # an axis cannot span all of float64
_FEWEST_THINNED = 100
_CURVES = {
    "roc": (count_ratios.FPR, count_ratios.RECALL),
    "precision_recall": (count_ratios.RECALL, count_ratios.PRECISION),
    "gains": (count_ratios.PREDICTED_POSITIVE_RATE, count_ratios.RECALL),
}


class ThinnedCurves(NamedTuple):
    lines: dict[str, Line]  # the curves by name, and metrics or the cost against the threshold
    roc_auc: float
    average_precision: float
    positive_share: float
    best: tuple[Any, float, float] | None  # the objective, its threshold and its value


def thinned(x: np.ndarray, y: np.ndarray, columns: int) -> Line:
    """For a monotone x: the first, last, lowest and highest point in each of that many equal columns."""
    defined = ~(np.isnan(x) | np.isnan(y))
    x, y = (x, y) if defined.all() else (x[defined], y[defined])
    if len(x) <= max(columns, _FEWEST_THINNED):
        return x, y
    reach = abs(x / 2 - x[0] / 2)  # halved, so that it cannot overflow
    starts = np.unique(np.searchsorted(reach, np.linspace(0, reach[-1], columns, endpoint=False)))
    starts = starts[starts < len(x)]
    sizes, kept = np.diff(starts, append=len(x)), [starts, starts[1:] - 1, np.array([len(x) - 1])]
    for extreme in (np.minimum, np.maximum):
        reaching = np.flatnonzero(y == extreme.reduceat(y, starts).repeat(sizes))
        kept.append(reaching[np.searchsorted(reaching, starts)])
    points = np.unique(np.concatenate(kept))
    return x[points], y[points]


def _lines_of(
    names: list[str], totals: tuple[float, float], costs: Counts, columns: int, table: Any
) -> list[Line]:
    thresholds, tp, fp = (column.astype(float) for column in table)
    thresholds = thresholds.clip(-_FURTHEST_DRAWN, _FURTHEST_DRAWN)
    counts = Counts(tp, fp, np.maximum(totals[0] - tp, 0), np.maximum(totals[1] - fp, 0))

    def line(name: str) -> Line:
        if builtin_name(name) in _CURVES:
            x, y = (np.divide(*fraction.terms(*counts)) for fraction in _CURVES[name])
            return x, y
        if builtin_name(name) in THRESHOLD_METRICS:
            return thresholds, np.divide(*THRESHOLD_METRICS[name].terms(*counts))
        if is_cost(name):
            return thresholds, np.dot(costs, counts)
        margins = np.array([[counts.tn, tp], [counts.fn, fp], [fp, counts.fn]]).swapaxes(1, 2)
        _, metric, arguments = find_metric(name)
        tally = Confusion(ClassCounts(margins, None), [0, 1], 1, Origin("cpu", 0))
        return thresholds, metric.measure(tally, *arguments).value

    def thin(name: str, x: np.ndarray, y: np.ndarray) -> Line:
        share = np.nan_to_num(x[-1] - x[0]) if name in _CURVES and len(x) else 1  # of the width of the plot
        return thinned(x, y, math.ceil(columns * share) + 1)

    with np.errstate(invalid="ignore", divide="ignore"):
        return [thin(name, *line(name)) for name in names]


def thinned_curves_of(sweep: Any, names: list[str], columns: int, costs: Counts, best: Any) -> ThinnedCurves:
    """`best` is None, or an objective and its `Cutoff`. The table is taken in parts, and never held whole."""
    totals = float(sweep._ranking.positives), float(sweep._ranking.negatives)
    parts, lines = sweep._ranking.map_tables(partial(_lines_of, names, totals, costs, columns)), {}
    for index, name in enumerate(names):
        x, y = (np.concatenate([np.empty(0), *(part[index][axis] for part in parts)]) for axis in (0, 1))
        if name in _CURVES and len(x):
            x, y = np.r_[0, x], np.r_[y[0] if name == "precision_recall" else 0, y]
        lines[name] = thinned(x, y, columns)
    areas = [METRICS[name].measure(sweep).value for name in ("roc_auc", "average_precision")]
    share = totals[0] / (sum(totals) or np.nan)
    return ThinnedCurves(
        lines, areas[0], areas[1], share, best and (best[0], best[1].threshold, best[1].value)
    )

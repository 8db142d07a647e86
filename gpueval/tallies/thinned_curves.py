"""Thins a sweep's curves to the points that a drawing can show."""

import math
from functools import partial

import numpy as np

from gpueval.formulas import count_ratios
from gpueval.formulas.count_ratios import Counts
from gpueval.formulas.registry import METRICS, Objective, builtin_name, find_metric, is_cost
from gpueval.plots.curves import Line, ThinnedCurves
from gpueval.tallies.class_counts import ClassCounts
from gpueval.tallies.confusion import Confusion
from gpueval.tallies.cutoff import Cutoff
from gpueval.tallies.ranking import StepTable
from gpueval.tallies.tally import Origin
from gpueval.tallies.threshold_search import SweepLike

# The metrics that are always drawn against the threshold.
THRESHOLD_METRICS = {
    "precision": count_ratios.PRECISION,
    "recall": count_ratios.RECALL,
    "f1": count_ratios.F1,
}
_FURTHEST_DRAWN = 1e300  # an axis cannot span all of float64
_FEWEST_THINNED = 100
_CURVES = {  # x and y
    "roc": (count_ratios.FPR, count_ratios.RECALL),
    "precision_recall": (count_ratios.RECALL, count_ratios.PRECISION),
    "gains": (count_ratios.PREDICTED_POSITIVE_RATE, count_ratios.RECALL),
}


def thinned(x: np.ndarray, y: np.ndarray, columns: int) -> Line:
    """Cut a monotone x into equal columns, and keep the first, last, lowest and highest point of each."""
    defined = ~(np.isnan(x) | np.isnan(y))
    if not defined.all():
        x, y = x[defined], y[defined]
    if len(x) <= max(columns, _FEWEST_THINNED):
        return x, y
    reach = abs(x / 2 - x[0] / 2)  # halved, so that it cannot overflow
    starts = np.unique(np.searchsorted(reach, np.linspace(0, reach[-1], columns, endpoint=False)))
    starts = starts[starts < len(x)]
    sizes = np.diff(starts, append=len(x))
    kept = [starts, starts[1:] - 1, np.array([len(x) - 1])]
    for extreme in (np.minimum, np.maximum):
        reaching = np.flatnonzero(y == extreme.reduceat(y, starts).repeat(sizes))
        kept.append(reaching[np.searchsorted(reaching, starts)])
    points = np.unique(np.concatenate(kept))
    return x[points], y[points]


def _lines_of(
    names: list[str], totals: tuple[float, float], costs: Counts[float], columns: int, table: StepTable
) -> list[Line]:
    """Return each named line, thinned, for one part of the table of steps."""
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
        # Any other metric is read from a tally that has each step as a segment.
        _, metric, arguments = find_metric(name)
        tally = Confusion(ClassCounts.of_positive(counts), [0, 1], 1, Origin("cpu", 0))
        return thresholds, metric.measure(tally, *arguments).value

    def thin(name: str, x: np.ndarray, y: np.ndarray) -> Line:
        share_of_width = np.nan_to_num(x[-1] - x[0]) if name in _CURVES and len(x) else 1
        return thinned(x, y, math.ceil(columns * share_of_width) + 1)

    with np.errstate(invalid="ignore", divide="ignore"):
        return [thin(name, *line(name)) for name in names]


def thinned_curves_of(
    sweep: SweepLike,
    names: list[str],
    columns: int,
    costs: Counts[float],
    best: tuple[Objective, Cutoff] | None,
) -> ThinnedCurves:
    """Return the named curves and metrics, thinned. The table is read in parts, and never held whole."""
    ranking = sweep._whole_ranking
    totals = float(ranking.positives), float(ranking.negatives)
    parts = ranking.map_tables(partial(_lines_of, names, totals, costs, columns))
    lines = {}
    for index, name in enumerate(names):
        x, y = (np.concatenate([np.empty(0), *(part[index][axis] for part in parts)]) for axis in (0, 1))
        if name in _CURVES and len(x):  # start at the point where nobody is flagged
            x, y = np.r_[0, x], np.r_[y[0] if name == "precision_recall" else 0, y]
        lines[name] = thinned(x, y, columns)
    return ThinnedCurves(
        lines,
        roc_auc=METRICS["roc_auc"].measure(sweep).value,
        average_precision=METRICS["average_precision"].measure(sweep).value,
        positive_share=totals[0] / (sum(totals) or np.nan),
        best=None if best is None else (best[0], best[1].threshold, best[1].value),
    )

"""Draws a sweep's curves, once they have been thinned to the points that a drawing can show."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gpueval.formulas.registry import COST, Objective, is_cost
from gpueval.plots.canvas import LegendPlace, add_reference, finish, labelled, plain, titled

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Line = tuple[np.ndarray, np.ndarray]  # x and y

KINDS = ("roc", "precision_recall", "gains", "threshold", COST)
_AGAINST_CHANCE = {  # the title, and the names of the axes
    "roc": ("ROC", "false positive rate", "true positive rate"),
    "precision_recall": ("Precision and recall", "recall", "precision"),
    "gains": ("Gains", "share of rows flagged", "share of positives found"),
}
_UNIT_LIMITS = (-0.01, 1.01)
_FEWEST_COLUMNS = 2048


class ThinnedCurves(NamedTuple):
    """All that is drawn of a sweep."""

    lines: dict[str, Line]  # the curves by kind, and metrics or the cost against the threshold
    roc_auc: float
    average_precision: float
    positive_share: float
    best: tuple[Objective, float, float] | None  # the objective, its best threshold and its value there


def columns_for(ax: Axes) -> int:
    """Return how many columns a curve is thinned to on these axes: at least two for each pixel."""
    return max(_FEWEST_COLUMNS, 2 * math.ceil(ax.bbox.width))


def draw(curves: ThinnedCurves, kind: str, ax: Axes, label: str | None) -> Axes:
    """Draw the plot of one of `KINDS`, and return the axes."""
    if kind in _AGAINST_CHANCE:
        return _draw_against_chance(curves, kind, ax, label)
    return _draw_by_threshold(curves, kind, ax, label)


def _draw_against_chance(curves: ThinnedCurves, kind: str, ax: Axes, label: str | None) -> Axes:
    corner: LegendPlace
    if kind == "precision_recall":
        summary = f"AP {curves.average_precision:.4f}"
        chance = [curves.positive_share, curves.positive_share]
        style, corner = "steps-pre", "lower left"
    else:
        summary = f"AUC {curves.roc_auc:.4f}" if kind == "roc" else ""
        chance = [0, 1]
        style, corner = "default", "lower right"
    ax.plot(*curves.lines[kind], drawstyle=style, label=labelled(label, summary) or "model")
    add_reference(ax, [0, 1], chance, "chance")
    title, xlabel, ylabel = _AGAINST_CHANCE[kind]
    return finish(ax, corner, title=title, xlabel=xlabel, ylabel=ylabel, xlim=_UNIT_LIMITS, ylim=_UNIT_LIMITS)


def _draw_by_threshold(curves: ThinnedCurves, kind: str, ax: Axes, label: str | None) -> Axes:
    if kind == COST:
        names = [COST]
        title, ylabel = "Cost by threshold", "total cost"
    else:
        names = [name for name in curves.lines if name not in KINDS]
        title, ylabel = "Metrics by threshold", "value"
    for name in names:
        ax.plot(*curves.lines[name], drawstyle="steps-post", label=name)  # thresholds descend
    _mark_optimum(ax, curves, kind)
    return finish(ax, "best", title=titled(title, label), xlabel="threshold", ylabel=ylabel)


def _mark_optimum(ax: Axes, curves: ThinnedCurves, kind: str) -> None:
    if curves.best is None:
        return
    objective, threshold, value = curves.best
    where = "flagging nobody" if math.isinf(threshold) else f"at {threshold:.4g}"
    words = f"best {plain(str(getattr(objective, '__name__', objective)))}: {value:.4g} {where}"
    thresholds = curves.lines[COST if kind == COST else "f1"][0]
    x = float(np.clip(threshold, thresholds.min(), thresholds.max())) if len(thresholds) else 0.0
    ax.axvline(x, color="black", linestyle=":", linewidth=1, label=words)
    objective_is_drawn = isinstance(objective, str) and is_cost(objective) == (kind == COST)
    if objective_is_drawn and math.isfinite(threshold):
        ax.plot([x], [value], "o", color="black", markersize=5)

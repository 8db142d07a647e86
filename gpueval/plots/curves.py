"""Draws a sweep's curves."""

import math
from typing import Any

import numpy as np

from gpueval.exceptions import InputError
from gpueval.formulas.count_ratios import Counts
from gpueval.plots.canvas import add_reference, axes_or_new, finish, labelled, plain
from gpueval.tallies.sweep import Sweep
from gpueval.tallies.thinned_curves import THRESHOLD_METRICS, ThinnedCurves, thinned_curves_of
from gpueval.tallies.threshold_search import COST, is_cost, objective_of

KINDS = ("roc", "precision_recall", "gains", "threshold", COST)
_AGAINST_CHANCE = {  # the title, and the names of the axes
    "roc": ("ROC", "false positive rate", "true positive rate"),
    "precision_recall": ("Precision and recall", "recall", "precision"),
    "gains": ("Gains", "share of rows flagged", "share of positives found"),
}
_UNIT_SQUARE = {"xlim": (-0.01, 1.01), "ylim": (-0.01, 1.01)}
_PIXELS = 2048


def plot_sweep(sweep: Sweep, kind: str, ax: Any, label: str | None, search: dict[str, Any]) -> Any:
    if kind not in KINDS:
        raise InputError(f"kind must be one of {', '.join(map(repr, KINDS))}, not {kind!r}")
    if search and kind not in ("threshold", COST):
        raise InputError(f'{", ".join(search)} applies to the kinds "threshold" and "cost"')
    objective = objective_of(search.pop("objective", COST if kind == COST else "f1"))
    best = sweep.best(objective, **search) if kind in ("threshold", COST) else None
    costs = Counts(*(float(search.get(f"{cell}_cost", 0)) for cell in Counts._fields))
    if kind == COST and not any(costs):
        raise InputError("a plot of the cost needs a cost, such as fp_cost")
    names = [kind]
    if kind == "threshold":
        names = list(
            dict.fromkeys(
                [*THRESHOLD_METRICS, *[objective] * (isinstance(objective, str) and not is_cost(objective))]
            )
        )
    ax = axes_or_new(ax)
    # A wider figure needs more points.
    outlines = thinned_curves_of(
        sweep, names, max(_PIXELS, 2 * math.ceil(ax.bbox.width)), costs, best and (objective, best)
    )
    return draw(outlines, kind, ax, label)


def draw(outlines: ThinnedCurves, kind: str, ax: Any, label: str | None) -> Any:
    lines, share = outlines.lines, outlines.positive_share
    if kind in _AGAINST_CHANCE:
        title, xlabel, ylabel = _AGAINST_CHANCE[kind]
        if kind == "precision_recall":
            figure, style, chance = f"AP {outlines.average_precision:.4f}", "steps-pre", [share, share]
        else:
            figure, style, chance = f"AUC {outlines.roc_auc:.4f}" if kind == "roc" else "", "default", [0, 1]
        ax.plot(*lines[kind], drawstyle=style, label=labelled(label, figure) or "model")
        add_reference(ax, [0, 1], chance, "chance")
        corner = "lower left" if kind == "precision_recall" else "lower right"
        return finish(ax, corner, title=title, xlabel=xlabel, ylabel=ylabel, **_UNIT_SQUARE)
    for name in [COST] if kind == COST else [name for name in lines if name not in KINDS]:
        ax.plot(*lines[name], drawstyle="steps-post", label=name)  # thresholds descend
    if outlines.best is not None:
        _mark_optimum(ax, outlines, kind)
    title = f"{'Cost' if kind == COST else 'Metrics'} by threshold" + (
        "" if label is None else f": {plain(label)}"
    )
    return finish(
        ax, "best", title=title, xlabel="threshold", ylabel="total cost" if kind == COST else "value"
    )


def _mark_optimum(ax: Any, outlines: ThinnedCurves, kind: str) -> None:
    assert outlines.best is not None
    objective, threshold, value = outlines.best
    where = "flagging nobody" if math.isinf(threshold) else f"at {threshold:.4g}"
    words = f"best {plain(getattr(objective, '__name__', objective))}: {value:.4g} {where}"
    thresholds = outlines.lines[COST if kind == COST else "f1"][0]
    x = float(np.clip(threshold, thresholds.min(), thresholds.max())) if len(thresholds) else 0.0
    ax.axvline(x, color="black", linestyle=":", linewidth=1, label=words)
    if isinstance(objective, str) and is_cost(objective) == (kind == COST) and math.isfinite(threshold):
        ax.plot([x], [value], "o", color="black", markersize=5)

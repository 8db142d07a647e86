"""Draws confusion matrices, calibration, errors, and values with their intervals."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpueval.exceptions import InputError
from gpueval.formulas.registry import METRICS
from gpueval.plots.canvas import add_reference, axes_or_new, finish, labelled, plain
from gpueval.reports.tables import shown_value
from gpueval.tallies.calibration import Calibration
from gpueval.tallies.confusion import Confusion
from gpueval.tallies.errors import Errors

_MOST_WRITTEN_CLASSES = 10
_MOST_NAMED_CLASSES = 30
_MOST_DRAWN_CLASSES = 2000


def _title(title: str, label: str | None) -> str:
    return title if label is None else f"{title}: {plain(label)}"


def plot_confusion(tally: Confusion, ax: Any, label: str | None) -> Any:
    matrix, classes = tally.matrix, len(tally.matrix)
    if not 0 < classes <= _MOST_DRAWN_CLASSES:
        raise InputError(f"a plot takes 1 to {_MOST_DRAWN_CLASSES:,} classes, and there are {classes:,}")
    ax, totals = axes_or_new(ax), matrix.sum(axis=1, keepdims=True)
    shares = matrix / np.where(totals, totals, 1)
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="none", aspect="auto")
    if classes <= _MOST_WRITTEN_CLASSES:
        for (true, predicted), count in np.ndenumerate(matrix):
            share = f"{shares[true, predicted]:.1%}" if totals[true, 0] else "-"
            style = {
                "color": "white" if shares[true, predicted] > 0.5 else "black",
                "fontsize": min(11, 52 / classes),
            }
            shown = f"{count:,.0f}" if count >= 100 or count == int(count) else f"{count:.3g}"
            ax.text(predicted, true, f"{shown}\n{share}", ha="center", va="center", **style)
    if classes <= _MOST_NAMED_CLASSES:
        names = ["the rest" if one is None else plain(one) for one in tally.labels.tolist()]
        is_crowded = classes * max(map(len, names)) > 45
        ax.set_xticks(range(classes), names, **({"rotation": 45, "ha": "right"} if is_crowded else {}))
        ax.set_yticks(range(classes), names)
    return finish(
        ax,
        None,
        title=_title("Confusion", label),
        xlabel="predicted (shares are of the true class)",
        ylabel="true",
    )


def plot_calibration(tally: Calibration, ax: Any, label: str | None) -> Any:
    ax, curve = axes_or_new(ax), tally.curve()
    ece = METRICS["ece"].measure(tally).value
    ax.plot(
        curve.predicted, curve.observed, marker="o", markersize=4, label=labelled(label, f"ECE {ece:.4f}")
    )
    add_reference(ax, [0, 1], [0, 1], "perfect")
    limits = {"xlim": (-0.02, 1.02), "ylim": (-0.02, 1.02)}
    return finish(
        ax,
        "upper left",
        title="Calibration",
        xlabel="mean probability",
        ylabel="share of positives",
        **limits,
    )


def plot_errors(tally: Errors, ax: Any, label: str | None) -> Any:
    names = [
        name
        for name in ("bias", "mae", "rmse", "max_error")
        if all(term.name in tally._sums for term in METRICS[name].needs())
    ]
    ax, values = axes_or_new(ax), [METRICS[name].measure(tally).value for name in names]
    bars = ax.barh(names, np.nan_to_num(values, posinf=0, neginf=0))
    ax.bar_label(bars, [shown_value(None, value) for value in values], padding=3)
    return finish(ax, None, title=_title("Errors", label), xlabel="in the truth's units", xmargin=0.2)


def plot_values(
    ax: Any,
    names: Sequence[Sequence[str]],
    records: Sequence[dict[str, Any]],
    field: str,
    title: str,
    axis: str,
) -> Any:
    """A line for each record, with its interval if it has one. A name's parts are users' text."""
    ax = axes_or_new(ax)
    for place, record in enumerate(records):
        colour, value = "C0" if record.get("best", True) else "grey", record[field]
        if record["lower"] is not None:
            ax.plot([record["lower"], record["upper"]], [place] * 2, color=colour, marker="|", linewidth=1.5)
        ax.plot([value], [place], "o", color=colour)
        shown = shown_value(record["metric"], value)
        ax.text(1.01, place, shown, transform=ax.get_yaxis_transform(), va="center", fontsize="small")
    if field == "difference":
        ax.axvline(0, color="grey", linestyle="--", linewidth=1)
    ax.set_yticks(range(len(names)), [" - ".join(map(plain, parts)) for parts in names])
    ax.locator_params(axis="x", nbins=5)
    return finish(ax, None, title=title.replace("$", r"\$"), xlabel=axis, ylim=(len(names) - 0.5, -0.5))

"""Draws confusion matrices, calibration, errors, and values with their intervals."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gpueval.exceptions import InputError
from gpueval.formulas.display import shown_value
from gpueval.plots.canvas import add_reference, axes_or_new, finish, labelled, plain, titled
from gpueval.type_names import Label

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_WRITTEN_CLASSES = 10
_MOST_NAMED_CLASSES = 30
_MOST_DRAWN_CLASSES = 2000
_MOST_LEVEL_LETTERS = 45  # along the x axis; with more, the names are slanted


def plot_confusion(
    matrix: np.ndarray, class_labels: Sequence[Label | None], ax: Axes | None, label: str | None
) -> Axes:
    """Draw a matrix whose rows are the true classes. A class label of None stands for all other classes."""
    classes = len(matrix)
    if not 0 < classes <= _MOST_DRAWN_CLASSES:
        raise InputError(f"a plot takes 1 to {_MOST_DRAWN_CLASSES:,} classes, and there are {classes:,}")
    ax = axes_or_new(ax)
    totals = matrix.sum(axis=1, keepdims=True)
    shares = matrix / np.where(totals, totals, 1)
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="none", aspect="auto")
    if classes <= _MOST_WRITTEN_CLASSES:
        for (true, predicted), count in np.ndenumerate(matrix):
            share = f"{shares[true, predicted]:.1%}" if totals[true, 0] else "-"
            shown = f"{count:,.0f}" if count >= 100 or count == int(count) else f"{count:.3g}"
            ax.text(
                predicted,
                true,
                f"{shown}\n{share}",
                ha="center",
                va="center",
                color="white" if shares[true, predicted] > 0.5 else "black",
                fontsize=min(11, 52 / classes),
            )
    if classes <= _MOST_NAMED_CLASSES:
        names = ["the rest" if name is None else plain(name) for name in class_labels]
        if classes * max(map(len, names)) > _MOST_LEVEL_LETTERS:
            ax.set_xticks(range(classes), names, rotation=45, ha="right")
        else:
            ax.set_xticks(range(classes), names)
        ax.set_yticks(range(classes), names)
    return finish(
        ax,
        None,
        title=titled("Confusion", label),
        xlabel="predicted (shares are of the true class)",
        ylabel="true",
    )


def plot_calibration(
    predicted: np.ndarray, observed: np.ndarray, ece: float, ax: Axes | None, label: str | None
) -> Axes:
    """Draw each bin's share of positives against its mean probability."""
    ax = axes_or_new(ax)
    ax.plot(predicted, observed, marker="o", markersize=4, label=labelled(label, f"ECE {ece:.4f}"))
    add_reference(ax, [0, 1], [0, 1], "perfect")
    return finish(
        ax,
        "upper left",
        title="Calibration",
        xlabel="mean probability",
        ylabel="share of positives",
        xlim=(-0.02, 1.02),
        ylim=(-0.02, 1.02),
    )


def plot_errors(errors: Mapping[str, float], ax: Axes | None, label: str | None) -> Axes:
    """Draw a bar for each metric. All must be in the truth's units."""
    ax = axes_or_new(ax)
    values = list(errors.values())
    bars = ax.barh(list(errors), np.nan_to_num(values, posinf=0, neginf=0))
    ax.bar_label(bars, [shown_value(None, value) for value in values], padding=3)
    return finish(ax, None, title=titled("Errors", label), xlabel="in the truth's units", xmargin=0.2)


def plot_values(
    ax: Axes | None,
    names: Sequence[Sequence[str]],
    records: Sequence[Mapping[str, Any]],
    field: str,
    title: str,
    axis: str,
) -> Axes:
    """Draw each record's `field` as a point on a line of its own, with its interval if it has one.

    Each record's name is a sequence of users' text, such as the two models of a pair.
    """
    ax = axes_or_new(ax)
    for line, record in enumerate(records):
        value = record[field]
        colour = "C0" if record.get("best", True) else "grey"
        if record["lower"] is not None:
            ax.plot([record["lower"], record["upper"]], [line, line], color=colour, marker="|", linewidth=1.5)
        ax.plot([value], [line], "o", color=colour)
        shown = shown_value(record["metric"], value)
        ax.text(1.01, line, shown, transform=ax.get_yaxis_transform(), va="center", fontsize="small")
    if field == "difference":
        ax.axvline(0, color="grey", linestyle="--", linewidth=1)
    ax.set_yticks(range(len(names)), [" - ".join(map(plain, parts)) for parts in names])
    ax.locator_params(axis="x", nbins=5)
    title, axis = (text.replace("$", r"\$") for text in (title, axis))  # a user may have named the metric
    return finish(ax, None, title=title, xlabel=axis, ylim=(len(names) - 0.5, -0.5))

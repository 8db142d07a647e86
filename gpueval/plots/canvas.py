"""What all plots share: getting axes, making users' text safe to draw, and the final styling."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from gpueval.type_names import Label
from gpueval.wording import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LegendPlace = Literal["best", "upper left", "lower left", "lower right"]

_LONGEST_NAME = 30  # a longer one loses its middle, since names tend to differ at the end


def require_plotting() -> None:
    """Raise an `ImportError` that says what to install, unless the plot extra is there."""
    try:
        import jinja2  # noqa: F401
        import matplotlib  # noqa: F401
    except ImportError as error:
        raise ImportError(
            f'plots and pages need the plot extra ({error}): pip install ".[plot]" in a checkout'
        ) from None


def axes_or_new(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    require_plotting()
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def plain(name: Label) -> str:
    """Return a user's name or label as text that matplotlib shows as it is.

    matplotlib would read dollar signs as mathematics, and would leave a label that starts with an underscore
    out of the legend.
    """
    text = printable(str(int(name) if isinstance(name, float) and name.is_integer() else name))
    if len(text) > _LONGEST_NAME:
        half = _LONGEST_NAME // 2
        text = f"{text[:half]}…{text[1 - half :]}"
    if text.startswith("_"):
        text = f" {text}"
    return text.replace("$", r"\$")


def titled(title: str, name: str | None) -> str:
    return title if name is None else f"{title}: {plain(name)}"


def labelled(name: str | None, summary: str) -> str:
    """Return a legend entry, such as "forest (AUC 0.9100)". Either part may be missing."""
    if name is None:
        return summary
    return f"{plain(name)} ({summary})" if summary else plain(name)


def add_reference(ax: Axes, x: list[float], y: list[float], label: str) -> None:
    """Draw a dashed line. It appears once, and last in the legend, however many models share the axes."""
    for line in [line for line in ax.lines if line.get_gid() == label]:
        line.remove()
    ax.plot(x, y, color="grey", linestyle="--", linewidth=1, label=label, gid=label, zorder=1)


def finish(ax: Axes, legend_at: LegendPlace | None, **settings: str | float | tuple[float, float]) -> Axes:
    """Apply the settings, as `ax.set` takes them, and the common style. Return the axes."""
    ax.set(**settings)
    ax.spines[["top", "right"]].set_visible(False)
    if legend_at and ax.get_legend_handles_labels()[0]:
        ax.legend(loc=legend_at, fontsize="small", framealpha=0.8, edgecolor="none")
    return ax

"""Axes, and users' text on them."""

from typing import Any

from gpueval.wording import printable

_LONGEST_NAME = 30  # a longer one loses its middle, since names tend to differ at the end


def require_plotting() -> None:
    try:
        import jinja2  # noqa: F401
        import matplotlib  # noqa: F401
    except ImportError as error:
        raise ImportError(
            f'plots and pages need the plot extra ({error}): pip install ".[plot]" in a checkout'
        ) from None


def axes_or_new(ax: Any) -> Any:
    if ax is not None:
        return ax
    require_plotting()
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def plain(name: Any) -> str:
    """Text that matplotlib reads neither as mathematics nor, for its underscore, as no label."""
    text, half = (
        printable(str(int(name) if isinstance(name, float) and name.is_integer() else name)),
        _LONGEST_NAME // 2,
    )
    text = text if len(text) <= _LONGEST_NAME else f"{text[:half]}…{text[1 - half :]}"
    return " " * text.startswith("_") + text.replace("$", r"\$")


def labelled(name: str | None, figure: str) -> str:
    return figure if name is None else f"{plain(name)} ({figure})" if figure else plain(name)


def add_reference(ax: Any, x: list[float], y: list[float], label: str) -> None:
    """Once and last, however many models share the axes."""
    for line in [line for line in ax.lines if line.get_gid() == label]:
        line.remove()
    ax.plot(x, y, color="grey", linestyle="--", linewidth=1, label=label, gid=label, zorder=1)


def finish(ax: Any, legend_at: str | None, **settings: Any) -> Any:
    ax.set(**settings)
    ax.spines[["top", "right"]].set_visible(False)
    if legend_at and ax.get_legend_handles_labels()[0]:
        ax.legend(loc=legend_at, fontsize="small", framealpha=0.8, edgecolor="none")
    return ax

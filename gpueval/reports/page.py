"""A report as one HTML page that needs nothing else."""

import io
import re
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from importlib import metadata, resources
from typing import Any

from gpueval.formulas.registry import find_metric
from gpueval.plots import curves
from gpueval.plots.canvas import require_plotting
from gpueval.reports import tables
from gpueval.reports.plot_data import MOST_MODELS, PlotData
from gpueval.reports.report import Report
from gpueval.reports.scoreboard import Scoreboard
from gpueval.version import VERSION
from gpueval.wording import printable

MOST_BYTES = 2_000_000
_MOST_LINES = 400
_MOST_RANKED_METRICS, _MOST_PLOTTED_MODELS = 4, 25
_LONGEST_TEXT = 600

Drawing = Callable[..., Any]


def page_of(report: Report, provenance: list[tuple[str, str]], warnings_given: list[str]) -> str:
    require_plotting()
    from jinja2 import Environment

    environment = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["plain"] = lambda words: (
        printable(words[:_LONGEST_TEXT]) + "…" * (len(words) > _LONGEST_TEXT)
    )
    template = environment.from_string(
        resources.files("gpueval.reports").joinpath("page.html").read_text("utf-8")
    )
    sketches, remark = report._sketched()
    figures, board, lines = list(map(_as_svg, _drawings(report, sketches))), report._board, _MOST_LINES
    if len(sketches) == MOST_MODELS < len(board.series):
        chosen = f"best {MOST_MODELS} models by {board.ranking_metric}"
        remark = (
            f"Curves are drawn for the {chosen if board.ranking_metric else f'first {MOST_MODELS} models'}."
        )
    whole = report._records(1)
    while True:
        leaderboard = _leaderboard(board, whole, lines)
        segments = report._grid(lines) if board.groups else None
        page = template.render(
            leaderboard=leaderboard,
            segments=segments
            and segments._replace(lines=segments.lines[:lines], header=segments.header[:lines]),
            notes=[*warnings_given, *report.notes, *tables.reasons_of(whole, False)][:lines],
            more_on_segments=[
                note for note in (segments.footnotes[1:] if segments else []) if note not in report.notes
            ],
            figures=figures,
            remark=remark,
            provenance=[*provenance, *_facts(report)],
            rows=board.origin.rows,
            models=len(board.series),
            columns=lines,
        )
        if len(page.encode()) < MOST_BYTES:
            return page
        if sum(map(len, figures)) > MOST_BYTES / 2:
            figures, remark = figures[:-1], "Some plots are left out, to keep the page small."
        else:
            lines //= 2


def _facts(report: Report) -> list[tuple[str, str]]:
    origin = report._board.origin
    libraries = ", ".join(f"{name} {metadata.version(name)}" for name in ("numpy", "numba"))
    rows = f"{origin.rows:,}" + f", and {origin.dropped:,} dropped" * bool(origin.dropped)
    return [
        *report._made_with,
        ("rows", rows),
        ("back end", origin.backend),
        ("software", f"gpueval {VERSION}, {libraries}"),
    ]


def _ranked_metrics(records: list[dict[str, Any]]) -> list[str]:
    names = dict.fromkeys(record["metric"] for record in records)
    return [name for name in names if find_metric(name).metric.direction != "none"]


def _leaderboard(board: Scoreboard, records: list[dict[str, Any]], most_lines: int) -> tables.Grid:
    """A line per model, the best by the first metric on top."""
    metrics, cells = list(dict.fromkeys(record["metric"] for record in records))[:most_lines], {}  # type: ignore[var-annotated]
    for record in records:
        cells.setdefault(record["model"], {})[record["metric"]] = record
    first = board.ranking_metric

    def shown(record: dict[str, Any] | None) -> str:
        return (
            ""
            if record is None
            else tables.shown_record(record) + f" {tables.BEST_MARK}" * (record["best"] and len(cells) > 1)
        )

    lines = [
        [model, *(shown(cells[model].get(name)) for name in metrics)]
        for model in board.standings()
        if model in cells
    ]
    notes = [f"Sorted by {first}. The best values are marked."] * bool(first and len(cells) > 1)
    notes += [f"{len(lines) - most_lines:,} more models are not shown."] * (len(lines) > most_lines)
    return tables.Grid(["model", *metrics], lines[:most_lines], 1, notes)


def _drawings(report: Report, sketches: dict[str, PlotData]) -> Iterator[Drawing]:
    def overlaid(drawings: list[Drawing]) -> list[Drawing]:
        return [lambda ax: [draw(ax=ax) for draw in drawings]] * bool(drawings)

    swept = {name: one.outlines for name, one in sketches.items() if one.outlines}
    for kind in ("roc", "precision_recall", "gains"):
        yield from overlaid([partial(curves.draw, one, kind, label=name) for name, one in swept.items()])
    yield from overlaid(
        [
            partial(one.calibration.plot, label=name)
            for name, one in sketches.items()
            if one.calibration
        ]
    )
    for metric in _ranked_metrics(report._records(1))[:_MOST_RANKED_METRICS]:
        yield partial(_plot_leaders, report, metric)
    for name, sketch in sketches.items():
        if sketch.confusion:
            yield partial(sketch.confusion.plot, label=name)
        if sketch.outlines:
            yield partial(curves.draw, sketch.outlines, "threshold", label=name)


def _plot_leaders(report: Report, metric: str, ax: Any) -> None:
    report._plot(metric, None, ax, _MOST_PLOTTED_MODELS)


def _as_svg(draw: Drawing) -> str:
    from matplotlib import style
    from matplotlib.figure import Figure

    # Text stays text, for the browser to set in a font that has its letters.
    with (
        style.context(["default", {"svg.fonttype": "none", "svg.hashsalt": "gpueval"}]),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph|constrained_layout|Tight layout")
        figure, written = Figure(figsize=(4.8, 3.6), layout="constrained"), io.StringIO()
        draw(ax=figure.subplots())
        figure.savefig(written, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    svg = written.getvalue()
    opening, _, rest = svg[svg.index("<svg") :].partition(">")
    view = re.search(r'viewBox="[^"]*"', opening)
    return f"<svg {view[0] if view else ''}>{rest}"

"""Renders a report as one HTML page that loads nothing else."""

import io
import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from importlib import metadata, resources
from typing import TYPE_CHECKING, NamedTuple, Protocol

from gpueval.formulas.registry import find_metric
from gpueval.plots import curves
from gpueval.reports import tables
from gpueval.reports.comparison import Comparison
from gpueval.reports.over_groups import grid_over_groups, records_over_groups
from gpueval.reports.page_sections import paired_section, thresholds_grid
from gpueval.reports.plot_data import MOST_MODELS, PlotData
from gpueval.reports.records import ReportRecord
from gpueval.reports.scoreboard import Scoreboard
from gpueval.tallies.tally import Origin
from gpueval.version import VERSION
from gpueval.wording import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_BYTES = 2_000_000
_MOST_LINES = 400
_MOST_RANKED_METRICS = 4
_MOST_PLOTTED_MODELS = 25
_LONGEST_TEXT = 600
_NO_TESTS = "Paired tests come from evaluate(..., plots=True)."


class _Drawing(Protocol):
    def __call__(self, *, ax: "Axes") -> "Axes": ...


class _ModelPlotter(Protocol):
    def __call__(self, metric: str, *, ax: "Axes", most_models: int) -> "Axes": ...


class PageContent(NamedTuple):
    """What a page shows."""

    title: str
    over_groups: bool  # whether the segments' mean and spread are shown
    tests: Comparison | str | None  # None if they were not prepared
    thresholds: Mapping[str, float | Mapping[str, float]]
    board: Scoreboard
    records: list[ReportRecord]  # of all rows together
    notes: list[str]
    warnings: list[str]
    provenance: list[tuple[str, str]]  # how the report was made, as (topic, text)
    plot_data: dict[str, PlotData] | None  # by model; None if it was not prepared
    segment_grid: Callable[[int], tables.Grid]  # lays out the segments in about this many lines
    plot_models: _ModelPlotter  # draws the best models by one metric


def page_of(content: PageContent) -> str:
    """Return the page's HTML. Plots are left out and tables are shortened until it is under `MOST_BYTES`."""
    from jinja2 import Environment

    environment = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["plain"] = _plain_text
    template = environment.from_string(
        resources.files("gpueval.reports").joinpath("page.html").read_text("utf-8")
    )
    board = content.board
    figures = list(map(_as_svg, _drawings(content)))
    remark = _remark_on_plots(content)
    notes = [*content.warnings, *content.notes, *tables.reasons_of(content.records, has_groups=False)]
    plot_data = content.plot_data or {}
    standings = board.standings()
    tallies = {name: plot_data[name].confusion for name in standings if name in plot_data}
    confusions = {name: tally._grids() for name, tally in tallies.items() if tally}
    thresholds = {name: content.thresholds[name] for name in standings if name in content.thresholds}
    tests = paired_section(content.tests or _NO_TESTS) if len(board.series) > 1 else None
    spread = grid_over_groups(records_over_groups(board)) if content.over_groups else None
    most_lines = _MOST_LINES
    while True:
        segments, segment_notes = None, []
        if board.groups:
            grid = content.segment_grid(most_lines)
            segments = grid._replace(lines=grid.lines[:most_lines], header=grid.header[:most_lines])
            segment_notes = [note for note in grid.footnotes[1:] if note not in content.notes]
        page = template.render(
            title=content.title,
            tests=tests,
            thresholds=thresholds_grid(thresholds, plot_data, most_lines),
            confusions=dict(list(confusions.items())[:most_lines]),
            leaderboard=_leaderboard(board, content.records, most_lines),
            segments=segments,
            over_groups=spread and spread._replace(lines=spread.lines[:most_lines]),
            notes=notes[:most_lines],
            more_on_segments=segment_notes,
            figures=figures,
            remark=remark,
            provenance=[*content.provenance, *_facts(board.origin)],
            rows=board.origin.rows,
            models=len(board.series),
            columns=most_lines,
        )
        if len(page.encode()) < MOST_BYTES:
            return page
        if sum(map(len, figures)) > MOST_BYTES / 2:
            figures.pop()
            remark = "Some plots are left out, to keep the page small."
        else:
            most_lines //= 2


def _plain_text(text: str) -> str:
    shown = printable(text[:_LONGEST_TEXT])
    return f"{shown}…" if len(text) > _LONGEST_TEXT else shown


def _remark_on_plots(content: PageContent) -> str:
    """Return a sentence on which curves are missing, or "" if none is."""
    if content.plot_data is None:
        return "Curves and confusion matrices come from evaluate(..., plots=True)."
    if len(content.plot_data) == MOST_MODELS < len(content.board.series):
        metric = content.board.ranking_metric
        chosen = f"best {MOST_MODELS} models by {metric}" if metric else f"first {MOST_MODELS} models"
        return f"Curves are drawn for the {chosen}."
    return ""


def _facts(origin: Origin) -> list[tuple[str, str]]:
    libraries = ", ".join(f"{name} {metadata.version(name)}" for name in ("numpy", "numba"))
    rows = f"{origin.rows:,}"
    if origin.dropped:
        rows += f", and {origin.dropped:,} dropped"
    return [("rows", rows), ("back end", origin.backend), ("software", f"gpueval {VERSION}, {libraries}")]


def _metrics_of(records: list[ReportRecord]) -> list[str]:
    return list(dict.fromkeys(record["metric"] for record in records))


def _leaderboard(board: Scoreboard, records: list[ReportRecord], most_lines: int) -> tables.Grid:
    """Return a table with a line for each model, sorted by the first metric that has a direction."""
    metrics = _metrics_of(records)[:most_lines]
    by_model: dict[str, dict[str, ReportRecord]] = {}
    for record in records:
        by_model.setdefault(record["model"], {})[record["metric"]] = record
    has_rivals = len(by_model) > 1

    def shown(record: ReportRecord | None) -> str:
        if record is None:
            return ""
        text = tables.shown_record(record)
        return f"{text} {tables.BEST_MARK}" if record["best"] and has_rivals else text

    lines = [
        [model, *(shown(by_model[model].get(metric)) for metric in metrics)]
        for model in board.standings()
        if model in by_model
    ]
    notes = []
    if board.ranking_metric and has_rivals:
        notes.append(f"Sorted by {board.ranking_metric}. The best values are marked.")
    if len(lines) > most_lines:
        notes.append(f"{len(lines) - most_lines:,} more models are not shown.")
    return tables.Grid(["model", *metrics], lines[:most_lines], 1, notes)


def _drawings(content: PageContent) -> Iterator[_Drawing]:
    """Yield a function that draws each figure, in the order of the page."""
    plot_data = content.plot_data or {}
    if model_curves := {name: data.curves for name, data in plot_data.items() if data.curves}:
        for kind in ("roc", "precision_recall", "gains"):
            yield _overlaid(
                [partial(curves.draw, drawn, kind, label=name) for name, drawn in model_curves.items()]
            )
    if calibrations := {name: data.calibration for name, data in plot_data.items() if data.calibration}:
        yield _overlaid([partial(tally.plot, label=name) for name, tally in calibrations.items()])
    ranked = [name for name in _metrics_of(content.records) if find_metric(name).metric.direction != "none"]
    for metric in ranked[:_MOST_RANKED_METRICS]:
        yield partial(content.plot_models, metric, most_models=_MOST_PLOTTED_MODELS)
    for name, data in plot_data.items():
        if data.confusion:
            yield partial(data.confusion.plot, label=name)
        if data.curves:
            yield partial(curves.draw, data.curves, "threshold", label=name)


def _overlaid(drawings: Sequence[_Drawing]) -> _Drawing:
    def draw_all(*, ax: "Axes") -> "Axes":
        for draw in drawings:
            draw(ax=ax)
        return ax

    return draw_all


def _as_svg(draw: _Drawing) -> str:
    from matplotlib import style
    from matplotlib.figure import Figure

    # Text stays text, for the browser to set in a font that has its letters.
    with (
        style.context(["default", {"svg.fonttype": "none", "svg.hashsalt": "gpueval"}]),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph|constrained_layout|Tight layout")
        figure = Figure(figsize=(4.8, 3.6), layout="constrained")
        written = io.StringIO()
        draw(ax=figure.subplots())
        figure.savefig(written, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    # Of the opening tag only the view box is kept, so that the page's style decides the size.
    svg = written.getvalue()
    opening, _, rest = svg[svg.index("<svg") :].partition(">")
    view = re.search(r'viewBox="[^"]*"', opening)
    return f"<svg {view[0] if view else ''}>{rest}"

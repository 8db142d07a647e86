"""Records as a table for people: in a terminal, in Markdown or in a notebook."""

import html
import math
import re
from typing import Any, NamedTuple

from gpueval.formulas.registry import find_metric
from gpueval.reports.exports import Records
from gpueval.wording import printable

BEST_MARK = "*"
_REASONS_SHOWN = 12


class Grid(NamedTuple):
    header: list[str]
    lines: list[list[str]]
    labelling_columns: int  # the rest hold numbers
    footnotes: list[str]


def group_name(group: dict[str, Any] | None) -> str:
    return "all rows" if group is None else ", ".join(f"{name}={value}" for name, value in group.items())


def dropped_note(dropped: int, kept: int) -> str:
    return f"{dropped:,} of {dropped + kept:,} rows had a missing value and were dropped."


def has_models_down(models: int, metrics: int) -> bool:
    """Models go across, unless they are many and the metrics fewer."""
    return models > max(metrics, 6)


def grid_of(records: Records, group_columns: list[str], rows: int, notes: list[str]) -> Grid:
    names = {field: list(dict.fromkeys(record[field] for record in records)) for field in ("model", "metric")}
    compared = len(names["model"]) > 1
    across, down = ("metric", "model") if has_models_down(*map(len, names.values())) else ("model", "metric")
    cells: dict[tuple[Any, ...], dict[str, dict[str, str]]] = {}
    for record in records:
        values = record["group"].values() if record["group"] else ["(all)"] * len(group_columns)
        group = record["group"] is None, *map(str, values), *[f"{record['rows']:,}"] * bool(group_columns)
        mark = f" {BEST_MARK if record['best'] else ' '}" if compared else ""
        cells.setdefault(group, {}).setdefault(record[down], {})[record[across]] = shown_record(record) + mark
    lines = [
        [*(group if index == 0 else [""] * len(group)), name, *(line.get(key, "") for key in names[across])]
        for (_, *group), of_group in cells.items()
        for index, (name, line) in enumerate(of_group.items())
    ]
    labels = [*group_columns, *["rows"] * bool(group_columns), down]
    summary = f"{rows:,} rows." + f" {BEST_MARK} marks the best model." * compared
    return Grid(
        [*labels, *names[across]],
        lines,
        len(labels),
        [summary, *notes, *reasons_of(records, bool(group_columns))],
    )


def reasons_of(records: Records, has_groups: bool) -> list[str]:
    """One line for all the metrics that share a reason."""
    metrics: dict[tuple[str, str], list[str]] = {}
    for record in records:
        if record["note"]:
            subject = f"{record['model']} in {group_name(record['group'])}" if has_groups else record["model"]
            metrics.setdefault((subject, record["note"]), []).append(record["metric"])
    return some_reasons(
        [f"{subject}, {', '.join(names)}: {note}." for (subject, note), names in metrics.items()]
    )


def more_groups(hidden: int) -> list[str]:
    return [f"{hidden:,} more groups are in to_records() and the other conversions."] * (hidden > 0)


def some_reasons(lines: list[str]) -> list[str]:
    hidden = len(lines) - _REASONS_SHOWN
    return lines[:_REASONS_SHOWN] + [f"{hidden:,} more reasons are in the records' notes."] * (hidden > 0)


def shown_value(metric: str | None, value: float) -> str:
    if math.isnan(value):
        return "undefined"
    if metric and find_metric(metric).metric.percent:
        return f"{100 * value:.2f}%" if value == 0 or 1e-4 <= abs(value) < 1e7 else f"{100 * value:.4g}%"
    return f"{value:,.4f}" if value == 0 or 1e-3 <= abs(value) < 1e9 else f"{value:.4e}"


def shown_record(record: dict[str, Any]) -> str:
    shown = shown_value(record["metric"], record["value"])
    if not record["method"] or math.isnan(record["value"]):
        return shown
    return f"{shown} {shown_interval(record['metric'], record['lower'], record['upper'])}"


def shown_interval(metric: str, lower: float, upper: float) -> str:
    return (
        "[undefined]"
        if math.isnan(lower)
        else f"[{shown_value(metric, lower)}, {shown_value(metric, upper)}]"
    )


def as_plain(grid: Grid) -> str:
    lines = [list(map(printable, line)) for line in (grid.header, *grid.lines)]
    widths = [max(map(len, column)) for column in zip(*lines)]
    pads = [str.ljust if index < grid.labelling_columns else str.rjust for index in range(len(widths))]
    aligned = (
        "  ".join(pad(cell, width) for pad, cell, width in zip(pads, line, widths)).rstrip() for line in lines
    )
    return "\n".join([*aligned, "", *map(printable, grid.footnotes)])


def _escaped(text: str) -> str:
    # An underscore within a word is no markup, and metric names are full of them.
    return re.sub(r"[\\`*\[\]<>|&~$#]|(?<!\w)_|_(?![^\W_])", r"\\\g<0>", printable(text).strip())


def as_sections(grids: dict[str, Grid], markdown: bool) -> str:
    return "\n\n".join(
        f"## {_escaped(heading)}\n\n{as_markdown(grid)}"
        if markdown
        else f"== {printable(heading)}\n{as_plain(grid)}"
        for heading, grid in grids.items()
    )


def as_markdown(grid: Grid) -> str:
    rule = ["---" if index < grid.labelling_columns else "---:" for index in range(len(grid.header))]
    header, *lines = (list(map(_escaped, line)) for line in (grid.header, *grid.lines))
    table = (f"| {' | '.join(line)} |" for line in (header, rule, *lines))
    return "\n".join([*table, "", *(f"- {_escaped(note)}" for note in grid.footnotes)])


def as_html(grid: Grid) -> str:
    def line(tag: str, cells: list[str]) -> str:
        sides = ["left"] * grid.labelling_columns + ["right"] * len(cells)
        return (
            "<tr>"
            + "".join(
                f'<{tag} style="text-align:{side};white-space:pre">{html.escape(printable(cell))}</{tag}>'
                for side, cell in zip(sides, cells)
            )
            + "</tr>"
        )

    body, notes = (
        "".join(line("td", cells) for cells in grid.lines),
        "".join(f"<p>{html.escape(note)}</p>" for note in grid.footnotes),
    )
    # The two classes keep a notebook from reading a name with dollar signs as mathematics.
    table = f"<table><thead>{line('th', grid.header)}</thead><tbody>{body}</tbody></table>"
    return f'<div class="tex2jax_ignore mathjax_ignore">{table}{notes}</div>'

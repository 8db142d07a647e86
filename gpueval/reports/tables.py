"""Lays records out as a table for people to read."""

import math

from gpueval.formulas.display import shown_value
from gpueval.plots.grids import Grid as Grid
from gpueval.plots.grids import as_html as as_html
from gpueval.plots.grids import as_markdown as as_markdown
from gpueval.plots.grids import as_plain as as_plain
from gpueval.plots.grids import as_sections as as_sections
from gpueval.reports.records import Group, ReportRecord

BEST_MARK = "*"
FEWEST_PLACES = 3  # a shortened table still shows all rows and two segments
_REASONS_SHOWN = 12


def group_name(group: Group) -> str:
    return "all rows" if group is None else ", ".join(f"{name}={value!s}" for name, value in group.items())


def dropped_note(dropped: int, kept: int) -> str:
    return f"{dropped:,} of {dropped + kept:,} rows had a missing value and were dropped."


def has_models_down(models: int, metrics: int) -> bool:
    """Return whether models get lines rather than columns, as they do if they are many."""
    return models > max(metrics, 6)


def grid_of(records: list[ReportRecord], group_columns: list[str], rows: int, notes: list[str]) -> Grid:
    """Return a report's table, which has a block of lines for all rows and one for each segment."""
    models = list(dict.fromkeys(record["model"] for record in records))
    metrics = list(dict.fromkeys(map(_metric_cell, records)))
    if has_models_down(len(models), len(metrics)):
        down, across, headings = "model", "metric", metrics
    else:
        down, across, headings = "metric", "model", models

    # The key of a block says whether it is all rows, since a segment could also be named "(all)".
    blocks: dict[tuple[bool, tuple[str, ...]], dict[str, dict[str, str]]] = {}
    for record in records:
        cell = shown_record(record)
        if len(models) > 1:
            cell += f" {BEST_MARK}" if record["best"] else "  "
        labels = (
            (*group_cells(record["group"], group_columns), f"{record['rows']:,}") if group_columns else ()
        )
        block = blocks.setdefault((record["group"] is None, labels), {})
        names = {"model": record["model"], "metric": _metric_cell(record)}
        block.setdefault(names[down], {})[names[across]] = cell

    lines = []
    for (_, labels), block in blocks.items():
        for index, (name, cells) in enumerate(block.items()):
            leading = labels if index == 0 else [""] * len(labels)
            lines.append([*leading, name, *(cells.get(heading, "") for heading in headings)])

    label_headings = [*group_columns, "rows", down] if group_columns else [down]
    summary = f"{rows:,} rows."
    if len(models) > 1:
        summary += f" {BEST_MARK} marks the best model."
    footnotes = [summary, *notes, *reasons_of(records, bool(group_columns))]
    return Grid([*label_headings, *headings], lines, len(label_headings), footnotes)


def _metric_cell(record: ReportRecord) -> str:
    label = record.get("label")
    return record["metric"] if label is None else f"{record['metric']} of {label!s}"


def group_cells(group: Group, group_columns: list[str]) -> list[str]:
    """Return a cell for each column of `by`."""
    return list(map(str, group.values())) if group else ["(all)"] * len(group_columns)


def reasons_of(records: list[ReportRecord], has_groups: bool) -> list[str]:
    """Return the records' notes as sentences, with one sentence for the metrics that share a note."""
    metrics: dict[tuple[str, str], list[str]] = {}
    for record in records:
        if record["note"]:
            subject = f"{record['model']} in {group_name(record['group'])}" if has_groups else record["model"]
            metrics.setdefault((subject, record["note"]), []).append(_metric_cell(record))
    return some_reasons(
        [f"{subject}, {', '.join(names)}: {note}." for (subject, note), names in metrics.items()]
    )


def more_groups(hidden: int) -> list[str]:
    """Return the footnote on the groups that a table leaves out, if it leaves out any."""
    return [f"{hidden:,} more groups are in to_records() and the other conversions."] if hidden > 0 else []


def some_reasons(lines: list[str]) -> list[str]:
    """Return the first few reasons, and a count of the rest."""
    hidden = len(lines) - _REASONS_SHOWN
    if hidden <= 0:
        return lines
    return [*lines[:_REASONS_SHOWN], f"{hidden:,} more reasons are in the records' notes."]


def shown_record(record: ReportRecord) -> str:
    """Return a record's value as text, followed by its interval if it has one."""
    shown = shown_value(record["metric"], record["value"])
    lower, upper = record["lower"], record["upper"]
    if not record["method"] or lower is None or upper is None or math.isnan(record["value"]):
        return shown
    return f"{shown} {shown_interval(record['metric'], lower, upper)}"


def shown_interval(metric: str, lower: float, upper: float) -> str:
    if math.isnan(lower):
        return "[undefined]"
    return f"[{shown_value(metric, lower)}, {shown_value(metric, upper)}]"

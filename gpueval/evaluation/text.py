"""A report's records as a table of text, or as JSON."""

import json
import math
from typing import Any, NamedTuple

from gpueval.tallies.registry import find_metric

JSON_FORMAT = 1
BEST_MARK = "*"

Records = list[dict[str, Any]]


class Grid(NamedTuple):
    header: list[str]
    lines: list[list[str]]  # a metric's name, then a cell per model
    footnotes: list[str]


def printable(text: str) -> str:
    """Users' names must not carry escape sequences or line breaks into a terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def grid_of(records: Records, notes: list[str]) -> Grid:
    models = list(dict.fromkeys(record["model"] for record in records))
    compared = len(models) > 1
    cells: dict[str, dict[str, str]] = {}
    for record in records:
        mark = f" {BEST_MARK if record['best'] else ' '}" if compared else ""
        cells.setdefault(record["metric"], {})[record["model"]] = (
            _shown(record["metric"], record["value"]) + mark
        )
    lines = [[metric, *(by_model.get(model, "") for model in models)] for metric, by_model in cells.items()]
    footnotes = [f"{records[0]['rows']:,} rows." + f" {BEST_MARK} marks the best model." * compared, *notes]
    footnotes += [
        f"{record['model']}, {record['metric']}: {record['note']}." for record in records if record["note"]
    ]
    return Grid(["metric", *map(printable, models)], lines, [printable(note) for note in footnotes])


def _shown(metric: str, value: float) -> str:
    if math.isnan(value):
        return "undefined"
    if find_metric(metric).metric.percent:
        return f"{100 * value:.2f}%" if value == 0 or 1e-4 <= value < 1e7 else f"{100 * value:.4g}%"
    return f"{value:,.4f}" if value == 0 or 1e-3 <= abs(value) < 1e9 else f"{value:.4e}"


def plain_table(records: Records, notes: list[str]) -> str:
    header, lines, footnotes = grid_of(records, notes)
    widths = [max(map(len, column)) for column in zip(header, *lines)]
    aligned = (
        "  ".join(
            [line[0].ljust(widths[0]), *(cell.rjust(width) for cell, width in zip(line[1:], widths[1:]))]
        )
        for line in (header, *lines)
    )
    return "\n".join([*(line.rstrip() for line in aligned), "", *footnotes])


def to_json(records: Records, notes: list[str]) -> str:
    def encoded(value: Any) -> Any:
        if isinstance(value, float) and not math.isfinite(value):
            return None if math.isnan(value) else str(value)
        return value

    plain = [{field: encoded(value) for field, value in record.items()} for record in records]
    return json.dumps({"format": JSON_FORMAT, "records": plain, "notes": notes}, indent=2, allow_nan=False)

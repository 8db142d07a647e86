"""Writes a table of text for a terminal, for Markdown or for a notebook."""

import html
import re
from typing import NamedTuple

from gpueval.wording import printable


class Grid(NamedTuple):
    """A table whose cells are already text, with the sentences that go under it."""

    header: list[str]
    lines: list[list[str]]
    labelling_columns: int  # how many columns on the left hold names; the rest hold numbers
    footnotes: list[str]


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


def heading_of(title: str, markdown: bool) -> str:
    """Return a heading, with the line breaks that go between it and its table."""
    return f"## {_escaped(title)}\n\n" if markdown else f"== {printable(title)}\n"


def as_sections(grids: dict[str, Grid], markdown: bool) -> str:
    """Return several tables, each under the heading that is its key."""
    written = as_markdown if markdown else as_plain
    return "\n\n".join(heading_of(title, markdown) + written(grid) for title, grid in grids.items())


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

    body = "".join(line("td", cells) for cells in grid.lines)
    notes = "".join(f"<p>{html.escape(note)}</p>" for note in grid.footnotes)
    table = f"<table><thead>{line('th', grid.header)}</thead><tbody>{body}</tbody></table>"
    # The two classes keep a notebook from reading a name with dollar signs as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{table}{notes}</div>'

"""What the first lines of a delimited file show about its header, where DuckDB's sniffer cannot tell."""

import csv
import re
from itertools import islice
from typing import NamedTuple

from gpueval.io.files.dialect import QUOTES, Dialect
from gpueval.io.files.source import folded

_ROWS_COMPARED = 100


class ShortHeader(NamedTuple):
    """A header that lacks a name for the first column."""

    names: list[str]
    lines: int  # up to its end


def _header(lines: list[str]) -> str:
    return next((line.rstrip() for line in lines if line.strip()), "")


def line_naming(column: str, lines: list[str], dialect: Dialect) -> int | None:
    """Return the position of the first line in which a cell is the column's name."""
    separators = "[" + re.escape(f',;\t|"{dialect.separator or ""}') + "]"
    is_header = (folded(column) in map(folded, re.split(separators, line)) for line in lines)
    return next((position for position, found in enumerate(is_header) if found), None)


def delimiter_beside(column: str, lines: list[str]) -> str | None:
    """Return the character that sets the column's name apart from the rest of the header, if one does."""
    header = _header(lines).replace('"', "")
    marks = dict.fromkeys(re.findall(r"[^\w ]", header))
    return next((mark for mark in marks if folded(column) in map(folded, header.split(mark))), None)


def is_spaced(lines: list[str], column: str) -> bool:
    """Return whether single spaces separate the header's names, as R's `write.table` has it by default."""
    header = _header(lines)
    if re.fullmatch(r'"[^"]*"', header):  # with one name, only the rows show the spaces
        return bool(re.match(r'"[^"]*" \S', _header([line for line in lines if line.strip()][1:])))
    unquoted = re.sub(r'"[^"]*"', "", header)
    # Columns that are padded to line up would be split into cells that do not.
    is_padded = header.startswith(" ") or "  " in re.sub(r'"[^"]*"', "x", header)
    has_other_delimiter = re.search(r"[,;|\t]", unquoted)
    return " " in unquoted and not is_padded and not has_other_delimiter and folded(header) != folded(column)


def header_above_row_names(lines: list[str], delimiter: str, dialect: Dialect) -> ShortHeader | None:
    """Return the header if R's row names start the rows below it.

    R gives that column no name, so each row has one cell more than the header. A delimiter at
    the end of each row has the same effect, and so has a decimal comma among commas. But row names differ
    from each other, and R quotes them by default.
    """
    quote, escape = QUOTES[dialect.quote or "doubled"]
    reader = csv.reader(
        lines[:-1] if len(lines) > 2 else lines,  # the last line may be cut short
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE,
        escapechar=None if escape in (quote, delimiter) else escape,
    )
    records = (cells for cells in reader if any(map(str.strip, cells)))
    names = [name.strip() for name in next(records, [])]
    while delimiter == " " and names and not names[-1]:  # spaces at the end of a line make no column
        names.pop()
    above, width = reader.line_num, len(names)
    rows = list(islice(records, _ROWS_COMPARED))
    rows = rows[:-1] if len(rows) > 1 and len(rows[-1]) <= width else rows  # a quoted cell may be cut short
    has_row_names = (
        all(len(cells) > width and not any(cells[width + 1 :]) for cells in rows)
        and any(cells[width].strip() for cells in rows)
        and len({cells[0] for cells in rows}) == len(rows)
        and (delimiter != "," or all(_header(rest).startswith('"') for rest in (lines, lines[above:])))
    )
    return ShortHeader(names, above) if has_row_names else None

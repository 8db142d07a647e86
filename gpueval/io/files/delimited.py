"""The reader of CSV and its relatives."""

import re
import shlex
from pathlib import Path

from gpueval.exceptions import InputError
from gpueval.io.files.dialect import QUOTES, Dialect
from gpueval.io.files.headers import delimiter_beside, header_above_row_names, is_spaced, line_naming
from gpueval.io.files.source import folded
from gpueval.io.files.text import BACKSLASH_HINT, JOINED_ROWS, MOST_LINE_BYTES, REJECTING, TextFile

_FIXED = "header=false, comment='', hive_partitioning=false"
_LONG_LINES = f"max_line_size={MOST_LINE_BYTES}, buffer_size={2 * MOST_LINE_BYTES}"
# In parallel, DuckDB leaves out a line that is longer than its buffer, and reports nothing.
_SERIAL = "parallel=false"
_LINES_ABOVE_A_HEADER = 50
_LAYOUT_HINT = "give --skip N for lines above the header, --delimiter for a separator, --quote for odd quotes"
_HAS_TAB_AND_BREAK = "contains(cell, chr(9)) and (contains(cell, chr(10)) or contains(cell, chr(13)))"


class DelimitedFile(TextFile):
    kind = "CSV"
    layout_hint = _LAYOUT_HINT

    def __init__(self, path: Path, dialect: Dialect, expected: str) -> None:
        """Read the header. `expected` is a column that it should have, which locates it below a title."""
        super().__init__(path, dialect)
        self.names = []
        self._lines_above_row_names = 0  # those of a header that lacks a name for the first column
        try:
            self._read_header(expected)
        except InputError:
            self._point_to_header(expected)
            raise
        if folded(expected) not in map(folded, self.names):
            self._point_to_header(expected)

    def notes(self) -> list[str]:
        if not self._lines_above_row_names:
            return []
        return [
            f"The header of {str(self.path)!r} is one name short, so the first column is taken as row names."
        ]

    def _first_lines(self) -> list[str]:
        return re.split(r"\r\n?|\n", self._opening().decode("utf-8-sig", "replace"))

    def _point_to_header(self, expected: str) -> None:
        """Raise with the flag that would bring the expected column to light."""
        lines = self._first_lines()[:_LINES_ABOVE_A_HEADER]
        above = line_naming(expected, lines, self._dialect)
        if above is not None and above != self._dialect.skip:
            raise InputError(
                f"the header of {str(self.path)!r} is on line {above + 1}; give --skip {above}", option="skip"
            )
        if len(self.names) == 1 and self._seems_to_escape_quotes():
            raise InputError(
                f"{str(self.path)!r} cannot be split into columns; {BACKSLASH_HINT}", option="quote"
            )
        delimiter = delimiter_beside(expected, lines[self._dialect.skip :])
        # If the header could not be read, a delimiter that DuckDB tries by itself was not the cause.
        is_unsplit = len(self.names) == 1 or (not self.names and delimiter not in list(",;|\t"))
        if is_unsplit and delimiter and delimiter != self._variables["delimiter"]:
            flag = "tab" if delimiter == "\t" else shlex.quote(delimiter)
            raise InputError(
                f"the columns of {str(self.path)!r} seem to be separated by {delimiter!r}; "
                f"give --delimiter {flag}",
                option="delimiter",
            )

    @property
    def _fixed(self) -> str:
        """Left to guess, the sniffer would take apostrophes for quotes, and skip rows."""
        quote, escape = QUOTES[self._dialect.quote or "doubled"]
        skip = self._dialect.skip + self._lines_above_row_names
        return f"{_FIXED}, {_LONG_LINES}, skip={skip}, quote='{quote}', escape='{escape}'"

    def _read_header(self, expected: str) -> None:
        """The header is read as a row, so that no name is altered."""
        path, dialect = self.path, self._dialect
        lines = self._first_lines()[dialect.skip :]
        self._variables["delimiter"] = dialect.separator or (" " if is_spaced(lines, expected) else None)
        given = ", delim=getvariable('delimiter')" if self._variables["delimiter"] else ""
        # Ignoring errors here keeps a ragged row from changing the delimiter; reading then names its line.
        source = f"sniff_csv(getvariable('path'), {self._fixed}{given}, all_varchar=true, ignore_errors=true)"
        sniffed = self._query(f"select Delimiter, len(Columns) from {source}")
        self._variables["delimiter"], self._width = (column[0].as_py() for column in sniffed.columns)
        # Much TSV is written without quoting, and two stray quotes then make one cell of the rows between.
        self._doubts_quotes = dialect.quote is None and self._variables["delimiter"] == "\t"
        if short := header_above_row_names(lines, str(self._variables["delimiter"]), dialect):
            self.names, self._lines_above_row_names = ["", *short.names], short.lines
            self._width = len(self.names)
            return
        # A query that stops early reports no rejected line, so here short lines are padded instead.
        header = self._first_row(f"{self._select('list_value(*columns(*))', 'null_padding=true')} limit 1")
        if header is None:
            below = " below the lines that are skipped, or they leave a quote open" if dialect.skip else ""
            raise InputError(f"{str(path)!r} is empty{below}")
        self.names = [(name or "").strip() for name in header[0]]

    def _body(self, names: list[str]) -> str:
        selected = ", ".join(f"c{self.names.index(name)}" for name in names)
        return f"{self._select(selected, REJECTING)} offset {0 if self._lines_above_row_names else 1}"

    def _select(self, selected: str, ragged: str) -> str:
        columns = ", ".join(f"c{index}: 'varchar'" for index in range(self._width))
        dialect = f"auto_detect=false, delim=getvariable('delimiter'), {_SERIAL}, {ragged}"
        source = f"read_csv(getvariable('path'), {self._fixed}, {dialect}, columns={{{columns}}})"
        cells = ", ".join(f"c{index}" for index in range(self._width))
        # The last test says whether the row is blank. The others are quicker, and settle most rows.
        is_kept = f"c0 between '!' and '~' or trim(c0) != '' or trim(concat({cells})) != ''"
        if self._doubts_quotes:
            joined = f"list_filter([{cells}], lambda cell: {_HAS_TAB_AND_BREAK})[1]"
            refusal = f"error('{JOINED_ROWS}' || to_json(left({joined}, 40)))"
            is_joined = f"contains(concat({cells}), chr(9)) and {joined} is not null"  # the first is cheap
            is_kept = f"case when {is_joined} then {refusal} else {is_kept} end"
        return f"select {selected} from {source} where {is_kept}"

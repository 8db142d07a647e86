"""Results go to standard output and messages to standard error, with users' text made printable."""

import os
import sys

import typer

from gpueval.reports.tables import as_plain
from gpueval.reports.tabular import Tabular
from gpueval.wording import printable

# The exit statuses, besides 0.
FAILED_CHECK = 1  # a gate failed, or the back ends disagree
BAD_INPUT = 2


def write(result: str | bytes, newline: bool = True) -> None:
    """Print a result on standard output. A closed pipe is no error."""
    try:
        typer.echo(result, nl=newline)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit would fail too
        if not isinstance(error, BrokenPipeError):  # a reader such as `head` closes the pipe early
            say(f"gpueval: cannot write the result: {error.strerror}")
            raise typer.Exit(BAD_INPUT) from None


def say(message: str) -> None:
    """Print a message on standard error."""
    typer.echo(printable(message), err=True)


def show(result: Tabular, output_format: str) -> None:
    if output_format == "csv":
        show_csv(result.to_csv(), result.notes)
    elif output_format == "table":
        write(as_plain(result._grid()))
    else:
        write(result.to_json() if output_format == "json" else result.to_markdown())


def show_csv(table: str, notes: list[str]) -> None:
    """Print the table, and send the notes to standard error so that the output is valid CSV."""
    # The table is written as bytes, since typer drops escape sequences from text.
    write(table.encode(errors="backslashreplace"), newline=False)
    for note in notes:
        say(note)

"""Results go to standard output and messages to standard error, with users' text made printable."""

import os
import sys

import typer

from gpueval.evaluation.tabular import Tabular
from gpueval.evaluation.text import as_plain, printable


def write(result: str | bytes, newline: bool = True) -> None:
    try:
        typer.echo(result, nl=newline)
    except BrokenPipeError:  # the reader has seen enough; the exit status should still tell how the work went
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def say(message: str) -> None:
    typer.echo(printable(message), err=True)


def show(result: Tabular, output_format: str) -> None:
    if output_format == "csv":
        show_csv(result.to_csv(), result.notes)
    elif output_format == "table":
        write(as_plain(result._grid()))
    else:
        write(result.to_json() if output_format == "json" else result.to_markdown())


def show_csv(table: str, notes: list[str]) -> None:
    """The notes go to standard error, so that the output is only the table."""
    write(
        table.encode(errors="backslashreplace"), newline=False
    )  # as text, escape sequences would be dropped
    for note in notes:
        say(note)

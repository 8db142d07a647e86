"""The flags that several commands share, and how their text is read."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

from gpueval.evaluation.text import printable
from gpueval.inputs.arrays import as_column
from gpueval.inputs.column import Column

Names = list[str] | None
Files = Annotated[list[Path], Argument(metavar="FILE...", help="CSV or Parquet; several are stacked.")]
Truth = Annotated[str, Option(metavar="COL", help="The column of true values.")]
Positive = Annotated[str | None, Option(metavar="LABEL", help="The positive class, unless it is 1.")]
Weight = Annotated[str | None, Option(metavar="COL", help="The column of row weights.")]
Missing = Annotated[Literal["raise", "drop"], Option(help="What to do with a row that lacks a value.")]
BackendName = Annotated[Literal["auto", "cpu", "cuda", "both"] | None, Option(help="Where the kernels run.")]
Format = Annotated[
    Literal["table", "json", "csv", "markdown"], Option("--format", help="The form of the result.")
]


def columns_of(arrays: dict[str, Any], names: list[str]) -> dict[str, Column]:
    return {name: as_column(arrays[name], f"column {name!r}") for name in dict.fromkeys(names)}


def read_label(text: str | None, truth: Column) -> Any:
    """A label from the command line, read as the truth's own were."""
    if text is None or truth.texts is not None:
        return text
    return {"true": True, "false": False}.get(text.lower(), number_or_text(text))


def number_or_text(text: str) -> Any:
    for parse in (int, float):  # a float would round a large integer
        with suppress(ValueError):
            return parse(text)
    return text


def show_csv(table: str, notes: list[str]) -> None:
    """The notes go to standard error, so that the output is only the table."""
    typer.echo(table.encode(), nl=False)  # as bytes, or escape sequences in names would be dropped silently
    for note in notes:
        typer.echo(printable(note), err=True)

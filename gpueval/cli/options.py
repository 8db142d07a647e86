"""The flags that several commands share, and how their text is read."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from gpueval.evaluation.tabular import Tabular
from gpueval.evaluation.text import as_plain, printable

Names = list[str] | None
Files = Annotated[list[Path], Argument(metavar="FILE...", help="CSV or Parquet; several are stacked.")]
Truth = Annotated[str, Option(metavar="COL", help="The column of true values.")]
Pred = Annotated[Names, Option(metavar="COL", help="A model's column. Repeat it for more models.")]
Proba = Annotated[
    Names, Option(metavar="PREFIX", help="A model's class probabilities: the columns PREFIX<label>.")
]
Task = Annotated[
    Literal["regression", "binary", "multiclass"] | None,
    Option(help="Inferred where the truth leaves no doubt."),
]
By = Annotated[Names, Option(metavar="COL", help="Also report each segment. Several columns are crossed.")]
Threshold = Annotated[
    str | None, Option(metavar="Z", help="Flag scores from Z up; 0.5 for scores within [0, 1].")
]
Method = Annotated[
    Literal["auto", "bootstrap"], Option(help="bootstrap resamples even where a formula exists.")
]
Resamples = Annotated[int, Option(metavar="N", help="For the bootstrap.")]
Seed = Annotated[int, Option(metavar="N", help="The same seed draws the same resamples.")]
WeightKind = Annotated[
    Literal["sampling", "frequency"],
    Option(help="frequency says that a weight is a number of identical rows."),
]
Positive = Annotated[str | None, Option(metavar="LABEL", help="The positive class, unless it is 1.")]
Weight = Annotated[str | None, Option(metavar="COL", help="The column of row weights.")]
Missing = Annotated[Literal["raise", "drop"], Option(help="What to do with a row that lacks a value.")]
BackendName = Annotated[Literal["auto", "cpu", "cuda", "both"] | None, Option(help="Where the kernels run.")]
MemoryLimit = Annotated[
    str | None, Option(metavar="SIZE", help="Such as 2GB. Larger inputs are taken in batches.")
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="A Dask cluster, whose workers read the files.")
]
Format = Annotated[
    Literal["table", "json", "csv", "markdown"], Option("--format", help="The form of the result.")
]


def show(result: Tabular, output_format: str) -> None:
    if output_format == "csv":
        show_csv(result.to_csv(), result.notes)
    elif output_format == "table":
        typer.echo(as_plain(result._grid()))
    else:
        typer.echo(result.to_json() if output_format == "json" else result.to_markdown())


def show_csv(table: str, notes: list[str]) -> None:
    """The notes go to standard error, so that the output is only the table."""
    typer.echo(table.encode(), nl=False)  # as bytes, or escape sequences in names would be dropped silently
    for note in notes:
        typer.echo(printable(note), err=True)

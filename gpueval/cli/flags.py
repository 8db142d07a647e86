"""The flags that several commands share."""

from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from gpueval.io.request import Request

Names = list[str] | None
Files = Annotated[
    list[Path],
    Argument(
        metavar="FILE...",
        help="CSV, TSV, JSON Lines, Parquet, Arrow or .npz; - is standard input. Several are stacked.",
    ),
]
Truth = Annotated[str, Option(metavar="COL", help="The column of true values.")]
Pred = Annotated[
    Names, Option(metavar="COL", help="A model's column, or a pattern such as 'p_*'. Repeatable.")
]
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
Format = Annotated[Literal["table", "json", "csv", "markdown"], Option(help="The form of the result.")]
TruthThreshold = Annotated[
    str | None,
    Option(metavar="Z", help="Turn amounts into 1 from Z up, else 0. Also the default --threshold."),
]
Delimiter = Annotated[
    str | None, Option(metavar="CHAR", help="Between the cells of a text file; found if left out.")
]
Decimal = Annotated[str, Option(metavar="CHAR", help="The decimal mark of a text file: . or ,")]
Skip = Annotated[int, Option(metavar="N", help="Lines above the header of a text file.")]
Encoding = Annotated[
    str | None, Option(metavar="NAME", help="Of a text file that is not UTF-8, such as cp1252.")
]
Quote = Annotated[
    Literal["doubled", "backslash", "none"] | None,
    Option(help="How a text file writes a quote within quotes; doubled by default."),
]
Na = Annotated[
    Names, Option(metavar="TEXT", help="A cell that means a missing value, such as NA. Repeatable.")
]


def request_of(flags: dict[str, Any]) -> Request:
    """From those of a command's flags that it has a field for."""
    return Request(**{field.name: flags[field.name] for field in fields(Request) if field.name in flags})

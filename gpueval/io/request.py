"""Every flag of the commands that read files, declared once.

To add a flag, add a field to `Request`. The commands' options, their `--help`, and a suite's keys and type
checks all follow from the fields. A field holds text, a `Literal` choice, a bool, an int, a float or a path,
or a list of texts or paths. It may also be None.
"""

import shlex
from contextlib import suppress
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from gpueval.evaluation.inference.options import InferenceOptions
from gpueval.evaluation.tasks import check_task
from gpueval.exceptions import InputError
from gpueval.formulas.registry import find_metrics
from gpueval.io.files.dialect import Dialect
from gpueval.io.flags import (
    COMPARE,
    CONFUSION,
    CURVE,
    EVALUATE,
    READING_FILES,
    SCORING,
    SUITE,
    THRESHOLD,
    Default,
    Flag,
    declared_on,
    is_list,
)
from gpueval.settings import chosen_backend

_NUMBER = (int, float)
_BOUND = Flag("NAME=N", "A bound on a metric or on the cost. Repeatable.", THRESHOLD)
_COST = Flag(
    "N|COL",
    "The cost is a number, or a column with a value per row.",
    EVALUATE + COMPARE + THRESHOLD,
    suite_types=_NUMBER,
)


@dataclass(frozen=True)
class Request:
    """What a command, or a data set of a suite, asks for. Flags that it does not take keep their defaults."""

    files: Annotated[
        list[Path],
        Flag(
            "FILE...",
            "CSV, TSV, JSON, Parquet, Arrow or .npz; - is standard input. Several are stacked.",
            positional=True,
        ),
    ]
    truth: Annotated[str, Flag("COL", "The column of true values.")]
    pred: Annotated[
        list[str] | None,
        Flag("COL", "A model's column, or a pattern such as 'p_*'. Repeatable.", SCORING + CURVE),
        Flag(
            "COL",
            "A model's scores, or a pattern of columns. Repeatable.",
            THRESHOLD,
            default=Default.REQUIRED,
        ),
    ] = None
    labels: Annotated[
        list[str] | None,
        Flag(
            "LABEL",
            "The classes, in the order of a column of lists. Give it once for each.",
            READING_FILES,
            listed_after="proba",
        ),
    ] = None
    proba: Annotated[
        list[str] | None,
        Flag(
            "PREFIX",
            "A model's class probabilities: the columns PREFIX<label>, or one column of lists.",
            SCORING + CURVE,
            keyword="labels",
        ),
    ] = None

    # How the rows are matched.
    truth_file: Annotated[
        list[Path] | None,
        Flag("FILE", "The file with the truth, weights and segments, if it is another. Several are stacked."),
    ] = None
    model_column: Annotated[
        str | None, Flag("COL", "The column that names the model, in a file with a row per key and model.")
    ] = None
    on: Annotated[
        list[str] | None,
        Flag(
            "COL",
            "The key of --truth-file and --model-column; TRUTH_COL=COL if it has two names. Repeatable.",
        ),
    ] = None

    # What is measured.
    metric: Annotated[
        list[str] | None,
        Flag("NAME", "A metric in place of the defaults. Repeatable.", EVALUATE),
        Flag(
            "NAME",
            "The metric to test. By default it is the task's first that all the models have.",
            COMPARE,
            type=str | None,
        ),
    ] = None
    baseline: Annotated[
        str | None, Flag("MODEL", "Test each model against this one, not all pairs.", COMPARE)
    ] = None
    lags: Annotated[
        int,
        Flag(
            "N",
            "The number of rows over which the losses of forecasts in time order are correlated.",
            COMPARE,
        ),
    ] = 0
    objective: Annotated[
        str, Flag("NAME", 'The metric of two classes to make best, or "cost".', THRESHOLD)
    ] = "f1"
    at_least: Annotated[list[str] | None, _BOUND] = None
    at_most: Annotated[list[str] | None, _BOUND] = None
    fp_cost: Annotated[str, _COST] = "0"
    fn_cost: Annotated[str, _COST] = "0"
    tp_cost: Annotated[str, _COST] = "0"
    tn_cost: Annotated[str, _COST] = "0"
    per_class: Annotated[bool, Flag(None, "Also report each class.", EVALUATE + COMPARE)] = False
    over_groups: Annotated[
        bool, Flag(None, "Also report the mean and the spread over the segments of --by.", EVALUATE)
    ] = False
    kind: Annotated[Literal["roc", "pr", "gain", "calibration"], Flag(None, "The curve.", CURVE)] = "roc"
    points: Annotated[
        int | None,
        Flag("N", "The most points of each curve. For calibration, the bins: 10 by default.", CURVE),
    ] = None
    strategy: Annotated[
        Literal["uniform", "quantile"],
        Flag(None, "Whether the bins of calibration are equally wide or equally full.", CURVE),
    ] = "uniform"

    # What the columns mean.
    task: Annotated[
        Literal["regression", "binary", "multiclass"] | None,
        Flag(None, "The task. It is inferred where the truth leaves no doubt.", SCORING),
    ] = None
    positive: Annotated[
        str | None,
        Flag(
            "LABEL", "The positive class, unless it is 1.", keyword="pos_label", suite_types=(*_NUMBER, bool)
        ),
    ] = None
    logits: Annotated[bool, Flag(None, "The scores are logits.", SCORING + CURVE)] = False
    ignore_label: Annotated[
        str | None, Flag("LABEL", "Leave out the rows with this truth.", SCORING + CURVE, suite_types=_NUMBER)
    ] = None
    weight: Annotated[str | None, Flag("COL", "The column of row weights.", keyword="sample_weight")] = None
    weight_kind: Annotated[
        Literal["sampling", "frequency"],
        Flag(None, "With frequency, a weight is a number of identical rows.", EVALUATE + COMPARE),
    ] = "sampling"
    by: Annotated[
        list[str] | None,
        Flag("COL", "Also report each segment. Several columns are crossed.", EVALUATE + COMPARE),
        Flag("COL", "Also find a threshold for each segment. Several columns are crossed.", THRESHOLD),
        Flag("COL", "The columns by which the --thresholds were chosen.", CONFUSION),
    ] = None
    threshold: Annotated[
        str | None,
        Flag(
            "Z",
            "Predict positive from the score Z up. The default is 0.5 for scores within [0, 1].",
            SCORING,
            suite_types=_NUMBER,
        ),
    ] = None
    thresholds: Annotated[
        Path | None,
        Flag("FILE", "Each model's threshold, as `threshold` printed them in JSON or CSV.", SCORING),
    ] = None
    truth_threshold: Annotated[
        str | None,
        Flag(
            "Z",
            "Turn true amounts from Z up into 1, and others into 0. Z is also the default --threshold.",
            suite_types=_NUMBER,
            listed_after="seed",
        ),
    ] = None

    # Intervals and tests.
    ci: Annotated[
        float | None,
        Flag("LEVEL", "Add intervals, such as 0.95.", EVALUATE),
        Flag("LEVEL", "The level of the intervals.", COMPARE, default=0.95),
    ] = None
    cluster_by: Annotated[
        str | None,
        Flag(
            "COL",
            "Rows that share this column's value, such as a patient's, are not independent.",
            EVALUATE + COMPARE,
        ),
    ] = None
    method: Annotated[
        Literal["auto", "bootstrap"],
        Flag(None, "With bootstrap, a metric is resampled even where a formula exists.", EVALUATE + COMPARE),
    ] = "auto"
    resamples: Annotated[
        int, Flag("N", "The number of resamples that the bootstrap draws.", EVALUATE + COMPARE)
    ] = 1000
    seed: Annotated[int, Flag("N", "The same seed draws the same resamples.", EVALUATE + COMPARE)] = 0

    # How the files are read.
    missing: Annotated[
        Literal["raise", "drop", "wrong"],
        Flag(
            None,
            "What to do with a row that lacks a value. With wrong, a missing label is a mistake.",
            SCORING,
        ),
        Flag(
            None,
            "What to do with a row that lacks a value.",
            THRESHOLD + CURVE,
            type=Literal["raise", "drop"],
        ),
    ] = "raise"
    delimiter: Annotated[
        str | None, Flag("CHAR", "The character between the cells of a text file. By default it is detected.")
    ] = None
    decimal: Annotated[str, Flag("CHAR", "The decimal mark of a text file, which is a point or a comma.")] = (
        "."
    )
    skip: Annotated[int, Flag("N", "The number of lines above the header of a text file.")] = 0
    encoding: Annotated[
        str | None, Flag("NAME", "The encoding of a text file that is not UTF-8, such as cp1252.")
    ] = None
    quote: Annotated[
        Literal["doubled", "backslash", "none"] | None,
        Flag(None, "How a text file writes a quote within quotes. By default it is doubled."),
    ] = None
    na: Annotated[
        list[str] | None, Flag("TEXT", "A cell that means a missing value, such as NA. Repeatable.")
    ] = None

    # Where the work is done.
    backend: Annotated[
        Literal["auto", "cpu", "cuda", "both"] | None, Flag(None, "Where the kernels run.")
    ] = None
    memory_limit: Annotated[
        str | None,
        Flag(
            "SIZE", "The memory to use, such as 2GB. Larger inputs are taken in batches.", suite_types=_NUMBER
        ),
    ] = None
    scheduler: Annotated[
        str | None, Flag("ADDRESS", "A Dask cluster, whose workers read the files.", EVALUATE + THRESHOLD)
    ] = None

    # The output.
    format: Annotated[
        Literal["table", "json", "csv", "markdown"],
        Flag(None, "The form of the result.", READING_FILES + SUITE),
    ] = "table"
    html: Annotated[Path | None, Flag("FILE", "Also write a page with plots.", EVALUATE)] = None
    title: Annotated[str | None, Flag("TEXT", "The title of that page.", EVALUATE)] = None

    @classmethod
    def from_flags(cls, values: dict[str, Any]) -> Self:
        """Return the request for a command's parsed flags. One value for a list becomes a list of one."""
        values = dict(values)
        for name in {flag.name for flag in FLAGS if is_list(flag.type)}:
            if isinstance(values.get(name), str):
                values[name] = [values[name]]
        return cls(**values)

    def check(self) -> None:
        """Raise for a mistake in the options, so that it need not wait until a large file is read."""
        InferenceOptions(**self.inference)
        find_metrics(self.metric)
        if self.thresholds is not None and self.threshold is not None:
            raise InputError("give --threshold or --thresholds, and not both", option="thresholds")
        if self.title is not None and self.html is None:
            raise InputError("--title needs --html, since it is the page's title", option="title")
        if self.over_groups and not self.by:
            raise InputError("--over-groups needs --by, which names the groups", option="over_groups")
        check_task(self.task)
        if self.on and not self.truth_file and self.model_column is None:
            raise InputError("--on needs --truth-file or --model-column, whose rows it matches", option="on")
        if self.on and self.scheduler is not None:
            raise InputError(
                "--on joins on this machine, and not on a cluster; --memory-limit lets it take large files",
                option="scheduler",
            )
        if self.missing not in ("raise", "drop", "wrong"):
            raise InputError(
                f'missing must be "raise", "drop" or "wrong", not {self.missing!r}', option="missing"
            )
        chosen_backend(self.backend)

    @property
    def dialect(self) -> Dialect:
        return Dialect(
            self.delimiter, self.decimal, self.skip, self.encoding, self.quote, tuple(self.na or ())
        )

    @property
    def costs(self) -> dict[str, int | float | str]:
        """The four costs by their keywords. Each is a number or the name of a column."""
        names = "tp_cost", "fp_cost", "fn_cost", "tn_cost"
        return {name: number_or_text(getattr(self, name)) for name in names}

    @property
    def inference(self) -> dict[str, Any]:
        """The keywords of intervals and tests that `evaluate` and `compare` share."""
        return {name: getattr(self, name) for name in ("ci", "method", "resamples", "seed", "weight_kind")}

    @property
    def command(self) -> str:
        """The `gpueval evaluate` command line that gives the same values. It leaves out the output's form."""
        words = ["gpueval", "evaluate", *map(str, self.files)]
        for flag in flags_of("evaluate"):
            value = getattr(self, flag.name)
            if flag.positional or flag.name in ("format", "html", "title") or value == flag.default:
                continue
            for item in value if isinstance(value, list) else [value]:
                words += [flag.spelling] if item is True else [flag.spelling, str(item)]
        return shlex.join(words)


FLAGS = [flag for field in fields(Request) for flag in declared_on(field)]


def flags_of(command: str) -> list[Flag]:
    """Return the flags that a command takes, in the order of their fields."""
    return [flag for flag in FLAGS if command in flag.commands]


def number_or_text(text: str) -> int | float | str:
    """Return the number that a flag's text spells, or else the text."""
    for parse in (int, float):  # int comes first, since a float would round a large integer
        with suppress(ValueError):
            return parse(text)
    return text

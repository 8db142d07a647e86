"""`gpueval evaluate`."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

from gpueval.cli.failures import reported
from gpueval.evaluation import evaluating
from gpueval.evaluation.tasks import named_metrics
from gpueval.evaluation.text import to_json
from gpueval.exceptions import InputError
from gpueval.inputs.arrays import stack_columns
from gpueval.inputs.column import Column
from gpueval.tallies.labels import show_labels, sorted_labels

Names = list[str] | None


def evaluate(
    files: Annotated[list[Path], Argument(metavar="FILE...", help="CSV or Parquet; several are stacked.")],
    truth: Annotated[str, Option(metavar="COL", help="The column of true values.")],
    pred: Annotated[Names, Option(metavar="COL", help="A model's column. Repeat it for more models.")] = None,
    proba: Annotated[
        Names, Option(metavar="PREFIX", help="A model's class probabilities: the columns PREFIX<label>.")
    ] = None,
    task: Annotated[
        Literal["regression", "binary", "multiclass"] | None,
        Option(help="Inferred where the truth leaves no doubt."),
    ] = None,
    positive: Annotated[
        str | None, Option(metavar="LABEL", help="The positive class, unless it is 1.")
    ] = None,
    weight: Annotated[str | None, Option(metavar="COL", help="The column of row weights.")] = None,
    metric: Annotated[
        Names, Option(metavar="NAME", help="A metric in place of the defaults. Repeatable.")
    ] = None,
    threshold: Annotated[
        str | None, Option(metavar="Z", help="Flag scores from Z up; 0.5 for scores within [0, 1].")
    ] = None,
    missing: Annotated[
        Literal["raise", "drop"], Option(help="What to do with a row that lacks a value.")
    ] = "raise",
    backend: Annotated[
        Literal["auto", "cpu", "cuda", "both"] | None, Option(help="Where the kernels run.")
    ] = None,
    output_format: Annotated[
        Literal["table", "json"], Option("--format", help="The form of the result.")
    ] = "table",
) -> None:
    """Score one or more models from a file of predictions.

    \b
    gpueval evaluate scores.csv --truth outcome --positive default --pred logit --pred forest
    gpueval evaluate day*.parquet --truth price --pred forecast --metric mape --format json
    """
    from gpueval.files.stack import FileStack  # pyarrow would slow down --help

    with reported():
        if not pred and not proba:
            raise InputError("name at least one model, with --pred or --proba")
        named_metrics(metric)  # a misspelt name should not wait for a large file
        stack = FileStack(files)
        plain = [truth, *(pred or []), *([] if weight is None else [weight])]
        by_prefix = {prefix: _columns_of(prefix, stack.names, plain) for prefix in proba or []}
        columns = stack.read([*plain, *(name for names in by_prefix.values() for name in names)])
    with reported(stack.place_of):
        matrices, labels = _class_probabilities(by_prefix, columns, columns[truth])
        report = evaluating.evaluate(
            columns[truth],
            {name: columns[name] for name in pred or []} | matrices,
            task=task or ("multiclass" if proba else None),
            metrics=metric,
            threshold=None if threshold is None else _number_or_text(threshold),
            pos_label=None if positive is None else _label(positive, columns[truth]),
            labels=labels,
            sample_weight=None if weight is None else columns[weight],
            missing=missing,
            backend=backend,
        )
    typer.echo(to_json(report.to_records(), report.notes) if output_format == "json" else str(report))


def _columns_of(prefix: str, names: list[str], taken: list[str]) -> list[str]:
    if prefix in taken:
        raise InputError(f"--proba {prefix!r} is a column's name; it should be what comes before each label")
    found = [name for name in names if name.startswith(prefix) and name not in (prefix, *taken)]
    if len(found) < 2:
        raise InputError(
            f"--proba {prefix!r} needs a column per class, but the columns are {show_labels(names)}"
        )
    return found


def _class_probabilities(
    by_prefix: dict[str, list[str]], columns: dict[str, Column], truth: Column
) -> tuple[dict[str, Column], list[Any] | None]:
    matrices, labels = {}, None
    for prefix, names in by_prefix.items():
        by_label = {_label(name.removeprefix(prefix), truth): columns[name] for name in names}
        labels = labels or sorted_labels(by_label)
        if len(by_label) < len(names) or by_label.keys() != set(labels):
            raise InputError(f"--proba {prefix!r} needs one column for each of {show_labels(labels)}")
        matrices[prefix] = stack_columns([by_label[label] for label in labels], f"--proba {prefix!r}")
    return matrices, labels


def _label(text: str, truth: Column) -> Any:
    """A label from the command line, read as the truth's own were."""
    if truth.texts is not None:
        return text
    return {"true": True, "false": False}.get(text.lower(), _number_or_text(text))


def _number_or_text(text: str) -> Any:
    for parse in (int, float):  # a float would round a large integer
        with suppress(ValueError):
            return parse(text)
    return text

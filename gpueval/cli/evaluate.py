"""`gpueval evaluate`."""

from typing import Annotated, Any, Literal

import typer
from typer import Option

from gpueval.cli import options
from gpueval.cli.failures import reported
from gpueval.cli.options import Names
from gpueval.evaluation import evaluating
from gpueval.evaluation.tasks import named_metrics
from gpueval.evaluation.text import as_plain
from gpueval.exceptions import InputError
from gpueval.inputs.arrays import stack_columns
from gpueval.inputs.column import Column
from gpueval.inputs.groups import as_group_column
from gpueval.tallies.labels import show_labels, sorted_labels


def evaluate(
    files: options.Files,
    truth: options.Truth,
    pred: Annotated[Names, Option(metavar="COL", help="A model's column. Repeat it for more models.")] = None,
    proba: Annotated[
        Names, Option(metavar="PREFIX", help="A model's class probabilities: the columns PREFIX<label>.")
    ] = None,
    task: Annotated[
        Literal["regression", "binary", "multiclass"] | None,
        Option(help="Inferred where the truth leaves no doubt."),
    ] = None,
    positive: options.Positive = None,
    weight: options.Weight = None,
    by: Annotated[
        Names, Option(metavar="COL", help="Also report each segment. Several columns are crossed.")
    ] = None,
    metric: Annotated[
        Names, Option(metavar="NAME", help="A metric in place of the defaults. Repeatable.")
    ] = None,
    threshold: Annotated[
        str | None, Option(metavar="Z", help="Flag scores from Z up; 0.5 for scores within [0, 1].")
    ] = None,
    missing: options.Missing = "raise",
    backend: options.BackendName = None,
    output_format: options.Format = "table",
) -> None:
    """Score one or more models from a file of predictions.

    \b
    gpueval evaluate scores.csv --truth outcome --positive default --pred logit --pred forest
    gpueval evaluate day*.parquet --truth price --pred forecast --by region --format json
    """
    from gpueval.files.stack import FileStack  # pyarrow would slow down --help

    with reported():
        if not pred and not proba:
            raise InputError("name at least one model, with --pred or --proba")
        named_metrics(metric)  # a misspelt name should not wait for a large file
        stack = FileStack(files)
        plain = [truth, *(pred or []), *([] if weight is None else [weight])]
        by_prefix = {prefix: _columns_of(prefix, stack.names, plain + (by or [])) for prefix in proba or []}
        scored = [*plain, *(name for names in by_prefix.values() for name in names)]
        arrays = stack.read(scored, by or [])
    with reported(stack.place_of):
        columns = options.columns_of(arrays, scored)
        matrices, labels = _class_probabilities(by_prefix, columns, columns[truth])
        report = evaluating.evaluate(
            columns[truth],
            {name: columns[name] for name in pred or []} | matrices,
            task=task or ("multiclass" if proba else None),
            metrics=metric,
            by={name: as_group_column(arrays[name], f"column {name!r}") for name in by} if by else None,
            threshold=None if threshold is None else options.number_or_text(threshold),
            pos_label=options.read_label(positive, columns[truth]),
            labels=labels,
            sample_weight=None if weight is None else columns[weight],
            missing=missing,
            backend=backend,
        )
    if output_format == "csv":
        options.show_csv(report.to_csv(), report.notes)
    else:
        forms = {
            "table": lambda: as_plain(report._grid()),
            "json": report.to_json,
            "markdown": report.to_markdown,
        }
        typer.echo(forms[output_format]())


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
        by_label = {options.read_label(name.removeprefix(prefix), truth): columns[name] for name in names}
        labels = labels or sorted_labels(by_label)
        if len(by_label) < len(names) or by_label.keys() != set(labels):
            raise InputError(f"--proba {prefix!r} needs one column for each of {show_labels(labels)}")
        matrices[prefix] = stack_columns([by_label[label] for label in labels], f"--proba {prefix!r}")
    return matrices, labels

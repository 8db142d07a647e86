"""`gpueval evaluate`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from gpueval.cli import flags
from gpueval.cli.failures import reported
from gpueval.cli.reporting import report_on


def evaluate(
    files: flags.Files,
    truth: flags.Truth,
    pred: flags.Pred = None,
    proba: flags.Proba = None,
    metric: Annotated[
        flags.Names, Option(metavar="NAME", help="A metric in place of the defaults. Repeatable.")
    ] = None,
    task: flags.Task = None,
    positive: flags.Positive = None,
    weight: flags.Weight = None,
    weight_kind: flags.WeightKind = "sampling",
    by: flags.By = None,
    threshold: flags.Threshold = None,
    ci: Annotated[float | None, Option(metavar="LEVEL", help="Add intervals, such as 0.95.")] = None,
    method: flags.Method = "auto",
    resamples: flags.Resamples = 1000,
    seed: flags.Seed = 0,
    truth_threshold: flags.TruthThreshold = None,
    missing: flags.Missing = "raise",
    delimiter: flags.Delimiter = None,
    decimal: flags.Decimal = ".",
    skip: flags.Skip = 0,
    encoding: flags.Encoding = None,
    quote: flags.Quote = None,
    na: flags.Na = None,
    backend: flags.BackendName = None,
    memory_limit: flags.MemoryLimit = None,
    scheduler: flags.Scheduler = None,
    format: flags.Format = "table",
    html: Annotated[Path | None, Option(metavar="FILE", help="Also write a page with plots.")] = None,
) -> None:
    """Score one or more models from a file of predictions.

    \b
    gpueval evaluate scores.csv --truth outcome --positive default --pred logit --pred forest
    gpueval evaluate day*.parquet --truth price --pred forecast --by region --format json
    gpueval evaluate returns.csv --truth actual --pred 'forecast_*' --truth-threshold 0 --html page.html
    """
    request = flags.request_of(locals())
    with reported():
        report_on(request, format)

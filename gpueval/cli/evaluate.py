"""`gpueval evaluate`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from gpueval.cli import options
from gpueval.cli.failures import reported
from gpueval.cli.reporting import report_on


def evaluate(
    files: options.Files,
    truth: options.Truth,
    pred: options.Pred = None,
    proba: options.Proba = None,
    metric: Annotated[
        options.Names, Option(metavar="NAME", help="A metric in place of the defaults. Repeatable.")
    ] = None,
    task: options.Task = None,
    positive: options.Positive = None,
    weight: options.Weight = None,
    weight_kind: options.WeightKind = "sampling",
    by: options.By = None,
    threshold: options.Threshold = None,
    ci: Annotated[float | None, Option(metavar="LEVEL", help="Add intervals, such as 0.95.")] = None,
    method: options.Method = "auto",
    resamples: options.Resamples = 1000,
    seed: options.Seed = 0,
    truth_threshold: options.TruthThreshold = None,
    missing: options.Missing = "raise",
    delimiter: options.Delimiter = None,
    decimal: options.Decimal = ".",
    skip: options.Skip = 0,
    encoding: options.Encoding = None,
    quote: options.Quote = None,
    na: options.Na = None,
    backend: options.BackendName = None,
    memory_limit: options.MemoryLimit = None,
    scheduler: options.Scheduler = None,
    format: options.Format = "table",
    html: Annotated[Path | None, Option(metavar="FILE", help="Also write a page with plots.")] = None,
) -> None:
    """Score one or more models from a file of predictions.

    \b
    gpueval evaluate scores.csv --truth outcome --positive default --pred logit --pred forest
    gpueval evaluate day*.parquet --truth price --pred forecast --by region --format json
    gpueval evaluate returns.csv --truth actual --pred 'forecast_*' --truth-threshold 0 --html page.html
    """
    request = options.request_of(locals())
    with reported():
        report_on(request, format)

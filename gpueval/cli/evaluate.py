"""`gpueval evaluate`."""

import os
from datetime import datetime
from pathlib import Path
from typing import Annotated

from typer import Option

from gpueval.cli import options, output
from gpueval.cli.failures import reported
from gpueval.cli.reading import reading
from gpueval.evaluation import evaluating
from gpueval.evaluation.report import Report
from gpueval.evaluation.requests import Request
from gpueval.exceptions import InputError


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


def report_on(request: Request, output_format: str | None = None) -> Report:
    """Prints it first, if a format is given, so that a page which cannot be written loses nothing."""
    if request.html is not None:
        _check_page(request.html, request.files)
    with reading(request) as data:
        report = evaluating.evaluate(
            **data.arguments(), **request.inference, metrics=request.metric, plots=request.html is not None
        )
    report._notes[:0] = data.notes()
    if output_format:
        output.show(report, output_format)
    if request.html is not None:
        report._page(
            request.html,
            [("command", request.command), ("made", f"{datetime.now().astimezone():%Y-%m-%d %H:%M %Z}")],
            list(data.warnings()),
        )
    return report


def _check_page(path: Path, inputs: list[Path]) -> None:
    from gpueval.render.canvas import require_plotting

    try:
        require_plotting()
    except ImportError as error:
        raise InputError(str(error)) from None
    if not os.path.isdir(path.parent) or os.path.isdir(path):
        raise InputError(f"cannot write {str(path)!r}: it must be a file in a folder that exists")
    if os.path.realpath(path) in map(os.path.realpath, inputs):
        raise InputError(f"--html {str(path)!r} would replace a file that is being read")

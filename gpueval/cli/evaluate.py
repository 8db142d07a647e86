"""`gpueval evaluate`."""

from typing import Annotated

from typer import Option

from gpueval.cli import options
from gpueval.cli.failures import reported
from gpueval.cli.resources import resources
from gpueval.evaluation import evaluating
from gpueval.evaluation.datasets import DataSet
from gpueval.evaluation.inference.options import Options
from gpueval.evaluation.tasks import named_metrics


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
    missing: options.Missing = "raise",
    backend: options.BackendName = None,
    memory_limit: options.MemoryLimit = None,
    scheduler: options.Scheduler = None,
    output_format: options.Format = "table",
) -> None:
    """Score one or more models from a file of predictions.

    \b
    gpueval evaluate scores.csv --truth outcome --positive default --pred logit --pred forest
    gpueval evaluate day*.parquet --truth price --pred forecast --by region --format json
    """
    with resources(memory_limit, scheduler) as client:
        # A mistake in the options should not wait for a large file.
        inference = vars(Options(ci, method, resamples, seed, weight_kind)).copy()
        named_metrics(metric)
        data = DataSet(files, truth, pred, proba, task, positive, weight, by, threshold, client)
        with reported(data.place_of):
            del inference["lags"]
            report = evaluating.evaluate(
                **data.arguments(), **inference, metrics=metric, missing=missing, backend=backend
            )
    options.show(report, output_format)

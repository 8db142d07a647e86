"""`gpueval compare`."""

from typing import Annotated

from typer import Option

from gpueval.cli import options, output
from gpueval.cli.failures import reported
from gpueval.cli.reading import reading
from gpueval.evaluation import comparing
from gpueval.evaluation.inference.options import Options
from gpueval.tallies.registry import find_metrics


def compare(
    files: options.Files,
    truth: options.Truth,
    pred: options.Pred = None,
    proba: options.Proba = None,
    metric: Annotated[
        str | None, Option(metavar="NAME", help="By default, the task's first that all the models have.")
    ] = None,
    baseline: Annotated[
        str | None, Option(metavar="MODEL", help="Test each model against this one, not all pairs.")
    ] = None,
    lags: Annotated[
        int,
        Option(metavar="N", help="For forecasts in time order: over how many rows losses are correlated."),
    ] = 0,
    task: options.Task = None,
    positive: options.Positive = None,
    weight: options.Weight = None,
    weight_kind: options.WeightKind = "sampling",
    by: options.By = None,
    threshold: options.Threshold = None,
    ci: Annotated[float, Option(metavar="LEVEL", help="The level of the intervals.")] = 0.95,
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
    format: options.Format = "table",
) -> None:
    """Test whether one model is really better than another.

    \b
    gpueval compare scores.csv --truth outcome --positive default --pred logit --pred forest
    gpueval compare sales.parquet --truth units --pred naive --pred arima --metric mae --lags 7
    """
    request = options.request_of(locals() | {"metric": None if metric is None else [metric]})
    with reported():
        checked = Options(**request.inference, lags=lags)
        for named in find_metrics(metric) or []:
            checked.test_method(named.name, "binary", False)
        with reading(request) as data:
            tests = comparing.compare(
                **data.arguments(), **request.inference, metric=metric, baseline=baseline, lags=lags
            )
    tests._notes[:0] = data.notes()
    output.show(tests, format)

"""`gpueval compare`."""

from typing import Annotated

from typer import Option

import gpueval
from gpueval.cli import flags, output
from gpueval.cli.failures import reported
from gpueval.cli.reading import reading
from gpueval.evaluation.inference.options import InferenceOptions
from gpueval.formulas.registry import find_metrics


def compare(
    files: flags.Files,
    truth: flags.Truth,
    pred: flags.Pred = None,
    proba: flags.Proba = None,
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
    task: flags.Task = None,
    positive: flags.Positive = None,
    weight: flags.Weight = None,
    weight_kind: flags.WeightKind = "sampling",
    by: flags.By = None,
    threshold: flags.Threshold = None,
    ci: Annotated[float, Option(metavar="LEVEL", help="The level of the intervals.")] = 0.95,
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
    format: flags.Format = "table",
) -> None:
    """Test whether one model is really better than another.

    \b
    gpueval compare scores.csv --truth outcome --positive default --pred logit --pred forest
    gpueval compare sales.parquet --truth units --pred naive --pred arima --metric mae --lags 7
    """
    request = flags.request_of(locals() | {"metric": None if metric is None else [metric]})
    with reported():
        checked = InferenceOptions(**request.inference, lags=lags)
        for named in find_metrics(metric) or []:
            checked.test_method(named.name, "binary", False)
        with reading(request) as data:
            tests = gpueval.compare(
                **data.arguments(), **request.inference, metric=metric, baseline=baseline, lags=lags
            )
    tests._notes[:0] = data.notes()
    output.show(tests, format)

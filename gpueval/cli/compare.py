"""`gpueval compare`."""

import gpueval
from gpueval.cli import output
from gpueval.cli.failures import reported
from gpueval.cli.reading import reading
from gpueval.evaluation.inference.options import InferenceOptions
from gpueval.formulas.registry import find_metrics
from gpueval.io.request import Request


def compare(request: Request) -> None:
    """Test whether one model is really better than another.

    \b
    gpueval compare scores.csv --truth outcome --positive default --pred logit --pred forest
    gpueval compare sales.parquet --truth units --pred naive --pred arima --metric mae --lags 7
    """
    metric = request.metric[0] if request.metric else None
    with reported():
        # A metric that has no test is refused before a large file is read.
        options = InferenceOptions(**request.inference, lags=request.lags)
        for named in find_metrics(metric) or []:
            options.test_method(named.name, "binary", False)
        with reading(request) as data:
            comparison = gpueval.compare(
                **data.arguments(),
                **request.inference,
                metric=metric,
                baseline=request.baseline,
                lags=request.lags,
            )
    comparison._notes[:0] = data.notes()
    output.show(comparison, request.format)

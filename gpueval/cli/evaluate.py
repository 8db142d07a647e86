"""`gpueval evaluate`."""

from gpueval.cli.failures import reported
from gpueval.cli.reporting import report_on
from gpueval.io.request import Request


def evaluate(request: Request) -> None:
    """Score one or more models from a file of predictions.

    \b
    gpueval evaluate scores.csv --truth outcome --positive default --pred logit --pred forest
    gpueval evaluate day*.parquet --truth price --pred forecast --by region --format json
    gpueval evaluate returns.csv --truth actual --pred 'forecast_*' --truth-threshold 0 --html page.html
    """
    with reported():
        report_on(request, request.format)

"""How a metric's value is written in tables and plots."""

import math

from gpueval.formulas.registry import find_metric


def shown_value(metric: str | None, value: float) -> str:
    """Return the value as text, and as a percentage if the metric is usually read as one."""
    if math.isnan(value):
        return "undefined"
    if metric and find_metric(metric).metric.percent:
        return f"{100 * value:.2f}%" if value == 0 or 1e-4 <= abs(value) < 1e7 else f"{100 * value:.4g}%"
    return f"{value:,.4f}" if value == 0 or 1e-3 <= abs(value) < 1e9 else f"{value:.4e}"

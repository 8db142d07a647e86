"""Says how an option was used where a table does not show it, and says so if it was not used at all."""

from collections.abc import Iterator
from typing import Any, Literal

from gpueval.evaluation.inference.options import InferenceOptions
from gpueval.formulas.registry import NamedMetric
from gpueval.tallies.confusion import Confusion
from gpueval.tallies.sweep import Sweep

DEFAULT_THRESHOLD = 0.5

Predictions = Literal["amounts", "labels", "scores", "matrix"]


def remarks_on(
    predictions: Predictions, metrics: list[NamedMetric], threshold: Any, pos_label: Any
) -> Iterator[str]:
    """About one model, of which these metrics are reported."""
    if predictions == "scores":
        if any(named.metric.tally is Confusion for named in metrics):
            used = DEFAULT_THRESHOLD if threshold is None else threshold
            yield f"a score at or above the threshold {used!s} counts as predicted positive"
        elif threshold is not None:
            yield "the threshold is not used, since no metric here needs one"
        return
    if threshold is not None:
        yield "its predictions are labels, so the threshold does not apply"
    ranked = [named.name for named in metrics if named.metric.tally is Sweep]
    if pos_label is not None and predictions == "matrix" and ranked:
        yield f"for {', '.join(ranked)}, class {pos_label!r} is set against the rest"
    elif pos_label is not None and not ranked and not any(named.metric.of_positive for named in metrics):
        yield f"the positive class {pos_label!r} is not used, since these metrics treat all classes alike"


def unused_inference(options: InferenceOptions, is_weighted: bool, is_resampled: bool) -> Iterator[str]:
    """About the options of intervals and tests that differ from their defaults."""
    defaults = InferenceOptions(options.ci)
    for name in ("method", "resamples", "seed", "weight_kind"):
        if getattr(options, name) == getattr(defaults, name):
            continue
        if options.ci is None:
            yield f"The option {name} is not used, since no intervals (ci) are asked for."
        elif name == "weight_kind" and not is_weighted:
            yield "The option weight_kind is not used, since there are no weights."
        elif name != "weight_kind" and not is_resampled:
            yield f"The option {name} is not used, since no metric here is resampled."

"""Says how an option was used where a table does not show it, and says so if it was not used at all."""

from collections.abc import Iterator

from gpueval.evaluation.evaluation_options import EvaluationOptions
from gpueval.evaluation.inference.options import InferenceOptions
from gpueval.evaluation.models.model import PredictionKind
from gpueval.evaluation.models.score_model import DEFAULT_THRESHOLD
from gpueval.evaluation.thresholds import SegmentThresholds
from gpueval.formulas.registry import NamedMetric
from gpueval.tallies.confusion import Confusion
from gpueval.tallies.sweep import Sweep


def used_threshold(
    kind: PredictionKind, metrics: list[NamedMetric], options: EvaluationOptions
) -> float | SegmentThresholds | None:
    """Return the threshold at which these metrics cut a model's scores, or None if they do not."""
    if kind not in ("scores", "multilabel") or not any(named.metric.tally is Confusion for named in metrics):
        return None
    if isinstance(options.threshold, SegmentThresholds):
        return options.threshold
    return DEFAULT_THRESHOLD if options.threshold is None else options.one_threshold


def option_remarks(
    kind: PredictionKind, metrics: list[NamedMetric], options: EvaluationOptions
) -> Iterator[str]:
    """Yield remarks on what `threshold`, `pos_label` and `logits` did for a model with these metrics."""
    threshold, pos_label = options.threshold, options.pos_label
    if kind == "labels" and options.logits:
        yield "its predictions are labels, so they are not read as logits"
    if kind in ("scores", "multilabel"):
        if (used := used_threshold(kind, metrics, options)) is not None:
            score = "probability" if options.logits else "score"
            named = (
                "its segment's cut-off" if isinstance(used, SegmentThresholds) else f"the threshold {used!s}"
            )
            yield f"a {score} at or above {named} counts as predicted positive"
        elif threshold is not None:
            yield "the threshold is not used, since no metric here needs one"
        return
    if threshold is not None:
        yield "its predictions are labels, so the threshold does not apply"
    if pos_label is None:
        return
    ranking_metrics = [named.name for named in metrics if named.metric.tally is Sweep]
    if kind == "matrix" and ranking_metrics:
        yield f"for {', '.join(ranking_metrics)}, class {pos_label!r} is set against the rest"
    elif not ranking_metrics and not any(named.metric.of_positive for named in metrics):
        yield f"the positive class {pos_label!r} is not used, since these metrics treat all classes alike"


def unused_option_notes(inference: InferenceOptions, is_weighted: bool, is_resampled: bool) -> Iterator[str]:
    """Yield a note for each option of intervals and tests that differs from its default to no effect."""
    defaults = InferenceOptions(inference.ci)
    for name in ("method", "resamples", "seed", "weight_kind"):
        if getattr(inference, name) == getattr(defaults, name):
            continue
        if inference.ci is None:
            yield f"The option {name} is not used, since no intervals (ci) are asked for."
        elif name == "weight_kind" and not is_weighted:
            yield "The option weight_kind is not used, since there are no weights."
        elif name != "weight_kind" and not is_resampled:
            yield f"The option {name} is not used, since no metric here is resampled."

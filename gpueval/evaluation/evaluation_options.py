"""The options that `evaluate`, `compare` and `Accumulator` share, which say what to measure."""

from collections.abc import Iterable, Sequence
from numbers import Integral, Real
from typing import NamedTuple

import numpy as np

from gpueval.evaluation.cost_options import NO_COSTS, CostsByRow, priced
from gpueval.evaluation.inference.options import InferenceOptions
from gpueval.evaluation.tasks import DEFAULT_METRICS, check_task, require_suited, suits_any_task
from gpueval.evaluation.thresholds import ModelThresholds, SegmentThresholds, ThresholdLike, checked_threshold
from gpueval.exceptions import InputError
from gpueval.formulas.count_ratios import Counts
from gpueval.formulas.registry import MetricLike, NamedMetric, find_metric, find_metrics
from gpueval.tallies.class_ranks import ClassRanks
from gpueval.tallies.costs import COST_BY_ROW
from gpueval.tallies.errors import Errors
from gpueval.tallies.labels import given_labels, plain_label
from gpueval.type_names import ArrayLike, Label, LabelLike
from gpueval.wording import Option

_MOST_TOP_KS = 100  # a card sums them in one kernel, and more would take it long to compile


class EvaluationOptions(NamedTuple):
    """The options of the same names in `evaluate`. The field names are keys of a saved `Accumulator`."""

    task: str | None
    metrics: list[NamedMetric] | None  # None for the task's defaults
    threshold: float | ModelThresholds | SegmentThresholds | None  # the last only from `for_model`
    pos_label: LabelLike | None
    labels: Sequence[Label] | None
    missing: str
    backend: str | None
    logits: bool = False
    class_axis: int | None = None
    ignore_label: Label | None = None
    per_class: bool = False
    intervals: InferenceOptions | None = None  # set only by an `Accumulator`, since they decide what it keeps
    row_costs: CostsByRow | None = None  # never in an `Accumulator`

    @classmethod
    def checked(
        cls,
        *,
        task: str | None,
        metrics: MetricLike | Iterable[MetricLike] | None,
        threshold: ThresholdLike,
        pos_label: LabelLike | None,
        labels: ArrayLike | Iterable[LabelLike] | None,
        missing: str,
        backend: str | None,
        logits: bool = False,
        class_axis: int | None = None,
        ignore_label: LabelLike | None = None,
        per_class: bool = False,
        costs: Counts = NO_COSTS,
    ) -> "EvaluationOptions":
        """Return the user's options with the metrics looked up. Metrics of amounts imply a regression."""
        check_task(task)
        classes = None if labels is None else given_labels(labels)
        found = find_metrics(metrics)
        if task == "multilabel":  # once it has prices, `cost` would pass for a user's metric
            require_suited([named for named in found or [] if named == COST_BY_ROW], task)
        found, row_costs = priced(found, costs)
        logits, per_class = checked_flag("logits", logits), checked_flag("per_class", per_class)
        if task is None and found and all(named.metric.tally is Errors for named in found):
            has_class_option = logits or any(option is not None for option in (threshold, pos_label, labels))
            may_be_classification = has_class_option and all(map(suits_any_task, found))
            if not may_be_classification:
                task = "regression"
        if sum(named.metric.tally is ClassRanks for named in found or []) > _MOST_TOP_KS:
            raise InputError(f"top_k_accuracy is limited to {_MOST_TOP_KS} values of k", option="metrics")
        if class_axis is not None and (not isinstance(class_axis, Integral) or isinstance(class_axis, bool)):
            raise InputError(Option("class_axis"), f" must be the number of an axis, not {class_axis!r}")
        axis, ignored = None if class_axis is None else int(class_axis), _checked_ignore_label(ignore_label)
        if task == "multilabel":
            _refuse_for_multilabel(pos_label=pos_label, ignore_label=ignored)
        cuts = checked_threshold(threshold, logits)
        shapes = logits, axis, ignored, per_class
        return cls(task, found, cuts, pos_label, classes, missing, backend, *shapes, row_costs=row_costs)

    def for_model(self, name: str) -> "EvaluationOptions":
        """Return the options with one model's own threshold, or raise if it has none."""
        if isinstance(self.threshold, ModelThresholds):
            return self._replace(threshold=self.threshold.of(name))
        return self

    @property
    def has_thresholds_by_segment(self) -> bool:
        cuts = self.threshold.values() if isinstance(self.threshold, ModelThresholds) else ()
        return any(isinstance(cut, SegmentThresholds) for cut in cuts)

    @property
    def one_threshold(self) -> float | None:
        """The threshold, where it cannot differ by segment. It is read after `for_model`."""
        if isinstance(self.threshold, SegmentThresholds):
            raise InputError("cut-offs by segment apply to the scores of a binary task", option="threshold")
        assert not isinstance(self.threshold, ModelThresholds)
        return self.threshold

    def metrics_for(self, task: str) -> list[NamedMetric]:
        """Return the metrics that were asked for, or else the task's defaults."""
        return self.metrics or [find_metric(name) for name in DEFAULT_METRICS[task]]

    @property
    def may_mask(self) -> bool:
        """Whether a logit of minus infinity masks its class, as it does in a multiclass task."""
        has_many_classes = self.task is None and len(self.labels or ()) != 2
        return self.logits and (self.task == "multiclass" or has_many_classes)

    def for_kept_rows(self) -> "EvaluationOptions":
        """Return the options for rows that have been flattened, and of which none is ignored."""
        return self._replace(class_axis=None, ignore_label=None)

    def with_numbered_classes(self, count: int) -> "EvaluationOptions":
        """Return the options with the classes 0 to `count` - 1, unless the user has named the classes."""
        return self if self.labels is not None else self._replace(labels=class_numbers(count))


def class_numbers(count: int) -> Sequence[Label]:
    """Return the labels 0 to `count` - 1. More than two are a range, so a vocabulary takes no memory."""
    return range(count) if count > 2 else list(range(count))


def checked_flag(name: str, value: bool) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(Option(name), f" must be True or False, not {value!r}")
    return bool(value)


def _checked_ignore_label(ignore_label: LabelLike | None) -> Label | None:
    label: Label | None = plain_label(ignore_label)
    if label is None or isinstance(label, str | bytes):
        return label
    if not isinstance(label, Real) or not abs(label) < 2**53 or label != int(label):
        raise InputError(
            Option("ignore_label"), f" must be text, or a whole number below 2^53, not {label!r}"
        )
    return label


def _refuse_for_multilabel(**options: LabelLike | None) -> None:
    for name, value in options.items():
        if value is not None:
            raise InputError(Option(name), " does not apply to a multilabel task, whose truth is all 0 and 1")

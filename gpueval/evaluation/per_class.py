"""Gives each class values of its own, for the option `per_class`."""

from collections.abc import Sequence

import numpy as np

from gpueval.evaluation.inference.intervals import measure_with_intervals
from gpueval.evaluation.inference.sampling_design import SamplingDesign
from gpueval.evaluation.models.model import Model, PredictionKind
from gpueval.evaluation.tasks import AVERAGES
from gpueval.exceptions import InputError
from gpueval.formulas.count_ratios import Counts
from gpueval.formulas.registry import NamedMetric, builtin_name, find_metric
from gpueval.progress import tracked
from gpueval.reports.class_scoreboard import ClassSeries
from gpueval.reports.scoreboard import MetricSeries
from gpueval.tallies.calibration import Calibration
from gpueval.tallies.class_counts import ClassCounts
from gpueval.tallies.confusion import Confusion
from gpueval.tallies.costs import COST_BY_ROW
from gpueval.tallies.errors import Errors
from gpueval.tallies.multilabel import MeanOverLabels
from gpueval.tallies.sweep import Sweep
from gpueval.tallies.tally import Tally
from gpueval.type_names import Label

# These are means of a class's recall, or of its complement, as in torchmetrics.
_FORMS = {"accuracy": "recall", "balanced_accuracy": "recall", "error_rate": "fnr"}


def per_class_form(named: NamedMetric, kind: PredictionKind) -> NamedMetric | None:
    """Return the metric that one class has in place of this one, such as f1 for f1_macro, if there is one."""
    name, tally_type = builtin_name(named.name), named.metric.tally
    if name.endswith(AVERAGES) or name in _FORMS:
        return find_metric(_FORMS.get(name) or name.rpartition("_")[0])
    if tally_type is Confusion:
        return named if named.metric.of_positive and named != COST_BY_ROW else None
    return named if kind == "multilabel" or (kind == "matrix" and tally_type is Sweep) else None


def per_class_forms(metrics: list[NamedMetric], kind: PredictionKind) -> tuple[list[NamedMetric], list[str]]:
    """Return the per-class forms of the metrics, and a remark if some have none."""
    forms = {named.name: per_class_form(named, kind) for named in metrics}
    lacking = [name for name, form in forms.items() if form is None]
    remarks = [f"there is no value per class for {', '.join(lacking)}"] if lacking else []
    by_name: dict[str, NamedMetric] = {}
    for form in filter(None, forms.values()):
        if by_name.setdefault(form.name, form).identity != form.identity:
            raise InputError(
                f"two different metrics would be named {form.name!r} for each class; give yours another name",
                option="metrics",
            )
    return list(by_name.values()), remarks


def measure_classes(
    model: Model, forms: list[NamedMetric], tallies: Sequence[Tally], design: SamplingDesign | None
) -> ClassSeries:
    """Return the values of every class. `tallies` are any from which they can all be read at once."""
    labels = model.class_labels
    series = read_classes(tallies, labels, forms)
    if rest := [named for named in forms if named.name not in series]:
        by_class = [_measure_one(model.of_class(label), rest, design) for label in tracked(labels)]
        series |= {
            named.name: MetricSeries.interleaved([of_class[named.name] for of_class in by_class])
            for named in rest
        }
    return ClassSeries(labels, {named.name: series[named.name] for named in forms})


def _measure_one(
    model: Model, metrics: list[NamedMetric], design: SamplingDesign | None
) -> dict[str, MetricSeries]:
    if design:
        return measure_with_intervals(design, model, metrics, [])
    return {name: MetricSeries.of(measurements) for name, measurements in model.measure(metrics).items()}


def read_classes(
    tallies: Sequence[Tally], labels: Sequence[Label], forms: list[NamedMetric]
) -> dict[str, MetricSeries]:
    """Return those of the forms that can be read from the tallies, as series by place and then by class.

    Tallies of one type come in the order of their places. Each class is treated as a segment of a binary
    task.
    """
    by_type: dict[type, Tally] = {}
    if confusions := [tally for tally in tallies if isinstance(tally, Confusion)]:
        counts = Counts(*np.concatenate([_counts_in_order(tally, labels) for tally in confusions], axis=1))
        by_type[Confusion] = Confusion(ClassCounts.of_positive(counts), [0, 1], 1, confusions[0]._origin)
    multilabel = [tally for tally in tallies if isinstance(tally, MeanOverLabels)]
    for tally_type in (Calibration, Errors):
        if losses := [tally.by_label for tally in multilabel if isinstance(tally, tally_type)]:
            sums = losses[0].mapped(lambda *totals: np.concatenate(totals, axis=None), *losses[1:])
            by_type[tally_type] = tally_type(sums, tallies[0]._origin)
    return {
        named.name: MetricSeries.read(named, by_type[named.metric.tally])
        for named in forms
        if named.metric.tally in by_type
    }


def _counts_in_order(tally: Confusion, labels: Sequence[Label]) -> np.ndarray:
    """Return the four counts, each by place and then by label."""
    counts = np.array(tally._per_class, float)
    if tally._labels != labels:
        position = {label: index for index, label in enumerate(tally._labels)}
        counts = counts[..., [position[label] for label in labels]]
    return counts.reshape(4, -1)

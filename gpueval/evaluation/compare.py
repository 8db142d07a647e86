"""`compare`: whether one model is really better than another."""

from itertools import combinations
from typing import Any

import numpy as np

from gpueval.evaluation.ground_truth import GroundTruth
from gpueval.evaluation.inference.intervals import resample_notes
from gpueval.evaluation.inference.options import BOOTSTRAP, InferenceOptions
from gpueval.evaluation.inference.paired_tests import ComparedModel, paired_test
from gpueval.evaluation.inference.sampling_design import SamplingDesign
from gpueval.evaluation.inference.statistics import holm
from gpueval.evaluation.inputs import EvaluationOptions, Inputs
from gpueval.evaluation.models import Model
from gpueval.evaluation.option_notes import remarks_on, unused_inference
from gpueval.evaluation.prediction_kinds import model_of
from gpueval.evaluation.tasks import DEFAULT_METRICS
from gpueval.exceptions import InputError
from gpueval.formulas.registry import NamedMetric, find_metric
from gpueval.progress import tracked
from gpueval.reports.comparison import Comparison, PairedTest
from gpueval.reports.notes import REVERSED, remark_notes
from gpueval.reports.tables import dropped_note
from gpueval.tallies.labels import show_labels

_FAVOURED = {
    "higher": "A difference above zero favours model_a.",
    "lower": "A difference below zero favours model_a.",
}


def compare(
    y_true: Any,
    predictions: Any,
    *,
    task: str | None = None,
    metric: Any = None,
    baseline: str | None = None,
    by: Any = None,
    threshold: float | None = None,
    pos_label: Any = None,
    labels: Any = None,
    ci: float = 0.95,
    method: str = "auto",
    resamples: int = 1000,
    seed: int = 0,
    lags: int = 0,
    weight_kind: str = "sampling",
    sample_weight: Any = None,
    missing: str = "raise",
    backend: str | None = None,
) -> Comparison:
    """Test each pair of models on the same rows, or each model against `baseline`.

    `metric` is the task's first default that all the models have, unless it is named. `lags` allows for
    forecasts in time order, whose losses are correlated over that many rows. The rest is as in `evaluate`.

    >>> truth = [1] * 10 + [0] * 10
    >>> [test] = compare(truth, {"new": truth, "old": [1] * 17 + [0] * 3}).to_records()
    >>> test["metric"], test["difference"], test["method"], test["p_value"]
    ('accuracy', 0.35, 'mcnemar', 0.015625)
    """
    if ci is None:
        raise InputError("ci must be a level between 0 and 1, such as 0.95, not None")
    options = InferenceOptions(ci, method, resamples, seed, weight_kind, lags)
    asked = None if metric is None else [metric]
    question = EvaluationOptions.checked(task, asked, threshold, pos_label, labels, missing, backend)
    call = Inputs(question, y_true, predictions, by, sample_weight)
    pairs = _pairs(list(call.models), baseline)
    resampling = (
        question.metrics is not None
        and options.test_method(question.metrics[0].name, "binary", False) == BOOTSTRAP
    )
    attempts = call.attempts(True, options.resamples * resampling)
    while True:
        with attempts as scope:
            return _compared(SamplingDesign(call.ground_truth(scope, True), options), call, pairs)


def _pairs(names: list[str], baseline: Any) -> list[tuple[str, str]]:
    if len(names) < 2:
        raise InputError("a comparison needs at least two models, but there is one")
    if baseline is None:
        return list(combinations(names, 2))
    if str(baseline) not in names:
        raise InputError(f"the baseline must be one of the models, {show_labels(names)}, not {baseline!r}")
    return [(name, str(baseline)) for name in names if name != str(baseline)]


def _compared(design: SamplingDesign, call: Inputs, pairs: list[tuple[str, str]]) -> Comparison:
    ground_truth, options, origin = design.ground_truth, design.options, design.scope.origin
    models = {
        name: model_of(ground_truth, column, call.question.threshold) for name, column in call.models.items()
    }
    metric = _common_metric(ground_truth, models, call.question.metrics)
    method = options.test_method(metric.name, ground_truth.problem.task, design.sampling)
    if method == BOOTSTRAP:
        design.require_room(len(models), 1)
    sides, notes = {}, [dropped_note(origin.dropped, origin.rows)] if origin.dropped else []
    remarks = {}
    for name in tracked(list(models)):
        model = models.pop(name)  # so that its rows are freed
        sides[name] = ComparedModel(design, name, model, metric, method)
        on_options = remarks_on(model.predictions, [metric], call.question.threshold, call.question.pos_label)
        remarks[name] = [*model.remarks, *on_options, *[REVERSED] * sides[name].is_reversed]
    notes += remark_notes(remarks)
    verdicts = [
        paired_test(design, sides[first], sides[second], metric.name, method)
        for first, second in tracked(pairs)
    ]
    table = PairedTest(*map(np.array, zip(*verdicts)))
    notes += [f"The test of {metric.name} is {method}, and intervals are {options.level}."]
    notes += filter(None, [_FAVOURED.get(metric.metric.direction)])
    if (tests := int(np.count_nonzero(~np.isnan(table.p_value)))) > 1:
        notes.append(f"p_adjusted allows for all {tests:,} tests, by Holm's method; the intervals do not.")
    if method == BOOTSTRAP:
        least = 2 / (options.resamples + 1)
        adjusted = f", nor p_adjusted below {min(least * tests, 1):.2g}" * (tests > 1)
        notes += [f"With {options.resamples:,} resamples, p cannot go below {least:.2g}{adjusted}."]
        notes += resample_notes(options)
    if options.lags and ground_truth.segments:
        notes.append("On all rows, lags run within each group or across groups, whichever is more cautious.")
    notes += unused_inference(options, call.weights is not None, method == BOOTSTRAP)
    groups = ground_truth.segments.groups if ground_truth.segments else None
    return Comparison(pairs, groups, metric.name, method, table, holm(table.p_value), origin, notes)


def _common_metric(
    ground_truth: GroundTruth, models: dict[str, Model], asked: list[NamedMetric] | None
) -> NamedMetric:
    refusals = []
    for named in asked or map(find_metric, DEFAULT_METRICS[ground_truth.problem.task]):
        obstacles = {name: model.obstacle(named.metric.tally) for name, model in models.items()}
        if not any(obstacles.values()):
            return named
        refusals += [f"model {name!r} has no {named.name}: {why}" for name, why in obstacles.items() if why][
            :1
        ]
    raise InputError(refusals[0] if asked else f"the models share no metric: {refusals[0]}; {refusals[-1]}")

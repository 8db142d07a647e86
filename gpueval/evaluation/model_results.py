"""Measures one model by all its metrics, and gathers the results of several for a report."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpueval.columns.column import Column
from gpueval.columns.segment_columns import Groups
from gpueval.compute.confusion import count_codes
from gpueval.evaluation.evaluation_options import EvaluationOptions
from gpueval.evaluation.ground_truth import GroundTruth
from gpueval.evaluation.inference.intervals import measure_with_intervals
from gpueval.evaluation.inference.sampling_design import SamplingDesign
from gpueval.evaluation.models.matrix_model import MatrixModel
from gpueval.evaluation.models.model import Model, lacks_metric
from gpueval.evaluation.models.multilabel_model import MultilabelModel
from gpueval.evaluation.models.score_model import ScoreModel
from gpueval.evaluation.option_notes import option_remarks, used_threshold
from gpueval.evaluation.per_class import measure_classes, per_class_forms
from gpueval.evaluation.prediction_kinds import model_of
from gpueval.evaluation.thresholds import SegmentThresholds
from gpueval.exceptions import InputError
from gpueval.formulas.registry import NamedMetric
from gpueval.reports.class_scoreboard import ClassScoreboard, ClassSeries
from gpueval.reports.notes import metrics_for_notes, observations, remark_notes
from gpueval.reports.scoreboard import MetricSeries, Scoreboard
from gpueval.reports.tables import dropped_note
from gpueval.tallies.sweep import Sweep
from gpueval.tallies.tally import Origin, Tally


class ModelResults(NamedTuple):
    """What a report needs of one model."""

    series: dict[str, MetricSeries]  # the reported metrics, by name
    series_for_notes: dict[str, MetricSeries]  # those that `metrics_for_notes` names, reported or not
    remarks: list[str]  # clauses about this model, which become notes
    by_class: ClassSeries | None = None
    threshold: float | SegmentThresholds | None = None  # the one at which its scores were cut


def measure_model(
    ground_truth: GroundTruth,
    name: str,
    prediction: Column,
    options: EvaluationOptions,
    design: SamplingDesign | None = None,
) -> ModelResults:
    """Return one model's values at every place. With a `design`, the values have intervals."""
    options = options.for_model(name)
    model = model_of(ground_truth, prediction, options)
    wanted = options.metrics_for(ground_truth.task)
    reported = _available_metrics(model, name, wanted, are_required=options.metrics is not None)
    for_notes = metrics_for_notes(reported)
    unreported = [named for named in for_notes if named not in reported]
    tallies: list[Tally] = []  # those that hold the values per class

    def keep_for_classes(made: Sequence[Tally], _metrics: list[NamedMetric]) -> None:
        tallies.extend(tally for tally in made if options.per_class and not isinstance(tally, Sweep))

    if design:
        series = measure_with_intervals(design, model, reported, unreported)
    else:
        measured = model.measure([*reported, *unreported], keep_for_classes)
        series = {metric: MetricSeries.of(measurements) for metric, measurements in measured.items()}
    by_class, remarks = None, [*model.remarks, *option_remarks(model.kind, reported, options)]
    if options.per_class:
        forms, lacking = per_class_forms(reported, model.kind)
        by_class, remarks = measure_classes(model, forms, tallies, design), remarks + lacking
    return ModelResults(
        {named.name: series[named.name] for named in reported},
        {named.name: series[named.name] for named in for_notes},
        remarks,
        by_class,
        used_threshold(model.kind, reported, options),
    )


def _available_metrics(
    model: Model, name: str, wanted: list[NamedMetric], are_required: bool
) -> list[NamedMetric]:
    """Return the metrics that the model can have. Any other is refused, or left out with a remark."""
    available = []
    left_out: dict[str, list[str]] = {}
    for named in wanted:
        reason = model.why_unavailable(named.metric.tally)
        if reason is None:
            available.append(named)
        elif are_required:
            raise InputError(lacks_metric(name, named, reason), column=f"model {name!r}")
        else:
            left_out.setdefault(reason, []).append(named.name)
    if isinstance(
        model, ScoreModel | MatrixModel | MultilabelModel
    ):  # nobody expects ranking metrics of labels
        model.remarks += [f"{', '.join(names)} left out, since {why}" for why, names in left_out.items()]
    return available


def scoreboard_of(results: dict[str, ModelResults], groups: Groups | None, origin: Origin) -> Scoreboard:
    return Scoreboard({name: result.series for name, result in results.items()}, groups, origin)


def weights_of_segments(ground_truth: GroundTruth) -> np.ndarray:
    """Return the total weight of each segment, which is its rows if there are no weights."""
    scope, segments = ground_truth.scope, ground_truth.segments
    if segments is None or scope.weights is None:
        return np.zeros(0) if segments is None else segments.groups.rows
    return count_codes(
        scope, scope.rows(segments.codes, segments.codes), segments.count, dense=False
    ).margins[0]


def thresholds_of(results: dict[str, ModelResults]) -> dict[str, float | dict[str, float]]:
    """Return the threshold of each model that used one. Those of segments go by the segments' names."""
    return {
        name: cut.by_name() if isinstance(cut, SegmentThresholds) else cut
        for name, result in results.items()
        if (cut := result.threshold) is not None
    }


def class_scoreboard_of(results: dict[str, ModelResults], board: Scoreboard) -> ClassScoreboard | None:
    by_model = {name: result.by_class for name, result in results.items() if result.by_class}
    return ClassScoreboard(by_model, len(board.rows), board.origin) if by_model else None


def report_notes(
    board: Scoreboard, results: dict[str, ModelResults], inference_notes: Sequence[str] = ()
) -> list[str]:
    """Return the notes on dropped rows, on each model, on the intervals and on the values, in that order."""
    origin = board.origin
    notes = [dropped_note(origin.dropped, origin.rows)] if origin.dropped else []
    notes += remark_notes({name: result.remarks for name, result in results.items()})
    notes += inference_notes
    notes += observations(board, {name: result.series_for_notes for name, result in results.items()})
    return notes

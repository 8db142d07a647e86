"""Makes the report of an accumulator's state, from each model's sums or from its kept rows."""

from collections.abc import Sequence

import numpy as np

from gpueval.columns.segment_columns import Groups
from gpueval.evaluation.accumulation import segment_sums
from gpueval.evaluation.accumulation.batches import Batch
from gpueval.evaluation.accumulation.schema import Schema
from gpueval.evaluation.accumulation.state import (
    AccumulatedState,
    Group,
    group_keys,
    joined_origins,
    places_among,
)
from gpueval.evaluation.ground_truth import GroundTruth
from gpueval.evaluation.inputs import EvaluationOptions, Inputs
from gpueval.evaluation.model_results import ModelResults, measure_model, report_notes, scoreboard_of
from gpueval.evaluation.models.model import PredictionKind
from gpueval.evaluation.option_notes import option_remarks
from gpueval.formulas.registry import NO_ROWS, NamedMetric
from gpueval.formulas.sums import Sums
from gpueval.reports.notes import metrics_for_notes
from gpueval.reports.report import Report
from gpueval.reports.scoreboard import MetricSeries
from gpueval.tallies.labels import TwoClasses
from gpueval.tallies.tally import Origin, Tally
from gpueval.type_names import Label


def report_of_state(
    state: AccumulatedState, schema: Schema, options: EvaluationOptions, dropped: int
) -> Report:
    """Return the report of a reduced state, with its segments sorted by their values."""
    sorted_groups = dict(sorted(state.groups.items()))
    origin = state.origin._replace(dropped=dropped)
    results = {}
    for name, model in state.models.items():
        if model.sums:
            result, groups = _measure_sums(model.sums, name, schema, options, origin), list(state.groups)
        else:
            result, groups, backend = _measure_batch(model.as_one_batch(schema, options), options)
            origin = joined_origins(origin, Origin(backend, 0))
        places, place_count = places_among(sorted_groups, groups), len(sorted_groups) + 1
        results[name] = result._replace(
            series=_moved_to(result.series, places, place_count),
            series_for_notes=_moved_to(result.series_for_notes, places, place_count),
        )
    board = scoreboard_of(results, _as_groups(sorted_groups, list(schema.by)), origin)
    return Report(board, report_notes(board, results))


def _as_groups(rows_by_group: dict[Group, int], by_names: list[str]) -> Groups | None:
    if not rows_by_group:
        return None
    values = {name: np.array(column, object) for name, column in zip(by_names, zip(*rows_by_group))}
    return Groups(values, np.array(list(rows_by_group.values())))


def _measure_sums(
    sums: Sums, name: str, schema: Schema, options: EvaluationOptions, origin: Origin
) -> ModelResults:
    classes, pos_label = schema.classes(options) or [], options.pos_label
    labels: Sequence[Label | None] = classes
    if schema.task == "binary":
        pos_label, negative = TwoClasses.among(classes, pos_label)
        labels = [negative, pos_label]
    metrics = options.metrics_for(schema.task or "binary")
    tallies = {
        tally_type: segment_sums.tally_of(tally_type, sums, labels, pos_label, origin)
        for tally_type in {named.metric.tally for named in metrics}
    }
    kind: PredictionKind = "scores" if labels else "amounts"
    if schema.models[name].width > 1:
        kind = "matrix"
    return ModelResults(
        {named.name: _series(named, tallies[named.metric.tally]) for named in metrics},
        {named.name: _series(named, tallies[named.metric.tally]) for named in metrics_for_notes(metrics)},
        list(option_remarks(kind, metrics, options)),
    )


def _series(named: NamedMetric, tally: Tally) -> MetricSeries:
    """Read a metric from a tally that has a value for each place."""
    with np.errstate(over="ignore", invalid="ignore"):  # an overflow is reported as a reason
        value, reason = named.metric.measure(tally, *named.arguments)
    values = np.asarray(value)
    return MetricSeries(values, np.broadcast_to(np.array(reason, object), values.shape))


def _measure_batch(batch: Batch, options: EvaluationOptions) -> tuple[ModelResults, list[Group], str]:
    """Return the results of one model's rows, the segments at their places, and the back end that ran."""
    inputs = batch.as_inputs(options)
    attempts = inputs.attempts()
    while True:
        with attempts as scope:
            return _measure_only_model(inputs.ground_truth(scope), inputs)


def _measure_only_model(ground_truth: GroundTruth, inputs: Inputs) -> tuple[ModelResults, list[Group], str]:
    [(name, prediction)] = inputs.models.items()
    results = measure_model(ground_truth, name, prediction, inputs.options)
    return results, group_keys(ground_truth.groups), ground_truth.scope.backend.name


def _moved_to(
    by_metric: dict[str, MetricSeries], places: np.ndarray, place_count: int
) -> dict[str, MetricSeries]:
    """Return each series with its values at `places`. Any other segment has only rows of weight zero."""
    moved = {}
    for metric, series in by_metric.items():
        values = np.full(place_count, np.nan, series.values.dtype)
        reasons = np.full(place_count, NO_ROWS, series.reasons.dtype)
        values[places] = series.values
        reasons[places] = series.reasons
        moved[metric] = MetricSeries(values, reasons)
    return moved

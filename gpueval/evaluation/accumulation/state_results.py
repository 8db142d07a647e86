"""Reads an accumulator's state: its report, from each model's sums or kept rows, and a best threshold."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from gpueval.columns.arrays import as_column
from gpueval.columns.number_types import lowest_flagged_logit, probability_reaching
from gpueval.columns.segment_columns import Groups
from gpueval.evaluation.accumulation import segment_sums
from gpueval.evaluation.accumulation.batches import Batch
from gpueval.evaluation.accumulation.gaps import Gaps
from gpueval.evaluation.accumulation.schema import Schema
from gpueval.evaluation.accumulation.segment_sizes import Group
from gpueval.evaluation.accumulation.state import (
    AccumulatedState,
    group_keys,
    joined_origins,
    keeps_classes,
    keeps_order,
    places_among,
)
from gpueval.evaluation.evaluation_options import EvaluationOptions
from gpueval.evaluation.ground_truth import GroundTruth
from gpueval.evaluation.inference.intervals import method_notes
from gpueval.evaluation.inference.sampling_design import SamplingDesign
from gpueval.evaluation.inputs import Inputs
from gpueval.evaluation.model_results import (
    ModelResults,
    class_scoreboard_of,
    measure_model,
    report_notes,
    scoreboard_of,
    thresholds_of,
    weights_of_segments,
)
from gpueval.evaluation.models.model import PredictionKind
from gpueval.evaluation.models.score_model import ScoreModel
from gpueval.evaluation.option_notes import option_remarks, used_threshold
from gpueval.evaluation.per_class import per_class_forms, read_classes
from gpueval.evaluation.prediction_kinds import model_of
from gpueval.exceptions import InputError, warn_caller
from gpueval.formulas.registry import NO_ROWS, NamedMetric
from gpueval.formulas.sums import Sums
from gpueval.reports.class_scoreboard import ClassSeries
from gpueval.reports.notes import metrics_for_notes
from gpueval.reports.report import Report
from gpueval.reports.scoreboard import MetricSeries
from gpueval.tallies.cutoff import Cutoff
from gpueval.tallies.labels import TwoClasses, label_array, sorted_labels
from gpueval.tallies.multilabel import multilabel_tally
from gpueval.tallies.sweep import Sweep
from gpueval.tallies.tally import Origin
from gpueval.type_names import Label

# One model's results, the segments at their places, the weights of those, and the back end that ran.
_Measured = tuple[ModelResults, list[Group], np.ndarray, str]


def report_of_state(
    state: AccumulatedState,
    schema: Schema,
    options: EvaluationOptions,
    dropped: int,
    notes: list[str],
    gaps: Gaps,
) -> Report:
    """Return the report of a reduced state, with its segments sorted by their values."""
    sorted_groups = dict(sorted(state.groups.items()))
    origin = state.origin._replace(dropped=dropped)
    results, weights = {}, np.zeros(len(sorted_groups))
    for name, model in state.models.items():
        of_model = options.for_model(name)
        if model.sums:
            result, groups = _measure_sums(model.sums, name, schema, of_model, origin), list(state.groups)
            of_groups = segment_sums.weights_by_place(model.sums, schema.task == "multilabel")[1:]
        else:
            measure = _measure_classes if keeps_classes(schema, name, options) else _measure_batch
            batch = model.as_one_batch(schema, options)
            if gaps.numbers and batch.rows and keeps_order(schema, options):
                batch = batch.with_gaps(gaps.as_array())
            result, groups, of_groups, backend = measure(
                batch, schema, of_model._replace(missing="drop") if gaps.numbers else of_model
            )
            origin = joined_origins(origin, Origin(backend, 0))
        places = places_among(sorted_groups, groups)
        results[name], weights[places[1:] - 1] = _moved_to(result, places, len(sorted_groups) + 1), of_groups
    board = scoreboard_of(results, _as_groups(sorted_groups, list(schema.by)), origin)
    board.weights = weights
    inference_notes = list(method_notes(options.intervals, board.series)) if options.intervals else []
    notes = [*notes, *report_notes(board, results, inference_notes)]
    return Report(
        board, notes, by_class=class_scoreboard_of(results, board), thresholds=thresholds_of(results)
    )


def _as_groups(rows_by_group: dict[Group, int], by_names: list[str]) -> Groups | None:
    if not rows_by_group:
        return None
    values = {name: np.array(column, object) for name, column in zip(by_names, zip(*rows_by_group))}
    return Groups(values, np.array(list(rows_by_group.values())))


def _kind_of(name: str, schema: Schema) -> PredictionKind:
    kinds: dict[str | None, PredictionKind] = {
        "regression": "amounts",
        "binary": "scores",
        "multilabel": "multilabel",
    }
    return kinds.get(schema.task, "matrix" if schema.models[name].width > 1 else "labels")


def _measure_sums(
    sums: Sums, name: str, schema: Schema, options: EvaluationOptions, origin: Origin
) -> ModelResults:
    classes, pos_label = schema.classes(options) or [], options.pos_label
    labels: Sequence[Label | None] = classes
    if schema.task == "binary":
        pos_label, negative = TwoClasses.among(classes, pos_label)
        labels, classes = [negative, pos_label], options.labels or sorted_labels(classes, [pos_label])
    metrics, kind = options.metrics_for(schema.task or "binary"), _kind_of(name, schema)
    tallies = {
        tally_type: multilabel_tally(tally_type, sums.mapped(np.transpose), classes, origin)
        if kind == "multilabel"
        else segment_sums.tally_of(tally_type, sums, labels, pos_label, origin)
        for tally_type in {named.metric.tally for named in metrics}
    }

    def read(wanted: list[NamedMetric]) -> dict[str, MetricSeries]:
        return {named.name: MetricSeries.read(named, tallies[named.metric.tally]) for named in wanted}

    by_class, remarks = None, list(option_remarks(kind, metrics, options))
    if options.per_class:
        forms, lacking = per_class_forms(metrics, kind)
        by_class = ClassSeries(classes, read_classes(list(tallies.values()), classes, forms))
        remarks += lacking
    return ModelResults(
        read(metrics),
        read(metrics_for_notes(metrics)),
        remarks,
        by_class,
        used_threshold(kind, metrics, options),
    )


def _measure_classes(batch: Batch, schema: Schema, options: EvaluationOptions) -> _Measured:
    """Measure a model of which only the numbers of the predicted classes were kept."""
    [(name, numbers)], classes = batch.models.items(), schema.classes(options) or []
    if schema.task == "binary":
        positive, negative = TwoClasses.among(classes, options.pos_label)
        if negative is None:  # no row has the other class, so any other label will do
            negative = positive * 2 or type(positive)(1)
        classes = [negative, positive]
    labels = as_column(label_array(classes), numbers.name)
    as_labels = batch._replace(models={name: labels.with_values(labels.values[numbers.values], None)})
    known = options.labels or (None if schema.task == "binary" else classes)
    of_labels = options._replace(task=schema.task, labels=known, threshold=None, logits=False)
    results, groups, weights, backend = _measure_batch(as_labels, schema, of_labels)
    metrics, kind = options.metrics_for(schema.task or "binary"), _kind_of(name, schema)
    remarks = [
        *option_remarks(kind, metrics, options),
        *(per_class_forms(metrics, kind)[1] if options.per_class else []),
    ]
    return (
        results._replace(remarks=remarks, threshold=used_threshold(kind, metrics, options)),
        groups,
        weights,
        backend,
    )


def _measure_batch(batch: Batch, _schema: Schema, options: EvaluationOptions) -> _Measured:
    inputs = batch.as_inputs(options)
    has_intervals = options.intervals is not None
    attempts = inputs.attempts(has_intervals)
    while True:
        with attempts as scope:
            return _measure_only_model(inputs.ground_truth(scope, has_intervals), inputs)


def _measure_only_model(ground_truth: GroundTruth, inputs: Inputs) -> _Measured:
    [(name, prediction)], options = inputs.models.items(), inputs.options
    design = None
    if options.intervals:
        # Merged rows weigh as many as they stand for, and `update` takes no other kind of weight beside `ci`.
        design = SamplingDesign(ground_truth, replace(options.intervals, weight_kind="frequency"))
    results = measure_model(ground_truth, name, prediction, options, design)
    return (
        results,
        group_keys(ground_truth.groups),
        weights_of_segments(ground_truth),
        ground_truth.scope.backend.name,
    )


def _moved_to(results: ModelResults, places: np.ndarray, place_count: int) -> ModelResults:
    """Return each series with its values at `places`. Any other segment has only rows of weight zero."""

    def moved(by_metric: dict[str, MetricSeries]) -> dict[str, MetricSeries]:
        return {name: series.spread(places, place_count, NO_ROWS) for name, series in by_metric.items()}

    by_class = results.by_class and results.by_class.spread(
        places, place_count, results.by_class.labels, NO_ROWS
    )
    return results._replace(
        series=moved(results.series), series_for_notes=moved(results.series_for_notes), by_class=by_class
    )


def best_threshold_of(
    batch: Batch, options: EvaluationOptions, origin: Origin, search: Callable[[Sweep], Cutoff]
) -> Cutoff:
    """Return what `search` finds in the sweep of one model's kept rows. With logits, it is a probability."""

    def best(ground_truth: GroundTruth) -> Cutoff:
        [(name, prediction)] = batch.models.items()
        model = model_of(ground_truth, prediction, options.for_model(name))
        if not isinstance(model, ScoreModel):
            raise InputError(
                f"a threshold needs the scores of a binary task, but model {name!r} has {model.kind} "
                f"in a {ground_truth.task} task"
            )
        sweep = model.sweep()
        cutoff = search(Sweep(sweep._ranking, sweep._classes, origin._replace(backend=sweep.backend)))
        return _as_probability(cutoff, sweep) if options.logits else cutoff

    inputs = batch.as_inputs(options)
    attempts = inputs.attempts()
    while True:
        with attempts as scope:
            return best(inputs.ground_truth(scope))


def _as_probability(cutoff: Cutoff, logits: Sweep) -> Cutoff:
    """Return the cutoff with its logit as a probability, and warn if that would flag other rows."""
    probability = probability_reaching(cutoff.threshold)
    flagged = logits.at(lowest_flagged_logit(probability, logits._whole_ranking.score_type))
    # The same step may have been summed in another order, so weights are compared to within rounding.
    if not math.isclose(flagged.tp + flagged.fp, cutoff.confusion.tp + cutoff.confusion.fp, rel_tol=1e-12):
        warn_caller(
            f"the best threshold is the logit {cutoff.threshold!r}, but as a probability it also "
            "flags lower logits; compare the logits with that number instead",
            RuntimeWarning,
        )
    return cutoff._replace(threshold=probability)

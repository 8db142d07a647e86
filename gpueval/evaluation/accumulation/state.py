"""What an accumulator keeps of its rows: sums if they are enough, or else rows, equal ones merged."""

from typing import Any, NamedTuple

import numpy as np

from gpueval.columns.segment_columns import GroupColumn, Groups
from gpueval.compute.attempts import Attempts
from gpueval.compute.segments import MOST_SEGMENTS, Segments
from gpueval.evaluation.accumulation import segment_sums
from gpueval.evaluation.accumulation.batches import Batch
from gpueval.evaluation.accumulation.schema import Schema
from gpueval.evaluation.evaluate import Measured, measure_model, report_of
from gpueval.evaluation.ground_truth import GroundTruth
from gpueval.evaluation.inputs import EvaluationOptions
from gpueval.evaluation.models import ScoreModel
from gpueval.evaluation.option_notes import Predictions, remarks_on
from gpueval.evaluation.prediction_kinds import model_of
from gpueval.evaluation.tasks import DEFAULT_METRICS
from gpueval.exceptions import InputError
from gpueval.formulas.registry import NO_ROWS, NamedMetric, find_metric
from gpueval.formulas.sums import Sums
from gpueval.reports.notes import metrics_for_notes
from gpueval.reports.report import Report
from gpueval.reports.scoreboard import MetricSeries
from gpueval.tallies.labels import TwoClasses
from gpueval.tallies.sweep import Sweep
from gpueval.tallies.tally import Origin

Group = tuple[Any, ...]

_GROWTH_BETWEEN_MERGES = 4  # so that all merges together cost little more than the last


class ModelState(NamedTuple):
    """Of one model. Rows of weight zero are left out."""

    sums: Sums
    batches: tuple[Batch, ...] = ()
    merged_rows: int = 0  # how many the last merge left

    def merged(self, now: bool) -> "ModelState":
        rows = sum(one.rows for one in self.batches)
        if rows <= self.merged_rows * (1 if now else _GROWTH_BETWEEN_MERGES):
            return self
        batch = Batch.joined(self.batches).merged()
        return ModelState(self.sums, (batch,), batch.rows)


class AccumulatedState(NamedTuple):
    """Never changed once made. Place 0 is all rows, and the groups follow in the order in which they came."""

    origin: Origin
    groups: dict[Group, int]  # their rows
    models: dict[str, ModelState]

    @classmethod
    def of(cls, batch: Batch, question: EvaluationOptions) -> "AccumulatedState":
        groups = _groups_in(batch, question)
        origin = Origin("", batch.rows)
        if batch.weights is not None and not batch.weights.host_numbers().all():
            batch = batch.taken(batch.weights.host_numbers() != 0)
        batch = batch.narrowed()
        models = {
            name: ModelState(Sums(), (batch._replace(models={name: one}),))
            for name, one in batch.models.items()
        }
        return cls(origin, groups, models)

    def joined(self, other: "AccumulatedState") -> "AccumulatedState":
        groups, models = self.groups.copy(), {}
        for group, rows in other.groups.items():
            groups[group] = groups.get(group, 0) + rows
        if len(groups) > MOST_SEGMENTS:
            raise InputError(f"by makes more than the limit of {MOST_SEGMENTS:,} segments")
        at = _places(groups, list(other.groups))
        for name in self.models | other.models:
            ours, theirs = (one.models.get(name, ModelState(Sums())) for one in (self, other))
            total = segment_sums.added(ours.sums, theirs.sums, at, len(groups) + 1)
            models[name] = ModelState(
                total, ours.batches + theirs.batches, max(ours.merged_rows, theirs.merged_rows)
            )
        return AccumulatedState(_joined(self.origin, other.origin), groups, models)

    def reduced(self, schema: Schema, question: EvaluationOptions, now: bool) -> "AccumulatedState":
        """`now` merges equal rows even if few have come since the last time."""
        models, origin = {}, self.origin
        for name, held in self.models.items():
            if held.batches and _sums_suffice(schema, name, question):
                ran, groups, own = _summed(_arranged(held, schema, question), schema, question)
                held = ModelState(
                    segment_sums.added(held.sums, own, _places(self.groups, groups), len(self.groups) + 1)
                )
                origin = _joined(origin, Origin(ran, 0))
            models[name] = held.merged(now)
        return self._replace(origin=origin, models=models)

    @property
    def bytes(self) -> int:
        batches = (batch for held in self.models.values() for batch in held.batches)
        return sum(
            {id(one.values): one.values.nbytes for batch in batches for one in batch.columns()}.values()
        )

    def report(self, schema: Schema, question: EvaluationOptions) -> Report:
        ordered, origin, measured = dict(sorted(self.groups.items())), self.origin, {}
        for name, held in self.models.items():
            if held.sums:
                groups, own = list(self.groups), _read_sums(held.sums, name, schema, question, origin)
            else:
                ran, groups, own = _read_rows(_arranged(held, schema, question), question)
                origin = _joined(origin, Origin(ran, 0))
            measured[name] = _placed(own, _places(ordered, groups), len(ordered) + 1)
        values = {name: np.array(own, object) for name, own in zip(schema.by, zip(*ordered))}
        segments = Groups(values, np.array(list(ordered.values()))) if ordered else None
        return report_of(measured, segments, origin, [])


def _joined(ours: Origin, theirs: Origin) -> Origin:
    """No back end is named until one has run."""
    names = ours.backend or theirs.backend, theirs.backend or ours.backend
    return ours._replace(backend=names[0]).joined(theirs._replace(backend=names[1]))


def _listed(segments: Segments | None) -> list[Group]:
    return [] if segments is None else list(zip(*segments.groups.values.values()))


def _places(all_groups: dict[Group, int], groups: list[Group]) -> np.ndarray:
    place_of = {group: place for place, group in enumerate(all_groups, 1)}
    return np.array([0, *map(place_of.__getitem__, groups)])


def _groups_in(batch: Batch, question: EvaluationOptions) -> dict[Group, int]:
    if not batch.by or not batch.rows:
        return {}
    columns, by = list(batch.by.values()), {name: GroupColumn(one) for name, one in batch.by.items()}
    attempts = Attempts("confusion", columns[0], columns, None, "raise", question.backend)
    while True:
        with attempts as scope:
            return _rows_by_group(Segments(scope, by))


def _rows_by_group(segments: Segments) -> dict[Group, int]:
    return dict(zip(_listed(segments), segments.groups.rows.tolist()))


def _wanted(schema: Schema, question: EvaluationOptions) -> list[NamedMetric]:
    return question.metrics or list(map(find_metric, DEFAULT_METRICS[schema.task or "binary"]))


def _sums_suffice(schema: Schema, name: str, question: EvaluationOptions) -> bool:
    """Labels keep their rows, which merge into few, since a later class may change what they mean."""
    is_ranked = any(named.metric.tally is Sweep for named in _wanted(schema, question))
    return schema.task is not None and schema.models[name].labels is None and not is_ranked


def _arranged(held: ModelState, schema: Schema, question: EvaluationOptions) -> Batch:
    """A model's rows as one batch. A matrix gets its columns in the order of the classes."""
    batch = Batch.joined(held.batches)
    [(name, column)] = batch.models.items()
    return batch._replace(models={name: schema.in_class_order(name, column, question)})


def _summed(batch: Batch, schema: Schema, question: EvaluationOptions) -> tuple[str, list[Group], Sums]:
    [column], metrics, is_binary = batch.models.values(), _wanted(schema, question), schema.task == "binary"

    def job(ground_truth: GroundTruth) -> tuple[str, list[Group], Sums]:
        own = Sums()

        # That they are scores was settled on all rows, and these few may look like labels.
        is_scores = is_binary and not column.is_matrix
        model = (ScoreModel if is_scores else model_of)(
            ground_truth, ground_truth.scope.backend.to_device(column), question.threshold
        )
        model.measure(metrics, lambda tallies, _: own.update(segment_sums.sums_of(tallies, is_binary)))
        return ground_truth.scope.backend.name, _listed(ground_truth.segments), own

    call = batch.call(
        question._replace(task=schema.task, labels=None if is_binary else schema.classes(question))
    )
    attempts = call.attempts()
    while True:
        with attempts as scope:
            return job(call.ground_truth(scope))


def _read_sums(
    held: Sums, name: str, schema: Schema, question: EvaluationOptions, origin: Origin
) -> Measured:
    labels, pos_label = schema.classes(question) or [], question.pos_label
    if schema.task == "binary":
        pos_label, negative = TwoClasses.among(labels, pos_label)
        labels = [negative, pos_label]
    metrics = _wanted(schema, question)
    kinds = {named.metric.tally for named in metrics}
    tallies = {kind: segment_sums.tally_of(kind, held, labels, pos_label, origin) for kind in kinds}

    def series(named: NamedMetric) -> MetricSeries:
        with np.errstate(over="ignore", invalid="ignore"):
            values, reasons = named.metric.measure(tallies[named.metric.tally], *named.arguments)
        return MetricSeries(values, np.broadcast_to(np.array(reasons, object), values.shape))

    own = {named.name: series(named) for named in metrics}
    for_notes = {named.name: series(named) for named in metrics_for_notes(metrics)}
    predictions: Predictions = (
        "matrix" if schema.models[name].width > 1 else "scores" if labels else "amounts"
    )
    return Measured(
        own, for_notes, list(remarks_on(predictions, metrics, question.threshold, question.pos_label))
    )


def _read_rows(batch: Batch, question: EvaluationOptions) -> tuple[str, list[Group], Measured]:
    def job(ground_truth: GroundTruth) -> tuple[str, list[Group], Measured]:
        [(name, column)] = batch.models.items()
        return (
            ground_truth.scope.backend.name,
            _listed(ground_truth.segments),
            measure_model(ground_truth, name, column, question, None),
        )

    call = batch.call(question)
    attempts = call.attempts()
    while True:
        with attempts as scope:
            return job(call.ground_truth(scope))


def _placed(measured: Measured, at: np.ndarray, places: int) -> Measured:
    """A group that it lacks has only rows of weight zero."""

    def spread(values: np.ndarray, absent: Any) -> np.ndarray:
        placed = np.full(places, absent, values.dtype)
        placed[at] = values
        return placed

    series, for_notes = (
        {
            name: MetricSeries(spread(one.values, np.nan), spread(one.reasons, NO_ROWS))
            for name, one in own.items()
        }
        for own in (measured.series, measured.for_notes)
    )
    return Measured(series, for_notes, measured.remarks)

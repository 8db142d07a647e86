"""What an accumulator keeps of its rows: sums where they are enough, and otherwise the rows themselves."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

import numpy as np

from gpueval.columns.segment_columns import GroupColumn, Groups
from gpueval.compute.attempts import Attempts
from gpueval.compute.segments import Segments
from gpueval.evaluation.accumulation import segment_sums
from gpueval.evaluation.accumulation.batches import Batch, narrowest
from gpueval.evaluation.accumulation.schema import Schema
from gpueval.evaluation.accumulation.segment_sizes import PLACES_PER_ADDEND, Group, SegmentSizes
from gpueval.evaluation.accumulation.segment_sums import Addend
from gpueval.evaluation.evaluation_options import EvaluationOptions
from gpueval.evaluation.ground_truth import GroundTruth
from gpueval.evaluation.inference.options import BOOTSTRAP
from gpueval.evaluation.models.model import Model
from gpueval.evaluation.models.score_model import score_model
from gpueval.evaluation.prediction_kinds import model_of
from gpueval.formulas.sums import Sums
from gpueval.tallies.sweep import Sweep
from gpueval.tallies.tally import Origin

Result = TypeVar("Result")

_GROWTH_BETWEEN_MERGES = 4  # so that all merges together cost little more than the last


class ModelState(NamedTuple):
    """One model's sums, and its rows that have not been summed. Rows of weight zero are left out."""

    sums: Sums
    batches: tuple[Batch, ...] = ()
    merged_rows: int = 0  # how many rows the last merge left
    # Adding to `sums` copies them all, so a few segments' sums wait here until many have come.
    addends: tuple[Addend, ...] = ()

    def with_addends_added(self, place_count: int) -> "ModelState":
        return self._replace(sums=segment_sums.added(self.sums, self.addends, place_count), addends=())

    def with_equal_rows_merged(self, force: bool) -> "ModelState":
        """Merge equal rows if the rows have grown enough since the last merge or, with `force`, at all."""
        rows = sum(batch.rows for batch in self.batches)
        if rows <= self.merged_rows * (1 if force else _GROWTH_BETWEEN_MERGES):
            return self
        merged = Batch.joined(self.batches).with_equal_rows_merged()
        return self._replace(batches=(merged,), merged_rows=merged.rows)

    def as_one_batch(self, schema: Schema, options: EvaluationOptions) -> Batch:
        """Return the model's rows as one batch. A matrix gets its columns in the order of the classes."""
        batch = Batch.joined(self.batches)
        [(name, column)] = batch.models.items()
        return batch._replace(models={name: schema.in_class_order(name, column, options)})


class AccumulatedState(NamedTuple):
    """The state of every model. It is never changed once made.

    In the sums, place 0 is all rows, and the segments follow in the order in which they first came.
    """

    origin: Origin
    groups: SegmentSizes
    models: dict[str, ModelState]

    @classmethod
    def of(cls, batch: Batch, options: EvaluationOptions) -> "AccumulatedState":
        groups = SegmentSizes.of(count_groups(batch, options.backend))
        origin = Origin("", batch.rows)
        if batch.weights is not None and not batch.weights.host_numbers().all():
            batch = batch.copied(batch.weights.host_numbers() != 0)
        batch = batch.with_narrow_integers()
        models = {
            name: ModelState(Sums(), (batch._replace(models={name: column}),))
            for name, column in batch.models.items()
        }
        return cls(origin, groups, models)

    def joined(self, other: "AccumulatedState") -> "AccumulatedState":
        """Return the state of the rows of both. The other must have no addends waiting."""
        groups = self.groups.joined(other.groups)
        their_places = groups.places_of(other.groups)
        models, empty = {}, ModelState(Sums())
        for name in self.models | other.models:
            ours, theirs = self.models.get(name, empty), other.models.get(name, empty)
            model = ModelState(
                ours.sums,
                ours.batches + theirs.batches,
                max(ours.merged_rows, theirs.merged_rows),
                (*ours.addends, Addend(theirs.sums, their_places)) if theirs.sums else ours.addends,
            )
            has_many = len(model.addends) * max(len(their_places), PLACES_PER_ADDEND) >= len(groups)
            models[name] = model.with_addends_added(len(groups) + 1) if has_many else model
        return AccumulatedState(joined_origins(self.origin, other.origin), groups, models)

    def with_addends_added(self) -> "AccumulatedState":
        """Return the state with all its sums in `ModelState.sums`, where they can be read."""
        places = len(self.groups) + 1
        return self._replace(
            models={name: model.with_addends_added(places) for name, model in self.models.items()}
        )

    def reduced(self, schema: Schema, options: EvaluationOptions, force_merge: bool) -> "AccumulatedState":
        """Return the state with each model's rows summed if sums are enough, and merged otherwise.

        `force_merge` merges equal rows even if few have come since the last merge.
        """
        models, origin = {}, self.origin
        for name, model in self.models.items():
            if model.batches and _sums_suffice(schema, name, options) and not options.intervals:
                sums, groups, backend = _sum_batch(model.as_one_batch(schema, options), schema, options)
                addends = *model.addends, Addend(sums, self.groups.places_of(groups))
                model = ModelState(model.sums, addends=addends).with_addends_added(len(self.groups) + 1)
                origin = joined_origins(origin, Origin(backend, 0))
            elif keeps_classes(schema, name, options):
                batches = (_classified(batch, schema, options) for batch in model.batches)
                model = model._replace(batches=tuple(batches))
            models[name] = (
                model if keeps_order(schema, options) else model.with_equal_rows_merged(force_merge)
            )
        return self._replace(origin=origin, models=models)

    @property
    def bytes(self) -> int:
        """The size of the kept rows. An array that several models share is counted once."""
        size_by_array = {
            id(column.values): column.values.nbytes
            for model in self.models.values()
            for batch in model.batches
            for column in batch.columns()
        }
        return sum(size_by_array.values())


def joined_origins(ours: Origin, theirs: Origin) -> Origin:
    """Join two origins, either of which names no back end if none has run on its rows yet."""
    if not ours.backend:
        ours = ours._replace(backend=theirs.backend)
    if not theirs.backend:
        theirs = theirs._replace(backend=ours.backend)
    return ours.joined(theirs)


def group_keys(groups: Groups | None) -> list[Group]:
    return [] if groups is None else list(zip(*groups.values.values()))


def places_among(all_groups: Iterable[Group], groups: Iterable[Group]) -> np.ndarray:
    """Return 0, the place of all rows, and then the place that each of `groups` has among `all_groups`."""
    place_of = {group: place for place, group in enumerate(all_groups, 1)}
    return np.array([0, *map(place_of.__getitem__, groups)])


def count_groups(batch: Batch, backend: str | None) -> dict[Group, int]:
    """Return the number of rows in each of the batch's segments."""
    if not batch.by or not batch.rows:
        return {}
    columns = list(batch.by.values())
    by = {name: GroupColumn(column) for name, column in batch.by.items()}
    attempts = Attempts("confusion", columns[0], columns, None, "raise", backend)
    while True:
        with attempts as scope:
            groups = Segments(scope, by).groups
            return dict(zip(group_keys(groups), groups.rows.tolist()))


def _sums_suffice(schema: Schema, name: str, options: EvaluationOptions) -> bool:
    """Return whether a model's rows can be replaced by their sums.

    Ranking metrics need the rows. So do labels whose meaning a later class may change; but their rows merge
    into few.
    """
    knows_classes = schema.task == "multiclass" and options.labels is not None
    if schema.task is None or (schema.models[name].labels is not None and not knows_classes):
        return False
    return not any(named.metric.tally is Sweep for named in options.metrics_for(schema.task))


def keeps_classes(schema: Schema, name: str, options: EvaluationOptions) -> bool:
    """Return whether a model's scores give way to the numbers of the classes that they predict.

    That is all that intervals of counts need of a row. In a binary task, the positive class has the number 1.
    """
    has_scores = schema.models[name].labels is None and schema.task != "multilabel"
    return options.intervals is not None and has_scores and _sums_suffice(schema, name, options)


def keeps_order(schema: Schema, options: EvaluationOptions) -> bool:
    """Return whether the rows must stay as they came, since a bootstrap draws each row by its number."""
    if options.intervals is None:
        return False
    return schema.task is None or any(
        options.intervals.interval_method(named.name, schema.task, sampling=False) == BOOTSTRAP
        for named in options.metrics_for(schema.task)
    )


def _on_a_back_end(
    batch: Batch, schema: Schema, options: EvaluationOptions, read: Callable[[GroundTruth, Model], Result]
) -> Result:
    """Return what `read` makes of some rows of one model, taken as all the rows so far show them to be."""
    [(name, prediction)] = batch.models.items()
    options = options.for_model(name)
    has_one_score = schema.task == "binary" and not prediction.is_matrix
    inputs = batch.as_inputs(
        options._replace(task=schema.task, labels=None if has_one_score else schema.classes(options))
    )

    def read_model(ground_truth: GroundTruth) -> Result:
        if not has_one_score:
            return read(ground_truth, model_of(ground_truth, prediction, options))
        # All the rows so far have shown that these are scores, though these few may look like labels.
        return read(
            ground_truth, score_model(ground_truth, ground_truth.scope.backend.to_device(prediction), options)
        )

    attempts = inputs.attempts()
    while True:
        with attempts as scope:
            return read_model(inputs.ground_truth(scope))


def _sum_batch(batch: Batch, schema: Schema, options: EvaluationOptions) -> tuple[Sums, list[Group], str]:
    """Return one model's sums by place, the segments at those places, and the back end that ran."""

    def sum_model(ground_truth: GroundTruth, model: Model) -> tuple[Sums, list[Group], str]:
        sums, is_binary = Sums(), ground_truth.task == "binary"
        model.measure(
            options.metrics_for(ground_truth.task),
            on_tallies=lambda tallies, _: sums.update(segment_sums.sums_of(tallies, is_binary)),
        )
        return sums, group_keys(ground_truth.groups), ground_truth.scope.backend.name

    return _on_a_back_end(batch, schema, options, sum_model)


def _classified(batch: Batch, schema: Schema, options: EvaluationOptions) -> Batch:
    """Return the batch with the numbers of the predicted classes in place of any scores."""
    [(name, prediction)] = batch.models.items()
    if not prediction.is_matrix and prediction.type.kind != "f":
        return batch
    arranged = batch._replace(models={name: schema.in_class_order(name, prediction, options)}, by={})
    predicted = _on_a_back_end(
        arranged, schema, options, lambda _, model: model.classified.predicted.on_host()
    )
    return batch._replace(models={name: narrowest(predicted)})

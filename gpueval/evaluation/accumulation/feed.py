"""`Feed`, which sends each of an accumulator's batches by the quickest route that can take it."""

from dataclasses import replace

from gpueval.compute.attempts import checked_columns
from gpueval.evaluation.accumulation.batch_plans import NoPlan, is_binary_by_its_scores, plans_for
from gpueval.evaluation.accumulation.batches import Batch
from gpueval.evaluation.accumulation.running_models import RunningModels, refusal_of_batch
from gpueval.evaluation.accumulation.snapshot import Snapshot
from gpueval.evaluation.evaluation_options import EvaluationOptions
from gpueval.evaluation.inputs import Inputs
from gpueval.exceptions import InputError, warn_caller
from gpueval.type_names import ArrayLike
from gpueval.wording import Option


class Feed:
    """Holds an accumulator's snapshot, and replaces it as batches come. It is used only under a lock.

    A batch takes one of three routes. One on a card, and a matrix of classes, goes into running totals. One
    like the last waits on the host after a quick check. Any other, and one that those refuse, is checked in
    full.
    """

    def __init__(self, snapshot: Snapshot, defers: bool) -> None:
        self.snapshot, self.defers = snapshot, defers
        self._has_warned = False

    def add(
        self, y_true: ArrayLike, predictions: ArrayLike, sample_weight: ArrayLike | None, by: ArrayLike | None
    ) -> None:
        snapshot = self.snapshot
        fast_path = None if snapshot.running or snapshot.refusal else snapshot.fast_path
        copied = None
        if fast_path and by is None:
            copied = fast_path.checked_copy_of_arrays(y_true, predictions, sample_weight)
        if copied is None:
            inputs = Inputs(snapshot.options, y_true, predictions, by, sample_weight)
            by_columns = {name: column.labelled() for name, column in inputs.by.items()}
            batch = Batch(inputs.truth, inputs.weights, inputs.models, by_columns)
            copied = fast_path.checked_copy(batch) if fast_path else None
            if copied is None:
                self._add_in_full(batch, inputs)
                return
        self._set(snapshot.with_waiting(copied, updates=1))

    def _set(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot.flushed() if snapshot.must_flush() else snapshot

    def _add_in_full(self, batch: Batch, inputs: Inputs) -> None:
        snapshot = self.snapshot
        checked_columns(
            batch.truth, [*batch.models.values(), *batch.by.values()], batch.weights, snapshot.options.missing
        )
        _require_suited_weights(batch, snapshot.options)
        if not batch.rows:
            if snapshot.running:
                snapshot.running.skip()
            self.snapshot = snapshot._replace(updates=snapshot.updates + 1)
            return
        if snapshot.running and not snapshot.running.takes(batch):
            self.snapshot = snapshot = snapshot.collected()
        if snapshot.refusal:
            return
        _require_same_widths(batch, snapshot)
        if snapshot.options.task == "multilabel":  # the columns are in the order of the labels by now
            batch = batch.mapped(lambda column: replace(column, headings=None))
        if snapshot.schema is None and snapshot.running is None:
            options = _with_deferred_classes(inputs.options, batch) if self.defers else inputs.options
            snapshot = snapshot._replace(options=options, notes=tuple(inputs.notes))

        if running := snapshot.running or self._started(batch, snapshot):
            # Only the host can merge equal rows to make room.
            has_room = not running.keeps_rows or not snapshot.nears_limit(running.kept_bytes + batch.bytes)
            if has_room and running.add(batch):
                self.snapshot = snapshot._replace(running=running, updates=snapshot.updates + 1)
                return
            if snapshot.running:
                self.snapshot = snapshot = snapshot.collected()
        try:  # on the host, which can name what is wrong, drop rows, or take in a new class
            self._set(
                self._with_batch_on_host(batch, inputs, snapshot)._replace(updates=snapshot.updates + 1)
            )
        except InputError as error:
            if not self.defers:
                raise
            self.snapshot = snapshot._replace(
                refusal=snapshot.refusal or refusal_of_batch(snapshot.updates, error)
            )

    def _started(self, batch: Batch, snapshot: Snapshot) -> RunningModels | None:
        """Return empty running totals for batches like this one, or None if they must go through the host."""
        is_on_card = any(column.device is not None for column in batch.columns())
        if not is_on_card and not all(column.is_matrix for column in batch.models.values()):
            return None
        options = snapshot.options
        try:
            plans = plans_for(batch, options, snapshot.schema, self.defers)
            try:
                plans.schema.after(snapshot.schema, options.for_kept_rows())
            except InputError:  # the host then raises an error that rests on the real rows
                return None
            return RunningModels(batch, plans, options.backend, snapshot.updates, self.defers)
        except NoPlan as why:
            if self.defers and is_on_card and not self._has_warned:
                self._has_warned = True
                warn_caller(f"despite defer_checks, each update waits for the GPU, since {why}", UserWarning)
            return None

    def _with_batch_on_host(self, batch: Batch, inputs: Inputs, snapshot: Snapshot) -> Snapshot:
        if may_be_dates := [name for name, column in inputs.by.items() if column.values is not None]:
            batch, date_names = snapshot.known_date_names().applied_to_batch(batch, may_be_dates)
            snapshot = snapshot._replace(date_names=date_names)
        return snapshot.with_checked(batch)


def _require_same_widths(batch: Batch, snapshot: Snapshot) -> None:
    """An error in a shape needs no value, so it is never deferred."""
    schema = snapshot.running.plans.schema if snapshot.running else snapshot.schema
    for name, model in schema.models.items() if schema else ():
        if name in batch.models and (width := batch.models[name].width) != model.width:
            raise InputError(
                f"model {name!r} had {model.width} columns in earlier updates, but now has {width}",
                column=f"model {name!r}",
            )


def _require_suited_weights(batch: Batch, options: EvaluationOptions) -> None:
    if batch.weights is not None and options.intervals and options.intervals.weight_kind != "frequency":
        raise InputError(
            "intervals (ci) with sampling weights need every row's weight, which an Accumulator does not "
            "keep; "
            "use evaluate, or whole numbers with ",
            Option("weight_kind", "frequency"),
        )


def _with_deferred_classes(options: EvaluationOptions, batch: Batch) -> EvaluationOptions:
    """Return the options with numbered classes, since finding the labels would mean waiting for a card."""
    width = max(column.width for column in batch.models.values())
    if batch.truth.texts is not None or options.task == "regression":
        return options
    if width == 1 and not (is_binary_by_its_scores(batch, options) and options.pos_label in (None, 0, 1)):
        return options
    return options.with_numbered_classes(max(width, 2))

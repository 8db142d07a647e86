"""`RunningModels`, which adds batches to totals that stay on their back end until they are asked for."""

from bisect import bisect_right
from typing import NamedTuple

import numpy as np

from gpueval import passes
from gpueval.backends.cuda.failures import needing_room
from gpueval.backends.running import MOST_BATCHES, BatchKind, BatchPlan, Cause, Collected, Fault
from gpueval.columns.column import Column, Rows
from gpueval.evaluation.accumulation.batch_plans import NoPlan, Plans
from gpueval.evaluation.accumulation.batches import Batch, narrowest
from gpueval.evaluation.accumulation.segment_sizes import NO_SEGMENTS
from gpueval.evaluation.accumulation.segment_sums import COUNTS, binary_counts
from gpueval.evaluation.accumulation.state import AccumulatedState, ModelState
from gpueval.exceptions import InputError
from gpueval.execution.dispatch import Dispatch
from gpueval.execution.workload import Workload
from gpueval.formulas.count_ratios import Counts
from gpueval.formulas.sums import Sums
from gpueval.tallies.labels import show_labels
from gpueval.tallies.tally import Origin
from gpueval.wording import Message, Option, Row

_ROWS_PER_CHECK = 1 << 18


class Outcome(NamedTuple):
    """What the running totals held. It has a state, or the rows in its place, or else a refusal."""

    state: AccumulatedState | None = None
    dropped: int = 0
    batches: tuple[Batch, ...] = ()  # copies that are still to be checked and added on the host
    refusal: InputError | None = None
    masks: tuple[np.ndarray, ...] = ()  # if the state has classes by row, which rows of each batch those are


def refusal_of_batch(number: int, error: InputError) -> InputError:
    """Return the error that `result` raises for a batch whose check was deferred."""
    return InputError(
        f"batch {number:,} (counted from 0) was refused: ",
        Message.of(error),
        column=error.column,
        option=error.option,
    )


def _signature(batch: Batch) -> list[object]:
    """Return what must be the same in all the batches of one `RunningModels`."""
    columns = [
        (column.type, column.width, column.device, column.texts, column.nulls is None, column.headings)
        for column in batch.columns()
    ]
    return [list(batch.models), list(batch.by), *columns]


class RunningModels:
    """The running totals of every model, for batches that have the same models, types and widths.

    Unlike the rest of an accumulator's state it is changed in place, so it is used only under the lock.
    """

    def __init__(
        self, batch: Batch, plans: Plans, backend: str | None, first_batch: int, defers: bool
    ) -> None:
        """Raise `NoPlan` if batches like this one are better off waiting on the host."""
        self.plans, self._first_batch, self._signature = plans, first_batch, _signature(batch)
        self._dispatch = Dispatch(Workload.of("confusion", batch.columns()), backend)
        self._dispatch.forget_columns()
        self._backend_name = self._dispatch.backend.name
        is_on_card = self._backend_name == "cuda" and any(
            column.device is not None for column in batch.columns()
        )
        # The host adds many small batches at once more quickly. Only a matrix is too large to wait.
        sums_matrices = all(
            plan.kind == BatchKind.MATRIX and plan.keeps != "rows" for plan in plans.by_model.values()
        )
        if self._backend_name == "both" or not (is_on_card or sums_matrices):
            raise NoPlan("the back end is not a card alone")
        if len({plan.keeps == "rows" for plan in plans.by_model.values()}) > 1:
            raise NoPlan("only some of the models have ranking metrics")
        self._defers = defers and self._backend_name == "cuda"
        self._names = batch.truth.name, {name: column.name for name, column in batch.models.items()}
        self._truth_type = batch.truth.type.readable
        self._batches = 0
        self.kept_bytes = 0  # of the copies of batches
        self._skipped_at: list[int] = []
        self._is_ready = True  # False from the check of a batch until it has been added
        self._is_torn = False  # whether only some of the models have the last batch
        self._totals = {}
        try:
            for name, rows in _rows_by_model(batch).items():
                self._totals[name] = passes.running_totals(self._dispatch.backend, rows, plans.by_model[name])
        except Exception as error:
            self._recover_from(error)
            raise NoPlan("the GPU cannot take them") from None

    @property
    def keeps_rows(self) -> bool:
        return any(plan.keeps == "rows" for plan in self.plans.by_model.values())

    def takes(self, batch: Batch) -> bool:
        return self._is_ready and self._batches < MOST_BATCHES - 1 and _signature(batch) == self._signature

    def skip(self) -> None:
        """Note an update that had no rows, so that later batches keep their numbers."""
        self._skipped_at.append(self._batches)

    def add(self, batch: Batch) -> bool:
        """Add a batch that it `takes`, and return whether it did. After False, it can only be collected."""
        self._is_ready = False
        try:
            for name, rows in _rows_by_model(batch).items():
                self._totals[name].check(rows)
        except Exception as error:
            self._recover_from(error)
            return False
        for totals in () if self._defers else self._totals.values():
            fault, has_both_classes = totals.status()
            if fault or (self.plans.is_guess and not self._batches and not has_both_classes):
                return False
        self._is_torn = True
        with needing_room():
            for totals in self._totals.values():
                totals.add()
        self._batches += 1
        self.kept_bytes += batch.bytes if self.keeps_rows else 0
        self._is_ready, self._is_torn = True, False
        return True

    def _recover_from(self, error: Exception) -> None:
        """Raise unless the card is full or busy, and the back end "auto" may turn to the CPU."""
        if (failure := self._dispatch.recover(error)) is not None:
            raise failure from (None if failure is not error else error.__cause__)

    def collect(self) -> Outcome:
        """Return the totals in host memory. They are left as they are."""
        if self._is_torn:
            return Outcome(
                refusal=InputError(
                    "an update was interrupted while it added its batch; reset the accumulator"
                )
            )
        with needing_room():
            collected = {name: totals.collect() for name, totals in self._totals.items()}
        faults = [(totals.fault, name) for name, totals in collected.items() if totals.fault]
        if faults and min(faults)[0].batch < self._batches:
            return Outcome(refusal=self._refusal(*min(faults)))
        if self.keeps_rows:
            return Outcome(batches=_batches_of({name: totals.kept for name, totals in collected.items()}))
        first, *_ = collected.values()
        masks = tuple(rows.keep.values for rows in first.kept if rows.keep is not None)
        if not first.rows:
            return Outcome(dropped=first.dropped, masks=masks)
        models = {name: self._model_state(name, totals) for name, totals in collected.items()}
        state = AccumulatedState(Origin(self._backend_name, first.rows), NO_SEGMENTS, models)
        return Outcome(state, first.dropped, masks=masks)

    def _model_state(self, name: str, totals: Collected) -> ModelState:
        plan = self.plans.by_model[name]
        if plan.keeps == "classes":
            return ModelState(Sums(), tuple(self._classified(name, rows) for rows in totals.kept))
        if plan.kind == BatchKind.LABELS and self.plans.task == "binary":
            return self._merged_rows(name, totals.counts)
        sums = totals.sums
        if plan.counts_classes:
            sums.update(zip(COUNTS, totals.counts))
        elif plan.kind == BatchKind.SCORES and "tn" in sums:
            counts = binary_counts(*(sums[field] for field in Counts._fields))
            sums = Sums({name: total for name, total in sums.items() if name != "tn"} | counts)
        return ModelState(sums.mapped(lambda total: np.array(total, float)[..., None]))

    def _labels_at(self, name: str, numbers: np.ndarray) -> Column:
        return narrowest(Column.of(name, np.array(self.plans.labels).astype(self._truth_type)[numbers]))

    def _classified(self, name: str, rows: Rows) -> Batch:
        assert rows.keep is not None
        truth, predicted = rows.truth.values[rows.keep.values], rows.prediction.values[rows.keep.values]
        models = {name: narrowest(Column.of(rows.prediction.name, predicted))}
        return Batch(self._labels_at(rows.truth.name, truth), None, models, {})

    def _merged_rows(self, name: str, counts: np.ndarray) -> ModelState:
        """Return the four counts as the merged rows that the host keeps of labels of two classes."""
        (tn, tp), (fn, fp), _ = counts
        weights, (truth_name, model_names) = np.array([tn, fp, fn, tp]), self._names
        truth = self._labels_at(truth_name, np.array([0, 0, 1, 1]))
        predicted = Column.of(model_names[name], np.array(self.plans.labels, np.int64)[[0, 1, 0, 1]])
        batch = Batch(truth, Column.of("sample_weight", weights), {name: predicted}, {}).copied(weights > 0)
        return ModelState(Sums(), (batch,), batch.rows)

    def _refusal(self, fault: Fault, model: str) -> InputError:
        truth_name, model_names = self._names
        column = {Cause.BAD_TRUTH: truth_name, Cause.BAD_WEIGHT: "sample_weight"}.get(
            fault.cause, model_names[model]
        )
        what, hint = _what_is_wrong(fault.cause, self.plans.by_model[model], self.plans)
        error = InputError(f"{column} is {what} at ", Row(fault.row), hint, column=column)
        return refusal_of_batch(
            self._first_batch + fault.batch + bisect_right(self._skipped_at, fault.batch), error
        )


def _what_is_wrong(cause: Cause, plan: BatchPlan, plans: Plans) -> tuple[str, Message]:
    """Return words for a refused value, which is gone by now, and any advice."""
    if cause == Cause.NO_PROBABILITY:
        return "outside [0, 1]", Message("; if these are logits, set ", Option("logits"))
    if cause == Cause.BAD_WEIGHT:
        return f"NaN, negative or past {plan.largest:g}", Message()
    if plan.kind == BatchKind.AMOUNTS:
        return f"NaN, infinite or past {plan.largest:g}", Message()
    if plan.kind == BatchKind.INDICATORS and cause == Cause.BAD_TRUTH:
        return "neither 0 nor 1", Message()
    if cause == Cause.BAD_TRUTH or plan.kind == BatchKind.LABELS:
        hint = Message("; see ", Option("labels"), " and ", Option("ignore_label"))
        return f"none of the classes ({show_labels(plans.labels)})", hint
    return "NaN or infinite", Message()


def _rows_by_model(batch: Batch) -> dict[str, Rows]:
    return {name: Rows(batch.truth, column, batch.weights) for name, column in batch.models.items()}


def _batches_of(kept: dict[str, list[Rows]]) -> tuple[Batch, ...]:
    """Return the copies of all models as batches that are large enough to be worth checking."""
    batches: list[Batch] = []
    waiting, waiting_rows = [], 0
    for of_batch in zip(*kept.values()):
        models = {name: rows.prediction for name, rows in zip(kept, of_batch)}
        waiting.append(Batch(of_batch[0].truth, of_batch[0].weights, models, {}))
        waiting_rows += len(of_batch[0])
        if waiting_rows >= _ROWS_PER_CHECK:
            batches.append(Batch.joined(waiting))
            waiting, waiting_rows = [], 0
    return (*batches, Batch.joined(waiting)) if waiting else tuple(batches)

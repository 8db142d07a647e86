"""`Snapshot`, which is all that an accumulator knows of its rows, and the steps from one to the next."""

from typing import NamedTuple

from gpueval.backends.cpu.backend import CPU
from gpueval.columns.column import Column
from gpueval.columns.deferred import is_deferred
from gpueval.compute.bad_rows import screen, without_ignored
from gpueval.compute.scope import Scope
from gpueval.compute.segments import MOST_SEGMENTS
from gpueval.evaluation.accumulation.batches import Batch
from gpueval.evaluation.accumulation.dates import DateNames
from gpueval.evaluation.accumulation.fast_path import FastPath
from gpueval.evaluation.accumulation.gaps import Gaps
from gpueval.evaluation.accumulation.running_models import RunningModels
from gpueval.evaluation.accumulation.schema import Schema
from gpueval.evaluation.accumulation.segment_sizes import NO_SEGMENTS
from gpueval.evaluation.accumulation.state import AccumulatedState, count_groups
from gpueval.evaluation.evaluation_options import EvaluationOptions
from gpueval.evaluation.inference.sampling_design import require_whole_frequencies
from gpueval.exceptions import InputError
from gpueval.settings import memory_limit
from gpueval.tallies.labels import show_labels
from gpueval.tallies.tally import Origin
from gpueval.wording import Option

# Small updates wait until they are worth a call of the kernels together.
_MOST_WAITING_ROWS = 1 << 18
_MOST_WAITING_BATCHES = 512
_MOST_WAITING_BYTES = 1 << 23
EMPTY_STATE = AccumulatedState(Origin("", 0), NO_SEGMENTS, {})


class Snapshot(NamedTuple):
    """An accumulator's options and rows.

    It is replaced in one step and never changed, so that a refusal or Ctrl-C has no effect. Only `running`
    changes in place.
    """

    options: EvaluationOptions  # with any classes that the first batch has implied
    schema: Schema | None = None  # None until a row has come
    state: AccumulatedState = EMPTY_STATE
    waiting: tuple[Batch, ...] = ()  # checked batches that are not yet in `state`
    waiting_rows: int = 0
    waiting_bytes: int = 0
    waiting_groups: int = 0  # at most this many of the waiting batches' segments are new
    updates: int = 0
    dropped: int = 0
    fast_path: FastPath | None = None
    date_names: DateNames | None = None  # None until a column of dates needs them
    running: RunningModels | None = None  # it has the batches since the last one that went through the host
    refusal: InputError | None = None  # of the first bad batch whose check was deferred
    notes: tuple[str, ...] = ()  # on how the arrays were read
    gaps: Gaps = Gaps()

    def with_waiting(self, batch: Batch, updates: int = 0) -> "Snapshot":
        size = sum([column.values.nbytes for column in batch.columns()])
        return Snapshot(  # quicker than `_replace`, and this runs in every update
            self.options,
            self.schema,
            self.state,
            (*self.waiting, batch),
            self.waiting_rows + batch.rows,
            self.waiting_bytes + size,
            self.waiting_groups + (self._most_new_groups(batch) if batch.by else 0),
            self.updates + updates,
            self.dropped,
            self.fast_path,
            self.date_names,
            self.running,
            self.refusal,
            self.notes,
            self.gaps.after(batch.rows, None) if updates and self.options.intervals else self.gaps,
        )

    def _most_new_groups(self, batch: Batch) -> int:
        """Return a bound on the batch's new segments. They are counted only if that may spare a flush."""
        known = self.state.groups
        has_room = len(known) + self.waiting_groups + batch.rows <= MOST_SEGMENTS
        if has_room or self.schema is None or self.waiting_rows + batch.rows >= _MOST_WAITING_ROWS:
            return batch.rows
        in_order = batch._replace(by={name: batch.by[name] for name in self.schema.by})
        return known.count_new(count_groups(in_order, self.options.backend))

    def with_checked(self, batch: Batch) -> "Snapshot":
        """Check a batch in full, and return the snapshot with a copy of the rows that count waiting in it."""
        options = self.options
        if any(is_deferred(column.values) for column in batch.columns()):
            raise InputError(
                "an Accumulator takes batches that are in memory; pass Dask collections to evaluate"
            )
        batch = batch.mapped(Column.on_host)
        scope = without_ignored(Scope(CPU, batch.truth, batch.weights), options.ignore_label)
        scope = screen(
            scope, [*batch.models.values(), *batch.by.values()], options.missing, True, options.may_mask
        )
        snapshot = self._replace(dropped=self.dropped + scope.dropped)
        if options.intervals:
            kept = None if scope.keep is None else scope.keep.values
            snapshot = snapshot._replace(gaps=self.gaps.after(batch.rows, kept))
        if not scope.origin.rows:
            return snapshot
        has_frequencies = options.intervals is not None and batch.weights is not None
        if has_frequencies:
            require_whole_frequencies(scope)
        engine_options = options.for_kept_rows()
        schema = Schema.of(batch, engine_options, scope, self.schema).after(self.schema, engine_options)
        batch = batch.copied(None if scope.present is None else scope.present.values)
        needs_full_check = options.ignore_label is not None or has_frequencies
        fast_path = None if needs_full_check else FastPath(batch, schema, options)
        return snapshot._replace(schema=schema, fast_path=fast_path).with_waiting(batch)

    def collected(self) -> "Snapshot":
        """Return the snapshot with what its running totals hold in host memory. This waits for a card."""
        if self.running is None:
            return self
        outcome, snapshot = self.running.collect(), self._replace(running=None)
        if outcome.refusal:
            return snapshot._replace(refusal=outcome.refusal)
        for batch in outcome.batches:
            snapshot = snapshot.with_checked(batch)
        for kept in outcome.masks:
            snapshot = snapshot._replace(gaps=snapshot.gaps.after(len(kept), kept))
        if outcome.state is None:
            return snapshot._replace(dropped=snapshot.dropped + outcome.dropped)
        options = self.options.for_kept_rows()
        state = self.state
        if self.waiting:  # they came first
            state = state.joined(AccumulatedState.of(Batch.joined(self.waiting), options))
        return snapshot._replace(
            schema=self.running.plans.schema.after(self.schema, options),
            state=state.joined(outcome.state),
            waiting=(),
            waiting_rows=0,
            waiting_bytes=0,
            waiting_groups=0,
            dropped=self.dropped + outcome.dropped,
        )

    def must_flush(self) -> bool:
        """Return whether the waiting batches should be added to the state.

        They are also added when they could pass a limit, so that the right update is the one refused.
        """
        return (
            self.waiting_rows >= _MOST_WAITING_ROWS
            or len(self.waiting) >= _MOST_WAITING_BATCHES
            or self.waiting_bytes >= _MOST_WAITING_BYTES
            or len(self.state.groups) + self.waiting_groups > MOST_SEGMENTS
            or self.nears_limit(0)
        )

    def nears_limit(self, more_bytes: int) -> bool:
        limit = memory_limit()
        return bool(limit and 2 * (self.state.bytes + self.waiting_bytes + more_bytes) > limit)

    def flushed(self, force_merge: bool = False) -> "Snapshot":
        """Return the snapshot with its waiting batches added to its state, and the state reduced."""
        schema, state, options = self.schema, self.state, self.options.for_kept_rows()
        if schema is None:
            return self
        if self.waiting:
            # The first batch sets the order of the `by` columns, which must be the schema's.
            first, *rest = self.waiting
            first = first._replace(by={name: first.by[name] for name in schema.by})
            state = state.joined(AccumulatedState.of(Batch.joined([first, *rest]), options))
        state = state.reduced(schema, options, force_merge)
        limit = memory_limit()
        if limit and 2 * state.bytes > limit:  # twice, since a result joins the batches in a copy
            state = state.reduced(schema, options, force_merge=True)
            if 2 * state.bytes > limit:
                raise InputError(
                    "an Accumulator keeps every distinct score, and they have outgrown ",
                    Option("memory_limit"),
                    "; evaluate takes files, memory maps and Dask collections of any size",
                )
        return self._replace(state=state, waiting=(), waiting_rows=0, waiting_bytes=0, waiting_groups=0)

    def known_date_names(self) -> DateNames:
        return self.date_names or DateNames.of(self.state, self.schema)

    def merged(self, other: "Snapshot") -> "Snapshot":
        """Return the snapshot of the rows of both, each of which has been collected and flushed."""
        options = (
            self.options
            if self.schema or not other.schema
            else self.options._replace(labels=other.options.labels)
        )
        if other.schema and other.options.labels != options.labels:
            ours, theirs = (
                show_labels(labels or []) or "none" for labels in (options.labels, other.options.labels)
            )
            raise InputError(
                f"cannot merge accumulators whose batches implied different classes: {ours} and {theirs}"
            )
        schema = (
            self.schema if other.schema is None else other.schema.after(self.schema, options.for_kept_rows())
        )
        if self.schema and other.schema and list(self.schema.by) != list(other.schema.by):
            raise InputError("cannot merge accumulators whose by columns are in different orders")
        their_state, date_names = self.known_date_names().applied_to_state(
            other.state, list(schema.by) if schema else []
        )
        return Snapshot(
            options,
            schema,
            self.state.joined(their_state),
            updates=self.updates + other.updates,
            dropped=self.dropped + other.dropped,
            date_names=date_names,
            refusal=self.refusal or other.refusal,
            notes=self.notes or other.notes,
            gaps=self.gaps.joined(other.gaps),
        ).flushed()

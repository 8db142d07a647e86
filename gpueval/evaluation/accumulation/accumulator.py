"""`Accumulator`, which is `evaluate` for rows that arrive in batches."""

import os
import threading
import weakref
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from gpueval import archive, legacy
from gpueval.backends.cpu.backend import CPU
from gpueval.columns.column import Column
from gpueval.columns.deferred import is_deferred
from gpueval.compute.attempts import check_missing, checked_columns
from gpueval.compute.bad_rows import screen
from gpueval.compute.errors import has_median
from gpueval.compute.scope import Scope
from gpueval.compute.segments import MOST_SEGMENTS
from gpueval.evaluation.accumulation import saving
from gpueval.evaluation.accumulation.batches import Batch
from gpueval.evaluation.accumulation.dates import DateNames
from gpueval.evaluation.accumulation.fast_path import FastPath
from gpueval.evaluation.accumulation.reporting import report_of_state
from gpueval.evaluation.accumulation.schema import Schema
from gpueval.evaluation.accumulation.state import AccumulatedState
from gpueval.evaluation.inference.options import InferenceOptions
from gpueval.evaluation.inputs import EvaluationOptions, Inputs
from gpueval.evaluation.option_notes import unused_option_notes
from gpueval.exceptions import InputError, warn_caller
from gpueval.formulas.registry import MetricLike
from gpueval.reports.report import Report
from gpueval.settings import chosen_backend, memory_limit
from gpueval.tallies.labels import plain_label
from gpueval.tallies.own_metrics import OwnMetric
from gpueval.tallies.tally import Origin
from gpueval.type_names import ArrayLike, LabelLike
from gpueval.wording import Option

# Small updates wait until they are worth a call of the kernels together.
_MOST_WAITING_ROWS = 1 << 18
_MOST_WAITING_BATCHES = 512
_EMPTY_STATE = AccumulatedState(Origin("", 0), {}, {})


class _Snapshot(NamedTuple):
    """All that an accumulator knows of its rows.

    It is replaced in one step and never changed, so that a refusal or Ctrl-C has no effect.
    """

    schema: Schema | None = None  # None until a row has come
    state: AccumulatedState = _EMPTY_STATE
    waiting: tuple[Batch, ...] = ()  # checked batches that are not yet in `state`
    waiting_rows: int = 0
    waiting_bytes: int = 0
    dropped: int = 0
    fast_path: FastPath | None = None
    date_names: DateNames | None = None  # None until a column of dates needs them

    def with_waiting(self, batch: Batch) -> "_Snapshot":
        size = sum([column.values.nbytes for column in batch.columns()])
        return _Snapshot(  # quicker than `_replace`, and this runs in every update
            self.schema,
            self.state,
            (*self.waiting, batch),
            self.waiting_rows + batch.rows,
            self.waiting_bytes + size,
            self.dropped,
            self.fast_path,
            self.date_names,
        )

    def must_flush(self) -> bool:
        """Return whether the waiting batches should be added to the state.

        They are also added when they could pass a limit, so that the right update is the one refused.
        """
        most_groups = len(self.state.groups) + self.waiting_rows if self.schema and self.schema.by else 0
        limit = memory_limit()
        return (
            self.waiting_rows >= _MOST_WAITING_ROWS
            or len(self.waiting) >= _MOST_WAITING_BATCHES
            or most_groups > MOST_SEGMENTS
            or bool(limit and 2 * (self.state.bytes + self.waiting_bytes) > limit)
        )

    def flushed(self, options: EvaluationOptions, force_merge: bool = False) -> "_Snapshot":
        """Return the snapshot with its waiting batches added to its state, and the state reduced."""
        schema, state = self.schema, self.state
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
        return self._replace(state=state, waiting=(), waiting_rows=0, waiting_bytes=0)

    def known_date_names(self) -> DateNames:
        return self.date_names or DateNames.of(self.state, self.schema)


class Accumulator:
    """Evaluates rows that arrive in batches. The result is the `Report` that `evaluate` gives for them all.

    It keeps only sums where they are enough. For ranking metrics, such as roc_auc, and for predicted labels
    it keeps rows in host memory, and merges equal ones. A class or a segment may first appear in any batch.
    Several threads may update one accumulator, and it can be pickled.

    Args:
        task: "regression", "binary" or "multiclass". By default it is inferred, as in `evaluate`.
        metrics: One metric or several, as in `evaluate`. median_absolute_error is refused, since it needs
            every row.
        threshold: In a binary task, a row is predicted positive when `score >= threshold`. The default is
            0.5 for scores within [0, 1].
        pos_label: The positive class. The default is 1 for {0, 1} and {-1, 1}, and True for booleans.
        labels: The classes, in the order of a matrix's columns. Without it, all the rows of a matrix are kept
            until every class has appeared.
        ci: Must be None, since intervals need every row. Use `evaluate` for them.
        method: Has no effect, and any value but the default gives a warning. It is accepted so that one set
            of options can serve both this class and `evaluate`.
        resamples: Has no effect, like `method`.
        seed: Has no effect, like `method`.
        weight_kind: Has no effect, like `method`.
        missing: "raise" refuses a batch that has a NaN, null or masked value. "drop" leaves such rows out.
        backend: "auto", "cpu", "cuda" or "both", as in `evaluate`.

    >>> total = Accumulator(metrics="roc_auc")
    >>> total.update([0, 0], [0.1, 0.6])
    >>> total.update([1, 1], [0.4, 0.9])
    >>> total.result().value("roc_auc")
    0.75
    """

    def __init__(
        self,
        *,
        task: str | None = None,
        metrics: MetricLike | Iterable[MetricLike] | None = None,
        threshold: float | None = None,
        pos_label: LabelLike | None = None,
        labels: ArrayLike | Iterable[LabelLike] | None = None,
        ci: None = None,
        method: str = "auto",
        resamples: int = 1000,
        seed: int = 0,
        weight_kind: str = "sampling",
        missing: str = "raise",
        backend: str | None = None,
    ) -> None:
        inference = InferenceOptions(ci, method, resamples, seed, weight_kind)
        if inference.ci is not None:
            raise InputError(
                "intervals (ci) need every row, which an Accumulator does not keep; use evaluate", option="ci"
            )
        for note in unused_option_notes(inference, is_weighted=False, is_resampled=False):
            warn_caller(note.removesuffix("."), UserWarning)
        chosen_backend(backend)  # refuses an unknown name
        check_missing(missing)
        options = EvaluationOptions.checked(
            task, metrics, plain_label(threshold), plain_label(pos_label), labels, missing, backend
        )
        if has_median(options.metrics):
            raise InputError(
                "median_absolute_error needs every row, which an Accumulator does not keep; use evaluate",
                option="metrics",
            )
        self._start(options, _Snapshot())

    def _start(self, options: EvaluationOptions, snapshot: _Snapshot) -> None:
        self._options = options
        self._snapshot = snapshot
        # Whoever replaces the snapshot holds the lock. A snapshot never changes, so a reader needs none.
        self._lock = threading.RLock()
        _LIVE_ACCUMULATORS.add(self)

    def update(
        self,
        y_true: ArrayLike,
        predictions: Mapping[str, ArrayLike] | ArrayLike,
        sample_weight: ArrayLike | None = None,
        by: Mapping[str, ArrayLike] | ArrayLike | None = None,
    ) -> None:
        """Add a batch of rows. They are copied, so you may reuse your arrays afterwards.

        Args:
            y_true: The true amount or class of each row.
            predictions: One array, or a mapping or frame of models, as in `evaluate`. Every batch must have
                the same models, and each must keep its kind: text, integers or floats.
            sample_weight: A weight of zero or more for each row. Without it, the batch's rows weigh 1 each.
            by: The segment of each row, as in `evaluate`. Every batch must have the same columns.

        Raises:
            InputError: `evaluate` would refuse these rows together with the earlier ones, an amount or a
                weight is past 1e140, an input is a Dask collection, or the rows that must be kept outgrow
                `memory_limit`. The accumulator is then left as it was.

        >>> total = Accumulator(metrics="mae")
        >>> total.update([1, 2], {"net": [2, 2]}, by=["north", "south"])
        >>> total.update([5], {"net": [8]}, by=["north"])
        >>> total.result().value("mae", group="north")
        2.0
        """
        inputs = Inputs(self._options, y_true, predictions, by, sample_weight)
        by_columns = {name: column.labelled() for name, column in inputs.by.items()}
        batch = Batch(inputs.truth, inputs.weights, inputs.models, by_columns)
        with self._lock:
            snapshot = self._snapshot
            if may_be_dates := [name for name, column in inputs.by.items() if column.values is not None]:
                batch, date_names = snapshot.known_date_names().applied_to_batch(batch, may_be_dates)
                snapshot = snapshot._replace(date_names=date_names)
            copied = snapshot.fast_path.checked_copy(batch) if snapshot.fast_path else None
            snapshot = snapshot.with_waiting(copied) if copied else self._check_and_add(batch, snapshot)
            self._snapshot = snapshot.flushed(self._options) if snapshot.must_flush() else snapshot

    def _check_and_add(self, batch: Batch, snapshot: _Snapshot) -> _Snapshot:
        """Check a batch in full, and return the snapshot with a copy of the rows that count waiting in it."""
        options = self._options
        columns, _ = checked_columns(
            batch.truth, [*batch.models.values(), *batch.by.values()], batch.weights, options.missing
        )
        if any(is_deferred(column.values) for column in columns):
            raise InputError(
                "an Accumulator takes batches that are in memory; pass Dask collections to evaluate"
            )
        batch = batch.mapped(Column.on_host)
        scope = Scope(CPU, batch.truth, batch.weights)
        scope = screen(scope, [*batch.models.values(), *batch.by.values()], options.missing, can_drop=True)
        snapshot = snapshot._replace(dropped=snapshot.dropped + scope.dropped)
        if not scope.origin.rows:
            return snapshot
        schema = Schema.of(batch, options, scope, snapshot.schema).after(snapshot.schema, options)
        batch = batch.copied(None if scope.present is None else scope.present.values)
        return snapshot._replace(schema=schema, fast_path=FastPath(batch, schema, options)).with_waiting(
            batch
        )

    def merge(self, other: "Accumulator") -> None:
        """Add the rows of another accumulator to this one. The other is left as it is.

        Args:
            other: An accumulator with the same task, metrics, threshold, pos_label and labels.

        Raises:
            InputError: The options differ, or `evaluate` would refuse the rows of both together. Neither
                accumulator is changed then.

        >>> monday, tuesday = Accumulator(metrics="mae"), Accumulator(metrics="mae")
        >>> monday.update([1, 2], [2, 2])
        >>> tuesday.update([5, 6], [8, 6])
        >>> monday.merge(tuesday)
        >>> monday.result().value("mae")
        1.0
        """
        if not isinstance(other, Accumulator):
            raise InputError(f"an Accumulator merges with another, not with {type(other).__name__}")
        _require_same_options(self._options, other._options)
        theirs = other._snapshot.flushed(other._options)
        with self._lock:
            ours = self._snapshot.flushed(self._options)
            schema = ours.schema if theirs.schema is None else theirs.schema.after(ours.schema, self._options)
            if ours.schema and theirs.schema and list(ours.schema.by) != list(theirs.schema.by):
                raise InputError("cannot merge accumulators whose by columns are in different orders")
            by_names = list(schema.by) if schema else []
            their_state, date_names = ours.known_date_names().applied_to_state(theirs.state, by_names)
            state = ours.state.joined(their_state)
            merged = _Snapshot(schema, state, dropped=ours.dropped + theirs.dropped, date_names=date_names)
            self._snapshot = merged.flushed(self._options)

    def reset(self) -> None:
        """Forget every row, and keep the options.

        >>> total = Accumulator(metrics="mae")
        >>> total.update([1, 2], [2, 2])
        >>> total.reset()
        >>> total
        <Accumulator of 0 rows>
        """
        with self._lock:
            self._snapshot = _Snapshot()

    def result(self) -> Report:
        """Return the report of all rows so far. More updates may follow.

        Returns:
            A `Report` with the values that `evaluate` gives for the same rows. Its groups are sorted by
            value, but ordered categories, dates and durations are sorted by their text.

        Raises:
            InputError: There are no rows, or the rows so far leave the task or the positive class open.

        >>> total = Accumulator(metrics="accuracy")
        >>> total.update([0, 1], [0, 0])
        >>> total.result().value("accuracy")
        0.5
        >>> total.update([0, 1], [0, 1])
        >>> total.result().value("accuracy")
        0.75
        """
        with self._lock:
            self._snapshot = snapshot = self._snapshot.flushed(self._options)
        if snapshot.schema is None:
            cause = f": all {snapshot.dropped:,} were dropped" if snapshot.dropped else ""
            raise InputError(f"the accumulator has no rows{cause}")
        return report_of_state(snapshot.state, snapshot.schema, self._options, snapshot.dropped)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the accumulator to a file. `gpueval.load` reads it back, ready for more updates.

        Args:
            path: Where to write. The file is a versioned .npz archive with no pickle inside. It replaces an
                existing file only once it is complete.

        Raises:
            InputError: The file cannot be written. This error is also an `OSError`.

        >>> import tempfile
        >>> total = Accumulator(metrics="mae")
        >>> total.update([1, 2], [2, 2])
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     total.save(f"{folder}/total.npz")
        ...     load(f"{folder}/total.npz").result().value("mae")
        0.5
        """
        archive.write(path, "Accumulator", self._state())

    def __repr__(self) -> str:
        snapshot = self._snapshot
        return f"<Accumulator of {snapshot.state.origin.rows + snapshot.waiting_rows:,} rows>"

    def _state(self) -> archive.State:
        """Return the fields of the saved file, which docs/saved-format.md describes."""
        snapshot, metrics = self._snapshot.flushed(self._options, force_merge=True), self._options.metrics
        saved_metrics = [named.state() for named in metrics] if metrics else None
        options = self._options._asdict() | {"metrics": saved_metrics}
        fields = {"options": options, "dropped": snapshot.dropped}
        if snapshot.schema is None:
            return fields
        return fields | saving.saved_fields(snapshot.schema, snapshot.state)

    def __reduce__(self) -> tuple[Any, ...]:
        if type(self) is Accumulator:
            return archive.pickled("Accumulator", self._state())
        # The saved format knows only this class, so a user's subclass is rebuilt through `__setstate__`.
        return object.__new__, (type(self),), self._state() | {"version": archive.VERSION}

    def __setstate__(self, saved: archive.State) -> None:
        saved = legacy.migrated("Accumulator", saved.get("version", 1), saved)
        schema, state = saving.restored(saved) if "models" in saved else (None, _EMPTY_STATE)
        metrics = saved["options"]["metrics"]
        if metrics:  # a built-in metric is saved as its name, and a user's as a dict
            metrics = [OwnMetric(**metric) if isinstance(metric, dict) else metric for metric in metrics]
        options = EvaluationOptions.checked(**saved["options"] | {"metrics": metrics})
        self._start(options, _Snapshot(schema, state, dropped=saved["dropped"]))


def _require_same_options(ours: EvaluationOptions, theirs: EvaluationOptions) -> None:
    """Refuse options that change what the rows mean. `missing` and `backend` may differ."""
    for name, our_value, their_value in (
        ("task", ours.task, theirs.task),
        ("metrics", _metric_identities(ours), _metric_identities(theirs)),
        ("threshold", ours.threshold, theirs.threshold),
        ("pos_label", ours.pos_label, theirs.pos_label),
        ("labels", ours.labels, theirs.labels),
    ):
        if our_value != their_value:
            raise InputError(
                "cannot merge accumulators with different ",
                Option(name),
                f": {our_value!r} and {their_value!r}",
            )


def _metric_identities(options: EvaluationOptions) -> list[str] | None:
    return [named.identity for named in options.metrics] if options.metrics else None


_LIVE_ACCUMULATORS: weakref.WeakSet[Accumulator] = weakref.WeakSet()


def _unlock_after_fork() -> None:
    """Give each accumulator a new lock, since a thread that held the old one does not exist in the child."""
    for accumulator in _LIVE_ACCUMULATORS:
        accumulator._lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock_after_fork)

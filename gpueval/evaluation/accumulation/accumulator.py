"""`Accumulator`: `evaluate` for rows that arrive in batches."""

import os
import threading
import weakref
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
from gpueval.evaluation.accumulation.schema import Schema
from gpueval.evaluation.accumulation.state import AccumulatedState
from gpueval.evaluation.inference.options import InferenceOptions
from gpueval.evaluation.inputs import EvaluationOptions, Inputs
from gpueval.evaluation.option_notes import unused_inference
from gpueval.exceptions import InputError, warn_caller
from gpueval.reports.report import Report
from gpueval.settings import chosen_backend, memory_limit
from gpueval.tallies.labels import plain_label
from gpueval.tallies.own_metrics import OwnMetric
from gpueval.tallies.tally import Origin

# Small updates wait until they are worth a call of the kernels together.
_MOST_WAITING_ROWS = 1 << 18
_MOST_WAITING_BATCHES = 512
_NOTHING = AccumulatedState(Origin("", 0), {}, {})


class _Contents(NamedTuple):
    """Replaced in one step, so that a refusal or Ctrl-C changes nothing."""

    schema: Schema | None = None
    holdings: AccumulatedState = _NOTHING
    waiting: tuple[Batch, ...] = ()
    waiting_rows: int = 0
    waiting_bytes: int = 0
    dropped: int = 0
    fast_path: FastPath | None = None
    spellings: DateNames | None = None  # None until a column of dates needs them


class Accumulator:
    """Takes `evaluate`'s options, and then its rows a batch at a time. The result is that of all the rows.

    Several threads may update one accumulator.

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
        metrics: Any = None,
        threshold: float | None = None,
        pos_label: Any = None,
        labels: Any = None,
        ci: None = None,
        method: str = "auto",
        resamples: int = 1000,
        seed: int = 0,
        weight_kind: str = "sampling",
        missing: str = "raise",
        backend: str | None = None,
    ) -> None:
        options = InferenceOptions(ci, method, resamples, seed, weight_kind)
        if options.ci is not None:
            raise InputError(
                "intervals (ci) need every row, which an Accumulator does not keep; use evaluate"
            )
        for note in unused_inference(options, False, False):
            warn_caller(note.removesuffix("."), UserWarning)
        chosen_backend(backend)
        check_missing(missing)
        self._question = EvaluationOptions.checked(
            task, metrics, plain_label(threshold), plain_label(pos_label), labels, missing, backend
        )
        if has_median(self._question.metrics):
            raise InputError(
                "median_absolute_error needs every row, which an Accumulator does not keep; use evaluate"
            )
        self._hold(_Contents())

    def _hold(self, contents: _Contents) -> None:
        # Whoever replaces the contents holds the lock. They are never changed, so a reader needs none.
        self._contents, self._lock = contents, threading.RLock()
        _ALIVE.add(self)

    def update(self, y_true: Any, predictions: Any, sample_weight: Any = None, by: Any = None) -> None:
        """Add rows, as `evaluate` takes them. If they are refused, nothing changes."""
        call = Inputs(self._question, y_true, predictions, by, sample_weight)
        given = Batch(
            call.truth, call.weights, call.models, {name: one.labelled() for name, one in call.by.items()}
        )
        with self._lock:
            held = self._contents
            if dated := [name for name, one in call.by.items() if one.values is not None]:
                spellings = held.spellings or DateNames.of(held.holdings, held.schema)
                given, spellings = spellings.applied(given, dated)
                held = held._replace(spellings=spellings)
            if not (batch := held.fast_path and held.fast_path.copy_of(given)):
                batch, held = self._checked(given, held)
            if batch:
                size = sum([column.values.nbytes for column in batch.columns()])
                waiting = (*held.waiting, batch), held.waiting_rows + batch.rows, held.waiting_bytes + size
                held = _Contents(
                    held.schema, held.holdings, *waiting, held.dropped, held.fast_path, held.spellings
                )
            self._contents = self._folded(held) if _is_due(held) else held

    def _checked(self, batch: Batch, held: _Contents) -> tuple[Batch | None, _Contents]:
        """A copy of the rows that count, if any does."""
        question = self._question
        columns, _ = checked_columns(
            batch.truth, [*batch.models.values(), *batch.by.values()], batch.weights, question.missing
        )
        if any(is_deferred(column.values) for column in columns):
            raise InputError(
                "an Accumulator takes batches that are in memory; pass Dask collections to evaluate"
            )
        batch = batch.mapped(Column.on_host)
        scope = Scope(CPU, batch.truth, batch.weights)
        scope = screen(scope, [*batch.models.values(), *batch.by.values()], question.missing, True)
        held = held._replace(dropped=held.dropped + scope.dropped)
        if not scope.origin.rows:
            return None, held
        schema = Schema.of(batch, question, scope, held.schema).after(held.schema, question)
        batch = batch.taken(None if scope.present is None else scope.present.values)
        return batch, held._replace(schema=schema, fast_path=FastPath(batch, schema, question))

    def merge(self, other: "Accumulator") -> None:
        """Add the rows of another with the same options, which is left as it is."""
        if not isinstance(other, Accumulator):
            raise InputError(f"an Accumulator merges with another, not with {type(other).__name__}")
        for option, ours in self._options().items():
            if option not in ("missing", "backend") and ours != (theirs := other._options()[option]):
                raise InputError(
                    f"cannot merge accumulators with different {option}: {ours!r} and {theirs!r}"
                )
        added = other._folded(other._contents)
        with self._lock:
            held = self._folded(self._contents)
            schema = held.schema if added.schema is None else added.schema.after(held.schema, self._question)
            if held.schema and added.schema and list(held.schema.by) != list(added.schema.by):
                raise InputError("cannot merge accumulators whose by columns are in different orders")
            spellings = held.spellings or DateNames.of(held.holdings, held.schema)
            respelt, spellings = spellings.applied_to_holdings(
                added.holdings, list(schema.by) if schema else []
            )
            holdings, dropped = held.holdings.joined(respelt), held.dropped + added.dropped
            self._contents = self._folded(_Contents(schema, holdings, dropped=dropped, spellings=spellings))

    def reset(self) -> None:
        """Forget every row, and keep the options."""
        with self._lock:
            self._contents = _Contents()

    def result(self) -> Report:
        """The report of all rows so far. More updates may follow."""
        with self._lock:
            self._contents = held = self._folded(self._contents)
        if held.schema is None:
            raise InputError(
                "the accumulator has no rows" + f": all {held.dropped:,} were dropped" * bool(held.dropped)
            )
        holdings = held.holdings._replace(origin=held.holdings.origin._replace(dropped=held.dropped))
        return holdings.report(held.schema, self._question)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file that `load` reads. It replaces an old one only once it is whole."""
        archive.write(path, "Accumulator", self._state())

    def __repr__(self) -> str:
        return f"<Accumulator of {self._contents.holdings.origin.rows + self._contents.waiting_rows:,} rows>"

    def _folded(self, held: _Contents, merging_now: bool = False) -> _Contents:
        if held.schema is None:
            return held
        holdings = held.holdings
        if held.waiting:
            in_order = held.waiting[0]._replace(
                by={name: held.waiting[0].by[name] for name in held.schema.by}
            )
            holdings = holdings.joined(
                AccumulatedState.of(Batch.joined([in_order, *held.waiting[1:]]), self._question)
            )
        holdings = holdings.reduced(held.schema, self._question, merging_now)
        if (limit := memory_limit()) and 2 * holdings.bytes > limit:  # a result joins them in a copy
            holdings = holdings.reduced(held.schema, self._question, True)
            if 2 * holdings.bytes > limit:
                raise InputError(
                    "an Accumulator keeps every distinct score, and they have outgrown memory_limit; "
                    "evaluate takes files, memory maps and Dask collections of any size"
                )
        return _Contents(
            held.schema, holdings, dropped=held.dropped, fast_path=held.fast_path, spellings=held.spellings
        )

    def _options(self) -> archive.State:
        metrics = self._question.metrics
        return self._question._asdict() | {
            "metrics": [named.identity for named in metrics] if metrics else None
        }

    def _state(self) -> archive.State:
        held, metrics = self._folded(self._contents, merging_now=True), self._question.metrics
        rows = {} if held.schema is None else saving.state_of(held.schema, held.holdings)
        options = self._options() | {"metrics": metrics and [named.state() for named in metrics]}
        return {"options": options, "dropped": held.dropped} | rows

    def __reduce__(self) -> tuple[Any, ...]:
        if type(self) is Accumulator:
            return archive.pickled("Accumulator", self._state())
        return (
            object.__new__,
            (type(self),),
            self._state() | {"version": archive.VERSION},
        )  # a user's subclass

    def __setstate__(self, state: archive.State) -> None:
        state = legacy.migrated("Accumulator", state.get("version", 1), state)
        schema, holdings = saving.restored(state) if "models" in state else (None, _NOTHING)
        saved = state["options"]["metrics"]
        metrics = saved and [OwnMetric(**own) if isinstance(own, dict) else own for own in saved]
        self._question = EvaluationOptions.checked(**state["options"] | {"metrics": metrics})
        self._hold(_Contents(schema, holdings, dropped=state["dropped"]))


_ALIVE: weakref.WeakSet[Accumulator] = weakref.WeakSet()


def _unlock_after_fork() -> None:
    """The thread that held a lock does not exist in the child."""
    for accumulator in _ALIVE:
        accumulator._lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock_after_fork)


def _is_due(held: _Contents) -> bool:
    """Also when the waiting rows could pass a limit, so that the update which does is the one refused."""
    groups = len(held.holdings.groups) + held.waiting_rows if held.schema and held.schema.by else 0
    limit = memory_limit()
    return (
        held.waiting_rows >= _MOST_WAITING_ROWS
        or len(held.waiting) >= _MOST_WAITING_BATCHES
        or groups > MOST_SEGMENTS
        or bool(limit and 2 * (held.holdings.bytes + held.waiting_bytes) > limit)
    )

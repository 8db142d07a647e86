"""`Accumulator`, which is `evaluate` for rows that arrive in batches."""

import os
import threading
import weakref
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from gpueval import archive, legacy
from gpueval.compute.attempts import check_missing
from gpueval.compute.errors import has_median
from gpueval.evaluation.accumulation import saving
from gpueval.evaluation.accumulation.feed import Feed
from gpueval.evaluation.accumulation.schema import Schema, no_intervals_for
from gpueval.evaluation.accumulation.snapshot import EMPTY_STATE, Snapshot
from gpueval.evaluation.accumulation.state_results import best_threshold_of, report_of_state
from gpueval.evaluation.evaluation_options import EvaluationOptions, checked_flag, class_numbers
from gpueval.evaluation.inference.options import InferenceOptions
from gpueval.evaluation.option_notes import unused_option_notes
from gpueval.evaluation.thresholds import ThresholdLike
from gpueval.exceptions import InputError, warn_caller, with_prefix
from gpueval.formulas.count_ratios import Counts
from gpueval.formulas.registry import MetricLike, Objective
from gpueval.lazy import if_imported
from gpueval.reports.report import Report
from gpueval.settings import chosen_backend
from gpueval.tallies.confusion import Confusion
from gpueval.tallies.cutoff import Cutoff
from gpueval.tallies.labels import plain_label, show_labels
from gpueval.tallies.sweep import Sweep
from gpueval.tallies.threshold_search import Bounds
from gpueval.type_names import ArrayLike, LabelLike
from gpueval.wording import Option

_MEANINGFUL_OPTIONS = "threshold", "pos_label", "labels", "logits", "ignore_label", "per_class"


class Accumulator:
    """Evaluates rows that arrive in batches. The result is the `Report` that `evaluate` gives for them all.

    It keeps only what its metrics need. Counts and losses take a few numbers per class, and stay on the GPU
    that the batches are on. For ranking metrics, such as roc_auc, it keeps the rows. A class or a segment may
    first appear in any batch. Several threads may update one accumulator, and it can be pickled.

    Args:
        task: "regression", "binary", "multiclass" or "multilabel". By default it is inferred, as in
            `evaluate`.
        metrics: One metric or several, as in `evaluate`. median_absolute_error is refused, since it needs
            every row.
        threshold: In a binary task, a row is predicted positive when `score >= threshold`. The default is
            0.5 for scores within [0, 1]. Each model may have its own, as in `evaluate`, but no segment may.
        pos_label: The positive class. The default is 1 for {0, 1} and {-1, 1}, and True for booleans.
        labels: The classes, in the order of a matrix's columns. With `logits`, `class_axis` or
            `defer_checks`, they are 0 to K - 1 by default. Otherwise a matrix is kept whole until every class
            has appeared.
        ci: A confidence level, such as 0.95, for metrics of counts and of ranking. Other metrics are refused,
            unless a ranking metric keeps the rows anyway. A bootstrap of counts keeps each row's true and
            predicted class.
        method: "auto" or "bootstrap", as in `evaluate`.
        resamples: How many resamples the bootstrap draws, as in `evaluate`.
        seed: The seed of the resamples, as in `evaluate`.
        weight_kind: With `ci`, weights are taken only if this is "frequency".
        missing: "raise" refuses a batch that has a NaN, null or masked value. "drop" leaves such rows out.
        backend: "auto", "cpu", "cuda" or "both", as in `evaluate`.
        logits: Whether the scores are logits, as in `evaluate`.
        class_axis: The axis of the classes in a model, as in `evaluate`.
        ignore_label: Rows with this truth are left out, whatever their predictions hold.
        per_class: Whether each class also gets values of its own, as in `evaluate`.
        defer_checks: Whether `update` returns without waiting for the GPU. A bad value is then reported by
            `result`, which names the first batch that has one, until `reset` is called. Without `labels`,
            the classes of a binary task are then 0 and 1.
        fp_cost, fn_cost, tp_cost, tn_cost: The cost of each kind of row, for the metric "cost".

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
        threshold: ThresholdLike = None,
        pos_label: LabelLike | None = None,
        labels: ArrayLike | Iterable[LabelLike] | None = None,
        ci: float | None = None,
        method: str = "auto",
        resamples: int = 1000,
        seed: int = 0,
        weight_kind: str = "sampling",
        missing: str = "raise",
        backend: str | None = None,
        logits: bool = False,
        class_axis: int | None = None,
        ignore_label: LabelLike | None = None,
        per_class: bool = False,
        defer_checks: bool = False,
        fp_cost: float = 0,
        fn_cost: float = 0,
        tp_cost: float = 0,
        tn_cost: float = 0,
    ) -> None:
        inference = InferenceOptions(ci, method, resamples, seed, weight_kind)
        for note in unused_option_notes(inference, False, False) if ci is None else ():
            warn_caller(note.removesuffix("."), UserWarning)
        chosen_backend(backend)  # refuses an unknown name
        check_missing(missing)
        options = EvaluationOptions.checked(
            task=task,
            metrics=metrics,
            threshold=plain_label(threshold),
            pos_label=plain_label(pos_label),
            labels=labels,
            missing=missing,
            backend=backend,
            logits=logits,
            class_axis=class_axis,
            ignore_label=ignore_label,
            per_class=per_class,
            costs=Counts(tp_cost, fp_cost, fn_cost, tn_cost),
        )
        _require_batches_possible(options)
        if ci is not None:
            _require_intervals_possible(options)
            options = options._replace(intervals=replace(inference, ci=float(ci)))
        self._start(options, checked_flag("defer_checks", defer_checks), Snapshot(options))

    def _start(self, options: EvaluationOptions, defers: bool, snapshot: Snapshot) -> None:
        self._options = options  # as they were given
        self._feed = Feed(snapshot, defers)
        # Whoever replaces the snapshot, or uses its running totals, holds the lock.
        self._lock = threading.RLock()
        _LIVE_ACCUMULATORS.add(self)

    def update(
        self,
        y_true: ArrayLike,
        predictions: Mapping[str, ArrayLike] | ArrayLike,
        sample_weight: ArrayLike | None = None,
        by: Mapping[str, ArrayLike] | ArrayLike | None = None,
    ) -> None:
        """Add a batch of rows. No reference to your arrays is kept, so you may reuse them afterwards.

        Args:
            y_true: The true amount or class of each row.
            predictions: One array, or a mapping or frame of models, as in `evaluate`. Every batch must have
                the same models, and each must keep its kind: text, integers or floats.
            sample_weight: A weight of zero or more for each row. Without it, the batch's rows weigh 1 each.
            by: The segment of each row, as in `evaluate`. Every batch must have the same columns.

        Raises:
            InputError: `evaluate` would refuse these rows together with the earlier ones, an amount or a
                weight is past 1e140, an input is a Dask collection, or the rows that must be kept outgrow
                `memory_limit`. The accumulator is then left as it was. With `defer_checks`, only an error in
                the shapes or the options is raised here.

        >>> total = Accumulator(metrics="mae")
        >>> total.update([1, 2], {"net": [2, 2]}, by=["north", "south"])
        >>> total.update([5], {"net": [8]}, by=["north"])
        >>> total.result().value("mae", group="north")
        2.0
        """
        with self._lock:
            self._feed.add(y_true, predictions, sample_weight, by)

    def _settled(self) -> Snapshot:
        """Bring all the rows so far into the state, and return the snapshot, which no update will change."""
        with self._lock:
            snapshot = self._feed.snapshot.collected().flushed()
            self._feed.snapshot = snapshot._replace(state=snapshot.state.with_addends_added())
            return self._feed.snapshot

    def merge(self, other: "Accumulator") -> None:
        """Add the rows of another accumulator to this one. The other is left as it is.

        Args:
            other: An accumulator with the same options, but for `missing`, `backend`, `class_axis` and
                `defer_checks`.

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
        theirs = other._settled()
        with self._lock:
            self._feed.snapshot = self._feed.snapshot.collected().flushed().merged(theirs)

    def all_gather(self, group: Any = None) -> "Accumulator":
        """Return a new accumulator with the rows of every rank of `torch.distributed`.

        Every rank must call it, and every rank gets the same result. This accumulator is left as it is. A
        rank may have seen no rows, or other classes. Without a process group, the result is a copy of this
        one.

        Args:
            group: The process group. The default is that of all ranks.

        Raises:
            InputError: The options differ between ranks, or `evaluate` would refuse their rows together. It
                is raised on every rank, so that none is left waiting.

        >>> total = Accumulator(metrics="mae")
        >>> total.update([1, 2], [2, 2])
        >>> total.all_gather().result().value("mae")
        0.5
        """
        ours: archive.State | InputError
        try:
            ours = self._state() | {"version": archive.VERSION}
        except InputError as error:
            ours = error
        distributed = if_imported("torch.distributed")  # a process group cannot exist without its import
        states = [ours]
        if distributed and distributed.is_available() and distributed.is_initialized():
            states *= distributed.get_world_size(group)
            distributed.all_gather_object(states, ours, group=group)
        accumulators = []
        for rank, state in enumerate(states):
            prefix = f"on rank {rank}, " if len(states) > 1 else ""
            if isinstance(state, InputError):
                raise with_prefix(prefix, state)
            accumulators.append(accumulator := Accumulator())
            accumulator.__setstate__(state | {"refusal": state["refusal"] and prefix + state["refusal"]})
        for accumulator in accumulators[1:]:
            accumulators[0].merge(accumulator)
        return accumulators[0]

    def reset(self) -> None:
        """Forget every row and any refused batch, and keep the options.

        >>> total = Accumulator(metrics="mae")
        >>> total.update([1, 2], [2, 2])
        >>> total.reset()
        >>> total
        <Accumulator of 0 rows>
        """
        with self._lock:
            self._feed.snapshot = Snapshot(self._options)

    def result(self) -> Report:
        """Return the report of all rows so far. More updates may follow.

        Returns:
            A `Report` with the values that `evaluate` gives for the same rows. Its groups are sorted by
            value, but ordered categories, dates and durations are sorted by their text.

        Raises:
            InputError: There are no rows, the rows so far leave the task or the positive class open, or a
                batch was bad whose check `defer_checks` had put off.

        >>> total = Accumulator(metrics="accuracy")
        >>> total.update([0, 1], [0, 0])
        >>> total.result().value("accuracy")
        0.5
        >>> total.update([0, 1], [0, 1])
        >>> total.result().value("accuracy")
        0.75
        """
        snapshot, schema = self._with_rows()
        options = snapshot.options.for_kept_rows()
        return report_of_state(
            snapshot.state, schema, options, snapshot.dropped, list(snapshot.notes), snapshot.gaps
        )

    def best_threshold(
        self,
        objective: Objective = "f1",
        *,
        model: str | None = None,
        at_least: Bounds | None = None,
        at_most: Bounds | None = None,
        fp_cost: float = 0,
        fn_cost: float = 0,
        tp_cost: float = 0,
        tn_cost: float = 0,
    ) -> Cutoff:
        """Return the `Cutoff` that `gpueval.best_threshold` finds on all the rows so far, in a binary task.

        It needs the scores, so the metrics must include a ranking metric such as roc_auc, as the defaults do.
        With `logits`, its `threshold` is a probability, as that option takes it, and 1 flags no row.

        Args:
            objective: What to make best: a metric of counts, or "cost", as in `gpueval.best_threshold`.
            model: The name of the model. It may be left out if there is only one.
            at_least: Lower bounds by metric, such as `{"precision": 0.9}`.
            at_most: Upper bounds, in the same form.
            fp_cost, fn_cost, tp_cost, tn_cost: The cost of each kind of row, as one number.

        Raises:
            InputError: The scores were not kept, the task is not binary, or no threshold meets the bounds.

        >>> total = Accumulator(metrics="roc_auc")
        >>> total.update([0, 1], [0.1, 0.4])
        >>> total.update([0, 1], [0.6, 0.9])
        >>> total.best_threshold("f1")[:2]
        (0.4, 0.8)
        """
        snapshot, schema = self._with_rows()
        models, options = snapshot.state.models, snapshot.options.for_kept_rows()
        name = next(iter(models)) if model is None and len(models) == 1 else str(model)
        if name not in models or (model is None and len(models) > 1):
            raise InputError(
                f"model must be one of {show_labels(list(models))}, not {model!r}", option="model"
            )
        if options.metrics and not any(named.metric.tally is Sweep for named in options.metrics):
            raise InputError(
                "best_threshold needs every score, which an Accumulator keeps only for a ranking metric; "
                "add roc_auc to ",
                Option("metrics"),
            )
        if schema.task not in ("binary", None):
            raise InputError(f"best_threshold needs a binary task, but the task is {schema.task}")
        costs = {"fp_cost": fp_cost, "fn_cost": fn_cost, "tp_cost": tp_cost, "tn_cost": tn_cost}
        return best_threshold_of(
            models[name].as_one_batch(schema, options)._replace(by={}),
            options,
            snapshot.state.origin._replace(dropped=snapshot.dropped),
            lambda sweep: sweep.best(objective, at_least=at_least, at_most=at_most, **costs),
        )

    def _with_rows(self) -> tuple[Snapshot, Schema]:
        """Return the settled snapshot and its schema, or raise if it has nothing to report."""
        snapshot = self._settled()
        if snapshot.refusal:
            raise with_prefix("", snapshot.refusal)  # a new error, which has no traceback yet
        if snapshot.schema is None:
            cause = f": all {snapshot.dropped:,} were dropped" if snapshot.dropped else ""
            raise InputError(f"the accumulator has no rows{cause}")
        return snapshot, snapshot.schema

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
        with self._lock:
            self._feed.snapshot = snapshot = self._feed.snapshot.collected()
        return f"<Accumulator of {snapshot.state.origin.rows + snapshot.waiting_rows:,} rows>"

    def _state(self) -> archive.State:
        """Return the fields of the saved file, which docs/saved-format.md describes."""
        snapshot = self._settled().flushed(force_merge=True)
        implied = None if self._options.labels else snapshot.options.labels
        fields = {
            "options": saving.saved_options(self._options),
            "defer_checks": self._feed.defers,
            "implied_labels": len(implied) if isinstance(implied, range) else implied,
            "updates": snapshot.updates,
            "dropped": snapshot.dropped,
            "refusal": snapshot.refusal and str(snapshot.refusal),
            "notes": snapshot.notes,
            "gaps": {"rows": snapshot.gaps.rows, "numbers": snapshot.gaps.as_array()}
            if snapshot.gaps.rows
            else None,
        }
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
        given = saving.restored_options(saved["options"])
        implied = saved["implied_labels"]
        options = given._replace(
            labels=given.labels or (class_numbers(implied) if isinstance(implied, int) else implied)
        )
        schema, state = saving.restored(saved, options) if "models" in saved else (None, EMPTY_STATE)
        snapshot = Snapshot(
            options,
            schema,
            state,
            updates=int(saved["updates"]),
            dropped=saved["dropped"],
            refusal=InputError(str(saved["refusal"])) if saved["refusal"] else None,
            notes=tuple(map(str, saved["notes"])),
            gaps=saving.restored_gaps(saved["gaps"]),
        )
        self._start(given, bool(saved["defer_checks"]), snapshot)


def _require_batches_possible(options: EvaluationOptions) -> None:
    if has_median(options.metrics):
        raise InputError(
            "median_absolute_error needs every row, which an Accumulator does not keep; use evaluate",
            option="metrics",
        )
    if options.row_costs:
        raise InputError("an Accumulator takes each cost as one number; evaluate takes one per row")
    if options.has_thresholds_by_segment:
        raise InputError("an Accumulator takes no cut-offs by segment; use evaluate", option="threshold")


def _require_intervals_possible(options: EvaluationOptions) -> None:
    tally_types = {named.metric.tally for named in options.metrics or []}
    if options.task == "regression":
        raise no_intervals_for("a regression")
    for named in () if Sweep in tally_types else options.metrics or []:
        if named.metric.tally is not Confusion:
            raise no_intervals_for(named.name, "add roc_auc to the metrics, so that it does, or use evaluate")


def _require_same_options(ours: EvaluationOptions, theirs: EvaluationOptions) -> None:
    """Refuse options that change what the rows mean. `missing`, `backend` and `class_axis` may differ."""
    for name, our_value, their_value in (
        ("task", ours.task, theirs.task),
        ("metrics", _metric_identities(ours), _metric_identities(theirs)),
        *((name, getattr(ours, name), getattr(theirs, name)) for name in _MEANINGFUL_OPTIONS),
        ("ci", ours.intervals, theirs.intervals),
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

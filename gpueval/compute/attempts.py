"""Takes a call's columns to a back end, and has the call run again when that can help."""

from collections.abc import Sequence
from contextlib import ExitStack
from types import TracebackType

from gpueval.backends.protocol import BadRows
from gpueval.columns.arrays import as_column
from gpueval.columns.column import Column
from gpueval.compute.bad_rows import screen, without_ignored
from gpueval.compute.scope import Scope
from gpueval.exceptions import InputError
from gpueval.execution.placement import Placement
from gpueval.execution.workload import Operation, Workload
from gpueval.progress import showing_progress
from gpueval.type_names import ArrayLike, Label

_FEWEST_SLOW_ROWS = 10_000


class Attempts:
    """Gives a call its `Scope`, and swallows the failures that another attempt can cure. Use it like this:

        attempts = Attempts("sweep", truth, [scores], sample_weight, missing, backend)
        while True:
            with attempts as scope:
                return tally_sweep(scope, scores, pos_label)

    The block runs again without the bad rows that a kernel noticed, in parts if a card has no room, or on the
    CPU. So it must leave warnings to its caller, and keep nothing that is on a card in its own variables.
    """

    def __init__(
        self,
        operation: Operation,
        truth: Column,
        predictions: Sequence[Column],
        sample_weight: ArrayLike | None,
        missing: str,
        backend: str | None,
        *,
        can_drop: bool = True,
        needing_all_rows: str | None = None,
        resamples: int = 0,
        ignore_label: Label | None = None,
        may_mask: bool = False,
    ) -> None:
        """Check the lengths of the columns, and choose where the first attempt runs.

        `can_drop` says that the caller has the option `missing`, so that an error may suggest it.
        `needing_all_rows` names what the call does that cannot be done in parts, if anything.
        `may_mask` is as in `screen`.
        """
        columns, self._weights = checked_columns(truth, predictions, sample_weight, missing)
        self._truth, self._predictions = truth, predictions
        self._missing, self._can_drop = missing, can_drop
        self._ignore_label, self._may_mask = ignore_label, may_mask
        self._placement = Placement(Workload.of(operation, columns, resamples), backend, needing_all_rows)
        # Even asking for a terminal takes time, so a small call shows no progress.
        self._progress = ExitStack() if len(truth) >= _FEWEST_SLOW_ROWS or needing_all_rows else None
        # Kernels cannot see nulls, so those rows are looked for before the first attempt.
        self._must_screen = missing == "drop" or any(column.nulls is not None for column in columns)
        self._scope: Scope | None = None
        self._is_screened = False
        self._doubtful_error: InputError | None = None
        self._final_error: BaseException | None = None

    def __enter__(self) -> Scope:
        while self._final_error is None:
            if self._progress:
                self._progress.enter_context(showing_progress("Evaluating"))
            try:
                return self.prepare_scope()
            except BaseException as error:
                if not self.__exit__(type(error), error, None):
                    raise
        # Raised here, it has no link to the first error, whose traceback holds buffers on the card.
        raise self._final_error

    def __exit__(
        self, _kind: type[BaseException] | None, error: BaseException | None, _trace: TracebackType | None
    ) -> bool:
        if self._progress:
            self._progress.close()
        if error is None:
            self._placement.note_success()
            return False
        if self._scope is not None and not self._is_screened and isinstance(error, BadRows | InputError):
            # An error about labels may be owed to a row that is unusable, or that weighs nothing.
            self._must_screen = True
            self._doubtful_error = error if isinstance(error, InputError) else None
            return True
        failure = self._placement.recover(_overflow() if isinstance(error, BadRows) else error)
        self._leave_back_end()
        if failure is error:
            return False
        self._final_error = failure
        return True

    def prepare_scope(self) -> Scope:
        """Return the scope of the next attempt. An error raised here is handled like one in the block."""
        if self._scope is None:
            backend, weights = self._placement.backend, self._weights
            truth = backend.to_device(self._truth)
            scope = Scope(backend, truth, None if weights is None else backend.to_device(weights))
            self._scope = without_ignored(scope, self._ignore_label)
        if self._must_screen:
            self._is_screened, unscreened = True, self._scope.keep
            self._scope = screen(
                self._scope, self._predictions, self._missing, self._can_drop, self._may_mask
            )
            if self._doubtful_error and self._scope.keep is unscreened:  # no row was to blame
                raise self._doubtful_error
        return self._scope

    def _leave_back_end(self) -> None:
        """The caller's variable still refers to the old scope, so its copies on the card are freed here."""
        if (scope := self._scope) is not None:
            scope.truth, scope.weights, scope.keep, scope.present = self._truth, None, None, None
        self._scope = self._doubtful_error = None
        self._is_screened = False


def _overflow() -> InputError:
    """Return the only cause left when a kernel refuses rows that screening has passed."""
    return InputError(
        "the values or weights are too large: their sums overflow float64 "
        "(or another thread changed them during the call)"
    )


def check_missing(missing: str) -> None:
    if missing not in ("raise", "drop"):
        raise InputError(f'missing must be "raise" or "drop", not {missing!r}', option="missing")


def checked_columns(
    truth: Column, predictions: Sequence[Column], sample_weight: ArrayLike | None, missing: str
) -> tuple[list[Column], Column | None]:
    """Check that the lengths agree. Return all the columns, weights included, and the weights alone."""
    check_missing(missing)
    weights = None if sample_weight is None else as_column(sample_weight, "sample_weight").require_numbers()
    columns = [truth, *predictions] if weights is None else [truth, *predictions, weights]
    rows = len(truth)
    for column in columns:
        if len(column) != rows:
            raise InputError(
                f"{truth.name} has {rows:,} rows but {column.name} has {len(column):,}", column=column.name
            )
    return columns, weights

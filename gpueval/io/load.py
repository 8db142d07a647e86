"""`load`: a saved tally or accumulator."""

import math
import os
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gpueval import archive, legacy
from gpueval.archive import State
from gpueval.columns.number_types import BY_NAME
from gpueval.evaluation.accumulation.accumulator import Accumulator
from gpueval.exceptions import InputError
from gpueval.formulas.sums import Sums
from gpueval.tallies.calibration import Bins, Calibration
from gpueval.tallies.class_counts import ClassCounts
from gpueval.tallies.confusion import Confusion
from gpueval.tallies.errors import Errors
from gpueval.tallies.labels import TwoClasses
from gpueval.tallies.own_metrics import OwnMetric
from gpueval.tallies.ranking import StepTable
from gpueval.tallies.sweep import Sweep
from gpueval.tallies.tally import Origin


def load(path: str | os.PathLike[str]) -> Any:
    """The tally or `Accumulator` that `save` wrote. Nothing in the file is run."""
    kind, version, state = archive.read(path)
    try:
        return restored(kind, version, state)
    except (AttributeError, IndexError, KeyError, OverflowError, TypeError, ValueError) as error:
        raise InputError(f"{str(path)!r} is damaged: it holds no whole {kind} ({error!r})") from None


def restored(kind: str, version: int, state: State) -> Any:
    return _READERS[kind](legacy.migrated(kind, version, state))


def _fields(kind: Any, state: State) -> Any:
    return kind._make(state[field] for field in kind._fields)


def _require_same_shape(*arrays: np.ndarray) -> None:
    if len({array.shape for array in arrays}) > 1 or any(array.dtype.kind not in "biuf" for array in arrays):
        raise ValueError("its arrays do not match")


def _sums(state: State) -> Sums:
    sums = Sums.of_state(state["sums"]).mapped(float)
    if not sums.weight >= 0:
        raise ValueError("its weight is below zero")
    return sums


def _errors(state: State) -> Errors:
    return Errors(_sums(state), _fields(Origin, state), [OwnMetric(**own) for own in state["metrics"]])


def _confusion(state: State) -> Confusion:
    cells, classes = _fields(ClassCounts, state), len(state["labels"])
    if (cells.margins.shape, cells.matrix.shape) != ((3, classes), (classes, classes)):
        raise ValueError("its arrays do not match")
    return Confusion(cells, state["labels"], state["pos_label"], _fields(Origin, state))


def _sweep(state: State) -> Sweep:
    from gpueval.backends.cpu.steps import TableRanking  # importing numba takes a quarter of a second

    _require_same_shape(*(table := _fields(StepTable, state)))
    is_weighted = table.tp.dtype.kind == "f"
    if table.tp.ndim != 1 or not (is_weighted or table.tp[-1:].sum() + table.fp[-1:].sum() == state["rows"]):
        raise ValueError("its counts do not add up to its rows")
    ranking = TableRanking(table, BY_NAME[state["score_type"]])
    return Sweep(ranking, _fields(TwoClasses, state), _fields(Origin, state))


def _calibration(state: State) -> Calibration:
    _require_same_shape(*(bins := _fields(Bins, state)))
    if not math.isclose(
        bins.positives.sum() + bins.negatives.sum(), (sums := _sums(state)).weight, rel_tol=1e-9
    ):
        raise ValueError("its bins do not add up to its rows")
    return Calibration(sums, _fields(Origin, state), bins, _fields(TwoClasses, state))


def _accumulator(state: State) -> Accumulator:
    accumulator = Accumulator()
    accumulator.__setstate__(state | {"version": archive.VERSION})
    return accumulator


_READERS: dict[str, Callable[[State], Any]] = {
    "Errors": _errors,
    "Confusion": _confusion,
    "Sweep": _sweep,
    "Calibration": _calibration,
    "Accumulator": _accumulator,
    "metric": lambda state: OwnMetric(**state),
}
archive.READERS.update({kind: partial(restored, kind) for kind in _READERS})

"""Rebuilds a tally or an accumulator from its saved state, whether in a file or in a pickle."""

import math
import os
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeAlias, TypeVar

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

_Restored: TypeAlias = Errors | Confusion | Sweep | Calibration | Accumulator | OwnMetric
_Tuple = TypeVar("_Tuple", bound=NamedTuple)


def load(path: str | os.PathLike[str]) -> Any:
    """Return the tally or accumulator that its `save` method wrote to a file.

    The file holds only arrays and JSON, so nothing in it is run. Files from earlier releases open too.

    Args:
        path: The file to read.

    Returns:
        An `Errors`, `Confusion`, `Sweep`, `Calibration` or `Accumulator`, whichever was saved.

    Raises:
        InputError: The file is damaged, was not saved by gpueval, or comes from a newer version. If it is
            missing or cannot be opened, the error is also an `OSError`.

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "monday.npz")
    ...     errors([1, 2], [2, 4]).save(path)
    ...     load(path).mae
    1.5
    """
    kind, version, state = archive.read(path)
    try:
        return restored(kind, version, state)
    except (AttributeError, IndexError, KeyError, OverflowError, TypeError, ValueError) as error:
        raise InputError(f"{str(path)!r} is damaged: it holds no whole {kind} ({error!r})") from None


def restored(kind: str, version: int, state: State) -> _Restored:
    """Return the object that a state of this kind and format version describes."""
    return _READERS[kind](legacy.migrated(kind, version, state))


def _fields(kind: type[_Tuple], state: State) -> _Tuple:
    """Return a named tuple, filled from the state's entries of the same names."""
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
    return Errors(_sums(state), _fields(Origin, state), [OwnMetric(**metric) for metric in state["metrics"]])


def _confusion(state: State) -> Confusion:
    counts = _fields(ClassCounts, state)
    classes = len(state["labels"])
    matrix = counts.matrix
    if matrix is None or matrix.shape != (classes, classes) or counts.margins.shape != (3, classes):
        raise ValueError("its arrays do not match")
    return Confusion(counts, state["labels"], state["pos_label"], _fields(Origin, state))


def _sweep(state: State) -> Sweep:
    from gpueval.backends.cpu.steps import TableRanking  # late, to keep start-up short

    table = _fields(StepTable, state)
    _require_same_shape(*table)
    is_weighted = table.tp.dtype.kind == "f"
    if table.tp.ndim != 1 or not (is_weighted or table.tp[-1:].sum() + table.fp[-1:].sum() == state["rows"]):
        raise ValueError("its counts do not add up to its rows")
    ranking = TableRanking(table, BY_NAME[state["score_type"]])
    return Sweep(ranking, _fields(TwoClasses, state), _fields(Origin, state))


def _calibration(state: State) -> Calibration:
    bins = _fields(Bins, state)
    _require_same_shape(*bins)
    sums = _sums(state)
    if not math.isclose(bins.positives.sum() + bins.negatives.sum(), sums.weight, rel_tol=1e-9):
        raise ValueError("its bins do not add up to its rows")
    if (edges := state["edges"]) is not None:
        _require_same_shape(edges, bins.positives[1:])
    return Calibration(sums, _fields(Origin, state), bins, _fields(TwoClasses, state), edges)


def _accumulator(state: State) -> Accumulator:
    accumulator = Accumulator()
    accumulator.__setstate__(state | {"version": archive.VERSION})
    return accumulator


_READERS: dict[str, Callable[[State], _Restored]] = {
    "Errors": _errors,
    "Confusion": _confusion,
    "Sweep": _sweep,
    "Calibration": _calibration,
    "Accumulator": _accumulator,
    "metric": lambda state: OwnMetric(**state),
}
archive.READERS.update({kind: partial(restored, kind) for kind in _READERS})

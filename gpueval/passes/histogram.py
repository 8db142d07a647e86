"""The passes that count rows by their true and their predicted class."""

import numpy as np

from gpueval.backends.protocol import Backend, Split
from gpueval.columns.column import Rows
from gpueval.passes.agreement import TOLERANCE, Results, compare
from gpueval.passes.declaration import Arguments, PartResults, declare
from gpueval.passes.probe_data import ProbeData, with_bad_rows


def _probe_histogram(both: Backend, data: ProbeData) -> None:
    few, many = data.classes(), data.classes(40)
    # Shared memory holds 32 copies of the first two, fewer of the third, and none of the fourth.
    for rows, low, classes, dense in ((few, -1, 4, True), (few, 0, 3, False), (many, 0, 40, True)):
        histogram(both, rows, low, classes, dense)
    histogram(both, many, 0, 120, True)
    for rows in (many, *data.spoilt(few, 0.5)):
        histogram(both, rows, 0, 3, True)


def _compare_counts(results: Results[np.ndarray | None]) -> np.ndarray | None:
    """Atomics add weighted counts one row at a time, so their rounding can grow with the rows."""
    compare(results.name, results.cpu, results.cuda, max(TOLERANCE, len(results.arguments[0]) * 2.0**-53))
    return results.cpu


def _add_counts(results: PartResults[np.ndarray | None], _arguments: Arguments) -> np.ndarray | None:
    total = None
    for _, counts in results:
        if counts is None:
            return None
        with np.errstate(over="ignore"):
            total = counts.copy() if total is None else np.add(total, counts, out=total)
    return total


@declare(_probe_histogram, compare=_compare_counts, in_parts=_add_counts)
def histogram(rows: Rows, low: int, classes: int, dense: bool) -> np.ndarray | None:
    """Count the labels from `low` on, as a matrix if `dense` and otherwise as `ClassCounts.margins`.

    The result is None if a row has another label or is unusable.
    """


def _probe_split(both: Backend, data: ProbeData) -> None:
    split(both, rows := data.scored(), 1, data.key_of_one)
    with_bad_rows(data.spoilt(rows, 0.5), lambda bad: split(both, bad, 1, data.key_of_one))


@declare(_probe_split)
def split(rows: Rows, positive: int, last_flagged_key: int) -> Split:
    """Return the four counts when the scores up to a key (see `backends.keys`) are predicted positive."""

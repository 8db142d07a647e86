"""The passes that find the labels of a column, and that renumber them."""

import numpy as np

from gpueval.backends.protocol import NO_ROW, Backend, Encoded
from gpueval.columns.column import Column
from gpueval.passes.declaration import Arguments, PartResults, declare
from gpueval.passes.probe_data import ProbeData, typed, with_bad_rows


def _probe_distinct(both: Backend, data: ProbeData) -> None:
    few, many = (typed(data.draw(np.arange(-100, high), 0), data.truth) for high in (100, 1400))
    # The many outgrow the first hash table, and the limit of 50 makes every thread give up.
    for column, limit in ((few, 1000), (many, 2000), (many, 50)):
        distinct(both, column, data.keep(), limit)
    if data.truth.kind == "f":
        for value in (np.nan, 0.5):
            distinct(both, data.with_cell(few, value), data.keep(), 1000)


def _united_labels(results: PartResults[np.ndarray | None], arguments: Arguments) -> np.ndarray | None:
    _, _, limit = arguments
    labels = np.empty(0, np.int64)
    for _, of_part in results:
        if of_part is None or len(labels := np.union1d(labels, of_part)) > limit:
            return None
    return labels


@declare(_probe_distinct, in_parts=_united_labels)
def distinct(column: Column, keep: Column | None, limit: int) -> np.ndarray | None:
    """Return the sorted labels, or None if there are more than `limit` or a value is no label."""


def _probe_encode(both: Backend, data: ProbeData) -> None:
    column, labels = data.labels(data.truth), np.array([-5, 0, 1])
    for dtype in (np.uint8, np.int32, np.float64):
        encode(both, column, data.keep(), labels, np.array([2, 1, 3], dtype))
    spoilt = [data.with_cell(column, 0.5)] if data.truth.kind == "f" else []
    with_bad_rows(spoilt, lambda bad: encode(both, bad, data.keep(), labels, np.array([2, 1, 3], np.uint8)))


def _first_unknown_label(results: PartResults[Encoded], _arguments: Arguments) -> Encoded:
    found = (Encoded(codes, min(start + row, NO_ROW)) for start, (codes, row) in results)
    return min(found, key=lambda encoded: encoded[1])


@declare(_probe_encode, in_parts=_first_unknown_label)
def encode(column: Column, keep: Column | None, labels: np.ndarray, codes: np.ndarray) -> Encoded:
    """Replace `labels[i]` (sorted) with `codes[i]` (uint8, int32 or float64), and any other label with 0."""

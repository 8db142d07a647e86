"""A model's tallies as one `Sums` whose arrays end in an axis of places, which can be added in any order."""

from typing import Any

import numpy as np

from gpueval.formulas.sums import Sums
from gpueval.tallies.class_counts import ClassCounts
from gpueval.tallies.confusion import Confusion
from gpueval.tallies.tally import Origin, Tally

COUNTS = "tp", "fp", "fn"  # each is [class][place]


def sums_of(tallies: list[Any], is_binary: bool) -> Sums:
    """Of a tally of all rows, and then of any by segment."""
    whole, *by_segment = (
        _counts(own, is_binary) if isinstance(own, Confusion) else own._sums for own in tallies
    )
    return whole.mapped(
        lambda first, *rest: np.concatenate([np.array(first, float)[..., None], *rest], -1), *by_segment
    )


def _counts(tally: Confusion, is_binary: bool) -> Sums:
    if not is_binary:
        return Sums(zip(COUNTS, (margin.T for margin in tally._cells.margins)))
    tp, fp, fn, tn = tally._of_positive(tally._per_class)
    return Sums(zip(COUNTS, np.array([[tn, tp], [fn, fp], [fp, fn]])))


def added(ours: Sums, theirs: Sums, at: np.ndarray, places: int) -> Sums:
    """Their places go to `at` among ours."""

    def widened(values: np.ndarray) -> np.ndarray:
        return np.concatenate([values, np.zeros((*values.shape[:-1], places - values.shape[-1]))], -1)

    def put(own: np.ndarray, values: np.ndarray) -> np.ndarray:
        values[..., at] = own
        return values

    total = (ours or theirs.mapped(lambda values: values[..., :0])).mapped(widened)
    return total.mapped(lambda values: values[..., at]).joined(theirs).mapped(put, total) if theirs else total


def tally_of(kind: type, sums: Sums, labels: list[Any], pos_label: Any, origin: Origin) -> Tally:
    """With a value per place. For two classes, `labels` has the negative one first."""
    if kind is Confusion:
        return Confusion(
            ClassCounts(np.array([sums[name].T for name in COUNTS]), None), labels, pos_label, origin
        )
    tally: Tally = kind(sums, origin)
    return tally

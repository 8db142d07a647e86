"""Keeps a model's tallies as one `Sums`, which can be added in any order.

The last axis of each array is the place: all rows, and then each segment. In a multilabel task, the axis
before it is the label.
"""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from gpueval.formulas.sums import WEIGHT, Sums
from gpueval.tallies.calibration import Calibration
from gpueval.tallies.class_counts import ClassCounts, two_class_margins
from gpueval.tallies.class_ranks import ClassRanks
from gpueval.tallies.confusion import Confusion
from gpueval.tallies.errors import Errors
from gpueval.tallies.multilabel import MeanOverLabels, MultilabelConfusion
from gpueval.tallies.tally import Origin, Tally
from gpueval.type_names import Label, LabelLike, Values

COUNTS = "tp", "fp", "fn"  # the sums of a `Confusion`; each is [class][place]


class Addend(NamedTuple):
    """The sums of some rows, and the place among all segments that each of their places has."""

    sums: Sums
    places: np.ndarray


def sums_of(tallies: Sequence[Tally], is_binary: bool) -> Sums:
    """Return the sums by place, from the tally of all rows and any tally by segment."""

    def by_place(of_all_rows: Values, *by_segment: np.ndarray) -> np.ndarray:
        return np.concatenate([np.array(of_all_rows, float)[..., None], *by_segment], -1)

    first, *rest = (_sums_of_tally(tally, is_binary) for tally in tallies)
    return first.mapped(by_place, *rest)


def _sums_of_tally(tally: Tally, is_binary: bool) -> Sums:
    if isinstance(tally, MultilabelConfusion | MeanOverLabels):
        return tally.by_label.mapped(np.transpose)
    if isinstance(tally, Errors | Calibration | ClassRanks):
        return tally._sums
    assert isinstance(tally, Confusion)  # a model with a sweep keeps its rows
    if not is_binary:
        return Sums(zip(COUNTS, (margin.T for margin in tally._cells.margins)))
    return binary_counts(*tally._of_positive(tally._per_class))


def binary_counts(tp: Values, fp: Values, fn: Values, tn: Values) -> Sums:
    """Return the counts by class, with the negative class first."""
    return Sums(zip(COUNTS, two_class_margins(tp, fp, fn, tn)))


def weights_by_place(sums: Sums, is_multilabel: bool) -> np.ndarray:
    """Return the total weight of the rows. Each label of a multilabel task has counted all of them."""
    if is_multilabel:
        names = [WEIGHT.name] if WEIGHT.name in sums else [*COUNTS, "tn"]
        return np.sum([sums[name][0] for name in names], axis=0)
    return sums.weight if WEIGHT.name in sums else (sums["tp"] + sums["fn"]).sum(axis=0)


def added(ours: Sums, addends: Sequence[Addend], place_count: int) -> Sums:
    """Return `ours`, padded to `place_count` places, with each addend added at its places."""

    def padded(values: np.ndarray) -> np.ndarray:
        return np.concatenate([values, np.zeros((*values.shape[:-1], place_count - values.shape[-1]))], -1)

    def with_addend(total: Sums, addend: Addend) -> Sums:
        def put_back(at_its_places: np.ndarray, at_all_places: np.ndarray) -> np.ndarray:
            at_all_places[..., addend.places] = at_its_places
            return at_all_places

        joined = total.mapped(lambda values: values[..., addend.places]).joined(addend.sums)
        return joined.mapped(put_back, total)

    if not ours and addends:  # start from the same sums as theirs, with no places
        ours = addends[0].sums.mapped(lambda values: values[..., :0])
    return reduce(with_addend, addends, ours.mapped(padded))


def tally_of(
    tally_type: type, sums: Sums, labels: Sequence[Label | None], pos_label: LabelLike | None, origin: Origin
) -> Tally:
    """Return a tally with a value per place. In a binary task, `labels` has the negative class first."""
    if tally_type is Confusion:
        counts = ClassCounts(np.array([sums[name].T for name in COUNTS]), None)
        return Confusion(counts, labels, pos_label, origin)
    tally: Tally = tally_type(sums, origin)
    return tally

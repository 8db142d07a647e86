"""A model's tallies as arrays of one shape, [field][place], so that places can be added in any order."""

from typing import Any

import numpy as np

from gpueval.tallies.cells import Cells
from gpueval.tallies.histogram import Confusion
from gpueval.tallies.probabilities import DEFAULT_BINS, Bins, Calibration, LossSums
from gpueval.tallies.residuals import Errors, Moments, ResidualSums
from gpueval.tallies.tally import Origin, Tally

Sums = dict[str, np.ndarray]  # by the name of the tally's class


def fields_of(tally: Tally, is_binary: bool) -> np.ndarray:
    """Of a tally of all rows, or of one by segment."""
    fields: list[Any]
    if isinstance(tally, Errors):
        fields = _listed(tally._sums)
    elif isinstance(tally, Calibration):
        fields = [
            *tally._sums,
            *([*tally._bins.positives.T, *tally._bins.probability.T] if tally._bins else []),
        ]
    elif is_binary:
        assert isinstance(tally, Confusion)
        tp, fp, fn, tn = tally._of_positive(tally._per_class)
        fields = [tn, tp, fn, fp, fp, fn]
    else:
        assert isinstance(tally, Confusion)
        fields = [of_class for margin in tally._cells.margins for of_class in margin.T]
    return np.array(fields, float).reshape(len(fields), -1)


def field_count(kind: str, width: int) -> int:
    """How many fields `fields_of` gives for a model with that many columns."""
    if kind == "Errors":
        return len(ResidualSums._fields) + 2 * (len(Moments._fields) - 1)
    if kind == "Calibration":
        return len(LossSums._fields) + 2 * DEFAULT_BINS * (width == 1)
    return 3 * max(width, 2)


def _listed(sums: ResidualSums) -> list[Any]:
    return [*sums[:-2], *sums.truth, *sums.error]


def _residuals(fields: np.ndarray) -> ResidualSums:
    return ResidualSums._make([*fields[:-6], Moments(*fields[-6:-3]), Moments(*fields[-3:])])


def widened(fields: np.ndarray, places: int) -> np.ndarray:
    return np.pad(fields, [(0, 0), (0, places - fields.shape[1])])


def added(ours: Sums, theirs: Sums, at: np.ndarray, places: int) -> Sums:
    """Their places go to `at` among ours."""
    total = {kind: widened(fields, places) for kind, fields in ours.items()}
    for kind, fields in theirs.items():
        own = total.setdefault(kind, np.zeros((len(fields), places)))
        with np.errstate(over="ignore", invalid="ignore"):
            own[:, at] = (
                _listed(_residuals(own[:, at]).joined(_residuals(fields)))
                if kind == "Errors"
                else own[:, at] + fields
            )
    return total


def tally_of(kind: str, fields: np.ndarray, labels: list[Any], pos_label: Any, origin: Origin) -> Tally:
    """With a value per place. For two classes, `labels` has the negative one first."""
    if kind == "Errors":
        return Errors(_residuals(fields), origin)
    if kind == "Calibration":
        bins = (
            Bins(np.empty(0), *fields[3:].reshape(2, DEFAULT_BINS, -1).swapaxes(1, 2))
            if len(fields) > 3
            else None
        )
        return Calibration(LossSums(*fields[:3]), bins, None, origin)
    margins = fields.reshape(3, len(labels), -1).swapaxes(1, 2)
    return Confusion(Cells(margins, None), labels, pos_label, origin)

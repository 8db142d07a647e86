"""Opens what earlier releases saved: files of format version 1, and pickles that name private classes.

Importing this module puts those names back where `pickle` looks for them.
"""

from collections import namedtuple
from typing import Any

import numpy as np

from gpueval.archive import State
from gpueval.tallies import residuals
from gpueval.tallies.probabilities import GAPS, Calibration, LossSums
from gpueval.tallies.sums import Moments, Sums

_ERROR_TOTALS = ["weight", "absolute", "squared", "absolute_relative", "squared_relative"]
_ERROR_TOTALS += ["absolute_truth", "zero_truths"]
ResidualSums = namedtuple("ResidualSums", [*_ERROR_TOTALS, "largest", "truth", "error"])  # type: ignore[misc]


def migrated(kind: str, version: int, state: State) -> State:
    """Return a saved state as the current version has it. Version 1 knew sums by their positions."""
    if version > 1:
        return state
    if kind == "Errors":
        return state | {"sums": _error_sums(state), "metrics": []}
    if kind == "Calibration":
        return state | {"sums": {name: state[name] for name in LossSums._fields}}
    if kind == "Accumulator" and "models" in state:
        return state | {
            "models": [model | {"sums": _sums_by_place(model["sums"])} for model in state["models"]]
        }
    return state


def _error_sums(fields: State) -> State:
    moments = {
        name: dict(zip(Moments._fields, map(fields[name].get, Moments._fields)))
        for name in ("truth", "error")
    }
    return (
        {name: fields[name] for name in _ERROR_TOTALS} | {"largest": {"largest": fields["largest"]}} | moments
    )


def _sums_by_place(tables: dict[str, np.ndarray]) -> State:
    """Each table has a row per field and a column per place."""
    sums: State = {}
    if (table := tables.get("Errors")) is not None:
        fields: State = dict(zip([*_ERROR_TOTALS, "largest"], table[:-6], strict=True))
        truth, error = (dict(zip(Moments._fields, own)) for own in (table[-6:-3], table[-3:]))
        sums |= _error_sums(fields | {"truth": truth, "error": error})
    if (table := tables.get("Calibration")) is not None:
        sums |= zip(LossSums._fields, table[:3], strict=True)
        if len(table) > 3:
            positives, probability = np.split(table[3:], 2)
            sums |= zip(GAPS, probability - positives, strict=True)
    if (table := tables.get("Confusion")) is not None:
        sums |= zip(("tp", "fp", "fn"), np.split(table, 3))
    return sums


def _set_errors(tally: Any, attributes: State) -> None:
    old = attributes["_sums"]
    fields = old._asdict() | {"truth": old.truth._asdict(), "error": old.error._asdict()}
    tally.__init__(Sums.of_state(_error_sums(fields)), attributes["_origin"])


def _set_calibration(tally: Any, attributes: State) -> None:
    vars(tally).update(attributes, _sums=Sums(attributes["_sums"]._asdict()))


# Today's tallies pickle through the saved format, so only an old pickle sets attributes.
vars(residuals).update(ResidualSums=ResidualSums, Moments=Moments)
residuals.Errors.__setstate__ = _set_errors  # type: ignore[attr-defined]
Calibration.__setstate__ = _set_calibration  # type: ignore[attr-defined]

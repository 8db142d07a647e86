"""Opens what earlier releases saved: files of format versions 1 and 2, and pickles that name private classes.

Importing this module puts those names back where `pickle` looks for them.
"""

import sys
from collections import namedtuple
from functools import partial
from pkgutil import resolve_name
from types import ModuleType

import numpy as np

from gpueval.archive import State
from gpueval.backends import protocol
from gpueval.formulas.sums import Moments, Sums
from gpueval.tallies import ranking
from gpueval.tallies.calibration import Calibration
from gpueval.tallies.calibration_terms import GAPS
from gpueval.tallies.errors import Errors

# The names in old pickles, by their old module, with their present location. Other names have not moved.
_MOVED = {
    "backends.protocol": {"Others": "backends.protocol:OtherLabels"},
    "evaluation.comparison": {"Comparison": "reports.comparison:Comparison"},
    "evaluation.report": {"Report": "reports.report:Report"},
    "evaluation.scoreboard": {
        "Intervals": "reports.scoreboard:Intervals",
        "Scoreboard": "reports.scoreboard:Scoreboard",
        "Series": "reports.scoreboard:MetricSeries",
    },
    "evaluation.sketches": {"Sketch": "reports.plot_data:PlotData"},
    "inputs.number_types": {"_type_named": "columns.number_types:_type_named"},
    "tallies.cells": {"Cells": "tallies.class_counts:ClassCounts"},
    "tallies.class_formulas": {"Counts": "formulas.count_ratios:Counts"},
    "tallies.histogram": {"Confusion": "tallies.confusion:Confusion"},
    "tallies.outlines": {"Outlines": "plots.curves:ThinnedCurves"},
    "tallies.probabilities": {
        "Bins": "tallies.calibration:Bins",
        "Calibration": "tallies.calibration:Calibration",
        "CalibrationCurve": "tallies.calibration:CalibrationCurve",
        "LossSums": "legacy:LossSums",
    },
    "tallies.ranking": {
        name: f"tallies.sweep:{name}"
        for name in ("Sweep", "RocCurve", "PrecisionRecallCurve", "GainCurve", "GainsTable")
    },
    "tallies.residuals": {
        "Errors": "tallies.errors:Errors",
        "Moments": "formulas.sums:Moments",
        "ResidualSums": "legacy:ResidualSums",
    },
    "tallies.search": {"Cutoff": "tallies.cutoff:Cutoff"},
    "verbs.segments": {"Groups": "columns.segment_columns:Groups"},
}

_ADDED_IN_VERSION_3: State = {
    "defer_checks": False,
    "implied_labels": None,
    "updates": 0,
    "refusal": None,
    "notes": [],
    "gaps": None,
}

_ERROR_TOTALS = ["weight", "absolute", "squared", "absolute_relative", "squared_relative"]
_ERROR_TOTALS += ["absolute_truth", "zero_truths"]
ResidualSums = namedtuple("ResidualSums", [*_ERROR_TOTALS, "largest", "truth", "error"])  # type: ignore[misc]
LossSums = namedtuple("LossSums", ["weight", "log_loss", "brier"])


def migrated(kind: str, version: int, state: State) -> State:
    """Return a saved state in the current format. Version 1 stored sums by position rather than by name."""
    if kind == "Accumulator" and version < 3:
        state = _ADDED_IN_VERSION_3 | state
    if kind == "Calibration" and version < 4:
        state = {"edges": None} | state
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


def report_attributes(attributes: State) -> State:
    """Return the attributes of a pickled `Report` under their current names, with any that it lacks."""
    renamed = {"_sketches": "_plot_data", "_own_rows": "_make_plot_data"}
    defaults: State = {"_made_with": (), "_wanted": ()}
    defaults |= dict.fromkeys(["_plot_data", "_make_plot_data", "_by_class"])
    return defaults | {renamed.get(name, name): value for name, value in attributes.items()}


def _error_sums(fields: State) -> State:
    moments = {
        name: dict(zip(Moments._fields, map(fields[name].get, Moments._fields)))
        for name in ("truth", "error")
    }
    return (
        {name: fields[name] for name in _ERROR_TOTALS} | {"largest": {"largest": fields["largest"]}} | moments
    )


def _sums_by_place(tables: dict[str, np.ndarray]) -> State:
    """Name the sums of a version 1 accumulator, whose tables have a row per sum and a column per place."""
    sums: State = {}
    if (table := tables.get("Errors")) is not None:
        fields: State = dict(zip([*_ERROR_TOTALS, "largest"], table[:-6], strict=True))
        truth, error = (dict(zip(Moments._fields, moments)) for moments in (table[-6:-3], table[-3:]))
        sums |= _error_sums(fields | {"truth": truth, "error": error})
    if (table := tables.get("Calibration")) is not None:
        sums |= zip(LossSums._fields, table[:3], strict=True)
        if len(table) > 3:
            positives, probability = np.split(table[3:], 2)
            sums |= zip(GAPS, probability - positives, strict=True)
    if (table := tables.get("Confusion")) is not None:
        sums |= zip(("tp", "fp", "fn"), np.split(table, 3))
    return sums


def _set_errors(tally: Errors, attributes: State) -> None:
    old = attributes["_sums"]
    fields = old._asdict() | {"truth": old.truth._asdict(), "error": old.error._asdict()}
    Errors.__init__(tally, Sums.of_state(_error_sums(fields)), attributes["_origin"])


def _set_calibration(tally: Calibration, attributes: State) -> None:
    vars(tally).update(attributes, _sums=Sums(attributes["_sums"]._asdict()))


def _earlier_class(module: str, name: str) -> object:
    if name not in _MOVED[module]:
        raise AttributeError(f"module 'gpueval.{module}' has no attribute {name!r}")
    return resolve_name(f"gpueval.{_MOVED[module][name]}")


def _restore_names() -> None:
    """Give each old module a `__getattr__`, so that nothing is imported until an old pickle asks for it."""
    for package in ("gpueval.inputs", "gpueval.verbs"):
        sys.modules[package] = ModuleType(package)
    still_there = {"tallies.ranking": ranking, "backends.protocol": protocol}
    for old in _MOVED:
        module = sys.modules[f"gpueval.{old}"] = still_there.get(old) or ModuleType(f"gpueval.{old}")
        vars(module)["__getattr__"] = partial(_earlier_class, old)


_restore_names()
# Tallies pickle through the saved format, so only an old pickle calls `__setstate__`.
Errors.__setstate__ = _set_errors  # type: ignore[attr-defined]
Calibration.__setstate__ = _set_calibration  # type: ignore[attr-defined]

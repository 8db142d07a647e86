"""`gpueval curve`."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from gpueval.cli import output
from gpueval.cli.failures import reported
from gpueval.cli.reading import reading
from gpueval.columns.column import Column
from gpueval.compute.calibration import binned_calibration, checked_bins
from gpueval.compute.scope import Scope
from gpueval.compute.sweep import tally_sweep
from gpueval.evaluation.positive_scores import read_scores
from gpueval.exceptions import InputError
from gpueval.formulas.display import shown_value
from gpueval.io.request import Request
from gpueval.plots.grids import Grid, as_markdown, as_plain
from gpueval.reports import exports
from gpueval.tallies.calibration_terms import DEFAULT_BINS
from gpueval.tallies.confusion_tables import shown_count
from gpueval.tallies.sweep import Sweep
from gpueval.wording import plural

_POINTS_IN_A_TABLE = 50
_CURVES: dict[str, Callable[[Sweep], NamedTuple]] = {
    "roc": Sweep.roc_curve,
    "pr": Sweep.precision_recall_curve,
    "gain": Sweep.gain_curve,
}


class _Curve(NamedTuple):
    fields: dict[str, np.ndarray]
    notes: list[str]


def curve(request: Request) -> None:
    """Print the points of each model's ROC, precision-recall, gain or calibration curve.

    \b
    gpueval curve scores.csv --truth fraud --pred model --kind pr --format csv
    gpueval curve scores.csv --truth fraud --pred model --kind calibration --points 20 --strategy quantile
    """
    with reported():
        _check(request)
        with reading(request) as data:
            arguments = data.arguments()
            arguments["threshold"] = None  # --truth-threshold implies one, which no curve has
            results, rows, notes = read_scores(partial(_curve, request), request.kind in _CURVES, **arguments)
    notes = [
        *([f"{plural(rows, 'row')}."] if _is_for_people(request) else []),
        *data.notes_on_columns(),
        *notes,
    ]
    notes += [f"{name}: {note}" for name, result in results.items() for note in result.notes]
    curves = {name: result.fields for name, result in results.items()}
    names = [name for name, fields in curves.items() for _ in next(iter(fields.values()))]
    columns = {"model": names} | {
        field: [value for fields in curves.values() for value in fields[field].tolist()]
        for field in next(iter(curves.values()))
    }
    if request.format == "csv":
        output.show_csv(exports.to_csv(columns), notes)
    elif request.format == "json":
        output.write(exports.to_json([dict(zip(columns, line)) for line in zip(*columns.values())], notes))
    else:
        lines = [list(map(_cell, columns, line)) for line in zip(*columns.values())]
        grid = Grid(list(columns), lines, 1, notes)
        output.write((as_plain if request.format == "table" else as_markdown)(grid).rstrip())


def _is_for_people(request: Request) -> bool:
    return request.format in ("table", "markdown")


def _check(request: Request) -> None:
    if request.kind == "calibration":
        try:
            checked_bins(DEFAULT_BINS if request.points is None else request.points, request.strategy)
        except InputError as error:
            raise InputError(f"--points gives the bins of calibration, and {error}") from None
    elif request.strategy != "uniform":
        raise InputError("--strategy applies to --kind calibration", option="strategy")
    elif request.points is not None and request.points < 2:
        raise InputError(f"--points must be at least 2, not {request.points}", option="points")


def _curve(request: Request, scope: Scope, scores: Column) -> _Curve:
    if request.kind == "calibration":
        tally = binned_calibration(scope, scores, 1, request.points or DEFAULT_BINS, request.strategy)
        observed, predicted, weight = tally.curve()
        return _Curve({"predicted": predicted, "observed": observed, "weight": weight}, [])
    sweep = tally_sweep(scope, scores, 1)
    *rates, (_, thresholds) = _CURVES[request.kind](sweep)._asdict().items()
    fields = {"threshold": thresholds} | dict(rates)
    most = request.points or (_POINTS_IN_A_TABLE if _is_for_people(request) else len(thresholds))
    if len(thresholds) <= most:
        return _Curve(fields, [])
    kept = _spread_points(sweep, len(thresholds), most)
    note = f"{len(kept):,} of the curve's {len(thresholds):,} points are given; --points sets the number."
    return _Curve({field: values[kept] for field, values in fields.items()}, [note])


def _spread_points(sweep: Sweep, points: int, most: int) -> np.ndarray:
    """Return the positions of both ends, and of points at even distances along the ROC curve."""
    progress = sum(counts / (counts[-1] or 1) for counts in (sweep.tp, sweep.fp))
    progress = np.r_[np.zeros(points - len(sweep.tp)), progress]  # some curves begin with no row flagged
    inner = np.searchsorted(progress, np.linspace(progress[0], progress[-1], most)[1:-1])
    return np.unique(np.r_[0, inner, points - 1])


def _cell(field: str, value: str | float) -> str:
    if isinstance(value, str) or field == "threshold":
        return str(value)  # in full, so that it flags the same rows when it is typed in
    return shown_count(value) if field == "weight" else shown_value(None, value)

"""What a page draws of each model, beyond its values."""

from collections.abc import Callable
from contextlib import suppress

from gpueval.compute.confusion import count_codes
from gpueval.evaluation.ground_truth import GroundTruth
from gpueval.evaluation.inputs import Inputs
from gpueval.evaluation.models import Model, ScoreModel
from gpueval.evaluation.prediction_kinds import model_of
from gpueval.exceptions import InputError
from gpueval.formulas.count_ratios import Counts
from gpueval.progress import tracked
from gpueval.reports.plot_data import MOST_MODELS, PlotData
from gpueval.tallies.calibration import Calibration
from gpueval.tallies.confusion import Confusion
from gpueval.tallies.sweep import Sweep
from gpueval.tallies.thinned_curves import THRESHOLD_METRICS, thinned_curves_of

_MOST_CLASSES = 100
_COLUMNS = 800  # twice a plot's width in pixels


def plot_data_of_copy(call: Inputs, standings: Callable[[], list[str]]) -> dict[str, PlotData]:
    """Evaluate a small call's own copy of its rows, once a page is asked for."""
    attempts = call.attempts()
    while True:
        with attempts as scope:
            return plot_data_of(call, standings(), call.ground_truth(scope))


def plot_data_of(call: Inputs, standings: list[str], ground_truth: GroundTruth) -> dict[str, PlotData]:
    """Of the models that lead the standings, in the order of the call."""
    if (
        ground_truth.problem.task == "regression"
        or ground_truth.scope.weightless
        or not ground_truth.scope.origin.rows
    ):
        return {}
    whole = GroundTruth(ground_truth.scope, ground_truth.problem, None, numbered=False)
    models = tracked(
        [(name, column) for name, column in call.models.items() if name in standings[:MOST_MODELS]]
    )
    return {name: _sketch(whole, model_of(whole, column, call.question.threshold)) for name, column in models}


def _sketch(ground_truth: GroundTruth, model: Model) -> PlotData:
    outlines = calibration = confusion = None
    if isinstance(model, ScoreModel):
        sweep, best = model.tally(Sweep), None
        assert isinstance(sweep, Sweep)
        with suppress(InputError):  # F1 is undefined at every threshold
            best = "f1", sweep.best("f1")
        names = ["roc", "precision_recall", "gains", *THRESHOLD_METRICS]
        outlines = thinned_curves_of(sweep, names, _COLUMNS, Counts(0, 0, 0, 0), best)
        calibration = None if model.obstacle(Calibration) else model.tally(Calibration)
    if not model.obstacle(Confusion) and len(labels := model.classified.labels) <= _MOST_CLASSES:
        rows = ground_truth.scope.rows(model.classified.predicted, model.classified.truth)
        cells = count_codes(ground_truth.scope, rows, len(labels), dense=True)
        confusion = Confusion(cells, labels, model.classified.pos_label, ground_truth.scope.origin)
    return PlotData(outlines, calibration, confusion)  # type: ignore[arg-type]

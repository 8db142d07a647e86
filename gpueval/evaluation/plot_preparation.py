"""Computes the curves and confusion matrices that a report's HTML page draws."""

from contextlib import suppress

from gpueval.evaluation.confusions import whole_confusion
from gpueval.evaluation.ground_truth import GroundTruth
from gpueval.evaluation.inputs import Inputs
from gpueval.evaluation.models.model import Model
from gpueval.evaluation.models.score_model import LogitModel, ScoreModel
from gpueval.evaluation.prediction_kinds import model_of
from gpueval.evaluation.thresholds import SegmentThresholds
from gpueval.exceptions import InputError
from gpueval.formulas.count_ratios import Counts
from gpueval.progress import tracked
from gpueval.reports.plot_data import MOST_MODELS, PlotData
from gpueval.reports.scoreboard import Scoreboard
from gpueval.tallies.calibration import Calibration
from gpueval.tallies.confusion import Confusion
from gpueval.tallies.sweep import Sweep
from gpueval.tallies.thinned_curves import THRESHOLD_METRICS, ThinnedCurves, thinned_curves_of

_MOST_CLASSES = 100
_CURVE_COLUMNS = 800  # twice a plot's width in pixels


def plot_data_of_copy(inputs: Inputs, board: Scoreboard) -> dict[str, PlotData]:
    """Return the plot data of a small call from its copy of the rows, once a page is asked for."""
    attempts = inputs.attempts()
    while True:
        with attempts as scope:
            return plot_data_of(inputs.ground_truth(scope), inputs, board.standings())


def plot_data_of(ground_truth: GroundTruth, inputs: Inputs, standings: list[str]) -> dict[str, PlotData]:
    """Return the plot data of the models that lead the standings, in the order in which they were given."""
    scope = ground_truth.scope
    if ground_truth.task in ("regression", "multilabel") or scope.weightless or not scope.origin.rows:
        return {}
    all_rows = ground_truth.without_segments()
    leaders = [name for name in inputs.models if name in standings[:MOST_MODELS]]

    def of_model(name: str) -> PlotData:
        options = inputs.options.for_model(name)
        rows = ground_truth if isinstance(options.threshold, SegmentThresholds) else all_rows
        return _plot_data_of_model(all_rows, model_of(rows, inputs.models[name], options))

    return {name: of_model(name) for name in tracked(leaders)}


def _plot_data_of_model(ground_truth: GroundTruth, model: Model) -> PlotData:
    curves = calibration = confusion = None
    if isinstance(model, ScoreModel):
        scores = (
            ScoreModel(ground_truth, model.as_probabilities(), None)
            if isinstance(model, LogitModel)
            else model
        )
        curves = _curves(scores.sweep())
        if not scores.why_unavailable(Calibration):
            calibration = scores.calibration()
    if not model.why_unavailable(Confusion) and len(model.classified.labels) <= _MOST_CLASSES:
        confusion = whole_confusion(ground_truth, model)
    return PlotData(curves, calibration, confusion)


def _curves(sweep: Sweep) -> ThinnedCurves:
    best = None
    with suppress(InputError):  # F1 is undefined at every threshold
        best = "f1", sweep.best("f1")
    names = ["roc", "precision_recall", "gains", *THRESHOLD_METRICS]
    return thinned_curves_of(sweep, names, _CURVE_COLUMNS, Counts(0, 0, 0, 0), best)

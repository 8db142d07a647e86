"""What a page draws of each model, beyond its values."""

from contextlib import suppress
from typing import NamedTuple

from gpueval.evaluation.calls import Call
from gpueval.evaluation.kinds import model_of
from gpueval.evaluation.models import Model, ScoreModel
from gpueval.evaluation.setting import Setting
from gpueval.exceptions import InputError
from gpueval.progress import tracked
from gpueval.tallies.class_formulas import Counts
from gpueval.tallies.histogram import Confusion
from gpueval.tallies.outlines import THRESHOLD_METRICS, Outlines, outlines_of
from gpueval.tallies.probabilities import Calibration
from gpueval.tallies.ranking import Sweep
from gpueval.verbs.histogram import count_codes

MOST_MODELS = 8  # more curves on one plot could not be told apart
_MOST_CLASSES = 100
_COLUMNS = 800  # twice a plot's width in pixels


class Sketch(NamedTuple):
    outlines: Outlines | None
    calibration: Calibration | None
    confusion: Confusion | None


def sketches_of(call: Call, standings: list[str], setting: Setting) -> dict[str, Sketch]:
    """Of the models that lead the standings, in the order of the call."""
    if setting.problem.task == "regression" or setting.scope.weightless or not setting.scope.origin.rows:
        return {}
    whole = Setting(setting.scope, setting.problem, None, numbered=False)
    models = tracked(
        [(name, column) for name, column in call.models.items() if name in standings[:MOST_MODELS]]
    )
    return {name: _sketch(whole, model_of(whole, column, call.question.threshold)) for name, column in models}


def _sketch(setting: Setting, model: Model) -> Sketch:
    outlines = calibration = confusion = None
    if isinstance(model, ScoreModel):
        sweep, best = model.tally(Sweep), None
        assert isinstance(sweep, Sweep)
        with suppress(InputError):  # F1 is undefined at every threshold
            best = "f1", sweep.best("f1")
        names = ["roc", "precision_recall", "gains", *THRESHOLD_METRICS]
        outlines = outlines_of(sweep, names, _COLUMNS, Counts(0, 0, 0, 0), best)
        calibration = None if model.obstacle(Calibration) else model.tally(Calibration)
    if not model.obstacle(Confusion) and len(labels := model.classified.labels) <= _MOST_CLASSES:
        rows = setting.scope.rows(model.classified.predicted, model.classified.truth)
        cells = count_codes(setting.scope, rows, len(labels), dense=True)
        confusion = Confusion(cells, labels, model.classified.pos_label, setting.scope.origin)
    return Sketch(outlines, calibration, confusion)  # type: ignore[arg-type]

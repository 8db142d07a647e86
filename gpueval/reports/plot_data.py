"""The curves and matrices that the HTML page draws for each model."""

from typing import NamedTuple

from gpueval.tallies.calibration import Calibration
from gpueval.tallies.confusion import Confusion
from gpueval.tallies.thinned_curves import ThinnedCurves

MOST_MODELS = 8  # more curves on one plot could not be told apart


class PlotData(NamedTuple):
    """The plots of one model. A field is None if the model's predictions do not give that plot."""

    curves: ThinnedCurves | None
    calibration: Calibration | None
    confusion: Confusion | None

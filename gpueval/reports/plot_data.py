"""What the HTML page draws of each model, beyond its values."""

from typing import NamedTuple

from gpueval.tallies.calibration import Calibration
from gpueval.tallies.confusion import Confusion
from gpueval.tallies.thinned_curves import ThinnedCurves

MOST_MODELS = 8  # more curves on one plot could not be told apart


class PlotData(NamedTuple):
    outlines: ThinnedCurves | None
    calibration: Calibration | None
    confusion: Confusion | None

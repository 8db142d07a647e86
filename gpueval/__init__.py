"""Exact model evaluation for millions to billions of predictions, on CUDA or the CPU."""

from gpueval import metrics
from gpueval.compute.best_threshold import best_threshold
from gpueval.compute.calibration import calibration
from gpueval.compute.confusion import confusion
from gpueval.compute.errors import errors
from gpueval.compute.sweep import sweep
from gpueval.evaluation.accumulation.accumulator import Accumulator
from gpueval.evaluation.best_thresholds import best_thresholds
from gpueval.evaluation.compare import compare
from gpueval.evaluation.evaluate import evaluate
from gpueval.exceptions import BackendMismatch, BackendUnavailable, InputError, UndefinedMetricWarning
from gpueval.io.load import load
from gpueval.reports.comparison import Comparison
from gpueval.reports.cutoffs import Cutoffs
from gpueval.reports.report import Report
from gpueval.settings import config
from gpueval.tallies.calibration import Calibration
from gpueval.tallies.confusion import Confusion
from gpueval.tallies.cutoff import Cutoff
from gpueval.tallies.errors import Errors
from gpueval.tallies.own_metrics import count_metric, row_metric
from gpueval.tallies.sweep import Sweep
from gpueval.version import VERSION

__version__ = VERSION

__all__ = [
    "Accumulator",
    "BackendMismatch",
    "BackendUnavailable",
    "Calibration",
    "Comparison",
    "Confusion",
    "Cutoff",
    "Cutoffs",
    "Errors",
    "InputError",
    "Report",
    "Sweep",
    "UndefinedMetricWarning",
    "best_threshold",
    "best_thresholds",
    "calibration",
    "compare",
    "config",
    "confusion",
    "count_metric",
    "errors",
    "evaluate",
    "load",
    "metrics",
    "row_metric",
    "sweep",
]

"""Exact model evaluation for millions to billions of predictions, on CUDA or the CPU."""

from gpueval import metrics
from gpueval.evaluation.accumulation.accumulator import Accumulator
from gpueval.evaluation.comparing import compare
from gpueval.evaluation.comparison import Comparison
from gpueval.evaluation.evaluating import evaluate
from gpueval.evaluation.report import Report
from gpueval.evaluation.saved import load
from gpueval.exceptions import BackendMismatch, BackendUnavailable, InputError, UndefinedMetricWarning
from gpueval.settings import config
from gpueval.tallies.histogram import Confusion
from gpueval.tallies.own_metrics import count_metric, row_metric
from gpueval.tallies.probabilities import Calibration
from gpueval.tallies.ranking import Sweep
from gpueval.tallies.residuals import Errors
from gpueval.tallies.search import Cutoff
from gpueval.verbs.histogram import confusion
from gpueval.verbs.probabilities import calibration
from gpueval.verbs.ranking import sweep
from gpueval.verbs.residuals import errors
from gpueval.verbs.thresholds import best_threshold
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
    "Errors",
    "InputError",
    "Report",
    "Sweep",
    "UndefinedMetricWarning",
    "best_threshold",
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

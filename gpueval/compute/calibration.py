"""`calibration`: probabilities in, `Calibration` out."""

import math
from numbers import Integral
from typing import Any

from gpueval import passes
from gpueval.backends.protocol import NO_ROW, BadRows, Binned
from gpueval.columns.arrays import as_column
from gpueval.columns.column import Column
from gpueval.compute.attempts import Attempts
from gpueval.compute.bad_rows import require_finite_total
from gpueval.compute.labels import against_positive
from gpueval.compute.scope import Scope
from gpueval.exceptions import InputError
from gpueval.formulas.sums import Sums
from gpueval.tallies.calibration import DEFAULT_BINS, FLOAT32_EPSILON, Calibration, clip_of

MOST_BINS = 1000


def calibration(
    y_true: Any,
    y_proba: Any,
    *,
    pos_label: Any = None,
    bins: int = DEFAULT_BINS,
    sample_weight: Any = None,
    missing: str = "raise",
    backend: str | None = None,
) -> Calibration:
    """Log loss, Brier score and the reliability diagram of the positive class's probabilities.

    >>> k = calibration([0, 0, 1, 1], [0.25, 0.75, 0.75, 0.75], bins=2)
    >>> k.brier, k.ece, k.curve().predicted.tolist()
    (0.1875, 0.125, [0.25, 0.75])
    """
    if not isinstance(bins, Integral) or not 1 <= bins <= MOST_BINS:
        raise InputError(f"bins must be a whole number from 1 to {MOST_BINS:,}, not {bins!r}")
    truth, probabilities = as_column(y_true, "y_true"), as_column(y_proba, "y_proba")

    attempts = Attempts("calibration", truth, [probabilities], sample_weight, missing, backend)
    while True:
        with attempts as scope:
            return tally_calibration(scope, probabilities, pos_label, int(bins))


def tally_calibration(
    scope: Scope, probabilities: Column, pos_label: Any, bins: int, clip: float | None = None
) -> Calibration:
    rows = scope.rows(probabilities.require_numbers())

    def count(positive: int) -> Binned:
        try:
            return passes.bin_probabilities(
                scope.backend, rows, positive, bins, clip or clip_of(probabilities.type)
            )
        except BadRows:
            require_probabilities(scope, rows.prediction)
            raise

    binned, classes = against_positive(scope, pos_label, count, lambda it: it.bins.positives.any())
    require_finite_total(binned.sums.weight)
    return Calibration(Sums(binned.sums._asdict()), scope.origin, binned.bins, classes)


def sum_tolerance(probabilities: Column) -> float:
    """How far from 1 a row may sum unremarked. Values of float64 were often computed in float32."""
    return math.sqrt(max(probabilities.type.epsilon, FLOAT32_EPSILON))


def first_non_probability(scope: Scope, values: Column) -> int | None:
    row = passes.find_bad_rows(scope.backend, values, scope.keep, 0.0, 1.0).outside
    return None if row == NO_ROW else row


def require_probabilities(scope: Scope, values: Column) -> None:
    if (row := first_non_probability(scope, values)) is not None:
        raise InputError(f"{values.name} must hold probabilities, but row {row} is outside [0, 1]")

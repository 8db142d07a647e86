"""`calibration`, which scores predicted probabilities, and the checks that values are probabilities."""

import math
from numbers import Integral

from gpueval import passes
from gpueval.backends.protocol import NO_ROW, BadRows
from gpueval.columns.arrays import as_column
from gpueval.columns.column import Column
from gpueval.columns.number_types import NumberType
from gpueval.compute.attempts import Attempts
from gpueval.compute.bad_rows import require_finite_total
from gpueval.compute.labels import PositiveClass
from gpueval.compute.scope import Scope
from gpueval.exceptions import InputError
from gpueval.formulas.sums import Sums
from gpueval.tallies.calibration import DEFAULT_BINS, FLOAT32_EPSILON, Calibration, clip_of
from gpueval.type_names import ArrayLike, LabelLike
from gpueval.wording import Row

MOST_BINS = 1000


def calibration(
    y_true: ArrayLike,
    y_proba: ArrayLike,
    *,
    pos_label: LabelLike | None = None,
    bins: int = DEFAULT_BINS,
    sample_weight: ArrayLike | None = None,
    missing: str = "raise",
    backend: str | None = None,
) -> Calibration:
    """Measure how well the predicted probabilities of the positive class match what happened.

    Args:
        y_true: The true labels, of at most two classes.
        y_proba: Each row's probability of the positive class, from 0 to 1.
        pos_label: The positive class. It is 1 by default for the labels {0, 1} and {-1, 1}, and True for
            booleans. Other labels need it.
        bins: The number of equally wide bins for `ece` and `curve`, from 1 to 1,000. A bin includes its upper
            edge.
        sample_weight: A weight of at least 0 for each row. A row of weight zero adds nothing.
        missing: "raise" refuses a row that has a NaN, null or masked value, and "drop" leaves it out.
        backend: "auto", "cpu", "cuda", or "both" to run on each and compare. None takes the setting of
            `config`, then the variable GPUEVAL_BACKEND, then "auto".

    Returns:
        A `Calibration`, which has `log_loss`, `brier`, `ece` and the reliability diagram, `curve()`.

    >>> binned = calibration([0, 0, 1, 1], [0.25, 0.75, 0.75, 0.75], bins=2)
    >>> binned.brier, binned.ece, binned.curve().predicted.tolist()
    (0.1875, 0.125, [0.25, 0.75])
    """
    if not isinstance(bins, Integral) or not 1 <= bins <= MOST_BINS:
        raise InputError(f"bins must be a whole number from 1 to {MOST_BINS:,}, not {bins!r}", option="bins")
    truth, probabilities = as_column(y_true, "y_true"), as_column(y_proba, "y_proba")

    attempts = Attempts("calibration", truth, [probabilities], sample_weight, missing, backend)
    while True:
        with attempts as scope:
            return tally_calibration(scope, probabilities, pos_label, int(bins))


def tally_calibration(
    scope: Scope, probabilities: Column, pos_label: LabelLike | None, bins: int, clip: float | None = None
) -> Calibration:
    """Return the tally of a truth of two classes. `clip` is how near to 0 and 1 log loss lets a value be."""
    rows = scope.rows(probabilities.require_numbers())
    with PositiveClass(scope, pos_label) as positive:
        try:
            binned = passes.bin_probabilities(
                scope.backend, rows, positive.raw, bins, clip or clip_of(probabilities.type)
            )
        except BadRows:
            require_probabilities(scope, rows.prediction)
            raise
    classes = positive.both_classes(binned.others, has_positive=bool(binned.bins.positives.any()))
    require_finite_total(binned.sums.weight)
    return Calibration(Sums(binned.sums._asdict()), scope.origin, binned.bins, classes)


def sum_tolerance(probabilities: NumberType) -> float:
    """Return how far from 1 the probabilities of a row may sum without a remark.

    It is no stricter for float64, since such values were often computed in float32.
    """
    return math.sqrt(max(probabilities.epsilon, FLOAT32_EPSILON))


def first_non_probability(scope: Scope, values: Column) -> int | None:
    """Return the first row that counts and has a value outside [0, 1], or None."""
    row = passes.find_bad_rows(scope.backend, values, scope.keep, 0.0, 1.0).outside
    return None if row == NO_ROW else row


def require_probabilities(scope: Scope, values: Column) -> None:
    if (row := first_non_probability(scope, values)) is not None:
        raise InputError(
            f"{values.name} must hold probabilities, but ", Row(row), " is outside [0, 1]", column=values.name
        )

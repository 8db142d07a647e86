"""`calibration`, which scores predicted probabilities, and the checks that values are probabilities."""

import math
from collections.abc import Sized
from numbers import Integral

import numpy as np

from gpueval import passes
from gpueval.backends.protocol import NO_ROW, BadRows
from gpueval.columns.arrays import as_column
from gpueval.columns.column import Column
from gpueval.columns.number_types import NumberType
from gpueval.compute.attempts import Attempts
from gpueval.compute.bad_rows import require_finite_total
from gpueval.compute.labels import PositiveClass
from gpueval.compute.scope import Scope
from gpueval.compute.sweep import tally_sweep
from gpueval.exceptions import InputError
from gpueval.execution.workload import Operation
from gpueval.formulas.sums import Term, with_weight
from gpueval.tallies.calibration import Calibration
from gpueval.tallies.calibration_terms import DEFAULT_BINS, FLOAT32_EPSILON, POSITIVES, terms_beside_bins
from gpueval.tallies.sweep import Sweep
from gpueval.type_names import ArrayLike, LabelLike
from gpueval.wording import Row

MOST_BINS = 1000


def calibration(
    y_true: ArrayLike,
    y_proba: ArrayLike,
    *,
    pos_label: LabelLike | None = None,
    bins: int | ArrayLike = DEFAULT_BINS,
    strategy: str = "uniform",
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
        bins: The number of bins for `ece` and `curve`, from 1 to 1,000, or their edges in ascending order.
            A bin includes its upper edge. 0 and 1 are edges even if they are not given.
        strategy: "uniform" makes the bins equally wide. "quantile" makes them equally full, by weight, as
            far as ties allow. Its edges are observed probabilities.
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
    checked = checked_bins(bins, strategy)
    truth, probabilities = as_column(y_true, "y_true"), as_column(y_proba, "y_proba")

    operation: Operation = "sweep" if strategy == "quantile" else "calibration"
    attempts = Attempts(operation, truth, [probabilities], sample_weight, missing, backend)
    while True:
        with attempts as scope:
            return binned_calibration(scope, probabilities, pos_label, checked, strategy)


def checked_bins(bins: int | ArrayLike, strategy: str) -> int | np.ndarray:
    """Return the number of bins, or the edges between them."""
    if strategy not in ("uniform", "quantile"):
        raise InputError(f'strategy must be "uniform" or "quantile", not {strategy!r}', option="strategy")
    if isinstance(bins, Integral | str) or not isinstance(bins, Sized):
        if not isinstance(bins, Integral) or not 1 <= int(bins) <= MOST_BINS:
            raise InputError(
                f"bins must be a whole number from 1 to {MOST_BINS:,}, not {bins!r}", option="bins"
            )
        return int(bins)
    if strategy == "quantile":
        raise InputError('strategy "quantile" finds the edges, so bins must be a number', option="strategy")
    column = as_column(bins, "bins").require_numbers().on_host()
    edges = column.host_numbers().astype(float)
    inner = edges[int(edges[:1].tolist() == [0]) :] + 0.0  # a second 0 gives the zeros a bin of their own
    if column.nulls is not None or not (
        len(inner) and 0 <= inner[0] <= inner[-1] <= 1 and (np.diff(inner) > 0).all()
    ):
        raise InputError("the edges in bins must ascend, and lie from 0 to 1", option="bins")
    if len(inner := inner[inner < 1]) >= MOST_BINS:
        raise InputError(f"the edges make more than the limit of {MOST_BINS:,} bins", option="bins")
    return inner


def binned_calibration(
    scope: Scope, probabilities: Column, pos_label: LabelLike | None, bins: int | np.ndarray, strategy: str
) -> Calibration:
    if strategy == "quantile":
        require_probabilities(scope, scope.backend.to_device(probabilities.require_numbers()))
        bins = _quantile_edges(scope, tally_sweep(scope, probabilities, pos_label), int(bins))
    return tally_calibration(scope, probabilities, pos_label, bins)


def _quantile_edges(scope: Scope, sweep: Sweep, bins: int) -> np.ndarray:
    """Return the upper edge of each bin but the last. They cut the rows as scikit-learn's percentiles do."""
    ranking = sweep._whole_ranking
    if not (total := ranking.positives + ranking.negatives):
        return np.zeros(0)
    weights = scope.weights
    rows = int(total) if weights is None else passes.drop_rows(scope.backend, weights, scope.keep, 0.0)[1]
    # An edge's position among the ascending scores is rounded down.
    from_the_top: list[float] = [rows - (rows - 1) * edge // bins for edge in range(1, bins)]
    if weights is not None:  # each position stands for the mean weight, so that equal weights change nothing
        from_the_top = [(position - 0.5) * total / rows for position in from_the_top]
    edges = np.unique(np.array([ranking.score_reaching(weight) for weight in from_the_top], float))
    return edges[edges < 1]


def tally_calibration(
    scope: Scope,
    probabilities: Column,
    pos_label: LabelLike | None,
    bins: int | np.ndarray,
    terms: tuple[Term, ...] | None = None,
) -> Calibration:
    """Return the tally of a truth of two classes.

    `bins` is a number of equally wide bins, or the edges between the bins. The terms are by default those of
    log loss and the Brier score.
    """
    rows = scope.rows(probabilities.require_numbers())
    terms = with_weight([*terms, POSITIVES]) if terms else terms_beside_bins(probabilities.type)
    with PositiveClass(scope, pos_label) as positive:
        try:
            sums, binned, others = passes.bin_probabilities(scope.backend, rows, positive.raw, bins, terms)
        except BadRows:
            require_probabilities(scope, rows.prediction)
            raise
    classes = positive.both_classes(others, has_positive=bool(sums.pop(POSITIVES.name)))
    require_finite_total(sums.weight)
    return Calibration(sums, scope.origin, binned, classes, None if isinstance(bins, int) else bins)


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

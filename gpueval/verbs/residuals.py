"""`errors`: regression predictions in, `Errors` out."""

from typing import Any

from gpueval.inputs.arrays import as_column
from gpueval.inputs.column import Column, Rows
from gpueval.tallies.residuals import Errors, ResidualSums, centred
from gpueval.verbs.intake import Scope, run


def errors(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, missing: str = "raise", backend: str | None = None
) -> Errors:
    """Every regression metric from one pass over the rows, in float64 whatever the input type.

    >>> e = errors([1, 2, 4, 5], [1, 3, 2, 5])
    >>> e.mse, e.mae, e.bias, e.r2
    (1.25, 0.75, -0.25, 0.5)
    """
    truth, prediction = as_column(y_true, "y_true"), as_column(y_pred, "y_pred")
    return run(
        "errors",
        truth,
        [prediction],
        lambda scope: tally_errors(scope, prediction),
        sample_weight,
        missing,
        backend,
    )


def tally_errors(scope: Scope, prediction: Column) -> Errors:
    [tally] = tally_outputs(scope, prediction)
    return tally


def tally_outputs(scope: Scope, prediction: Column) -> list[Errors]:
    """A tally per column."""
    rows = scope.rows(prediction.require_numbers())
    if not rows.truth.require_numbers().is_matrix:
        return [_centred(scope, rows, scope.backend.residual_sums(rows, None))]
    per_column = scope.backend.residual_sums_by_column(rows)
    return [_centred(scope, rows.part(index), sums) for index, sums in enumerate(per_column)]


def _centred(scope: Scope, rows: Rows, sums: ResidualSums) -> Errors:
    return Errors(centred(sums, lambda pivots: scope.backend.residual_sums(rows, pivots)), scope.origin)

"""Counts multilabel input that comes as two SciPy sparse matrices, without making them dense."""

from typing import Any

import numpy as np

from gpueval.columns.column import Column
from gpueval.columns.number_types import BY_DTYPE
from gpueval.compute.attempts import Attempts
from gpueval.compute.confusion import count_codes
from gpueval.formulas.count_ratios import Counts
from gpueval.lazy import if_imported
from gpueval.type_names import ArrayLike

_TRUE, _PREDICTED = 1, 2  # the bits of a cell of `joined_indicators`


def are_sparse_indicators(y_true: ArrayLike, y_pred: ArrayLike) -> bool:
    """Return whether both are sparse matrices of 0 and 1, of one shape with a row and several columns.

    Anything else is made dense, and the usual checks then name what is wrong with it.
    """
    sparse = if_imported("scipy.sparse")
    matrices: tuple[Any, Any] = y_true, y_pred
    if sparse is None or not all(map(sparse.issparse, matrices)):
        return False
    shape = matrices[0].shape
    is_multilabel = shape == matrices[1].shape and len(shape) == 2 and shape[0] > 0 and shape[1] > 1
    return is_multilabel and all(map(_holds_indicators, matrices))


def _holds_indicators(matrix: Any) -> bool:
    return matrix.dtype in BY_DTYPE and bool(np.isin(_canonical(matrix).data, (0, 1)).all())


def _canonical(matrix: Any) -> Any:
    """Return the matrix by row, with no cell stored twice. The user's own is left as it is."""
    by_row = matrix.tocsr()
    if not by_row.has_canonical_format:
        by_row = by_row.copy()
        by_row.sum_duplicates()
    return by_row


def joined_indicators(truth: Any, prediction: Any) -> Any:
    """Return one sparse matrix, whose cells say in two bits whether a label is true and is predicted."""
    return _canonical(truth).astype(np.uint8) * _TRUE + _canonical(prediction).astype(np.uint8) * _PREDICTED


def count_stored_cells(cells: Any, axis: int, backend: str | None) -> Counts[np.ndarray]:
    """Return the four counts of each row (axis 0) or each column (axis 1) of `joined_indicators`.

    Each stored cell is counted as a row with a true and a predicted class. That class is the cell's position
    on the axis where its bit is set, and otherwise one spare class.
    """
    stored, spare = cells.tocoo(), cells.shape[axis]
    positions = stored.col if axis else stored.row
    truth, prediction = (
        Column.of("cells", np.where(stored.data & bit, positions, spare)) for bit in (_TRUE, _PREDICTED)
    )
    attempts = Attempts("confusion", truth, [prediction], None, "raise", backend)
    while True:
        with attempts as scope:
            tp, fp, fn = count_codes(scope, scope.rows(prediction), spare + 1, dense=False).margins[:, :spare]
            return Counts(tp, fp, fn, cells.shape[1 - axis] - tp - fp - fn)

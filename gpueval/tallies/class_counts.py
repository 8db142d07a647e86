"""The counts behind a `Confusion`: always per class, and per pair of classes if the matrix is needed."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gpueval.exceptions import InputError
from gpueval.formulas.count_ratios import Counts

MOST_MATRIX_CLASSES = 30_000  # 7.2 GB of counts


def refuse_large_matrix(classes: int) -> None:
    if classes > MOST_MATRIX_CLASSES:
        raise InputError(
            f"a confusion matrix is limited to {MOST_MATRIX_CLASSES:,} classes, and there are more; "
            "scores may have been passed as labels"
        )


def two_class_margins(tp: ArrayLike, fp: ArrayLike, fn: ArrayLike, tn: ArrayLike) -> np.ndarray:
    """Return tp, fp and fn by class. The negative class is first, and has the positive's tn, fn and fp."""
    return np.array([[tn, tp], [fn, fp], [fp, fn]])


class ClassCounts(NamedTuple):
    """Each class's counts against the rest, and perhaps the whole confusion matrix."""

    margins: np.ndarray  # tp, fp and fn, of shape (3, classes) or (3, segments, classes)
    matrix: np.ndarray | None  # rows are true classes, and columns predicted ones

    @classmethod
    def of_matrix(cls, matrix: np.ndarray) -> "ClassCounts":
        """Return the counts of a matrix, which is kept and not copied."""
        diagonal = matrix.diagonal().copy()
        # Summing without the diagonal, rather than subtracting it, keeps small weights exact.
        matrix.flat[:: len(matrix) + 1] = 0
        margins = np.array([diagonal, matrix.sum(axis=0), matrix.sum(axis=1)])
        matrix.flat[:: len(matrix) + 1] = diagonal
        return cls(margins, matrix)

    @classmethod
    def of_positive(cls, counts: Counts[np.ndarray]) -> "ClassCounts":
        """Return the counts of two classes, the negative one first, from the positive one's by segment."""
        return cls(two_class_margins(*counts).swapaxes(1, 2), None)

    def per_class(self) -> Counts[np.ndarray]:
        """Return the four counts of each class against the rest."""
        tp, fp, fn = self.margins
        tp_of_others, fn_of_others = _sum_of_others(self.margins[::2])
        return Counts(tp, fp, fn, tp_of_others + np.maximum(fn_of_others - fp, 0))

    def select(self, classes: np.ndarray) -> "ClassCounts":
        """Keep only the classes at these positions. The others must be empty."""
        matrix = None if self.matrix is None else self.matrix[classes[:, None], classes]
        return ClassCounts(self.margins[:, classes], matrix)

    def spread(self, positions: list[int], classes: int) -> "ClassCounts":
        """Move class i to `positions[i]` among that many classes, and leave the others empty."""
        if positions == list(range(classes)):
            return self
        at = np.array(positions, dtype=np.intp)
        margins = np.zeros((3, classes), self.margins.dtype)
        margins[:, at] = self.margins
        matrix = None
        if self.matrix is not None:
            refuse_large_matrix(classes)
            matrix = np.zeros((classes, classes), self.matrix.dtype)
            matrix[at[:, None], at] = self.matrix
        return ClassCounts(margins, matrix)

    def joined(self, other: "ClassCounts") -> "ClassCounts":
        matrix = None if self.matrix is None or other.matrix is None else self.matrix + other.matrix
        return ClassCounts(self.margins + other.margins, matrix)


def _sum_of_others(values: np.ndarray) -> np.ndarray:
    """For each element, return the sum of the rest, without the cancellation of `total - element`."""
    others = np.zeros(values.shape, values.dtype)
    others[..., 1:] = values[..., :-1].cumsum(axis=-1)
    others[..., :-1] += values[..., :0:-1].cumsum(axis=-1)[..., ::-1]
    return others

"""What running totals are told, and what they tell. Both back ends share it."""

import math
from enum import IntEnum
from typing import Literal, NamedTuple, Protocol

import numpy as np

from gpueval.columns.column import Rows
from gpueval.formulas.sums import Sums, Term

MOST_BATCHES = 1 << 24  # a card keeps the number of a refused batch in 24 bits


class BatchKind(IntEnum):
    """What the truth and the prediction hold. kernels/running.cu has the same names."""

    AMOUNTS = 0  # two numbers
    SCORES = 1  # one of two classes, and the score of class 1 or a column for each class
    LABELS = 2  # two classes
    MATRIX = 3  # a class, and a score for each class
    INDICATORS = 4  # a 0 or 1 for each label, and a score for each


class Cause(IntEnum):
    """Why a row is refused. kernels/status.cuh has the same names."""

    BAD_TRUTH = 0
    BAD_WEIGHT = 1
    BAD_PREDICTION = 2
    NO_PROBABILITY = 3


class BatchPlan(NamedTuple):
    """How to check each batch of one model, and what to keep of it."""

    kind: BatchKind
    classes: int = 0
    labels: tuple[int, ...] = ()  # the label of each class, unless they are 0 to `classes` - 1
    ignored: int | None = None  # the truth of the rows that are left out
    drops: bool = False  # whether a row with NaN is dropped, and not refused
    largest: float = math.inf  # the limit of the size of an amount or a weight
    probabilities_only: bool = False
    logits: bool = False
    positive_column: int = 1  # of two columns of scores
    terms: tuple[Term, ...] = ()  # what to sum, unless the kind is LABELS
    # Besides the sums: each row's true and predicted class. Or, in their place, a copy of the batch.
    keeps: Literal["sums", "classes", "rows"] = "sums"
    wants_counts: bool = True  # whether a metric needs the counts by class of LABELS or a MATRIX

    @property
    def counts_classes(self) -> bool:
        return (
            self.wants_counts and self.keeps != "rows" and self.kind in (BatchKind.LABELS, BatchKind.MATRIX)
        )

    @property
    def scans_prediction(self) -> bool:
        """Whether the first kernel reads the prediction. The kernel that scores a matrix can check it."""
        return self.kind != BatchKind.MATRIX or self.drops or self.keeps == "rows"

    def label_table(self) -> tuple[np.ndarray, np.ndarray]:
        """Return `labels` in ascending order, and the number of the class of each."""
        order = np.argsort(self.labels).astype(np.int32)
        return np.array(self.labels, np.int64)[order], order


class Fault(NamedTuple):
    """The first refused row of the first batch that has one."""

    batch: int  # counted from the first batch of these totals
    row: int
    cause: Cause


class Status(NamedTuple):
    fault: Fault | None
    has_both_classes: bool  # whether the first batch, of SCORES or of two LABELS, has rows of each class


class Collected(NamedTuple):
    """The totals in host memory. With `keeps="rows"`, only `fault` and `kept` have a meaning."""

    fault: Fault | None  # if there is one, the rest is meaningless unless that batch was never added
    rows: int
    dropped: int
    sums: Sums  # of the terms; for INDICATORS, each is an array with a value per label
    counts: np.ndarray  # tp, fp and fn by class, if the plan counts classes
    kept: list[Rows]  # for each batch, what `keeps` asks for


class RunningTotals(Protocol):
    """One model's totals, which stay where the back end keeps its data. They hold no batch after `add`.

    Only `status` and `collect` wait for a card.
    """

    def check(self, rows: Rows) -> None:
        """Check and score a batch, without changing the totals."""

    def status(self) -> Status: ...

    def add(self) -> None:
        """Add the batch that was checked last."""

    def collect(self) -> Collected: ...

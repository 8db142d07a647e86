"""Seeded, awkward rows for checking a kernel, in the types and the layout of a real call."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import NamedTuple, TypeVar

import numpy as np

from gpueval.backends.draws import BLOCK, Draws
from gpueval.backends.keys import key_of
from gpueval.backends.protocol import BadRows
from gpueval.columns.column import Column, Rows
from gpueval.columns.number_types import BFLOAT16, BY_NAME, NumberType

SEGMENTS = 40
Spoilt = TypeVar("Spoilt", Rows, Column)


class ProbeData(NamedTuple):
    """Makes a probe's rows. Its fields decide which variant of a kernel runs, and which of its loops."""

    truth: NumberType
    prediction: NumberType
    weights: NumberType | None = None
    masked: bool = False  # unmasked rows take a faster loop of their own
    size: int = 5003  # several blocks, and a ragged end

    @classmethod
    def like(cls, rows: Rows) -> "ProbeData":
        weights = None if rows.weights is None else rows.weights.type
        return cls(rows.truth.type, rows.prediction.type, weights, rows.keep is not None)

    @classmethod
    def of_types(cls, *names: str) -> list["ProbeData"]:
        """Return each type with and without weights, and with and without a mask."""
        choices = product(names, [None, BY_NAME["float64"]], [False, True])
        return [cls(BY_NAME[name], BY_NAME[name], weights, masked) for name, weights, masked in choices]

    def __str__(self) -> str:
        words = [self.prediction.name, "weighted" if self.weights else "", "masked" if self.masked else ""]
        return " ".join(filter(None, words))

    def shrunk(self, factor: int) -> "ProbeData":
        """Return the same with fewer rows, for a pass that works long on each row."""
        return self._replace(size=self.size // factor)

    def draw(self, choices: Sequence[float] | np.ndarray, seed: int, width: int | None = None) -> np.ndarray:
        return np.random.default_rng(seed).choice(choices, (self.size, width) if width else self.size)

    def labels(self, number_type: NumberType, seed: int = 0, classes: int = 3) -> Column:
        return typed(self.draw([0] * classes + list(range(classes)), seed), number_type)

    def scores(self, number_type: NumberType, seed: int = 1, extra: tuple[float, ...] = ()) -> Column:
        """Return scores with ties of every length, both signs and both zeros, and float32 denormals."""
        awkward = [0.0, -0.0, 1e-40, 3e-40, -1e-40, 0.5, *extra] * 40 if number_type.kind == "f" else [0.0]
        return typed(self.draw([*np.linspace(-100, 100, 1500), *awkward], seed), number_type)

    def segments(self) -> Column:
        """Return segment numbers that make a large segment, small ones and empty ones."""
        return Column.of("probe", self.draw([1] * 40 + list(range(3, SEGMENTS - 1)), 4).astype(np.int32))

    def keep(self) -> Column | None:
        if not self.masked:
            return None
        kept = self.draw([True] * 9 + [False], 2)
        kept[self._spoilt_row] = True
        return Column.of("probe", kept)

    def rows(self, truth: Column, prediction: Column, whole_weights: bool = False) -> Rows:
        if self.weights is None:
            return Rows(truth, prediction, None, self.keep())
        has_fractions = self.weights.name in ("float32", "float64") and not whole_weights
        weights = self.draw([0.1, 1.0, 7.0, 1e6] if has_fractions else [1, 2, 21], 3)
        return Rows(truth, prediction, typed(weights, self.weights), self.keep())

    def amounts(self, whole_weights: bool = False) -> Rows:
        truth, prediction = self.scores(self.truth, 0), self.scores(self.prediction)
        if {self.truth.name, self.prediction.name} <= {"int64", "uint64"}:  # which float64 would round
            truth, prediction = self.with_cell(truth, 2**60 + 1), self.with_cell(prediction, 2**60 + 4)
        return self.rows(truth, prediction, whole_weights)

    def positive_amounts(self, whole_weights: bool = False) -> Rows:
        truth, prediction = (self.draw(np.linspace(1, 100, 1500), seed) for seed in (0, 1))
        return self.rows(typed(truth, self.truth), typed(prediction, self.prediction), whole_weights)

    def classes(self, classes: int = 3) -> Rows:
        return self.rows(self.labels(self.truth, 0, classes), self.labels(self.prediction, 1, classes))

    def scored(self, whole_weights: bool = False) -> Rows:
        return self.rows(self.labels(self.truth), self.scores(self.prediction), whole_weights)

    def probabilities(self, width: int | None = None, whole_weights: bool = False) -> Rows:
        values = typed(self.draw(np.linspace(0, 1, 101), 1, width), self.prediction)
        return self.rows(self.labels(self.truth, classes=min(width or 2, 100)), values, whole_weights)

    def logits(self, width: int) -> Rows:
        """Return logits with ties, with rows that differ widely in their level, and with masked classes."""
        values = self.draw(np.linspace(-9, 9, 61), 1, width) + self.draw([0, 0, 0.3, 40], 5)[:, None]
        if self.prediction.kind == "f":
            values += self.draw([0] * 30 + [-70, 60], 7, width)
            values[::7, -1] = -np.inf
        return self.rows(self.labels(self.truth, classes=min(width - 1, 100)), typed(values, self.prediction))

    def indicators(self, width: int = 3) -> Rows:
        return self.rows(
            typed(self.draw([0, 1], 0, width), self.truth),
            typed(self.draw([0, 1], 1, width), self.prediction),
        )

    @property
    def key_of_one(self) -> int:
        return key_of(self.prediction.readable.type(1), self.prediction)

    def centres(self, count: int) -> np.ndarray:
        """Return that many numbers for each segment."""
        return np.random.default_rng(6).choice([0.25, 1], (count, SEGMENTS))

    def draws(self) -> list[Draws]:
        """Return resamples that take weights as multipliers, and others that take them as frequencies."""
        return [Draws(2**40 + 1, BLOCK, BLOCK, digits) for digits in (0, 5 if self.weights else 0)]

    @property
    def _spoilt_row(self) -> int:
        return self.size // 2  # in a later round of the main loop, and not in the ragged end

    def with_cell(self, column: Column, value: float) -> Column:
        """Return a copy with that value in one kept row."""
        values = column.values.copy()
        values[self._spoilt_row] = typed(np.array([value]), column.type).values[0]
        return column.with_values(values, None)

    def spoilt(self, rows: Rows, truth: float | None = np.nan, prediction: float = np.nan) -> Iterator[Rows]:
        """Yield copies with one bad cell each: these values in a column of floats, or a weight of zero."""
        if truth is not None and rows.truth.type.kind == "f":
            yield replace(rows, truth=self.with_cell(rows.truth, truth))
        if rows.prediction.type.kind == "f":
            yield replace(rows, prediction=self.with_cell(rows.prediction, prediction))
        if rows.weights is not None:
            yield replace(rows, weights=self.with_cell(rows.weights, 0))


def typed(values: np.ndarray, number_type: NumberType) -> Column:
    if number_type is BFLOAT16:
        stored = (values.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)
    else:
        stored = (np.abs(values) if number_type.kind == "u" else values).astype(number_type.storage)
    return Column("probe", stored, number_type)


def with_bad_rows(spoilt: Iterable[Spoilt], run: Callable[[Spoilt], object]) -> None:
    """Run a pass on each of these inputs, since the two back ends must also agree on which they refuse."""
    for rows in spoilt:
        with suppress(BadRows):
            run(rows)

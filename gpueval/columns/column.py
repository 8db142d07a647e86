"""A column of values wherever it lies, and the columns that one pass reads together."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpueval.columns.number_types import BFLOAT16, BY_DTYPE, NumberType, widen_bfloat16
from gpueval.exceptions import InputError


@dataclass(slots=True)
class Column:
    """A value per row, or a row of values per row (two dimensions). Never modified once made."""

    name: str  # as messages call it
    values: Any  # a numpy array, an array on the card `device`, or one that is `deferred`
    type: NumberType
    device: int | None = None
    texts: list[Any] | None = None  # for text, the values are positions in this list of distinct labels
    nulls: Any = None  # which rows are null or masked; None if none is
    headings: list[str] | None = None  # of a matrix that was a data frame

    @classmethod
    def of(cls, name: str, values: np.ndarray) -> "Column":
        return cls(name, values, BY_DTYPE[values.dtype])

    @classmethod
    def of_zeros(cls, rows: int) -> "Column":
        """It takes no memory, on the host or on a card."""
        return cls.of("zeros", np.broadcast_to(np.uint8(0), rows))

    def __len__(self) -> int:
        return int(self.values.shape[0])

    @property
    def is_matrix(self) -> bool:
        return len(self.values.shape) == 2

    @property
    def width(self) -> int:
        return int(self.values.shape[1]) if self.is_matrix else 1

    def with_values(self, values: Any, device: int | None) -> "Column":
        """The same column with its values in another place."""
        return Column(self.name, values, self.type, device, self.texts, self.nulls, self.headings)

    def column_at(self, index: int) -> "Column":
        """One column of a matrix, as a view."""
        return self.with_values(self.values[:, index], self.device) if self.is_matrix else self

    def on_host(self) -> "Column":
        if self.device is None:
            return self
        if type(self.values).__module__.startswith("cupy"):
            from gpueval.columns.cupy_arrays import download

            values = download(self.values)
        else:  # torch copies with cpu(), our own arrays with get(), and JAX when numpy asks
            copy = getattr(self.values, "cpu", None) or getattr(self.values, "get", None)
            values = np.asarray(copy() if copy else self.values)
        return self.with_values(values.view(self.type.storage), None)

    def host_numbers(self) -> np.ndarray:
        values = self.require_numbers().on_host().values
        return widen_bfloat16(values) if self.type is BFLOAT16 else np.asarray(values)

    def require_numbers(self) -> "Column":
        if self.texts:
            raise InputError(f"{self.name} must be numbers, but holds text such as {self.first_word()}")
        return self

    def first_word(self) -> str:
        """For a message: a text that spells no number, and its row if that is at hand."""
        assert self.texts
        code = next((code for code, text in enumerate(self.texts) if not _spells_a_number(text)), 0)
        if not isinstance(self.values, np.ndarray) or self.is_matrix:
            return repr(self.texts[code])
        is_there = self.values == code if self.nulls is None else (self.values == code) & ~self.nulls
        return repr(self.texts[code]) + f" at row {is_there.argmax()}" * bool(is_there.any())


def _spells_a_number(text: Any) -> bool:
    return isinstance(text, str) and text.lstrip("+-").replace(".", "", 1).isdecimal()


@dataclass(slots=True)
class Rows:
    """What a kernel reads. Rows whose `keep` flag is false are skipped, whatever they hold."""

    truth: Column
    prediction: Column
    weights: Column | None = None
    keep: Column | None = None

    def __len__(self) -> int:
        return len(self.truth)

    def columns(self) -> tuple[Column, Column, Column | None, Column | None]:
        return self.truth, self.prediction, self.weights, self.keep

    def column_at(self, index: int) -> "Rows":
        """One column of two matrices."""
        return self.with_columns(self.truth.column_at(index), self.prediction.column_at(index))

    def with_columns(self, truth: Column, prediction: Column) -> "Rows":
        return Rows(truth, prediction, self.weights, self.keep)

"""A column of values, wherever they are stored, and the columns that one pass reads together."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpueval.columns.number_types import BFLOAT16, BY_DTYPE, NumberType, widen_bfloat16
from gpueval.columns.planes import Planes
from gpueval.exceptions import InputError
from gpueval.type_names import Label
from gpueval.wording import Message, Row


@dataclass(slots=True)
class Column:
    """One input, with a value for each row. A matrix has several values for each row.

    A column is never modified once it has been handed out.

    Attributes:
        name: What messages call the input, such as "y_true".
        values: A numpy array, any library's array on a GPU, `Planes` of either, or a `LazyArray` or Dask
            array.
        type: The type of the values.
        device: The index of the GPU that holds the values, or None if they are on the host.
        texts: The distinct labels of a column of text. The values are then positions in this list.
        nulls: A boolean array that marks the null or masked rows, or None if there are none.
            It is a numpy array, a `LazyArray` or a Dask array.
        headings: The column names of a matrix that came from a data frame.
    """

    name: str
    values: Any
    type: NumberType
    device: int | None = None
    texts: list[Label] | None = None
    nulls: Any = None
    headings: list[str] | None = None

    @classmethod
    def of(cls, name: str, values: np.ndarray) -> "Column":
        return cls(name, values, BY_DTYPE[values.dtype])

    @classmethod
    def of_zeros(cls, rows: int) -> "Column":
        """Return a column of zeros that takes no memory, either on the host or on a GPU."""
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
        """Return a column with the same name, type, labels and nulls, but with these values."""
        return Column(self.name, values, self.type, device, self.texts, self.nulls, self.headings)

    def column_at(self, index: int) -> "Column":
        """Return one column of a matrix, as a view. A column that is not a matrix returns itself."""
        return self.with_values(self.values[:, index], self.device) if self.is_matrix else self

    def without_planes(self) -> "Column":
        """Return the column with any `Planes` copied into a plain matrix."""
        return self.with_values(self.values.as_matrix(), self.device) if type(self.values) is Planes else self

    def on_host(self) -> "Column":
        """Return the column with its values in host memory, copying them if they are on a GPU."""
        if self.device is None:
            return self
        if type(self.values) is Planes:
            downloaded = self.with_values(self.values.array, self.device).on_host()
            return self.with_values(Planes(downloaded.values), None)
        if type(self.values).__module__.startswith("cupy"):
            from gpueval.columns.cupy_arrays import download

            values = download(self.values)
        else:  # torch copies with cpu(), the CUDA back end's arrays with get(), and JAX when numpy asks
            copy = getattr(self.values, "cpu", None) or getattr(self.values, "get", None)
            values = np.asarray(copy() if copy else self.values)
        return self.with_values(values.view(self.type.storage), None)

    def host_numbers(self) -> np.ndarray:
        """Return the values as a numpy array, with bfloat16 widened to float32. Text is refused."""
        values = self.require_numbers().on_host().values
        return widen_bfloat16(values) if self.type is BFLOAT16 else np.asarray(values)

    def require_numbers(self) -> "Column":
        """Return the column itself, or raise `InputError` if it holds text."""
        if self.texts:
            raise InputError(
                f"{self.name} must be numbers, but holds text such as ", self.first_word(), column=self.name
            )
        return self

    def first_word(self) -> Message:
        """Return an example of the column's text for a message, such as "'yes' at row 3".

        Text that does not spell a number is preferred. The row is given only if it is cheap to find.
        """
        assert self.texts
        code = next((code for code, text in enumerate(self.texts) if not _spells_a_number(text)), 0)
        word = repr(self.texts[code])
        if not isinstance(self.values, np.ndarray) or self.is_matrix:
            return Message(word)
        is_there = self.values == code if self.nulls is None else (self.values == code) & ~self.nulls
        return Message(f"{word} at ", Row(int(is_there.argmax()))) if is_there.any() else Message(word)


@dataclass(slots=True)
class PartlyAnswered(Column):
    """Predicted labels, in which the label `no_answer` marks the rows for which the model gave none."""

    no_answer: Label | None = None

    def with_values(self, values: Any, device: int | None) -> "PartlyAnswered":
        return replace(self, values=values, device=device)


def _spells_a_number(text: Label) -> bool:
    return isinstance(text, str) and text.lstrip("+-").replace(".", "", 1).isdecimal()


@dataclass(slots=True)
class Rows:
    """The columns that a kernel reads. Rows whose `keep` flag is false are skipped, whatever they hold."""

    truth: Column
    prediction: Column
    weights: Column | None = None
    keep: Column | None = None

    def __len__(self) -> int:
        return len(self.truth)

    def columns(self) -> tuple[Column, Column, Column | None, Column | None]:
        return self.truth, self.prediction, self.weights, self.keep

    def mapped(self, change: Callable[[Column], Column]) -> "Rows":
        weights, keep = (None if column is None else change(column) for column in (self.weights, self.keep))
        return Rows(change(self.truth), change(self.prediction), weights, keep)

    def column_at(self, index: int) -> "Rows":
        """Return the rows of one output, when the truth and the prediction are matrices."""
        return self.with_columns(self.truth.column_at(index), self.prediction.column_at(index))

    def with_columns(self, truth: Column, prediction: Column) -> "Rows":
        """Return another truth and prediction under the same weights and `keep` flags."""
        return Rows(truth, prediction, self.weights, self.keep)

"""`--missing wrong`: puts a label that is sure to be wrong wherever a model gave none."""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from gpueval.columns.column import Column, PartlyAnswered
from gpueval.columns.deferred import LazyArray, is_dask
from gpueval.columns.number_types import BY_NAME
from gpueval.exceptions import InputError
from gpueval.io.column_facts import count_missing, has_fractions, labels_in
from gpueval.type_names import Label
from gpueval.wording import plural

_NO_ANSWER = "(no answer)"


class WrongAnswers:
    """Of two classes, the wrong label is the other class. Among more, it is a label that no row has."""

    def __init__(self, truth: Column, task: str | None, ignored: Label | None, backend: str | None) -> None:
        self._truth, self._task, self._ignored, self._backend = truth, task, ignored, backend
        self.notes: list[str] = []

    @cached_property
    def _classes(self) -> list[Label]:
        labels = labels_in(self._truth, len(self._truth), self._backend) or []
        return [label for label in labels if label != self._ignored]

    def filled(self, model: str, prediction: Column, fixed: list[Label] | None) -> Column:
        """Return the model's labels with none missing. Missing scores or amounts are refused.

        `fixed` are the classes of another model's matrix, beside which no new label can be used.
        """
        may_lack = prediction.nulls is not None or prediction.type.kind == "f"
        if not may_lack or not (missing := count_missing(prediction, self._backend)):
            return prediction
        if not self._may_hold_labels(prediction, is_empty=missing == len(prediction)):
            raise _no_labels(prediction, missing)
        predicted = labels_in(prediction, len(prediction), self._backend) or []
        counted = f"{model}: no answer in {plural(missing, 'row')}, which --missing wrong counts as"
        classes = self._classes
        if len(classes) < 2 and self._truth.texts is None and {*classes, *predicted} <= {0, 1}:
            classes = [0, 1]
        elif len(classes) < 2 and self._task != "multiclass":
            classes = list(dict.fromkeys([*classes, *predicted]))
        if len(classes) == 2 and self._task != "multiclass":
            if prediction.texts is None and not set(predicted) <= set(classes):
                raise _no_labels(prediction, missing)
            self.notes.append(f"{counted} the wrong one of the two classes.")
            return self._with_labels(prediction, classes[0], classes[1], classes[0])
        if fixed:
            self.notes.append(f"{counted} {fixed[0]!r}, or as {fixed[1]!r} where that would be right.")
            return self._with_labels(prediction, fixed[0], fixed[1], fixed[0])
        unused = self._unused([*classes, *predicted, self._ignored])
        self.notes.append(f"{counted} the wrong label {unused!r}. Macro averages take it for no class.")
        filled = self._with_labels(prediction, None, unused, unused)
        return PartlyAnswered(filled.name, filled.values, filled.type, texts=filled.texts, no_answer=unused)

    def _may_hold_labels(self, prediction: Column, is_empty: bool) -> bool:
        truth = self._truth
        if self._task == "regression" or prediction.is_matrix:
            return False
        if not is_empty and (prediction.texts is None) != (truth.texts is None):
            return False
        return not has_fractions(truth, self._backend) and not has_fractions(prediction, self._backend)

    def _unused(self, labels: list[Any]) -> Label:
        taken = set(labels)
        if self._truth.texts is None:
            return next(number for number in range(-1, -len(taken) - 2, -1) if number not in taken)
        text = _NO_ANSWER
        while text in taken:
            text = f"({text})"
        return text.encode() if isinstance(self._truth.texts[0], bytes) else text

    def _with_labels(self, prediction: Column, true: Label | None, then: Label, otherwise: Label) -> Column:
        """Fill each gap with `then` where the truth is `true`, and with `otherwise` elsewhere."""
        truth, texts = self._truth, None
        raw: list[Any] = [true, then, otherwise]
        number_type = truth.type if truth.type.kind == "b" and true is not None else BY_NAME["int64"]
        if truth.texts is not None:
            texts = list(dict.fromkeys([*(prediction.texts or []), then, otherwise]))
            raw = [truth.texts.index(true) if true in truth.texts else None, *map(texts.index, raw[1:])]
            number_type = BY_NAME["int32"]

        def fill(values: np.ndarray, true_values: np.ndarray, nulls: Any = False) -> np.ndarray:
            lacks = nulls | (values != values)
            wrong = raw[2] if raw[0] is None else np.where(true_values == raw[0], raw[1], raw[2])
            given = np.where(lacks, 0, values).astype(np.int64)
            return np.where(lacks, wrong, given).astype(number_type.storage)

        arrays = [prediction.values, truth.values, *([] if prediction.nulls is None else [prediction.nulls])]
        values = _row_by_row(fill, arrays, number_type.storage)
        return replace(prediction, values=values, type=number_type, texts=texts, nulls=None)


def _no_labels(prediction: Column, missing: int) -> InputError:
    return InputError(
        f"{prediction.name} lacks a value in {plural(missing, 'row')}, but --missing wrong applies only to "
        "predicted labels, and not to scores or amounts; --missing drop leaves such rows out",
        column=prediction.name,
        option="missing",
    )


def _row_by_row(function: Callable[..., np.ndarray], arrays: list[Any], dtype: np.dtype) -> Any:
    """Apply an elementwise function to the values of several columns. Deferred values stay deferred."""
    if is_dask(arrays[0]):
        return sys.modules["dask.array"].map_blocks(function, *arrays, dtype=dtype)
    if any(isinstance(array, LazyArray) for array in arrays):
        return LazyArray(arrays[0].shape, lambda rows: function(*(array[rows] for array in arrays)))
    return function(*arrays)

"""Turns the files and column names of a request into the arguments of `evaluate`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from gpueval.columns.arrays import stack_columns
from gpueval.columns.column import Column
from gpueval.columns.deferred import elementwise
from gpueval.columns.number_types import BY_NAME, lowest_flagged
from gpueval.exceptions import InputError
from gpueval.formulas.registry import find_metrics
from gpueval.io.column_facts import labels_in
from gpueval.io.file_columns import FileColumns
from gpueval.io.label_warnings import warnings_on
from gpueval.io.request import Request, number_or_text
from gpueval.io.threshold_file import read_thresholds
from gpueval.io.wrong_answers import WrongAnswers
from gpueval.tallies.errors import Errors
from gpueval.tallies.labels import show_labels, sorted_labels
from gpueval.type_names import Label

if TYPE_CHECKING:
    from distributed import Client


class DataSet:
    """The columns that a request names, read from its files."""

    def __init__(self, request: Request, client: "Client | None", other_columns: list[str]) -> None:
        """Read the files, on the client's cluster if there is one. `other_columns` are read as well."""
        self._request = request
        self.files = FileColumns(request, client, other_columns)
        self.columns, self._segments = self.files.plain, self.files.segments
        self._notes_on_models: list[str] = []

    def arguments(self) -> dict[str, Any]:
        """Return the keywords that `evaluate` and `compare` share, apart from those of intervals."""
        request = self._request
        truth = self.columns[request.truth]
        threshold = request.threshold
        if request.truth_threshold is not None:
            truth = _binarised(truth, number_or_text(request.truth_threshold))
            threshold = request.truth_threshold if threshold is None else threshold
        predictions, labels = self._predictions(truth)
        task = request.task
        if request.proba or any(column.width > 2 for column in predictions.values()):
            task = task or "multiclass"
        if request.truth_threshold is not None:
            task = task or "binary"
        if request.missing == "wrong":
            predictions = self._with_wrong_answers(predictions, truth, task, labels)
        return {
            "y_true": truth,
            "predictions": predictions,
            "task": task,
            "by": {name: self._segments[name] for name in request.by or []} or None,
            "threshold": None if threshold is None else number_or_text(threshold),
            "pos_label": None if request.positive is None else _read_label(request.positive, truth),
            "labels": labels,
            "sample_weight": None if request.weight is None else self.columns[request.weight],
            "missing": "raise" if request.missing == "wrong" else request.missing,
            "backend": request.backend,
        } | self._optional_arguments(truth)

    def _predictions(self, truth: Column) -> tuple[dict[str, Column], list[Label] | None]:
        """Return each model's predictions by its name, and the classes of the matrices' columns."""
        files, given = self.files, self._request.labels
        labels = None if given is None else [_read_label(text, truth) for text in given]
        lists = [column for column in self._model_columns() if column.is_matrix]
        if lists:
            labels = self._classes_of_lists(lists, truth, labels)
        elif given is not None:
            raise InputError("--labels applies to a column of lists, and no model has one", option="labels")
        predictions: dict[str, Column] = {}
        for model, columns in files.predicted.items():
            matrices, labels = _class_probabilities(files.by_prefix, columns, truth, labels)
            of_model = {name: columns[name] for name in files.models} | matrices
            for name, column in of_model.items():
                if model is not None:
                    name = model if len(of_model) == 1 else f"{model}:{name}"
                predictions[name] = column
        return predictions, labels

    def _ignored(self, truth: Column) -> Label | None:
        text = self._request.ignore_label
        return None if text is None else _read_label(text, truth)

    def _model_columns(self) -> list[Column]:
        return [columns[name] for columns in self.files.predicted.values() for name in self.files.models]

    def _classes_of_lists(
        self, lists: list[Column], truth: Column, given: list[Label] | None
    ) -> list[Label] | None:
        """Return the class of each position in the lists. By default they are sorted, as in scikit-learn."""
        request, width = self._request, lists[0].width
        if request.task == "regression":
            return given
        labels, is_a_guess = given, given is None and truth.texts is not None
        if labels is None:
            found = labels_in(truth, len(truth), request.backend) or []
            labels = [label for label in found if label != self._ignored(truth)]
            if len(labels) < width and set(labels) <= set(range(width)):
                labels, is_a_guess = list(range(width)), True
        for column in lists:
            if column.width != len(labels):
                raise InputError(
                    f"{column.name} has lists of {column.width:,} numbers for the {len(labels):,} classes "
                    f"{show_labels(labels)}; name the class of each position with a --labels of its own",
                    column=column.name,
                    option="labels",
                )
        if is_a_guess:
            self._notes_on_models.append(
                f"The lists are taken in the order {show_labels(labels)}; --labels gives another order."
            )
        return labels

    def _with_wrong_answers(
        self, predictions: dict[str, Column], truth: Column, task: str | None, labels: list[Label] | None
    ) -> dict[str, Column]:
        request = self._request
        has_amounts = request.truth_threshold is not None or any(
            named.metric.tally is Errors for named in find_metrics(request.metric) or []
        )
        wrong = WrongAnswers(
            truth, "regression" if has_amounts else task, self._ignored(truth), request.backend
        )
        filled = {name: wrong.filled(name, column, labels) for name, column in predictions.items()}
        self._notes_on_models += wrong.notes
        return filled

    def _optional_arguments(self, truth: Column) -> dict[str, Any]:
        """Return the keywords of the flags that only some commands have, if they were given."""
        request = self._request
        given: dict[str, Any] = {name: True for name in ("logits", "per_class") if getattr(request, name)}
        for name, cost in request.costs.items():
            if cost != 0:
                given[name] = self.columns[cost] if isinstance(cost, str) else cost
        if request.ignore_label is not None:
            given["ignore_label"] = self._ignored(truth)
        if request.cluster_by is not None:
            given["cluster_by"] = self._segments[request.cluster_by]
        if request.thresholds is not None:
            given["threshold"] = read_thresholds(request.thresholds)
        return given

    def notes(self) -> list[str]:
        """Return the notes on how the columns were taken, which go below the result."""
        return [*self.notes_on_columns(), *self._notes_on_truth()]

    def notes_on_columns(self) -> list[str]:
        """Return those of the notes that hold even if no threshold is applied to the predictions."""
        return [*self.files.notes, *dict.fromkeys(self._notes_on_models)]

    def _notes_on_truth(self) -> list[str]:
        cut, threshold = self._request.truth_threshold, self._request.threshold
        if cut is not None:
            if self._request.thresholds is not None:
                return [f"The truth is 1 from {cut} up."]
            flagged = cut if threshold is None else threshold
            return [f"The truth is 1 from {cut} up, and a prediction is flagged from {flagged} up."]
        classes = self.columns[self._request.truth].texts
        strays = [
            name
            for prefix, names in self.files.by_prefix.items()
            for name in names
            if classes and name[len(prefix) :] not in classes
        ]
        if not strays:
            return []
        return [
            f"The truth has no class for {show_labels(strays)}; a column that is no class needs another name."
        ]

    def warnings(self) -> Iterator[str]:
        """Yield warnings on flags that had no effect, and on labels that look like mistakes."""
        for flag in self._request.dialect.unused_for(self.files.kinds):
            yield f"{flag} is not used, since it does not apply to these kinds of file."
        yield from warnings_on([self.columns[self._request.truth], *self._model_columns()])
        for segments in self._segments.values():
            yield from warnings_on([segments.column])


def _binarised(truth: Column, threshold: float | str) -> Column:
    """Return 1 where the truth is at or above the threshold, and 0 elsewhere.

    NaN and infinity stay as they are, so that their rows are later refused or dropped.
    """
    if isinstance(threshold, str) or threshold != threshold:
        raise InputError(f"--truth-threshold must be a number, not {threshold!r}", option="truth_threshold")
    lowest = lowest_flagged(threshold, truth.require_numbers().type)

    def sides(values: np.ndarray) -> np.ndarray:
        is_positive = False if lowest is None else values >= lowest
        return np.where(np.isfinite(values), is_positive, values).astype(np.float32)

    return Column(truth.name, elementwise(sides, truth.values), BY_NAME["float32"], nulls=truth.nulls)


def _read_label(text: str, truth: Column) -> Label:
    """Return a label from the command line as text if the truth is text, or else as the value it spells."""
    if truth.texts is not None:
        return text
    return {"true": True, "false": False}.get(text.lower(), number_or_text(text))


def _class_probabilities(
    by_prefix: dict[str, list[str]], columns: dict[str, Column], truth: Column, labels: list[Label] | None
) -> tuple[dict[str, Column], list[Label] | None]:
    """Return a matrix for each --proba, and the labels of the matrices' columns, unless those are given."""
    matrices: dict[str, Column] = {}
    for prefix, names in by_prefix.items():
        by_label = {_read_label(name[len(prefix) :], truth): columns[name] for name in names}
        if truth.texts is None and (words := [label for label in by_label if isinstance(label, str)]):
            raise InputError(
                f"--proba {prefix!r} matches {by_label[words[0]].name}, but the classes are numbers; "
                "a column that is no class needs another name",
                column=by_label[words[0]].name,
                option="proba",
            )
        # A column that is no class, such as the highest probability, may tie with a true class. The first
        # among equals wins, so the true classes go first.
        in_truth = set(truth.texts or by_label)
        labels = labels or sorted(sorted_labels(by_label), key=lambda label: label not in in_truth)
        if len(by_label) < len(names) or by_label.keys() != set(labels):
            raise InputError(
                f"--proba {prefix!r} needs one column for each of {show_labels(labels)}", option="proba"
            )
        matrices[prefix] = stack_columns([by_label[label] for label in labels], f"--proba {prefix!r}")
    return matrices, labels

"""Turns the files and column names of a request into the arguments of `evaluate`."""

import glob
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any

import numpy as np

from gpueval.columns.arrays import stack_columns
from gpueval.columns.column import Column
from gpueval.columns.deferred import elementwise
from gpueval.columns.number_types import BY_NAME, lowest_flagged
from gpueval.exceptions import InputError
from gpueval.io.files.source import folded
from gpueval.io.files.stack import FileStack
from gpueval.io.label_warnings import warnings_on
from gpueval.io.request import Request, number_or_text
from gpueval.io.threshold_file import read_thresholds
from gpueval.tallies.labels import show_labels, sorted_labels
from gpueval.type_names import Label

if TYPE_CHECKING:
    from distributed import Client

_ROW_INDEX = re.compile(r"|Unnamed: \d+|__index_level_\d+__")  # the names that pandas and R give it
_CODE = re.compile(r"[+-]?\d+|0[xX][\da-fA-F]+")


class DataSet:
    """The columns that a request names, read from its files."""

    def __init__(self, request: Request, client: "Client | None", other_columns: list[str]) -> None:
        """Read the files, on the client's cluster if there is one. `other_columns` are read as well."""
        if not request.pred and not request.proba:
            raise InputError("name at least one model, with --pred or --proba", option="pred")
        stack = FileStack(request.files, request.dialect, request.truth)
        self._request = request
        self._kinds = stack.kinds
        self.describe_row = stack.describe_row

        by = request.by or []
        by = list(dict.fromkeys([*by, *([] if request.cluster_by is None else [request.cluster_by])]))
        cost_columns = [cost for cost in request.costs.values() if isinstance(cost, str)]
        plain = list(dict.fromkeys([request.truth, *other_columns, *cost_columns]))
        if request.weight is not None:
            plain.append(request.weight)
        prefixes = tuple(prefix.casefold() for prefix in request.proba or [])
        spoken_for = [*plain, *by, *(name for name in stack.names if name.casefold().startswith(prefixes))]
        self._models = [
            name for pattern in request.pred or [] for name in _matching(pattern, stack.names, spoken_for)
        ]
        taken = [*plain, *self._models]
        self._by_prefix = {
            prefix: _columns_of(prefix, stack.names, taken + by) for prefix in request.proba or []
        }

        scored = [*taken, *(name for names in self._by_prefix.values() for name in names)]
        self.columns, self._segments = stack.read(scored, by, client)
        if self._kinds and (numbered := self._numbered_beside_codes()):
            for name in numbered:
                stack.fix_as_text(name)
            self.columns, self._segments = stack.read(scored, by, client)

    def _numbered_beside_codes(self) -> list[str]:
        """Return the columns of labels that were read as integers while another holds codes such as 01.

        They must be read again as text, or their labels could not match those codes.
        """
        request = self._request
        truth = self.columns[request.truth]
        columns = {name: self.columns[name] for name in (request.truth, *self._models)}
        has_codes = any(
            column.texts and all(isinstance(text, str) and _CODE.fullmatch(text) for text in column.texts)
            for column in columns.values()
        )
        may_be_scores = truth.texts is not None and len(truth.texts) <= 2 and request.task != "multiclass"
        if not has_codes or may_be_scores or request.task == "regression":
            return []
        return [name for name, column in columns.items() if column.texts is None and column.type.kind in "iu"]

    def arguments(self) -> dict[str, Any]:
        """Return the keywords that `evaluate` and `compare` share, apart from those of intervals."""
        request = self._request
        truth = self.columns[request.truth]
        threshold = request.threshold
        task = request.task or ("multiclass" if request.proba else None)
        if request.truth_threshold is not None:
            truth = _binarised(truth, number_or_text(request.truth_threshold))
            task = task or "binary"
            threshold = request.truth_threshold if threshold is None else threshold
        matrices, labels = _class_probabilities(self._by_prefix, self.columns, truth)
        return {
            "y_true": truth,
            "predictions": {name: self.columns[name] for name in self._models} | matrices,
            "task": task,
            "by": {name: self._segments[name] for name in request.by or []} or None,
            "threshold": None if threshold is None else number_or_text(threshold),
            "pos_label": None if request.positive is None else _read_label(request.positive, truth),
            "labels": labels,
            "sample_weight": None if request.weight is None else self.columns[request.weight],
            "missing": request.missing,
            "backend": request.backend,
        } | self._optional_arguments(truth)

    def _optional_arguments(self, truth: Column) -> dict[str, Any]:
        """Return the keywords of the flags that only some commands have, if they were given."""
        request = self._request
        given: dict[str, Any] = {name: True for name in ("logits", "per_class") if getattr(request, name)}
        for name, cost in request.costs.items():
            if cost != 0:
                given[name] = self.columns[cost] if isinstance(cost, str) else cost
        if request.ignore_label is not None:
            given["ignore_label"] = _read_label(request.ignore_label, truth)
        if request.cluster_by is not None:
            given["cluster_by"] = self._segments[request.cluster_by]
        if request.thresholds is not None:
            given["threshold"] = read_thresholds(request.thresholds)
        return given

    def notes(self) -> list[str]:
        """Return the notes on how the columns were taken, which go below the result."""
        cut, threshold = self._request.truth_threshold, self._request.threshold
        if cut is not None:
            if self._request.thresholds is not None:
                return [f"The truth is 1 from {cut} up."]
            flagged = cut if threshold is None else threshold
            return [f"The truth is 1 from {cut} up, and a prediction is flagged from {flagged} up."]
        classes = self.columns[self._request.truth].texts
        strays = [
            name
            for prefix, names in self._by_prefix.items()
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
        for flag in self._request.dialect.unused_for(self._kinds):
            yield f"{flag} is not used, since it does not apply to these kinds of file."
        yield from warnings_on([self.columns[name] for name in (self._request.truth, *self._models)])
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


def _matching(pattern: str, names: list[str], taken: list[str]) -> list[str]:
    """Return the columns that a --pred names. A pattern skips row indices and the columns that are taken."""
    if not glob.has_magic(pattern) or folded(pattern) in map(folded, names):
        return [pattern]
    spoken_for = set(map(folded, taken))
    found = [
        name
        for name in names
        if fnmatchcase(name.casefold(), pattern.casefold())
        and folded(name) not in spoken_for
        and not _ROW_INDEX.fullmatch(name)
    ]
    if not found:
        raise InputError(
            f"--pred {pattern!r} matches no column that is free; the columns are {show_labels(names)}",
            option="pred",
        )
    return found


def _read_label(text: str, truth: Column) -> Label:
    """Return a label from the command line as text if the truth is text, or else as the value it spells."""
    if truth.texts is not None:
        return text
    return {"true": True, "false": False}.get(text.lower(), number_or_text(text))


def _columns_of(prefix: str, names: list[str], taken: list[str]) -> list[str]:
    """Return the columns that a --proba names. Case is ignored only if no column matches with it."""
    if prefix in taken:
        raise InputError(
            f"--proba {prefix!r} is a column's name; it should be what comes before each label",
            option="proba",
        )
    found = [name for name in names if name.startswith(prefix) and name not in (prefix, *taken)]
    found = found or [name for name in names if name.lower().startswith(prefix.lower()) and name not in taken]
    if len(found) < 2:
        raise InputError(
            f"--proba {prefix!r} needs a column per class, but the columns are {show_labels(names)}",
            option="proba",
        )
    return found


def _class_probabilities(
    by_prefix: dict[str, list[str]], columns: dict[str, Column], truth: Column
) -> tuple[dict[str, Column], list[Label] | None]:
    """Return a matrix for each --proba, and the labels of the matrices' columns."""
    matrices: dict[str, Column] = {}
    labels: list[Label] | None = None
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

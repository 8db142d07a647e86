"""Adds to an error that asks for a flag the value that the files suggest. Nothing is ever chosen unasked."""

import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from gpueval.columns.column import Column
from gpueval.exceptions import InputError
from gpueval.io.column_facts import count_labels, has_fractions, labels_in
from gpueval.io.file_columns import FileColumns
from gpueval.io.request import Request
from gpueval.tallies.labels import has_default_positive
from gpueval.wording import Message

_AFFIRMATIVE = ("yes", "y", "true", "t", "positive", "pos", "1")
_MOST_USUAL_CLASSES = 20
_MOST_CLASS_COLUMNS = 1000


@contextmanager
def suggesting_flags(request: Request, columns: FileColumns) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        advice = ""
        with suppress(InputError):  # such as a truth of fractions, which has no classes
            advice = _advice(error, request, columns)
        if not advice:
            raise
        raise InputError(Message.of(error), f"; {advice}", column=error.column, option=error.option) from None


def _advice(error: InputError, request: Request, columns: FileColumns) -> str:
    truth = columns.plain[request.truth]
    models = [of_model[name] for of_model in columns.predicted.values() for name in columns.models]
    if request.truth_threshold is not None:
        return ""
    if error.option == "pos_label" and request.positive is None:
        return _positive_class(truth, columns.models, request.backend)
    if error.option == "task" and request.task is None:
        return _task(truth, models, request.backend)
    if error.option is None and not request.proba and error.column in [model.name for model in models]:
        return _prefix(truth, columns.names, request.backend)
    return ""


def _positive_class(truth: Column, models: list[str], backend: str | None) -> str:
    labels = labels_in(truth, 2, backend) or []
    if len(labels) < 2:
        return ""
    texts = [label for label in labels if isinstance(label, str)]
    in_a_name = [
        label for label in texts if any(re.search(rf"(^|[\W_]){re.escape(label)}$", name) for name in models)
    ]
    affirmative = [label for label in texts if label.casefold() in _AFFIRMATIVE]
    if named := (in_a_name if len(in_a_name) == 1 else affirmative):
        return f"the names suggest --positive {shlex.quote(named[0])}"
    first, second = count_labels(truth, labels, backend)
    rarer = shlex.quote(str(labels[0] if first < second else labels[1]))
    return (
        f"for example, --positive {rarer}" if first == second else f"for the rarer, give --positive {rarer}"
    )


def _task(truth: Column, models: list[Column], backend: str | None) -> str:
    labels = labels_in(truth, _MOST_USUAL_CLASSES, backend)
    if labels is not None and len(labels) < 2:
        return "the label suggests --task binary" if has_default_positive(labels) else ""
    if any(not model.is_matrix and has_fractions(model, backend) for model in models):
        return "the fractions among the predictions suggest --task regression"
    if labels is None:
        return f"more than {_MOST_USUAL_CLASSES} different values suggest --task regression"
    return f"its {len(labels)} different values suggest --task multiclass"


def _prefix(truth: Column, names: list[str], backend: str | None) -> str:
    """Suggest --proba if the file has a column for each of more than two classes."""
    labels = list(map(str, labels_in(truth, _MOST_CLASS_COLUMNS, backend) or []))
    known = set(names)
    for name in names if len(labels) > 2 else []:
        prefix = name.removesuffix(labels[0])
        if prefix != name and all(prefix + label in known for label in labels):
            return f"the columns suggest --proba {shlex.quote(prefix)}"
    return ""

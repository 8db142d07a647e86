"""Files, and the names of their columns, as the arguments of `evaluate`."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from gpueval.exceptions import InputError
from gpueval.inputs.arrays import stack_columns
from gpueval.inputs.column import Column
from gpueval.tallies.labels import show_labels, sorted_labels

Names = list[str] | None


class DataSet:
    def __init__(
        self,
        files: list[Path],
        truth: str,
        pred: Names,
        proba: Names,
        task: str | None,
        positive: str | None,
        weight: str | None,
        by: Names,
        threshold: str | None,
        client: Any = None,
    ) -> None:
        from gpueval.files.stack import FileStack  # pyarrow would slow down --help

        if not pred and not proba:
            raise InputError("name at least one model, with --pred or --proba")
        stack = FileStack(files)
        plain = [truth, *(pred or []), *([] if weight is None else [weight])]
        by_prefix = {prefix: _columns_of(prefix, stack.names, plain + (by or [])) for prefix in proba or []}
        scored = [*plain, *(name for names in by_prefix.values() for name in names)]
        (columns, segments), self.place_of = stack.read(scored, by or [], client), stack.place_of

        def arguments() -> dict[str, Any]:
            matrices, labels = _class_probabilities(by_prefix, columns, columns[truth])
            return {
                "y_true": columns[truth],
                "predictions": {name: columns[name] for name in pred or []} | matrices,
                "task": task or ("multiclass" if proba else None),
                "by": segments or None,
                "threshold": None if threshold is None else number_or_text(threshold),
                "pos_label": read_label(positive, columns[truth]),
                "labels": labels,
                "sample_weight": None if weight is None else columns[weight],
            }

        self.arguments = arguments


def read_label(text: str | None, truth: Column) -> Any:
    """A label from the command line, read as the truth's own were."""
    if text is None or truth.texts is not None:
        return text
    return {"true": True, "false": False}.get(text.lower(), number_or_text(text))


def number_or_text(text: str) -> Any:
    for parse in (int, float):  # a float would round a large integer
        with suppress(ValueError):
            return parse(text)
    return text


def _columns_of(prefix: str, names: list[str], taken: list[str]) -> list[str]:
    if prefix in taken:
        raise InputError(f"--proba {prefix!r} is a column's name; it should be what comes before each label")
    found = [name for name in names if name.startswith(prefix) and name not in (prefix, *taken)]
    if len(found) < 2:
        raise InputError(
            f"--proba {prefix!r} needs a column per class, but the columns are {show_labels(names)}"
        )
    return found


def _class_probabilities(
    by_prefix: dict[str, list[str]], columns: dict[str, Column], truth: Column
) -> tuple[dict[str, Column], list[Any] | None]:
    matrices, labels = {}, None
    for prefix, names in by_prefix.items():
        by_label = {read_label(name.removeprefix(prefix), truth): columns[name] for name in names}
        labels = labels or sorted_labels(by_label)
        if len(by_label) < len(names) or by_label.keys() != set(labels):
            raise InputError(f"--proba {prefix!r} needs one column for each of {show_labels(labels)}")
        matrices[prefix] = stack_columns([by_label[label] for label in labels], f"--proba {prefix!r}")
    return matrices, labels

"""`classification_report`, which gives the metrics of each class as text or as a dict."""

from collections.abc import Collection, Iterable, Sequence
from numbers import Integral
from typing import Any, Literal, NamedTuple, TypedDict, Unpack, overload

import numpy as np

from gpueval.exceptions import InputError, warn_caller
from gpueval.formulas import count_ratios
from gpueval.metrics.checks import optional_labels
from gpueval.metrics.counting import count, label_columns
from gpueval.metrics.per_class import averaged
from gpueval.type_names import ArrayLike, LabelLike
from gpueval.wording import Option

_FRACTIONS = {"precision": count_ratios.PRECISION, "recall": count_ratios.RECALL, "f1-score": count_ratios.F1}
_HEADINGS = (*_FRACTIONS, "support")


class _Line(NamedTuple):
    name: str
    scores: Sequence[float | None]  # one for each of `_FRACTIONS`; the line of accuracy has only the last
    support: float


class _Options(TypedDict, total=False):
    """The keywords that do not decide whether text or a dict comes back."""

    labels: Iterable[LabelLike] | None
    target_names: Collection[str] | None
    sample_weight: ArrayLike | None
    digits: int
    zero_division: str | float
    backend: str | None


@overload
def classification_report(
    y_true: ArrayLike, y_pred: ArrayLike, *, output_dict: Literal[False] = ..., **options: Unpack[_Options]
) -> str: ...
@overload
def classification_report(
    y_true: ArrayLike, y_pred: ArrayLike, *, output_dict: Literal[True], **options: Unpack[_Options]
) -> dict[str, Any]: ...
@overload
def classification_report(
    y_true: ArrayLike, y_pred: ArrayLike, *, output_dict: bool, **options: Unpack[_Options]
) -> str | dict[str, Any]: ...
def classification_report(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: Iterable[LabelLike] | None = None,
    target_names: Collection[str] | None = None,
    sample_weight: ArrayLike | None = None,
    digits: int = 2,
    output_dict: bool = False,
    zero_division: str | float = "warn",
    backend: str | None = None,
) -> str | dict[str, Any]:
    """Tabulate the precision, recall, F1 and support of each class, and then their averages.

    Args:
        labels: The classes to list and their order. By default they are the labels that occur, sorted.
        target_names: A name to show for each class, in the same order.
        digits: The number of decimals in the text.
        output_dict: Return a dict of unrounded values instead of text.
        zero_division: The value of 0 / 0, as in `precision_score`.

    Returns:
        The table as text, or a dict from each line's name to its "precision", "recall", "f1-score" and
        "support". The averages are "micro avg", "macro avg", "weighted avg" and, for multilabel input,
        "samples avg". If each row has one label and no class is left out, the micro average is the single
        number "accuracy".

    >>> from gpueval import metrics
    >>> report = metrics.classification_report([0, 0, 1, 1], [0, 1, 1, 1], output_dict=True)
    >>> report["accuracy"], report["0"]["recall"], report["1"]["f1-score"]
    (0.75, 0.5, 0.8)
    """
    if not isinstance(digits, Integral) or digits < 0:
        raise InputError(f"digits must be a whole number of at least 0, not {digits!r}", option="digits")
    chosen = optional_labels(labels)
    truth, prediction = label_columns(y_true, y_pred)
    counted = count(truth, prediction, chosen, sample_weight, backend, by_row=True)
    classes = chosen or counted.seen
    if target_names is not None and len(target_names) != len(classes):
        mismatch = f"there are {len(classes)} classes but {len(target_names)} target_names"
        if chosen is None:
            raise InputError(f"{mismatch}; say which classes they name in ", Option("labels"))
        warn_caller(mismatch, UserWarning)

    def scores(average: str | None) -> list[np.ndarray]:
        """Return an array for each fraction, with a value per class or with the one average."""
        warn = average in (None, "samples")  # the other averages would repeat the first warnings
        return [
            np.atleast_1d(averaged(counted, name, fraction, average, zero_division, warn))
            for name, fraction in _FRACTIONS.items()
        ]

    support = counted.per_class.tp + counted.per_class.fn
    if chosen is None and truth.texts is None and not counted.multilabel and support.all():
        # The labels then keep the truth's type, whatever that of the predictions.
        classes = list(map({"b": bool, "f": float}.get(truth.type.kind, int), classes))
    names = list(map(str, classes) if target_names is None else target_names)
    per_class = list(map(_Line, names, zip(*scores(None)), support))
    kinds = ["micro", "macro", "weighted"]
    if counted.multilabel:
        kinds.append("samples")
    averages = [
        _Line(f"{kind} avg", [score.item() for score in scores(kind)], support.sum()) for kind in kinds
    ]
    if not counted.multilabel and set(classes) >= set(counted.seen):
        averages[0] = _Line("accuracy", [None, None, averages[0].scores[-1]], averages[0].support)
    if output_dict:
        return {line.name: _as_entry(line) for line in per_class + averages}
    width = max(digits, len("weighted avg"), *(len(str(name)) for name in names))
    return _as_text(per_class, averages, width, digits)


def _as_entry(line: _Line) -> float | dict[str, float]:
    scores = [float(score) for score in line.scores if score is not None]
    return scores[0] if len(scores) == 1 else dict(zip(_HEADINGS, [*scores, float(line.support)]))


def _as_text(per_class: list[_Line], averages: list[_Line], width: int, digits: int) -> str:
    def aligned(name: str, *cells: str | float) -> str:
        return f"{name!s:>{width}} " + "".join(f" {cell:>9}" for cell in cells) + "\n"

    def shown(line: _Line) -> str:
        scores = ("" if score is None else f"{score:.{digits}f}" for score in line.scores)
        return aligned(line.name, *scores, line.support)

    return "\n".join([aligned("", *_HEADINGS), "".join(map(shown, per_class)), "".join(map(shown, averages))])

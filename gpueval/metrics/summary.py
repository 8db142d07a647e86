"""`classification_report`: the per-class metrics as text or a dict, from one count."""

from numbers import Integral
from typing import Any

from gpueval.exceptions import InputError, warn_caller
from gpueval.formulas import count_ratios
from gpueval.metrics.checks import optional_labels
from gpueval.metrics.counting import count, label_columns
from gpueval.metrics.per_class import averaged

_FRACTIONS = {"precision": count_ratios.PRECISION, "recall": count_ratios.RECALL, "f1-score": count_ratios.F1}
_HEADINGS = (*_FRACTIONS, "support")

Line = tuple[Any, ...]  # a name, then a value per heading


def classification_report(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    target_names: Any = None,
    sample_weight: Any = None,
    digits: int = 2,
    output_dict: bool = False,
    zero_division: Any = "warn",
    backend: str | None = None,
) -> Any:
    """Precision, recall, F1 and support for each class, then their averages."""
    if not isinstance(digits, Integral) or digits < 0:
        raise InputError(f"digits must be a whole number of at least 0, not {digits!r}")
    chosen = optional_labels(labels)
    truth, prediction = label_columns(y_true, y_pred)
    counted = count(truth, prediction, chosen, sample_weight, backend, by_row=True)
    classes = chosen or counted.seen
    if target_names is not None and len(target_names) != len(classes):
        mismatch = f"there are {len(classes)} classes but {len(target_names)} target_names"
        if chosen is None:
            raise InputError(f"{mismatch}; say which classes they name in labels")
        warn_caller(mismatch, UserWarning)

    def scores(average: str | None) -> list[Any]:
        warn = average in (None, "samples")  # the other averages would repeat the first warnings
        return [
            averaged(counted, name, one, average, zero_division, warn) for name, one in _FRACTIONS.items()
        ]

    support = counted.per_class.tp + counted.per_class.fn
    if chosen is None and truth.texts is None and not counted.multilabel and support.all():
        # The labels then keep the truth's type, whatever that of the predictions.
        classes = list(map({"b": bool, "f": float}.get(truth.type.kind, int), classes))
    names = list(map(str, classes) if target_names is None else target_names)
    per_class = list(zip(names, *scores(None), support))
    kinds = ["micro", "macro", "weighted", *["samples"] * counted.multilabel]
    averages = [(f"{kind} avg", *scores(kind), support.sum()) for kind in kinds]
    if not counted.multilabel and set(classes) >= set(counted.seen):
        averages[0] = ("accuracy", None, None, *averages[0][3:])
    if output_dict:
        return {
            name: values[2] if values[0] is None else dict(zip(_HEADINGS, map(float, values)))
            for name, *values in per_class + averages
        }
    return _as_text(
        per_class, averages, max(digits, len("weighted avg"), *(len(str(name)) for name in names)), digits
    )


def _as_text(per_class: list[Line], averages: list[Line], width: int, digits: int) -> str:
    def aligned(name: Any, *cells: Any) -> str:
        return f"{name!s:>{width}} " + "".join(f" {cell:>9}" for cell in cells) + "\n"

    def shown(line: Line) -> str:
        name, *scores, support = line
        return aligned(name, *("" if score is None else f"{score:.{digits}f}" for score in scores), support)

    return "\n".join([aligned("", *_HEADINGS), "".join(map(shown, per_class)), "".join(map(shown, averages))])

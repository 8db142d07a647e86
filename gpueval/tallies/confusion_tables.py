"""Lays a confusion matrix and its classes out as tables for people to read."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpueval.formulas.count_ratios import Counts
from gpueval.formulas.display import shown_value
from gpueval.plots.grids import Grid
from gpueval.type_names import Label
from gpueval.wording import plural

RATES = "precision", "recall", "specificity", "f1"
MOST_LISTED_CLASSES = 30
_MOST_MATRIX_CLASSES = 20
_LISTED_MISTAKES = 10
_LONGEST_LABEL = 24


def shown_count(count: float) -> str:
    return f"{count:,}" if isinstance(count, int) else f"{count:,.0f}" if count >= 1e6 else f"{count:,.6g}"


def _shown_labels(labels: Sequence[Label | None]) -> list[str]:
    """Return the labels as text. Long ones are cut short, unless two would then look alike."""
    texts = ["(other)" if label is None else str(label) for label in labels]
    short = [text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 1]}…" for text in texts]
    return short if len(set(short)) == len(set(texts)) else texts


def matrix_grid(matrix: np.ndarray, labels: Sequence[Label | None]) -> Grid:
    """Return the matrix with its labels or, if that would be too wide, its largest mistakes."""
    names = _shown_labels(labels)
    if len(names) <= _MOST_MATRIX_CLASSES:
        lines = [[name, *map(shown_count, counts)] for name, counts in zip(names, matrix.tolist())]
        return Grid(["true \\ predicted", *names], lines, 1, [])
    true, predicted = matrix.nonzero()
    true, predicted = true[true != predicted], predicted[true != predicted]
    counts = matrix[true, predicted]
    largest = np.argsort(-counts, kind="stable")[:_LISTED_MISTAKES]
    lines = [[names[true[at]], names[predicted[at]], shown_count(counts.item(at))] for at in largest]
    note = f"The matrix of {len(names):,} classes is too wide to show. " + (
        f"These are the largest of its {plural(len(counts), 'kind')} of mistake."
        if len(counts)
        else "It has no mistakes."
    )
    return Grid(["true", "predicted", "count"], lines, 2, [note])


def class_grid(records: list[dict[str, Any]], most_classes: int | None) -> Grid:
    """Return a line for each record of `Confusion.to_records`, or for those with the most mistakes."""
    notes = []
    if most_classes is not None and len(records) > most_classes:
        notes.append(f"Of {len(records):,} classes, these {most_classes} have the most mistakes (fp + fn).")
        records = sorted(records, key=lambda record: -record["fp"] - record["fn"])[:most_classes]
    counted = "support", *Counts._fields
    lines = [
        [
            name,
            *(shown_count(record[cell]) for cell in counted),
            *(shown_value(None, record[rate]) for rate in RATES),
        ]
        for name, record in zip(_shown_labels([record["label"] for record in records]), records)
    ]
    return Grid(["label", *counted, *RATES], lines, 1, notes)

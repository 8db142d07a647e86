"""What one column has held in all updates so far."""

from typing import Any, NamedTuple

from gpueval.columns.column import Column
from gpueval.columns.number_types import BY_NAME, lowest_flagged
from gpueval.evaluation.inputs import EvaluationOptions
from gpueval.exceptions import InputError
from gpueval.tallies.calibration import clip_of
from gpueval.tallies.confusion import Confusion
from gpueval.tallies.labels import show_labels

EXACT_IN_FLOATS = 2**53
_WORDS = {"str": "text", "bytes": "bytes", "whole": "integers", "float": "floats", "number": "numbers"}


class ColumnSchema(NamedTuple):
    kind: str  # one of `_WORDS`; "number" where integers and floats mean the same
    width: int
    labels: frozenset[Any] | None  # None for amounts and scores
    within_unit: bool
    types: frozenset[str]
    has_huge_integer: bool
    headings: tuple[str, ...] | None

    @classmethod
    def of(cls, column: Column, kind: str, labels: Any = None, within_unit: bool = True) -> "ColumnSchema":
        """`kind` is for numbers; text has its own."""
        values, is_wide = column.values, column.type.name in ("int64", "uint64") and column.texts is None
        is_huge = is_wide and max(int(values.max()), -int(values.min())) > EXACT_IN_FLOATS
        return cls(
            type(column.texts[0]).__name__ if column.texts else kind,
            column.width,
            None if labels is None else frozenset(labels),
            within_unit,
            frozenset([column.type.name]),
            is_huge,
            tuple(column.headings) if column.headings and column.is_matrix else None,
        )

    @property
    def is_text(self) -> bool:
        return self.kind in ("str", "bytes")

    def as_amounts(self) -> "ColumnSchema":
        return self if self.is_text else self._replace(kind="number", labels=None, within_unit=True)

    def joined(self, other: "ColumnSchema", name: str) -> "ColumnSchema":
        if self == other:
            return self
        if self.kind != other.kind:
            raise InputError(
                f"{name} held {_WORDS[self.kind]} in earlier updates, but now holds {_WORDS[other.kind]}"
            )
        if self.width != other.width:
            raise InputError(f"{name} had {self.width} columns in earlier updates, but now has {other.width}")
        if self.headings and other.headings and self.headings != other.headings:
            before, now = show_labels(self.headings), show_labels(other.headings)
            raise InputError(f"{name} had the columns {before} in earlier updates, but now has {now}")
        types, is_huge = self.types | other.types, self.has_huge_integer or other.has_huge_integer
        if is_huge and len(types) > 1:
            raise InputError(f"{name} has integers past 2^53, so it must keep one type, not {_listed(types)}")
        labels = self.labels
        if labels is None or other.labels is None or not labels >= other.labels:
            labels = None if labels is None or other.labels is None else labels | other.labels
        within_unit, headings = self.within_unit and other.within_unit, self.headings or other.headings
        return ColumnSchema(self.kind, self.width, labels, within_unit, types, is_huge, headings)

    def require_one_rounding(self, name: str, question: EvaluationOptions) -> None:
        """A threshold is rounded to the scores' type, and log loss is clipped by it."""
        if self.kind != "float" or len(self.types) == 1:
            return
        asked, roundings = question.metrics, set()
        has_log_loss = any(named.name == "log_loss" for named in asked) if asked else self.width > 1
        has_threshold = question.threshold is not None and (
            not asked or any(named.metric.tally is Confusion for named in asked)
        )
        for kind in map(BY_NAME.__getitem__, self.types):
            lowest: Any = lowest_flagged(question.threshold, kind) if has_threshold else 0
            roundings.add((float(lowest), has_log_loss and clip_of(kind)))
        if len(roundings) > 1:
            raise InputError(
                f"{name} must keep one type, since the threshold or log loss differs "
                f"between {_listed(self.types)}"
            )


def _listed(types: frozenset[str]) -> str:
    return " and ".join(sorted(types))

"""`ColumnSchema`, which describes what one column has held in all updates so far."""

from collections.abc import Iterable
from typing import NamedTuple

from gpueval.columns.column import Column
from gpueval.columns.number_types import BY_NAME, lowest_flagged
from gpueval.evaluation.evaluation_options import EvaluationOptions
from gpueval.exceptions import InputError
from gpueval.tallies.calibration_terms import clip_of
from gpueval.tallies.confusion import Confusion
from gpueval.tallies.labels import show_labels
from gpueval.type_names import Label

EXACT_IN_FLOATS = 2**53  # float64 holds every integer up to this
_WORD_BY_KIND = {"str": "text", "bytes": "bytes", "whole": "integers", "float": "floats", "number": "numbers"}


class ColumnSchema(NamedTuple):
    """What later updates of a column are checked against. The field names are keys of a saved file."""

    kind: str  # a key of `_WORD_BY_KIND`; "number" where integers and floats mean the same
    width: int  # the columns of a matrix, or 1
    labels: frozenset[Label] | None  # None for amounts and scores
    within_unit: bool  # False once a score is outside [0, 1], which is checked only if a metric may need it
    types: frozenset[str]  # the names of the number types that it came in
    has_huge_integer: bool  # whether an integer was past `EXACT_IN_FLOATS`
    headings: tuple[str, ...] | None  # the column names of a matrix that came as a data frame

    @classmethod
    def of(
        cls, column: Column, kind: str, labels: Iterable[Label] | None = None, within_unit: bool = True
    ) -> "ColumnSchema":
        """Describe a column of one batch. `kind` applies to numbers, since text is "str" or "bytes"."""
        values = column.values
        is_64_bit_integer = column.type.name in ("int64", "uint64") and column.texts is None
        return cls(
            kind=type(column.texts[0]).__name__ if column.texts else kind,
            width=column.width,
            labels=None if labels is None else frozenset(labels),
            within_unit=within_unit,
            types=frozenset([column.type.name]),
            has_huge_integer=is_64_bit_integer
            and max(int(values.max()), -int(values.min())) > EXACT_IN_FLOATS,
            headings=tuple(column.headings) if column.headings and column.is_matrix else None,
        )

    @property
    def is_text(self) -> bool:
        return self.kind in ("str", "bytes")

    def as_amounts(self) -> "ColumnSchema":
        return self if self.is_text else self._replace(kind="number", labels=None, within_unit=True)

    def joined(self, later: "ColumnSchema", name: str) -> "ColumnSchema":
        """Return the schema of both, or raise if their rows cannot be stacked. `name` is for messages."""
        if self == later:
            return self
        if self.kind != later.kind:
            before, now = _WORD_BY_KIND[self.kind], _WORD_BY_KIND[later.kind]
            raise InputError(f"{name} held {before} in earlier updates, but now holds {now}", column=name)
        if self.width != later.width:
            raise InputError(
                f"{name} had {self.width} columns in earlier updates, but now has {later.width}", column=name
            )
        if self.headings and later.headings and self.headings != later.headings:
            before, now = show_labels(self.headings), show_labels(later.headings)
            raise InputError(
                f"{name} had the columns {before} in earlier updates, but now has {now}", column=name
            )
        types = self.types | later.types
        has_huge_integer = self.has_huge_integer or later.has_huge_integer
        if has_huge_integer and len(types) > 1:
            raise InputError(
                f"{name} has integers past 2^53, so it must keep one type, not {_listed(types)}", column=name
            )
        return self._replace(
            labels=_joined_labels(self.labels, later.labels),
            within_unit=self.within_unit and later.within_unit,
            types=types,
            has_huge_integer=has_huge_integer,
            headings=self.headings or later.headings,
        )

    def require_one_rounding(self, name: str, options: EvaluationOptions) -> None:
        """Refuse scores of several float types if the type changes a result.

        A threshold is rounded to the scores' type, and log loss is clipped at a value that depends on it.
        Neither holds for logits.
        """
        if self.kind != "float" or len(self.types) == 1 or options.logits:
            return
        metrics, threshold = options.metrics, options.one_threshold
        if metrics:
            has_log_loss = any(named.name in ("log_loss", "perplexity") for named in metrics)
            uses_threshold = any(named.metric.tally is Confusion for named in metrics)
        else:  # only a matrix has log loss among its default metrics
            has_log_loss, uses_threshold = self.width > 1, True
        types = [BY_NAME[type_name] for type_name in self.types]
        thresholds = set()
        if uses_threshold and threshold is not None:
            rounded = [lowest_flagged(threshold, number_type) for number_type in types]
            thresholds = {None if lowest is None else lowest.item() for lowest in rounded}
        clips = set(map(clip_of, types)) if has_log_loss else set()
        if len(thresholds) > 1 or len(clips) > 1:
            raise InputError(
                f"{name} must keep one type, since the threshold or log loss differs "
                f"between {_listed(self.types)}",
                column=name,
            )


def _joined_labels(ours: frozenset[Label] | None, theirs: frozenset[Label] | None) -> frozenset[Label] | None:
    if ours is None or theirs is None:
        return None
    return ours if ours >= theirs else ours | theirs  # there may be thousands, so a copy is avoided


def _listed(types: frozenset[str]) -> str:
    return " and ".join(sorted(types))

"""Keeps one name for each date among an accumulator's segments, whatever unit each batch has it in.

A date becomes a segment by its text, so "2024-01-01" and "2024-01-01T00:00:00" would otherwise be two.
"""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from gpueval.evaluation.accumulation.batches import Batch
from gpueval.evaluation.accumulation.schema import Schema
from gpueval.evaluation.accumulation.segment_sizes import SegmentSizes
from gpueval.evaluation.accumulation.state import AccumulatedState
from gpueval.type_names import Label

# It matches a time as numpy writes it in any unit, and as pandas and Arrow do.
_TIME = re.compile(r"(\d{4})(?:-(\d\d))?(?:-(\d\d))?(?:[T ](\d\d))?(?::(\d\d))?(?::(\d\d))?(?:\.(\d+))?")
_DEFAULT_FIELDS = "", "01", "01", "00", "00", "00", ""  # for those that the text leaves out

# The year, month, day, hour, minute, second and fraction of a second, as text.
Instant = tuple[str, ...]


class DateNames(NamedTuple):
    """The name that came first for each instant in each column of `by`. It is never changed once made."""

    first_names: dict[tuple[str, Instant], Label]

    @classmethod
    def of(cls, state: AccumulatedState, schema: Schema | None) -> "DateNames":
        date_names = cls({})
        for column, names in zip(schema.by if schema else (), zip(*state.groups)):
            _, date_names = date_names._renaming(column, dict.fromkeys(names))
        return date_names

    def applied_to_batch(self, batch: Batch, columns: list[str]) -> tuple[Batch, "DateNames"]:
        """Return the batch with its dates under their first names, and these names with its new ones."""
        date_names = self
        for column in columns:
            renaming, date_names = date_names._renaming(column, batch.by[column].texts or [])
            batch = _renamed_batch(batch, column, renaming)
        return batch, date_names

    def applied_to_state(
        self, state: AccumulatedState, columns: list[str]
    ) -> tuple[AccumulatedState, "DateNames"]:
        """Do the same for another accumulator's state. `columns` names all its columns of `by`, in order."""
        date_names = self
        for index, column in enumerate(columns):
            renaming, date_names = date_names._renaming(column, {group[index] for group in state.groups})
            if renaming:
                state = _renamed_state(state, index, column, renaming)
        return state, date_names

    def _renaming(self, column: str, names: Iterable[Label]) -> tuple[dict[Label, Label], "DateNames"]:
        """Return the first name of each name that must change, and these names with the new ones added.

        If two of `names` spell the same instant, the user has told them apart, so nothing is renamed.
        """
        keys = {name: (column, instant) for name in names if (instant := _instant(name))}
        if len(set(keys.values())) < len(keys):
            return {}, self
        known = self.first_names
        renaming = {name: known[key] for name, key in keys.items() if key in known and known[key] != name}
        new = {key: name for name, key in keys.items() if key not in known}
        return renaming, (DateNames(known | new) if new else self)


def _instant(name: Label) -> Instant | None:
    if not isinstance(name, str) or not (match := _TIME.fullmatch(name)):
        return None
    *fields, fraction = (field or default for field, default in zip(match.groups(), _DEFAULT_FIELDS))
    return *fields, fraction.rstrip("0")


def _renamed_batch(batch: Batch, column: str, renaming: dict[Label, Label]) -> Batch:
    if not renaming:
        return batch
    texts = [renaming.get(text, text) for text in batch.by[column].texts or []]
    return batch._replace(by=batch.by | {column: replace(batch.by[column], texts=texts)})


def _renamed_state(
    state: AccumulatedState, index: int, column: str, renaming: dict[Label, Label]
) -> AccumulatedState:
    groups = {
        (*group[:index], renaming.get(group[index], group[index]), *group[index + 1 :]): rows
        for group, rows in state.groups.items()
    }
    models = {
        name: model._replace(
            batches=tuple(_renamed_batch(batch, column, renaming) for batch in model.batches)
        )
        for name, model in state.models.items()
    }
    return AccumulatedState(state.origin, SegmentSizes.of(groups), models)

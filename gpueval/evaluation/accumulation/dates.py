"""Keeps one name for each date among an accumulator's segments, whatever unit each batch has it in."""

import re
from dataclasses import replace
from typing import Any, NamedTuple

from gpueval.evaluation.accumulation.batches import Batch
from gpueval.evaluation.accumulation.schema import Schema
from gpueval.evaluation.accumulation.state import AccumulatedState

# As numpy writes a time in any unit, and as pandas and Arrow do. The parts that are left out are the first.
_TIME = re.compile(r"(\d{4})(?:-(\d\d))?(?:-(\d\d))?(?:[T ](\d\d))?(?::(\d\d))?(?::(\d\d))?(?:\.(\d+))?")
_FIRSTS = "", "01", "01", "00", "00", "00", ""


def _instant(name: Any) -> tuple[str, ...] | None:
    if not isinstance(name, str) or not (match := _TIME.fullmatch(name)):
        return None
    *parts, fraction = (part or first for part, first in zip(match.groups(), _FIRSTS))
    return *parts, fraction.rstrip("0")


class DateNames(NamedTuple):
    """The name that came first for each instant of each column. Never changed once made."""

    first: dict[tuple[str, tuple[str, ...] | None], str]

    @classmethod
    def of(cls, holdings: AccumulatedState, schema: Schema | None) -> "DateNames":
        spellings = cls({})
        for column, names in zip(schema.by if schema else (), zip(*holdings.groups)):
            _, spellings = spellings._renaming(column, list(dict.fromkeys(names)))
        return spellings

    def _renaming(self, column: str, names: list[Any]) -> tuple[dict[Any, Any], "DateNames"]:
        """Names that were told apart among themselves stay as they are."""
        keys = {name: (column, instant) for name in names if (instant := _instant(name))}
        if len(set(keys.values())) < len(keys):
            return {}, self
        new: dict[Any, str] = {key: name for name, key in keys.items() if key not in self.first}
        renaming = {name: self.first[key] for name, key in keys.items() if self.first.get(key, name) != name}
        return renaming, DateNames(self.first | new) if new else self

    def applied(self, batch: Batch, columns: list[str]) -> tuple[Batch, "DateNames"]:
        spellings = self
        for column in columns:
            renaming, spellings = spellings._renaming(column, batch.by[column].texts or [])
            batch = _renamed(batch, column, renaming)
        return batch, spellings

    def applied_to_holdings(
        self, holdings: AccumulatedState, columns: list[str]
    ) -> tuple[AccumulatedState, "DateNames"]:
        spellings = self
        for at, column in enumerate(columns):
            renaming, spellings = spellings._renaming(column, list({group[at] for group in holdings.groups}))
            if renaming:
                groups = {
                    (*group[:at], renaming.get(group[at], group[at]), *group[at + 1 :]): rows
                    for group, rows in holdings.groups.items()
                }
                models = {
                    name: held._replace(
                        batches=tuple(_renamed(own, column, renaming) for own in held.batches)
                    )
                    for name, held in holdings.models.items()
                }
                holdings = AccumulatedState(holdings.origin, groups, models)
        return holdings, spellings


def _renamed(batch: Batch, column: str, renaming: dict[Any, Any]) -> Batch:
    if not renaming:
        return batch
    texts = [renaming.get(text, text) for text in batch.by[column].texts or []]
    return batch._replace(by=batch.by | {column: replace(batch.by[column], texts=texts)})

"""Finds the segment that a user names with `group`."""

from collections.abc import Hashable, Mapping
from contextlib import suppress
from itertools import product
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from gpueval.exceptions import InputError
from gpueval.reports.scoreboard import Scoreboard
from gpueval.tallies.labels import plain_label, show_labels

# A group as a user names it. A mapping's keys are matched by their text, so they may be of any type.
GroupLike: TypeAlias = Hashable | Mapping[Any, Hashable] | None


def place_of(board: Scoreboard, group: GroupLike, subject: str) -> int:
    """Return the place of a group. `subject` is what an error calls the result, such as "the report"."""
    if group is None:
        return 0
    if not board.groups:
        raise InputError(f"{subject} has no group {group!r}; group None is all rows", option="group")
    if not isinstance(group, Mapping) and len(board.columns) == 1:
        group = {board.columns[0]: group}
    if not isinstance(group, Mapping) or set(map(str, group)) != set(board.columns):
        columns = ", ".join(map(repr, board.columns))
        raise InputError(f"group must give a value for each of {columns}, not {group!r}", option="group")
    by_name = {str(name): value for name, value in group.items()}
    given = [by_name[name] for name in board.columns]
    for key in product(*map(_spellings, given)):
        with suppress(KeyError, TypeError):
            return board.places[key]
    known: list[Any] = [key[0] if len(key) == 1 else key for key in board.places]
    raise InputError(f"{subject} has no group {group!r}; it has {show_labels(known)}", option="group")


def _spellings(value: Hashable) -> list[Hashable]:
    """Return the forms under which a segment's value may be stored.

    Dates and ranges are stored as their text, and a narrow float as the number that its text spells.
    """
    if isinstance(value, np.floating):
        return [float(str(value))]
    return [plain_label(value)] if isinstance(value, Real | np.bool_) else [value, str(value)]

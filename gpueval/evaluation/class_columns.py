"""Matches the columns of a data frame of probabilities to the classes, by their names."""

from collections.abc import Callable
from contextlib import suppress
from itertools import product, takewhile
from typing import Any

from gpueval.columns.arrays import stack_columns
from gpueval.columns.column import Column
from gpueval.exceptions import InputError
from gpueval.tallies.labels import show_labels


def in_class_order(probabilities: Column, labels: list[Any], may_reorder: bool) -> Column:
    """Return the matrix with its columns in the order of `labels`.

    Columns whose names are not the classes, as `low` or `p_low` would be, are taken in the order given.
    """
    headings = probabilities.headings or []
    order = _columns_of(labels, headings) if len(headings) == len(labels) else None
    if order is None or order == sorted(order):
        return probabilities
    if not may_reorder:
        raise InputError(
            f"{probabilities.name} has the columns {show_labels(headings)}, but labels has the order "
            f"{show_labels(labels)}; reorder one of them, or leave labels out"
        )
    return stack_columns([probabilities.column_at(index) for index in order], probabilities.name)


def _columns_of(labels: list[Any], headings: list[str]) -> list[int] | None:
    """Tries each prefix and suffix that all names share, since part of the longest may belong to a class."""
    ends = product(_shared_lengths(headings), _shared_lengths([name[::-1] for name in headings]))
    spellings: list[Callable[[Any], Any]] = [str, _spelling]
    for (prefix, suffix), spell in product(ends, spellings):
        column_of = {spell(name[prefix : len(name) - suffix]): index for index, name in enumerate(headings)}
        if len(column_of) == len(labels) and column_of.keys() == set(map(spell, labels)):
            return [column_of[spell(label)] for label in labels]
    return None


def _shared_lengths(names: list[str]) -> range:
    shared = takewhile(lambda letters: len(set(letters)) == 1, zip(*names))
    return range(len(list(shared)) + 1)


def _spelling(label: Any) -> Any:
    """What is left of a label when case, spacing and the way of writing a number do not count."""
    text = label.decode(errors="replace") if isinstance(label, bytes) else str(label)
    with suppress(ValueError):
        return float(text)
    return "".join(text.casefold().replace("_", " ").split())

"""Matches the columns of a data frame of probabilities to the classes, by their names."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import product, takewhile

from gpueval.columns.arrays import stack_columns
from gpueval.columns.column import Column
from gpueval.exceptions import InputError
from gpueval.tallies.labels import show_labels
from gpueval.type_names import Label
from gpueval.wording import Option


def in_class_order(probabilities: Column, labels: Sequence[Label], may_reorder: bool) -> Column:
    """Return the matrix with its columns in the order of `labels`.

    A name matches a class if it holds that class, as "low" or "p_low" does. If the names do not match the
    classes, the columns are taken in the order given.
    """
    headings = probabilities.headings or []
    order = _column_of_each_class(labels, headings) if len(headings) == len(labels) else None
    if order is None or order == sorted(order):
        return probabilities
    if not may_reorder:
        raise InputError(
            f"{probabilities.name} has the columns {show_labels(headings)}, but ",
            Option("labels"),
            f" has the order {show_labels(labels)}; reorder one of them, or leave ",
            Option("labels"),
            " out",
            column=probabilities.name,
        )
    return stack_columns([probabilities.column_at(index) for index in order], probabilities.name)


def _column_of_each_class(labels: Sequence[Label], headings: list[str]) -> list[int] | None:
    """Return the position of each class among the headings, or None if they do not match.

    Every prefix and suffix that the headings share is tried, since part of the longest one may belong to the
    classes, as the "l" does in "p_low" and "p_large".
    """
    prefixes = _shared_prefix_lengths(headings)
    suffixes = _shared_prefix_lengths([name[::-1] for name in headings])
    spellings: list[Callable[[Label], str | float]] = [str, _loose_spelling]
    for prefix, suffix, spell in product(prefixes, suffixes, spellings):
        column_of = {spell(name[prefix : len(name) - suffix]): index for index, name in enumerate(headings)}
        if len(column_of) == len(labels) and column_of.keys() == set(map(spell, labels)):
            return [column_of[spell(label)] for label in labels]
    return None


def _shared_prefix_lengths(names: list[str]) -> range:
    shared = takewhile(lambda letters: len(set(letters)) == 1, zip(*names))
    return range(len(list(shared)) + 1)


def _loose_spelling(label: Label) -> str | float:
    """Return a form of the label in which case, spacing and the way of writing a number do not count."""
    text = label.decode(errors="replace") if isinstance(label, bytes) else str(label)
    with suppress(ValueError):
        return float(text)
    return "".join(text.casefold().replace("_", " ").split())

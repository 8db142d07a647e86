"""Reads a suite's TOML file. Paths in it count from its folder."""

import difflib
import glob
import tomllib
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple

from gpueval.exceptions import InputError
from gpueval.io.request import Request
from gpueval.io.suites.gates import Gate
from gpueval.tallies.labels import show_labels

_LISTS = ("files", "pred", "proba", "metric", "by", "na")
_SCALARS = ("positive", "threshold", "truth_threshold", "memory_limit")  # text on the command line
_WHOLE_NUMBERS = ("resamples", "seed", "skip")
_NUMBERS = ("ci", "at_least", "at_most", "margin")


class Suite(NamedTuple):
    datasets: dict[str, Request]
    gates: list[Gate]


def read_suite(path: Path) -> Suite:
    try:
        content = tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"{str(path)!r} cannot be read as TOML: {error}") from None
    _require_known(content, ["dataset", "gate"], repr(str(path)))
    suite, escaped = Suite({}, []), Path(glob.escape(str(path.parent)))
    for place, table in _tables(content, "dataset", ["name", *(field.name for field in fields(Request))]):
        _require(table, ["name", "files", "truth"], place)
        if (name := table.pop("name")) in suite.datasets:
            raise InputError(f"two data sets are named {name!r}")
        table["files"] = [
            (escaped if glob.has_magic(one) and not (path.parent / one).exists() else path.parent) / one
            for one in table["files"]
        ]
        table["html"] = table.get("html") and path.parent / table["html"]
        suite.datasets[name] = Request(**table)
    if not suite.datasets:
        raise InputError(f"{str(path)!r} has no [[dataset]] table")
    for place, table in _tables(content, "gate", [field.name for field in fields(Gate)]):
        _require(table, ["metric"], place)
        table["baseline"] = table.get("baseline") and path.parent / table["baseline"]
        if table.get("dataset") not in (None, *suite.datasets):
            raise InputError(
                f"{place} names the data set {table['dataset']!r}, but they are "
                f"{show_labels(list(suite.datasets))}"
            )
        try:
            suite.gates.append(Gate(**table))
        except InputError as error:
            raise InputError(f"{place}: {error}") from None
    return suite


def _tables(content: dict[str, Any], kind: str, keys: list[str]) -> list[tuple[str, dict[str, Any]]]:
    tables, typed = content.get(kind, []), []
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise InputError(f"each {kind} is a table that starts with [[{kind}]]")
    for number, table in enumerate(tables, 1):
        place, spelt = f"[[{kind}]] {number}", {key.replace("-", "_"): value for key, value in table.items()}
        if len(spelt) < len(table):
            raise InputError(f"{place} has a key twice, with a dash and with an underscore")
        _require_known(table, keys, place)
        typed.append(
            (
                place,
                {
                    key: _typed(key, value, place, kind == "dataset" and key in _LISTS)
                    for key, value in spelt.items()
                },
            )
        )
    return typed


def _typed(key: str, value: Any, place: str, is_list: bool) -> Any:
    fits: Any
    if is_list:
        listed = [value] if isinstance(value, str) else value
        fits, wanted = (
            isinstance(listed, list) and listed and all(isinstance(one, str) for one in listed),
            "text, or a list of it",
        )
    elif key in _SCALARS:
        listed, fits, wanted = (
            str(value),
            type(value) in (str, int, float) or (key, type(value)) == ("positive", bool),
            "a number or text",
        )
    elif key in _WHOLE_NUMBERS:
        listed, fits, wanted = value, type(value) is int, "a whole number"
    elif key in _NUMBERS:
        listed, fits, wanted = value, type(value) in (int, float) and value == value, "a number"
    else:
        listed, fits, wanted = value, isinstance(value, str) and value, "text"
    if not fits:
        raise InputError(f"{place}: {key!r} must be {wanted}, not {value!r}")
    return listed


def _require_known(table: dict[str, Any], keys: list[str], place: str) -> None:
    for key in table:
        if key.replace("-", "_") not in keys:
            near = difflib.get_close_matches(key, keys)
            hint = (
                f"did you mean {show_labels(near)}?" if near else f"the keys are {', '.join(map(repr, keys))}"
            )
            raise InputError(f"{place} has the unknown key {key!r}; {hint}")


def _require(table: dict[str, Any], keys: list[str], place: str) -> None:
    if lacking := [key for key in keys if key not in table]:
        raise InputError(f"{place} lacks {show_labels(lacking)}")

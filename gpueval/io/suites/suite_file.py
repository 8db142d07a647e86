"""Reads a suite's TOML file. Paths in the file are relative to its folder.

The keys of a [[dataset]] are its name and the flags of `gpueval evaluate`, and the keys of a [[gate]] are
the fields of `Gate`. The type of each flag or field decides which values its key takes.
"""

import difflib
import glob
import tomllib
from collections.abc import Iterable
from dataclasses import MISSING, fields
from pathlib import Path
from typing import Any, NamedTuple, get_origin

from gpueval.exceptions import InputError, with_prefix
from gpueval.io.flags import Default, is_list, without_none
from gpueval.io.request import Request, flags_of
from gpueval.io.suites.gates import Gate
from gpueval.tallies.labels import show_labels


class Suite(NamedTuple):
    datasets: dict[str, Request]
    gates: list[Gate]


class _Key(NamedTuple):
    annotation: Any
    is_required: bool
    besides_text: tuple[type, ...] = ()  # other types that are taken, and turned into text


class _Table(NamedTuple):
    title: str  # as messages call it, such as "[[gate]] 2"
    values: dict[str, Any]


_DATASET_KEYS = {"name": _Key(str, is_required=True)} | {
    flag.name: _Key(flag.type, flag.default is Default.REQUIRED, flag.suite_types)
    for flag in flags_of("evaluate")
}
_GATE_KEYS = {field.name: _Key(field.type, field.default is MISSING) for field in fields(Gate)}


def read_suite(path: Path) -> Suite:
    """Return a suite's data sets and gates. No file of predictions is opened."""
    try:
        content = tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"{str(path)!r} cannot be read as TOML: {error}") from None
    _require_known(content, ["dataset", "gate"], repr(str(path)))

    datasets: dict[str, Request] = {}
    for table in _tables(content, "dataset", _DATASET_KEYS, path.parent):
        _require_complete(table, _DATASET_KEYS)
        if (name := table.values.pop("name")) in datasets:
            raise InputError(f"two data sets are named {name!r}")
        datasets[name] = Request(**table.values)
    if not datasets:
        raise InputError(f"{str(path)!r} has no [[dataset]] table")

    gates = [_gate(table, list(datasets)) for table in _tables(content, "gate", _GATE_KEYS, path.parent)]
    return Suite(datasets, gates)


def _gate(table: _Table, dataset_names: list[str]) -> Gate:
    _require_complete(table, _GATE_KEYS)
    if (dataset := table.values.get("dataset")) not in (None, *dataset_names):
        raise InputError(
            f"{table.title} names the data set {dataset!r}, but they are {show_labels(dataset_names)}",
            option="dataset",
        )
    try:
        return Gate(**table.values)
    except InputError as error:
        raise with_prefix(f"{table.title}: ", error) from None


def _tables(content: dict[str, Any], kind: str, keys: dict[str, _Key], folder: Path) -> list[_Table]:
    """Return the tables of one kind, with their values checked. A dash in a key stands for an underscore."""
    written = content.get(kind, [])
    if not isinstance(written, list) or not all(isinstance(table, dict) for table in written):
        raise InputError(f"each {kind} is a table that starts with [[{kind}]]")
    tables = []
    for number, table in enumerate(written, 1):
        title = f"[[{kind}]] {number}"
        values = {name.replace("-", "_"): value for name, value in table.items()}
        if len(values) < len(table):
            raise InputError(f"{title} has a key twice, with a dash and with an underscore")
        _require_known(table, list(keys), title)
        for name, value in values.items():
            if expected := _expected_instead(value, keys[name]):
                raise InputError(f"{title}: {name!r} must be {expected}, not {value!r}", option=name)
            values[name] = _converted(value, keys[name], folder)
        tables.append(_Table(title, values))
    return tables


def _expected_instead(value: Any, key: _Key) -> str | None:
    """Return in words what the key takes, or None if it takes this value."""
    kind = without_none(key.annotation)
    if is_list(kind):
        is_texts = isinstance(value, list) and value and all(isinstance(item, str) for item in value)
        return None if is_texts or isinstance(value, str) else "text, or a list of it"
    # Exact types are compared, since True would pass for an int.
    if key.besides_text:
        return None if type(value) in (str, *key.besides_text) else "a number or text"
    if get_origin(kind) is dict:
        cells = value.values() if isinstance(value, dict) else [value]
        is_segment = cells and not any(isinstance(cell, dict | list) for cell in cells)
        return None if is_segment else 'a value, or a table such as {region = "north"}'
    if kind is bool:
        return None if type(value) is bool else "true or false"
    if kind is int:
        return None if type(value) is int else "a whole number"
    if kind is float:
        return None if type(value) in (int, float) and value == value else "a number"  # NaN is unequal
    return None if isinstance(value, str) and value else "text"


def _converted(value: Any, key: _Key, folder: Path) -> Any:
    """Return a checked value as the type that its key is declared with."""
    kind = without_none(key.annotation)
    if is_list(kind):
        items = [value] if isinstance(value, str) else value
        return [_pattern_in(folder, item) for item in items] if kind == list[Path] else items
    if get_origin(kind) is dict:
        return {name: str(cell) for name, cell in (value if isinstance(value, dict) else {"": value}).items()}
    if kind is Path:
        return folder / value
    return str(value) if key.besides_text else value


def _pattern_in(folder: Path, pattern: str) -> Path:
    """Join a file's name or pattern to the folder, whose own name must not be taken for a pattern."""
    if glob.has_magic(pattern) and not (folder / pattern).exists():
        return Path(glob.escape(str(folder))) / pattern
    return folder / pattern


def _require_known(names: Iterable[str], known: list[str], title: str) -> None:
    for name in names:
        if name.replace("-", "_") in known:
            continue
        if near := difflib.get_close_matches(name, known):
            hint = f"did you mean {show_labels(near)}?"
        else:
            hint = f"the keys are {', '.join(map(repr, known))}"
        raise InputError(f"{title} has the unknown key {name!r}; {hint}")


def _require_complete(table: _Table, keys: dict[str, _Key]) -> None:
    if lacking := [name for name, key in keys.items() if key.is_required and name not in table.values]:
        raise InputError(f"{table.title} lacks {show_labels(lacking)}", option=lacking[0])

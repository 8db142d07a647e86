"""Says which keys are repeated or unmatched, and which flag the files suggest for it."""

import re
import shlex
from contextlib import suppress

from gpueval.exceptions import InputError
from gpueval.io.joins.key_database import Keys, Repeats
from gpueval.io.joins.keys import KeyedFiles, show_key
from gpueval.wording import plural

_COLUMNS_COMPARED = 50
_MODELS_SHOWN = 3
_FRACTION = re.compile(r"[+-]?\d*[.,]\d+([eE][+-]?\d+)?")
_NAME_OF_MODELS = re.compile(r"(?i)model|method|algo|system|estimator|learner|classifier")


def _listed(keys: Keys) -> str:
    more = keys.number - len(keys.first)
    return ", ".join(map(show_key, keys.first)) + (f" and {more:,} more" if more else "")


def repeated(files: KeyedFiles, repeats: Repeats, within: str, advice: str) -> InputError:
    first, second = map(files.stack.describe_row, repeats.rows)
    return InputError(
        f"{files.stack.title} has {plural(repeats.keys.number, 'key')} more than once{within}: "
        f"{_listed(repeats.keys)}; the first is in {first} and {second}{advice}",
        option="on",
    )


def advice_on_repeats(files: KeyedFiles, rows: list[int], other: KeyedFiles | None, may_be_long: bool) -> str:
    """Suggest a flag for a free column that tells the two rows apart.

    `other` is the other side of the join, and `may_be_long` says that `--model-column` could apply.
    """
    differing: list[str] = []
    with suppress(InputError):  # such as a column that only the first file has
        first, second = (
            files.stack.cells_at([*files.keys, *files.free[:_COLUMNS_COMPARED]], row) for row in rows
        )
        differing = [
            name
            for name, cell in first.items()
            if name in files.free
            and cell != second[name]
            and not _FRACTION.fullmatch(str(cell))
            and not isinstance(cell, list | dict)
        ]
    differing.sort(key=lambda name: not _NAME_OF_MODELS.search(name))
    for name in differing:
        if other is None or other.stack.has(name):
            return (
                f"; those rows differ in {name!r}, so if it is part of the key, add --on {shlex.quote(name)}"
            )
        if may_be_long:
            return f"; if {name!r} names the models, give --model-column {shlex.quote(name)}"
    return ""


def unmatched(
    truth: KeyedFiles | None, predicted: KeyedFiles, lacking: dict[str | None, Keys], strays: Keys
) -> list[str]:
    """Return a clause for each model that lacks keys, and one for the predictions that have no truth."""
    source = f" of {truth.stack.title}" if truth else ""
    clauses = [
        f"{predicted.stack.title if model is None else f'model {model!r}'} has no prediction for "
        f"{plural(keys.number, 'key')}{source} ({_listed(keys)})"
        for model, keys in list(lacking.items())[:_MODELS_SHOWN]
    ]
    if len(lacking) > _MODELS_SHOWN:
        clauses.append(f"keys are also lacking in {plural(len(lacking) - _MODELS_SHOWN, 'more model')}")
    if strays.number:
        fault = f"whose key is not in {truth.stack.title}" if truth else "without a key"
        shown = f" ({_listed(strays)})" if truth else ""
        clauses.append(f"{predicted.stack.title} has {plural(strays.number, 'row')} {fault}{shown}")
    return clauses

"""Turns the library's errors into a line on standard error and an exit status."""

import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import typer

from gpueval.cli.output import BAD_INPUT, FAILED_CHECK, say
from gpueval.exceptions import BackendMismatch, BackendUnavailable, InputError

_EXPECTED = (InputError, BackendUnavailable, BackendMismatch, MemoryError)

_FLAGS = {
    'missing="drop"': "--missing drop",
    'backend="cpu"': "--backend cpu",
    'task="regression", "binary" or "multiclass"': "--task regression, binary or multiclass",
    "labels and pos_label apply": "--positive and --proba apply",
    "at_least": "--at-least",
    "at_most": "--at-most",
    **{f"{cell}_cost": f"--{cell}-cost" for cell in ("tp", "fp", "fn", "tn")},
    "memory_limit": "--memory-limit",
    "pos_label": "--positive",
    "outside labels=": "that --proba has no column for",
}
# Users' text is always quoted in a message, and is matched first so that it is left alone.
_QUOTED = r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_TERMS = re.compile("|".join([_QUOTED, *map(re.escape, _FLAGS)]))
_ROWS = re.compile(rf"{_QUOTED}|(?<!data )\brow (\d+)\b")


@contextmanager
def in_terms_of_files(place_of_row: Callable[[int], str]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(
            _ROWS.sub(lambda term: place_of_row(int(term[1])) if term[1] else term[0], str(error))
        ) from None


def message_of(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "the rows do not fit in memory; --memory-limit takes them in batches"
    if not isinstance(error, _EXPECTED):
        return f"unexpected {error!r}"
    return _in_terms_of_flags(error)


def _in_terms_of_flags(message: object) -> str:
    return _TERMS.sub(lambda term: _FLAGS.get(term[0], term[0]), str(message))


@contextmanager
def reported() -> Iterator[None]:
    """Also shows the library's warnings as the command's own."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: say(f"gpueval: warning: {_in_terms_of_flags(message)}")
            yield
    except _EXPECTED as error:
        say(f"gpueval: {message_of(error)}")
        raise typer.Exit(FAILED_CHECK if isinstance(error, BackendMismatch) else BAD_INPUT) from None

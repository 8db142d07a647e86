"""Turns the library's errors into a line on standard error and an exit status."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import typer

from gpueval.evaluation.text import printable
from gpueval.exceptions import BackendMismatch, BackendUnavailable, InputError

DISAGREEMENT = 1
BAD_INPUT = 2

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
_TERMS = re.compile("|".join([_QUOTED, r"(?<!data )\brow (\d+)\b", *map(re.escape, _FLAGS)]))


@contextmanager
def reported(place_of_row: Callable[[int], str] = "row {}".format) -> Iterator[None]:
    def for_the_terminal(term: re.Match[str]) -> str:
        return place_of_row(int(term[1])) if term[1] else _FLAGS.get(term[0], term[0])

    try:
        yield
    except (InputError, BackendUnavailable, BackendMismatch) as error:
        typer.echo(f"gpueval: {printable(_TERMS.sub(for_the_terminal, str(error)))}", err=True)
        raise typer.Exit(DISAGREEMENT if isinstance(error, BackendMismatch) else BAD_INPUT) from None

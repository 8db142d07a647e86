"""Turns the library's errors into a line on standard error and an exit status.

A message carries its rows and options as parts. Only those parts are reworded, so a user's text never is.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import typer

from gpueval.cli.output import BAD_INPUT, FAILED_CHECK, say
from gpueval.exceptions import BackendMismatch, BackendUnavailable, InputError
from gpueval.io.request import FLAGS
from gpueval.wording import Message, Option, Row, one_of

_EXPECTED = (InputError, BackendUnavailable, BackendMismatch, MemoryError)
_FLAG_FOR_KEYWORD = {flag.keyword or flag.name: flag.spelling for flag in FLAGS}


@contextmanager
def reported() -> Iterator[None]:
    """End the command with a message and an exit status if the block raises an expected error.

    The library's warnings in the block are printed as the command's warnings.
    """
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda warning, *_: say(f"gpueval: warning: {_in_terms_of_flags(warning)}")
            yield
    except _EXPECTED as error:
        say(f"gpueval: {message_of(error)}")
        raise typer.Exit(FAILED_CHECK if isinstance(error, BackendMismatch) else BAD_INPUT) from None


@contextmanager
def in_terms_of_files(describe_row: Callable[[int], str]) -> Iterator[None]:
    """Make an `InputError` from the block name each of its rows as a row of a file."""
    try:
        yield
    except InputError as error:
        parts = [
            describe_row(int(part.number)) if isinstance(part, Row) else part
            for part in Message.of(error).parts
        ]
        raise InputError(*parts, column=error.column, option=error.option) from None


def message_of(error: Exception) -> str:
    """Return any error's message as the command line shows it."""
    if isinstance(error, MemoryError):
        return "the rows do not fit in memory; --memory-limit takes them in batches"
    if not isinstance(error, _EXPECTED):
        return f"unexpected {error!r}"
    return _in_terms_of_flags(error)


def _in_terms_of_flags(problem: Exception | str) -> str:
    message = Message(problem) if isinstance(problem, str) else Message.of(problem)
    return "".join(_as_flag(part) if isinstance(part, Option) else str(part) for part in message.parts)


def _as_flag(option: Option) -> str:
    flag = _FLAG_FOR_KEYWORD.get(option.name)
    if flag is None:
        return str(option)
    if not option.values:
        return flag
    if option.values == ("",):  # a bare keyword stands for the values that were passed to it
        return f"those of {flag}"
    return f"{flag} {one_of(option.values)}"

"""The text of messages and tables."""

from collections.abc import Sequence
from typing import NamedTuple, Self


def printable(text: str) -> str:
    """Users' names must not carry escape sequences or line breaks into a terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def plural(count: float, noun: str) -> str:
    """Return the count with its noun, such as "1 row" or "2,500 rows"."""
    return f"{count:,.0f} {noun}" if count == 1 else f"{count:,.0f} {noun}s"


class Row(NamedTuple):
    """A row in a message, counted from 0. The command line shows it as a row of a file."""

    number: int

    def __str__(self) -> str:
        return f"row {self.number}"


class Option:
    """An option in a message, with any values that are suggested for it. The command line shows its flag.

    An empty value gives the bare keyword, as in `labels=`.
    """

    def __init__(self, name: str, *values: str) -> None:
        self.name, self.values = name, values

    def __str__(self) -> str:
        quoted = [f'"{value}"' if value else "" for value in self.values]
        return f"{self.name}={one_of(quoted)}" if quoted else self.name


class Message(str):
    """The text of an error or a warning, which remembers the rows and options that it was joined from.

    >>> Message("y_true is NaN at ", Row(3), "; ", Option("missing", "drop"), " leaves it out")
    'y_true is NaN at row 3; missing="drop" leaves it out'
    """

    parts: tuple[str | Row | Option, ...]

    def __new__(cls, *parts: str | Row | Option) -> Self:
        message = super().__new__(cls, "".join(map(str, parts)))
        message.parts = tuple(
            inner for part in parts for inner in (part.parts if isinstance(part, Message) else [part])
        )
        return message

    @classmethod
    def of(cls, error: BaseException) -> "Message":
        """Return the message of any error or warning, with its parts if it has them."""
        return error.args[0] if error.args and isinstance(error.args[0], Message) else cls(str(error))

    def __reduce__(self) -> tuple[type, tuple[str | Row | Option, ...]]:
        return Message, self.parts  # an error on a Dask worker is pickled


def one_of(choices: Sequence[str]) -> str:
    """Return the choices as "a, b or c"."""
    return " or ".join(filter(None, [", ".join(choices[:-1]), choices[-1]]))

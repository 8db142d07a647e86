"""How a flag is declared. The declarations themselves are the fields of `Request`, in request.py."""

from dataclasses import MISSING, Field, dataclass, replace
from enum import Enum, auto
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

EVALUATE = ("evaluate",)
COMPARE = ("compare",)
THRESHOLD = ("threshold",)
SUITE = ("suite",)
CONFUSION = ("confusion",)
CURVE = ("curve",)
SCORING = EVALUATE + COMPARE + CONFUSION  # the commands that take labels and matrices as well as scores
READING_FILES = SCORING + THRESHOLD + CURVE


class Default(Enum):
    REQUIRED = auto()
    OF_FIELD = auto()


@dataclass(frozen=True)
class Flag:
    """Annotates a field of `Request`, which supplies the flag's name, type and default.

    A field has several of these if its help, type or default differs between commands.

    Attributes:
        metavar: What stands for the value in `--help`. None shows the choices of a `Literal`.
        help: The flag's line in `--help`.
        commands: The commands that take the flag. Those of `evaluate` are also keys of a suite's data set.
        keyword: The library's keyword for the same thing, if it differs. A message that names the keyword
            is shown with the flag in its place.
        suite_types: The types that a suite may give besides text. They are turned into text, which is what
            the command line would give.
        positional: Whether the value is given without `--name`.
        listed_after: The flag that this one follows in `--help`, if that is not the field above it.
        type: The type in these commands, if it is not the field's.
        default: The default in these commands, if it is not the field's.
        name: The field's name, which `bound_to` fills in.
    """

    metavar: str | None
    help: str
    commands: tuple[str, ...] = READING_FILES
    keyword: str | None = None
    suite_types: tuple[type, ...] = ()
    positional: bool = False
    listed_after: str | None = None
    type: Any = None
    default: str | float | Default | None = Default.OF_FIELD
    name: str = ""

    @property
    def spelling(self) -> str:
        """The flag as it is typed, such as "--memory-limit"."""
        return "--" + self.name.replace("_", "-")

    def bound_to(self, field: Field) -> "Flag":
        """Return this flag with the field's name, and its type and default unless the flag has others."""
        default = self.default
        if default is Default.OF_FIELD:
            default = Default.REQUIRED if field.default is MISSING else field.default
        return replace(self, name=field.name, type=self.type or get_args(field.type)[0], default=default)


def declared_on(field: Field) -> list[Flag]:
    """Return the flags that annotate a field, each complete with its name, type and default."""
    _, *flags = get_args(field.type)
    return [flag.bound_to(field) for flag in flags]


def without_none(annotation: Any) -> Any:
    """Return X for the annotation `X | None`, and any other annotation as it is."""
    if get_origin(annotation) not in (Union, UnionType):
        return annotation
    [kept] = (member for member in get_args(annotation) if member is not NoneType)
    return kept


def is_list(annotation: Any) -> bool:
    return get_origin(without_none(annotation)) is list

"""The flags that say how text files are written."""

import codecs
from dataclasses import dataclass, fields

from gpueval.exceptions import InputError

QUOTES = {"doubled": ('"', '"'), "backslash": ('"', "\\"), "none": ("", "")}  # the quote, and its escape


@dataclass(frozen=True)
class Dialect:
    delimiter: str | None = None
    decimal: str = "."
    skip: int = 0
    encoding: str | None = None
    quote: str | None = None
    na: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.decimal not in (".", ","):
            raise InputError(f"--decimal must be a point or a comma, not {self.decimal!r}", option="decimal")
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise InputError(
                f"--delimiter must be one character, or the word tab, not {self.delimiter!r}",
                option="delimiter",
            )
        if self.quote not in (None, *QUOTES):
            raise InputError(
                f"--quote must be one of {', '.join(QUOTES)}, not {self.quote!r}", option="quote"
            )
        if not 0 <= self.skip < 2**31:
            raise InputError(f"--skip must be a number of lines, not {self.skip!r}", option="skip")
        try:
            "".encode(codecs.lookup(self.encoding or "utf-8").name)
        except (LookupError, ValueError):
            raise InputError(
                f"--encoding {self.encoding!r} is not known; try cp1252 or utf-16", option="encoding"
            ) from None

    @property
    def separator(self) -> str | None:
        """The delimiter as the character that it names."""
        return "\t" if self.delimiter in ("tab", "\\t") else self.delimiter

    def unused_for(self, kinds: set[str]) -> list[str]:
        """Return the flags that were given, but apply to none of these kinds of text file."""
        if "CSV" in kinds:
            return []
        usable = ("encoding", "na") if kinds else ()  # these two also apply to JSON
        given = (field.name for field in fields(self) if getattr(self, field.name) != field.default)
        return [f"--{name}" for name in given if name not in usable]

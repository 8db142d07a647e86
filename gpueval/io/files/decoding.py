"""Turns any text input into a regular file in UTF-8, which DuckDB can read more than once."""

import codecs
import glob
import io
import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from gpueval.disk import spilling
from gpueval.exceptions import InputError
from gpueval.io.files.dialect import Dialect

STANDARD_INPUT = Path("-")


class ReadableText(NamedTuple):
    path: Path
    folder: tempfile.TemporaryDirectory[str] | None = None  # of a copy; deleted with this object, or at exit

    @property
    def is_copy(self) -> bool:
        return self.folder is not None


def readable_text(path: Path, dialect: Dialect) -> ReadableText:
    """Return the file itself if DuckDB can read it as it is, or else a copy."""
    # DuckDB takes a name such as a[1].csv for a pattern, and then splits it at a backslash too.
    is_misread = os.sep != "\\" and "\\" in str(path.absolute()) and glob.has_magic(str(path.absolute()))
    if path != STANDARD_INPUT and path.is_file() and dialect.encoding is None and not is_misread:
        return ReadableText(path)
    return copied_text(path, dialect)


def likely_encoding(opening: bytes) -> str:
    """Return the encoding that a message suggests for text that is not UTF-8 and starts with these bytes."""
    return "utf-16" if opening.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "cp1252"


def copied_text(path: Path, dialect: Dialect) -> ReadableText:
    """Return a temporary copy in UTF-8, in which every line ends in the same way."""
    if path == STANDARD_INPUT and sys.stdin is None:
        raise InputError("standard input is closed")
    encoding = dialect.encoding or "utf-8-sig"
    with spilling():
        folder = tempfile.TemporaryDirectory(prefix="gpueval-")
        copy = Path(folder.name, "text").open("w", encoding="utf-8")  # noqa: SIM115
    try:
        raw = sys.stdin.buffer if path == STANDARD_INPUT else path.open("rb")
        stream = pa.CompressedInputStream(raw, "gzip") if path.suffix.lower() == ".gz" else raw
        with copy, io.TextIOWrapper(stream, encoding) as text:
            shutil.copyfileobj(text, copy)
    except UnicodeError as error:
        likely = likely_encoding(error.object if isinstance(error, UnicodeDecodeError) else b"")
        advice = "give its --encoding" if dialect.encoding else f"give --encoding {likely}"
        raise InputError(
            f"{str(path)!r} is not {encoding.removesuffix('-sig')} ({error}); {advice}, "
            "or if it is not plain text, name a file with the ending of its kind",
            option="encoding",
        ) from None
    except OSError as error:
        raise InputError(f"{str(path)!r} cannot be copied to {tempfile.gettempdir()!r}: {error}") from None
    return ReadableText(Path(copy.name), folder)

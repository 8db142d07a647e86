"""Writing to disk: files that appear whole or not at all, and room for rows that do not fit in memory."""

import os
import secrets
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from gpueval.exceptions import DiskError
from gpueval.wording import Option


@contextmanager
def written_atomically(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a temporary file that replaces `path` once the block has ended without an error."""
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{secrets.token_hex(8)}.tmp") if target.name else target
    try:
        if target.exists() and not target.is_file():
            raise OSError("it is not a regular file")
        try:
            with draft.open("xb") as file:
                if target.exists():
                    draft.chmod(target.stat().st_mode)
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise DiskError(f"cannot write {str(path)!r}: {error.strerror or error}") from None


@contextmanager
def spilling() -> Iterator[None]:
    """Turn a failure to write temporary files into a `DiskError` that says what to do about it."""
    try:
        yield
    except OSError as error:
        raise DiskError(
            f"cannot spill rows to {tempfile.gettempdir()!r}: {error.strerror or error}; "
            "free some space there, name another folder in TMPDIR, or raise ",
            Option("memory_limit"),
        ) from None


class SpillFile:
    """A temporary file of arrays. It has no name, so the system frees it however the process ends."""

    def __init__(self) -> None:
        with spilling():
            self.file = tempfile.TemporaryFile(buffering=0, prefix="gpueval-")  # noqa: SIM115
        weakref.finalize(self, self.file.close)

    def put(self, values: np.ndarray) -> "Spilled":
        """Append an array, aligned to 8 bytes, and return where it is."""
        with spilling():
            end = self.file.seek(0, os.SEEK_END)
            start = self.file.seek(end + -end % 8)
            unwritten = np.ascontiguousarray(values).reshape(-1).view(np.uint8).data
            while unwritten:
                unwritten = unwritten[self.file.write(unwritten) :]
        return Spilled(self, start, values.dtype, values.shape)


class Spilled(NamedTuple):
    """An array in a `SpillFile`."""

    spill: SpillFile
    start: int
    dtype: np.dtype
    shape: tuple[int, ...]

    def mapped(self) -> np.ndarray:
        """Return the array as a read-only memory map. Its pages count as memory only until it is dropped."""
        if not self.shape[0]:
            return np.empty(self.shape, self.dtype)
        return np.asarray(np.memmap(self.spill.file, self.dtype, "r", self.start, self.shape))

"""Keeps compiled CPU kernels on disk. Whatever happens to the files, the worst outcome is a recompilation."""

import hashlib
import pickle
import secrets
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.base import BaseContext
from numba.core.caching import FunctionCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps
from numba.core.typing import Signature

_PACKAGE = Path(__file__).parents[2]
# These are all the files that the CPU back end can import. numba checks only the file that defines a kernel,
# yet it compiles the functions and constants of other modules into that kernel.
_SOURCE_PATTERNS = (
    "*.py",
    "backends/*.py",
    "backends/cpu/*.py",
    "backends/cuda/__init__.py",
    "backends/cuda/sources.py",  # `passes.declaration` imports it
    "columns/*.py",
    "formulas/*.py",
    "passes/*.py",
    "plots/*.py",  # the tallies import them
    "tallies/*.py",
)
_DIGEST_BYTES = 32


def source_files() -> list[Path]:
    return sorted(path for pattern in _SOURCE_PATTERNS for path in _PACKAGE.glob(pattern))


@cache
def _source_digest() -> bytes:
    versions = f"{numba.__version__} {llvmlite.__version__} {np.__version__}".encode()
    return hashlib.sha256(b"\0".join([versions, *(path.read_bytes() for path in source_files())])).digest()


class KernelCache(FunctionCache):
    """numba's cache for one kernel, with safer files. It raises `RuntimeError` if no folder is writable."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = _source_digest() + repr(self._impl.locator.get_source_stamp()).encode()
        self._cache_file = _VariantFiles(Path(self._cache_path), self._impl.filename_base, stamp)

    def holds(self, signature: Signature, target_context: BaseContext) -> bool:
        """Return whether there is a sound file for these types. Loading it would start numba's compiler."""
        with suppress(OSError):
            return self._cache_file.content(self._index_key(signature, target_context.codegen())) is not None
        return False

    def load_overload(self, signature: Signature, target_context: BaseContext) -> CompileResult | None:
        with suppress(OSError):
            return super().load_overload(signature, target_context)
        return None

    def save_overload(self, signature: Signature, compiled: CompileResult) -> None:
        with suppress(OSError):
            super().save_overload(signature, compiled)


class _VariantFiles:
    """Keeps each variant of a kernel in a file that is named by its types and starts with a checksum.

    numba's own files are numbered through a shared index, so two processes that compile at once can file one
    variant under the other's types. Here, a file that is stale, cut short or misplaced fails its checksum
    before any of it is unpickled.
    """

    def __init__(self, folder: Path, stem: str, stamp: bytes) -> None:
        self._folder, self._stem, self._stamp = folder, stem, stamp

    def _path(self, key: Hashable) -> Path:
        return self._folder / f"{self._stem}.{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}.kernel"

    def _checksum(self, key: Hashable, content: bytes) -> bytes:
        return hashlib.sha256(self._stamp + repr(key).encode() + content).digest()

    def content(self, key: Hashable) -> bytes | None:
        saved = self._path(key).read_bytes()
        checksum, content = saved[:_DIGEST_BYTES], saved[_DIGEST_BYTES:]
        return content if checksum == self._checksum(key, content) else None

    def load(self, key: Hashable) -> Any:
        if (content := self.content(key)) is None:
            return None
        saved_key, compiled = pickle.loads(content)
        return compiled if saved_key == key else None  # two types may print alike

    def save(self, key: Hashable, compiled: Any) -> None:
        content, draft = dumps((key, compiled)), self._folder / f"{secrets.token_hex(8)}.tmp"
        try:
            draft.write_bytes(self._checksum(key, content) + content)
            draft.replace(self._path(key))
        finally:
            draft.unlink(missing_ok=True)

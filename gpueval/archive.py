"""The saved format: an .npz file with a JSON header, whose values may point to its arrays."""

import json
import math
import os
import zipfile
import zlib
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from gpueval.disk import written_atomically
from gpueval.exceptions import DiskError, InputError

VERSION = 4
_FORMAT = "gpueval"

# An object's saved fields, by name. Its values are arrays, scalars, and lists or dicts of those.
State = dict[str, Any]
_Json: TypeAlias = "bool | int | float | str | list[_Json] | dict[str, _Json] | None"
# For each kind of object, the function that rebuilds it from a format version and a state.
# `gpueval.io.load` fills this in, because the classes are in the layers above.
READERS: dict[str, Callable[[int, State], object]] = {}


def write(path: str | os.PathLike[str], kind: str, state: State) -> None:
    """Save a state atomically. `kind` is the key of its reader in `READERS`."""
    arrays: State = {}

    def encoded(value: Any) -> _Json:
        if isinstance(value, np.ndarray):
            arrays[name := f"array_{len(arrays)}"] = value
            return {"$array": name}
        if isinstance(value, dict):
            return {key: encoded(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return list(map(encoded, value))
        value = value.item() if isinstance(value, np.generic) else value
        if isinstance(value, bytes):
            return {"$bytes": value.hex()}
        return {"$float": str(value)} if isinstance(value, float) and not math.isfinite(value) else value

    fields = encoded(state)
    shapes = {name: array.shape for name, array in arrays.items()}
    header = {"format": _FORMAT, "version": VERSION, "kind": kind, "state": fields, "shapes": shapes}
    text = np.frombuffer(json.dumps(header, default=float).encode(), np.uint8)
    with written_atomically(path) as file:
        np.savez(file, header=text, **arrays)


def read(path: str | os.PathLike[str]) -> tuple[str, int, State]:
    """Return the kind, the format version and the state that a file holds."""
    shown = repr(str(path))
    try:
        with open(path, "rb") as file:
            if file.read(2) != b"PK":
                raise InputError(f"{shown} was not saved by gpueval: it is no .npz file")
            return _read(np.lib.npyio.NpzFile(file, allow_pickle=False), shown)
    except InputError:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise DiskError(f"cannot read {shown}: {error.strerror}") from None
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        KeyError,
        OSError,
        RuntimeError,
        TypeError,
        ValueError,
    ) as error:
        raise InputError(f"{shown} is truncated or damaged ({error})") from None


def _read(arrays: np.lib.npyio.NpzFile, shown: str) -> tuple[str, int, State]:
    def decoded(entry: State) -> State | np.ndarray | bytes | float:
        match entry:
            case {"$array": str(name)}:
                array = arrays[name]
                if list(array.shape) != (saved := shapes.get(name, list(array.shape))):
                    raise ValueError(f"{name} was saved with the shape {saved}, but has {list(array.shape)}")
                return array
            case {"$bytes": str(digits)}:
                return bytes.fromhex(digits)
            case {"$float": str(word)}:
                return float(word)
        return entry

    text = np.asarray(arrays["header"]).tobytes() if "header" in arrays else b""
    header = json.loads(text) if text.startswith(b"{") else {}
    match header:
        case {"format": "gpueval", "version": int(version)} if version > VERSION:
            raise InputError(
                f"{shown} has format version {version}, from a newer gpueval; upgrade to read it"
            )
        case {"format": "gpueval", "version": 1 | 2 | 3 | 4 as version, "kind": str(kind)}:
            shapes = dict(header.get("shapes", {}))  # older files have none
            return kind, version, json.loads(text, object_hook=decoded)["state"]
    raise InputError(f"{shown} was not saved by gpueval: it has no header of ours")


def pickled(kind: str, state: State) -> tuple[Callable[[str, int, State], object], tuple[str, int, State]]:
    """Return the value of `__reduce__` for an object that pickles as its saved state.

    Such a pickle names no class, so it still opens after the class has moved.
    """
    return unpickled, (kind, VERSION, state)


def unpickled(kind: str, version: int, state: State) -> Any:
    """Rebuild a pickled object. Pickles name this function, so it must keep its name and its module."""
    if version > VERSION:
        raise InputError(f"the pickle has format version {version}, from a newer gpueval; upgrade to read it")
    return READERS[kind](version, state)

"""The number of rows from which data on the host is worth uploading to a card.

These sizes are estimates, unless `gpueval bench --save` has measured them.
"""

import json
import os
from functools import cache
from pathlib import Path

from gpueval.disk import written_atomically
from gpueval.exceptions import warn_caller
from gpueval.execution.workload import Operation

Crossovers = dict[Operation, int | None]  # None for never

_FORMAT = 1
ESTIMATES: Crossovers = {
    "errors": None,  # the CPU reads memory faster than PCIe carries it
    "confusion": None,
    "calibration": 20_000_000,
    "sweep": 2_000_000,
}


def saved_file() -> Path:
    folder = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return Path(os.environ.get("GPUEVAL_DISPATCH_FILE") or Path(folder, "gpueval", "dispatch.json"))


def gpu_from_rows(operation: Operation) -> int | None:
    return saved().get(operation, ESTIMATES[operation])


@cache
def saved() -> Crossovers:
    """Return the saved sizes, read once in a process. They affect only speed, so a bad file is a warning."""
    try:
        return _parsed(json.loads(saved_file().read_bytes()))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError) as error:
        cure = "delete it or run gpueval bench --save"
        warn_caller(f"{saved_file()} is ignored ({error}); {cure}", RuntimeWarning)
        return {}


def _parsed(content: object) -> Crossovers:
    match content:
        case {"format": int(version)} if version > _FORMAT:
            raise ValueError("a newer gpueval wrote it")
        case {"format": 1, "gpu_from_rows": dict(sizes)}:
            if all(rows is None or (type(rows) is int and rows >= 0) for rows in sizes.values()):
                return sizes
    raise ValueError("it does not hold dispatch sizes")


def save(sizes: Crossovers, card: str) -> None:
    path = saved_file()
    path.parent.mkdir(parents=True, exist_ok=True)
    with written_atomically(path) as file:
        file.write(json.dumps({"format": _FORMAT, "card": card, "gpu_from_rows": sizes}, indent=2).encode())
    saved.cache_clear()


def describe(rows: int | None) -> str:
    return "host data " + ("stays on the CPU" if rows is None else f"goes to a card from {rows:,} rows")

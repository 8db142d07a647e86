"""Finds the CUDA sources, and lists every kernel instantiation that launch code may ask for."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

# CuPy's kernel cache ignores included files, so headers are pasted in. These go before every file.
_HEADERS = ("numbers.cuh", "reduce.cuh", "columns.cuh")


def kernel_folder() -> Path:
    """Inside the package when it is installed; beside it in a checkout."""
    package = Path(__file__).resolve().parents[2]
    return package / "kernels" if (package / "kernels").is_dir() else package.parent / "kernels"


@cache
def source_of(file: str) -> str:
    return "".join(map(_with_includes, (*_HEADERS, file)))


def _with_includes(file: str) -> str:
    lines = (kernel_folder() / file).read_text(encoding="utf-8").splitlines(keepends=True)
    for index, line in enumerate(lines):
        if line.startswith("#include"):
            lines[index] = _with_includes(line.split('"')[1]) + f'#line {index + 2} "{file}"\n'
    return f'#line 1 "{file}"\n' + "".join(lines)


class Kernel(NamedTuple):
    file: str
    name: str  # with its template arguments
    threads: int  # per block, as in its __launch_bounds__
    generated: str = ""  # source that follows the file's


KERNELS: list[Kernel] = []  # filled as launch code is imported


def declare(file: str, name: str, threads: int = 256) -> Kernel:
    KERNELS.append(Kernel(file, name, threads))
    return KERNELS[-1]


def declare_variants(
    file: str, name: str, variants: Iterable[tuple[str | bool, ...]], threads: int = 256
) -> dict[tuple[str | bool, ...], Kernel]:
    """A kernel for each tuple of template arguments."""

    def spelt(arguments: tuple[str | bool, ...]) -> str:
        return ", ".join(str(one).lower() if isinstance(one, bool) else one for one in arguments)

    return {arguments: declare(file, f"{name}<{spelt(arguments)}>", threads) for arguments in variants}

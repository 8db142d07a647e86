"""Finds the CUDA sources, and lists every kernel instantiation that launch code may ask for."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

# CuPy's kernel cache ignores included files, so headers are pasted in. These go before every file.
_HEADERS = ("numbers.cuh", "reduce.cuh", "columns.cuh")


def kernel_folder() -> Path:
    """Return the folder of the CUDA sources: inside the package if installed, beside it in a checkout."""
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
    threads: int  # the threads per block, as in the kernel's __launch_bounds__
    generated: str = ""  # generated source, which is appended to the file's


KERNELS: list[Kernel] = []  # filled as launch code is imported


def declare(file: str, name: str, threads: int = 256) -> Kernel:
    KERNELS.append(Kernel(file, name, threads))
    return KERNELS[-1]


def declare_variants(
    file: str, name: str, variants: Iterable[tuple[str | bool, ...]], threads: int = 256
) -> dict[tuple[str | bool, ...], Kernel]:
    """Declare a kernel for each tuple of template arguments, and return them by those tuples."""

    def spelt(arguments: tuple[str | bool, ...]) -> str:
        return ", ".join(
            str(argument).lower() if isinstance(argument, bool) else argument for argument in arguments
        )

    return {arguments: declare(file, f"{name}<{spelt(arguments)}>", threads) for arguments in variants}

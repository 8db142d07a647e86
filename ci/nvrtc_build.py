"""Compiles every kernel instantiation for real cards, with no driver. Fails on a warning or a spill."""

import re
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import product

from cuda.bindings import nvrtc

from gpueval.backends.cuda.device import NVRTC_OPTIONS
from gpueval.backends.cuda.sources import source_of
from gpueval.passes.declaration import declared_kernels
from gpueval.settings import usable_cores

ARCHITECTURES = (75, 86, 89, 90, 120)
ADDED_BY_CUPY = ("-ftz=true", "--device-as-default-execution-space")


def build(file: str, generated: str, names: list[str], architecture: int) -> tuple[bool, str]:
    """Compile these kernels of one file. Return whether they compiled cleanly, and a line to print."""
    _, program = nvrtc.nvrtcCreateProgram((source_of(file) + generated).encode(), file.encode(), 0, [], [])
    for name in names:
        nvrtc.nvrtcAddNameExpression(program, name.encode())
    options = [*NVRTC_OPTIONS, *ADDED_BY_CUPY, f"-arch=sm_{architecture}", "--ptxas-options=-v"]
    [status] = nvrtc.nvrtcCompileProgram(program, len(options), [option.encode() for option in options])
    log = b" " * nvrtc.nvrtcGetProgramLogSize(program)[1]
    nvrtc.nvrtcGetProgramLog(program, log)
    nvrtc.nvrtcDestroyProgram(program)
    text = log.decode().rstrip("\0")
    registers = [int(count) for count in re.findall(r"Used (\d+) registers", text)]
    spilled = sum(int(count) for count in re.findall(r"(\d+) bytes (?:spill|stack frame)", text))
    clean = status == nvrtc.nvrtcResult.NVRTC_SUCCESS and "warning" not in text.lower()
    if not clean or spilled or len(registers) < len(names):
        return False, f"sm_{architecture} {file} FAILED\n{text}"
    return True, f"sm_{architecture} {file}: {len(names)} kernels, registers {registers}"


def main() -> int:
    files = defaultdict(list)
    for kernel in declared_kernels():
        files[kernel.file, kernel.generated].append(kernel.name)
    jobs = product(sys.argv[1:] or ARCHITECTURES, files)
    with ThreadPoolExecutor(usable_cores()) as pool:
        results = list(pool.map(lambda job: build(*job[1], files[job[1]], int(job[0])), jobs))
    print(*(message for _, message in results), sep="\n")
    return int(not all(passed for passed, _ in results))


if __name__ == "__main__":
    sys.exit(main())

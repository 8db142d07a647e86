"""Compiles the runtime and single kernels with g++, cached by their content."""

import ctypes
import hashlib
import os
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

HERE = Path(__file__).parent
CACHE = HERE.parents[1] / "build" / "standin"
COMPILER = shutil.which("g++")

_COMMON = ["-std=c++17", "-fPIC", "-fno-exceptions", "-fcf-protection=none"]
_INSTRUMENTED = [
    "-O1",
    "-ffp-contract=off",
    "-fno-strict-aliasing",
    "-fno-gnu-unique",
    "-fvisibility-inlines-hidden",
    "-Werror=attributes",
    "-fsanitize=thread,alignment,bounds,shift-exponent",
    "-fsanitize=signed-integer-overflow,integer-divide-by-zero,float-cast-overflow",
    "--param=tsan-instrument-func-entry-exit=0",
]


def _library(source, flags, linked=()):
    path = CACHE / f"{hashlib.sha256(repr((source, flags, linked)).encode()).hexdigest()[:20]}.so"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            compiled, library = f"{folder}/unit.o", f"{folder}/unit.so"
            _run(*_COMMON, *flags, "-c", "-x", "c++", "-", "-o", compiled, source=source)
            # A separate step, so that g++ does not link the real sanitizers.
            _run("-shared", "-Wl,-Bsymbolic,--no-undefined", compiled, *linked, "-o", library)
            os.replace(library, path)
    return str(path)


def _run(*arguments, source=None):
    result = subprocess.run([COMPILER, *arguments], input=source, capture_output=True, text=True)
    if result.returncode:
        raise AssertionError(result.stderr[-4000:])


@cache
def runtime():
    return ctypes.CDLL(_library((HERE / "runtime.cpp").read_text(), ["-O2"]))


@cache
def kernel_library(source, name):
    text = f"{(HERE / 'cuda_builtins.h').read_text()}\n{source}\nEXPORT_KERNEL({name})\n"
    return ctypes.CDLL(_library(text, _INSTRUMENTED, (runtime()._name,)))

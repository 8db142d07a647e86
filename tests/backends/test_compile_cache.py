"""The CPU kernels' cache on disk can cost a recompilation, and nothing else."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import gpueval
from gpueval.backends.cpu.caching import source_files

ONE_KERNEL = """
import sys
import numpy as np
from gpueval.backends.cpu.forms import Form
from gpueval.backends.cpu.screening import all_within
is_within = all_within(np.array([1], sys.argv[1]), 1.0, 1.0, False, False)
print(is_within, len(all_within.in_form(Form.FASTEST).stats.cache_hits))
"""
FULL_DISK = """
import resource, signal
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
"""
COMPILED, LOADED = ["True", "0"], ["True", "1"]


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


def run(cache, dtype="i8", code=ONE_KERNEL, folder=None):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache), "PYTHONDONTWRITEBYTECODE": "1"}
    command = [sys.executable, "-c", code, dtype]
    return subprocess.check_output(command, env=environment, cwd=folder, text=True).split()


def files_in(cache):
    return [path for path in cache.rglob("*") if path.is_file()]


def test_a_damaged_file_is_compiled_again(cache):
    assert run(cache) == COMPILED
    [file] = files_in(cache)
    whole = file.read_bytes()
    for damaged in (whole[: len(whole) // 2], whole[:-900] + bytes([whole[-900] ^ 1]) + whole[-899:]):
        file.write_bytes(damaged)
        assert run(cache) == COMPILED
    assert run(cache) == LOADED


def test_one_variant_is_never_run_in_place_of_another(cache):
    assert run(cache, "i8") == run(cache, "f8") == COMPILED
    first, second = files_in(cache)
    contents = first.read_bytes(), second.read_bytes()
    second.write_bytes(contents[0])
    first.write_bytes(contents[1])
    assert run(cache, "i8") == COMPILED


@pytest.mark.skipif(sys.platform == "win32", reason="a limit on the size of files stands for the full disk")
def test_a_full_disk_means_running_uncached(cache):
    assert run(cache, code=FULL_DISK + ONE_KERNEL) == COMPILED
    assert not files_in(cache)


def test_editing_a_helper_module_replaces_the_machine_code(cache, tmp_path):
    package = Path(gpueval.__file__).parent
    shutil.copytree(package, tmp_path / "gpueval", ignore=shutil.ignore_patterns("__pycache__"))
    code = "import gpueval; print(gpueval.errors([0.0], [2.0], backend='cpu').mse)"
    assert run(cache, code=code, folder=tmp_path) == ["4.0"]
    helper = tmp_path / "gpueval" / "backends" / "cpu" / "machine_code.py"
    helper.write_text(helper.read_text().replace("builder.fadd(", "builder.fmul("))
    assert run(cache, code=code, folder=tmp_path) != ["4.0"]


def test_the_key_covers_every_module_that_the_kernels_can_use():
    code = """
import sys, types
package = sys.modules["gpueval"] = types.ModuleType("gpueval")  # skips the imports of the public interface
package.__path__ = [sys.argv[1]]
from gpueval.passes import PASSES
assert all(step.on_cpu for step in PASSES.values())
import gpueval.backends.cpu.machine_code
print(*(module.__file__ for name, module in sys.modules.items() if name.startswith("gpueval.")), sep="\\n")
"""
    command = [sys.executable, "-c", code, str(Path(gpueval.__file__).parent)]
    used = set(map(Path, subprocess.check_output(command, text=True).splitlines()))
    assert len(used) > 20 and used <= set(source_files())

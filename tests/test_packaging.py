"""However the package is installed, it finds its CUDA sources and runs. Run with `-m packaging`."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.packaging

ROOT = Path(__file__).parents[1]
SHOW_SOURCES = """
from pathlib import Path
import gpueval
from gpueval.backends.cuda.sources import kernel_folder, source_of
from gpueval.passes.declaration import declared_kernels
assert (KERNELS := declared_kernels())
assert all(kernel.name.partition("<")[0] in source_of(kernel.file) for kernel in KERNELS)
assert (Path(gpueval.__file__).parent / "reports" / "page.html").exists()
print(kernel_folder())
"""


def run(*command, folder):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    return subprocess.check_output(command, cwd=folder, env=environment, text=True).strip()


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A repository of the working tree as it is, with its sdist and the wheel built from that."""
    folder = tmp_path_factory.mktemp("checkout")
    for name in run(
        "git", "ls-files", "--cached", "--others", "--exclude-standard", folder=ROOT
    ).splitlines():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "test"]):
        run("git", *command, folder=folder)
    run(sys.executable, "-m", "build", folder=folder)
    return folder


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    run(sys.executable, "-m", "venv", ".", folder=folder)
    return folder


@pytest.mark.parametrize("route", ["wheel", "sdist", "git", "editable"])
def test_an_installed_package_runs_anywhere(checkout, environment, tmp_path, route):
    source = {
        "wheel": list(checkout.glob("dist/*.whl")),
        "sdist": list(checkout.glob("dist/*.tar.gz")),
        "git": [f"git+{checkout.as_uri()}"],
        "editable": ["--editable", checkout],
    }[route]
    python = environment / "bin" / "python"
    run(python, "-m", "pip", "uninstall", "--quiet", "--yes", "gpueval", folder=tmp_path)
    run(python, "-m", "pip", "install", "--quiet", *source, folder=tmp_path)

    kernels = Path(run(python, "-c", SHOW_SOURCES, folder=tmp_path))
    assert kernels.is_relative_to(checkout if route == "editable" else environment)
    assert Path(run(python, "-c", SHOW_SOURCES, folder=checkout)) == checkout / "kernels"
    if route != "editable":
        assert not (kernels.parents[1] / "kernels").exists(), "a top-level kernels package was installed"

    (tmp_path / "rows.csv").write_text("y,s\n0,0.1\n0,0.6\n1,0.4\n1,0.9\n")
    arguments = [
        "evaluate",
        "rows.csv",
        "--truth",
        "y",
        "--pred",
        "s",
        "--metric",
        "roc_auc",
        "--format",
        "json",
    ]
    printed = run(environment / "bin" / "gpueval", *arguments, folder=tmp_path)
    assert json.loads(printed)["records"][0]["value"] == 0.75

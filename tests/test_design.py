"""The shape that docs/architecture.md describes. import-linter checks the order of the layers."""

import ast
import graphlib
import inspect
import re
import sys
import tomllib
from pathlib import Path

import pytest

import gpueval as ge
from gpueval.backends.cpu import sorting
from gpueval.passes import PASSES

ROOT = Path(__file__).parents[1]
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "gpueval").rglob("*.py")
}


def imports_of(path):
    """Those inside functions count too."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                yield name if (name := f"{node.module}.{alias.name}") in MODULES else node.module


def test_no_import_goes_in_a_circle():
    graph = {name: set(imports_of(path)) & MODULES.keys() for name, path in MODULES.items()}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(MODULES)


def test_the_rows_go_down_to_a_kernel_once(monkeypatch):
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["importlinter"][
        "contracts"
    ]
    layers, pack, callers = contracts[0]["layers"], sorting.map_rows, []

    def noting_callers(*arguments):
        frame = sys._getframe(1)
        while (module := frame.f_globals["__name__"]).startswith("gpueval."):
            callers.insert(0, module.split(".")[1])
            frame = frame.f_back
        monkeypatch.undo()
        return pack(*arguments)

    monkeypatch.setattr(sorting, "map_rows", noting_callers)
    ge.evaluate([0, 1, 1], [0.2, 0.9, 0.4], metrics="roc_auc", backend="cpu")
    assert (callers[0], callers[-1]) == ("evaluation", "backends")
    assert callers == sorted(callers, key=layers.index)


@pytest.mark.parametrize("name", [name for name in ge.__all__ if inspect.isclass(getattr(ge, name))])
def test_a_public_class_is_in_a_file_named_for_it(name):
    kind = getattr(ge, name)
    assert kind.__module__.endswith(".exceptions" if issubclass(kind, Exception) else f".{name.lower()}")


@pytest.mark.parametrize("definition", PASSES.values(), ids=PASSES)
def test_a_pass_has_one_file_name_on_both_back_ends(definition):
    assert definition.on_cpu.__module__ == f"gpueval.backends.cpu.{definition.module}"
    assert definition.on_cuda.__module__ == f"gpueval.backends.cuda.{definition.module}"
    assert (ROOT / "kernels" / f"{definition.module}.cu").exists()


@pytest.mark.parametrize("page", ["docs/architecture.md", "CONTRIBUTING.md"])
def test_the_files_that_the_guides_name_exist(page):
    named = re.findall(r"`([\w/]+/\w+\.(?:py|cuh?))`", (ROOT / page).read_text("utf-8"))
    assert named
    assert [
        name for name in named if not ((ROOT / name).exists() or (ROOT / "gpueval" / name).exists())
    ] == []

"""Every example in the README, the docs and the docstrings runs."""

import doctest
import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

import gpueval as ge
from gpueval.cli.app import app

ROOT = Path(__file__).parents[1]
PAGES = {
    str(path.relative_to(ROOT)): path.read_text("utf-8")
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}
COMMANDS = [
    command
    for text in PAGES.values()
    for block in re.findall(r"```sh\n(.*?)```", text.replace("\\\n", ""), re.S)
    for command in re.findall(r"(?:^|bin/)gpueval (.*)", block, re.M)
]


@pytest.fixture(autouse=True)
def _beside_the_examples(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


def run(command):
    pytest.importorskip("duckdb")
    result = CliRunner().invoke(app, shlex.split(command), catch_exceptions=False)
    assert (result.exit_code, result.stderr) == (0, "")
    return result.stdout


@pytest.mark.parametrize("name", [name for name in ge.__all__ if ">>>" in getattr(ge, name).__doc__])
def test_docstrings(name):
    [example] = doctest.DocTestFinder(recurse=False).find(getattr(ge, name), globs=vars(ge).copy())
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed


@pytest.mark.parametrize("page", [page for page, text in PAGES.items() if ">>>" in text])
def test_python_in_the_docs(page):
    example = doctest.DocTestParser().get_doctest(PAGES[page].replace("```", ""), {}, page, page, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed


@pytest.mark.parametrize("command", COMMANDS)
def test_commands_in_the_docs(command):
    assert "171 rows" in run(command)


def test_the_readmes_first_command_prints_what_it_shows():
    assert run(COMMANDS[0]) in PAGES["README.md"]


def test_the_suite_in_the_docs():
    Path("examples/mine.toml").write_text(re.search(r"```toml\n(.*?)```", PAGES["docs/suites.md"], re.S)[1])
    assert "4 of 4 passed" in run("suite examples/mine.toml")


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", PAGES[page]):
        target = (ROOT / page).parent / file if file else ROOT / page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]


@pytest.mark.parametrize(
    ("script", "verdict"), [("select_a_model", "pick logistic"), ("compare_regressions", "pick linear")]
)
def test_example_scripts(monkeypatch, capsys, script, verdict):
    monkeypatch.setattr(sys, "argv", [script])
    runpy.run_path(str(ROOT / "examples" / f"{script}.py"))
    assert verdict in capsys.readouterr().out

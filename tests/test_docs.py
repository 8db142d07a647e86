"""Every example in the README, the docs and the docstrings runs, and every link leads somewhere."""

import ast
import doctest
import re
import runpy
import shlex
import shutil
import sys
from importlib import import_module
from pathlib import Path

import pytest
from typer.testing import CliRunner

import gpueval as ge
from gpueval.cli.app import app
from tests.needs import framework

ROOT = Path(__file__).parents[1]
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text("utf-8")
    for pattern in ("README.md", "CONTRIBUTING.md", "examples/README.md", "docs/*.md")
    for path in sorted(ROOT.glob(pattern))
}
# The reference only repeats the docstrings, and a contributor's examples need changes to the package.
MANUAL = {page: text for page, text in PAGES.items() if page not in ("docs/reference.md", "CONTRIBUTING.md")}
FILES = "docs/files.md"  # its commands read the files that it shows


def commands_in(text):
    """Yield the arguments of each gpueval command, with the `text` block that shows its output, if any."""
    pattern = r"```sh\n(.*?)```(?:\n\n```text\n(.*?)```)?"
    for block, output in re.findall(pattern, text.replace("\\\n", ""), re.S):
        for command in re.findall(r"(?:^|bin/)gpueval (.*)", block, re.M):
            yield pytest.param(command, output, id=command)


def docstrings_with_examples():
    """Search the source, which also finds the docstrings of metrics and imports no optional library."""
    for path in sorted(ROOT.glob("gpueval/**/*.py")):
        module = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Constant) and re.search(r"^\s*>>> ", str(node.value), re.M):
                yield pytest.param(module, node.lineno, node.value, id=f"{module}:{node.lineno}")


@pytest.fixture(autouse=True)
def _beside_the_examples(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


def run(command):
    pytest.importorskip("duckdb")
    result = CliRunner().invoke(app, shlex.split(command), catch_exceptions=False)
    assert (result.exit_code, result.stderr) == (0, "")
    return result.stdout


def check_examples(text, names, file, first_line=1):
    test = doctest.DocTestParser().get_doctest(text, names, file, file, first_line - 1)
    for library in ("dask", "polars"):  # ci/gpu can do without these
        if any(library in example.source for example in test.examples):
            pytest.importorskip(library)
    failed, attempted = doctest.DocTestRunner(verbose=False).run(test)
    assert attempted and not failed


def as_doctest(page):
    """A page shows the empty lines of an output as they are, but doctest needs them marked."""

    def marked(block):
        return re.sub(r"\n(?=\n)", "\n<BLANKLINE>", block[0])

    return re.sub(r"```python\n.*?```", marked, page, flags=re.S).replace("```", "")


@pytest.mark.parametrize(("module_name", "line", "docstring"), list(docstrings_with_examples()))
def test_docstrings(module_name, line, docstring):
    module = import_module(module_name)
    public = {name: getattr(ge, name) for name in ge.__all__}
    check_examples(docstring, vars(module) | public, module.__file__, line)


@pytest.mark.parametrize("page", [page for page, text in MANUAL.items() if ">>>" in text])
def test_python_in_the_docs(page):
    check_examples(as_doctest(MANUAL[page]), {}, page)


@pytest.mark.parametrize(
    ("command", "shown"),
    [case for page, text in MANUAL.items() if page != FILES for case in commands_in(text)],
)
def test_commands_in_the_docs(command, shown):
    printed = run(command)
    assert "171 rows" in printed
    if shown:
        assert printed == shown


@pytest.mark.parametrize(("command", "shown"), list(commands_in(PAGES[FILES])))
def test_commands_on_the_files_that_the_docs_show(command, shown):
    pytest.importorskip("duckdb")
    for name, content in re.findall(r"`([\w.]+)`:\n\n```\w+\n(.*?)```", PAGES[FILES], re.S):
        Path(name).write_text(content)
    result = CliRunner().invoke(app, shlex.split(command), catch_exceptions=False)
    assert result.stdout + result.stderr == shown
    assert result.exit_code == (2 if shown.startswith("gpueval: ") else 0)


def test_the_readme_shows_what_its_first_command_prints():
    _, shown = next(commands_in(PAGES["README.md"])).values
    assert shown


def test_the_suite_in_the_docs():
    Path("examples/mine.toml").write_text(re.search(r"```toml\n(.*?)```", PAGES["docs/suites.md"], re.S)[1])
    assert "4 of 4 passed" in run("suite examples/mine.toml")


def anchors_in(path):
    prose = re.sub(r"```.*?```", "", path.read_text("utf-8"), flags=re.S)
    headings = re.findall(r"^#+ (.*)", prose, re.M)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    broken = []
    for file, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", PAGES[page]):
        target = (ROOT / page).parent / file if file else ROOT / page
        if not target.exists() or (anchor and anchor not in anchors_in(target)):
            broken.append(f"{file}#{anchor}")
    assert not broken


def test_no_table_of_figures_has_an_empty_cell():
    assert not re.search(r"\| +\|", PAGES["docs/performance.md"])


@pytest.mark.parametrize(
    ("script", "verdict"), [("select_a_model", "pick logistic"), ("compare_regressions", "pick linear")]
)
def test_example_scripts(monkeypatch, capsys, script, verdict):
    monkeypatch.setattr(sys, "argv", [script])
    runpy.run_path(str(ROOT / "examples" / f"{script}.py"))
    assert verdict in capsys.readouterr().out


def test_the_torch_example_learns(capsys):
    framework("torch")
    runpy.run_path(str(ROOT / "examples" / "train_with_torch.py"))
    logged = re.findall(r"validation +log_loss (\S+) +accuracy (\S+)", capsys.readouterr().out)
    losses, accuracies = ([float(value) for value in column] for column in zip(*logged))
    assert len(losses) == 5 and losses == sorted(losses, reverse=True)
    assert accuracies[-1] > max(accuracies[0], 0.7)  # chance is 0.1

import csv
import io
import os
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

import gpueval as ge
from tests.cli.running import COLUMNS, evaluate, run, saved

ROOT = Path(__file__).parents[2]
NAMES = [
    "=1+1",
    "<script>alert(1)</script>",
    "[bold]x[/bold]",
    "$\\frac$",
    "_a\"'); drop table t; --",
    "\x1b[2J",
]


def process(*arguments, **options):
    environment = os.environ | {"PYTHONPATH": str(ROOT)} | options.pop("env", {})
    return subprocess.Popen([sys.executable, *arguments], env=environment, **options)


@pytest.mark.parametrize("command", [[], ["evaluate"], ["compare"], ["threshold"], ["suite"]])
def test_help_has_examples(command):
    assert (
        f"  gpueval {command[0] if command else 'evaluate'} "
        in run(*command, "--help").stdout.partition("\n")[2]
    )


def test_version_and_help_load_nothing_heavy():
    assert run("--version").stdout == f"gpueval {ge.__version__}\n"
    code = "import sys, gpueval.cli.app; print(*sys.modules)"
    loaded = process("-c", code, stdout=subprocess.PIPE, text=True).communicate()[0].split()
    assert "typer" in loaded and not {"numba", "pyarrow", "duckdb", "matplotlib", "scipy", "dask"} & set(
        loaded
    )


def test_a_closed_pipe_is_quiet():
    file, (reader, writer) = saved(COLUMNS), os.pipe()
    os.close(reader)
    command = process(
        "-m",
        "gpueval",
        "evaluate",
        file,
        "--truth",
        "y",
        "--pred",
        "s",
        stdout=writer,
        stderr=subprocess.PIPE,
    )
    os.close(writer)
    assert (command.communicate()[1], command.returncode) == (b"", 0)


def test_a_terminal_that_lacks_a_letter():
    file = saved({"y": COLUMNS["y"], "日本": COLUMNS["s"]})
    arguments = "-m", "gpueval", "evaluate", file, "--truth", "y", "--pred", "*"
    printed = process(*arguments, stdout=subprocess.PIPE, env={"PYTHONIOENCODING": "latin-1"}).communicate()[
        0
    ]
    assert b"\\u65e5" in printed and b"0.7500" in printed


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.texts = [], [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.texts.append(data.strip())


@pytest.mark.parametrize("name", NAMES)
def test_names_stay_text_everywhere(name):
    pytest.importorskip("matplotlib")
    table, labels = io.StringIO(), np.array(["no", name])[COLUMNS["y"]]
    csv.writer(table).writerows([("y", name, f"{name}g"), *zip(labels, COLUMNS["s"], labels[::-1])])
    columns = ["--truth", "y", "--pred", name, "--positive", name, "--by", f"{name}g"]
    printed = evaluate(saved(table.getvalue()), "--html", "page.html", columns=columns).stdout
    page, shown = Page(Path("page.html").read_text("utf-8")), name.replace("\x1b", "\\x1b")
    assert shown in printed and "\x1b" not in printed and "script" not in page.tags
    assert {shown, f"{shown} (AUC 0.7500)"} <= set(page.texts)
    assert any(text.startswith("Confusion:") and text.endswith(shown) for text in page.texts)
    cells = [
        cell
        for line in csv.reader(io.StringIO(evaluate("scores.csv", "--format", "csv", columns=columns).stdout))
        for cell in line
    ]
    assert not any(cell.startswith("=") for cell in cells) and any(cell.endswith(name) for cell in cells)


@pytest.mark.parametrize("limit", [[], ["--memory-limit", "2MB"]])
def test_the_page_is_whole_offline_and_small(limit):
    pytest.importorskip("matplotlib")
    random = np.random.default_rng(0)
    truth, more = random.integers(0, 2, 40_000), [*limit, "--by", "shop", "--html", "page.html"]
    models = {
        f"model {index}": 0.2 * truth + 0.8 * random.random(40_000) for index in range(3 if limit else 10)
    }
    file = saved({"y": truth, "shop": np.arange(40_000) % 2000} | models)
    assert evaluate(file, *more, columns=["--truth", "y", "--pred", "model *"]).exit_code == 0
    html = Path("page.html").read_text("utf-8")
    page = Page(html)
    assert len(html.encode()) < 2_000_000 and "http" not in html.replace("http-equiv", "")
    assert page.links and all(link.startswith(("#", "data:")) for link in page.links)
    assert {"Leaderboard", "Notes", "ROC", "Calibration", "Segments", "What produced this"} <= set(page.texts)
    assert "--pred 'model *' --by shop" in "".join(page.texts) and "more groups are in" in html


def test_a_page_that_cannot_be_written_loses_nothing(monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    pytest.importorskip("matplotlib")
    file = saved(COLUMNS)
    for target, message in (("absent/page.html", "a folder that exists"), (file, "would replace")):
        assert message in evaluate(file, "--html", target).stderr
    Path("page.html").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    result = evaluate(file, "--html", "page.html")
    assert (result.exit_code, Path("page.html").read_text()) == (2, "old")
    assert "0.7500" in result.stdout and "No space left" in result.stderr
    assert sorted(os.listdir()) == ["page.html", file]


def test_a_page_without_the_plot_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    result = evaluate(saved(COLUMNS), "--html", "page.html")
    assert result.exit_code == 2 and '".[plot]"' in result.stderr


def test_a_full_disk_behind_standard_output():
    arguments = "-m", "gpueval", "evaluate", saved(COLUMNS), "--truth", "y", "--pred", "s"
    with open("/dev/full", "w") as full:
        command = process(*arguments, stdout=full, stderr=subprocess.PIPE)
    assert (command.communicate()[1], command.returncode) == (
        b"gpueval: cannot write the result: No space left on device\n",
        2,
    )

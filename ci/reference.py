"""Writes docs/reference.md from the signatures and docstrings. A test checks that the page is up to date."""

import ast
import inspect
import re
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import get_args

import typer.main

import gpueval as ge
from gpueval.cli.app import app
from gpueval.formulas.registry import Metric
from gpueval.io.flags import without_none
from gpueval.io.request import FLAGS
from gpueval.tallies.calibration import CalibrationCurve
from gpueval.tallies.sweep import GainCurve, GainsTable, PrecisionRecallCurve, RocCurve

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"
INTRODUCTION = """# Reference

This page lists every public name, with its signature and its options. `python -m ci.reference` writes it from
the docstrings, so edit those and not this page. The examples assume `from gpueval import *`.

`ArrayLike` is a list, or an array, series, tensor or frame of any [supported library](score-models.md).
A `Label` is a number, a boolean or text. A `MetricLike` is a metric's name, or a metric of your own.
"""
RESULTS = RocCurve, PrecisionRecallCurve, GainCurve, GainsTable, CalibrationCurve
_WIDTH = 110


def signature_of(function: Callable[..., object], name: str) -> str:
    """Return the signature as the source spells it, since evaluated annotations lose their names."""
    [definition] = ast.parse(textwrap.dedent(inspect.getsource(inspect.unwrap(function)))).body
    assert isinstance(definition, ast.FunctionDef)
    parameters = re.sub(r"^(self|cls)(, |$)", "", ast.unparse(definition.args))
    is_plain = definition.returns and definition.name != "__init__" and not hasattr(function, "__wrapped__")
    returns = f" -> {ast.unparse(definition.returns)}" if definition.returns and is_plain else ""
    spelt = f"{name}({parameters}){returns}"
    # Lines break only between parameters.
    joined = re.sub(r"(?<!,) ", "\0", re.sub(r"'(\w+(?:\.\w+)*)'(?=$|,|=)", _unquoted, spelt))
    return textwrap.fill(joined, _WIDTH, subsequent_indent="    ", break_long_words=False).replace("\0", " ")


def _unquoted(match: re.Match[str]) -> str:
    """A quoted annotation loses its quotes, and a default keeps them."""
    return match[0] if match.string[match.start() - 1] == "=" else match[1]


def markdown_of(documented: object) -> str:
    """Turn a docstring's sections into lists, and its examples into blocks of code."""
    blocks = []
    for block in re.split(r"\n\n(?=\S)", inspect.getdoc(documented) or ""):
        heading, _, body = block.partition("\n")
        if heading in ("Args:", "Attributes:", "Raises:"):
            entries = re.sub(r"^(\S+?(?:, \S+?)*):", r"- `\1`:", textwrap.dedent(body), flags=re.M)
            if heading == "Raises:":
                blocks.append("**Raises:**")
            blocks.append(entries.replace("\n    ", "\n  "))
        elif heading == "Returns:":
            blocks.append(f"**Returns:** {textwrap.dedent(body)}")
        elif heading.startswith("Example"):
            blocks.append(f"```python\n{textwrap.dedent(body)}\n```")
        else:
            blocks.append(f"```python\n{block}\n```" if block.startswith(">>>") else block)
    return "\n\n".join(blocks)


def _cell(text: str) -> str:
    """Put text on one line, and escape the bars that would end a cell of a table."""
    return " ".join(text.split()).replace("|", r"\|")


def _line_of(documented: object) -> str:
    """Return a docstring as a cell of a table: without its examples, and with its lists run together."""
    prose = markdown_of(documented).partition("```")[0]
    return _cell(re.sub(r"^- (?=`)", "", prose, flags=re.M))


def function_entry(name: str, function: Callable[..., object], level: str = "###") -> str:
    return f"{level} `{name}`\n\n```py\n{signature_of(function, name)}\n```\n\n{markdown_of(function)}"


def class_entries(kind: type) -> Iterator[str]:
    yield f"### `{kind.__name__}`"
    if kind is ge.Accumulator:  # the others are returned by functions
        yield f"```py\n{signature_of(kind.__init__, kind.__name__)}\n```"
    yield markdown_of(kind)
    if issubclass(kind, tuple | Exception):
        return
    members = {name: inspect.getattr_static(kind, name) for name in dir(kind) if not name.startswith("_")}
    methods = {
        name: getattr(kind, name)
        for name in members
        if inspect.isroutine(members[name]) and not isinstance(members[name], Metric)
    }
    lines = ["| attribute | value |", "|---|---|"]
    for name, member in members.items():
        if name not in methods:
            spelt = f"{name}({member.parameter})" if isinstance(member, Metric) and member.parameter else name
            lines.append(f"| `{spelt}` | {_line_of(member)} |")
    if len(lines) > 2:
        yield "\n".join(lines)
    for name, method in methods.items():
        yield function_entry(f"{kind.__name__}.{name}", method, "####")


def command_entries() -> Iterator[str]:
    """List each flag once, with the commands that take it."""
    commands = typer.main.get_command(app).commands
    yield "\n".join(
        ["| command | job |", "|---|---|"]
        + [f"| `gpueval {name}` | {command.help.splitlines()[0]} |" for name, command in commands.items()]
    )
    choices = {flag.name: get_args(without_none(flag.type)) for flag in FLAGS}
    takers: dict[str, list[str]] = {}
    for name, command in commands.items():
        for flag in command.params:
            value = flag.metavar or "|".join(choices.get(flag.name, ()))
            spelt = f"{flag.opts[0]} {value}".strip() if flag.opts[0].startswith("-") else value
            has_default = flag.default is not None and flag.default is not False  # 0 is a default
            meaning = f"{flag.help} The default is `{flag.default}`." if has_default else flag.help
            takers.setdefault(f"`{_cell(spelt)}` | {_cell(meaning)}", []).append(name)
    lines = [f"| {flag} | {', '.join(names)} |" for flag, names in takers.items()]
    yield "\n".join(["| argument | meaning | commands |", "|---|---|---|", *lines])


def page() -> str:
    public = {name: getattr(ge, name) for name in ge.__all__}
    classes = [value for value in public.values() if inspect.isclass(value)]
    parts = [INTRODUCTION.rstrip(), "## Functions"]
    parts += [function_entry(name, value) for name, value in public.items() if inspect.isfunction(value)]
    for heading, kinds in {
        "Classes": [kind for kind in classes if not issubclass(kind, Exception)],
        "Curves and tables": RESULTS,
        "Errors and warnings": [kind for kind in classes if issubclass(kind, Exception)],
    }.items():
        parts += [f"## {heading}", *(entry for kind in kinds for entry in class_entries(kind))]
    parts += [
        "## `gpueval.metrics`",
        "These stand [in place of scikit-learn's](scikit-learn.md).",
    ]
    parts += [function_entry(f"metrics.{name}", getattr(ge.metrics, name)) for name in ge.metrics.__all__]
    return "\n\n".join([*parts, "## Command line", *command_entries()]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")

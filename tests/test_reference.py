"""docs/reference.md is up to date, and nothing public lacks a description."""

import inspect

import gpueval as ge
from ci import reference


def test_the_page_is_up_to_date():
    assert reference.PAGE.read_text("utf-8") == reference.page(), "run: python -m ci.reference"


def test_everything_public_has_a_docstring():
    public = {name: getattr(module, name) for module in (ge, ge.metrics) for name in module.__all__}
    for name, kind in list(public.items()):
        if inspect.isclass(kind) and not issubclass(kind, tuple | Exception):
            members = [member for member in dir(kind) if not member.startswith("_")]
            public |= {f"{name}.{member}": getattr(kind, member) for member in members}
    assert len(public) > 150
    assert [name for name, value in public.items() if not (value.__doc__ or "").strip()] == []


def test_the_main_functions_describe_each_parameter():
    for name in ge.__all__:
        if inspect.isfunction(function := getattr(ge, name)) or function is ge.Accumulator:
            text = inspect.getdoc(function)
            assert ">>>" in text, name
            assert [word for word in inspect.signature(function).parameters if word not in text] == [], name
